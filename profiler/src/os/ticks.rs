//! `SIGPROF`, which the kernel sends to a running thread as the process uses CPU time.

use std::ffi::c_int;
use std::io::{self, ErrorKind};
use std::{mem, ptr};

use crate::clock::Nanos;

pub(crate) type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, &libc::ucontext_t);

/// Has `handler` called after every `period`, which is under a second.
///
/// The handler is never removed: a signal still on its way would then kill the process.
pub(crate) fn start(handler: Handler, period: Nanos) -> io::Result<()> {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(libc::SIGPROF, ptr::null(), &mut action))?;
        if ![libc::SIG_DFL, libc::SIG_IGN, handler as usize].contains(&action.sa_sigaction) {
            return Err(io::Error::new(
                ErrorKind::ResourceBusy,
                "another profiler is handling SIGPROF",
            ));
        }
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        // A handler that jumped out of ours would leave its collection waiting for ever.
        libc::sigfillset(&mut action.sa_mask);
        check(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()))?;
    }
    set_timer(period)
}

pub(crate) fn stop() {
    // It takes the same call that started it, so it cannot be refused.
    let _ = set_timer(Nanos(0));
}

/// The CPU time that all threads have used.
pub(crate) fn cpu_time() -> Nanos {
    Nanos(super::unix::read_clock(libc::CLOCK_PROCESS_CPUTIME_ID))
}

fn set_timer(period: Nanos) -> io::Result<()> {
    let period = libc::timeval {
        tv_sec: 0,
        tv_usec: (period.0 / 1_000) as _,
    };
    let timer = libc::itimerval {
        it_interval: period,
        it_value: period,
    };
    // SAFETY: the call only reads the timer.
    check(unsafe {
        libc::syscall(
            libc::SYS_setitimer,
            libc::ITIMER_PROF,
            &raw const timer,
            0usize,
        )
    } as c_int)
}

fn check(result: c_int) -> io::Result<()> {
    if result == 0 {
        Ok(())
    } else {
        Err(io::Error::last_os_error())
    }
}
