//! The check of the whole heap. This damages the heap, so it has a process to itself.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(spanlock_loom)
))]
#![allow(clippy::undocumented_unsafe_blocks)]

use spanlock_allocator::raw::{self, StdTls};

#[test]
fn the_check_passes_a_busy_heap_and_notices_an_overflow() {
    let churn = |seed| {
        let mut rng = fastrand::Rng::with_seed(seed);
        for _ in 0..50 {
            let sizes = (0..200).map(|_| rng.usize(9..=64) << rng.usize(..21));
            let blocks: Vec<_> = sizes.map(|size| raw::allocate::<StdTls>(size, 8)).collect();
            assert_eq!(spanlock_allocator::check_heap(), Ok(()));
            blocks
                .into_iter()
                .for_each(|block| unsafe { raw::free::<StdTls>(block) });
        }
    };
    std::thread::scope(|scope| (0..3).for_each(|seed| _ = scope.spawn(move || churn(seed))));

    // A span of the smallest blocks is one slice, and has its bitmap among them.
    let slice = raw::allocate::<StdTls>(8, 8).map_addr(|block| block & !0x7fff);
    unsafe { slice.write_bytes(0, 0x8000) };
    let report = spanlock_allocator::check_heap().unwrap_err().to_string();
    assert_eq!(report, format!("a bitmap is wrong at {slice:p}"));
}
