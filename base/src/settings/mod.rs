//! The settings of all of spanlock's parts.
//!
//! Each number is one atomic word that guards no other data, so every access is relaxed. Any thread that
//! finds a word unread parses the environment for itself. Nobody waits for anybody, which makes a
//! read safe in the loader's first `malloc`, in a signal handler and after `fork`.

pub mod parse;
mod text;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::clock::Nanos;
use crate::{environment, stderr};
use parse::Syntax;
pub use text::*;

const UNREAD: u64 = u64::MAX;

struct Setting {
    name: &'static str,
    syntax: Syntax,
    default: u64,
    value: AtomicU64,
}

static HUGE_PAGES: Setting = Setting::new("SPANLOCK_HUGE_PAGES", Syntax::Switch, 1);
static BACKGROUND_THREAD: Setting = Setting::new("SPANLOCK_BACKGROUND_THREAD", Syntax::Switch, 1);
static RELEASE_DELAY: Setting = Setting::new("SPANLOCK_RELEASE_DELAY", Syntax::Time, 1_000_000_000);
static LOCK_PROFILE: Setting = Setting::new("SPANLOCK_LOCK_PROFILE", Syntax::Switch, 1);
static ALL_LOCKS: Setting = Setting::new("SPANLOCK_ALL_LOCKS", Syntax::Switch, 1);
/// A thread records at most one wait for each threshold of waiting, so a lower one buys detail with time.
static LOCK_THRESHOLD: Setting = Setting::new("SPANLOCK_LOCK_THRESHOLD", Syntax::Time, 50_000);
/// A site that holds 256 MiB gets 512 samples, so an error of 20% is 4.5 standard deviations away.
static HEAP_SAMPLE_INTERVAL: Setting =
    Setting::new("SPANLOCK_HEAP_SAMPLE_INTERVAL", Syntax::Size, 512 << 10);

static MEMORY_LIMIT: Setting = Setting::new("SPANLOCK_MEMORY_LIMIT", Syntax::Limit, AUTO);
static PROFILE_INTERVAL: Setting = Setting::new("SPANLOCK_PROFILE_INTERVAL", Syntax::Interval, 0);

/// No limit is this small.
const AUTO: u64 = 1;

static ALL: [&Setting; 9] = [
    &MEMORY_LIMIT,
    &PROFILE_INTERVAL,
    &HUGE_PAGES,
    &BACKGROUND_THREAD,
    &RELEASE_DELAY,
    &LOCK_PROFILE,
    &ALL_LOCKS,
    &LOCK_THRESHOLD,
    &HEAP_SAMPLE_INTERVAL,
];

impl Setting {
    const fn new(name: &'static str, syntax: Syntax, default: u64) -> Self {
        Self {
            name,
            syntax,
            default,
            value: AtomicU64::new(UNREAD),
        }
    }

    #[inline]
    fn get(&self) -> u64 {
        match self.value.load(Relaxed) {
            UNREAD => self.first_get(),
            value => value,
        }
    }

    #[cold]
    fn first_get(&self) -> u64 {
        read_environment();
        match self.value.load(Relaxed) {
            UNREAD => self.default,
            value => value,
        }
    }

    fn set(&self, value: u64) {
        self.value.store(value.min(i64::MAX as u64), Relaxed);
    }

    /// A value from a setter wins, whichever came first.
    fn set_if_unread(&self, value: u64) {
        let _ = self.value.compare_exchange(UNREAD, value, Relaxed, Relaxed);
    }
}

/// Gives every unread setting its value, and reports mistakes the first time.
pub(crate) fn read_environment() {
    static REPORTED: AtomicBool = AtomicBool::new(false);
    let mut reports = None;
    let found = environment::each_variable(&mut |entry| {
        if !entry.starts_with(b"SPANLOCK_") {
            return;
        }
        let mut halves = entry.splitn(2, |&byte| byte == b'=');
        let (name, text) = (halves.next().unwrap_or(entry), halves.next().unwrap_or(b""));
        let mut report = |parts: &[&[u8]]| {
            if *reports.get_or_insert_with(|| !REPORTED.swap(true, Relaxed)) {
                stderr::warn(parts);
            }
        };
        if let Some(setting) = ALL.iter().find(|setting| setting.name.as_bytes() == name) {
            match setting.syntax.parse(text, setting.default) {
                Some(value) => setting.set_if_unread(value),
                None => {
                    let expected = setting.syntax.expected().as_bytes();
                    report(&[
                        name,
                        b"=",
                        text,
                        b" is not ",
                        expected,
                        b"; using the default",
                    ]);
                }
            }
        } else if !text::NAMES.map(str::as_bytes).contains(&name) {
            report(&[name, b" is not a setting; ignoring it"]);
        }
    });
    if found {
        ALL.iter()
            .for_each(|setting| setting.set_if_unread(setting.default));
    }
}

/// Whether the allocator asks for huge pages.
#[inline]
pub fn huge_pages() -> bool {
    HUGE_PAGES.get() != 0
}

