//! Locks inside real crates reach the profiles. Cargo only warns about an unused patch.

use std::sync::mpsc::{Sender, channel};
use std::thread;
use std::time::{Duration, Instant};

use prometheus::core::{Collector, Desc};
use prometheus::proto::MetricFamily;
use prometheus::{IntCounter, Registry};
use spanlock::profile::{Kind, snapshot};

/// Has `hold` keep a lock while `wait` asks for it, until the profiles name both functions.
/// `hold` sends once it has the lock, and then calls [`linger`].
fn contend_until_seen(
    holder: &str,
    hold: impl Fn(Sender<()>) + Sync,
    waiter: &str,
    wait: impl Fn(),
) {
    let deadline = Instant::now() + Duration::from_secs(120);
    loop {
        let (locked, has_locked) = channel();
        thread::scope(|scope| {
            scope.spawn(|| hold(locked));
            has_locked.recv().unwrap();
            wait();
        });
        let [mutex, block] = [Kind::Mutex, Kind::Block].map(|kind| snapshot(kind).to_string());
        if mutex.contains(holder) && block.contains(waiter) {
            return;
        }
        assert!(
            Instant::now() < deadline,
            "no {holder} in\n{mutex}\nor no {waiter} in\n{block}"
        );
    }
}

fn linger(locked: &Sender<()>) {
    locked.send(()).unwrap();
    thread::sleep(Duration::from_millis(100));
}

#[test]
fn tokios_locks_on_0_13_are_profiled() {
    let (sender, receiver) = tokio::sync::watch::channel(());
    contend_until_seen(
        "tokio::sync::watch::Sender<T>::send_if_modified",
        |locked| sender.send_modify(|()| linger(&locked)),
        "tokio::sync::watch::Receiver<T>::borrow",
        || drop(receiver.borrow()),
    );
}

#[test]
fn prometheuss_locks_on_0_12_are_profiled() {
    struct Slow(IntCounter, Sender<()>);

    impl Collector for Slow {
        fn desc(&self) -> Vec<&Desc> {
            self.0.desc()
        }

        fn collect(&self) -> Vec<MetricFamily> {
            linger(&self.1);
            self.0.collect()
        }
    }

    let counter = |name| IntCounter::new(name, "help").unwrap();
    let registry = Registry::new();
    contend_until_seen(
        "prometheus::registry::Registry::gather",
        |locked| {
            registry
                .register(Box::new(Slow(counter("slow"), locked)))
                .unwrap();
            registry.gather();
        },
        "prometheus::registry::Registry::unregister",
        || registry.unregister(Box::new(counter("slow"))).unwrap(),
    );
}

#[test]
fn tokios_runtime_works_on_the_stand_in() {
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(4).enable_time().build().unwrap();
    let total: u64 = runtime.block_on(async {
        let tasks = (0..500).map(|number| async move {
            tokio::time::sleep(Duration::from_millis(number % 5)).await;
            tokio::task::spawn_blocking(move || number).await.unwrap()
        });
        tokio::task::JoinSet::from_iter(tasks)
            .join_all()
            .await
            .into_iter()
            .sum()
    });
    assert_eq!(total, 499 * 500 / 2);
}
