//! Real stacks in the real profiles. The sums themselves are tested with an injected clock.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::{Duration, Instant};

use pprof::protos::{Message, Profile};
use spanlock::profile::{Kind, snapshot};
use spanlock::tokio::{Mutex, OwnedSemaphorePermit, RwLock, Semaphore};
use tokio::time::{sleep, timeout};

const HOLD: Duration = Duration::from_millis(30);

/// The delay on `lock`'s samples whose leaf is `function`, or a closure or async block in it.
#[track_caller]
fn delay(kind: Kind, lock: &str, function: &str) -> Duration {
    let (snapshot, mut packed) = (snapshot(kind), Vec::new());
    snapshot.write_pprof(&mut packed).unwrap();
    let profile =
        Profile::parse_from_reader(&mut flate2::read::GzDecoder::new(&packed[..])).unwrap();
    let text = |index: i64| &profile.string_table[index as usize];
    let leaf = |id: u64| {
        let location = profile
            .location
            .iter()
            .find(|location| location.id == id)
            .unwrap();
        let mut functions = profile.function.iter();
        text(
            functions
                .find(|function| function.id == location.line[0].function_id)
                .unwrap()
                .name,
        )
    };
    let samples = profile.sample.iter().filter(|sample| {
        sample
            .label
            .iter()
            .any(|label| text(label.key) == "lock" && text(label.str) == lock)
            && leaf(sample.location_id[0])
                .split("::")
                .any(|part| part == function)
    });
    let nanos: i64 = samples.map(|sample| sample.value[1]).sum();
    assert!(nanos > 0, "{function} is no leaf for {lock} in\n{snapshot}");
    Duration::from_nanos(nanos as u64)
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
