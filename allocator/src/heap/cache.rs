//! A thread's cache: its magazines, their refills and flushes, and their emptying by other threads.

use super::bin::{self, BinId, Shard};
use super::class::{CLASSES, Class};
use super::list::{Linked, Links};
use super::locks::{self, ForkLock, InnerLock};
use super::magazine::{Magazine, Refused, Slot};
use super::os;
use super::pool::{DENSE, SPARSE, Usage};
use super::region::{Region, Tag};
use super::units::{Address, KIB, Run, SLICE, Slices};

pub type Magazines = [Magazine; CLASSES];

/// A thread that has refilled this much moves to a quieter shard, if there is one.
const YOUTH: usize = 256 * KIB;
/// A magazine that holds less is more likely to be a refill in use than a hoard.
const WORTH_TIDYING: usize = 8 * KIB;

/// The most blocks that a magazine holds. More mean fewer visits to the bin, and more idle memory.
const fn capacity(class: Class) -> usize {
    match 64 * KIB / class.size() {
        ..4 => 4,
        256.. => 256,
        blocks => blocks,
    }
}

/// The slots before each class's, and at the end the total.
const OFFSETS: [usize; CLASSES + 1] = {
    let (mut offsets, mut index) = ([0; _], 0);
    while let Some(class) = Class::from_index(index) {
        offsets[index + 1] = offsets[index] + 1 + capacity(class);
        index += 1;
    }
    offsets
};

/// A cache's slots follow it in its run.
const LEN: Slices = Slices::covering(size_of::<Cache>() + OFFSETS[CLASSES] * size_of::<Slot>());

/// Numbers the rounds in which caches are closed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Round(pub u64);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    /// The owner's next allocation or free will reopen the cache. Until then it counts as idle.
    Closed(Round),
    /// Closed, and its blocks were taken.
    Emptied,
}

#[derive(Clone, Copy, Default)]
struct Sizing {
    /// What the magazine may hold now. It doubles on each miss, and halves for a round without one.
    limit: u16,
    /// The oldest blocks that another thread took, and that the owner has yet to forget.
    taken: u16,
    missed: bool,
}

struct State {
    phase: Phase,
    shard: Shard,
    /// Bytes to refill before the thread picks a shard, or `None` once it has.
    youth: Option<usize>,
    sizing: [Sizing; CLASSES],
}

#[repr(C)]
pub struct Cache {
    pub magazines: Magazines,
    state: InnerLock<State>,
    /// Guarded by the registry's lock.
    links: Links<Cache>,
}

impl Linked for Cache {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

/// What the owner has to do once it has let go of the cache.
#[derive(Clone, Copy, Default)]
pub struct Aftermath {
    /// There is something new for the chores to look at.
    pub chores: bool,
    /// The thread should pick its shard.
    pub grown_up: bool,
}

impl Sizing {
    fn grow(&mut self, class: Class) -> usize {
        let first = (2 * KIB / class.size()).clamp(2, 32);
        let limit = (2 * usize::from(self.limit))
            .max(first)
            .min(capacity(class));
        self.limit = limit as u16;
        self.missed = true;
        limit
    }
}

impl Cache {
    /// Makes an empty cache. It is on small pages, so that a thread pays only for the slots that it uses.
    pub fn create() -> Option<&'static Self> {
        let grant = SPARSE.allocate(LEN, SLICE, Usage::Unknown)?;
        let cache = grant.run.start.pointer::<Self>();
        // SAFETY: the run is ours, lies in a region, and has room for the cache and every magazine's slots.
        unsafe {
            Region::containing(grant.run.start).set_tags(grant.run, Tag::CACHE);
            for (index, offset) in OFFSETS.into_iter().take(CLASSES).enumerate() {
                let base = cache.add(1).cast::<Slot>().add(offset);
                if grant.dirty {
                    base.write(Slot::default());
                }
                (&raw mut (*cache).magazines[index]).write(Magazine::new(base));
            }
            (&raw mut (*cache).links).write(Links::new());
            (&raw mut (*cache).state).write(InnerLock::new(State {
                phase: Phase::Emptied,
                shard: Shard::FIRST,
                youth: Some(YOUTH),
                sizing: [Sizing::default(); CLASSES],
            }));
            Some(&*cache)
        }
    }

    /// Gives the cache's blocks back, and frees it.
    ///
    /// # Safety
    ///
    /// The cache is in no list, and its owner will not touch it again.
    pub unsafe fn destroy(&self) {
        self.take_blocks(&mut self.state.lock(&locks::CACHE));
        let run = Run {
            start: Address::of(self),
            len: LEN,
        };
        // SAFETY: the cache is a run, and runs lie in regions.
        unsafe { Region::containing(run.start) }.set_tags(run, Tag::NONE);
        SPARSE.with(|heap| heap.free(run));
    }

    /// Refills a magazine and pops it. For the owner, with no lock held.
    pub fn allocate(&self, class: Class) -> (Option<Address>, Aftermath) {
        let magazine = &self.magazines[class.index()];
        let mut after = Aftermath::default();
        loop {
            let mut state = self.state.lock(&locks::CACHE);
            after.chores |= self.reopen(&mut state);
            let bin = BinId::new(state.shard, class);
            if magazine.len() == 0 {
                let sizing = &mut state.sizing[class.index()];
                let mut grown = *sizing;
                let limit = grown.grow(class);
                // SAFETY: no limit exceeds the magazine's slots, and the bin says how many it filled.
                unsafe { magazine.set_len(bin.take(magazine.slots(limit / 2))) };
                if magazine.len() != 0 {
                    *sizing = grown;
                    magazine.open(limit);
                }
                if let Some(youth) = &mut state.youth {
                    *youth = youth.saturating_sub(magazine.len() * class.size());
                    after.grown_up = *youth == 0;
                }
            }
            let block = magazine.pop().map(Address);
            drop(state);
            if block.is_some() {
                return (block, after);
            }
            if DENSE.is_small_and_would_grow(class.span_len()) {
                self.tidy();
            }
            if bin.grow().is_none() {
                return (None, after);
            }
        }
    }

