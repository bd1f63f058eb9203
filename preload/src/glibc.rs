//! The places where glibc would otherwise call `malloc` while the allocator cannot answer.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

type Handler = Option<unsafe extern "C" fn()>;
type Register = unsafe extern "C" fn(Handler, Handler, Handler, *mut c_void) -> c_int;

// The recursive lock on the list of all streams.
unsafe extern "C" {
    fn _IO_list_lock();
    fn _IO_list_unlock();
    fn _IO_list_resetlock();
}

/// What `pthread_atfork` calls.
///
/// The allocator's fork handlers hold all its locks, and those registered earlier run inside them,
/// where allocating would deadlock. A program's libraries are initialised before this one, so their
/// registrations are made to wait for the allocator's, which its first use brings about.
///
/// After the last handler, `fork` locks the list of streams. A thread in `fflush(NULL)` or `fclose`
/// holds that while it waits for a stream, whose holder may be in `malloc`. So the list is locked just
/// before the allocator is, which is the order that glibc keeps for its own.
#[unsafe(no_mangle)]
unsafe extern "C" fn __register_atfork(
    before: Handler,
    in_parent: Handler,
    in_child: Handler,
    library: *mut c_void,
) -> c_int {
    unsafe extern "C" {
        /// Its address is what each library passes as `library`.
        static __dso_handle: u8;
    }
    // Our own registrations are made during that first use.
    let ours = library.addr() == (&raw const __dso_handle).addr();
    if !ours {
        // SAFETY: the block is new.
        unsafe { super::release(super::allocate(1, 1)) };
    }

    // Kept, because `dlsym` takes the loader's lock, which a caller may not expect to wait for.
    static NEXT: AtomicPtr<c_void> = AtomicPtr::new(null_mut());
    if NEXT.load(Relaxed).is_null() {
        // SAFETY: the name is a C string.
        let next = unsafe { libc::dlsym(libc::RTLD_NEXT, c"__register_atfork".as_ptr()) };
        NEXT.store(next, Relaxed);
    }
    // SAFETY: it is null or glibc's function, whose signature and contract are this one's. The thread
    // that locks the list is the one that unlocks it, and is alone in the child.
    unsafe {
        let next = std::mem::transmute::<*mut c_void, Option<Register>>(NEXT.load(Relaxed));
        let Some(register) = next else {
            return libc::ENOMEM;
        };
        let status = register(before, in_parent, in_child, library);
        // Of ours only the allocator acts before a fork. Such handlers run newest first.
        if status != 0 || !ours || before.is_none() {
            return status;
        }
        register(
            Some(_IO_list_lock),
            Some(_IO_list_unlock),
            Some(_IO_list_resetlock),
            library,
        )
    }
}

// Every `thread_local!` of a shared library goes through `__tls_get_addr`, and after a `dlopen`
// glibc's may call `malloc`, from inside ours. This private one serves this library alone, whose
// variables lie at a fixed distance from the thread pointer because it is loaded with the program.
// Its argument points at a module number and an offset. On aarch64 the ABI does the same by itself.
#[cfg(target_arch = "x86_64")]
std::arch::global_asm!(
    ".pushsection .tbss.spanlock_anchor,\"awT\",@nobits",
    "spanlock_anchor: .zero 1",
    ".popsection",
    ".pushsection .text.__tls_get_addr,\"ax\",@progbits",
    ".globl __tls_get_addr",
    ".hidden __tls_get_addr",
    ".type __tls_get_addr,@function",
    "__tls_get_addr:",
    ".cfi_startproc",
    "movq %fs:0, %rax",
    "addq spanlock_anchor@gottpoff(%rip), %rax",
    "subq $spanlock_anchor@dtpoff, %rax",
    "addq 8(%rdi), %rax",
    "ret",
    ".cfi_endproc",
    ".size __tls_get_addr, . - __tls_get_addr",
    ".popsection",
    options(att_syntax),
);
