//! Who is charged for a wait.

use std::hint::black_box;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use crate::decode::{self, Decoded, Sample};
use crate::locks::{CMutex, for_each_lock, leaf};
use crate::{HOLD, Kind, asleep_in, child, delay_at, profiles_of, turn};

const WAITERS: u32 = 3;

macro_rules! tests {
    ($label:literal, $type:ty, |$lock:ident| $hold:expr, $wait:expr) => {
        #[inline(never)]
        fn holder($lock: &$type, meanwhile: &mut dyn FnMut()) {
            let guard = $hold;
            meanwhile();
            drop(guard);
            std::hint::black_box(());
        }

        #[inline(never)]
        fn waiter($lock: &$type) {
            drop($wait);
            std::hint::black_box(());
        }

        #[test]
        fn the_holder_is_charged_for_all_its_waiters() {
            super::check::<$type>($label, holder, waiter);
        }
    };
}

for_each_lock!(tests);

fn delay(profile: &Decoded, label: &str, function: &str) -> Duration {
    let samples = profile.of_lock(label);
    let samples = samples.filter(|sample| leaf(sample).ends_with(function));
    samples.map(Sample::delay).sum()
}

fn check<L: Default + Sync>(label: &str, holder: fn(&L, &mut dyn FnMut()), waiter: fn(&L)) {
    let (_turn, lock) = (turn(), L::default());
    let mut elapsed = Duration::ZERO;
    let [mutex, block, wait] = profiles_of(|| {
        let start = Instant::now();
        thread::scope(|scope| {
            holder(&lock, &mut || {
                (0..WAITERS).for_each(|_| _ = asleep_in(scope, || waiter(&lock)));
                thread::sleep(HOLD);
            });
        });
        elapsed = start.elapsed();
    });
    let (held, waited) = (
        delay(&mutex, label, "::holder"),
        delay(&block, label, "::waiter"),
    );
    assert!(held >= WAITERS * HOLD, "{held:?} in {:#?}", mutex.samples);
    assert!(
        waited >= WAITERS * HOLD,
        "{waited:?} in {:#?}",
        block.samples
    );
    // Yields are sampled, so each may stand for a little more than it took.
    let most = WAITERS * (elapsed + Duration::from_millis(1));
    let [all_held, all_waited] = [&mutex, &block].map(|it| delay_at(it, ""));
    assert!(all_waited <= most, "{all_waited:?} in {elapsed:?}");
    assert!(
        all_held.abs_diff(all_waited) < Duration::from_millis(1),
        "{all_held:?}, {all_waited:?}"
    );
    assert!(!wait.samples.iter().any(|sample| sample.has("::waiter")));
    assert!(mutex.comments().contains("not seen: spin locks"));
}

/// One thread waits for `lock` while the caller holds it for [`HOLD`].
#[inline(never)]
fn contend(lock: &Mutex<()>) {
    thread::scope(|scope| {
        let guard = lock.lock();
        asleep_in(scope, || drop(lock.lock()));
        thread::sleep(HOLD);
        drop(guard);
    });
}

#[test]
fn stdout_has_a_lock_too() {
    #[inline(never)]
    fn print_nothing() {
        drop(black_box(std::io::stdout().lock()));
    }
    let _turn = turn();
    let [_, block, _] = profiles_of(|| {
        thread::scope(|scope| {
            let _guard = std::io::stdout().lock();
            asleep_in(scope, print_nothing);
            thread::sleep(HOLD);
        });
    });
    assert!(delay(&block, "std::sync::Mutex", "print_nothing") >= HOLD);
}

#[test]
fn a_holder_that_ends_in_its_unlock_is_still_the_leaf() {
    #[inline(never)]
    fn ends_in_unlock(lock: &parking_lot_12::Mutex<()>, meanwhile: &mut dyn FnMut()) {
        let _guard = lock.lock();
        black_box(meanwhile)();
    }
    let (_turn, lock) = (turn(), parking_lot_12::Mutex::new(()));
    let [mutex, ..] = profiles_of(|| {
        thread::scope(|scope| {
            ends_in_unlock(&lock, &mut || {
                asleep_in(scope, || drop(lock.lock()));
                thread::sleep(HOLD);
            });
            black_box(());
        });
    });
    assert!(
        delay_at(&mutex, "ends_in_unlock") >= HOLD,
        "{:#?}",
        mutex.samples
    );
}

