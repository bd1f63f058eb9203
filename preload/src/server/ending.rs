//! Ends a process whose main thread has called `pthread_exit`, when the last of its own threads ends.
//!
//! libc would call `exit` on that thread, but it counts ours too. Nor can ours simply end: the last of
//! them would run the exit handlers and flush the streams without the program's descriptors. So the main
//! thread leaves behind a thread that has them, and that waits for the host.

use std::ffi::c_void;
use std::ptr::NonNull;
use std::sync::OnceLock;
use std::thread::sleep;
use std::time::Duration;

use spanlock_base::proc;
use spanlock_base::thread::{self, ExitHook, Options, Thread};
use spanlock_profiler::export::unrecorded;

/// How late the process may end, against how often a thread of ours wakes until then.
const POLL: Duration = Duration::from_millis(100);

/// Set when the main thread ends: whether it could leave a thread behind. False stops the server.
static HAS_SUCCESSOR: OnceLock<bool> = OnceLock::new();
/// Set by the host when the program has no thread left.
static FINISHED: OnceLock<()> = OnceLock::new();

static AT_MAIN_THREADS_EXIT: ExitHook = ExitHook::new(leave_successor);

struct Watch {
    /// A forked child has the hook, but not the host.
    process: u32,
    host: Thread,
    options: Options,
}

/// Call it on the main thread. It costs nothing more if that thread calls `exit` or returns from `main`.
pub fn watch_main_thread(host: Thread, options: Options) {
    let watch = Box::leak(Box::new(Watch {
        process: std::process::id(),
        host,
        options,
    }));
    // SAFETY: the function takes this box.
    unsafe { AT_MAIN_THREADS_EXIT.arm(NonNull::from(watch).cast()) };
}

unsafe extern "system" fn leave_successor(watch: *mut c_void) {
    // SAFETY: it is the box that `watch_main_thread` leaked, and a hook runs once.
    let watch = unsafe { Box::from_raw(watch.cast::<Watch>()) };
    if watch.process != std::process::id() {
        return std::mem::forget(watch);
    }
    unrecorded(|| {
        let successor = thread::spawn(watch.options, move || succeed(watch.host));
        _ = HAS_SUCCESSOR.set(successor.is_ok());
    });
}

fn succeed(host: Thread) {
    thread::set_name(c"spanlock-ending");
    host.join();
    if FINISHED.get().is_some() {
        // SAFETY: it is what libc does after the last thread, and none is left to call it as well.
        unsafe { libc::exit(0) };
    }
    // The server has stopped early. Its workers are ending, and should not be the last.
    sleep(POLL);
}

/// Has [`wait`] return, unless the main thread has ended. False if it has, or if this was done before.
pub fn stop() -> bool {
    HAS_SUCCESSOR.set(false).is_ok()
}

/// Returns when the server must stop: the program has no thread left, or there is no way to learn when.
pub fn wait() {
    if !HAS_SUCCESSOR.wait() {
        return;
    }
    while let Some(finished) = proc::only_our_threads_are_left() {
        if finished {
            _ = FINISHED.set(());
            return;
        }
        sleep(POLL);
    }
}
