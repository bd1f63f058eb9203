//! The clock that waits and delays are measured on.

use std::time::Duration;

/// A length of time, or a moment on the clock of [`now`], in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Nanos(pub u64);

impl Nanos {
    /// The time from `earlier` to this moment, or zero if `earlier` is in fact later.
    #[inline]
    #[must_use]
    pub const fn since(self, earlier: Nanos) -> Nanos {
        Nanos(self.0.saturating_sub(earlier.0))
    }
}

impl From<Nanos> for Duration {
    #[inline]
    fn from(nanos: Nanos) -> Duration {
        Duration::from_nanos(nanos.0)
    }
}

impl From<Duration> for Nanos {
    /// Saturates at about 584 years.
    #[inline]
    fn from(duration: Duration) -> Nanos {
        Nanos(u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX))
    }
}

/// The present moment, on a monotonic clock that all threads share. Never zero.
#[inline]
pub fn now() -> Nanos {
    cfg_select! {
        // There CLOCK_MONOTONIC counts whole microseconds, and runs on during sleep.
        target_vendor = "apple" => read(libc::CLOCK_UPTIME_RAW),
        unix => read(libc::CLOCK_MONOTONIC),
        _ => {
            static START: std::sync::OnceLock<std::time::Instant> = std::sync::OnceLock::new();
            Nanos(START.get_or_init(std::time::Instant::now).elapsed().as_nanos() as u64 + 1)
        }
    }
}

/// Reads one of the system's clocks. If there is no such clock, it returns zero and sets `errno`.
#[cfg(unix)]
#[inline]
pub fn read(clock: libc::clockid_t) -> Nanos {
    // SAFETY: a timespec is integers, for which zero is valid, and the call writes only to it.
    let time = unsafe {
        let mut time: libc::timespec = std::mem::zeroed();
        libc::clock_gettime(clock, &mut time);
        time
    };
    Nanos(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}
