//! Alone in its process, because it uses up the descriptors.
#![cfg(all(target_os = "linux", not(spanlock_loom)))]

use std::fs::File;
use std::iter;

use spanlock_base::{proc, thread};

#[test]
fn a_thread_is_found_with_one_descriptor_to_spare() {
    thread::set_name(c"spanlock");
    let limit = libc::rlimit {
        rlim_cur: 64,
        rlim_max: 64,
    };
    // SAFETY: the pointer is to a live `rlimit`.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) }, 0);
    let mut files = Vec::from_iter(iter::from_fn(|| File::open("/dev/null").ok()));
    assert_eq!(proc::has_stopping_threads(false), None);
    files.pop();
    assert_eq!(proc::has_stopping_threads(false), Some(true));
}
