//! The live view names who is stuck, on what, and at which lines.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Barrier, Mutex as StdMutex};
use std::thread;
use std::time::Duration;

use spanlock::{Condvar, Mutex, RawMutex, RawRwLock, RwLock, live_locks};

use crate::client::start;
use crate::support::{PATIENCE, assert_line, isolated, spawn, wait_until};

static A: Mutex<()> = Mutex::from_raw(RawMutex::named("a"), ());
static B: Mutex<()> = Mutex::from_raw(RawMutex::named("b"), ());
static TABLE: RwLock<()> = RwLock::from_raw(RawRwLock::named("table"), ());
static BOTH: Barrier = Barrier::new(2);

static MARKS: StdMutex<Vec<(&str, u32)>> = StdMutex::new(Vec::new());

/// Remembers the caller's line under `label`, and passes the lock through.
#[track_caller]
fn mark<T>(label: &'static str, lock: T) -> T {
    let line = std::panic::Location::caller().line();
    MARKS.lock().unwrap().push((label, line));
    lock
}

fn marked(label: &str) -> String {
    let marks = MARKS.lock().unwrap();
    let (_, line) = marks.iter().find(|mark| mark.0 == label).unwrap();
    format!("{}:{line}:", file!())
}

fn view_with(text: &str) -> String {
    let mut view = String::new();
    wait_until(text, || {
        view = live_locks().to_string();
        view.contains(text)
    });
    view
}

/// The first section, once it has a deadlock in it.
fn deadlock() -> String {
    wait_until("there is a deadlock", || live_locks().has_deadlock());
    let view = live_locks().to_string();
    view.split("Locks being waited for")
        .next()
        .unwrap()
        .to_owned()
}

fn cross_a_and_b() {
    spawn("forward", || {
        let _a = mark("holds a", &A).lock();
        BOTH.wait();
        let _b = mark("wants b", &B).lock();
    });
    spawn("backward", || {
        let _b = mark("holds b", &B).lock();
        BOTH.wait();
        let _a = mark("wants a", &A).lock();
    });
}

#[test]
fn a_lock_that_is_never_released_shows_its_holder_and_waiters() {
    isolated(|| {
        const WAIT: Duration = Duration::from_millis(200);

        assert_eq!(live_locks().longest_wait(), Duration::ZERO);
        spawn("keeper", || {
            let _guard = mark("holds", &A).lock();
            BOTH.wait();
            thread::sleep(PATIENCE);
        });
        BOTH.wait();
        for name in ["first", "second"] {
            spawn(name, || drop(mark("waits", &A).lock()));
        }
        view_with("2 waiting");
        thread::sleep(WAIT);

        let locks = live_locks();
        assert!(!locks.has_deadlock());
        assert!(locks.longest_wait() >= WAIT);
        let view = locks.to_string();
        assert_line(&view, &["Mutex \"a\""]);
        assert_line(&view, &["held by thread \"keeper\"", &marked("holds")]);
        assert_line(&view, &["2 waiting to lock", &marked("waits")]);
        assert_line(&view, &["thread \"second\"", " for "]);
        assert_line(&view, &["thread \"first\"", " for "]);
        assert_line(&view, &[&format!(" for {:.1?}", locks.longest_wait())]);
        assert!(!view.contains("Deadlock"), "{view}");
    });
}

#[test]
fn a_then_b_against_b_then_a_is_a_cycle_with_each_line() {
    isolated(|| {
        cross_a_and_b();
        let cycle = deadlock();
        assert_line(&cycle, &["a cycle of 2 threads"]);
        assert_line(&cycle, &["thread \"forward\"", "has waited", "Mutex \"b\""]);
        assert_line(
            &cycle,
            &["thread \"backward\"", "has waited", "Mutex \"a\""],
        );
        assert_line(&cycle, &["held by thread \"forward\"", &marked("holds a")]);
        assert_line(&cycle, &["held by thread \"backward\"", &marked("holds b")]);
        assert_line(&cycle, &["to lock", &marked("wants a")]);
        assert_line(&cycle, &["to lock", &marked("wants b")]);
    });
}

#[test]
fn a_second_read_behind_a_waiting_writer_is_a_cycle_with_each_line() {
    isolated(|| {
        spawn("reader", || {
            let _first = mark("first read", &TABLE).read();
            spawn("writer", || drop(mark("write", &TABLE).write()));
            wait_until("the writer waits", || {
                !live_locks().longest_wait().is_zero()
            });
            let _second = mark("second read", &TABLE).read();
        });
        let cycle = deadlock();
        assert_line(
            &cycle,
            &[
                "held for reading by thread \"reader\"",
                &marked("first read"),
            ],
        );
        assert_line(&cycle, &["to read", &marked("second read")]);
        assert_line(
            &cycle,
            &[
                "behind the waiting writer thread \"writer\"",
                &marked("write"),
            ],
        );
    });
}