/// The lock's byte is then the same after the unlock as before, and its word could be a `Condvar`'s pointer.
#[test]
fn a_fair_unlock_beside_other_data_is_charged() {
    #[repr(C, align(8))]
    struct Packed(parking_lot_12::Mutex<()>, [u8; 7]);
    impl Default for Packed {
        fn default() -> Self {
            Packed(Default::default(), [1, 2, 3, 4, 5, 0, 0])
        }
    }
    #[inline(never)]
    fn holder(lock: &Packed, meanwhile: &mut dyn FnMut()) {
        let guard = lock.0.lock();
        meanwhile();
        parking_lot_12::MutexGuard::unlock_fair(guard);
        black_box(lock.1);
    }
    #[inline(never)]
    fn waiter(lock: &Packed) {
        drop(lock.0.lock());
        black_box(());
    }
    check("parking_lot::Mutex", holder, waiter);
}

#[test]
fn a_wait_that_gives_up_is_in_both_profiles() {
    let (_turn, lock) = (turn(), parking_lot_12::RwLock::new(()));
    // The deadline also runs while the waiter is descheduled between its system calls, which is not
    // seen. A wrong account fails every round.
    let mut rounds = std::iter::repeat_with(|| {
        let [mutex, block, _] = profiles_of(|| {
            let _guard = lock.write();
            let give_up = || assert!(lock.try_write_for(10 * HOLD).is_none());
            thread::scope(|scope| _ = scope.spawn(give_up));
        });
        // On a busy host, the yields before the sleep may have taken most of the time.
        let unheld = delay_at(&mutex, "[timed out]") + delay_at(&mutex, "[spinning]");
        let blocked = delay(&block, "parking_lot::RwLock", "");
        println!("{unheld:?} in mutex, {blocked:?} in block");
        unheld.min(blocked)
    })
    .take(3);
    assert!(rounds.any(|counted| counted >= 9 * HOLD));
}

#[test]
fn a_hold_that_ends_in_a_condition_wait_is_charged() {
    #[inline(never)]
    fn waits_for_a_moment(mutex: &CMutex) {
        let mut condition = libc::PTHREAD_COND_INITIALIZER;
        let past = libc::timespec::default();
        // SAFETY: this thread holds the mutex.
        let result = unsafe { libc::pthread_cond_timedwait(&mut condition, mutex.0.get(), &past) };
        assert_eq!(result, libc::ETIMEDOUT);
    }
    let (_turn, lock) = (turn(), CMutex::default());
    let [mutex, ..] = profiles_of(|| {
        thread::scope(|scope| {
            let _guard = lock.lock();
            asleep_in(scope, || drop(lock.lock()));
            thread::sleep(HOLD);
            waits_for_a_moment(&lock);
        });
    });
    assert!(delay(&mutex, "pthread_mutex", "waits_for_a_moment") >= HOLD);
}

#[test]
fn the_settings_turn_it_off_and_on() {
    let _turn = turn();
    for set in [
        spanlock::settings::set_all_locks,
        spanlock::settings::set_lock_profile,
    ] {
        set(false);
        let off = profiles_of(|| contend(&Mutex::new(())));
        set(true);
        let on = profiles_of(|| contend(&Mutex::new(())));
        for (off, on) in off.iter().zip(&on).take(2) {
            assert_eq!(delay_at(off, ""), Duration::ZERO);
            assert!(delay(on, "std::sync::Mutex", "") >= HOLD);
        }
    }
}

#[test]
fn a_forked_child_has_none_of_its_parents_waiters() {
    let _turn = turn();
    crate::isolation::isolated(|| {
        let lock = CMutex::default();
        thread::scope(|scope| {
            let mut guard = Some(lock.lock());
            asleep_in(scope, || drop(lock.lock()));
            child::in_a_child(|| {
                assert_eq!(spanlock::live_locks().longest_wait(), Duration::ZERO);
                let unlock = decode::during(Kind::Mutex, || drop(guard.take()));
                assert_eq!(delay_at(&unlock, ""), Duration::ZERO);
                let own = decode::during(Kind::Mutex, || contend(&Mutex::new(())));
                assert!(delay(&own, "std::sync::Mutex", "") >= HOLD);
            });
        });
    });
}
