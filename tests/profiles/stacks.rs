//! Taking stacks in awkward places.

use std::ffi::{CString, c_int, c_void};
use std::hint::black_box;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{ptr, thread};

use spanlock::profile::{self, Kind};

use crate::decode::{ALLOC_OBJECTS, Decoded, Sample, during, take};
use crate::heap::allocate;
use crate::process::{in_fork, sampling_everything, scratch, wait_until};
use crate::watch::NESTED_CALLS;

#[inline(never)]
extern "C" fn callback() {
    black_box(allocate(1234));
}

pub fn callback_sample(heap: &Decoded) -> &Sample {
    heap.at("::allocate")
        .find(|sample| sample.has("::callback"))
        .unwrap()
}

/// Builds a library whose `entry` calls its argument through a function with a frame of `frame` bytes.
pub fn build_library(directory: &Path, symbol: &str, frame: usize, flag: &str) -> PathBuf {
    let (source, library) = (
        directory.join(format!("{symbol}.c")),
        directory.join(format!("{symbol}.so")),
    );
    let code = format!(
        "__attribute__((noinline)) static void {symbol}(void (*call)(void)) {{\n\
           volatile char frame[{frame}]; frame[0] = 0; call(); frame[0]++;\n\
         }}\n\
         void entry(void (*call)(void)) {{ {symbol}(call); __asm__ volatile(\"\"); }}\n"
    );
    std::fs::write(&source, code).unwrap();
    let mut compile = Command::new("cc");
    compile
        .args([
            "-shared",
            "-fPIC",
            "-Wl,--build-id",
            "-O1",
            "-fomit-frame-pointer",
        ])
        .args(flag.split(' '));
    assert!(
        compile
            .arg(source)
            .arg("-o")
            .arg(&library)
            .status()
            .unwrap()
            .success()
    );
    library
}

/// Loads the library, has it call [`callback`], runs `then`, and unloads it.
fn through_library<T>(library: &Path, then: impl FnOnce() -> T) -> T {
    let path = CString::new(library.as_os_str().as_bytes()).unwrap();
    // SAFETY: `build_library` gave `entry` this signature, and it is not used after `dlclose`.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!handle.is_null());
        let entry = libc::dlsym(handle, c"entry".as_ptr());
        std::mem::transmute::<*mut c_void, extern "C" fn(extern "C" fn())>(entry)(callback);
        let result = then();
        assert_eq!(libc::dlclose(handle), 0);
        result
    }
}

pub fn heap_through(library: &Path) -> Decoded {
    let before = profile::snapshot(Kind::Heap);
    through_library(library, || {
        Decoded::of(&profile::snapshot(Kind::Heap).since(&before))
    })
}

#[test]
fn libraries_loaded_one_after_another_each_get_their_own_frames_and_names() {
    sampling_everything(|| {
        let directory = scratch();
        // The same code at the same offsets, but for the size of a frame.
        let libraries = [
            ("_ZN4shop4CartIiE3addEi", "shop::Cart<int>::add", 200),
            ("_ZN4shop4TillIiE3payEi", "shop::Till<int>::pay", 2000),
        ];
        let libraries = libraries.map(|(symbol, name, frame)| {
            (build_library(directory.path(), symbol, frame, "-g"), name)
        });
        // Reading the program's debug info maps memory, which would move the libraries apart.
        heap_through(&libraries[0].0);
        for (library, name) in libraries.iter().cycle().take(4) {
            let heap = heap_through(library);
            let sample = callback_sample(&heap);
            assert_eq!(sample.frames[2..4], [name, "entry"]);
            assert!(sample.has("::heap_through"), "{sample:?}");
            let mapping = heap
                .raw
                .mapping
                .iter()
                .find(|mapping| Path::new(heap.string(mapping.filename)) == library);
            assert!(mapping.unwrap().has_line_numbers);
        }
        assert!(
            callback_sample(&take(Kind::Heap)).has("::heap_through"),
            "what is still loaded keeps its names"
        );
    });
}

