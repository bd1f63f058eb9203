//! Random work on an arena and its open scopes. Each object is filled with a byte of its own, so an
//! overlap shows, and so does a zeroed object that is not zero.

use std::alloc::Layout;
use std::ptr::NonNull;

use allocator_api2::alloc::Allocator;
use fastrand::Rng;
use spanlock::Arena;

use crate::{KIB, MIB, all_are};

struct Object {
    start: NonNull<u8>,
    layout: Layout,
    byte: u8,
}

impl Object {
    /// Takes a result whose first `kept.1` bytes must be `kept.0`, and the rest zero if `zeroed`.
    fn new(
        bytes: NonNull<[u8]>,
        layout: Layout,
        kept: (u8, usize),
        zeroed: bool,
        byte: u8,
    ) -> Self {
        let start = bytes.cast::<u8>();
        assert!(start.addr().get().is_multiple_of(layout.align()) && bytes.len() == layout.size());
        unsafe {
            let old = NonNull::slice_from_raw_parts(start, kept.1);
            assert!(all_are(kept.0, old.as_ref()));
            assert!(!zeroed || all_are(0, &bytes.as_ref()[kept.1..]));
            start.write_bytes(byte, layout.size());
        }
        Self {
            start,
            layout,
            byte,
        }
    }

    fn check(&self) {
        let bytes = NonNull::slice_from_raw_parts(self.start, self.layout.size());
        assert!(all_are(self.byte, unsafe { bytes.as_ref() }));
    }
}

fn any_layout(rng: &mut Rng) -> Layout {
    let size = match rng.u8(..100) {
        0..5 => 0,
        5..75 => rng.usize(..200),
        75..94 => rng.usize(..20 * KIB),
        94..98 => rng.usize(..600 * KIB),
        _ => rng.usize(..2 * MIB),
    };
    let widest = if rng.u8(..30) == 0 { 22 } else { 4 };
    Layout::from_size_align(size, 1 << rng.u8(..=widest)).unwrap()
}

/// One allocation, free or resize. Only a limit may refuse it.
fn step(rng: &mut Rng, arena: &Arena, objects: &mut Vec<Object>) {
    let (layout, zeroed, byte) = (any_layout(rng), rng.bool(), rng.u8(1..));
    let old = match rng.u8(..4) {
        0 => objects.pop(),
        1 if !objects.is_empty() => Some(objects.remove(rng.usize(..objects.len()))),
        _ => None,
    };
    let mut kept = (0, 0);
    let result = match &old {
        None if zeroed => arena.allocate_zeroed(layout),
        None => arena.allocate(layout),
        Some(old) => unsafe {
            old.check();
            kept = (old.byte, old.layout.size().min(layout.size()));
            match (layout.size() < old.layout.size(), zeroed) {
                _ if rng.bool() => return arena.deallocate(old.start, old.layout),
                (true, _) => arena.shrink(old.start, old.layout, layout),
                (false, true) => arena.grow_zeroed(old.start, old.layout, layout),
                (false, false) => arena.grow(old.start, old.layout, layout),
            }
        },
    };
    assert!(result.is_ok() || arena.allocation_limit().is_some());
    let new = result.map(|bytes| Object::new(bytes, layout, kept, zeroed, byte));
    objects.extend(new.ok().or(old));
}

/// Works on any of the open arenas, of which the last is the innermost, and then ends that one.
fn work(rng: &mut Rng, arenas: &[&Arena], objects: &mut Vec<Vec<Object>>) {
    objects.push(Vec::new());
    for _ in 0..rng.usize(..100 >> arenas.len()) {
        let level = rng.usize(..arenas.len() + 1).min(arenas.len() - 1);
        if arenas.len() < 5 && rng.u8(..8) == 0 {
            arenas[level].scope(|inner| work(rng, &[arenas, &[inner]].concat(), objects));
        } else {
            step(rng, arenas[level], &mut objects[level]);
        }
        let limit = arenas[0].allocation_limit().unwrap_or(usize::MAX);
        assert!(arenas[0].allocated_bytes() <= limit);
    }
    objects.pop().unwrap().iter().for_each(Object::check);
}

#[test]
fn objects_never_overlap_and_zeroed_ones_are_zero() {
    for seed in 0..200 {
        println!("seed {seed}");
        let mut rng = Rng::with_seed(seed);
        // Only memory that the heap has not handed out before is known to be zero.
        if seed % 2 == 0 {
            spanlock::release();
        }
        let mut arena = Arena::with_capacity(rng.choice([0, 0, 300 * KIB, 33 * MIB]).unwrap());
        if rng.u8(..4) == 0 {
            arena.set_allocation_limit(Some(arena.allocated_bytes() + rng.usize(..2 * MIB)));
        }
        for _ in 0..3 {
            work(&mut rng, &[&arena], &mut Vec::new());
            arena.reset();
            assert_eq!(arena.allocated_bytes(), arena.chunk_capacity());
        }
    }
}
