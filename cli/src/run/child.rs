//! Runs the program so that signals and its status pass through, as if nothing stood between.
//!
//! The signals are blocked and waited for. No disposition changes, so the program inherits ours as they came.

use std::ffi::c_int;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::{io, mem};

/// Job control stops and continues this process with its group, and the last two are about its own limits.
const LEFT_ALONE: [c_int; 6] = [
    libc::SIGTSTP,
    libc::SIGTTIN,
    libc::SIGTTOU,
    libc::SIGCONT,
    libc::SIGXCPU,
    libc::SIGPIPE,
];

fn set_of(signals: impl Iterator<Item = c_int>) -> libc::sigset_t {
    // SAFETY: zeros are a valid set, and the calls only change it. They refuse libc's own signals.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigemptyset(&mut set);
        signals.for_each(|signal| _ = libc::sigaddset(&mut set, signal));
        set
    }
}

/// Returns the mask as it was.
fn change_mask(how: c_int, set: &libc::sigset_t) -> libc::sigset_t {
    let mut before = set_of([].into_iter());
    // SAFETY: both are sets.
    unsafe { libc::sigprocmask(how, set, &mut before) };
    before
}

/// The signals stay blocked afterwards, so that a second Ctrl-C does not cost the report.
pub fn run(mut command: Command) -> io::Result<ExitStatus> {
    let watched = set_of((1..=libc::SIGRTMAX()).filter(|it| !LEFT_ALONE.contains(it)));
    let mask = change_mask(libc::SIG_BLOCK, &watched);
    // SAFETY: the default action has no handler. Were the signal ignored, the status would be discarded.
    let on_child = unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
    let own_id = std::process::id() as libc::pid_t;
    // SAFETY: the closure makes only calls that are safe after a fork, and puts back what was there.
    unsafe {
        command.pre_exec(move || {
            // The one signal that cannot be passed on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            libc::signal(libc::SIGCHLD, on_child);
            change_mask(libc::SIG_SETMASK, &mask);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    let id = child.id() as libc::pid_t;
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // SAFETY: zeros are a valid `siginfo_t`, and a signal that a process sent has its sender there. The
        // child has not been reaped, so the id is still its own.
        unsafe {
            let mut info: libc::siginfo_t = mem::zeroed();
            let signal = libc::sigwaitinfo(&watched, &mut info);
            // A terminal signals the whole group, but tells only a session's leader that it has hung up.
            let is_for_it = match info.si_code {
                ..=0 => info.si_pid() != id,
                _ => signal == libc::SIGHUP && libc::getsid(0) == own_id || signal == libc::SIGALRM,
            };
            if signal > 0 && is_for_it {
                libc::kill(id, signal);
            }
        }
    }
}

/// Dies of the program's signal if it did, so that a shell's loop stops at Ctrl-C. It leaves no core of its own.
pub fn end_as(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or_default() as u8);
    };
    // SAFETY: the calls take no pointer, and the default action has no handler.
    unsafe {
        libc::prctl(libc::PR_SET_DUMPABLE, 0 as libc::c_ulong);
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
    change_mask(libc::SIG_UNBLOCK, &set_of([signal].into_iter()));
    // The first process of a container does not die of its own signals.
    ExitCode::from(128 + signal as u8)
}
