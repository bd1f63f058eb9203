//! What the unwinder asks of Linux and its C libraries. All of it is safe in a signal handler.

use std::arch::asm;
use std::ffi::{c_int, c_ulong};

use spanlock_base::errno;

/// Every page size is a multiple of this.
pub(crate) const SMALLEST_PAGE: u64 = 4096;

/// A value that the kernel passed to the process, or zero.
pub(crate) fn auxiliary(key: c_ulong) -> u64 {
    // SAFETY: the call only reads the auxiliary vector.
    errno::keep(|| unsafe { libc::getauxval(key) })
}

/// Whether the eight bytes at `address` can be read.
///
/// The kernel copies a new signal mask in before it looks at what to do with it. So with a bad
/// request the call changes nothing, and its error tells whether the copy worked. Sandboxes allow it,
/// since no threaded program runs without it.
pub(crate) fn is_readable(address: u64) -> bool {
    const BAD_HOW: c_int = -1;
    // SAFETY: the kernel checks the address, and writes nothing.
    let result = errno::capture(|| unsafe {
        libc::syscall(libc::SYS_rt_sigprocmask, BAD_HOW, address, 0usize, 8usize)
    });
    result == (-1, libc::EINVAL)
}

/// Reads a word that may belong to anybody or be uninitialized, as a Rust read may not.
///
/// # Safety
/// The address is aligned and readable.
#[inline]
pub(crate) unsafe fn read_word(address: u64) -> u64 {
    let word;
    // SAFETY: as the caller promised.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!("mov {}, qword ptr [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        asm!("ldr {}, [{}]", lateout(reg) word, in(reg) address, options(nostack, readonly, preserves_flags));
    }
    word
}

/// An address above every frame of the stack that this thread was created with, in the same mapping.
pub(crate) fn top_of_own_stack() -> u64 {
    // SAFETY: these calls take nothing and cannot fail.
    let is_main = unsafe { libc::syscall(libc::SYS_gettid) == libc::getpid().into() };
    // The kernel puts its random bytes above the first frame. glibc and musl do so with a thread's descriptor.
    if is_main {
        auxiliary(libc::AT_RANDOM)
    } else {
        // SAFETY: as above.
        unsafe { libc::pthread_self() as usize as u64 }
    }
}

/// The start of glibc's `struct dl_find_object`, and room for the rest.
#[repr(C)]
#[derive(Default)]
pub(crate) struct Object {
    flags: u64,
    pub(crate) start: u64,
    pub(crate) end: u64,
    link_map: u64,
    pub(crate) eh_frame_hdr: u64,
    reserved: [u64; 7],
}

/// glibc's `_dl_find_object`, which takes no lock.
#[repr(transparent)]
pub(crate) struct ObjectFinder(unsafe extern "C" fn(u64, *mut Object) -> c_int);

impl ObjectFinder {
    pub(crate) fn object_at(&self, address: u64) -> Option<Object> {
        let mut object = Object::default();
        // SAFETY: the function takes any address, and `Object` has the layout that it fills in.
        (unsafe { (self.0)(address, &mut object) } == 0).then_some(object)
    }
}

/// `None` on musl, and on glibc before 2.35. A weak reference finds out without `dlsym`, which allocates.
#[inline]
pub(crate) fn object_finder() -> Option<ObjectFinder> {
    let function: *const ();
    // SAFETY: this reads the symbol's entry in the GOT, which holds the function or null.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        asm!(
            ".weak _dl_find_object",
            "mov {}, qword ptr [rip + _dl_find_object@GOTPCREL]",
            out(reg) function,
            options(nostack, pure, nomem),
        );
        #[cfg(target_arch = "aarch64")]
        asm!(
            ".weak _dl_find_object",
            "adrp {0}, :got:_dl_find_object",
            "ldr {0}, [{0}, :got_lo12:_dl_find_object]",
            out(reg) function,
            options(nostack, pure, nomem),
        );
        std::mem::transmute::<*const (), Option<ObjectFinder>>(function)
    }
}
