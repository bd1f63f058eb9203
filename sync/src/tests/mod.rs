//! The real locks on real threads, with the clock and the profiles of `recorder`.

#[cfg(feature = "profile")]
mod accounting;
mod behaviour;
mod fairness;
mod inner;
#[cfg(feature = "profile")]
mod live;
mod poison;
#[cfg(feature = "profile")]
mod sampling;
mod stress;
#[cfg(not(feature = "profile"))]
mod unprofiled;

use crate::queue::for_each_waiter;
use crate::recorder::World;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

const US: u64 = 1_000;
const MS: u64 = 1_000_000;
const SECOND: u64 = 1_000_000_000;

/// Real time that no machine is slow enough to use up.
const AGES: Duration = Duration::from_secs(300);

#[track_caller]
fn eventually(condition: impl Fn() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < AGES, "it never happened");
        thread::sleep(Duration::from_micros(200));
    }
}

/// Waits until exactly `count` threads are queued on `lock`, all parked.
#[track_caller]
fn until_parked<T>(lock: &T, count: usize) {
    let start = std::ptr::from_ref(lock).addr();
    let within = start..start + size_of::<T>();
    eventually(|| {
        let (mut parked, mut queued) = (0, 0);
        for_each_waiter(|waiter| {
            let awaited = waiter.lock_wait().map(|(address, ..)| address);
            if within.contains(&awaited.unwrap_or(waiter.address)) {
                parked += usize::from(waiter.postponed.get().is_some() || waiter.is_parked());
                queued += 1;
            }
        });
        (parked, queued) == (count, count)
    });
}

/// A thread that takes a guard, and keeps it until it is told to let go.
struct Actor {
    holding: mpsc::Receiver<()>,
    release: mpsc::Sender<()>,
    thread: thread::JoinHandle<()>,
}

impl Actor {
    /// `name` is the thread's name and its stack.
    fn start<G>(
        world: &Arc<World>,
        name: &'static str,
        take: impl FnOnce() -> G + Send + 'static,
    ) -> Actor {
        let ((taken, holding), (release, released)) = (mpsc::channel(), mpsc::channel());
        let world = world.clone();
        let act = move || {
            world.enter(name);
            let _guard = take();
            let _ = taken.send(());
            let _ = released.recv();
        };
        let thread = thread::Builder::new()
            .name(name.to_owned())
            .spawn(act)
            .unwrap();
        Actor {
            holding,
            release,
            thread,
        }
    }

    #[track_caller]
    fn holding(self) -> Actor {
        self.holding
            .recv_timeout(AGES)
            .expect("it never got the lock");
        self
    }

    /// Has it drop the guard, as soon as it has one, and exit.
    fn finish(self) {
        drop(self.release);
        self.thread.join().unwrap();
    }
}

/// A lock at an address that no other test will ever use.
fn forever<T>(lock: T) -> &'static T {
    Box::leak(Box::new(lock))
}