#[test]
fn a_frame_without_unwind_data_ends_the_stack() {
    sampling_everything(|| {
        let directory = scratch();
        let flags = "-fno-asynchronous-unwind-tables -fno-unwind-tables";
        let heap = heap_through(&build_library(directory.path(), "opaque", 64, flags));
        assert_eq!(callback_sample(&heap).frames[2..], ["opaque"]);
    });
}

#[test]
fn a_stack_deeper_than_the_limit_ends_in_a_mark() {
    #[inline(never)]
    fn descend(depth: usize, bottom: &dyn Fn()) {
        match depth {
            0 => bottom(),
            _ => descend(black_box(depth - 1), bottom),
        }
        black_box(());
    }
    const MARK: &str = "[truncated]";
    sampling_everything(|| {
        let shallow = during(Kind::Heap, || descend(20, &|| callback()));
        assert!(!callback_sample(&shallow).has(MARK));

        let before = profile::snapshot(Kind::Heap);
        descend(300, &|| callback());
        let heap = profile::snapshot(Kind::Heap).since(&before);
        let decoded = Decoded::of(&heap);
        assert_eq!(callback_sample(&decoded).frames.last().unwrap(), MARK);
        let mut text = Vec::new();
        spanlock_profiler::export::write_text(&heap, &mut text).unwrap();
        assert!(String::from_utf8(text).unwrap().contains(MARK));
        assert!(heap.to_string().contains(MARK), "{heap}");

        let lock = spanlock::Mutex::new(());
        let is_marked = |profile: Decoded| profile.samples.iter().any(|sample| sample.has(MARK));
        thread::scope(|scope| {
            descend(300, &|| {
                let _guard = lock.lock();
                scope.spawn(|| descend(300, &|| drop(lock.lock())));
                wait_until(|| is_marked(Decoded::of(&crate::served("goroutine"))));
            });
        });
        assert!(is_marked(take(Kind::Mutex)) && is_marked(take(Kind::Block)));
    });
}

#[cfg(target_env = "gnu")]
#[test]
fn a_coroutines_stack_is_walked_to_its_own_end() {
    const GUARD: usize = 64 << 10;
    sampling_everything(|| {
        for size in [256 << 10, 64 << 10] {
            // SAFETY: the stack is a fresh mapping between two guards, and outlives the coroutine.
            let heap = during(Kind::Heap, || unsafe {
                let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
                let mapping = libc::mmap(
                    ptr::null_mut(),
                    size + 2 * GUARD,
                    libc::PROT_NONE,
                    flags,
                    -1,
                    0,
                );
                let (mut caller, mut coroutine): (libc::ucontext_t, libc::ucontext_t) =
                    std::mem::zeroed();
                assert_eq!(
                    libc::mprotect(
                        mapping.byte_add(GUARD),
                        size,
                        libc::PROT_READ | libc::PROT_WRITE
                    ),
                    0
                );
                libc::getcontext(&mut coroutine);
                (coroutine.uc_stack.ss_sp, coroutine.uc_stack.ss_size) =
                    (mapping.byte_add(GUARD), size);
                coroutine.uc_link = &raw mut caller;
                libc::makecontext(&mut coroutine, callback, 0);
                assert_eq!(libc::swapcontext(&raw mut caller, &coroutine), 0);
                libc::munmap(mapping, size + 2 * GUARD);
            });
            assert!(
                callback_sample(&heap).frames.len() <= 4,
                "{:?}",
                heap.samples
            );
        }
    });
}

#[test]
fn a_32_kib_stack_that_is_a_third_used_has_room_for_a_cold_sample() {
    sampling_everything(|| {
        let small = thread::Builder::new().stack_size(32 << 10);
        let work = || {
            let used = [0u8; 10 << 10];
            black_box(&used);
            callback();
        };
        small.spawn(work).unwrap().join().unwrap();
        assert!(callback_sample(&take(Kind::Heap)).frames.len() > 4);
    });
}

#[test]
fn sampling_keeps_errno() {
    sampling_everything(|| {
        let work = || {
            // SAFETY: it is this thread's errno.
            unsafe { *libc::__errno_location() = libc::EXDEV };
            let blocks: Vec<_> = (0..2_000).map(|_| allocate(16)).collect();
            drop(blocks);
            std::io::Error::last_os_error().raw_os_error()
        };
        assert_eq!(thread::spawn(work).join().unwrap(), Some(libc::EXDEV));
    });
}

