//! Hooks into the life of the process.

#[used]
#[cfg_attr(
    target_vendor = "apple",
    unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
)]
#[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
#[cfg_attr(
    not(any(target_vendor = "apple", windows)),
    unsafe(link_section = ".init_array")
)]
static AT_START: extern "C" fn() = crate::lifecycle::at_start;

pub(crate) fn on_exit(handler: extern "C" fn()) {
    // SAFETY: the C runtime runs the handler before it unloads the code.
    unsafe { libc::atexit(handler) };
}

#[cfg(unix)]
pub(crate) fn on_fork_in_child(handler: extern "C" fn()) {
    // SAFETY: the handler is a safe function, and libc forgets it when the code is unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(handler)) };
}

#[cfg(not(unix))]
pub(crate) fn on_fork_in_child(_handler: extern "C" fn()) {}

/// Whether the process has rights that whoever set its environment lacks, as under set-user-ID.
pub(crate) fn is_privileged() -> bool {
    cfg_select! {
        // SAFETY: the call only reads the auxiliary vector.
        target_os = "linux" => unsafe { libc::getauxval(libc::AT_SECURE) != 0 },
        // SAFETY: these calls take nothing and cannot fail.
        unix => unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() },
        _ => false,
    }
}

/// Where huge pages are always on, one touch of a sparse table would otherwise cost 2 MiB.
pub(crate) fn keep_on_small_pages(_mapping: &memmap2::MmapMut) {
    #[cfg(target_os = "linux")]
    let _ = _mapping.advise(memmap2::Advice::NoHugePage);
}

/// Runs `work` on a new thread and waits for it, or on this one if threads are refused: `exit` may be
/// called on a stack too small for reading debug info. The thread has every signal blocked, so a
/// file size limit makes a write fail and does not kill the process.
///
/// std's threads would take locks that a forked child may find held.
#[cfg(unix)]
pub(crate) fn on_a_large_stack(mut work: &(dyn Fn() + Sync)) {
    use std::ffi::c_void;
    use std::{mem, ptr};

    extern "C" fn start(work: *mut c_void) -> *mut c_void {
        // SAFETY: it points to `work` below, which outlives the thread. Zeros are a valid signal set.
        let work = unsafe {
            let mut all = mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, ptr::null_mut());
            *work.cast::<&(dyn Fn() + Sync)>()
        };
        work();
        ptr::null_mut()
    }

    // SAFETY: the attributes are initialized before use, and the thread is joined before `work` ends.
    unsafe {
        let (mut attributes, mut thread) = (mem::zeroed(), mem::zeroed());
        libc::pthread_attr_init(&mut attributes);
        libc::pthread_attr_setstacksize(&mut attributes, 2 << 20);
        if libc::pthread_create(&mut thread, &attributes, start, (&raw mut work).cast()) == 0 {
            libc::pthread_join(thread, ptr::null_mut());
        } else {
            work();
        }
        libc::pthread_attr_destroy(&mut attributes);
    }
}

/// Windows may hold the loader's lock during exit, and a new thread would wait for it.
#[cfg(not(unix))]
pub(crate) fn on_a_large_stack(work: &(dyn Fn() + Sync)) {
    work();
}
