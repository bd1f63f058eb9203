//! Who is charged what, with the real locks and a clock that the test moves.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use spanlock_sync::live::{Access, LockState, Who};

use super::recorder::{at, pass, set_recording, take_block, take_mutex};
use super::{Mutex, RwLock, Semaphore, waited_locks};

const HANDOFF: &str = "[handoff]";

/// A future that has been polled once and is waiting.
struct Waiter<F>(Pin<Box<F>>);

fn wait<F: Future>(site: &'static str, future: F) -> Waiter<F> {
    let mut waiter = Waiter(Box::pin(future));
    assert!(
        at(site, || waiter.poll()).is_pending(),
        "{site} did not have to wait"
    );
    waiter
}

impl<F: Future> Waiter<F> {
    fn poll(&mut self) -> Poll<F::Output> {
        self.0
            .as_mut()
            .poll(&mut Context::from_waker(Waker::noop()))
    }

    #[track_caller]
    fn finish(mut self) -> F::Output {
        let Poll::Ready(output) = self.poll() else {
            panic!("still waiting")
        };
        output
    }
}

fn release<G>(site: &'static str, guard: G) {
    at(site, || drop(guard));
}

fn live(name: &str) -> Option<LockState> {
    waited_locks()
        .into_iter()
        .find(|lock| lock.name == Some(name))
}

#[test]
fn one_hold_pays_for_all_its_waiters() {
    let lock = Mutex::new(());
    let holder = lock.try_lock().unwrap();
    let sites = ["a", "b", "c", "d", "e"];
    let waiters = sites.map(|site| wait(site, lock.lock()));
    pass(1000);
    release("holder", holder);
    waiters.into_iter().for_each(|waiter| drop(waiter.finish()));
    assert_eq!(take_mutex(), [("holder", 5000)]);
    assert_eq!(take_block(), sites.map(|site| (site, 1000)));
}

#[test]
fn each_hold_pays_for_those_still_queued() {
    let lock = Mutex::new(());
    let first = lock.try_lock().unwrap();
    let rest = [("b", 5), ("c", 2), ("d", 3), ("e", 4)];
    let rest = rest.map(|(site, hold)| (site, hold, wait(site, lock.lock())));
    pass(1);
    release("a", first);
    for (site, hold, waiter) in rest {
        let guard = waiter.finish();
        pass(hold);
        release(site, guard);
    }
    assert_eq!(take_mutex(), [("a", 4), ("b", 15), ("c", 4), ("d", 3)]);
    assert_eq!(take_block(), [("b", 1), ("c", 6), ("d", 8), ("e", 11)]);
}

#[test]
fn a_slow_wake_up_is_no_holders_fault() {
    let lock = Mutex::new(());
    let holder = lock.try_lock().unwrap();
    let (next, last) = (wait("next", lock.lock()), wait("last", lock.lock()));
    pass(10);
    release("holder", holder);
    pass(300);
    let guard = next.finish();
    pass(1);
    release("next", guard);
    drop(last.finish());
    assert_eq!(take_mutex(), [(HANDOFF, 600), ("holder", 20), ("next", 1)]);
    assert_eq!(take_block(), [("last", 311), ("next", 310)]);
}

#[test]
fn the_last_reader_out_pays_for_the_writer_and_the_readers_behind_it() {
    let lock = RwLock::new(());
    let (slow, quick) = (lock.try_read().unwrap(), lock.try_read().unwrap());
    let (writer, reader) = (wait("writer", lock.write()), wait("reader", lock.read()));
    pass(10);
    release("quick", quick);
    pass(90);
    release("slow", slow);
    let guard = writer.finish();
    pass(3);
    release("writer", guard);
    drop(reader.finish());
    assert_eq!(take_mutex(), [("slow", 200), ("writer", 3)]);
    assert_eq!(take_block(), [("reader", 103), ("writer", 100)]);
}

#[test]
fn a_downgrade_pays_for_the_readers_that_it_admits() {
    let lock = RwLock::new(());
    let writer = lock.try_write().unwrap();
    let readers = [wait("reader", lock.read()), wait("reader", lock.read())];
    pass(7);
    let downgraded = at("downgrade", || writer.downgrade());
    let readers = readers.map(Waiter::finish);
    pass(100);
    drop((readers, downgraded));
    assert_eq!(take_mutex(), [("downgrade", 14)]);
}

