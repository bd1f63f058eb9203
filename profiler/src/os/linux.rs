//! What the unwinder asks of Linux and its C libraries. All of it is safe in a signal handler.

use std::arch::asm;
use std::ffi::{c_int, c_ulong, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use spanlock_base::{errno, futex};

use super::valgrind;

/// Every page size is a multiple of this.
pub(crate) const SMALLEST_PAGE: u64 = 4096;

/// A value that the kernel passed to the process, or zero.
pub(crate) fn auxiliary(key: c_ulong) -> u64 {
    // SAFETY: the call only reads the auxiliary vector.
    errno::keep(|| unsafe { libc::getauxval(key) })
}

/// Whether the aligned word at `address` can be read.
///
/// A futex wait reads the word, and returns at once unless it has the value given, or else when its
/// timeout of zero is over. Sandboxes allow it, since no threaded program runs without it.
pub(crate) fn is_readable(address: u64) -> bool {
    valgrind::unreported(|| is_readable_or_reported(address))
}

/// The same, for a caller that has silenced valgrind.
#[inline(always)]
pub(super) fn is_readable_or_reported(address: u64) -> bool {
    const UNLIKELY: usize = 0x9d3c_71a5;
    static TIMEOUT: [i64; 2] = [0; 2];
    let wait = (libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG) as usize;
    let timeout = TIMEOUT.as_ptr().expose_provenance();
    // SAFETY: the kernel checks the address, and writes nothing.
    let result = unsafe { futex::call([address as usize, wait, UNLIKELY, timeout, 0, 0]) };
    matches!(
        -result as c_int,
        0 | libc::EAGAIN | libc::ETIMEDOUT | libc::EINTR
    )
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

/// Null, or `_dl_find_object`.
static OBJECT_FINDER: AtomicPtr<c_void> = AtomicPtr::new(null_mut());

// `dlsym` takes the loader's lock, so it is asked once, here. A weak reference would need no call, but
// lld turns it into a need for glibc 2.35.
#[cfg(all(target_env = "gnu", not(target_feature = "crt-static")))]
spanlock_base::at_load!(Parts, {
    // SAFETY: the name is a C string.
    let function = unsafe { libc::dlsym(libc::RTLD_DEFAULT, c"_dl_find_object".as_ptr()) };
    OBJECT_FINDER.store(function, Relaxed);
    if function.is_null() {
        // SAFETY: it has no preconditions. The program must not find an error of ours there.
        unsafe { libc::dlerror() };
    }
});

/// `None` on musl, on glibc before 2.35, and until our constructors have run.
#[inline]
pub(crate) fn object_finder() -> Option<ObjectFinder> {
    // SAFETY: it is null, or the function whose signature the type has.
    unsafe { std::mem::transmute::<*mut c_void, Option<ObjectFinder>>(OBJECT_FINDER.load(Relaxed)) }
}
