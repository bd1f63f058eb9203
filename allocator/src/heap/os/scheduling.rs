//! How threads are scheduled. This only reads: hardened systemd units are killed for changing it.

use spanlock_base::errno;

/// A thread of this process.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ThreadId(libc::pid_t);

/// How far below ordinary threads a thread is: its niceness if that is positive, or 20 for the idle class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Niceness(pub u8);

impl Niceness {
    pub const ORDINARY: Self = Self(0);
    pub const IDLE: Self = Self(20);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Priority {
    RealTime,
    Shared(Niceness),
}

#[derive(PartialEq, Eq)]
pub struct Processors([u64; size_of::<libc::cpu_set_t>() / 8]);

impl Processors {
    pub fn count(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }
}

impl ThreadId {
    pub fn current() -> Self {
        Self(spanlock_base::thread::id() as _)
    }

    /// The thread that `taskset -p` and `renice` change.
    pub fn main() -> Self {
        Self(std::process::id() as _)
    }

    /// Where the kernel does not tell, it is ordinary.
    pub fn priority(self) -> Priority {
        // SAFETY: neither call takes a pointer. musl has no working wrapper for the first.
        errno::keep(|| unsafe {
            let policy = libc::syscall(libc::SYS_sched_getscheduler, self.0) as i32;
            match policy & !libc::SCHED_RESET_ON_FORK {
                libc::SCHED_FIFO | libc::SCHED_RR | libc::SCHED_DEADLINE => Priority::RealTime,
                libc::SCHED_IDLE => Priority::Shared(Niceness::IDLE),
                _ => {
                    let niceness = libc::getpriority(libc::PRIO_PROCESS, self.0 as _);
                    Priority::Shared(Niceness(niceness.max(0) as u8))
                }
            }
        })
    }

    /// The processors that it may run on, or `None` where the kernel does not tell.
    pub fn processors(self) -> Option<Processors> {
        let mut set = [0; _];
        // SAFETY: a set is that many words, and the call is told its size.
        let status = errno::keep(|| unsafe {
            libc::sched_getaffinity(self.0, size_of_val(&set), set.as_mut_ptr().cast())
        });
        (status == 0).then_some(Processors(set))
    }
}