#[test]
fn a_cancelled_wait_is_counted_and_blamed_on_the_holder() {
    let lock = Mutex::new(());
    let holder = lock.try_lock().unwrap();
    let waiter = wait("impatient", lock.lock());
    pass(40);
    drop(waiter);
    assert_eq!(take_block(), [("impatient", 40)]);
    pass(60);
    release("holder", holder);
    release("later", lock.try_lock().unwrap());
    assert_eq!(take_mutex(), [("holder", 40)]);
}

#[test]
fn a_writer_that_gives_up_blames_the_reader_that_stopped_it() {
    let lock = RwLock::new(());
    let slow = lock.try_read().unwrap();
    let (writer, reader) = (wait("writer", lock.write()), wait("reader", lock.read()));
    pass(50);
    drop(writer);
    release("reader", reader.finish());
    let overlapping = lock.try_read().unwrap();
    release("slow", slow);
    release("overlapping", overlapping);
    assert_eq!(take_mutex(), [("slow", 100)]);
    assert_eq!(take_block(), [("reader", 50), ("writer", 50)]);
}

#[test]
fn a_waiter_that_gives_up_some_permits_blames_a_holder_and_not_whom_it_lets_in() {
    let semaphore = Semaphore::new(3);
    let slow = semaphore.try_acquire().unwrap();
    let lasting = semaphore.try_acquire().unwrap();
    let many = wait("many", semaphore.acquire_many(2));
    let one = wait("one", semaphore.acquire());
    pass(50);
    drop(many);
    release("one", one.finish());
    release("slow", slow);
    release("lasting", lasting);
    assert_eq!(take_mutex(), [("slow", 100)]);
    assert_eq!(take_block(), [("many", 50), ("one", 50)]);
}

#[test]
fn a_lock_granted_to_an_unpolled_future_shows_so_until_it_is_dropped() {
    let lock = Mutex::named("unpolled", ());
    let holder = lock.try_lock().unwrap();
    let (line, forgotten) = (line!(), wait("forgotten", lock.lock()));
    let stuck = wait("stuck", lock.lock());
    pass(1);
    release("holder", holder);
    pass(500);

    let state = live("unpolled").unwrap();
    let ([holder], [waiter]) = (&state.holders[..], &state.waiters[..]) else {
        panic!("{state:?}")
    };
    assert!(holder.unpolled && !waiter.unpolled);
    assert_eq!(holder.location.unwrap().line(), line);
    assert_eq!(holder.waited, Some(Duration::from_nanos(500)));
    assert_eq!(waiter.waited, Some(Duration::from_nanos(501)));

    drop(forgotten);
    drop(stuck.finish());
    assert!(live("unpolled").is_none());
    assert_eq!(take_mutex(), [(HANDOFF, 1000), ("holder", 2)]);
    assert_eq!(take_block(), [("forgotten", 501), ("stuck", 501)]);
}

#[test]
fn the_live_view_lists_every_reader_with_its_line() {
    let lock = RwLock::named("readers", ());
    let (line, read) = (line!(), |_| lock.try_read().unwrap());
    let mut readers = Vec::from_iter((0..1000).map(read));
    assert!(live("readers").is_none(), "nobody waits");
    readers.truncate(700);
    let _writer = wait("writer", lock.write());
    let state = live("readers").unwrap();
    assert_eq!((state.kind, state.holders.len()), ("tokio::RwLock", 700));
    for holder in state.holders {
        assert_eq!(
            (holder.access, holder.location.unwrap().line()),
            (Access::Shared, line)
        );
    }
    assert_eq!(state.waiters[0].access, Access::Exclusive);
}

