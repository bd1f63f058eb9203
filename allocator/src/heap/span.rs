//! Spans: runs that are cut into blocks of one class.

use std::cell::Cell;
use std::sync::atomic::{AtomicU16, Ordering::Relaxed};

use super::bin::BinId;
use super::class::Class;
use super::list::{Linked, Links};
use super::magazine::Slot;
use super::os;
use super::region::{Region, Tag};
use super::units::{Address, Run, SLICE, Slices};

const INLINE_WORDS: usize = 4;

/// The descriptor of a slice. For a span's first slice it describes the span, and its cells are guarded
/// by the lock of the span's bin. For a large block's first slice it holds the length.
#[repr(C, align(64))]
pub struct Span {
    links: Links<Span>,
    /// The address of the bitmap, in which a set bit is a free block.
    bitmap: Cell<usize>,
    /// The bin's number plus one, or zero. It stays the same while the span has a live block.
    bin: AtomicU16,
    free: Cell<u16>,
    capacity: Cell<u16>,
    /// In a span, the slices before this one. In a large block, the block's slices.
    slices: Cell<u16>,
    inline: [Cell<u64>; INLINE_WORDS],
}

impl Linked for Span {
    #[inline(always)]
    fn links(&self) -> &Links<Self> {
        &self.links
    }
}

impl Span {
    /// Makes a span with every block free.
    ///
    /// # Safety
    ///
    /// The run is the caller's, and is as long as the class's spans.
    pub unsafe fn create(run: Run, bin: BinId) -> &'static Self {
        // SAFETY: runs lie in regions.
        let region = unsafe { Region::containing(run.start) };
        let (span, class) = (region.span(run.start), bin.class());
        let blocks = class.blocks_per_span();
        let words = blocks.div_ceil(64);
        // A bitmap too long for the descriptor takes the place of a few blocks. The place differs from
        // span to span, or all the bitmaps would compete for the same few sets of the processor's cache.
        let taken = blocks - Self::capacity_for(class);
        let mut host = 0;
        span.bitmap.set(if taken == 0 {
            Address::of(&span.inline).0
        } else {
            host = run.start.slice_in_region() * 5 % (words - 1).max(1);
            (run.start + host * 64 * class.size()).0
        });
        let bitmap = span.bitmap(class);
        bitmap.iter().for_each(|word| word.set(u64::MAX));
        if let (Some(host), Some(last)) = (bitmap.get(host), bitmap.last()) {
            host.set(u64::MAX.unbounded_shl(taken as u32));
            last.set(last.get() >> (words * 64 - blocks));
        }
        span.capacity.set((blocks - taken) as u16);
        span.free.set(span.capacity.get());
        span.bin.store(bin.number() + 1, Relaxed);
        for slice in 0..run.len.0 {
            region
                .span(run.start + slice * SLICE)
                .slices
                .set(slice as u16);
        }
        region.set_tags(
            run,
            if bin.is_sampled() {
                Tag::SAMPLED_SPAN
            } else {
                Tag::span(class)
            },
        );
        span
    }

    /// The blocks that a span has for callers, after those that its bitmap displaces.
    pub fn capacity_for(class: Class) -> usize {
        let blocks = class.blocks_per_span();
        match blocks.div_ceil(64) {
            ..=INLINE_WORDS => blocks,
            words => blocks - (class.block_at(words * 8 - 1) + 1),
        }
    }

    /// Ends an empty span that is in no bin, and returns its run.
    pub fn dissolve(&self, class: Class) -> Run {
        let run = Run {
            start: self.start(),
            len: class.span_len(),
        };
        self.bin.store(0, Relaxed);
        self.region().set_tags(run, Tag::NONE);
        run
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
            start.0 -= usize::from(region.span(block).slices.get()) * SLICE;
        }
        (region.span(start), block - start)
    }

    #[inline(always)]
    pub fn bin(&self) -> Option<BinId> {
        BinId::from_number(self.bin.load(Relaxed).wrapping_sub(1))
    }

    #[inline(always)]
    pub fn is_in(&self, bin: BinId) -> bool {
        self.bin.load(Relaxed) == bin.number() + 1
    }

    #[inline(always)]
    pub fn free_blocks(&self) -> usize {
        self.free.get().into()
    }

    #[inline(always)]
    pub fn capacity(&self) -> usize {
        self.capacity.get().into()
    }

    /// Fills `slots` from the end with the lowest free blocks, so that a magazine pops them in address
    /// order. The span has at least that many.
    #[inline]
    pub fn take(&self, class: Class, slots: &[Slot]) {
        self.free
            .set(self.free.get().wrapping_sub(slots.len() as u16));
        let (size, mut first, mut slots) = (class.size(), self.start(), slots);
        for word in self.bitmap(class) {
            let mut free = word.get();
            if free == u64::MAX
                && let Some((rest, all)) = slots.split_last_chunk::<64>()
            {
                for (block, slot) in all.iter().rev().enumerate() {
                    slot.set((first + block * size).0);
                }
                (free, slots) = (0, rest);
            }
            while free != 0
                && let [rest @ .., slot] = slots
            {
                slot.set((first + free.trailing_zeros() as usize * size).0);
                free &= free - 1;
                slots = rest;
            }
            word.set(free);
            if slots.is_empty() {
                return;
            }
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
    pub unsafe fn put(&self, class: Class, block: Address, offset: usize, more: &[Slot]) -> usize {
        let number = class.block_at(offset);
        // SAFETY: the bitmap has a bit for each block.
        let word = unsafe {
            &*Address(self.bitmap.get())
                .pointer::<Cell<u64>>()
                .add(number / 64)
        };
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
            block = Address(next.get());
        }
        word.set(free);
        self.free.set(self.free.get().wrapping_add(count as u16));
        count
    }

    pub fn large_len(&self) -> Slices {
        Slices(self.slices.get().into())
    }

    pub fn set_large_len(&self, len: Slices) {
        self.slices.set(len.0 as u16);
    }

    #[inline(always)]
    fn bitmap(&self, class: Class) -> &[Cell<u64>] {
        let words = class.blocks_per_span().div_ceil(64);
        // SAFETY: `create` set this many words aside, and the bin's lock guards them.
        unsafe { std::slice::from_raw_parts(Address(self.bitmap.get()).pointer(), words) }
    }

    #[inline(always)]
    fn region(&self) -> &'static Region {
        // SAFETY: descriptors exist only in region headers.
        unsafe { Region::containing(Address::of(self)) }
    }

    #[inline(always)]
    fn start(&self) -> Address {
        self.region().slice_of(self)
    }
}
