use super::*;
use crate::inner::{InnerLock, LockClass};

static BIN: LockClass = LockClass {
    name: "bin",
    rank: 1,
    global: false,
};
static PAGES: LockClass = LockClass {
    name: "pages",
    rank: 200,
    global: false,
};

/// Holds `lock` for a millisecond while another thread waits.
fn keep_waiting(world: &Arc<World>, lock: &'static InnerLock<()>) {
    let guard = lock.lock(&PAGES);
    let waiter = Actor::start(world, "waiter", || drop(lock.lock(&PAGES)));
    until_parked(lock, 1);
    world.advance(MS);
    drop(guard);
    waiter.finish();
}

#[test]
#[cfg(feature = "profile")]
fn contention_is_reported_only_once_the_last_inner_lock_is_released() {
    let (world, outer) = (World::still(), InnerLock::new(()));
    let guard = outer.lock(&BIN);
    keep_waiting(&world, forever(InnerLock::new(())));
    assert_eq!(world.block().delays(), [("waiter", MS)]);
    assert_eq!(world.mutex().total(), 0);
    drop(guard);
    assert_eq!(world.mutex().delays(), [("test", MS)]);
    assert_eq!(
        [world.mutex().labels(), world.block().labels()],
        [[Some("pages")]; 2]
    );
}

#[test]
#[cfg(feature = "profile")]
fn samples_that_do_not_fit_are_lost_but_still_counted() {
    let (world, outer) = (World::still(), InnerLock::new(()));
    let guard = outer.lock(&BIN);
    (0..10).for_each(|_| keep_waiting(&world, forever(InnerLock::new(()))));
    drop(guard);
    assert_eq!(
        world.mutex().delays(),
        [(crate::recorder::LOST, 4 * MS), ("test", 6 * MS)]
    );
}

#[test]
fn zeroed_memory_is_an_unlocked_lock() {
    // SAFETY: this is the promise under test.
    let lock: InnerLock<u32> = unsafe { std::mem::zeroed() };
    let guard = lock.try_lock(&BIN).unwrap();
    assert!(lock.try_lock(&BIN).is_none());
    assert_eq!((*guard, size_of::<InnerLock<()>>()), (0, 8));
}

#[test]
#[cfg(debug_assertions)]
fn taking_locks_out_of_rank_aborts() {
    const NAME: &str = "tests::inner::taking_locks_out_of_rank_aborts";
    if std::env::var_os("OUT_OF_RANK").is_some() {
        let (bin, pages) = (InnerLock::new(()), InnerLock::new(()));
        let _guards = (pages.lock(&PAGES), bin.lock(&BIN));
        return;
    }
    let mut child = std::process::Command::new(std::env::current_exe().unwrap());
    let output = child
        .args(["--exact", NAME])
        .env("OUT_OF_RANK", "1")
        .output()
        .unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("lock `bin` taken out of order"));
}
