//! `threads()` shows each thread's name, state and stack, and disturbs none.

use std::hint::black_box;
use std::io::{self, Read};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{fs, mem, ptr, thread};

use crate::child::in_a_child;
use crate::process::{isolated, wait_until};

const FOR_EVER: Duration = Duration::from_secs(10_000);

fn spawn(name: &str, run: impl FnOnce() + Send + 'static) {
    let builder = thread::Builder::new().name(name.into());
    builder.stack_size(256 << 10).spawn(run).unwrap();
}

/// The group of a thread with this name, or nothing.
fn group<'a>(dump: &'a str, name: &str) -> &'a str {
    let mut groups = dump.split("\n\n");
    (groups.find(|group| group.contains(&format!(" {name:?} (")))).unwrap_or_default()
}

/// Dumps until the group of `name` has all of `parts`, and returns that dump.
#[track_caller]
fn dump_with(name: &str, parts: &[&str]) -> String {
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        let dump = spanlock::threads().to_string();
        if parts.iter().all(|part| group(&dump, name).contains(part)) {
            return dump;
        }
        assert!(Instant::now() < deadline, "no {parts:?} in:\n{dump}");
        thread::sleep(Duration::from_millis(10));
    }
}

#[inline(never)]
fn on_a_futex() {
    loop {
        thread::park();
    }
}

#[inline(never)]
fn in_nanosleep() {
    thread::sleep(black_box(FOR_EVER));
    black_box(());
}

#[inline(never)]
fn in_read() {
    let (mut reader, _writer) = io::pipe().unwrap();
    black_box(reader.read(&mut [0]).ok());
}

/// Any signal that has a handler makes this fail.
#[inline(never)]
fn in_epoll(millis: i32) -> bool {
    // SAFETY: zeros are a valid event, there is room for one, and the descriptor is this function's own.
    unsafe {
        let epoll = libc::epoll_create1(0);
        let result = libc::epoll_wait(epoll, &mut mem::zeroed(), 1, millis);
        libc::close(epoll);
        result == 0
    }
}

#[inline(never)]
fn spin() {
    loop {
        black_box(());
    }
}

#[inline(never)]
fn outer(inner: fn()) {
    black_box(inner)();
    black_box(());
}

fn mask_sigprof() {
    // SAFETY: zeros are an empty set, and the calls only use that.
    unsafe {
        let mut set = mem::zeroed();
        libc::sigaddset(&mut set, libc::SIGPROF);
        libc::pthread_sigmask(libc::SIG_BLOCK, &set, ptr::null_mut());
    }
}

/// Returns once the thread blocks the signal. Until then a dump may ask it, like any other.
fn spawn_masked(name: &str, run: impl FnOnce() + Send + 'static) {
    let (send, masked) = mpsc::channel();
    spawn(name, move || {
        mask_sigprof();
        send.send(()).unwrap();
        run();
    });
    masked.recv().unwrap();
}

#[test]
fn each_thread_has_its_name_its_state_and_its_whole_stack() {
    isolated(|| {
        let threads: [(_, fn(), _, _); 5] = [
            ("parked", on_a_futex, "1 asleep in futex\n", "::on_a_futex"),
            ("napping", in_nanosleep, "nanosleep\n", "::in_nanosleep"),
            ("reading", in_read, "1 asleep in read\n", "::in_read"),
            (
                "polling",
                || assert!(in_epoll(-1)),
                "in epoll_",
                "::in_epoll",
            ),
            ("busy", spin, "1 running\n", "::spin"),
        ];
        for (name, run, ..) in threads {
            spawn(name, move || outer(run));
        }
        let dumps = threads.map(|(name, _, state, function)| {
            dump_with(name, &[state, function, "::outer", file!()])
        });
        // By the last, all have arrived.
        assert!(!dumps[4].contains("[truncated]"), "{}", dumps[4]);
        let own = fs::read_to_string("/proc/thread-self/comm").unwrap();
        let parts = ["1 running\n", ")\n    in spanlock::", "::dump_with"];
        dump_with(own.trim_end(), &parts);
    });
}

#[test]
fn a_name_stays_on_its_line() {
    isolated(|| {
        spawn("a\n\n) \"\x1b[2J", on_a_futex);
        let dump = dump_with("a\n\n) \"\x1b[2J", &["::on_a_futex"]);
        assert!(!dump.contains('\x1b'));
    });
}