/// Sets whether the allocator asks for huge pages from now on (`SPANLOCK_HUGE_PAGES`, on by default).
///
/// Turn them off on a host where huge-page faults stall in compaction.
pub fn set_huge_pages(on: bool) {
    HUGE_PAGES.set(on.into());
}

/// Whether the allocator may use a thread of its own.
#[inline]
pub fn background_thread() -> bool {
    BACKGROUND_THREAD.get() != 0
}

/// Sets whether the allocator may use a thread of its own to prepare and release memory
/// (`SPANLOCK_BACKGROUND_THREAD`, on by default). Without one, allocating threads do that work.
pub fn set_background_thread(on: bool) {
    BACKGROUND_THREAD.set(on.into());
}

/// How long free memory is kept for reuse. At most `i64::MAX` nanoseconds.
#[inline]
pub fn release_delay() -> Duration {
    Duration::from_nanos(RELEASE_DELAY.get())
}

/// Sets how long free memory is kept for reuse before it goes back to the system
/// (`SPANLOCK_RELEASE_DELAY`, 1 s by default).
pub fn set_release_delay(delay: Duration) {
    RELEASE_DELAY.set(Nanos::from(delay).0);
}

/// How much memory the process should keep within.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryLimit {
    /// The tightest limit of its cgroup and those above, against which their other processes count too.
    Auto,
    /// This many bytes, against which all of the process's resident memory counts.
    Bytes(usize),
    /// None, and no file is read to look for one.
    Off,
}

/// The limit that is asked for. [`limit::read`](crate::limit::read) says what comes of it.
#[inline]
pub fn memory_limit() -> MemoryLimit {
    match MEMORY_LIMIT.get() {
        0 => MemoryLimit::Off,
        AUTO => MemoryLimit::Auto,
        bytes => MemoryLimit::Bytes(bytes.try_into().unwrap_or(usize::MAX)),
    }
}

/// Only stores it. `spanlock`'s setter also has the allocator take it up.
pub fn store_memory_limit(limit: MemoryLimit) {
    MEMORY_LIMIT.set(match limit {
        MemoryLimit::Off => 0,
        MemoryLimit::Auto => AUTO,
        MemoryLimit::Bytes(bytes) => (bytes as u64).max(AUTO + 1),
    });
}

/// How often the files of profiles are rewritten, if they are.
#[inline]
pub fn profile_interval() -> Option<Duration> {
    Some(Duration::from_nanos(PROFILE_INTERVAL.get())).filter(|it| !it.is_zero())
}

/// Only stores it. The profiler's setter also starts the thread.
pub fn store_profile_interval(interval: Option<Duration>) {
    PROFILE_INTERVAL.set(interval.map_or(0, |it| Nanos::from(it).0));
}

/// Whether lock waits are recorded.
#[inline]
pub fn lock_profile() -> bool {
    LOCK_PROFILE.get() != 0
}

/// Sets whether lock waits are recorded (`SPANLOCK_LOCK_PROFILE`, on by default).
///
/// What has been recorded stays in the profiles.
pub fn set_lock_profile(on: bool) {
    LOCK_PROFILE.set(on.into());
}

/// Whether other libraries' locks are watched, in a build that can.
#[inline]
pub fn all_locks() -> bool {
    ALL_LOCKS.get() != 0
}

/// Sets whether the locks and condition variables of other libraries are profiled (`SPANLOCK_ALL_LOCKS`, on
/// by default). Off, their calls pass straight through. It has no effect without the feature `all-locks`.
pub fn set_all_locks(on: bool) {
    ALL_LOCKS.set(on.into());
}

/// The length from which every wait is recorded.
#[inline]
pub fn lock_threshold() -> Duration {
    lock_threshold_nanos().into()
}

/// [`lock_threshold`] in the clock's unit.
#[inline]
pub fn lock_threshold_nanos() -> Nanos {
    Nanos(LOCK_THRESHOLD.get())
}

/// Sets the length from which every lock wait is recorded (`SPANLOCK_LOCK_THRESHOLD`, 50 µs by default).
///
/// Shorter waits are sampled and scaled up, so totals stay right at any threshold. Zero records them all.
pub fn set_lock_threshold(threshold: Duration) {
    LOCK_THRESHOLD.set(Nanos::from(threshold).0);
}

/// The mean number of bytes allocated between heap samples; zero when sampling is off.
#[inline]
pub fn heap_sample_interval() -> usize {
    usize::try_from(HEAP_SAMPLE_INTERVAL.get()).unwrap_or(usize::MAX)
}

/// Sets the mean number of bytes allocated between heap samples (`SPANLOCK_HEAP_SAMPLE_INTERVAL`,
/// 512 KiB by default). Zero turns sampling off, and one samples every allocation.
///
/// A running thread takes up the new interval at what would have been its next sample, or within
/// 512 KiB of allocation if sampling was off.
pub fn set_heap_sample_interval(bytes: usize) {
    HEAP_SAMPLE_INTERVAL.set(bytes as u64);
}
