//! A thread's first lock, wherever it is taken, and what the live view then calls the thread.

use super::*;
#[cfg(feature = "profile")]
use spanlock::RawMutex;
use spanlock::{Condvar, Mutex, Once, RwLock};
use std::ffi::c_void;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::thread;

#[cfg(not(target_feature = "crt-static"))]
#[test]
fn no_lock_operation_needs_the_loaders_lock() {
    let _turn = turn();
    assert!(loader::finishes_during_dlopen(|| {
        const BRIEF: Duration = Duration::from_millis(5);
        let (mutex, rwlock) = (Mutex::new(()), RwLock::new(()));
        let (mut guard, _read) = (mutex.lock(), rwlock.read());
        assert!(mutex.try_lock_for(BRIEF).is_none() && rwlock.try_write_for(BRIEF).is_none());
        Condvar::new().wait_for(&mut guard, BRIEF);
        Once::new().call_once(|| ());
        drop(spanlock::ReentrantMutex::new(()).lock());
        drop(spanlock::poison::Mutex::new(()).lock());
    }));
}

#[test]
fn a_first_lock_in_any_round_of_key_destructors_neither_panics_nor_leaks() {
    const THREADS: usize = 4_000;
    static LOCK: Mutex<usize> = Mutex::new(0);
    static KEY: AtomicU32 = AtomicU32::new(0);
    static PANICS: AtomicUsize = AtomicUsize::new(0);

    /// The key's value is the number of rounds until the lock.
    extern "C" fn destructor(rounds: *mut c_void) {
        match rounds.addr() {
            1 => *LOCK.lock() += 1,
            rounds => lock_in_round(rounds - 1),
        }
    }

    fn lock_in_round(round: usize) {
        // SAFETY: the key is live, and its value is only a number.
        unsafe {
            libc::pthread_setspecific(KEY.load(Relaxed), std::ptr::without_provenance(round))
        };
    }

    let _turn = turn();
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if PANICS.fetch_add(1, Relaxed) < 10 {
            report(panic);
        }
    }));
    // SAFETY: nothing else uses `KEY` yet.
    let status = unsafe { libc::pthread_key_create(KEY.as_ptr(), Some(destructor)) };
    assert_eq!(status, 0);
    let run = |round| thread::spawn(move || lock_in_round(round)).join().unwrap();
    (1..=4).cycle().take(400).for_each(run);
    let before = resident_bytes();
    (0..THREADS).for_each(|_| run(4));
    let grown = resident_bytes().saturating_sub(before);
    assert_eq!((*LOCK.lock(), PANICS.load(Relaxed)), (400 + THREADS, 0));
    assert!(grown < THREADS * 256, "{grown} bytes");
}

/// The view's line for the holder of the lock called `name`, once another thread waits for it.
#[cfg(feature = "profile")]
fn holder_of(name: &str, lock: &'static Mutex<()>) -> String {
    thread::spawn(|| drop(lock.lock()));
    until_waiting(name, 1);
    let locks = spanlock_sync::live::waited_locks();
    let lock = locks.iter().find(|lock| lock.name == Some(name)).unwrap();
    let holders = lock.holders.iter().map(|holder| match &holder.who {
        spanlock_sync::live::Who::Thread { id, name } => {
            format!("{} {id}", name.as_deref().unwrap_or("unnamed"))
        }
        task => panic!("{task:?}"),
    });
    holders.collect()
}

#[cfg(feature = "profile")]
#[test]
fn a_thread_has_its_whole_name_or_none() {
    static LOCK: Mutex<()> = Mutex::from_raw(RawMutex::named("whole"), ());
    const NAME: &str = "longer than the kernel's fifteen bytes";
    let _turn = turn();
    for (builder, name) in [
        (thread::Builder::new().name(NAME.into()), NAME),
        (thread::Builder::new(), "unnamed"),
    ] {
        let hold = move || {
            let _guard = LOCK.lock();
            let id = spanlock_base::thread::id();
            assert_eq!(holder_of("whole", &LOCK), format!("{name} {id}"));
        };
        builder.spawn(hold).unwrap().join().unwrap();
        // With `all-locks` the list also has the lock on which other tests wait for their turns.
        eventually(|| {
            let locks = spanlock_sync::live::waited_locks();
            locks.iter().all(|lock| lock.name != Some("whole")) && !LOCK.is_locked()
        });
    }
}

#[cfg(feature = "profile")]
#[test]
fn a_forked_child_shows_its_own_threads_and_the_parents_as_gone() {
    static OWN: Mutex<()> = Mutex::from_raw(RawMutex::named("own"), ());
    static INHERITED: Mutex<()> = Mutex::from_raw(RawMutex::named("inherited"), ());
    crate::isolation::isolated(|| {
        let (_own, step) = (OWN.lock(), std::sync::Barrier::new(2));
        thread::scope(|scope| {
            let named = thread::Builder::new().name("worker".into());
            let hold = || drop((INHERITED.lock(), step.wait(), step.wait()));
            named.spawn_scoped(scope, hold).unwrap();
            step.wait();
            let forked = std::panic::catch_unwind(|| {
                child::in_a_child(|| {
                    assert!(holder_of("own", &OWN).ends_with(&format!(" {}", std::process::id())));
                    assert!(holder_of("inherited", &INHERITED).starts_with("worker (exited"));
                });
            });
            step.wait();
            forked.unwrap();
        });
    });
}

#[cfg(feature = "profile")]
#[test]
fn a_thread_with_many_holds_can_end_anothers() {
    static LOCK: Mutex<()> = Mutex::from_raw(RawMutex::named("sent"), ());
    let _turn = turn();
    std::mem::forget(LOCK.lock());
    let receive = || {
        let others = [(); 34].map(Mutex::new);
        let guards = others.each_ref().map(Mutex::lock);
        // SAFETY: the lock is held, and its guard is gone.
        unsafe { LOCK.force_unlock(spanlock::lock_api::GuardNoSend::new()) };
        drop(guards);
        let _guard = LOCK.lock();
        let id = spanlock_base::thread::id();
        assert_eq!(holder_of("sent", &LOCK), format!("unnamed {id}"));
    };
    thread::spawn(receive).join().unwrap();
}
