//! A test's own share of a profile, while other tests run beside it.

use std::hint::black_box;
use std::thread;
use std::time::Duration;

use spanlock::profile::{Kind, Total, snapshot};
use spanlock::{Mutex, RawMutex};

use crate::process::wait_until;

const HOLD: Duration = Duration::from_millis(200);

#[inline(never)]
fn hold_for_the_budget(name: &'static str) {
    let lock = Mutex::from_raw(RawMutex::named(name), ());
    thread::scope(|scope| {
        let guard = lock.lock();
        scope.spawn(|| drop(lock.lock()));
        wait_until(|| snapshot(Kind::Block).for_lock(name).total().time > Duration::ZERO);
        thread::sleep(HOLD);
        drop(guard);
    });
}

#[test]
fn a_lock_has_a_total_and_samples_of_its_own() {
    let before = snapshot(Kind::Mutex);
    for name in ["budget", "budget of another"] {
        hold_for_the_budget(name);
    }
    let all = snapshot(Kind::Mutex).since(&before);
    let (own, both) = (
        all.for_lock("budget"),
        all.for_function("hold_for_the_budget"),
    );
    assert!(own.total().time > HOLD / 4, "{own}");
    assert!(own.total().time + HOLD / 4 < all.total().time, "{all}");
    assert_eq!(
        both.for_lock("budget of another").samples().len(),
        1,
        "{both}"
    );
    assert_eq!(all.for_lock("budge").total(), Total::default());

    let samples = own.samples();
    assert_eq!(
        samples.iter().map(|it| it.total.time).sum::<Duration>(),
        own.total().time
    );
    assert!(
        samples
            .iter()
            .all(|it| it.lock.as_deref() == Some("budget"))
    );
    let held = &own.for_function("hold_for_the_budget").samples()[0];
    assert!(
        held.functions[0].contains("hold_for_the_budget"),
        "{held:?}"
    );
}

#[test]
fn a_function_has_the_bytes_that_it_allocated_and_those_that_it_keeps() {
    #[inline(never)]
    fn allocate_for_the_budget() -> Vec<u8> {
        black_box(Vec::with_capacity(64 << 20))
    }
    let own = || snapshot(Kind::Heap).for_function("allocate_for_the_budget");
    drop(allocate_for_the_budget());
    let kept = allocate_for_the_budget();
    let (before, total) = (own(), own().total());
    assert_eq!(
        (total.count, total.bytes_allocated, total.bytes_in_use),
        (2, 128 << 20, 64 << 20)
    );
    assert_eq!(total.time, Duration::ZERO);
    drop(kept);
    assert_eq!(own().since(&before).total().bytes_in_use, -64 << 20);
}
