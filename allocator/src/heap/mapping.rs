//! Blocks with a kernel mapping each, and a small cache of freed ones.
//!
//! A mapping starts on a chunk. One of a chunk or more is a whole number of chunks long.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::directory::{self, Mapping};
use super::doorbell::Reasons;
use super::large::{Fresh, Purpose};
use super::locks::{self, ForkLock, InnerLock};
use super::units::{Address, CHUNK, MIB, Ticks};
use super::{background, density, os, purge};

/// What a mapping on huge pages is assumed to waste if it is barely touched: one at each end. Charging
/// its whole size would put a program's one big table on small pages.
const STAKE: usize = 2 * CHUNK;
const MAX_CACHED: usize = 512 * MIB;
const CACHE_ENTRIES: usize = 8;
/// What is being unmapped during a fork belongs to nobody in the child, so it is never much.
const RELEASE_STEP: usize = 8 * MIB;

/// Mapped memory that no block uses.
#[derive(Clone, Copy)]
struct Extent {
    start: Address,
    len: usize,
    sparse: bool,
    freed: Ticks,
}

struct Extents {
    entries: [Option<Extent>; CACHE_ENTRIES],
    now: Ticks,
}

static CACHE: InnerLock<Extents> = InnerLock::new(Extents {
    entries: [None; _],
    now: Ticks(0),
});
/// A copy of the cache's total, for decisions that can bear to be a little late.
static CACHED_BYTES: AtomicUsize = AtomicUsize::new(0);

fn with_cache<T>(work: impl FnOnce(&mut Extents) -> T) -> T {
    let mut cache = CACHE.lock(&locks::MAPPINGS);
    let result = work(&mut cache);
    CACHED_BYTES.store(cache.bytes(), Relaxed);
    result
}

impl Extents {
    fn bytes(&self) -> usize {
        self.entries.iter().flatten().map(|extent| extent.len).sum()
    }

    /// Takes up to `len` bytes from the start of the extent with the least `rank`, among those with one.
    fn take(&mut self, len: usize, rank: impl Fn(&Extent) -> Option<usize>) -> Option<Extent> {
        let ranked = self
            .entries
            .iter_mut()
            .filter_map(|entry| Some((rank(entry.as_ref()?)?, entry)));
        let (_, entry) = ranked.min_by_key(|(rank, _)| *rank)?;
        let extent = entry.take()?;
        let len = len.min(extent.len);
        *entry = (extent.len > len).then_some(Extent {
            start: extent.start + len,
            len: extent.len - len,
            ..extent
        });
        Some(Extent { len, ..extent })
    }

    /// Keeps a freed mapping, joined to its neighbours. Returns an extent for which there is no room.
    fn put(
        &mut self,
        Mapping {
            mut start,
            mut len,
            sparse,
            ..
        }: Mapping,
    ) -> Option<Extent> {
        let room = self.bytes() + len <= MAX_CACHED && len.is_multiple_of(CHUNK);
        while room
            && let Some(next) = self.take(usize::MAX, |other| {
                let touches = other.start == start + len || other.start + other.len == start;
                (touches && other.sparse == sparse).then_some(0)
            })
        {
            (start, len) = (start.min(next.start), len + next.len);
        }
        let freed = self.now;
        let extent = Extent {
            start,
            len,
            sparse,
            freed,
        };
        match self
            .entries
            .iter_mut()
            .min_by_key(|entry| entry.map(|extent| extent.freed))
        {
            Some(oldest) if room => oldest.replace(extent),
            _ => Some(extent),
        }
    }
}

fn length_for(size: usize) -> usize {
    size.next_multiple_of(if size < CHUNK { os::page_size() } else { CHUNK })
}