#[test]
fn a_thousand_threads_are_all_there_in_their_groups() {
    isolated(|| {
        for index in 0..1000 {
            match index % 4 {
                0 => spawn("napping", in_nanosleep),
                1 => spawn("also parked", on_a_futex),
                _ => spawn("parked", on_a_futex),
            }
        }
        dump_with("napping", &["250 asleep in", "::in_nanosleep"]);
        let dump = dump_with("parked", &["750 asleep in futex", "::on_a_futex"]);
        let listed = fs::read_dir("/proc/self/task").unwrap();
        let listed = Vec::from_iter(listed.map(|it| it.unwrap().file_name()));
        assert!(dump.starts_with(&format!("Threads: {}\n", listed.len())));
        let ids = |name: &str| {
            let (_, rest) = dump.split_once(&format!("threads {name:?} (")).unwrap();
            let ids = rest.split_once(')').unwrap().0.split(", ");
            ids.filter(|&id| listed.contains(&id.into())).count()
        };
        assert_eq!(
            ["napping", "also parked", "parked"].map(ids),
            [250, 250, 500]
        );
    });
}

#[test]
fn a_sleeper_never_runs_and_one_that_dozes_is_never_interrupted() {
    isolated(|| {
        static INTERRUPTED: AtomicBool = AtomicBool::new(false);
        let (send, id) = mpsc::channel();
        spawn("sleeper", move || {
            send.send(fs::read_link("/proc/thread-self")).unwrap();
            INTERRUPTED.fetch_or(!in_epoll(-1), Relaxed);
        });
        let status = format!("/proc/{}/status", id.recv().unwrap().unwrap().display());
        let switches = || {
            let status = fs::read_to_string(&status).unwrap();
            status.split_once("voluntary_ctxt").unwrap().1.to_owned()
        };
        dump_with("sleeper", &["asleep in epoll_"]);
        let before = switches();
        for _ in 0..4 {
            spawn("dozer", || {
                loop {
                    let started = Instant::now();
                    while started.elapsed() < Duration::from_micros(200) {}
                    INTERRUPTED.fetch_or(!in_epoll(1), Relaxed);
                }
            });
        }
        (0..300).for_each(|_| drop(spanlock::threads()));
        assert!(!INTERRUPTED.load(Relaxed));
        assert_eq!(switches(), before);
    });
}

#[test]
fn a_thread_that_keeps_waking_never_has_a_mixture_of_two_stacks() {
    static MICROS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(50_000);
    #[inline(never)]
    fn nap<const SIDE: u8>(depth: u8) {
        match black_box(depth) {
            0 => thread::sleep(Duration::from_micros(MICROS.load(Relaxed))),
            _ => nap::<SIDE>(depth - 1),
        }
        black_box(SIDE);
    }
    #[inline(never)]
    fn left() {
        nap::<0>(3);
        black_box(0);
    }
    #[inline(never)]
    fn right() {
        nap::<1>(9);
        black_box(1);
    }

    isolated(|| {
        spawn("restless", || {
            loop {
                left();
                right();
            }
        });
        // Reading a stack takes longer than the short naps, so only luck would show one of those.
        dump_with("restless", &["asleep in", "::nap"]);
        MICROS.store(20, Relaxed);
        thread::sleep(Duration::from_millis(50));
        let dumps = Vec::from_iter((0..200).map(|_| spanlock::threads()));
        for dump in dumps.iter().map(ToString::to_string) {
            let group = group(&dump, "restless");
            let naps = group.matches("::nap").count();
            let whole =
                [("::left", 4), ("::right", 10)].map(|(side, n)| group.contains(side) && naps == n);
            assert!(
                !group.contains("asleep") || whole.contains(&true),
                "{group}"
            );
        }
    });
}

#[test]
fn many_callers_at_once_are_answered_while_threads_come_and_go() {
    isolated(|| {
        spawn("busy", spin);
        spawn("parked", on_a_futex);
        spawn("spawner", || {
            loop {
                // Too large for glibc to keep, so each is unmapped.
                let builder = thread::Builder::new().stack_size(64 << 20);
                let brief = builder.spawn(|| thread::sleep(Duration::from_micros(100)));
                brief.unwrap().join().unwrap();
            }
        });
        dump_with("parked", &["::on_a_futex"]);
        thread::scope(|scope| {
            for _ in 0..20 {
                scope.spawn(|| {
                    (0..5).for_each(|_| drop(spanlock::threads()));
                    let dump = dump_with("busy", &["::spin"]);
                    assert!(group(&dump, "parked").contains("::on_a_futex"), "{dump}");
                });
            }
        });
        assert_eq!(
            fs::read_to_string("/proc/self/timers").unwrap_or_default(),
            ""
        );
    });
}

