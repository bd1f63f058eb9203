//! The sizeless interface, where it differs from `GlobalAlloc`.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(spanlock_loom)
))]
#![allow(clippy::undocumented_unsafe_blocks)]

use spanlock_allocator::raw::{self, StdTls};

#[test]
fn a_block_grows_to_the_size_asked_whatever_alignment_it_began_with() {
    for (size, align, new_size) in [(24, 8, 32), (36 << 10, 4 << 20, 40 << 10), (0, 1, 9)] {
        unsafe {
            let block = raw::allocate::<StdTls>(size, align);
            block.write_bytes(7, size);
            let block = raw::reallocate::<StdTls>(block, new_size, 16);
            assert!(raw::usable_size(block) >= new_size);
            assert_eq!(std::slice::from_raw_parts(block, size), vec![7; size]);
            raw::free::<StdTls>(block);
        }
    }
}

#[test]
fn the_largest_size_gives_null() {
    assert!(raw::allocate::<StdTls>(usize::MAX, 16).is_null());
    assert!(raw::allocate_zeroed::<StdTls>(usize::MAX, 16).is_null());
    assert!(
        unsafe { raw::reallocate::<StdTls>(raw::allocate::<StdTls>(1 << 20, 16), usize::MAX, 16) }
            .is_null()
    );
}
