//! Spans: runs that are cut into blocks of one class.

use std::cell::Cell;
use std::sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed};

use super::class::{BinId, Class, Shard};
use super::list::{Linked, Links, List};
use super::region::{DESCRIPTOR, Region, Run, Tag};
use super::units::{SLICE, Slices};
use crate::corruption::{Corruption, require};
use crate::heap::os::{self, Address};

/// A place for the address of a free block.
pub type Slot = AtomicUsize;

const INLINE_WORDS: usize = 4;

/// The descriptor of a slice. For a span's first slice it describes the span, and for a large block's it
/// holds the length.
#[repr(C, align(64))]
pub struct Span {
    links: Links<Span>,
    /// The address of the bitmap, in which a set bit is a free block.
    bitmap: Cell<usize>,
    /// The bin's [`number`], or zero. It stays the same while the span has a live block. A run that stands in
    /// for a sampled block has one too.
    bin: AtomicU16,
    free: Cell<u16>,
    capacity: Cell<u16>,
    /// In a span, the slices before this one. In a large block, the block's slices.
    slices: AtomicU16,
    inline: [Cell<u64>; INLINE_WORDS],
}

const _: () = assert!(size_of::<Span>() == DESCRIPTOR);

// SAFETY: the cells are private, and only the `Spans` that holds the span uses them.
unsafe impl Sync for Span {}

impl Linked for Span {
    #[inline(always)]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

#[inline(always)]
fn number(bin: BinId) -> u16 {
    u16::from_be_bytes([bin.shard.0, bin.class.index() as u8 + 1])
}

fn tag(bin: BinId) -> Tag {
    match bin.shard {
        Shard::SAMPLED => Tag::SAMPLED_SPAN,
        _ => Tag::span(bin.class),
    }
}

impl Span {
    /// The descriptor of the slice at an address.
    #[inline(always)]
    pub fn at(region: &Region, address: Address) -> &Self {
        // SAFETY: the header sets that place aside for this, and zeroes are valid.
        unsafe { &*region.descriptor(address).pointer() }
    }

    /// The span of a small block, and the block's offset in it.
    ///
    /// # Safety
    ///
    /// The block came from a span of this class.
    #[inline(always)]
    pub unsafe fn of(block: Address, class: Class) -> (&'static Self, usize) {
        // SAFETY: spans lie in regions.
        let region = unsafe { Region::containing(block) };
        let mut start = block.align_down(SLICE);
        if class.span_len() > Slices(1) {
            start.0 -= Self::at(region, block).slices().bytes();
        }
        (Self::at(region, start), block - start)
    }

    #[inline(always)]
    pub fn bin(&self) -> Option<BinId> {
        let [shard, class] = self.bin.load(Relaxed).to_be_bytes();
        let (shard, index) = (Shard(shard), usize::from(class).wrapping_sub(1));
        Class::from_index(index).map(|class| BinId { shard, class })
    }

    /// For a large block, its length.
    #[inline(always)]
    pub fn slices(&self) -> Slices {
        Slices(self.slices.load(Relaxed).into())
    }

    /// # Safety
    ///
    /// The slice is the caller's.
    pub unsafe fn set_slices(&self, slices: Slices) {
        self.slices.store(slices.0 as u16, Relaxed);
    }

    /// Says which class's block a run stands in for, if any.
    ///
    /// # Safety
    ///
    /// The run is the caller's, who undoes this before freeing it.
    pub unsafe fn set_stand_in(&self, class: Option<Class>) {
        let shard = Shard::SAMPLED;
        (self.bin).store(
            class.map_or(0, |class| number(BinId { shard, class })),
            Relaxed,
        );
    }

    /// Makes a span with every block free.
    ///
    /// # Safety
    ///
    /// The run is the caller's, and is as long as the class's spans.
    unsafe fn create(run: Run, bin: BinId) -> &'static Self {
        let (span, class) = (Self::at(run.region, run.start), bin.class);
        let blocks = class.blocks_per_span();
        let (words, mut host, mut displaced) = (blocks.div_ceil(64), 0, 0);
        span.bin.store(number(bin), Relaxed);
        span.bitmap.set(Address::of(&span.inline).0);
        // A bitmap too long for the descriptor takes the place of a few blocks. The place differs from
        // span to span, or all the bitmaps would compete for the same few sets of the processor's cache.
        if words > INLINE_WORDS {
            displaced = class.block_at(words * 8 - 1) + 1;
            host = run.start.slice_in_region() * 5 % (words - 1);
            span.bitmap.set((run.start + host * 64 * class.size()).0);
        }
        let bitmap = span.bitmap();
        bitmap.iter().for_each(|word| word.set(u64::MAX));
        if let (Some(host), Some(last)) = (bitmap.get(host), bitmap.last()) {
            host.set(u64::MAX.unbounded_shl(displaced as u32));
            last.set(last.get() >> (words * 64 - blocks));
        }
        span.capacity.set((blocks - displaced) as u16);
        span.free.set(span.capacity.get());
        for (before, slice) in run.slices().enumerate() {
            // SAFETY: the run is the caller's.
            unsafe { Self::at(run.region, slice).set_slices(Slices(before)) };
        }
        run.tag_all(tag(bin));
        span
    }