#[test]
fn blocking_the_signal_hides_only_a_running_thread_and_leaves_it_none_pending() {
    isolated(|| {
        static PENDING: AtomicBool = AtomicBool::new(false);
        spawn_masked("parked", on_a_futex);
        spawn_masked("masked", || {
            loop {
                // SAFETY: zeros are a valid set, and the calls only use that.
                unsafe {
                    let mut set = mem::zeroed();
                    libc::sigpending(&mut set);
                    PENDING.fetch_or(libc::sigismember(&set, libc::SIGPROF) == 1, Relaxed);
                }
            }
        });
        dump_with("masked", &["1 running, with no stack: it blocks SIGPROF"]);
        dump_with("parked", &["::on_a_futex"]);
        assert!(!PENDING.load(Relaxed));
    });
}

#[test]
fn the_programs_own_handler_stays_and_is_not_called() {
    static CALLS: AtomicUsize = AtomicUsize::new(0);
    extern "C" fn handler(_: libc::c_int) {
        CALLS.fetch_add(1, Relaxed);
    }

    isolated(|| {
        // SAFETY: the handler only counts.
        unsafe { libc::signal(libc::SIGPROF, handler as *const () as usize) };
        spawn("busy", spin);
        dump_with("busy", &["running, with no stack: the program has its own"]);
        assert_eq!(CALLS.load(Relaxed), 0);
        // SAFETY: the signal has a handler.
        unsafe { libc::raise(libc::SIGPROF) };
        assert_eq!(CALLS.load(Relaxed), 1);
    });
}

#[test]
fn a_handler_that_the_program_has_saved_and_restored_still_works() {
    isolated(|| {
        spawn("busy", spin);
        dump_with("busy", &["::spin"]);
        // SAFETY: the handler is ours, and zeros are a valid `sigaction`.
        let flags = unsafe {
            libc::signal(libc::SIGPROF, libc::signal(libc::SIGPROF, libc::SIG_IGN));
            dump_with("busy", &["::spin"]);
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(libc::SIGPROF, std::ptr::null(), &mut action);
            action.sa_flags
        };
        assert_ne!(flags & libc::SA_SIGINFO, 0);
    });
}

#[test]
fn a_forked_child_sees_its_own_threads_whatever_the_parent_was_asking() {
    isolated(|| {
        // Each of these keeps a caller waiting, in one of the slots that callers need.
        spawn_masked("masked", spin);
        dump_with("masked", &["blocks SIGPROF"]);
        static ASKING: AtomicUsize = AtomicUsize::new(0);
        for _ in 0..20 {
            spawn("asking", || {
                drop(spanlock::threads());
                ASKING.fetch_add(1, Relaxed);
                loop {
                    drop(spanlock::threads());
                }
            });
        }
        wait_until(|| ASKING.load(Relaxed) == 20);
        in_a_child(|| {
            spawn("busy", spin);
            let dump = dump_with("busy", &["::spin"]);
            assert!(!dump.contains("\"masked\""), "{dump}");
        });
    });
}

#[test]
fn a_process_that_is_not_dumpable_says_so_and_still_shows_what_it_can() {
    isolated(|| {
        const NOBODY: libc::uid_t = 65534;
        spawn("parked", on_a_futex);
        spawn("busy", spin);
        // SAFETY: these calls take only numbers. Root may read anything, and others may not change user.
        unsafe {
            libc::setuid(NOBODY);
            libc::prctl(libc::PR_SET_DUMPABLE, 0);
        }
        dump_with("busy", &["1 running\n", "\n    in "]);
        let dump = dump_with("parked", &["asleep, with no stack"]);
        assert!(dump.contains("if the process is not dumpable"), "{dump}");
    });
}

#[test]
fn without_proc_there_is_the_callers_stack_and_a_sentence() {
    isolated(|| {
        let none = libc::rlimit {
            rlim_cur: 0,
            rlim_max: 0,
        };
        // SAFETY: the call only reads the limit. No file can be opened after it.
        unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &none) };
        let dump = spanlock::threads().to_string();
        assert!(dump.contains("/proc/self/task cannot be read"), "{dump}");
        assert!(dump.starts_with("Threads: 1\n") && dump.contains("1 running\n  thread "));
    });
}
