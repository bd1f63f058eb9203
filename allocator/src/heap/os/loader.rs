//! Whether this thread holds a lock of the dynamic loader.
//!
//! glibc's `pthread_create` takes one of them, which `dlopen` holds while it waits for another, which
//! `dl_iterate_phdr` holds around its callback. No function says who holds them. But they are recursive
//! mutexes, which name their owner in a layout that is part of the ABI, and they lie in the few KiB of
//! the loader's initialized data.

/// musl's `dl_iterate_phdr` and constructors run with no lock held that `pthread_create` needs.
#[cfg(not(target_env = "gnu"))]
pub fn holds_loader_lock() -> bool {
    false
}

#[cfg(target_env = "gnu")]
pub use glibc::holds_loader_lock;

#[cfg(target_env = "gnu")]
mod glibc {
    use std::slice;
    use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

    use libc::{Elf64_Ehdr, Elf64_Phdr, PF_W, PT_LOAD, PTHREAD_MUTEX_RECURSIVE};

    use crate::heap::os::address::Address;

    /// Data that only looks like such a mutex gives a needless yes.
    pub fn holds_loader_lock() -> bool {
        let thread = spanlock_base::thread::id() as i32;
        let is_held = |[lock, count, owner, _users, kind]: &[AtomicI32; 5]| {
            owner.load(Relaxed) == thread
                && kind.load(Relaxed) == PTHREAD_MUTEX_RECURSIVE
                && lock.load(Relaxed) != 0
                && count.load(Relaxed) > 0
        };
        initialized_data().any(|words| words.array_windows().step_by(2).any(is_held))
    }

    /// The loader's writable segments, from a multiple of eight bytes up to where their zeroes begin.
    fn initialized_data() -> impl Iterator<Item = &'static [AtomicI32]> {
        // SAFETY: the loader's first segment is its ELF header and its table of segments, and stays mapped.
        let segments: &[Elf64_Phdr] = unsafe { header().as_ref() }.map_or(&[], |elf| unsafe {
            let table = header().byte_add(elf.e_phoff as usize);
            slice::from_raw_parts(table.cast(), elf.e_phnum.into())
        });
        let loaded = segments.iter().filter(|it| it.p_type == PT_LOAD);
        let first = loaded.clone().next().map_or(0, |first| first.p_vaddr);
        let writable = loaded.filter(|it| it.p_flags & PF_W != 0);
        writable.map(move |segment| {
            let start = Address::of(header()) + segment.p_vaddr.wrapping_sub(first) as usize;
            let (aligned, end) = (start.align_down(8), start + segment.p_filesz as usize);
            // SAFETY: the segment stays mapped, in whole pages, and is only read here. A word that
            // another thread is changing gives one value or the other.
            unsafe { slice::from_raw_parts(aligned.pointer(), (end - aligned) / 4) }
        })
    }

    /// A program that is linked statically has its loader inside.
    #[cfg(target_feature = "crt-static")]
    fn header() -> *const Elf64_Ehdr {
        unsafe extern "C" {
            static __ehdr_start: Elf64_Ehdr;
        }
        &raw const __ehdr_start
    }

    /// `AT_BASE` would be zero where the loader is run as a command.
    #[cfg(not(target_feature = "crt-static"))]
    fn header() -> *const Elf64_Ehdr {
        unsafe extern "C" {
            /// `struct r_debug` of link.h, whose fifth word is `r_ldbase`.
            static mut _r_debug: [usize; 5];
        }
        // SAFETY: the loader sets that word before it runs any code of ours.
        Address(unsafe { _r_debug[4] }).pointer()
    }

    #[test]
    fn a_callback_of_the_loader_is_told_from_other_code_and_other_threads() {
        extern "C" fn visit(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
            let elsewhere = || std::thread::spawn(holds_loader_lock).join().unwrap();
            1 + i32::from(holds_loader_lock() && !elsewhere())
        }
        assert!(!holds_loader_lock());
        // SAFETY: the callback ignores its arguments.
        let answer = unsafe { libc::dl_iterate_phdr(Some(visit), std::ptr::null_mut()) };
        assert_eq!(answer, 2);
    }
}
