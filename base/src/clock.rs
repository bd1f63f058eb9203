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

/// Spins until `moment`, and returns the time. It gives up on a clock that stands still, as a faked one may,
/// and as one that counts the kernel's ticks does for milliseconds.
pub fn spin_until(moment: Nanos) -> Nanos {
    spin_by(now, moment)
}

#[inline]
fn spin_by(mut clock: impl FnMut() -> Nanos, moment: Nanos) -> Nanos {
    const SAME_READINGS: u32 = 8;
    let (mut pauses, mut last, mut repeats) = (1, Nanos(0), 0);
    loop {
        (0..pauses).for_each(|_| std::hint::spin_loop());
        let now = clock();
        repeats = if now == last { repeats + 1 } else { 1 };
        if now >= moment || repeats == SAME_READINGS {
            return now;
        }
        last = now;
        // A pause leaves the core to its other hardware thread, and reading the clock does not.
        // None is known to take more than about 64 ns.
        pauses = (moment.since(now).0 / 64).clamp(1, 32);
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

#[test]
fn a_spin_lasts_until_its_moment_unless_the_clock_stops() {
    let spin = |readings_a_tick: u64| {
        let mut readings = 0..1_000;
        let clock = || Nanos(1 + readings.next().unwrap() / readings_a_tick);
        spin_by(clock, Nanos(100))
    };
    assert_eq!([1, 4, u64::MAX].map(spin), [100, 100, 1].map(Nanos));
}
