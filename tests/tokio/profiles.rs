//! Real stacks in the real profiles. The sums themselves are tested with an injected clock.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, Instant};

use spanlock::profile::{Kind, snapshot};
use spanlock::tokio::{Mutex, OwnedSemaphorePermit, RwLock, Semaphore};
use tokio::time::{sleep, timeout};

use crate::decode::{Decoded, Sample};

const HOLD: Duration = Duration::from_millis(30);

/// The delay on `lock`'s samples whose leaf is `function`, or a closure or async block in it.
#[track_caller]
fn delay(kind: Kind, lock: &str, function: &str) -> Duration {
    let snapshot = snapshot(kind);
    let is_leaf = |sample: &&Sample| sample.frames[0].split("::").any(|part| part == function);
    let delay: Duration = Decoded::of(&snapshot)
        .of_lock(lock)
        .filter(is_leaf)
        .map(Sample::delay)
        .sum();
    assert!(
        !delay.is_zero(),
        "{function} is no leaf for {lock} in\n{snapshot}"
    );
    delay
}

/// Polls `future` once, which must leave it waiting.
async fn start(mut future: Pin<&mut impl Future>) {
    assert!(
        poll_fn(|context| Poll::Ready(future.as_mut().poll(context)))
            .await
            .is_pending()
    );
}

#[tokio::test]
async fn a_guard_held_across_an_await_blames_the_function_that_holds_it() {
    static LOCK: Mutex<u8> = Mutex::named("across await", 0);

    async fn hold_while_sleeping() {
        let _guard = LOCK.lock().await;
        tokio::task::yield_now().await;
        sleep(HOLD).await;
    }

    async fn wait_for_it() {
        *LOCK.lock().await += 1;
    }

    let began = Instant::now();
    tokio::join!(biased; hold_while_sleeping(), wait_for_it(), wait_for_it());
    let possible = 2 * HOLD..=2 * began.elapsed();
    assert!(possible.contains(&delay(Kind::Mutex, "across await", "hold_while_sleeping")));
    assert!(possible.contains(&delay(Kind::Block, "across await", "wait_for_it")));
}

#[tokio::test]
async fn a_timeout_is_counted_and_leaves_the_lock_working() {
    static LOCK: RwLock<()> = RwLock::named("timeout", ());

    async fn give_up() {
        let mut write = pin!(async { LOCK.write().await });
        start(write.as_mut()).await;
        assert!(timeout(HOLD, write).await.is_err());
    }

    async fn read_for_too_long() {
        let _guard = LOCK.read().await;
        give_up().await;
    }

    read_for_too_long().await;
    assert!(LOCK.try_write().is_ok());
    assert!(delay(Kind::Block, "timeout", "give_up") >= HOLD);
    assert!(delay(Kind::Mutex, "timeout", "read_for_too_long") >= HOLD);
}

#[tokio::test]
async fn a_wait_is_counted_while_it_lasts_and_may_end_on_other_threads() {
    #[inline(never)]
    fn give_back(_permit: OwnedSemaphorePermit) {}

    async fn queue_up(semaphore: std::sync::Arc<Semaphore>) -> bool {
        semaphore.acquire().await.is_ok()
    }

    let semaphore = std::sync::Arc::new(Semaphore::named("moving", 1));
    let permit = semaphore.clone().acquire_owned().await.unwrap();
    let mut waiter = Box::pin(queue_up(semaphore));
    start(waiter.as_mut()).await;
    sleep(HOLD).await;
    let so_far = delay(Kind::Block, "moving", "queue_up");
    assert!(so_far >= HOLD);

    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .build()
        .unwrap();
    let waiter = runtime.spawn(waiter);
    std::thread::spawn(|| give_back(permit)).join().unwrap();
    assert!(waiter.await.unwrap());
    runtime.shutdown_background();
    let blamed = delay(Kind::Mutex, "moving", "give_back");
    assert!((so_far..=delay(Kind::Block, "moving", "queue_up")).contains(&blamed));
}