    /// Fills `slots` from the end with the lowest free blocks, so that a magazine pops them in address
    /// order. The span has at least that many. The free blocks that follow, up to one that begins a cache
    /// line, go to the start of `extra`. Returns how many those were.
    #[inline]
    fn take(&self, slots: &[Slot], extra: &[Slot]) -> usize {
        let class = self.class();
        self.free
            .update(|free| free.wrapping_sub(slots.len() as u16));
        let (size, mut first, mut slots) = (class.size(), self.start(), slots);
        for word in self.bitmap() {
            let mut free = word.get();
            if free == u64::MAX
                && let Some((rest, all)) = slots.split_last_chunk::<64>()
            {
                for (block, slot) in all.iter().rev().enumerate() {
                    slot.store((first + block * size).0, Relaxed);
                }
                (free, slots) = (0, rest);
            }
            while free != 0
                && let [rest @ .., slot] = slots
            {
                slot.store((first + free.trailing_zeros() as usize * size).0, Relaxed);
                free &= free - 1;
                slots = rest;
            }
            if slots.is_empty() {
                // Or the next thread would begin in the line in which this one ends.
                let taken = (u64::BITS - (word.get() ^ free).leading_zeros()) as usize;
                let end = (taken + (class.line_period() - 1)) & !(class.line_period() - 1);
                let in_line = free & !u64::MAX.unbounded_shl(end as u32);
                let count = (in_line.count_ones() as usize).min(extra.len());
                for slot in extra.iter().take(count).rev() {
                    slot.store((first + free.trailing_zeros() as usize * size).0, Relaxed);
                    free &= free - 1;
                }
                word.set(free);
                self.free.update(|free| free.wrapping_sub(count as u16));
                return count;
            }
            word.set(free);
            first = first + 64 * size;
        }
        os::fatal("heap corruption in the span", self.start());
    }

    /// Frees the block at an offset, and as many from the start of `more` as share its word of the
    /// bitmap: blocks are often freed in the order of their addresses. Returns how many that makes.
    ///
    /// # Safety
    ///
    /// A block of this span, whose class this is, starts at the offset. The caller gives it up, and the
    /// blocks in `more` too.
    #[inline(always)]
    unsafe fn put(&self, class: Class, block: Address, offset: usize, more: &[Slot]) -> usize {
        let number = class.block_at(offset);
        let bitmap = Address(self.bitmap.get()).pointer::<Cell<u64>>();
        // SAFETY: the bitmap has a bit for each block.
        let word = unsafe { &*bitmap.add(number / 64) };
        let before = number % 64 * class.size();
        let first = Address(block.0 - before);
        let len = (64 * class.size()).min(class.span_len().bytes() - (offset - before));
        let (mut free, mut block, mut count) = (word.get(), block, 0);
        while block - first < len {
            let bit = 1 << (class.block_at(block - first) % 64);
            if free & bit != 0 {
                os::fatal("double free", block);
            }
            free |= bit;
            count += 1;
            let Some(next) = more.get(count - 1) else {
                break;
            };
            block = Address(next.load(Relaxed));
        }
        word.set(free);
        self.free.set(self.free.get().wrapping_add(count as u16));
        count
    }

    #[inline(always)]
    fn class(&self) -> Class {
        let corrupt = || os::fatal("heap corruption in the span", self.start());
        self.bin().unwrap_or_else(corrupt).class
    }

    #[inline(always)]
    fn bitmap(&self) -> &[Cell<u64>] {
        let words = self.class().blocks_per_span().div_ceil(64);
        // SAFETY: the span has a class, so `create` set this many words aside.
        unsafe { std::slice::from_raw_parts(Address(self.bitmap.get()).pointer(), words) }
    }

    #[inline(always)]
    fn region(&self) -> &'static Region {
        // SAFETY: descriptors exist only in region headers.
        unsafe { Region::containing(Address::of(self)) }
    }

    #[inline(always)]
    fn start(&self) -> Address {
        self.region().slice_of(Address::of(self))
    }
}

/// The spans of one bin, and the only way to their bitmaps.
pub struct Spans {
    /// Spans with both free and live blocks, in the order in which they ceased to be full. The oldest
    /// has had the longest to collect free blocks. Full spans are in no list.
    partial: List<Span>,
    empty: List<Span>,
    empty_len: usize,
    /// The blocks in all the spans, full ones too.
    capacity: usize,
    /// The set bits in all their bitmaps.
    free: usize,
}

impl Spans {
    pub const EMPTY: Self = Self {
        partial: List::EMPTY,
        empty: List::EMPTY,
        empty_len: 0,
        capacity: 0,
        free: 0,
    };

