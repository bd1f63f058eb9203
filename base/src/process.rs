//! The start and the exit of the process.
//!
//! Constructors run in this order, and on ELF before those of the application, so that its fork
//! handlers run outside ours:
//!
//! | Stage | Who | What |
//! |---|---|---|
//! | `Host` | The preload | Chooses its defaults, before any part acts on them |
//! | `Base` | This crate | Pins the library, installs the fork handlers, reads the settings |
//! | `Parts` | Profiler, locks, heap | Each registers its own handlers, and needs nothing of the others |
//!
//! The loader and other libraries allocate and lock earlier still, so nothing may depend on a
//! constructor having run.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

/// Runs a block before `main`, in one of the stages of [`process`](crate::process), and keeps `errno`.
#[macro_export]
macro_rules! at_load {
    // Priorities up to 100 belong to the C runtime and to std.
    (Host, $body:block) => {
        $crate::at_load!(".init_array.00101", $body);
    };
    (Base, $body:block) => {
        $crate::at_load!(".init_array.00102", $body);
    };
    (Parts, $body:block) => {
        $crate::at_load!(".init_array.00103", $body);
    };
    ($section:literal, $body:block) => {
        const _: () = {
            #[used]
            #[cfg_attr(
                target_vendor = "apple",
                unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs")
            )]
            #[cfg_attr(windows, unsafe(link_section = ".CRT$XCU"))]
            #[cfg_attr(not(any(target_vendor = "apple", windows)), unsafe(link_section = $section))]
            static AT_LOAD: extern "C" fn() = at_load;

            extern "C" fn at_load() {
                $crate::errno::keep(|| $body)
            }
        };
    };
}

/// Has `handler` called when the process exits. libc may allocate for it.
pub fn on_exit(handler: extern "C" fn()) {
    // SAFETY: the C runtime runs the handler before it unloads the code.
    crate::errno::keep(|| unsafe { libc::atexit(handler) });
}

/// Runs a block at exit, after the destructors of the program and of all its libraries. Only glibc offers
/// such a moment: elsewhere the block never runs.
#[macro_export]
macro_rules! after_destructors {
    ($body:block) => {
        const _: () = {
            #[used]
            #[cfg_attr(target_os = "linux", unsafe(link_section = ".fini_array"))]
            static DESTRUCTOR: extern "C" fn() = destructor;

            extern "C" fn destructor() {
                $crate::process::after_other_destructors(last);
            }

            extern "C" fn last(_: *mut std::ffi::c_void) {
                $body
            }
        };
    };
}

/// For [`after_destructors`]. All destructors run within one exit handler, and a handler that is added
/// meanwhile runs next. `atexit` would tie it to this library, whose own destructor would call it.
#[doc(hidden)]
pub fn after_other_destructors(_handler: extern "C" fn(*mut c_void)) {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if PINNED.load(Relaxed) {
        unsafe extern "C" {
            fn __cxa_atexit(
                handler: extern "C" fn(*mut c_void),
                argument: usize,
                library: usize,
            ) -> i32;
        }
        // SAFETY: the code is never unloaded, so this is the exit and the handler will still be there.
        unsafe { __cxa_atexit(_handler, 0, 0) };
    }
}

/// Whether the process has rights that whoever set its environment lacks, as under set-user-ID.
pub fn is_privileged() -> bool {
    cfg_select! {
        // SAFETY: the call only reads the auxiliary vector, which always has this entry.
        target_os = "linux" => unsafe { libc::getauxval(libc::AT_SECURE) != 0 },
        // SAFETY: these calls take nothing and cannot fail.
        unix => unsafe { libc::getuid() != libc::geteuid() || libc::getgid() != libc::getegid() },
        _ => false,
    }
}

/// Whether this code is known to stay mapped until the process ends.
static PINNED: AtomicBool = AtomicBool::new(false);

/// Says that this library was loaded with the program, and so needs no pinning. For the `Host` stage.
pub fn never_unloaded() {
    PINNED.store(true, Relaxed);
}

/// Keeps `dlclose` from unmapping this code, which thread exits and our own threads still run. Only
/// glibc needs it: musl never unmaps.
pub(crate) fn stay_loaded() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    if !PINNED.swap(true, Relaxed) && !cfg!(target_feature = "crt-static") {
        // SAFETY: zeros are a valid `Dl_info`, and `dladdr` gives a name that lives as long as we do.
        unsafe {
            let object_at = |address: usize| {
                let mut info: libc::Dl_info = std::mem::zeroed();
                (libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0)
                    .then_some(info)
            };
            if let Some(program) = object_at(libc::getauxval(libc::AT_PHDR) as usize)
                && let Some(ours) = object_at((&raw const PINNED).addr())
                && ours.dli_fbase != program.dli_fbase
            {
                let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
                PINNED.store(!libc::dlopen(ours.dli_fname, flags).is_null(), Relaxed);
            }
        }
    }
}