#[test]
fn the_live_view_follows_permits_through_split_merge_and_forget() {
    let semaphore = Semaphore::named("permits", 10);
    let mut all = semaphore.try_acquire_many(10).unwrap();
    let _waiter = wait("waiter", semaphore.acquire_many(10));
    let held = || {
        let holders = live("permits").unwrap().holders;
        holders
            .iter()
            .map(|holder| holder.access)
            .collect::<Vec<_>>()
    };
    let part = all.split(3).unwrap();
    assert_eq!(held(), [Access::Permits(7), Access::Permits(3)]);
    let mut empty = all.split(0).unwrap();
    empty.merge(part);
    all.forget();
    assert_eq!(held(), [Access::Permits(3)]);
}

#[tokio::test]
async fn the_live_view_names_the_task_even_if_it_yields_with_the_lock() {
    let task = tokio::spawn(async {
        let lock = Mutex::named("yielded", ());
        while tokio::task::coop::has_budget_remaining() {
            tokio::task::coop::consume_budget().await;
        }
        let yielded = wait("yielded", lock.lock());
        let _waiter = wait("waiter", lock.lock());
        let before = live("yielded").unwrap().holders.remove(0);
        tokio::task::yield_now().await;
        let _guard = yielded.finish();
        (before, live("yielded").unwrap().holders.remove(0))
    });
    let id = Some(task.id().to_string());
    let (before, after) = task.await.unwrap();
    assert!(before.unpolled && !after.unpolled);
    assert_eq!(after.who, Who::Task(id));
}

#[test]
fn the_live_view_survives_a_leaked_future_whose_lock_moved() {
    let lock = Mutex::named("leaked", ());
    std::mem::forget((lock.try_lock().unwrap(), wait("leaked", lock.lock())));
    let moved = Box::new(lock);
    assert_eq!(live("leaked").unwrap().waiters.len(), 1);
    drop(moved);
    assert!(live("leaked").is_none());
}

#[test]
fn waiting_for_a_signal_is_in_neither_profile() {
    let semaphore = Semaphore::new(0);
    let [signalled, cancelled, closed] =
        ["signalled", "cancelled", "closed"].map(|site| wait(site, semaphore.acquire()));
    pass(100);
    semaphore.add_permits(1);
    pass(10);
    signalled.finish().unwrap().forget();
    drop(cancelled);
    pass(1);
    semaphore.close();
    assert!(closed.finish().is_err());
    drop(semaphore);
    assert_eq!(take_mutex(), []);
    assert_eq!(take_block(), []);
}

#[test]
fn idle_workers_are_not_charged_for_permits_that_are_forgotten() {
    let jobs = Semaphore::named("jobs", 0);
    let mut workers =
        std::collections::VecDeque::from([(); 3].map(|()| wait("idle", jobs.acquire())));
    for _ in 0..10 {
        pass(1000);
        assert!(
            live("jobs")
                .unwrap()
                .waiters
                .iter()
                .all(|waiter| waiter.waited.is_none())
        );
        jobs.add_permits(1);
        pass(10);
        let permit = workers.pop_front().unwrap().finish().unwrap();
        pass(5);
        assert_eq!(
            live("jobs").unwrap().waiters[0].waited,
            Some(Duration::from_nanos(5))
        );
        permit.forget();
        workers.push_back(wait("idle", jobs.acquire()));
    }
    drop(workers);
    drop(jobs);
    assert_eq!((take_mutex(), take_block()), (vec![], vec![]));
}

#[test]
fn a_wait_stops_counting_when_the_last_permit_is_forgotten_and_resumes_with_a_holder() {
    let semaphore = Semaphore::new(1);
    let permit = semaphore.try_acquire().unwrap();
    let [first, second] = ["first", "second"].map(|site| wait(site, semaphore.acquire()));
    pass(7);
    permit.forget();
    pass(1000);
    let late = wait("late", semaphore.acquire());
    pass(1000);
    semaphore.add_permits(1);
    let permit = first.finish();
    pass(20);
    release("holder", permit);
    second.finish().unwrap().forget();
    pass(1000);
    drop(late);
    assert_eq!(take_mutex(), [("holder", 40)]);
    assert_eq!(take_block(), [("first", 7), ("late", 20), ("second", 27)]);
}