#[test]
fn relocking_ones_own_lock_is_a_deadlock() {
    isolated(|| {
        spawn("mutex", || {
            let _outer = mark("outer", &A).lock();
            let _inner = mark("inner", &A).lock();
        });
        spawn("rwlock", || {
            let _read = TABLE.read();
            let _write = mark("write", &TABLE).write();
        });
        view_with("Cycles: 2");
        let cycles = deadlock();
        assert_line(&cycles, &["holds itself"]);
        assert_line(&cycles, &["held by thread \"mutex\"", &marked("outer")]);
        assert_line(&cycles, &["to lock", &marked("inner")]);
        assert_line(&cycles, &["to write", &marked("write")]);
    });
}

#[test]
fn timeouts_upgrades_and_condvars_are_no_deadlock() {
    isolated(|| {
        spawn("timed", || {
            let _held = A.lock();
            drop(A.try_lock_for(PATIENCE));
        });
        let _read = TABLE.read();
        spawn("upgrader", || {
            drop(spanlock::RwLockUpgradableReadGuard::upgrade(
                TABLE.upgradable_read(),
            ));
        });
        spawn("idle", || Condvar::new().wait(&mut B.lock()));
        view_with("with a timeout");
        let view = view_with("waiting to upgrade");
        assert!(!live_locks().has_deadlock(), "{view}");
        assert!(!view.contains("\"idle\""), "{view}");
    });
}

/// Each thread takes the locks in both orders, but under a gate that makes it safe. A view
/// pieced together from different moments would show a cycle.
#[test]
fn busy_locks_never_look_deadlocked() {
    isolated(|| {
        static DONE: AtomicBool = AtomicBool::new(false);

        let work = |forward: bool| {
            while !DONE.load(Relaxed) {
                let gate = TABLE.read();
                drop((A.lock(), B.lock()));
                drop(gate);
                if !forward {
                    let _gate = TABLE.write();
                    drop((B.lock(), A.lock()));
                }
            }
        };
        let threads = [true, false, true, false].map(|order| spawn("busy", move || work(order)));
        let mut seen_waiting = 0;
        while seen_waiting < 300 {
            let locks = live_locks();
            assert!(!locks.has_deadlock(), "{locks}");
            seen_waiting += usize::from(!locks.longest_wait().is_zero());
            thread::yield_now();
        }
        DONE.store(true, Relaxed);
        threads
            .into_iter()
            .for_each(|thread| thread.join().unwrap());
    });
}

#[test]
fn a_finished_wait_is_among_the_longest_with_its_stack() {
    isolated(|| {
        #[inline(never)]
        fn patient_caller() {
            drop(A.lock());
        }

        let guard = A.lock();
        let waiter = spawn("waiter", patient_caller);
        wait_until("it has waited", || {
            live_locks().longest_wait().as_millis() > 20
        });
        drop(guard);
        waiter.join().unwrap();
        let view = live_locks().to_string();
        let (now, longest) = view.split_once("Longest waits so far").unwrap();
        assert_line(now, &["Locks being waited for: none"]);
        assert_line(longest, &["s for \"a\""]);
        assert_line(longest, &["patient_caller", "live.rs:"]);
    });
}

#[test]
fn the_server_answers_while_the_service_is_wedged() {
    isolated(|| {
        let (_server, client) = start();
        cross_a_and_b();
        deadlock();
        // The standard streams are the application's locks too.
        let streams = (std::io::stdout().lock(), std::io::stderr().lock());
        let replies = [
            "locks",
            "pprof/goroutine",
            "pprof/block",
            "pprof/mutex?format=svg",
        ]
        .map(|route| client.get(&format!("/debug/{route}")));
        let metrics = client.get("/metrics");
        drop(streams);

        let [locks, waiting, block, graph] = replies;
        assert!(
            locks.text().starts_with("Cycles: 1\n\nDeadlock"),
            "{}",
            locks.text()
        );
        assert_eq!(
            waiting.profile().cumulative("goroutine", "cross_a_and_b"),
            2
        );
        assert!(block.profile().cumulative("delay", "cross_a_and_b") > 0);
        assert_eq!(graph.status, 200);
        assert_line(&metrics.text(), &["spanlock_deadlocks 1"]);
        assert_line(&metrics.text(), &["spanlock_lock_waiters 2"]);
    });
}

