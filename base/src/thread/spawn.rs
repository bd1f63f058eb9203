//! Starting a thread that the application does not notice.

use std::io;
#[cfg(unix)]
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The process that last called [`spawn`].
#[cfg(unix)]
static SPAWNED_IN: AtomicU32 = AtomicU32::new(0);

/// Whether this copy of spanlock has ever started a thread in this process.
#[cfg(unix)]
pub fn has_spawned() -> bool {
    SPAWNED_IN.load(Relaxed) == std::process::id()
}

/// How to start a thread.
#[derive(Clone, Copy)]
pub struct Options {
    /// The size of its stack, in bytes. It gets more if the thread-locals do not fit in that.
    pub stack: usize,
    /// Whether it takes `SIGPROF`, if the thread that starts it does.
    pub profiled: bool,
}

/// A thread of ours, which runs on if this is dropped.
pub struct Thread(
    #[cfg(unix)] usize,
    #[cfg(not(unix))] std::thread::JoinHandle<()>,
);

/// Starts a thread that takes no signal but its own faults, so that the application gets every one that it
/// waits for, and a file size limit only makes a write fail. On Unix a panic on it aborts the process.
///
/// `run` is boxed, which allocates only if it has captured something. libc may allocate, and takes the
/// loader's lock. The thread has the caller's priority and processors.
#[cfg(unix)]
pub fn spawn<F: FnOnce() + Send + 'static>(options: Options, run: F) -> io::Result<Thread> {
    use libc::{SIGBUS, SIGFPE, SIGILL, SIGPROF, SIGSEGV, SIGSYS, SIGTRAP, c_void};
    use std::{mem, ptr};

    extern "C" fn start<F: FnOnce()>(run: *mut c_void) -> *mut c_void {
        // SAFETY: it is the box below, which this thread now owns.
        unsafe { Box::from_raw(run.cast::<F>())() };
        ptr::null_mut()
    }

    SPAWNED_IN.store(std::process::id(), Relaxed);
    let run = Box::into_raw(Box::new(run));
    let faults = [SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGSYS, SIGTRAP].into_iter();
    // SAFETY: zeros are valid for each structure, and libc initializes it before it is used. The box goes
    // to the thread if there is one, and is freed here if not.
    crate::errno::keep(|| unsafe {
        let (mut blocked, mut before, mut attributes, mut thread) = mem::zeroed();
        libc::sigfillset(&mut blocked);
        for signal in faults.chain(options.profiled.then_some(SIGPROF)) {
            libc::sigdelset(&mut blocked, signal);
        }
        // The thread inherits the mask. If it set its own, it could take a signal first.
        let mut status = libc::pthread_sigmask(libc::SIG_BLOCK, &blocked, &mut before);
        if status == 0 {
            libc::pthread_attr_init(&mut attributes);
            // glibc keeps its default size under a lock, and allocates while it holds that.
            for stack in [
                options.stack,
                options.stack + (8 << 20),
                options.stack + (256 << 20),
            ] {
                libc::pthread_attr_setstacksize(&mut attributes, stack);
                status = libc::pthread_create(&mut thread, &attributes, start::<F>, run.cast());
                if status != libc::EINVAL {
                    break;
                }
            }
            libc::pthread_attr_destroy(&mut attributes);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        }
        if status != 0 {
            drop(Box::from_raw(run));
            return Err(io::Error::from_raw_os_error(status));
        }
        Ok(Thread(thread as usize))
    })
}

/// Starts a thread.
#[cfg(not(unix))]
pub fn spawn<F: FnOnce() + Send + 'static>(options: Options, run: F) -> io::Result<Thread> {
    let builder = std::thread::Builder::new().stack_size(options.stack);
    builder.spawn(run).map(Thread)
}

impl Thread {
    /// Waits for the thread to end. In a forked child, which does not have it, forget this instead.
    pub fn join(self) {
        cfg_select! {
            unix => {
                let thread = std::mem::ManuallyDrop::new(self).0;
                // SAFETY: the thread has been neither joined nor detached, and now will not be again.
                unsafe { libc::pthread_join(thread as _, std::ptr::null_mut()) };
            }
            _ => drop(self.0.join()),
        }
    }
}

#[cfg(unix)]
impl Drop for Thread {
    fn drop(&mut self) {
        // SAFETY: the thread has been neither joined nor detached.
        crate::errno::keep(|| unsafe { libc::pthread_detach(self.0 as _) });
    }
}
