//! Blocks whose contents can be checked.

use std::alloc::{self, Layout};

use fastrand::Rng;

/// A live block that is filled with one byte.
pub struct Block {
    pub start: *mut u8,
    pub layout: Layout,
    fill: u8,
}

unsafe impl Send for Block {}

impl Block {
    /// The block is not written.
    pub fn untouched(size: usize, align: usize, zeroed: bool) -> Option<Self> {
        let layout = Layout::from_size_align(size, align).unwrap();
        let start = unsafe {
            if zeroed {
                alloc::alloc_zeroed(layout)
            } else {
                alloc::alloc(layout)
            }
        };
        let start = std::hint::black_box(start);
        assert!(
            start.addr().is_multiple_of(align),
            "{start:?} for {layout:?}"
        );
        (!start.is_null()).then(|| Self {
            start,
            layout,
            fill: 0,
        })
    }

    pub fn new(size: usize) -> Self {
        Self::untouched(size, 1, false)
            .unwrap()
            .filled(size as u8 | 1)
    }

    pub fn zeroed(size: usize, align: usize) -> Self {
        let block = Self::untouched(size, align, true).unwrap();
        block.check();
        block
    }

    pub fn filled(mut self, fill: u8) -> Self {
        unsafe { self.start.write_bytes(fill, self.layout.size()) };
        self.fill = fill;
        self
    }

    pub fn touched(self) -> Self {
        unsafe { self.start.write_volatile(1) };
        self
    }

    #[track_caller]
    pub fn check(&self) {
        self.check_first(self.layout.size());
    }

    #[track_caller]
    fn check_first(&self, len: usize) {
        let bytes = unsafe { std::slice::from_raw_parts(self.start, len) };
        // Comparing the bytes with themselves, one further on, runs at the speed of `memcmp`.
        let intact = bytes[0] == self.fill && bytes[1..] == bytes[..len - 1];
        assert!(
            intact,
            "{:?} for {:?} is not all {}",
            self.start, self.layout, self.fill
        );
    }

    /// Reallocates, checks what had to be kept, and fills the rest. Returns false for null.
    pub fn resize(&mut self, size: usize) -> bool {
        let start = unsafe { alloc::realloc(self.start, self.layout, size) };
        if start.is_null() {
            self.check();
            return false;
        }
        assert!(start.addr().is_multiple_of(self.layout.align()));
        let kept = size.min(self.layout.size());
        (self.start, self.layout) = (
            start,
            Layout::from_size_align(size, self.layout.align()).unwrap(),
        );
        self.check_first(kept);
        unsafe { start.add(kept).write_bytes(self.fill, size - kept) };
        true
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        unsafe { alloc::dealloc(self.start, self.layout) };
    }
}

/// A size up to 2^`bits`, with every doubling as likely as the next.
pub fn mixed_size(rng: &mut Rng, bits: u32) -> usize {
    let top = 1 << rng.u32(3..=bits);
    rng.usize(if top == 8 { 1 } else { top / 2 }..=top)
}

/// Written blocks that add up to `total`.
pub fn heap_of(total: usize, mut size: impl FnMut() -> usize) -> Vec<Block> {
    let (mut blocks, mut sum) = (Vec::new(), 0);
    while sum < total {
        blocks.push(Block::new(size()));
        sum += blocks[blocks.len() - 1].layout.size();
    }
    blocks
}

/// Written blocks of up to 2^`bits` bytes that add up to `total`, in random order.
pub fn mixed_heap(total: usize, bits: u32, seed: u64) -> Vec<Block> {
    let mut rng = Rng::with_seed(seed);
    let mut blocks = heap_of(total, || mixed_size(&mut rng, bits));
    rng.shuffle(&mut blocks);
    blocks
}