/// Runs `work` inside a callback of `dl_iterate_phdr`, where the loader's lock is held.
fn with_loader_locked(mut work: &dyn Fn()) {
    unsafe extern "C" fn visit(_: *mut libc::dl_phdr_info, _: usize, work: *mut c_void) -> c_int {
        // SAFETY: it points to `work` below.
        (unsafe { *work.cast::<&dyn Fn()>() })();
        1
    }
    // SAFETY: the callback is given the argument that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut work).cast()) };
}

#[test]
fn nothing_waits_for_the_loaders_lock() {
    sampling_everything(|| {
        let steps = Barrier::new(2);
        thread::scope(|scope| {
            scope.spawn(|| {
                with_loader_locked(&|| {
                    callback();
                    steps.wait();
                    steps.wait();
                });
            });
            steps.wait();
            let sample_and_export = || {
                assert_eq!(
                    during(Kind::Heap, || callback()).flat("::allocate", ALLOC_OBJECTS),
                    1
                )
            };
            in_fork(sample_and_export);
            sample_and_export();
            steps.wait();
        });
        assert!(
            take(Kind::Heap)
                .at("::allocate")
                .any(|sample| sample.has("::with_loader_locked"))
        );
    });
}

/// Runs each chore over and over on a thread of its own, for as long as `work` takes.
pub fn beside(chores: &[&(dyn Fn() + Sync)], work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    let stop = &AtomicBool::new(false);
    thread::scope(|scope| {
        let _stop = Stop(stop);
        for chore in chores {
            scope.spawn(move || {
                chore();
                while !stop.load(Relaxed) {
                    chore();
                }
            });
        }
        work();
    });
}

fn scrape() {
    for kind in [Kind::Block, Kind::Heap] {
        profile::snapshot(kind)
            .write_pprof(std::io::sink())
            .unwrap();
    }
}

#[test]
fn a_fork_in_the_middle_of_sampling_and_scraping_can_do_both() {
    sampling_everything(|| {
        beside(&[&|| callback(), &scrape], || {
            for _ in 0..3 {
                in_fork(|| {
                    assert_eq!(
                        during(Kind::Heap, || callback()).flat("::allocate", ALLOC_OBJECTS),
                        1
                    )
                });
            }
        });
    });
}

#[test]
fn every_allocation_is_sampled_beside_panics_backtraces_dlopen_and_the_cpu_profiler() {
    sampling_everything(|| {
        let directory = scratch();
        let library = build_library(directory.path(), "plugin", 64, "-g");
        let report = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if panic.payload_as_str() != Some("on purpose") {
                report(panic);
            }
        }));
        let shared = spanlock::Mutex::new(Vec::new());
        let contend = || *shared.lock() = allocate(100);
        let chores: &[&(dyn Fn() + Sync)] = &[
            &|| drop(std::panic::catch_unwind(|| panic!("on purpose"))),
            &|| drop(std::backtrace::Backtrace::force_capture()),
            &|| through_library(&library, || ()),
            &|| with_loader_locked(&|| callback()),
            &|| thread::spawn(|| callback()).join().unwrap(),
            &contend,
            &contend,
            &scrape,
            #[cfg(feature = "cpu")]
            &|| {
                drop(
                    spanlock_profiler::export::cpu(std::time::Duration::from_millis(200), &|| {
                        false
                    })
                    .unwrap(),
                )
            },
        ];
        let before = profile::snapshot(Kind::Heap);
        beside(chores, || thread::sleep(std::time::Duration::from_secs(2)));
        let heap = Decoded::of(&profile::snapshot(Kind::Heap).since(&before));
        assert!(
            heap.at("::allocate")
                .any(|sample| sample.has("::through_library"))
        );
        assert_eq!(
            NESTED_CALLS.load(Relaxed),
            0,
            "the recorder called the global allocator"
        );
    });
}
