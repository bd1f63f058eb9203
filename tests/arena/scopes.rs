//! Scopes.

use spanlock::Arena;

use crate::{KIB, MIB, address, all_are, panic_of};

fn fill(arena: &Arena, len: usize, byte: u8) -> &[u8] {
    let bytes = arena.alloc_slice_zeroed(len);
    assert!(all_are(0, bytes));
    bytes.fill(byte);
    bytes
}

#[test]
fn a_scope_frees_all_that_it_took() {
    for arena in [Arena::new(), Arena::with_capacity(MIB)] {
        let before = format!("{arena:?}");
        for len in [1, 300 * KIB, 3 * MIB] {
            arena.scope(|scratch| (0..3).for_each(|_| _ = fill(scratch, len, 1)));
            assert_eq!(format!("{arena:?}"), before);
        }
        fill(&arena, MIB, 2);
    }
}

#[test]
fn a_small_scope_uses_the_same_bytes_each_time_and_none_of_the_heap() {
    let arena = Arena::with_capacity(4 * KIB);
    arena.set_allocation_limit(Some(0));
    let place = || arena.scope(|scratch| address(fill(scratch, 2 * KIB, 1)));
    assert_eq!(place(), place());
}

#[test]
fn a_panic_ends_the_scope() {
    let arena = Arena::new();
    let kept = fill(&arena, 10, 1);
    let before = format!("{arena:?}");
    panic_of(|| {
        arena.scope(|scratch| {
            fill(scratch, 100, 2);
            fill(scratch, 100 * KIB, 2);
            panic!("inside")
        })
    });
    assert!(format!("{arena:?}") == before && all_are(1, kept));
}

#[test]
fn what_the_outer_arena_allocates_meanwhile_stays_and_is_packed() {
    let arena = Arena::new();
    let keep = |n: usize| {
        arena.scope(|scratch| {
            let temporary = fill(scratch, 700, 0xff);
            let kept = fill(&arena, 100, n as u8);
            assert!(all_are(0xff, temporary));
            kept
        })
    };
    let kept: Vec<_> = (0..10_000).map(keep).collect();
    assert!(
        kept.iter()
            .enumerate()
            .all(|(n, bytes)| all_are(n as u8, bytes))
    );
    assert!(arena.allocated_bytes() <= MIB);
}

#[test]
fn scopes_nest_in_each_other_and_beside_each_other() {
    fn descend(outermost: &Arena, arena: &Arena, depth: u8) {
        let mine = fill(arena, 50, depth);
        if depth > 0 {
            let parent = if depth.is_multiple_of(3) {
                outermost
            } else {
                arena
            };
            parent.scope(|inner| descend(outermost, inner, depth - 1));
        }
        fill(arena, arena.chunk_capacity(), 0xff);
        assert!(all_are(depth, mine));
    }

    let arena = Arena::with_capacity(MIB);
    descend(&arena, &arena, 100);
}

#[test]
fn scopes_share_the_limit() {
    let arena = Arena::new();
    arena.set_allocation_limit(Some(3 * MIB));
    fill(&arena, MIB, 1);
    arena.scope(|scratch| {
        scratch.scope(|inner| {
            fill(inner, 2 * MIB, 2);
            for each in [&arena, scratch, inner] {
                assert_eq!(each.allocated_bytes(), 3 * MIB);
                assert!(each.try_alloc(0_u8).is_err());
            }
        });
        fill(scratch, 2 * MIB, 3);
    });
    assert_eq!(arena.allocated_bytes(), MIB);
}
