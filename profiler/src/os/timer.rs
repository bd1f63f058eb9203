//! `SIGPROF`, which the kernel sends to a running thread as the process uses CPU time.

use std::ffi::{CStr, c_int};
use std::io::{self, ErrorKind};
use std::{mem, ptr};

use spanlock_base::clock::{self, Nanos};

pub(crate) type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, &libc::ucontext_t);

/// What sends the signal.
pub(crate) enum Source {
    /// A POSIX timer, by the kernel's id for it. `exec` deletes it.
    Posix(c_int),
    /// `ITIMER_PROF`. It outlives an `exec`, and then kills the new program, which has no handler.
    Interval,
}

/// Has `handler` called after every `period`, which is under a second.
///
/// The handler is never removed: a signal still on its way would then kill the process.
pub(crate) fn start(handler: Handler, period: Nanos) -> io::Result<Source> {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(libc::SIGPROF, ptr::null(), &mut action))?;
        if ![libc::SIG_DFL, libc::SIG_IGN, handler as usize].contains(&action.sa_sigaction) {
            let reason = "another profiler is handling SIGPROF";
            return Err(io::Error::new(ErrorKind::ResourceBusy, reason));
        }
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        // A handler that jumped out of ours would leave its collection waiting for ever.
        libc::sigfillset(&mut action.sa_mask);
        check(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()))?;
    }
    if posix_timers_signal_the_running_thread()
        && let Ok(source) = start_posix_timer(period)
    {
        return Ok(source);
    }
    set_timer(period).map(|()| Source::Interval)
}

pub(crate) fn stop(source: Source) {
    match source {
        // SAFETY: the call takes only the id, of a timer that is ours.
        Source::Posix(id) => _ = unsafe { libc::syscall(libc::SYS_timer_delete, id) },
        // It takes the same call that started it, so it cannot be refused.
        Source::Interval => _ = set_timer(Nanos(0)),
    }
}

/// Before Linux 6.4 they prefer the main thread, which would then get every sample.
pub(crate) fn posix_timers_signal_the_running_thread() -> bool {
    // SAFETY: zeros are a valid `utsname`, whose fields are C strings whether or not the call works.
    let release = unsafe {
        let mut system: libc::utsname = mem::zeroed();
        libc::uname(&mut system);
        CStr::from_ptr(system.release.as_ptr()).to_owned()
    };
    let release = release.to_string_lossy();
    let numbers = release.split(|letter: char| !letter.is_ascii_digit());
    numbers
        .map_while(|number| number.parse::<u32>().ok())
        .ge([6, 4])
}

/// By system calls, since older glibc keeps these functions in a library of their own.
fn start_posix_timer(period: Nanos) -> io::Result<Source> {
    let mut id: c_int = 0;
    // SAFETY: zeros are valid for both structures, which the calls only read. The first writes the id.
    unsafe {
        let mut event: libc::sigevent = mem::zeroed();
        (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_SIGNAL, libc::SIGPROF);
        let mut times: libc::itimerspec = mem::zeroed();
        times.it_interval.tv_nsec = period.0 as _;
        times.it_value = times.it_interval;
        let clock = libc::CLOCK_PROCESS_CPUTIME_ID;
        let created = libc::syscall(libc::SYS_timer_create, clock, &event, &mut id);
        check(created)?;
        check(libc::syscall(
            libc::SYS_timer_settime,
            id,
            0,
            &times,
            0usize,
        ))
        .inspect_err(|_| stop(Source::Posix(id)))?;
    }
    Ok(Source::Posix(id))
}

/// The CPU time that all threads have used.
pub(crate) fn cpu_time() -> Nanos {
    clock::read(libc::CLOCK_PROCESS_CPUTIME_ID)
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
    check(unsafe { libc::syscall(libc::SYS_setitimer, libc::ITIMER_PROF, &timer, 0usize) })
}

fn check(result: impl Into<i64>) -> io::Result<()> {
    match result.into() {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
