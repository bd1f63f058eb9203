//! Waits for something to happen are in `wait`, and in neither profile of locks.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Condvar, Mutex, OnceLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::decode::{self, Decoded};
use crate::locks::CMutex;
use crate::{HOLD, Kind, asleep_in, delay_at, profile, profiles_of, turn};

#[inline(never)]
fn sleeper(wait: &(dyn Fn() + Sync)) {
    black_box(wait)();
    black_box(());
}

fn slept(profile: &Decoded) -> Duration {
    let samples = profile.samples.iter();
    samples
        .filter(|it| it.has("events::sleeper"))
        .map(|it| it.delay())
        .sum()
}

/// Goes round four times, since a std `Condvar` that was notified twice looks like a `Mutex`.
fn check(wait: impl Fn() + Sync, wake: impl Fn()) {
    let _turn = turn();
    for _ in 0..4 {
        let (mut unfinished, mut elapsed) = (Duration::ZERO, Duration::ZERO);
        let [mutex, block, waits] = profiles_of(|| {
            let (before, start) = (profile::snapshot(Kind::Wait), Instant::now());
            thread::scope(|scope| {
                let thread = asleep_in(scope, || sleeper(&wait));
                thread::sleep(HOLD);
                let so_far = profile::snapshot(Kind::Wait).since(&before);
                let locks = spanlock_sync::live::waited_locks();
                wake();
                unfinished = slept(&Decoded::of(&so_far));
                assert!(
                    !format!("{locks:?}").contains(&format!("id: {thread},")),
                    "{locks:?}"
                );
            });
            elapsed = start.elapsed();
        });
        assert!(unfinished >= HOLD, "{unfinished:?} in {:#?}", waits.samples);
        // A short wait for a mutex afterwards would be real.
        assert!(
            (unfinished..elapsed).contains(&slept(&waits)),
            "{:#?}",
            waits.samples
        );
        let longest = elapsed - HOLD;
        assert!(
            slept(&block) < longest && delay_at(&mutex, "") < longest,
            "{:#?}",
            block.samples
        );
        let is_callers = |sample: &decode::Sample| sample.frames[0].contains("foreign::events::");
        let mut samples = waits.samples.iter().filter(|it| it.has("events::sleeper"));
        assert!(samples.all(is_callers), "{:#?}", waits.samples);
    }
}

#[test]
fn on_a_std_condvar() {
    let (mutex, condvar) = (Mutex::new(()), Condvar::new());
    check(
        || drop(black_box(condvar.wait(mutex.lock().unwrap()))),
        || condvar.notify_one(),
    );
}

/// The word before the futex then looks like an `RwLock` with a waiting writer.
#[test]
fn on_a_std_condvar_behind_a_negative_number() {
    #[repr(C)]
    struct Pair(i32, Condvar);
    let (mutex, pair) = (Mutex::new(()), black_box(Pair(-1, Condvar::new())));
    check(
        || drop(black_box(pair.1.wait(mutex.lock().unwrap()))),
        || pair.1.notify_one(),
    );
}

#[test]
fn on_a_std_condvar_with_a_timeout() {
    let (mutex, condvar) = (Mutex::new(()), Condvar::new());
    let wait = || {
        drop(black_box(
            condvar.wait_timeout(mutex.lock().unwrap(), 10_000 * HOLD),
        ))
    };
    check(wait, || condvar.notify_all());
}

macro_rules! condvars {
    ($($name:ident: $library:ident,)*) => {$(
        #[test]
        fn $name() {
            let (mutex, condvar) = ($library::Mutex::new(()), $library::Condvar::new());
            let wait = || {
                condvar.wait(&mut mutex.lock());
                black_box(());
            };
            check(wait, || _ = condvar.notify_one());
        }
    )*};
}

condvars! {
    on_our_condvar: spanlock,
    on_a_parking_lot_12_condvar: parking_lot_12,
    on_a_parking_lot_13_condvar: parking_lot_13,
}

#[test]
fn on_a_pthread_condition() {
    let mutex = CMutex::default();
    let condition = crate::locks::CLock(libc::PTHREAD_COND_INITIALIZER.into());
    let (mutex, condition) = (&mutex, &condition);
    let wait = || {
        let _guard = mutex.lock();
        // SAFETY: both are initialized, and this thread holds the mutex.
        let result = unsafe { libc::pthread_cond_wait(condition.0.get(), mutex.0.get()) };
        assert_eq!(result, 0);
    };
    // SAFETY: it is initialized.
    let signal = || _ = unsafe { libc::pthread_cond_signal(condition.0.get()) };
    check(wait, signal);
}

#[test]
fn on_a_channel() {
    let (sender, receiver) = mpsc::channel();
    let receiver = Mutex::new(receiver);
    check(
        || receiver.lock().unwrap().recv().unwrap(),
        || sender.send(()).unwrap(),
    );
}

#[test]
fn on_a_barrier() {
    let barrier = Barrier::new(2);
    check(|| _ = black_box(barrier.wait()), || _ = barrier.wait());
}

#[test]
fn in_a_park() {
    let (parked, woken) = (Mutex::new(None), AtomicBool::new(false));
    let wait = || {
        *parked.lock().unwrap() = Some(thread::current());
        while !woken.swap(false, Relaxed) {
            thread::park();
        }
    };
    check(wait, || {
        woken.store(true, Relaxed);
        parked.lock().unwrap().take().unwrap().unpark();
    });
}

#[test]
fn idle_workers_are_only_in_pprofs_format() {
    #[inline(never)]
    fn exhausted_pool(free: &OnceLock<()>) {
        black_box(free.wait());
    }
    static FREE: OnceLock<()> = OnceLock::new();
    let _turn = turn();
    let mut tokio = tokio::runtime::Builder::new_multi_thread();
    let tokio = tokio.worker_threads(4).enable_time().build().unwrap();
    let rayon = rayon_core::ThreadPoolBuilder::new()
        .num_threads(2)
        .build()
        .unwrap();
    tokio.block_on(tokio.spawn_blocking(|| ())).unwrap();
    tokio.spawn(async { exhausted_pool(&FREE) });
    let loops = [
        "tokio::runtime::scheduler",
        "tokio::runtime::blocking::pool",
        "rayon_core::sleep",
    ];
    let mut waits = profile::snapshot(Kind::Wait);
    crate::eventually(|| {
        let before = profile::snapshot(Kind::Wait);
        thread::sleep(HOLD);
        waits = profile::snapshot(Kind::Wait).since(&before);
        let all = Decoded::of(&waits);
        let is_idle_in = |place| all.cumulative("delay", place) >= HOLD.as_nanos() as i64;
        loops.into_iter().all(is_idle_in) && delay_at(&all, "exhausted_pool") >= HOLD
    });
    FREE.set(()).unwrap();
    drop(rayon);

    let shown = spanlock_profiler::export::symbolize(&waits);
    let mut pprof = Vec::new();
    shown.write_pprof(&mut pprof).unwrap();
    let shown = Decoded::from_gzip(&pprof);
    let in_a_runtime = |it: &&decode::Sample| {
        it.frames
            .iter()
            .any(|name| loops.iter().any(|it| name.contains(it)))
    };
    let leaves = Vec::from_iter(
        shown
            .samples
            .iter()
            .filter(in_a_runtime)
            .map(|it| &it.frames[0]),
    );
    assert!(
        matches!(leaves[..], [leaf] if leaf.ends_with("exhausted_pool")),
        "{leaves:?}"
    );
    let text = waits.to_string();
    assert!(
        text.contains("exhausted_pool") && !text.contains("rayon_core"),
        "{text}"
    );
}
