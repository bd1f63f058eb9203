//! allocator-api2's collections and hashbrown's maps.

use std::alloc::Layout;
use std::rc::Rc;

use allocator_api2::{alloc::Allocator, boxed::Box, vec::Vec};
use spanlock::Arena;

use crate::{KIB, MIB, all_are};

#[test]
fn collections_work_and_drop_their_contents() {
    let (arena, counted) = (Arena::new(), Rc::new(()));
    let mut map = hashbrown::HashMap::new_in(&arena);
    for n in 0..5000 {
        let list = map.entry(n % 1000).or_insert_with(|| Vec::new_in(&arena));
        list.push(Box::new_in((n, counted.clone()), &arena));
    }
    assert!(
        map[&7]
            .iter()
            .map(|item| item.0)
            .eq((7..5000).step_by(1000))
    );
    assert_eq!(Rc::strong_count(&counted), 5001);
    drop(map);
    assert_eq!(Rc::strong_count(&counted), 1);
}

#[test]
fn the_last_block_grows_shrinks_and_is_freed_in_place() {
    let arena = Arena::with_capacity(MIB);
    let room = arena.chunk_capacity();
    let mut bytes = Vec::with_capacity_in(1, &arena);
    let start = bytes.as_ptr();
    (0..100 * KIB).for_each(|_| bytes.push(1_u8));
    bytes.truncate(10);
    bytes.shrink_to_fit();
    assert_eq!((bytes.as_ptr(), arena.chunk_capacity()), (start, room - 10));
    drop(bytes);
    assert_eq!(arena.chunk_capacity(), room);
    assert!(all_are(0, arena.alloc_slice_zeroed(room)));
}

#[test]
fn big_vecs_leave_no_big_copies_behind() {
    let arena = Arena::new();
    let mut pair = [Vec::new_in(&arena), Vec::new_in(&arena)];
    for _ in 0..10_000 {
        pair.iter_mut()
            .for_each(|pages| pages.push([1_u8; 4 * KIB]));
    }
    assert!(pair.iter().all(|pages| all_are(1, pages.as_flattened())));
    let each = pair[0].capacity() * 4 * KIB;
    let segments = arena.allocated_bytes() - 2 * each;
    assert!(segments < 4 * MIB);
    pair[0].truncate(256);
    pair[0].shrink_to_fit();
    assert_eq!(arena.allocated_bytes(), segments + MIB + each);
    drop(pair);
    assert_eq!(arena.allocated_bytes(), segments);
}

#[test]
fn a_vec_that_cannot_grow_keeps_its_contents() {
    for len in [100, MIB] {
        let arena = Arena::new();
        arena.set_allocation_limit(Some(3 * len));
        let mut bytes = allocator_api2::vec![in &arena; 1_u8; len];
        assert!(bytes.try_reserve_exact(2 * len + 1).is_err());
        bytes.try_reserve_exact(2 * len).unwrap();
        arena.set_allocation_limit(None);
        assert!(bytes.try_reserve_exact(isize::MAX as usize - len).is_err());
        assert!(all_are(1, &bytes) && arena.allocated_bytes() == 3 * len);
    }
}

#[test]
fn an_outer_vec_may_grow_inside_a_scope() {
    let arena = Arena::new();
    let mut kept = Vec::new_in(&arena);
    for round in 0..200 {
        arena.scope(|scratch| {
            let mut temporary = Vec::new_in(scratch);
            for n in 0..100 {
                temporary.push(u32::MAX);
                kept.push(100 * round + n);
            }
            assert_eq!(temporary[..], [u32::MAX; 100]);
        });
    }
    assert!(kept.into_iter().eq(0..20_000));
}

#[test]
fn a_big_block_meets_a_new_alignment_that_it_had_only_by_chance() {
    let arena = &Arena::new();
    let old = Layout::from_size_align(33 * MIB, 1).unwrap();
    let new = Layout::from_size_align(600 * KIB, 2 * MIB).unwrap();
    for _ in 0..4 {
        let object = arena.allocate(old).unwrap().cast();
        let shrunk = unsafe { arena.shrink(object, old, new) }.unwrap();
        assert!(shrunk.addr().get().is_multiple_of(new.align()));
    }
}
