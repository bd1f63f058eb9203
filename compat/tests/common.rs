// What both versions promise. Included by main.rs, which says which one `parking_lot` is.

use std::thread;
use std::time::{Duration, Instant};

use parking_lot::*;

const BRIEF: Duration = Duration::from_millis(2);

macro_rules! check_mutex {
    ($test:ident, $mutex:ident, $guard:ident) => {
        #[test]
        fn $test() {
            static COUNT: $mutex<u32> = $mutex::new(0);
            let mut guard = COUNT.lock();
            assert!(COUNT.is_locked() && COUNT.try_lock().is_none());
            assert!(COUNT.try_lock_for(BRIEF).is_none());
            assert!(COUNT.try_lock_until(Instant::now() + BRIEF).is_none());
            thread::scope(|scope| {
                for _ in 0..4 {
                    scope.spawn(|| (0..1000).for_each(|_| *COUNT.lock() += 1));
                }
                while *guard == 0 {
                    $guard::bump(&mut guard);
                    thread::yield_now();
                }
                $guard::unlock_fair(guard);
            });
            assert_eq!(COUNT.try_lock_for(Duration::MAX).as_deref(), Some(&4000));
            assert!(!COUNT.is_locked());
        }
    };
}

check_mutex!(a_mutex_excludes_and_times_out, Mutex, MutexGuard);
check_mutex!(
    a_fair_mutex_excludes_and_times_out,
    FairMutex,
    FairMutexGuard
);

#[test]
fn a_reentrant_mutex_admits_its_holder_only() {
    let lock = ReentrantMutex::new(1);
    let (outer, inner) = (lock.lock(), lock.lock());
    drop(outer);
    thread::scope(|scope| assert!(scope.spawn(|| lock.try_lock().is_none()).join().unwrap()));
    drop(inner);
    assert!(!lock.is_locked());
}

#[test]
fn a_rwlock_moves_between_all_its_modes() {
    type Upgradable<'a> = RwLockUpgradableReadGuard<'a, u32>;
    let lock = RwLock::new(0);
    let (reader, upgradable) = (lock.read(), lock.upgradable_read());
    assert!(lock.is_locked() && !lock.is_locked_exclusive());
    assert!(lock.try_upgradable_read_for(BRIEF).is_none() && lock.try_write_for(BRIEF).is_none());
    let upgradable = Upgradable::try_upgrade(upgradable).unwrap_err();
    let upgradable = Upgradable::try_upgrade_for(upgradable, BRIEF).unwrap_err();
    RwLockReadGuard::unlock_fair(reader);

    let mut writer = Upgradable::upgrade(upgradable);
    *writer = 7;
    RwLockWriteGuard::bump(&mut writer);
    assert!(lock.is_locked_exclusive() && lock.try_read_until(Instant::now() + BRIEF).is_none());

    let upgradable = RwLockWriteGuard::downgrade_to_upgradable(writer);
    assert!(lock.try_read().is_some() && lock.try_upgradable_read().is_none());
    let reader = Upgradable::downgrade(upgradable);
    assert!(lock.try_upgradable_read().is_some() && lock.try_write().is_none());
    drop(reader);
    assert_eq!(*RwLockWriteGuard::downgrade(lock.write()), 7);
    assert!(!lock.is_locked());
}

#[test]
fn a_condvar_wakes_its_waiter_or_times_out() {
    let (ready, changed) = (Mutex::new(false), Condvar::new());
    assert_eq!((changed.notify_one(), changed.notify_all()), (false, 0));
    let mut guard = ready.lock();
    assert!(changed.wait_for(&mut guard, BRIEF).timed_out());
    assert!(changed.wait_until(&mut guard, Instant::now()).timed_out());
    assert!(
        changed
            .wait_while_for(&mut guard, |ready| !*ready, BRIEF)
            .timed_out()
    );
    assert!(ready.is_locked());
    thread::scope(|scope| {
        scope.spawn(|| {
            *ready.lock() = true;
            assert!(changed.notify_one());
        });
        assert!(
            !changed
                .wait_while_for(&mut guard, |ready| !*ready, Duration::MAX)
                .timed_out()
        );
    });
    assert!(*guard);
}

#[test]
fn once_runs_once() {
    let (once, mut runs) = (Once::new(), 0);
    assert_eq!(once.state(), OnceState::New);
    once.call_once(|| runs += 1);
    once.call_once_force(|_| runs += 1);
    assert!(once.state().done() && !once.state().poisoned() && runs == 1);
}

#[cfg(feature = "optional")]
#[test]
fn arc_guards_are_released_on_another_thread() {
    let (mutex, rwlock) = (
        std::sync::Arc::new(Mutex::new(())),
        std::sync::Arc::new(RwLock::new(())),
    );
    for _ in 0..100 {
        let guards: (ArcMutexGuard<_, _>, ArcRwLockReadGuard<_, _>) =
            (mutex.lock_arc(), rwlock.read_arc());
        thread::spawn(move || drop(guards));
        drop(rwlock.write());
    }
    assert!(!mutex.is_locked() && !rwlock.is_locked());
}

#[cfg(feature = "optional")]
const _: () = {
    const fn with_serde<T: serde_core::Serialize + serde_core::de::DeserializeOwned>() {}
    const fn with_owning_ref<T: owning_ref::StableAddress>() {}
    with_serde::<Mutex<u8>>();
    with_owning_ref::<RwLockReadGuard<'_, u8>>();
};
