//! The patterns of contention that the profiles are tried on.

use super::truth::Call;
use crate::contenders::{Mutex, RwLock};
use std::sync::{Arc, Barrier};
use std::thread;
use std::time::{Duration, Instant};

/// The functions that take locks.
pub const SITES: [&str; 7] = [
    "lock_long",
    "lock_short",
    "read_long",
    "read_short",
    "write",
    "hold_across_await",
    "hold_briefly",
];

/// A way to pass time.
#[derive(Clone, Copy)]
enum Pass {
    /// Nanoseconds on the CPU.
    Busy(u64),
    /// Nanoseconds off it.
    Asleep(u64),
}

use Pass::{Asleep, Busy};

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

impl Pass {
    /// Returns the time at the end.
    fn since(self, start: Instant) -> Instant {
        match self {
            Busy(0) => start,
            Busy(nanos) => loop {
                let now = Instant::now();
                if now - start >= Duration::from_nanos(nanos) {
                    return now;
                }
            },
            Asleep(nanos) => {
                thread::sleep(Duration::from_nanos(nanos));
                Instant::now()
            }
        }
    }
}

#[derive(Default)]
struct Locks<M, R> {
    mutex: M,
    rwlock: R,
}

macro_rules! site {
    ($name:ident, $lock:ident.$method:ident) => {
        #[inline(never)]
        fn $name<M: Mutex, R: RwLock>(locks: &Locks<M, R>, hold: Pass) -> Call {
            let asked = Instant::now();
            let _guard = locks.$lock.$method();
            let got = Instant::now();
            Call {
                site: stringify!($name),
                asked,
                got,
                done: hold.since(got),
            }
        }
    };
}

site!(lock_long, mutex.lock);
site!(lock_short, mutex.lock);
site!(read_long, rwlock.read);
site!(read_short, rwlock.read);
site!(write, rwlock.write);

/// How many threads, their site, how they hold the lock, and what they do between holds.
type Crew<L> = (usize, fn(&L, Pass) -> Call, Pass, Pass);

pub fn run<M: Mutex, R: RwLock>(scenario: &str, length: Duration) -> Option<Vec<Call>> {
    let crews: &[Crew<Locks<M, R>>] = match scenario {
        "mixed" => &[
            (2, lock_long, Busy(500 * US), Asleep(500 * US)),
            (4, lock_short, Busy(20 * US), Busy(20 * US)),
        ],
        "steady" => &[
            (3, lock_long, Busy(900 * US), Asleep(300 * US)),
            (3, lock_short, Busy(100 * US), Asleep(300 * US)),
        ],
        "steady-rwlock" => &[
            (2, read_long, Busy(900 * US), Asleep(300 * US)),
            (2, read_short, Busy(100 * US), Asleep(300 * US)),
            (2, write, Busy(500 * US), Asleep(300 * US)),
        ],
        "stalls" => &[
            (1, lock_long, Asleep(40 * MS), Asleep(160 * MS)),
            (2, lock_short, Busy(2 * US), Busy(0)),
        ],
        "crowd" => &[
            (10, lock_long, Busy(100 * US), Busy(20 * US)),
            (40, lock_short, Busy(10 * US), Busy(20 * US)),
        ],
        "barging" => &[
            (1, lock_long, Busy(50 * US), Busy(0)),
            (3, lock_short, Busy(20 * US), Asleep(100 * US)),
        ],
        "brisk" => &[
            (4, lock_long, Busy(3 * US), Busy(0)),
            (4, lock_short, Busy(US), Busy(US)),
        ],
        "tiny" => &[
            (4, lock_long, Busy(400), Busy(0)),
            (4, lock_short, Busy(150), Busy(0)),
        ],
        "rwlock" => &[
            (1, read_long, Asleep(MS), Asleep(MS)),
            (3, read_short, Busy(20 * US), Busy(20 * US)),
            (2, write, Busy(200 * US), Asleep(500 * US)),
        ],
        "spin" => &[
            (1, lock_long, Busy(1_500), Busy(500)),
            (1, lock_short, Busy(700), Busy(500)),
        ],
        "async" => return Some(run_tasks(length)),
        _ => return None,
    };
    Some(run_threads(crews, length))
}

fn run_threads<L: Default + Sync>(crews: &[Crew<L>], length: Duration) -> Vec<Call> {
    let locks = L::default();
    let members = || {
        crews
            .iter()
            .flat_map(|crew| std::iter::repeat_n(crew, crew.0))
    };
    let ready = Barrier::new(members().count());
    let member = |&(_, site, hold, pause): &Crew<L>| {
        let mut calls = Vec::with_capacity(1 << 20);
        ready.wait();
        let start = Instant::now();
        loop {
            let call = site(&locks, hold);
            let done = call.done;
            calls.push(call);
            if done - start >= length {
                return calls;
            }
            pause.since(done);
        }
    };
    thread::scope(|scope| {
        let threads: Vec<_> = members().map(|crew| scope.spawn(|| member(crew))).collect();
        threads
            .into_iter()
            .flat_map(|thread| thread.join().expect("a thread panicked"))
            .collect()
    })
}

type AsyncMutex = Arc<spanlock::tokio::Mutex<()>>;

/// A task that takes the lock until `end`. It is boxed and polled through a pointer, so that it has
/// a frame of its own in a build without debug info.
macro_rules! task {
    ($name:ident, |$got:ident| $hold:expr, $pause:expr) => {
        fn $name(
            lock: AsyncMutex,
            end: Instant,
        ) -> std::pin::Pin<Box<dyn Future<Output = Vec<Call>> + Send>> {
            Box::pin(async move {
                let mut calls = Vec::new();
                while calls.is_empty() || Instant::now() < end {
                    let asked = Instant::now();
                    let guard = lock.lock().await;
                    let $got = Instant::now();
                    $hold;
                    let done = Instant::now();
                    drop(guard);
                    calls.push(Call {
                        site: stringify!($name),
                        asked,
                        got: $got,
                        done,
                    });
                    $pause;
                }
                calls
            })
        }
    };
}

task!(
    hold_across_await,
    |got| tokio::time::sleep(Duration::from_millis(1)).await,
    tokio::time::sleep(Duration::from_millis(2)).await
);
task!(
    hold_briefly,
    |got| Busy(200 * US).since(got),
    tokio::task::yield_now().await
);

fn run_tasks(length: Duration) -> Vec<Call> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_time()
        .build()
        .expect("a runtime");
    let (lock, end) = (AsyncMutex::default(), Instant::now() + length);
    let tasks: Vec<_> = (0..12)
        .map(|index| {
            if index < 2 {
                hold_across_await
            } else {
                hold_briefly
            }
        })
        .map(|task| runtime.spawn(task(lock.clone(), end)))
        .collect();
    tasks
        .into_iter()
        .flat_map(|task| runtime.block_on(task).expect("a task panicked"))
        .collect()
}
