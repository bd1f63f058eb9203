//! Bins: the spans of one class, shared by the threads of a shard.

use std::mem;

use crossbeam_utils::CachePadded;

use super::class::{CLASSES, Class};
use super::list::List;
use super::locks::{self, ForkLock, InnerLock};
use super::magazine::Slot;
use super::os;
use super::pool::DENSE;
use super::span::Span;
use super::units::{Address, Run, Slices};

/// More shards mean less waiting for bins, and more partly used spans.
pub const SHARDS: usize = 32;
/// The most that a bin takes from the pool at once, and the most that it keeps in empty spans. More
/// means fewer visits to the pool's lock, and more memory that only one class can use.
const BATCH: Slices = Slices(8);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shard(pub u8);

impl Shard {
    /// Serves the first thread, and any that has no cache.
    pub const FIRST: Self = Self(0);
    /// Holds the sampled blocks, and belongs to no thread.
    pub const SAMPLED: Self = Self(SHARDS as u8);

    /// Where a later thread starts out: one of a few, so that many light threads share their spans, and
    /// by processor, so that the bins stay in its cache.
    pub fn for_young_thread() -> Self {
        Self((os::current_processor() % 4) as u8)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BinId {
    shard: Shard,
    class: Class,
}

struct Bin {
    /// Spans with both free and live blocks, in the order in which they ceased to be full. The oldest
    /// has had the longest to collect free blocks. Full spans are in no list.
    partial: List<Span>,
    empty: List<Span>,
    spans: u32,
    empty_spans: u32,
    free_blocks: usize,
}

static BINS: [[CachePadded<InnerLock<Bin>>; CLASSES]; SHARDS + 1] = [const {
    [const {
        CachePadded::new(InnerLock::new(Bin {
            partial: List::EMPTY,
            empty: List::EMPTY,
            spans: 0,
            empty_spans: 0,
            free_blocks: 0,
        }))
    }; _]
}; _];

impl Bin {
    fn take_empty_spans(&mut self, class: Class) -> List<Span> {
        self.free_blocks -= self.empty_spans as usize * Span::capacity_for(class);
        self.spans -= mem::take(&mut self.empty_spans);
        mem::replace(&mut self.empty, List::EMPTY)
    }
}

impl BinId {
    #[inline(always)]
    pub fn new(shard: Shard, class: Class) -> Self {
        Self { shard, class }
    }

    /// The bins of the first `shards` shards and of the sampled one.
    pub fn all(shards: usize) -> impl Iterator<Item = Self> {
        let shards = (0..shards as u8).map(Shard).chain([Shard::SAMPLED]);
        shards.flat_map(|shard| Class::all().map(move |class| Self { shard, class }))
    }

    #[inline(always)]
    pub fn number(self) -> u16 {
        u16::from(self.shard.0) << 8 | self.class.index() as u16
    }

    #[inline(always)]
    pub fn from_number(number: u16) -> Option<Self> {
        let [shard, class] = number.to_be_bytes();
        Class::from_index(class.into()).map(|class| Self::new(Shard(shard), class))
    }

    pub fn class(self) -> Class {
        self.class
    }

    pub fn is_sampled(self) -> bool {
        self.shard == Shard::SAMPLED
    }

    #[inline(always)]
    fn bin(self) -> &'static InnerLock<Bin> {
        &BINS[usize::from(self.shard.0).min(SHARDS)][self.class.index()]
    }

    pub fn fork_lock(self) -> &'static dyn ForkLock {
        self.bin()
    }

    /// Fills the start of `slots` with as many free blocks as the bin has, and returns how many.
    pub fn take(self, slots: &[Slot]) -> usize {
        let mut bin = self.bin().lock(&locks::BIN);
        let count = slots.len().min(bin.free_blocks);
        bin.free_blocks -= count;
        let mut slots = &slots[..count];
        while !slots.is_empty() {
            let Some(span) = bin.partial.first() else {
                let Some(span) = bin.empty.pop_front() else {
                    os::fatal("heap corruption in the bin", Address::of(self.bin()));
                };
                bin.empty_spans -= 1;
                bin.partial.push_back(span);
                continue;
            };
            let (rest, filled) = slots.split_at(slots.len().saturating_sub(span.free_blocks()));
            span.take(self.class, filled);
            if span.free_blocks() == 0 {
                bin.partial.remove(span);
            }
            slots = rest;
        }
        count
    }

