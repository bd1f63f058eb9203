//! Closures, clones and iterators that fail, panic or use the arena themselves.

use spanlock::{AllocOrInitError, Arena};

use crate::{KIB, MIB, all_are, panic_of};

#[test]
fn a_closure_may_allocate_in_the_same_arena() {
    let arena = Arena::new();
    let outer = arena.alloc_with(|| (1, &*arena.alloc_slice_fill_copy(10 * KIB, 2_u8), 3));
    let names = arena.alloc_slice_fill_with(1000, |n| &*arena.alloc_str(&n.to_string()));
    assert!(outer.0 == 1 && all_are(2, outer.1) && outer.2 == 3);
    assert!((0..).zip(names).all(|(n, name)| *name == n.to_string()));
}

#[test]
fn a_failed_closure_gives_its_space_back() {
    let arena = Arena::with_capacity(KIB);
    let before = format!("{arena:?}");
    assert_eq!(arena.alloc_try_with(|| Err::<u64, _>("no")), Err("no"));
    assert_eq!(
        arena.try_alloc_try_with(|| Err::<u64, _>("no")),
        Err(AllocOrInitError::Init("no"))
    );
    assert_eq!(
        arena.alloc_slice_try_fill_iter([Ok(1), Err(2), Err(3)]),
        Err(2)
    );
    let big = arena.alloc_slice_try_fill_with(MIB, |n| if n < 9 { Ok(1_u8) } else { Err(n) });
    assert_eq!(big, Err(9));
    assert_eq!(format!("{arena:?}"), before);
}

#[test]
fn a_panicking_closure_gives_its_space_back() {
    struct Unclonable(#[allow(dead_code)] u64);
    impl Clone for Unclonable {
        fn clone(&self) -> Self {
            panic!("clone")
        }
    }

    let arena = Arena::with_capacity(MIB);
    let room = arena.chunk_capacity();
    let element = |n| if n < 50 { u64::MAX } else { panic!("fill") };
    assert_eq!(panic_of(|| arena.alloc_with(|| element(50))), "fill");
    assert_eq!(
        panic_of(|| arena.alloc_slice_fill_with(99, element)),
        "fill"
    );
    assert_eq!(
        panic_of(|| arena.alloc_slice_clone(&[Unclonable(1)])),
        "clone"
    );
    assert_eq!(arena.chunk_capacity(), room);
    assert!(all_are(0, arena.alloc_slice_zeroed(KIB)));
}

#[test]
fn what_a_failed_closure_allocated_stays() {
    for len in [1, 10 * KIB, MIB] {
        let arena = Arena::new();
        let failure = arena.alloc_try_with(|| Err::<u64, _>(arena.alloc_slice_fill_copy(len, 1)));
        let mut escaped = None;
        panic_of(|| {
            arena.alloc_with(|| -> u64 {
                escaped = Some(arena.alloc_slice_fill_copy(len, 2));
                panic!("after allocating")
            })
        });
        arena.alloc_slice_zeroed::<u8>(arena.chunk_capacity());
        assert!(all_are(1, failure.unwrap_err()) && all_are(2, escaped.unwrap()));
    }
}

#[test]
fn an_iterator_is_held_to_the_length_that_it_reports() {
    struct Claims(usize, std::ops::Range<u8>);
    impl Iterator for Claims {
        type Item = u8;
        fn next(&mut self) -> Option<u8> {
            self.1.next()
        }
    }
    impl ExactSizeIterator for Claims {
        fn len(&self) -> usize {
            self.0
        }
    }

    let arena = Arena::new();
    assert_eq!(arena.alloc_slice_fill_iter(Claims(2, 0..9)), [0, 1]);
    assert!(panic_of(|| arena.alloc_slice_fill_iter(Claims(9, 0..2))).contains("ended before"));
}