    /// Cuts a run into empty spans for a bin.
    ///
    /// # Safety
    ///
    /// The run is the caller's, and a whole number of spans long.
    pub unsafe fn cut(run: Run, bin: BinId) -> Self {
        let (mut spans, len) = (Self::EMPTY, bin.class.span_len());
        for start in run.slices().step_by(len.0) {
            // SAFETY: this is one span's part of the caller's run.
            spans.add(unsafe { Span::create(run.region.run(start, len), bin) });
        }
        spans
    }

    fn add(&mut self, empty: &'static Span) {
        self.empty.push_back(empty);
        self.empty_len += 1;
        self.capacity += usize::from(empty.capacity.get());
        self.free += usize::from(empty.capacity.get());
    }

    /// Moves the empty spans of `other` here.
    pub fn take_empty_spans_of(&mut self, other: &mut Self) {
        while let Some(span) = other.empty.pop_front() {
            other.empty_len -= 1;
            other.capacity -= usize::from(span.capacity.get());
            other.free -= usize::from(span.capacity.get());
            self.add(span);
        }
    }

    /// Ends the empty spans, and gives their runs.
    pub fn dissolve(mut self) -> impl Iterator<Item = Run> {
        std::iter::from_fn(move || self.empty.pop_front()).map(|span| {
            let run = span.region().run(span.start(), span.class().span_len());
            span.bin.store(0, Relaxed);
            run.tag_all(Tag::NONE);
            run
        })
    }

    pub fn empty_spans(&self) -> usize {
        self.empty_len
    }

    /// The blocks that are out: live, or in a magazine.
    pub fn blocks_out(&self) -> usize {
        self.capacity - self.free
    }

    /// Fills the start of `slots` with the `wanted` number of free blocks, or all that there are, and
    /// returns how many. The other slots are for the blocks that finish a cache line.
    #[inline]
    pub fn take(&mut self, slots: &[Slot], wanted: usize) -> usize {
        let mut count = wanted.min(slots.len()).min(self.free);
        let (mut slots, extra) = slots.split_at(count);
        while !slots.is_empty() {
            let Some(span) = self.partial.first() else {
                let corrupt = || os::fatal("heap corruption in the bin", Address::of(self));
                let span = self.empty.first().unwrap_or_else(corrupt);
                self.empty.remove(span);
                self.empty_len -= 1;
                self.partial.push_back(span);
                continue;
            };
            let (rest, filled) = slots.split_at(slots.len().saturating_sub(span.free.get().into()));
            count += span.take(filled, if rest.is_empty() { extra } else { &[] });
            if span.free.get() == 0 {
                self.partial.remove(span);
            }
            slots = rest;
        }
        self.free -= count;
        count
    }

    /// Frees the blocks that are this bin's. Moves the others to the front of `slots`, and returns them.
    ///
    /// # Safety
    ///
    /// These are that bin's spans. The blocks came from spans of its class, and the caller gives them up.
    #[inline]
    pub unsafe fn put<'a>(&mut self, bin: BinId, slots: &'a [Slot]) -> &'a [Slot] {
        let (mut others, mut next) = (0, 0);
        while let Some([slot, more @ ..]) = slots.get(next..) {
            let block = Address(slot.load(Relaxed));
            // SAFETY: the block came from a span of this class.
            let (span, offset) = unsafe { Span::of(block, bin.class) };
            if span.bin.load(Relaxed) != number(bin) {
                slots[others].store(block.0, Relaxed);
                (others, next) = (others + 1, next + 1);
                continue;
            }
            if span.free.get() == 0 {
                self.partial.push_back(span);
            }
            // SAFETY: the block is in this span, which is ours, and the caller gives all of them up.
            next += unsafe { span.put(bin.class, block, offset, more) };
            os::debug_check(span.free <= span.capacity, "a span overflows", block);
            if span.free == span.capacity {
                self.partial.remove(span);
                self.empty.push_front(span);
                self.empty_len += 1;
            }
        }
        self.free += slots.len() - others;
        &slots[..others]
    }

    pub fn check(&self, bin: BinId) -> Result<(), Corruption> {
        let mut total = 0;
        for (list, is_empty) in [(&self.partial, false), (&self.empty, true)] {
            for span in list.iter() {
                let (start, free) = (span.start(), span.free.get());
                let ours = span.bin() == Some(bin) && span.region().tag(start) == tag(bin);
                let listed = ours && free > 0 && (span.free == span.capacity) == is_empty;
                require(listed, "a span is in the wrong list", start.0)?;
                let set = span.bitmap().iter().map(|word| word.get().count_ones());
                require(
                    set.sum::<u32>() == free.into(),
                    "a bitmap is wrong",
                    start.0,
                )?;
                total += usize::from(free);
            }
        }
        let counted = (total, self.empty.iter().count()) == (self.free, self.empty_len);
        require(counted, "a bin's counts are wrong", Address::of(self).0)
    }
}