#[test]
fn lock_and_thread_names_stay_text() {
    isolated(|| {
        static ODD: Mutex<()> = Mutex::from_raw(RawMutex::named("</pre><b>&lt;\n\x1b[2J"), ());

        let (_server, client) = start();
        let guard = ODD.lock();
        let waiter = spawn("<i>\r", || drop(ODD.lock()));
        wait_until("it has waited", || {
            live_locks().longest_wait().as_millis() > 20
        });
        let html = client.browse("/debug/locks").text();
        assert_line(&html, &[r"&lt;/pre&gt;&lt;b&gt;&amp;lt;\n\u{1b}[2J"]);
        assert_line(&html, &[r"&lt;i&gt;\r"]);
        drop(guard);
        waiter.join().unwrap();

        for route in ["locks", "pprof/block?format=svg", "pprof/mutex?format=svg"] {
            let page = client.browse(&format!("/debug/{route}")).text() + &html;
            for markup in ["<b>", "<i>", "\x1b", "\r"] {
                assert!(!page.contains(markup), "{markup:?} in {route}");
            }
        }
    });
}

#[cfg(feature = "tokio")]
mod tasks {
    use std::task::{Context, Waker};

    use spanlock::tokio::Mutex;

    use super::*;

    #[test]
    fn an_async_lock_shows_its_holder_and_waiters() {
        isolated(|| {
            let runtime = tokio::runtime::Runtime::new().unwrap();
            let lock: &Mutex<()> = Box::leak(Box::new(Mutex::named("session", ())));
            let (send, held) = std::sync::mpsc::channel();
            let holder = runtime.spawn(async move {
                let _guard = mark("holds", lock).lock().await;
                send.send(()).unwrap();
                std::future::pending::<()>().await;
            });
            held.recv().unwrap();
            let waiter = runtime.spawn(async { drop(mark("waits", &*lock).lock().await) });

            let view = view_with("1 waiting");
            assert_line(&view, &["tokio::Mutex \"session\""]);
            assert_line(&view, &["held by", &marked("holds")]);
            assert_line(&view, &["1 waiting to lock", &marked("waits")]);
            assert_line(&view, &[&format!("task {}", waiter.id()), " for "]);
            assert!(!live_locks().longest_wait().is_zero());
            holder.abort();
            runtime.block_on(waiter).unwrap();
        });
    }

    #[test]
    fn a_semaphore_is_waited_for_only_while_a_permit_is_held() {
        isolated(|| {
            const IDLE: Duration = Duration::from_millis(50);

            let (_server, client) = start();
            let mut context = Context::from_waker(Waker::noop());
            let jobs = spanlock::tokio::Semaphore::named("jobs", 0);
            let [mut first, mut second] = [(); 2].map(|()| Box::pin(jobs.acquire()));
            assert!(first.as_mut().poll(&mut context).is_pending());
            assert!(second.as_mut().poll(&mut context).is_pending());
            thread::sleep(IDLE);
            assert_eq!(live_locks().longest_wait(), Duration::ZERO);
            assert_line(&live_locks().to_string(), &["no permit is held"]);
            assert_line(&client.get("/metrics").text(), &["spanlock_lock_waiters 0"]);

            let signalled = std::time::Instant::now();
            jobs.add_permits(1);
            let std::task::Poll::Ready(Ok(permit)) = first.as_mut().poll(&mut context) else {
                panic!("no permit")
            };
            thread::sleep(IDLE);
            let longest = live_locks().longest_wait();
            assert!(IDLE <= longest && longest <= signalled.elapsed());

            permit.forget();
            assert_eq!(live_locks().longest_wait(), Duration::ZERO);
            drop(second);
            assert!(!client.get("/metrics").text().contains("jobs"));
            let view = live_locks().to_string();
            let (_, longest) = view.split_once("Longest waits so far").unwrap();
            assert!(
                !longest.contains("\"jobs\"") && !longest.contains("an unnamed lock"),
                "{view}"
            );
        });
    }

    #[test]
    fn a_lock_granted_to_a_future_that_nobody_polls_is_shown_until_it_is_dropped() {
        isolated(|| {
            let mut context = Context::from_waker(Waker::noop());
            let lock = Mutex::new(());
            let guard = lock.try_lock().unwrap();
            let mut forgotten = Box::pin(mark("forgotten", &lock).lock());
            let mut next = Box::pin(lock.lock());
            assert!(forgotten.as_mut().poll(&mut context).is_pending());
            assert!(next.as_mut().poll(&mut context).is_pending());
            drop(guard);

            let view = live_locks().to_string();
            assert_line(
                &view,
                &["granted to", &marked("forgotten"), "not been polled"],
            );
            drop(forgotten);
            assert!(next.as_mut().poll(&mut context).is_ready());
            assert_line(&live_locks().to_string(), &["Locks being waited for: none"]);
        });
    }
}
