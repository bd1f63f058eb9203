//! A thread's cache: its magazines, their refills and flushes, and their emptying by other threads.

use std::sync::atomic::Ordering::Relaxed;

use super::magazine::{Magazine, Refused};
use super::quota;
use crate::corruption::{Corruption, require};
use crate::heap::central::bin;
use crate::heap::layout::{BinId, CLASSES, Class, Linked, Links, Region, Run, SLICE, Shard};
use crate::heap::layout::{Slices, Slot, Tag};
use crate::heap::os::locks::{self, InnerLock};
use crate::heap::os::{self, Address, Fork};
use crate::heap::pages::{self, DENSE, DOORBELL, Reasons, SPARSE, Usage};
use crate::heap::policy::{self, Limit};

/// The slots before each class's, and at the end the total.
const OFFSETS: [usize; CLASSES + 1] = {
    let (mut offsets, mut index) = ([0; _], 0);
    while let Some(class) = Class::from_index(index) {
        offsets[index + 1] = offsets[index] + 1 + policy::magazine_capacity(class);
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

struct State {
    phase: Phase,
    shard: Shard,
    /// The thread has picked its shard, and counts among that shard's.
    settled: bool,
    limits: [Limit; CLASSES],
    /// How many of each magazine's oldest blocks another thread took. The owner has yet to forget them.
    taken: [u16; CLASSES],
}

impl State {
    fn set_limit(&mut self, class: Class, limit: Limit) {
        let old = std::mem::replace(&mut self.limits[class.index()], limit);
        quota::change_claim(old.blocks() * class.size(), limit.blocks() * class.size());
    }

    /// What the quota leaves of the limit that `change` asks for.
    #[inline]
    fn granted(&self, class: Class, change: impl FnOnce(Limit) -> Limit) -> Limit {
        let now = self.limits[class.index()];
        match change(now) {
            wanted if wanted.blocks() <= now.blocks() => wanted,
            wanted => quota::get().grant(class, now, wanted),
        }
    }

    fn claimed(&self) -> usize {
        let claims = Class::all().zip(self.limits);
        claims
            .map(|(class, limit)| limit.blocks() * class.size())
            .sum()
    }
}

#[repr(C)]
pub struct Cache {
    pub magazines: [Magazine; CLASSES],
    state: InnerLock<State>,
    owner: usize,
    run: Run,
    links: Links<Cache>,
}

// SAFETY: only the registry's lists reach the links.
unsafe impl Sync for Cache {}

impl Linked for Cache {
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Cache {
    /// Makes an empty cache for this thread. It is on small pages, so that a thread pays only for the
    /// slots that it uses.
    pub(super) fn create(shard: Shard) -> Option<&'static Self> {
        let grant = SPARSE.allocate(LEN, SLICE, Usage::Unknown)?;
        let (run, place) = (grant.run(), grant.run().start.pointer::<Self>());
        run.tag_all(Tag::CACHE);
        // SAFETY: the run is ours until `destroy`, and has room for these after the cache.
        let slots = unsafe { &*place.add(1).cast::<[Slot; OFFSETS[CLASSES]]>() };
        if !grant.zero {
            (OFFSETS[..CLASSES].iter()).for_each(|&base| slots[base].store(0, Relaxed));
        }
        let cache = Self {
            magazines: std::array::from_fn(|at| {
                Magazine::new(&slots[OFFSETS[at]..OFFSETS[at + 1]])
            }),
            state: InnerLock::new(State {
                phase: Phase::Emptied,
                shard,
                settled: false,
                limits: [Limit::default(); _],
                taken: [0; _],
            }),
            owner: os::current_thread(),
            run,
            links: Links::new(),
        };
        // SAFETY: as above.
        unsafe {
            place.write(cache);
            Some(&*place)
        }
    }

    /// Frees a cache that has been [emptied](Self::empty).
    ///
    /// # Safety
    ///
    /// The cache is in no list, and its owner will not touch it again.
    pub(super) unsafe fn destroy(&self) {
        self.run.tag_all(Tag::NONE);
        // SAFETY: the owner has left, and nobody else can find the cache.
        unsafe { SPARSE.free([self.run]) };
    }

    /// Gives the cache's blocks back.
    ///
    /// # Safety
    ///
    /// The owner will not pop or push again, and every pop that it made is visible.
    pub(super) unsafe fn empty(&self) {
        // Even one that was emptied may have a block, from a push that had begun by then.
        // SAFETY: the caller's promise is the one that this needs.
        unsafe { self.take_blocks(&mut self.state.lock(&locks::CACHE)) };
    }

    /// Whether it is the calling thread's.
    pub(super) fn is_own(&self) -> bool {
        self.owner == os::current_thread()
    }

    /// Runs the owner's `work` on the open cache. `work` may note that it freed memory to the pool.
    #[inline(always)]
    fn with_open<T>(&self, work: impl FnOnce(&mut State, &mut bool) -> T) -> T {
        let mut state = self.state.lock(&locks::CACHE);
        // A cache that reopens has blocks for the upkeep to look at again.
        let mut freed = state.phase != Phase::Open;
        if freed {
            self.reopen(&mut state);
        }
        let result = work(&mut state, &mut freed);
        drop(state);
        if freed {
            DOORBELL.ring(Reasons::FREED);
        }
        result
    }

    #[cold]
    fn reopen(&self, state: &mut State) {
        os::debug_check(self.is_own(), "another's cache opened", self.run.start);
        state.phase = Phase::Open;
        let greedy = quota::get().is_greedy(state.claimed());
        for (class, magazine) in Class::all().zip(&self.magazines) {
            magazine.forget_oldest(std::mem::take(&mut state.taken[class.index()]).into());
            let limit = state.limits[class.index()].after_round(greedy);
            state.set_limit(class, limit);
            self.flush(class, limit.blocks());
            magazine.open(limit.blocks());
        }
    }

    /// Refills a magazine and pops it.
    ///
    /// # Safety
    ///
    /// The caller is the owner.
    pub unsafe fn allocate(&self, class: Class) -> Option<Address> {
        let magazine = &self.magazines[class.index()];
        loop {
            let (block, bin) = self.with_open(|state, _| {
                let shard = state.shard;
                let bin = BinId { shard, class };
                if magazine.len() == 0 {
                    let grown = state.granted(class, |limit| limit.after_miss(class));
                    let wanted = (grown.blocks() / 2).max(1);
                    let most = wanted + class.line_period() - 1;
                    magazine.refill(most, |slots| bin::take(bin, slots, wanted));
                    if magazine.len() != 0 {
                        state.set_limit(class, grown);
                        magazine.open(grown.blocks());
                    }
                }
                // SAFETY: the caller is the owner.
                (unsafe { magazine.pop() }, bin)
            });
            if block.is_some() {
                return block.map(Address);
            }
            bin::grow(bin, || self.with_open(|_, _| self.reclaim()))?;
        }
    }

    /// Gives back what the thread's classes keep for later.
    #[cold]
    fn reclaim(&self) {
        let held = DENSE.held_bytes();
        for (class, magazine) in Class::all().zip(&self.magazines) {
            if policy::is_worth_reclaiming(class, magazine.len(), held) {
                self.flush(class, 0);
            }
        }
    }

    /// Makes room in a magazine and pushes a block.
    ///
    /// # Safety
    ///
    /// The caller is the owner. The block came from a span of this class, and the caller gives it up.
    pub unsafe fn free(&self, class: Class, block: Address) {
        let magazine = &self.magazines[class.index()];
        self.with_open(|state, freed| {
            // SAFETY: the caller is the owner.
            while let Err(refusal) = unsafe { magazine.push(block.0) } {
                if refusal == Refused::Repeated {
                    os::fatal("double free", block);
                }
                let limit =
                    state.granted(class, |it| it.after_overflow(class, pages::is_draining()));
                state.set_limit(class, limit);
                magazine.open(limit.blocks());
                if magazine.len() >= limit.blocks() {
                    *freed |= self.flush(class, limit.blocks() / 2);
                }
                if limit.blocks() == 0 {
                    // SAFETY: the caller gives up a block of this class.
                    return *freed |= unsafe { bin::give_back(class, &[block.0.into()]) };
                }
            }
        });
    }

    /// Gives back all but the newest `keep` blocks. Returns whether the pool got any spans.
    fn flush(&self, class: Class, keep: usize) -> bool {
        let magazine = &self.magazines[class.index()];
        let blocks = magazine.blocks();
        let oldest = &blocks[..blocks.len().saturating_sub(keep)];
        // SAFETY: a magazine holds free blocks of its class, and these are forgotten next.
        let trimmed = unsafe { bin::give_back(class, oldest) };
        magazine.forget_oldest(oldest.len());
        trimmed
    }

    /// Closes the cache if it is open. Returns whether it may hold blocks.
    pub(super) fn close(&self, round: Round) -> bool {
        let mut state = self.state.lock(&locks::CACHE);
        if state.phase == Phase::Open {
            state.phase = Phase::Closed(round);
            self.magazines.iter().for_each(Magazine::close);
        }
        state.phase != Phase::Emptied
    }

    /// Whether the cache has been closed since `round` or earlier, and may hold blocks.
    pub(super) fn is_idle_since(&self, round: Round) -> bool {
        matches!(self.state.lock(&locks::CACHE).phase, Phase::Closed(closed) if closed <= round)
    }

    /// Takes the blocks of a cache that has been closed since `round` or earlier.
    ///
    /// # Safety
    ///
    /// The owner has passed a full barrier since that round ended, or is the caller.
    pub(super) unsafe fn empty_if_idle_since(&self, round: Round) {
        let mut state = self.state.lock(&locks::CACHE);
        if matches!(state.phase, Phase::Closed(closed) if closed <= round) {
            // SAFETY: the cache is closed, and the caller vouches for the barrier.
            unsafe { self.take_blocks(&mut state) };
        }
    }

    /// # Safety
    ///
    /// The owner cannot pop, and every pop that it made is visible.
    unsafe fn take_blocks(&self, state: &mut State) {
        state.phase = Phase::Emptied;
        quota::change_claim(state.claimed(), 0);
        state.limits = [Limit::default(); _];
        for (class, blocks) in self.blocks(state.taken) {
            state.taken[class.index()] += blocks.len() as u16;
            // SAFETY: a magazine holds free blocks of its class, and `taken` keeps the owner off these.
            unsafe { bin::give_back(class, blocks) };
        }
    }

    /// Each class's blocks, less those that were taken.
    fn blocks(&self, taken: [u16; CLASSES]) -> impl Iterator<Item = (Class, &[Slot])> {
        let magazines = self.magazines.iter().zip(taken);
        let blocks = magazines.map(|(magazine, taken)| magazine.blocks().get(taken.into()..));
        Class::all().zip(blocks.map(Option::unwrap_or_default))
    }

    /// Where its refills come from.
    pub fn shard(&self) -> Shard {
        self.state.lock(&locks::CACHE).shard
    }

    /// The shard that the thread picked, if it has.
    pub(super) fn settled_shard(&self) -> Option<Shard> {
        let state = self.state.lock(&locks::CACHE);
        state.settled.then_some(state.shard)
    }

    /// Moves the thread for good to the shard that `pick` makes of its present one.
    pub(super) fn settle(&self, pick: impl FnOnce(Shard) -> Shard) -> Shard {
        let mut state = self.state.lock(&locks::CACHE);
        (state.shard, state.settled) = (pick(state.shard), true);
        state.shard
    }

    pub(super) fn cached_bytes(&self) -> usize {
        let state = self.state.lock(&locks::CACHE);
        let bytes = |(class, blocks): (Class, &[Slot])| blocks.len() * class.size();
        self.blocks(state.taken).map(bytes).sum()
    }

    pub(super) fn pass_lock(&self, fork: &Fork) {
        fork.pass(&self.state);
    }

    /// For the owner alone, since a running thread's blocks come and go without the lock.
    pub(super) fn check(&self) -> Result<(), Corruption> {
        let state = self.state.lock(&locks::CACHE);
        for (class, blocks) in self.blocks(state.taken) {
            for block in blocks.iter().map(|slot| Address(slot.load(Relaxed))) {
                // SAFETY: a magazine holds blocks of spans, which lie in regions.
                let tag = unsafe { Region::containing(block) }.tag(block);
                require(
                    tag == Tag::span(class),
                    "a cached block has no span",
                    block.0,
                )?;
            }
        }
        Ok(())
    }
}
