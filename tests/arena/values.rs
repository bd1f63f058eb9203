//! Allocating, growing and resetting.

use std::alloc::Layout;
use std::rc::Rc;

use spanlock::{AllocErr, Arena};

use crate::{KIB, MIB, address, all_are};

#[test]
fn every_method_stores_what_it_is_given() {
    let arena = Arena::new();
    let stored = (
        arena.alloc(1_u8),
        arena.alloc_with(|| 2_u64),
        arena.alloc_try_with(|| Ok::<_, ()>(3_u16)).unwrap(),
        arena.alloc_str("väl"),
    );
    let slices: [&[u32]; 10] = [
        arena.alloc_slice_copy(&[1, 2]),
        arena.alloc_slice_clone(&[3, 4]),
        arena.alloc_slice_fill_with(2, |index| 5 + index as u32),
        arena.alloc_slice_fill_copy(2, 7),
        arena.alloc_slice_fill_clone(2, &8),
        arena.alloc_slice_fill_iter(9..11),
        arena
            .alloc_slice_try_fill_with(1, |_| "11".parse())
            .unwrap(),
        arena.alloc_slice_try_fill_iter([Ok::<_, ()>(12)]).unwrap(),
        arena.alloc_slice_fill_default(1),
        arena.alloc_slice_zeroed(1),
    ];
    assert_eq!(
        (*stored.0, *stored.1, *stored.2, &*stored.3),
        (1, 2, 3, "väl")
    );
    assert_eq!(
        slices.concat(),
        [1, 2, 3, 4, 5, 6, 7, 7, 8, 8, 9, 10, 11, 12, 0, 0]
    );
}

#[test]
fn objects_survive_the_arenas_growth() {
    let arena = Arena::new();
    let objects: Vec<_> = (0..100_000).map(|n| arena.alloc([n; 10])).collect();
    assert!((0..).zip(objects).all(|(n, object)| *object == [n; 10]));
}

#[test]
fn it_starts_empty_then_small_and_grows_by_chunks() {
    let arena = const { Arena::new() };
    let mut steps = vec![arena.allocated_bytes_including_metadata()];
    while arena.allocated_bytes() < 7 * MIB {
        arena.alloc([0_u8; 100]);
        steps.push(arena.allocated_bytes_including_metadata());
    }
    steps.dedup();
    assert_eq!(steps[..2], [0, 512]);
    let [.., a, b, c] = steps[..] else { panic!() };
    assert_eq!([b - a, c - b], [2 * MIB; 2]);
}

#[test]
fn a_big_object_gets_a_block_of_its_own() {
    let arena = Arena::new();
    let before = address(arena.alloc(1_u8));
    let held = arena.allocated_bytes();
    arena.alloc_slice_zeroed::<u8>(512 * KIB + 1);
    assert_eq!(arena.allocated_bytes(), held + 512 * KIB + 1);
    assert_eq!(address(arena.alloc(2_u8)), before + 1);
}

#[test]
fn a_capacity_is_there_in_one_piece() {
    assert_eq!(Arena::with_capacity(0).allocated_bytes(), 0);
    for capacity in [1, 1000, KIB, 100 * KIB, 2 * MIB, 5 * MIB + 1] {
        let arena = Arena::with_capacity(capacity);
        let held = arena.allocated_bytes();
        assert_eq!(arena.chunk_capacity(), held);
        arena.alloc_slice_zeroed::<u8>(capacity).fill(1);
        assert_eq!(arena.allocated_bytes(), held);
        assert_eq!(arena.chunk_capacity(), held - capacity);
    }
}

#[test]
fn reset_keeps_the_largest_segment_and_the_limit() {
    let mut arena = Arena::with_capacity(3 * MIB);
    let capacity = arena.allocated_bytes();
    arena.set_allocation_limit(Some(20 * MIB));
    let first = address(arena.alloc(0_u8));
    for len in [400 * KIB; 12].into_iter().chain([4 * MIB]) {
        arena.alloc_slice_zeroed::<u8>(len).fill(1);
    }
    arena.reset();
    assert_eq!(arena.allocated_bytes(), capacity);
    assert_eq!(arena.allocation_limit(), Some(20 * MIB));
    let again = arena.alloc_slice_zeroed::<u8>(capacity);
    assert!(address(again) == first && all_are(0, again));
}

#[test]
fn reset_without_a_segment_leaves_nothing() {
    let mut arena = Arena::default();
    arena.reset();
    arena.alloc_slice_zeroed::<u8>(MIB);
    arena.reset();
    assert_eq!(arena.allocated_bytes_including_metadata(), 0);
    assert_eq!(*arena.alloc(5), 5);
}

#[test]
fn zeroed_slices_are_zero_in_memory_that_was_used() {
    for len in [1, 900, 100 * KIB, 400 * KIB, MIB, 33 * MIB] {
        for _ in 0..2 {
            let mut arena = Arena::new();
            for _ in 0..2 {
                let bytes = arena.alloc_slice_zeroed::<u8>(len);
                assert!(all_are(0, bytes), "{len}");
                bytes.fill(0xff);
                arena.reset();
            }
        }
    }
}

#[test]
fn no_destructor_runs() {
    let counted = Rc::new(());
    let mut arena = Arena::new();
    arena.alloc(counted.clone());
    arena.reset();
    arena.scope(|scratch| _ = scratch.alloc(counted.clone()));
    arena.alloc_slice_fill_clone(2, &counted);
    drop(arena);
    assert_eq!(Rc::strong_count(&counted), 5);
}

#[test]
fn empty_objects_are_aligned_and_take_no_memory() -> Result<(), AllocErr> {
    #[derive(Clone, Copy)]
    #[repr(align(4096))]
    struct Nothing;

    let arena = Arena::try_new()?;
    arena.set_allocation_limit(Some(0));
    assert!(std::ptr::from_mut(arena.try_alloc(Nothing)?).is_aligned());
    assert!(
        arena
            .try_alloc_slice_copy(&[Nothing; 3])?
            .as_ptr()
            .is_aligned()
    );
    assert!(
        arena
            .try_alloc_slice_copy::<u128>(&[])?
            .as_ptr()
            .is_aligned()
    );
    assert_eq!(
        arena.try_alloc_slice_zeroed::<()>(usize::MAX)?.len(),
        usize::MAX
    );
    assert_eq!(arena.try_alloc_str("")?, "");
    for align in (0..usize::BITS).map(|shift| 1 << shift) {
        let object = arena.try_alloc_layout(Layout::from_size_align(0, align).unwrap())?;
        assert!(object.addr().get().is_multiple_of(align));
    }
    let mut calls = 0;
    arena.try_alloc_slice_fill_with(5, |_| calls += 1)?;
    assert_eq!((calls, arena.allocated_bytes()), (5, 0));
    Ok(())
}

#[test]
fn every_alignment_is_met() {
    let arena = Arena::new();
    for align in (0..=26).map(|shift| 1 << shift) {
        for size in [1, 3000, 600 * KIB] {
            let object = arena.alloc_layout(Layout::from_size_align(size, align).unwrap());
            assert!(object.addr().get().is_multiple_of(align), "{size} {align}");
            unsafe { object.write_bytes(1, size) };
        }
    }
}

#[test]
fn it_moves_between_threads() {
    let arena = Arena::new();
    arena.alloc(1);
    let filled = std::thread::spawn(move || {
        arena.alloc_slice_fill_copy(1000, 2_u64);
        arena
    });
    let arena = filled.join().unwrap();
    assert!(arena.allocated_bytes() > 8000);
}
