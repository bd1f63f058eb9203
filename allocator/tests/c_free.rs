//! The heap as C's allocator, where a caller may be glibc with a lock held. This needs a process to itself.

#![cfg(all(
    target_os = "linux",
    any(target_arch = "x86_64", target_arch = "aarch64"),
    not(spanlock_loom)
))]
#![allow(clippy::undocumented_unsafe_blocks)]

use spanlock_allocator::raw::{self, Local, NO_MAGAZINES, Tls};
use spanlock_base::settings::set_background_thread;

struct C;

spanlock_base::initial_exec! { fn c_local() -> *const Local = &NO_MAGAZINES; }

impl Tls for C {
    fn local() -> &'static Local {
        unsafe { &*c_local() }
    }
}

#[test]
fn malloc_starts_the_background_thread_and_free_does_not() {
    let threads = || std::fs::read_dir("/proc/self/task").unwrap().count();
    let allocate = |index: usize| raw::allocate::<C>([300, 5000, 200_000][index % 3], 16);
    let before = threads();
    // As big as a library's thread-local array may be.
    unsafe { raw::free::<C>(raw::allocate::<C>(40 << 20, 16)) };
    assert_eq!(threads(), before);
    set_background_thread(false);
    let blocks = Vec::from_iter((0..1500).map(allocate));
    set_background_thread(true);
    for &block in &blocks[..750] {
        unsafe { raw::free::<C>(block) };
    }
    assert_eq!(threads(), before);
    assert!((0..1500).map(allocate).all(|block| !block.is_null()));
    assert_eq!(threads(), before + 1);
}
