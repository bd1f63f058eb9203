//! The threads of this process, as the kernel shows them.

use std::{fs, io};

use spanlock_base::clock::{self, Nanos};

/// The kernel's number for a thread.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ThreadId(pub(crate) u32);

/// What `/proc` says of a thread.
#[derive(Debug, PartialEq)]
pub(crate) struct Status {
    pub(crate) name: String,
    /// The letter that `ps` shows.
    pub(crate) state: char,
    /// Whether it blocks `SIGPROF`, or may do so as soon as it wakes.
    pub(crate) blocks_signal: bool,
}

/// Where a thread is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Position {
    /// On a processor, or waiting for one. The kernel then tells no more.
    Running,
    Blocked {
        /// The number of the system call that it is in, if any.
        call: Option<libc::c_long>,
        sp: u64,
        /// An address inside the instruction that it is at.
        pc: u64,
    },
}

impl ThreadId {
    pub(crate) fn current() -> Self {
        Self(spanlock_base::thread::id() as u32)
    }

    /// The threads in `/proc`. A listing can miss one while others exit.
    pub(crate) fn listed() -> io::Result<Vec<Self>> {
        let parse = |entry: fs::DirEntry| entry.file_name().to_str()?.parse().ok().map(Self);
        let ids = Vec::from_iter(fs::read_dir("/proc/self/task")?.flatten().filter_map(parse));
        Ok(ids)
    }

    /// Every thread, and perhaps ids that are none. Without `/proc` these are the ids near the first
    /// thread's and this one's, since the kernel hands them out in order.
    #[cfg(feature = "cpu")]
    pub(crate) fn candidates() -> Vec<Self> {
        const NEAR: u32 = 2048;
        let mut ids = Self::listed().unwrap_or_default();
        let (first, own) = (std::process::id(), Self::current().0);
        // The `/proc` of another namespace has other numbers.
        if !ids.contains(&Self(own)) {
            let near = (first..first + NEAR).chain(own.saturating_sub(NEAR).max(1)..own + NEAR);
            ids.extend(near.map(Self));
        }
        ids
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

    pub(super) fn path(self, file: &str) -> String {
        format!("/proc/self/task/{}/{file}", self.0)
    }

    fn read(self, file: &str) -> io::Result<String> {
        Ok(String::from_utf8_lossy(&fs::read(self.path(file))?).into_owned())
    }

    /// As `status`, but quicker, and `blocks_signal` speaks only of this moment.
    pub(crate) fn stat(self) -> io::Result<Status> {
        parse_stat(&self.read("stat")?).ok_or(io::ErrorKind::InvalidData.into())
    }

    pub(crate) fn status(self) -> Option<Status> {
        let in_masked_wait = || self.read("syscall").is_ok_and(|call| replaces_mask(&call));
        // It may wake or fall asleep between two reads.
        let was_in_masked_wait = in_masked_wait();
        let mut status = self.stat().ok()?;
        status.blocks_signal = status.blocks_signal || was_in_masked_wait || in_masked_wait();
        Some(status)
    }

    /// Asking does not wake the thread. Only root may ask in a process that is not dumpable.
    pub(crate) fn position(self) -> io::Result<Position> {
        parse_position(&self.read("syscall")?).ok_or(io::ErrorKind::InvalidData.into())
    }
}

/// Whether the first thread has called `pthread_exit`, after which the kernel shows no executable. Asking
/// takes no file descriptor.
pub(crate) fn main_has_ended() -> bool {
    let is_missing =
        |link| fs::read_link(link).is_err_and(|it| it.kind() == io::ErrorKind::NotFound);
    is_missing("/proc/self/exe") && !is_missing("/proc/self")
}

/// Reads `id (name) state ...`, in which the 32nd field is the mask of blocked signals.
fn parse_stat(stat: &str) -> Option<Status> {
    let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
    let blocked: u64 = rest.split_whitespace().nth(32 - 3)?.parse().ok()?;
    Some(Status {
        name: name.to_owned(),
        state: rest.trim_start().chars().next()?,
        blocks_signal: blocked & 1 << (libc::SIGPROF - 1) != 0,
    })
}

/// Reads `running`, or `number arguments... sp pc`. Outside a system call the number is negative.
fn parse_position(line: &str) -> Option<Position> {
    let mut words = line.split_whitespace();
    let call = match words.next()? {
        "running" => return Some(Position::Running),
        number => Some(number.parse().ok()?).filter(|&number| number >= 0),
    };
    let mut last = || u64::from_str_radix(words.next_back()?.strip_prefix("0x")?, 16).ok();
    // A system call has left the address of the next instruction.
    let (pc, sp) = (last()?.saturating_sub(call.is_some().into()), last()?);
    Some(Position::Blocked { call, sp, pc })
}

/// The name of a system call, if threads often sleep in it.
pub(crate) fn name_of_call(number: libc::c_long) -> Option<&'static str> {
    macro_rules! among {
        ($($call:ident)*) => {
            $(if number == libc::$call {
                return stringify!($call).strip_prefix("SYS_");
            })*
        };
    }
    among!(
        SYS_futex SYS_nanosleep SYS_clock_nanosleep SYS_restart_syscall SYS_wait4 SYS_waitid
        SYS_epoll_pwait SYS_epoll_pwait2 SYS_ppoll SYS_pselect6 SYS_io_uring_enter SYS_io_getevents
        SYS_read SYS_readv SYS_pread64 SYS_write SYS_writev SYS_pwrite64 SYS_openat SYS_close
        SYS_fsync SYS_fdatasync SYS_flock SYS_fcntl SYS_ioctl SYS_rt_sigtimedwait SYS_rt_sigsuspend
        SYS_accept SYS_accept4 SYS_connect SYS_recvfrom SYS_recvmsg SYS_sendto SYS_sendmsg
    );
    #[cfg(target_arch = "x86_64")]
    among!(SYS_epoll_wait SYS_poll SYS_select SYS_pause SYS_open);
    None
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
                state: 'S',
                blocks_signal
            })
        );
    }

    #[test]
    fn a_position_is_read_in_each_of_its_forms() {
        let blocked = |call, sp, pc| Some(Position::Blocked { call, sp, pc });
        assert_eq!(parse_position("running\n"), Some(Position::Running));
        let in_call = parse_position("7 0x1 0x2 0x3 0x4 0x5 0x6 0x70 0x81\n");
        assert_eq!(in_call, blocked(Some(7), 0x70, 0x80));
        assert_eq!(parse_position("-1 0x70 0x81\n"), blocked(None, 0x70, 0x81));
        assert_eq!(parse_position("7\n"), None);
    }
}
