//! The holders. They are mapped a segment at a time and never unmapped, so the view can read any.
//!
//! A holder is a thread's, *free*, or *abandoned* by a thread that exited with holds. Apart from that it
//! is *active* until a search finds it empty, and again from its thread's next lock. So idle threads cost
//! a search one bit each.

use super::holder::{Holder, Owner};
use super::unlisted;
use crate::shim::MODEL;
use crate::shim::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::shim::atomic::{AtomicPtr, AtomicU32, AtomicU64};
use std::ptr::null_mut;

/// For up to 262,144 threads at once. Any more go unlisted.
const SEGMENT_HOLDERS: usize = if MODEL { 2 } else { u64::BITS as usize };
const SEGMENTS: usize = if MODEL { 2 } else { 4096 };

/// How many threads that exited with a lock held are remembered.
pub(super) const MAX_ABANDONED: usize = if MODEL { 2 } else { 64 };

/// Holders checked for a vanished thread before the pool grows by one. With more than one, the checks
/// overtake the growth.
const CHECKS: u32 = if MODEL { 1 } else { 4 };

/// Holders are numbered from one.
const NONE: u32 = 0;

struct Segment {
    holders: AtomicPtr<[Holder; SEGMENT_HOLDERS]>,
    /// A bit for each.
    active: AtomicU64,
}

struct Pool {
    /// How many holders have ever been given out.
    used: AtomicU32,
    /// A stack: the top's number, under 32 bits that count the changes, so that a holder that left and
    /// came back does not pass for one that never left.
    free: AtomicU64,
    checked: AtomicU32,
    abandoned: [AtomicU32; MAX_ABANDONED],
    forgotten: AtomicU32,
    segments: [Segment; SEGMENTS],
}

global! {
    static POOL: Pool = Pool {
        used: AtomicU32::new(0),
        free: AtomicU64::new(0),
        checked: AtomicU32::new(0),
        abandoned: array_of![AtomicU32::new(NONE); MAX_ABANDONED],
        forgotten: AtomicU32::new(0),
        segments: array_of![
            Segment { holders: AtomicPtr::new(null_mut()), active: AtomicU64::new(0) };
            SEGMENTS
        ],
    };
}

#[cfg(test)]
local! {
    /// How many holders this thread has looked up.
    pub(super) static VISITS: std::cell::Cell<usize> = std::cell::Cell::new(0);
}

/// A holder's segment, and its index there.
fn locate(number: u32) -> Option<(&'static Segment, usize)> {
    let index = number.checked_sub(1)? as usize;
    let segment = POOL.segments.get(index / SEGMENT_HOLDERS)?;
    Some((segment, index % SEGMENT_HOLDERS))
}

fn get(number: u32) -> Option<&'static Holder> {
    #[cfg(test)]
    VISITS.with(|visits| visits.update(|count| count + 1));
    let (segment, index) = locate(number)?;
    // Acquire: pairs with the Release in `map`.
    // SAFETY: it is null, or valid holders that are never unmapped.
    Some(&unsafe { segment.holders.load(Acquire).as_ref() }?[index])
}

pub(super) fn all() -> impl Iterator<Item = &'static Holder> {
    (1..=POOL.used.load(Relaxed)).filter_map(get)
}

/// An empty holder that no thread has.
pub(super) fn take() -> Option<&'static Holder> {
    let holder = pop_free().or_else(|| {
        reclaim();
        pop_free().or_else(take_fresh)
    })?;
    activate(holder);
    Some(holder)
}

fn take_fresh() -> Option<&'static Holder> {
    let step = |used: u32| map(locate(used + 1)?.0).then_some(used + 1);
    let number = POOL.used.fetch_update(Relaxed, Relaxed, step).ok()? + 1;
    get(number).inspect(|holder| holder.number.store(number, Relaxed))
}

