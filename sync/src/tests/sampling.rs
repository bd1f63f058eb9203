//! Short waits and short holds, which are right only on average. Each test runs on one thread, with
//! a fixed seed, and so gives the same figures every time.

use super::*;
use crate::accounting::{Account, Hold};
use crate::recorder::{self, HANDOFF};
use crate::{Mutex, MutexGuard};
use spanlock_base::clock::Nanos;
use std::cell::RefCell;
use std::rc::Rc;

#[track_caller]
fn assert_near(found: u64, expected: u64, percent: u64) {
    let error = found.abs_diff(expected);
    assert!(
        error * 100 <= expected * percent,
        "{found} is not within {percent}% of {expected}"
    );
}

/// A hold that the script will end: its guard, its stack and when.
type Pending = Option<(MutexGuard<'static, ()>, &'static str, Nanos)>;

/// Makes this thread wait for itself: while it spins, a script plays the holder.
struct SelfWait {
    world: Arc<World>,
    lock: &'static Mutex<()>,
    pending: Rc<RefCell<Pending>>,
}

impl SelfWait {
    fn new() -> SelfWait {
        let (world, pending) = (World::still(), Rc::<RefCell<Pending>>::default());
        let (clock, hold) = (world.clone(), pending.clone());
        recorder::set_script(move |moment| {
            match hold.borrow_mut().take_if(|hold| hold.2 <= moment) {
                Some((guard, stack, end)) => {
                    clock.advance_to(end);
                    let waiter = recorder::swap_stack(stack);
                    drop(guard);
                    recorder::swap_stack(waiter);
                }
                None => clock.advance_to(moment),
            }
        });
        SelfWait {
            world,
            lock: forever(Mutex::new(())),
            pending,
        }
    }

    fn wait(&self, waiter: &'static str, holder: &'static str, length: u64) {
        let end = Nanos(recorder::now().0 + length);
        self.pending.replace(Some((self.lock.lock(), holder, end)));
        recorder::swap_stack(waiter);
        drop(self.lock.lock());
    }

    /// A wait for a hold so long that the waiter joins the queue.
    fn stall(&self, length: u64) {
        let (world, lock) = (&self.world, self.lock);
        let holder = Actor::start(world, "staller", || lock.lock()).holding();
        let waiter = Actor::start(world, "stalled", || drop(lock.lock()));
        until_parked(lock, 1);
        world.advance(length);
        [holder, waiter].into_iter().for_each(Actor::finish);
    }
}

#[test]
fn three_stalls_and_a_million_tiny_waits_both_have_their_true_weight() {
    let waits = SelfWait::new();
    for round in 0..1_000_000 {
        waits.wait("waiter", "holder", 2 * US);
        if round % 400_000 == 0 {
            waits.stall(40 * MS);
        }
    }
    let (block, mutex) = (waits.world.block(), waits.world.mutex());
    assert_eq!(
        (block.delay("stalled"), block.count("stalled")),
        (120 * MS, 3)
    );
    assert_eq!(
        (mutex.delay("staller"), mutex.count("staller")),
        (120 * MS, 3)
    );
    for (profile, stack) in [(&block, "waiter"), (&mutex, "holder")] {
        assert_near(profile.delay(stack), 2 * SECOND, 2);
        assert_near(profile.count(stack), 1_000_000, 2);
    }
    assert!(mutex.delay(HANDOFF) < 10 * MS, "{mutex:?}");
}

#[test]
fn totals_stay_right_while_the_threshold_changes() {
    let waits = SelfWait::new();
    let mut thresholds = [2 * US, 50 * US, 7 * US, 20 * US, 3 * US]
        .into_iter()
        .cycle();
    for _ in 0..30_000 {
        waits.world.set_threshold(thresholds.next().unwrap());
        waits.wait("brief", "quick", US);
        waits.wait("patient", "slow", 3 * US);
    }
    let (block, mutex) = (waits.world.block(), waits.world.mutex());
    assert_near(block.delay("brief"), 30 * MS, 8);
    assert_near(mutex.delay("quick"), 30 * MS, 8);
    assert_near(block.delay("patient"), 90 * MS, 8);
    assert_near(mutex.delay("slow"), 90 * MS, 8);
}

/// Plays a barger against an account with three waiters. `holds` gives each hold's site, its length
/// and the gap before it. Returns the charges of two sites and of handoff, and the holds timed.
fn barge(holds: impl Iterator<Item = (usize, u64, u64)>) -> ([u64; 3], u64) {
    let mut account = Account::NEW;
    (0..3).for_each(|_| account.join());
    let (mut charges, mut timed, mut now, mut countdown) = ([0; 3], 0, 0, 1);
    for (site, length, gap) in holds {
        now += gap;
        if countdown > 1 {
            (now, countdown) = (now + length, countdown - 1);
            continue;
        }
        account.advance(Nanos(now));
        account.count_skips(countdown);
        account.open(Hold { whole: true });
        now += length;
        account.advance(Nanos(now));
        charges[site] += account.close().delay.0;
        (timed, countdown) = (timed + 1, account.countdown());
    }
    account.advance(Nanos(now));
    account.count_skips(countdown);
    assert_eq!(account.wind_up().delay.0, 0);
    charges[2] = account.take_handoff().delay.0;
    assert_eq!(
        charges.iter().sum::<u64>(),
        3 * now,
        "delay was made or lost"
    );
    (charges, timed)
}

#[test]
fn long_holds_are_all_timed() {
    let (charges, timed) = barge((0..1_000).map(|turn| (turn % 2, 5 * US, US)));
    assert_eq!(
        (charges, timed),
        ([7_500 * US, 7_500 * US, 3_000 * US], 1_000)
    );
}

#[test]
fn few_short_holds_are_timed_and_the_blame_is_still_shared_truly() {
    let mut random = fastrand::Rng::with_seed(1);
    let holds = (0..200_000).map(|turn| (turn % 2, [700, 2_100][turn % 2], random.u64(..1_200)));
    let (charges, timed) = barge(holds);
    assert!(timed < 40_000, "{timed} were timed");
    let total: u64 = charges.iter().sum();
    for (charge, percent) in charges.into_iter().zip([17.5, 52.5, 30.0]) {
        assert!(
            (100.0 * charge as f64 / total as f64 - percent).abs() < 5.0,
            "{charges:?}"
        );
    }
}

#[test]
fn the_hottest_loop_times_almost_no_holds() {
    let (_, timed) = barge((0..1_000_000).map(|_| (0, 4, 3)));
    assert!(timed < 1_000, "{timed} were timed");
}
