//! Overflow, the limit, and running out of memory.

use std::alloc::Layout;

use spanlock::{AllocErr, AllocOrInitError, Arena};

use crate::{KIB, MIB, panic_of};

const OVERFLOW: &str = "arena allocation failed: the size overflows";
const LIMIT: &str = "arena allocation failed: it would exceed the allocation limit";

fn message<T>(result: Result<T, AllocErr>) -> String {
    result.err().expect("an error").to_string()
}

#[test]
fn overflowing_lengths_are_refused() {
    let arena = Arena::new();
    for len in [usize::MAX, usize::MAX / 8 + 2, isize::MAX as usize / 8] {
        let messages = [
            message(arena.try_alloc_slice_zeroed::<u64>(len)),
            message(arena.try_alloc_slice_fill_copy(len, 0_u64)),
            message(arena.try_alloc_slice_fill_iter((0..len).map(|n| n as u64))),
            panic_of(|| arena.alloc_slice_fill_default::<u64>(len)),
            panic_of(|| arena.alloc_slice_try_fill_with(len, |_| Err::<u64, _>(()))),
        ];
        assert_eq!(messages, [OVERFLOW; 5]);
    }
    for capacity in [usize::MAX, usize::MAX - 100, isize::MAX as usize] {
        assert_eq!(message(Arena::try_with_capacity(capacity)), OVERFLOW);
        assert_eq!(panic_of(|| Arena::with_capacity(capacity)), OVERFLOW);
    }
    assert_eq!(arena.allocated_bytes(), 0);
}

#[test]
#[cfg(target_pointer_width = "64")]
fn running_out_of_memory_leaves_the_arena_as_it_was() {
    let arena = Arena::new();
    let kept = arena.alloc(7);
    let before = format!("{arena:?}");
    for (size, align) in [(1 << 62, 1), (1, 1 << 62)] {
        let result = arena.try_alloc_layout(Layout::from_size_align(size, align).unwrap());
        assert_eq!(message(result), "arena allocation failed: out of memory");
    }
    assert_eq!((*kept, format!("{arena:?}")), (7, before));
}

#[test]
fn a_limit_can_be_used_to_the_byte_and_no_further() {
    for limit in [0, 1, 77, KIB, 5000, 300 * KIB + 3] {
        let arena = Arena::new();
        arena.set_allocation_limit(Some(limit));
        let bytes = std::iter::from_fn(|| arena.try_alloc(1_u8).ok());
        assert_eq!(bytes.take(limit + 1).count(), limit);
        assert_eq!(arena.allocated_bytes(), limit);
    }
}

#[test]
fn big_objects_count_towards_the_limit() {
    let arena = Arena::new();
    arena.set_allocation_limit(Some(3 * MIB));
    arena.alloc_slice_zeroed::<u8>(2 * MIB);
    assert_eq!(message(arena.try_alloc_slice_zeroed::<u8>(MIB + 1)), LIMIT);
    arena.alloc_slice_zeroed::<u8>(MIB);
}

#[test]
fn every_method_reports_a_reached_limit() {
    let arena = Arena::new();
    arena.set_allocation_limit(Some(0));
    let never = || -> u8 { unreachable!() };
    let messages = [
        message(arena.try_alloc(1)),
        message(arena.try_alloc_with(never)),
        message(arena.try_alloc_str("a")),
        message(arena.try_alloc_layout(Layout::new::<u8>())),
        message(arena.try_alloc_slice_copy(&[1])),
        message(arena.try_alloc_slice_clone(&[1])),
        message(arena.try_alloc_slice_zeroed::<u8>(1)),
        message(arena.try_alloc_slice_fill_with(1, |_| never())),
        message(arena.try_alloc_slice_fill_copy(1, 1)),
        message(arena.try_alloc_slice_fill_clone(1, &1)),
        message(arena.try_alloc_slice_fill_default::<u8>(1)),
        message(arena.try_alloc_slice_fill_iter([1])),
        panic_of(|| arena.alloc(1)),
        panic_of(|| arena.alloc_try_with(|| Ok::<_, ()>(never()))),
        panic_of(|| arena.alloc_slice_try_fill_iter([Ok::<_, ()>(1)])),
    ];
    assert_eq!(messages, [LIMIT; 15]);
    let result = arena.try_alloc_try_with(|| Ok::<_, ()>(never()));
    assert!(matches!(result, Err(AllocOrInitError::Alloc(_))));

    arena.set_allocation_limit(None);
    assert_eq!(arena.try_alloc(1), Ok(&mut 1));
}

#[test]
fn a_limit_below_what_is_held_stops_only_growth() {
    let arena = Arena::with_capacity(4 * KIB);
    arena.set_allocation_limit(Some(1));
    arena.alloc_slice_zeroed::<u8>(arena.chunk_capacity());
    assert_eq!(message(arena.try_alloc(1_u8)), LIMIT);
}