/// Gives `segment` its holders, unless it has them. False if there is no memory.
fn map(segment: &Segment) -> bool {
    let install = |holders| {
        (segment.holders)
            .compare_exchange(null_mut(), holders, Release, Relaxed)
            .is_ok()
    };
    if segment.holders.load(Relaxed).is_null() {
        if MODEL {
            install(Box::into_raw(Box::new(std::array::from_fn(|_| {
                Holder::new()
            }))));
        } else {
            // Not from `malloc`, which may be what took the lock.
            #[cfg(feature = "profile")]
            spanlock_base::errno::keep(|| {
                let bytes = size_of::<[Holder; SEGMENT_HOLDERS]>();
                if let Ok(mut zeros) = memmap2::MmapMut::map_anon(bytes)
                    && install(zeros.as_mut_ptr().cast())
                {
                    std::mem::forget(zeros);
                }
            });
        }
    }
    !segment.holders.load(Relaxed).is_null()
}

fn changed(old: u64, top: u32) -> u64 {
    ((old >> 32) + 1) << 32 | u64::from(top)
}

fn pop_free() -> Option<&'static Holder> {
    let pop = |top| Some(changed(top, get(top as u32)?.next_free.load(Relaxed)));
    // Acquire: pairs with the Release in `push_free`.
    get(POOL.free.fetch_update(Acquire, Acquire, pop).ok()? as u32)
}

fn push_free(holder: &Holder) {
    let _ = POOL.free.fetch_update(Release, Relaxed, |top| {
        holder.next_free.store(top as u32, Relaxed);
        Some(changed(top, holder.number.load(Relaxed)))
    });
}

/// Takes back the holders of the next few threads, if those have vanished.
fn reclaim() {
    let used = POOL.used.load(Relaxed);
    for _ in 0..CHECKS.min(used) {
        let next = |checked| Some(checked % used + 1);
        let (Ok(checked) | Err(checked)) = POOL.checked.fetch_update(Relaxed, Relaxed, next);
        if let Some(holder) = get(checked % used + 1)
            && let owner = holder.owner()
            && owner.has_vanished()
        {
            give_back(holder, owner);
        }
    }
}

/// Takes a holder back from `owner`, which will not use it again.
pub(super) fn give_back(holder: &'static Holder, owner: Owner) {
    if !holder.disown(owner) {
        return;
    }
    if holder.is_empty() {
        push_free(holder);
    } else if let Some(displaced) = abandon(holder) {
        displaced.drain().for_each(unlisted::add);
        push_free(displaced);
    }
}

/// Keeps a holder for the view, if possible in the place of one whose holds have all ended.
fn abandon(holder: &Holder) -> Option<&'static Holder> {
    let number = holder.number.load(Relaxed);
    // Acquire, all three: pairs with the Release of the thread that abandoned the other holder.
    for place in &POOL.abandoned {
        let other = place.load(Acquire);
        if get(other).is_none_or(Holder::is_empty)
            && (place.compare_exchange(other, number, AcqRel, Relaxed)).is_ok()
        {
            return get(other);
        }
    }
    let oldest = POOL.forgotten.fetch_add(1, Relaxed) as usize % MAX_ABANDONED;
    get(POOL.abandoned[oldest].swap(number, AcqRel))
}

pub(super) fn activate(holder: &Holder) {
    if let Some((segment, index)) = locate(holder.number.load(Relaxed)) {
        segment.active.fetch_or(1 << index, Relaxed);
    }
}

/// The first answer that `find` gives for an active holder.
///
/// It can miss a hold that began just as a search found the holder empty, since the fast path does
/// not look at its slot again after filling it.
pub(super) fn search_active<T>(find: impl Fn(&'static Holder) -> Option<T>) -> Option<T> {
    let segments = (POOL.used.load(Relaxed) as usize).div_ceil(SEGMENT_HOLDERS);
    for (position, segment) in POOL.segments.iter().take(segments).enumerate() {
        let mut active = segment.active.load(Relaxed);
        while active != 0 {
            let index = active.trailing_zeros() as usize;
            active &= active - 1;
            let Some(holder) = get((position * SEGMENT_HOLDERS + index + 1) as u32) else {
                continue;
            };
            if let Some(found) = find(holder) {
                return Some(found);
            }
            if holder.is_empty() {
                segment.active.fetch_and(!(1 << index), Relaxed);
                if !holder.first_slot().block() {
                    segment.active.fetch_or(1 << index, Relaxed);
                }
            }
        }
    }
    None
}

/// For what `search_active` missed, which it then does not miss again.
pub(super) fn search_all<T>(find: impl Fn(&'static Holder) -> Option<T>) -> Option<T> {
    all().find_map(|holder| find(holder).inspect(|_| activate(holder)))
}