    /// Gives the pool what other classes keep for later. In a small heap that can be most of it.
    #[cold]
    fn tidy(&self) {
        let mut state = self.state.lock(&locks::CACHE);
        self.reopen(&mut state);
        for (class, magazine) in Class::all().zip(&self.magazines) {
            if magazine.len() * class.size() >= WORTH_TIDYING {
                flush(magazine, class, 0);
            }
            if state.sizing[class.index()].limit != 0 {
                BinId::new(state.shard, class).trim();
            }
        }
    }

    /// Makes room in a magazine and pushes a block. For the owner, with no lock held.
    ///
    /// # Safety
    ///
    /// The block came from a span of this class, and the caller gives it up.
    pub unsafe fn free(&self, class: Class, block: Address) -> Aftermath {
        let magazine = &self.magazines[class.index()];
        let mut state = self.state.lock(&locks::CACHE);
        let mut chores = self.reopen(&mut state);
        loop {
            match magazine.push(block.0) {
                Ok(()) => {
                    return Aftermath {
                        chores,
                        grown_up: false,
                    };
                }
                Err(Refused::Repeated) => os::fatal("double free", block),
                Err(Refused::NoRoom) => {}
            }
            let limit = state.sizing[class.index()].grow(class);
            magazine.open(limit);
            if magazine.len() >= limit {
                chores |= flush(magazine, class, limit / 2);
            }
        }
    }

    /// Returns whether the cache was closed.
    #[inline]
    fn reopen(&self, state: &mut State) -> bool {
        if state.phase == Phase::Open {
            return false;
        }
        std::hint::cold_path();
        state.phase = Phase::Open;
        for ((class, magazine), sizing) in Class::all().zip(&self.magazines).zip(&mut state.sizing)
        {
            magazine.forget_oldest(sizing.taken.into());
            let limit = if sizing.missed {
                sizing.limit
            } else {
                sizing.limit / 2
            };
            *sizing = Sizing {
                limit,
                ..Sizing::default()
            };
            flush(magazine, class, limit.into());
            magazine.open(limit.into());
        }
        true
    }

    /// Closes the cache if it is open. Returns whether it may hold blocks.
    pub fn close(&self, round: Round) -> bool {
        let mut state = self.state.lock(&locks::CACHE);
        if state.phase == Phase::Open {
            state.phase = Phase::Closed(round);
            self.magazines.iter().for_each(Magazine::close);
        }
        state.phase != Phase::Emptied
    }

    /// Whether the cache has been closed since `round` or earlier, and may hold blocks.
    pub fn is_idle_since(&self, round: Round) -> bool {
        matches!(self.state.lock(&locks::CACHE).phase, Phase::Closed(closed) if closed <= round)
    }

    /// Takes the blocks of a cache that has been closed since `round` or earlier.
    ///
    /// # Safety
    ///
    /// The owner has passed a full barrier since that round ended, or is the caller.
    pub unsafe fn empty_if_idle_since(&self, round: Round) {
        let mut state = self.state.lock(&locks::CACHE);
        if matches!(state.phase, Phase::Closed(closed) if closed <= round) {
            self.take_blocks(&mut state);
        }
    }

    /// The owner cannot pop, and every pop that it made is visible.
    fn take_blocks(&self, state: &mut State) {
        state.phase = Phase::Emptied;
        for ((class, magazine), sizing) in Class::all().zip(&self.magazines).zip(&mut state.sizing)
        {
            let blocks = magazine
                .blocks()
                .get(sizing.taken.into()..)
                .unwrap_or_default();
            sizing.taken += blocks.len() as u16;
            // SAFETY: a magazine holds free blocks of its class, and `taken` keeps the owner off these.
            unsafe { bin::give_back(class, blocks) };
        }
    }

    /// The shard that the thread picked, if it has.
    pub fn chosen_shard(&self) -> Option<Shard> {
        let state = self.state.lock(&locks::CACHE);
        state.youth.is_none().then_some(state.shard)
    }

    /// Ends the thread's youth, and returns the shard that it had. Only the first call does.
    pub fn grow_up(&self) -> Option<Shard> {
        let mut state = self.state.lock(&locks::CACHE);
        state.youth.take().map(|_| state.shard)
    }

    pub fn set_shard(&self, shard: Shard) {
        self.state.lock(&locks::CACHE).shard = shard;
    }

    pub fn cached_bytes(&self) -> usize {
        let state = self.state.lock(&locks::CACHE);
        let classes = Class::all().zip(&self.magazines).zip(&state.sizing);
        classes
            .map(|((class, magazine), sizing)| {
                magazine.len().saturating_sub(sizing.taken.into()) * class.size()
            })
            .sum()
    }

    pub fn fork_lock(&self) -> &dyn ForkLock {
        &self.state
    }
}

/// Gives back all but the newest `keep` blocks. Returns whether the pool got any spans.
fn flush(magazine: &Magazine, class: Class, keep: usize) -> bool {
    let blocks = magazine.blocks();
    let oldest = &blocks[..blocks.len().saturating_sub(keep)];
    // SAFETY: a magazine holds free blocks of its class, and these are forgotten next.
    let pool_grew = unsafe { bin::give_back(class, oldest) };
    magazine.forget_oldest(oldest.len());
    pool_grew
}
