//! `SIGPROF` for one thread, each time that it has used some CPU time.
//!
//! A timer of the whole process will not do. Its signal goes to any thread that does not block it, a
//! sleeping one too, and the ticks of several cores merge.

use std::ffi::c_int;
use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{mem, ptr};

use spanlock_base::clock::Nanos;

use super::threads::ThreadId;

pub(crate) type Handler = extern "C" fn(c_int, &Signal, &libc::ucontext_t);

/// What a timer's signals carry, to say who asked for them.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Tag(u64);

impl Tag {
    /// It is never used again, so a signal that comes late is nobody's.
    pub(crate) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// The start of a `siginfo_t`, as a timer fills it in.
#[repr(C)]
pub(crate) struct Signal {
    number_and_error: [c_int; 2],
    code: c_int,
    padding_and_timer: [c_int; 2],
    overruns: c_int,
    tag: Tag,
}

impl Signal {
    /// The timer's tag, and how many of its periods this signal stands for. `None` if no timer sent it.
    pub(crate) fn tag_and_periods(&self) -> Option<(Tag, u64)> {
        (self.code == libc::SI_TIMER).then_some((self.tag, 1 + self.overruns.max(0) as u64))
    }
}

/// Whether the signal arrives only because the thread has just unblocked it. Its stack then says
/// nothing about where the time went.
#[cfg(feature = "cpu")]
pub(crate) fn was_blocked(context: &libc::ucontext_t) -> bool {
    let machine = &context.uc_mcontext;
    let follows_sigprocmask = cfg_select! {
        // The result has replaced the call's number, but its arguments are there, and `syscall` has
        // left the address of the next instruction in rcx.
        target_arch = "x86_64" => {{
            let get = |register: c_int| machine.gregs[register as usize];
            get(libc::REG_RCX) == get(libc::REG_RIP)
                && matches!(get(libc::REG_RDI) as c_int, libc::SIG_UNBLOCK | libc::SIG_SETMASK)
                && [libc::REG_RAX, libc::REG_R10].map(get) == [0, 8]
                // Too high for the length of a buffer.
                && matches!(get(libc::REG_RDX), 0 | 0x1_0000_0000..)
        }}
        _ => [0, 3, 8].map(|index| machine.regs[index]) == [0, 8, libc::SYS_rt_sigprocmask as u64],
    };
    // `ppoll` and its like unblock signals only while they wait, and this is the mask from before.
    // SAFETY: the call only reads the set.
    follows_sigprocmask || unsafe { libc::sigismember(&context.uc_sigmask, libc::SIGPROF) } == 1
}

/// The handler is never removed: a signal still on its way would then kill the process.
pub(crate) fn install(handler: Handler) -> io::Result<()> {
    // SAFETY: zeros are a valid `sigaction`, and the handler has the signature that SA_SIGINFO asks for.
    unsafe {
        let mut action: libc::sigaction = mem::zeroed();
        check(libc::sigaction(libc::SIGPROF, ptr::null(), &mut action))?;
        // A program that saves and restores it with `signal` loses the flag.
        if action.sa_sigaction == handler as usize && action.sa_flags & libc::SA_SIGINFO != 0 {
            return Ok(());
        }
        if ![libc::SIG_DFL, libc::SIG_IGN, handler as usize].contains(&action.sa_sigaction) {
            let reason = "another profiler is handling SIGPROF";
            return Err(io::Error::new(ErrorKind::ResourceBusy, reason));
        }
        action.sa_sigaction = handler as usize;
        action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART;
        // A handler that jumped out of ours would leave its collection waiting for ever.
        libc::sigfillset(&mut action.sa_mask);
        check(libc::sigaction(libc::SIGPROF, &action, ptr::null_mut()))
    }
}

/// A POSIX timer, by the kernel's id for it. A forked child has none, and `exec` deletes it together
/// with its pending signal. It is made by system calls, since older glibc has the functions in librt.
pub(crate) struct Timer(c_int);

impl Timer {
    /// Signals `thread` once it has run for `first`, and then after every `period`. Both are under a
    /// second, and `first` is above zero. With a `period` of zero there is only one signal.
    pub(crate) fn start(
        thread: ThreadId,
        tag: Tag,
        first: Nanos,
        period: Nanos,
    ) -> io::Result<Timer> {
        let mut id: c_int = 0;
        // SAFETY: zeros are valid for both structures, which the calls only read. The first writes the id.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, libc::SIGPROF);
            event.sigev_notify_thread_id = thread.0 as _;
            event.sigev_value.sival_ptr = ptr::without_provenance_mut(tag.0 as usize);
            check(libc::syscall(
                libc::SYS_timer_create,
                thread.clock(),
                &event,
                &mut id,
            ))?;
            let timer = Timer(id);
            let mut times: libc::itimerspec = mem::zeroed();
            (times.it_value.tv_nsec, times.it_interval.tv_nsec) = (first.0 as _, period.0 as _);
            check(libc::syscall(
                libc::SYS_timer_settime,
                id,
                0,
                &times,
                0usize,
            ))?;
            Ok(timer)
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        // SAFETY: the call takes only the id, of a timer that is ours.
        unsafe { libc::syscall(libc::SYS_timer_delete, self.0) };
    }
}

fn check(result: impl Into<i64>) -> io::Result<()> {
    match result.into() {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
