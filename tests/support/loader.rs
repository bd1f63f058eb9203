//! Holds the loader's lock, as `dlopen` does while a library's constructor runs.

use std::ffi::CString;
use std::process::Command;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};
use std::thread;
use std::time::{Duration, Instant};

const STARTED: u8 = 1;
const LOADING: u8 = 2;
const WORKED: u8 = 3;
const GAVE_UP: u8 = 4;

static STAGE: AtomicU8 = AtomicU8::new(0);

fn reaches(stage: u8) -> bool {
    let deadline = Instant::now() + Duration::from_secs(20);
    while STAGE.load(SeqCst) != stage && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    STAGE.load(SeqCst) == stage
}

extern "C" fn constructor() {
    STAGE.store(LOADING, SeqCst);
    if !reaches(WORKED) {
        STAGE.store(GAVE_UP, SeqCst);
    }
}

/// Whether `work`, as the first act of a new thread, finishes while another thread is inside `dlopen`.
pub fn finishes_during_dlopen(work: impl FnOnce() + Send) -> bool {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock().unwrap();
    let directory = tempfile::tempdir().unwrap();
    let [source, library] = ["plugin.c", "plugin.so"].map(|name| directory.path().join(name));
    let call = format!("((void (*)(void)){:p})();", constructor as *const ());
    let code = format!("__attribute__((constructor)) static void start(void) {{ {call} }}");
    std::fs::write(&source, code).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-ffreestanding", "-shared", "-fPIC", "-o"]);
    assert!(
        compiler
            .arg(&library)
            .arg(source)
            .status()
            .unwrap()
            .success()
    );
    let library = CString::new(library.to_str().unwrap()).unwrap();

    thread::scope(|scope| {
        let worker = scope.spawn(|| {
            STAGE.store(STARTED, SeqCst);
            assert!(reaches(LOADING));
            work();
            STAGE.swap(WORKED, SeqCst) == LOADING
        });
        assert!(reaches(STARTED));
        // SAFETY: the library only calls `constructor`.
        assert!(!unsafe { libc::dlopen(library.as_ptr(), libc::RTLD_NOW) }.is_null());
        worker.join().unwrap()
    })
}