#[test]
fn a_write_costs_no_more_after_a_burst_of_readers() {
    use super::tracker::holders::SEARCHED;
    let lock = RwLock::new(());
    drop(Vec::from_iter(
        (0..50_000).map(|_| lock.try_read().unwrap()),
    ));
    let take_turns = || {
        let readers = [(); 2].map(|()| lock.try_read().unwrap());
        drop(wait("impatient", lock.write()));
        let writers = [(); 3].map(|()| wait("writer", lock.write()));
        drop(readers);
        for writer in writers {
            pass(1);
            drop(writer.finish());
        }
    };
    take_turns();
    SEARCHED.set(0);
    take_turns();
    assert!(SEARCHED.get() < 1_000, "{}", SEARCHED.get());
}

#[test]
fn a_new_permits_first_holder_pays_only_for_its_own_hold() {
    let semaphore = Semaphore::new(0);
    let (first, second) = (
        wait("first", semaphore.acquire()),
        wait("second", semaphore.acquire()),
    );
    pass(1000);
    semaphore.add_permits(1);
    let permit = first.finish();
    pass(5);
    release("first", permit);
    drop(second.finish());
    assert_eq!(take_mutex(), [("first", 5)]);
    assert_eq!(take_block(), [("second", 5)]);
}

#[test]
fn adding_a_permit_excuses_the_holder_for_one_waiter_only() {
    let semaphore = Semaphore::new(1);
    let holder = semaphore.try_acquire().unwrap();
    let (lucky, other) = (
        wait("lucky", semaphore.acquire()),
        wait("other", semaphore.acquire()),
    );
    pass(90);
    semaphore.add_permits(1);
    let _lucky = lucky.finish();
    pass(10);
    release("holder", holder);
    drop(other.finish());
    assert_eq!(take_mutex(), [("holder", 100)]);
}

#[test]
fn a_wait_begun_while_recording_is_off_is_in_neither_profile() {
    let lock = Mutex::new(());
    let holder = lock.try_lock().unwrap();
    set_recording(false);
    let unseen = wait("unseen", lock.lock());
    pass(100);
    set_recording(true);
    let seen = wait("seen", lock.lock());
    pass(10);
    release("holder", holder);
    drop(unseen.finish());
    drop(seen.finish());
    assert_eq!(take_mutex(), [("holder", 10)]);
    assert_eq!(take_block(), [("seen", 10)]);
}

#[test]
fn both_profiles_hold_every_nanosecond_whatever_happens() {
    type Acquiring<'a> = Pin<Box<dyn Future<Output = Box<dyn Send + 'a>> + 'a>>;
    let total = |sites: Vec<(_, u64)>| sites.iter().map(|site| site.1).sum::<u64>();
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let (lock, semaphore) = (&RwLock::with_max_readers((), 3), &Semaphore::new(4));
        let (mut waiters, mut guards) = (Vec::<Waiter<Acquiring>>::new(), Vec::new());
        let mut waited = 0;
        for _ in 0..200 {
            let step = random.u64(0..50);
            pass(step);
            waited += step * waiters.len() as u64;
            let mut chosen = random.usize(0..waiters.len().max(1));
            let action = random.u8(0..10);
            if action < 3 {
                let permits = random.u32(1..=4);
                let future: Acquiring = match action {
                    0 => Box::pin(async { Box::new(lock.read().await) as _ }),
                    1 => Box::pin(async { Box::new(lock.write().await) as _ }),
                    _ => Box::pin(
                        async move { Box::new(semaphore.acquire_many(permits).await) as _ },
                    ),
                };
                chosen = waiters.len();
                waiters.push(Waiter(Box::pin(future)));
            }
            match action {
                0..7 if !waiters.is_empty() => {
                    if let Poll::Ready(guard) = waiters[chosen].poll() {
                        guards.push(guard);
                        waiters.swap_remove(chosen);
                    }
                }
                7 if !waiters.is_empty() => drop(waiters.swap_remove(chosen)),
                _ if !guards.is_empty() => drop(guards.swap_remove(random.usize(0..guards.len()))),
                _ => {}
            }
        }
        drop((waiters, guards));
        assert_eq!(
            (total(take_block()), total(take_mutex())),
            (waited, waited),
            "seed {seed}"
        );
    }
}