    /// Takes one block, past any cache. Call with no lock held.
    pub fn take_one(self) -> Option<Address> {
        let slot = [Slot::default()];
        while self.take(&slot) == 0 {
            self.grow()?;
        }
        Some(Address(slot[0].get()))
    }

    /// Adds empty spans: more at once as the bin gets bigger. Call with no lock held.
    pub fn grow(self) -> Option<()> {
        let len = self.class.span_len();
        let have = self.bin().lock(&locks::BIN).spans as usize;
        let most = Slices((have / 4).min(BATCH.0 / len.0).max(1) * len.0);
        let (run, mut spans) = (DENSE.allocate_spans(len, most)?, List::EMPTY);
        for offset in (0..run.len.bytes()).step_by(len.bytes()) {
            let start = run.start + offset;
            // SAFETY: the pool gave us the run, a whole number of spans long.
            spans.push_back(unsafe { Span::create(Run { start, len }, self) });
        }
        let mut bin = self.bin().lock(&locks::BIN);
        while let Some(span) = spans.pop_front() {
            bin.empty.push_back(span);
            bin.spans += 1;
            bin.empty_spans += 1;
            bin.free_blocks += span.capacity();
        }
        Some(())
    }

    /// Gives the bin's empty spans to the pool.
    pub fn trim(self) {
        let spans = self.bin().lock(&locks::BIN).take_empty_spans(self.class);
        give_to_pool(spans, self.class);
    }

    pub fn check(self) -> Result<(), crate::Corruption> {
        let bin = self.bin().lock(&locks::BIN);
        let spans = bin.partial.iter().chain(bin.empty.iter());
        if spans.map(Span::free_blocks).sum::<usize>() == bin.free_blocks {
            return Ok(());
        }
        Err(crate::Corruption {
            what: "a bin miscounts its free blocks",
            address: Address::of(self.bin()).0,
        })
    }

    /// The bytes of the blocks that are out of the bin: live, or in a magazine.
    pub fn bytes_out(self) -> usize {
        let bin = self.bin().lock(&locks::BIN);
        let blocks = bin.spans as usize * Span::capacity_for(self.class);
        (blocks - bin.free_blocks) * self.class.size()
    }
}

/// Returns blocks to the bins that they came from, and leaves `slots` in disorder. Returns whether the
/// pool got any spans.
///
/// # Safety
///
/// The blocks came from spans of this class, and the caller gives them up.
pub unsafe fn give_back(class: Class, mut slots: &[Slot]) -> bool {
    let mut pool_grew = false;
    // Each pass serves the first block's bin, and moves the blocks of other bins to the front.
    while let Some(first) = slots.first().map(|slot| Address(slot.get())) {
        // SAFETY: the block came from a span of this class.
        let owner = unsafe { Span::of(first, class) }.0.bin();
        let Some(owner) = owner.filter(|owner| owner.class == class) else {
            os::fatal("double free", first);
        };
        let mut bin = owner.bin().lock(&locks::BIN);
        let (mut others, mut next) = (0, 0);
        while let Some([slot, more @ ..]) = slots.get(next..) {
            let block = Address(slot.get());
            // SAFETY: as above.
            let (span, offset) = unsafe { Span::of(block, class) };
            if !span.is_in(owner) {
                if let Some(front) = slots.get(others) {
                    front.set(block.0);
                }
                (others, next) = (others + 1, next + 1);
                continue;
            }
            let before = span.free_blocks();
            // SAFETY: the block is in this span, whose bin we hold, and the caller gives all of them up.
            next += unsafe { span.put(class, block, offset, more) };
            if before == 0 {
                bin.partial.push_back(span);
            }
            if span.free_blocks() == span.capacity() {
                bin.partial.remove(span);
                bin.empty.push_front(span);
                bin.empty_spans += 1;
            }
        }
        let (rest, done) = slots.split_at(others.min(slots.len()));
        bin.free_blocks += done.len();
        slots = rest;
        if bin.empty_spans as usize * class.span_len().0 > BATCH.0 {
            let spans = bin.take_empty_spans(class);
            drop(bin);
            give_to_pool(spans, class);
            pool_grew = true;
        }
    }
    pool_grew
}

fn give_to_pool(mut spans: List<Span>, class: Class) {
    if spans.first().is_some() {
        DENSE.with(|heap| {
            while let Some(span) = spans.pop_front() {
                heap.free(span.dissolve(class));
            }
        });
    }
}
