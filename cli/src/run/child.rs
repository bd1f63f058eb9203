//! Runs the program so that signals and its status pass through, as if nothing stood between.
//!
//! The signals are blocked and waited for. No disposition changes, so the program inherits ours as they came.

use std::ffi::c_int;
use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitCode, ExitStatus};
use std::sync::OnceLock;
use std::{io, mem};

/// These are about this process's own doings.
const LEFT_ALONE: [c_int; 2] = [libc::SIGXCPU, libc::SIGPIPE];
const JOB_STOPS: [c_int; 3] = [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU];

/// What Rust's runtime changes before `main`, as it was.
#[derive(Clone, Copy, Default)]
struct AtStart {
    ignores_pipe: bool,
    is_closed: [bool; 3],
}

static AT_START: OnceLock<AtStart> = OnceLock::new();

spanlock_base::at_load!(Parts, {
    // SAFETY: ignoring needs no handler, and is what the runtime will do. The other call only asks.
    _ = AT_START.set(unsafe {
        AtStart {
            ignores_pipe: libc::signal(libc::SIGPIPE, libc::SIG_IGN) == libc::SIG_IGN,
            is_closed: [0, 1, 2].map(|file| libc::fcntl(file, libc::F_GETFD) < 0),
        }
    });
});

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
    let at_start = AT_START.get().copied().unwrap_or_default();
    // SAFETY: the closure makes only calls that are safe after a fork, and puts back what was there.
    unsafe {
        command.pre_exec(move || {
            // The one signal that cannot be passed on.
            libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong);
            libc::signal(libc::SIGCHLD, on_child);
            if at_start.ignores_pipe {
                libc::signal(libc::SIGPIPE, libc::SIG_IGN);
            }
            let closed = (0..).zip(at_start.is_closed).filter(|&(_, it)| it);
            closed.for_each(|(file, _)| _ = libc::close(file));
            change_mask(libc::SIG_SETMASK, &mask);
            Ok(())
        });
    }
    let mut child = command.spawn()?;
    give_up_input_and_output();
    let (id, mut was_told_to_stop) = (child.id() as libc::pid_t, false);
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        let signal = pass_on_next(&watched, id);
        was_told_to_stop =
            JOB_STOPS.contains(&signal) || was_told_to_stop && signal != libc::SIGCONT;
        follow_a_stop(id, was_told_to_stop);
    }
}

/// The other end of a pipe must notice when the program closes it.
fn give_up_input_and_output() {
    if let Ok(nothing) = File::open("/dev/null") {
        for file in [libc::STDIN_FILENO, libc::STDOUT_FILENO] {
            // SAFETY: the number stays open, and nothing here uses it again.
            unsafe { libc::dup2(nothing.as_raw_fd(), file) };
        }
    }
}

/// Waits for one signal, and returns it. The child must not have been reaped, so that the id is still its own.
fn pass_on_next(watched: &libc::sigset_t, id: libc::pid_t) -> c_int {
    // SAFETY: zeros are a valid `siginfo_t`, and a signal that a process sent has its sender there.
    unsafe {
        let mut info: libc::siginfo_t = mem::zeroed();
        let signal = libc::sigwaitinfo(watched, &mut info);
        let is_for_it = match (info.si_code, signal) {
            (_, ..=0 | libc::SIGCHLD) => false,
            (..=0, _) => info.si_pid() != id,
            (_, libc::SIGALRM) => true,
            // A terminal tells only a session's leader that it has hung up.
            (_, libc::SIGHUP) if libc::getsid(0) == libc::getpid() => true,
            // It sends the rest to the whole group, which the program may have left.
            _ => libc::getpgid(id) != libc::getpgrp(),
        };
        if is_for_it {
            libc::kill(id, signal);
        }
        signal
    }
}

/// The shell watches this process, and takes the terminal back only when that stops. A program may answer
/// Ctrl-Z with `SIGSTOP`, which is otherwise a debugger's business.
fn follow_a_stop(id: libc::pid_t, was_told_to_stop: bool) {
    // SAFETY: zeros are a valid `siginfo_t`, with or without a status from `waitid`, and `pending` is a set.
    unsafe {
        let (mut stop, mut pending) = (mem::zeroed::<libc::siginfo_t>(), set_of([].into_iter()));
        libc::waitid(
            libc::P_PID,
            id as libc::id_t,
            &mut stop,
            libc::WSTOPPED | libc::WNOHANG,
        );
        let by = stop.si_status();
        // Stopping would discard a `SIGCONT` that has come meanwhile.
        libc::sigpending(&mut pending);
        let goes_on = libc::sigismember(&pending, libc::SIGCONT) == 1;
        if (JOB_STOPS.contains(&by) || by == libc::SIGSTOP && was_told_to_stop) && !goes_on {
            libc::raise(libc::SIGSTOP);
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
