//! Whom a CPU profile charges, and that its total is the process's CPU time, whatever the threads do.

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Barrier, mpsc};
use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use spanlock_base::clock;
use spanlock_profiler::export;

use crate::decode::Decoded;
use crate::process::{isolated, wait_until};

const MILLI: i64 = 1_000_000;

fn read(clock: libc::clockid_t) -> i64 {
    clock::read(clock).0 as i64
}

/// Uses this much CPU time, however busy the machine is.
#[inline(never)]
fn burn(millis: i64) {
    let end = read(libc::CLOCK_THREAD_CPUTIME_ID) + millis * MILLI;
    while read(libc::CLOCK_THREAD_CPUTIME_ID) < end {
        // Reading that clock lets the scheduler switch, so a thread that kept at it could miss every tick.
        let resumed = Instant::now();
        while resumed.elapsed() < Duration::from_millis(4) {
            (0..5_000).for_each(|round| _ = black_box(round));
        }
    }
}

fn signals(fill: unsafe extern "C" fn(*mut libc::sigset_t) -> i32) -> libc::sigset_t {
    // SAFETY: zeros are a valid set, and `fill` is one of libc's two initializers.
    unsafe {
        let mut set = mem::zeroed();
        fill(&mut set);
        set
    }
}

fn mask_all(how: libc::c_int) {
    // SAFETY: the call only reads the set.
    unsafe { libc::pthread_sigmask(how, &signals(libc::sigfillset), ptr::null_mut()) };
}

fn named(name: &str, work: impl FnOnce() + Send) {
    let builder = thread::Builder::new().name(name.into());
    thread::scope(|scope| drop(builder.spawn_scoped(scope, work).unwrap()));
}

/// How many rounds the collection has begun. Zero while there is none.
static ROUND: AtomicUsize = AtomicUsize::new(0);

/// Waits for `condition`, or for the end of the collection.
fn collecting_until(mut condition: impl FnMut() -> bool) {
    wait_until(|| ROUND.load(Relaxed) == 0 || condition());
}

/// A new thread has no samples until the collection has got round to it.
fn until_it_has_a_timer() {
    let own = format!("/tid.{}\n", spanlock_base::thread::id());
    collecting_until(|| {
        fs::read_to_string("/proc/self/timers").map_or(true, |it| it.contains(&own))
    });
}

/// Takes a profile that has the whole of `work`, which a busy machine may make longer.
fn profile_of(mut work: impl FnMut() + Send) -> Decoded {
    let mut windows = [3, 10, 60].map(Duration::from_secs).into_iter();
    windows
        .find_map(|window| profile_for(window, &mut work))
        .unwrap()
}

/// Takes a profile in which `work` starts, and checks its total against the process's clock. `None`
/// if the work outlasts it.
fn profile_for(window: Duration, work: impl FnOnce() + Send) -> Option<Decoded> {
    let step = Barrier::new(2);
    let (first, end, is_whole) = (Cell::new(0), Cell::new(0), Cell::new(false));
    let profile = thread::scope(|scope| {
        let worker = scope.spawn(|| (step.wait(), step.wait(), work()).2);
        // The first scan gives a timer only to a thread that has run.
        step.wait();
        let observe = || {
            is_whole.set(worker.is_finished());
            end.set(read(libc::CLOCK_PROCESS_CPUTIME_ID));
            if ROUND.fetch_add(1, Relaxed) == 0 {
                first.set(end.get());
                step.wait();
            }
            false
        };
        let before = read(libc::CLOCK_PROCESS_CPUTIME_ID);
        let profile = export::cpu(window, &observe).unwrap();
        ROUND.store(0, Relaxed);
        (profile, read(libc::CLOCK_PROCESS_CPUTIME_ID) - before)
    });
    let (profile, most) = (Decoded::of(&profile.0), profile.1);
    let (total, least) = (profile.total(1), end.get() - first.get());
    let bounds = least - 20 * MILLI..most + most / 5 + 30 * MILLI;
    assert!(bounds.contains(&total), "{total} is not in {bounds:?}");
    is_whole.get().then_some(profile)
}

fn millis(profile: &Decoded, frame: &str) -> i64 {
    profile.cumulative("cpu", frame) / MILLI
}

/// Runs `work` beside a thread that sleeps in `poll`, which fails if it is interrupted.
fn beside_a_sleeper<T>(work: impl FnOnce() -> T) -> T {
    #[inline(never)]
    fn sleeper(pipe: &std::io::PipeReader) {
        let (fd, events) = (std::os::fd::AsRawFd::as_raw_fd(pipe), libc::POLLIN);
        let mut watched = libc::pollfd {
            fd,
            events,
            revents: 0,
        };
        // SAFETY: it is given one descriptor.
        assert_eq!(unsafe { libc::poll(&mut watched, 1, -1) }, 1);
    }
    let (reader, writer) = std::io::pipe().unwrap();
    thread::scope(|scope| {
        scope.spawn(|| sleeper(&reader));
        let _closed_at_the_end = writer;
        work()
    })
}

