//! The threads of this process, as the kernel shows them.

use std::fs;

use spanlock_base::clock::{self, Nanos};

/// The kernel's number for a thread.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ThreadId(pub(crate) u32);

/// What `/proc` says of a thread.
#[derive(Debug, PartialEq)]
pub(crate) struct Status {
    pub(crate) name: String,
    /// Whether it blocks `SIGPROF`, or may do so as soon as it wakes.
    pub(crate) blocks_signal: bool,
}

impl ThreadId {
    pub(crate) fn current() -> Self {
        Self(spanlock_base::thread::id() as u32)
    }

    /// Every thread, and perhaps ids that are none. Without `/proc` these are the ids near the first
    /// thread's and this one's, since the kernel hands them out in order.
    pub(crate) fn candidates() -> Vec<Self> {
        const NEAR: u32 = 2048;
        let parse = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok();
        let entries = fs::read_dir("/proc/self/task").into_iter().flatten();
        let mut ids = Vec::from_iter(entries.flatten().filter_map(parse));
        let (first, own) = (std::process::id(), Self::current().0);
        // The `/proc` of another namespace has other numbers.
        if !ids.contains(&own) {
            ids.extend((first..first + NEAR).chain(own.saturating_sub(NEAR).max(1)..own + NEAR));
        }
        ids.into_iter().map(Self).collect()
    }

    /// The kernel's encoding of a thread's CPU clock, which `pthread_getcpuclockid` also returns.
    pub(super) fn clock(self) -> libc::clockid_t {
        const EXACT_AND_PER_THREAD: libc::clockid_t = 6;
        !(self.0 as libc::clockid_t) << 3 | EXACT_AND_PER_THREAD
    }

    /// `None` if this process has no such thread, or it has not run yet.
    pub(crate) fn cpu_time(self) -> Option<Nanos> {
        Some(clock::read(self.clock())).filter(|time| time.0 != 0)
    }

    pub(crate) fn status(self) -> Option<Status> {
        let read = |file| {
            let bytes = fs::read(format!("/proc/self/task/{}/{file}", self.0)).ok()?;
            Some(String::from_utf8_lossy(&bytes).into_owned())
        };
        let in_masked_wait = || read("syscall").is_some_and(|call| replaces_mask(&call));
        // It may wake or fall asleep between two reads.
        let was_in_masked_wait = in_masked_wait();
        let mut status = parse_stat(&read("stat")?)?;
        status.blocks_signal = status.blocks_signal || was_in_masked_wait || in_masked_wait();
        Some(status)
    }
}

/// Reads `id (name) state ...`, in which the 32nd field is the mask of blocked signals.
fn parse_stat(stat: &str) -> Option<Status> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let blocked: u64 = rest.split_whitespace().nth(32 - 3)?.parse().ok()?;
    Some(Status {
        name: name.to_owned(),
        blocks_signal: blocked & 1 << (libc::SIGPROF - 1) != 0,
    })
}

/// Whether a system call, given as its number and arguments, hides the thread's own mask while it waits.
fn replaces_mask(call: &str) -> bool {
    let mut words = call.split(' ');
    let mask_argument = match words.next().and_then(|number| number.parse().ok()) {
        Some(libc::SYS_rt_sigtimedwait | libc::SYS_rt_sigsuspend) => 0,
        Some(libc::SYS_ppoll) => 3,
        Some(libc::SYS_epoll_pwait | libc::SYS_epoll_pwait2) => 4,
        Some(libc::SYS_pselect6) => 5,
        _ => return false,
    };
    words.nth(mask_argument).is_some_and(|mask| mask != "0x0")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_hold_anything() {
        let stat = format!("7 (a) (b 1) S{} 67108864 0", " 0".repeat(28));
        let (name, blocks_signal) = ("a) (b 1".into(), true);
        assert_eq!(
            parse_stat(&stat),
            Some(Status {
                name,
                blocks_signal
            })
        );
    }
}