pub fn allocate(size: usize, align: usize, purpose: Purpose) -> Option<Fresh> {
    let len = length_for(size);
    let wants_small_pages = purpose == Purpose::Zeroed || len < CHUNK;
    let rank = |extent: &Extent| {
        let fits = len >= CHUNK && extent.len >= len && extent.start.is_aligned(align);
        // A block that is growing gets the most room to go on in.
        let rank = if purpose == Purpose::Growing {
            !extent.len
        } else {
            extent.len
        };
        (fits && extent.sparse == wants_small_pages).then_some(rank)
    };
    let cached = with_cache(|cache| cache.take(len, rank)).map(|extent| extent.start);
    let on_trial = cached.is_none()
        && purpose == Purpose::Plain
        && !wants_small_pages
        && !density::expects_filling(STAKE);
    let sparse = wants_small_pages || on_trial;
    let start = cached.or_else(|| {
        purge::make_room(len);
        os::map_aligned(len, align.max(CHUNK))
            .inspect(|&start| _ = os::choose_pages(start, len, !sparse))
    })?;
    if on_trial {
        density::observe(start, len);
    }
    if !directory::prepare(start) {
        // SAFETY: nothing knows of the mapping.
        unsafe { os::unmap(start, len) };
        return None;
    }
    let (sampled, zero) = (false, cached.is_none());
    directory::insert(Mapping {
        start,
        len,
        sparse,
        sampled,
    });
    Some(Fresh { start, zero })
}

/// # Safety
///
/// The mapping is live, and the caller gives it up.
pub unsafe fn free(mapping: Mapping) {
    directory::remove(mapping);
    if !mapping.sparse {
        density::refund(STAKE);
    }
    if let Some(extent) = with_cache(|cache| cache.put(mapping)) {
        // SAFETY: the extent is out of the cache, and no block uses it.
        unsafe { os::unmap(extent.start, extent.len) };
    }
    background::call(Reasons::CHORES);
}

/// Changes a mapping's length without copying. On failure it holds what it held, where it was.
///
/// # Safety
///
/// The mapping is live and the caller's, who gives up whatever lies past `size`.
pub unsafe fn resize(mut mapping: Mapping, size: usize, align: usize) -> Option<Address> {
    let len = length_for(size);
    if len < mapping.len {
        // SAFETY: the caller gives the tail up.
        if unsafe { os::unmap(mapping.start + len, mapping.len - len) } {
            directory::insert(Mapping { len, ..mapping });
        }
        return Some(mapping.start);
    }
    let end = mapping.start + mapping.len;
    let follows =
        |extent: &Extent| (extent.start == end && extent.sparse == mapping.sparse).then_some(0);
    if len > mapping.len {
        mapping.len +=
            with_cache(|cache| cache.take(len - mapping.len, follows)).map_or(0, |next| next.len);
    }
    let mut moved = Some(mapping.start);
    if len > mapping.len {
        purge::make_room(len - mapping.len);
        directory::remove(mapping);
        // SAFETY: the mapping is the caller's, who uses the address that we return.
        moved = unsafe {
            os::remap(
                mapping.start,
                mapping.len,
                len,
                align.max(CHUNK),
                directory::prepare,
            )
        };
        if let Some(start) = moved {
            (mapping.start, mapping.len) = (start, len);
        }
    }
    directory::insert(mapping);
    moved
}

/// Unmaps about `bytes` of what has been cached for `age`, and returns how much.
pub fn release_cached(age: Ticks, bytes: usize) -> usize {
    let mut released = 0;
    while released < bytes && cached_bytes() > 0 {
        let wanted = (bytes - released).min(RELEASE_STEP).next_multiple_of(CHUNK);
        let Some(extent) = with_cache(|cache| {
            let now = cache.now;
            cache.take(wanted, |extent| {
                (now.since(extent.freed) >= age).then_some(extent.freed.0 as usize)
            })
        }) else {
            break;
        };
        // SAFETY: the extent is out of the cache, and no block uses it.
        unsafe { os::unmap(extent.start, extent.len) };
        released += extent.len;
    }
    released
}

pub fn set_time(now: Ticks) {
    with_cache(|cache| cache.now = now);
}

pub fn cached_bytes() -> usize {
    CACHED_BYTES.load(Relaxed)
}

pub fn cached_resident_bytes() -> usize {
    let entries = with_cache(|cache| cache.entries);
    entries
        .iter()
        .flatten()
        .map(|extent| os::resident_bytes(extent.start, extent.len))
        .sum()
}

pub fn fork_lock() -> &'static dyn ForkLock {
    &CACHE
}