#[test]
fn time_with_signals_blocked_has_its_threads_name_and_wakes_no_sleeper() {
    // What a thread uses between the last scan and its end has no name.
    let linger = || {
        let end = ROUND.load(Relaxed) + 20;
        collecting_until(|| ROUND.load(Relaxed) >= end);
    };
    isolated(|| {
        let profile = beside_a_sleeper(|| {
            profile_of(|| {
                named("masked", || {
                    mask_all(libc::SIG_BLOCK);
                    burn(200);
                    linger();
                });
                named("later", || {
                    until_it_has_a_timer();
                    burn(100);
                    mask_all(libc::SIG_BLOCK);
                    burn(200);
                    mask_all(libc::SIG_UNBLOCK);
                    linger();
                });
            })
        });
        let samples = &profile.samples;
        for name in ["masked", "later"] {
            let time = millis(&profile, &format!("[unsampled thread {name}]"));
            assert!((140..=260).contains(&time), "{name}: {time} {samples:?}");
        }
        assert!(millis(&profile, "::burn") >= 50, "{samples:?}");
        for innocent in ["::sleeper", "::mask_all", "::join"] {
            assert!(millis(&profile, innocent) <= 10, "{innocent}: {samples:?}");
        }
    });
}

#[test]
fn a_thread_that_takes_signals_only_while_it_sleeps_gets_none() {
    isolated(|| {
        let (done, (send, id)) = (AtomicBool::new(false), mpsc::channel());
        thread::scope(|scope| {
            scope.spawn(|| {
                mask_all(libc::SIG_BLOCK);
                send.send(spanlock_base::thread::id()).unwrap();
                let (none, mut time) = (signals(libc::sigemptyset), libc::timespec::default());
                time.tv_nsec = 100 * MILLI;
                while !done.load(Relaxed) {
                    // SAFETY: the call only reads the time and the set.
                    assert_eq!(unsafe { libc::ppoll(ptr::null_mut(), 0, &time, &none) }, 0);
                    burn(15);
                }
            });
            let call = format!("/proc/self/task/{}/syscall", id.recv().unwrap());
            let in_ppoll = format!("{} ", libc::SYS_ppoll);
            wait_until(|| fs::read_to_string(&call).unwrap().starts_with(&in_ppoll));
            let profile = export::cpu(Duration::from_millis(600), &|| false);
            done.store(true, Relaxed);
            assert_eq!(millis(&Decoded::of(&profile.unwrap()), "ppoll"), 0);
        });
    });
}

#[test]
fn short_lived_threads_have_stacks_and_count_in_full() {
    isolated(|| {
        let profile = profile_of(|| {
            (0..60).for_each(|_| named("request", || burn(8)));
            (0..300).for_each(|_| named("blink", || ()));
        });
        assert!(millis(&profile, "::burn") >= 100, "{:?}", profile.samples);
    });
}

#[test]
fn thousands_of_idle_threads_hide_no_busy_one_and_need_no_timer_each() {
    const IDLE: usize = 2_000;
    isolated(|| {
        let (started, end) = (AtomicUsize::new(0), Barrier::new(IDLE + 1));
        let mut timers = String::new();
        let profile = thread::scope(|scope| {
            for _ in 0..IDLE {
                let small = thread::Builder::new().stack_size(64 << 10);
                let idle = || (started.fetch_add(1, Relaxed), end.wait());
                small.spawn_scoped(scope, idle).unwrap();
            }
            wait_until(|| started.load(Relaxed) == IDLE);
            let profile = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
                profile_of(|| {
                    named("busy", || {
                        until_it_has_a_timer();
                        burn(400);
                    });
                    timers = fs::read_to_string("/proc/self/timers").unwrap_or_default();
                })
            }));
            end.wait();
            profile.unwrap()
        });
        assert!(millis(&profile, "::burn") >= 300, "{:?}", profile.samples);
        assert!(timers.matches("ID:").count() < IDLE / 2);
    });
}

#[test]
fn time_in_one_long_system_call_goes_to_its_caller() {
    #[inline(never)]
    fn populate() -> i64 {
        let before = read(libc::CLOCK_THREAD_CPUTIME_ID);
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_POPULATE;
        // SAFETY: it is a new mapping, which is never used.
        unsafe { libc::mmap(ptr::null_mut(), 128 << 20, libc::PROT_WRITE, flags, -1, 0) };
        read(libc::CLOCK_THREAD_CPUTIME_ID) - before
    }
    isolated(|| {
        let mut used = 0;
        let profile = profile_of(|| used = populate() / MILLI);
        let charged = millis(&profile, "::populate");
        assert!((charged - used).abs() <= 20, "{charged} for {used}");
    });
}

#[test]
fn without_timers_the_time_is_unsampled_and_a_comment_says_why() {
    isolated(|| {
        let none = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the call only reads the limit.
        unsafe { libc::setrlimit(libc::RLIMIT_SIGPENDING, &none) };
        let profile = profile_of(|| named("busy", || burn(100)));
        assert!(millis(&profile, "[unsampled]") >= 90);
        assert!(profile.comments().contains("refused a timer"));
    });
}
