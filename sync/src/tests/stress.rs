//! Every operation at random, on several threads. ThreadSanitizer watches the unguarded values.

use super::*;
use crate::{
    Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard as Read,
    RwLockUpgradableReadGuard as Upgradable, RwLockWriteGuard as Write, as_recursive,
};
use fastrand::Rng;
use lock_api::RawRwLock as _;

/// Runs `step` many times on each of six threads, in a world where every wait is kept. Checks
/// that both profiles got all of the waiting, and returns the sum of what the steps returned.
fn hammer(step: impl Fn(&mut Rng) -> u64 + Sync) -> u64 {
    let world = World::new(700, 0);
    let run = |seed| {
        world.enter("thread");
        let mut random = Rng::with_seed(seed);
        let steps = (0..3_000).map(|turn| {
            // Recording sets `CONTENDED` so often that it could hide a lost wake-up.
            if seed == 1 && turn % 500 == 0 {
                world.set_recording(turn % 1_000 != 0);
            }
            step(&mut random)
        });
        steps.sum::<u64>()
    };
    let sum = thread::scope(|scope| {
        let threads = [1, 2, 3, 4, 5, 6].map(|seed| scope.spawn(move || run(seed)));
        threads
            .into_iter()
            .map(|thread| thread.join().unwrap())
            .sum()
    });
    // Threads that never met would have recorded nothing.
    assert_eq!(world.block().total() > 0, crate::PROFILED);
    assert_eq!(world.mutex().total(), world.block().total());
    sum
}

/// Lets others run now and then.
fn pause_sometimes(random: &mut Rng) {
    if random.u8(..32) == 0 {
        thread::sleep(Duration::from_micros(20));
    }
}

fn timeout(random: &mut Rng) -> Duration {
    Duration::from_micros(random.u64(..100))
}

/// Two numbers that are equal whenever nobody is writing.
type Pair = (u64, u64);

fn write(pair: &mut Pair, random: &mut Rng) -> u64 {
    pair.0 += 1;
    pause_sometimes(random);
    pair.1 += 1;
    1
}

fn read(pair: &Pair, random: &mut Rng) -> u64 {
    let first = pair.0;
    pause_sometimes(random);
    assert_eq!(first, std::hint::black_box(pair).1);
    0
}

#[test]
fn a_mutex_excludes_and_conserves_delay() {
    let (lock, changed) = (forever(Mutex::new((0, 0))), Condvar::new());
    let writes = hammer(|random| {
        let guard = match random.u8(..4) {
            0 => lock.try_lock(),
            1 => lock.try_lock_for(timeout(random)),
            _ => Some(lock.lock()),
        };
        let Some(mut guard) = guard else { return 0 };
        match random.u8(..16) {
            0 => MutexGuard::bump(&mut guard),
            1 => _ = changed.wait_for(&mut guard, timeout(random)),
            2 => _ = changed.notify_one(),
            3 => _ = changed.notify_all(),
            _ => (),
        }
        write(&mut guard, random);
        if random.u8(..8) == 0 {
            MutexGuard::unlock_fair(guard);
        }
        1
    });
    assert_eq!(*lock.lock(), (writes, writes));
}

fn use_write(guard: Option<Write<'_, Pair>>, random: &mut Rng) -> u64 {
    let Some(mut guard) = guard else { return 0 };
    write(&mut guard, random);
    1 + match random.u8(..8) {
        0 => use_read(Some(Write::downgrade(guard)), random),
        1 => use_upgradable(Some(Write::downgrade_to_upgradable(guard)), random),
        2 => (Write::unlock_fair(guard), 0).1,
        3 => (Write::bump(&mut guard), 0).1,
        _ => 0,
    }
}

fn use_read(guard: Option<Read<'_, Pair>>, random: &mut Rng) -> u64 {
    let Some(mut guard) = guard else { return 0 };
    match random.u8(..8) {
        0 => Read::bump(&mut guard),
        1 => {
            // SAFETY: the raw lock is used only for a hold of its own.
            let again = as_recursive(unsafe { Read::rwlock(&guard).raw() });
            // SAFETY: this releases the hold that it takes.
            unsafe { again.unlock_shared(again.lock_shared()) };
        }
        _ => (),
    }
    read(&guard, random)
}

fn use_upgradable(guard: Option<Upgradable<'_, Pair>>, random: &mut Rng) -> u64 {
    let Some(mut guard) = guard else { return 0 };
    read(&guard, random);
    match random.u8(..7) {
        0 => use_write(Some(Upgradable::upgrade(guard)), random),
        1 => use_write(Upgradable::try_upgrade(guard).ok(), random),
        2 => use_write(
            Upgradable::try_upgrade_for(guard, timeout(random)).ok(),
            random,
        ),
        3 => use_read(Some(Upgradable::downgrade(guard)), random),
        4 => (Upgradable::unlock_fair(guard), 0).1,
        5 => (Upgradable::bump(&mut guard), 0).1,
        _ => 0,
    }
}

#[test]
fn an_rwlock_excludes_and_conserves_delay() {
    let lock = forever(RwLock::new((0, 0)));
    let writes = hammer(|random| match random.u8(..12) {
        0 => use_write(Some(lock.write()), random),
        1 => use_write(lock.try_write(), random),
        2 => use_write(lock.try_write_for(timeout(random)), random),
        3 => use_upgradable(Some(lock.upgradable_read()), random),
        4 => use_upgradable(lock.try_upgradable_read(), random),
        5 => use_upgradable(lock.try_upgradable_read_for(timeout(random)), random),
        6 => use_read(lock.try_read(), random),
        7 => use_read(lock.try_read_for(timeout(random)), random),
        _ => use_read(Some(lock.read()), random),
    });
    assert_eq!(*lock.try_write().unwrap(), (writes, writes));
}
