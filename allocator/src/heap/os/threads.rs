//! Starting, waking and following threads, and the hooks of the process's life.

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;
use std::sync::atomic::AtomicU32;
use std::time::Duration;

use super::keeping_errno;
use crate::heap::units::KIB;

/// Makes every thread of the process pass a full memory barrier. Returns whether the kernel could.
pub fn fence_all_threads() -> bool {
    let membarrier = |command: c_int| {
        // SAFETY: `membarrier` takes no pointers.
        keeping_errno(|| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }).0 == 0
    };
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence()
}

/// Sleeps while `word` holds `expected`. It may return early.
pub fn futex_wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let timeout = timeout.map(|timeout| libc::timespec {
        tv_sec: timeout.as_secs().min(i32::MAX as u64) as _,
        tv_nsec: timeout.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and the timeout outlive the call.
    keeping_errno(|| unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout)
    });
}

pub fn nap(duration: Duration) {
    futex_wait(&AtomicU32::new(0), 0, Some(duration));
}

pub fn futex_wake(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word outlives the call.
    keeping_errno(|| unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, 1) });
}

/// Starts a detached thread with every signal blocked, so that it takes none meant for the application.
pub fn spawn(main: extern "C" fn(*mut c_void) -> *mut c_void) -> bool {
    // SAFETY: each structure is initialised by its own libc function before it is read, and `main` takes
    // no argument that it could outlive.
    let create = |stack: Option<usize>| unsafe {
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        if libc::pthread_attr_init(attributes) != 0 {
            return libc::EAGAIN;
        }
        libc::pthread_attr_setdetachstate(attributes, libc::PTHREAD_CREATE_DETACHED);
        if let Some(stack) = stack {
            libc::pthread_attr_setstacksize(attributes, stack);
        }
        let (mut all, mut before) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        libc::sigfillset(all.as_mut_ptr());
        let mut status =
            libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
        if status == 0 {
            let mut thread = MaybeUninit::uninit();
            status = libc::pthread_create(thread.as_mut_ptr(), attributes, main, ptr::null_mut());
            libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut());
        }
        libc::pthread_attr_destroy(attributes);
        status
    };
    // A small stack costs little where memory is locked. glibc refuses it if thread-locals do not fit.
    keeping_errno(|| match create(Some(512 * KIB)) {
        libc::EINVAL => create(None) == 0,
        status => status == 0,
    })
    .0
}

pub fn current_processor() -> usize {
    // SAFETY: `sched_getcpu` has no preconditions.
    keeping_errno(|| unsafe { libc::sched_getcpu() }).0.max(0) as usize
}

/// The processors that the process was started on.
static PROCESSORS: OnceLock<libc::cpu_set_t> = OnceLock::new();

fn allowed_processors() -> Option<libc::cpu_set_t> {
    // SAFETY: zeroes are an empty set, and the call is told the set's size.
    unsafe {
        let mut set = std::mem::zeroed();
        let (status, _) = keeping_errno(|| libc::sched_getaffinity(0, size_of_val(&set), &mut set));
        (status == 0).then_some(set)
    }
}

/// Notes what has to be known from before `main`. Call with the loader's constructors.
pub fn at_load() {
    if let Some(processors) = allowed_processors() {
        _ = PROCESSORS.set(processors);
    }
    #[cfg(all(
        target_env = "gnu",
        not(target_feature = "crt-static"),
        not(feature = "preload")
    ))]
    stay_loaded();
}

/// Keeps `dlclose` from unmapping this code, which thread exits and the background thread still run.
#[cfg(all(
    target_env = "gnu",
    not(target_feature = "crt-static"),
    not(feature = "preload")
))]
fn stay_loaded() {
    // SAFETY: `dladdr` fills the structure in when it succeeds, with a name that lives as long as we do.
    keeping_errno(|| unsafe {
        let object_at = |address: usize| {
            let mut info = MaybeUninit::uninit();
            (libc::dladdr(ptr::without_provenance(address), info.as_mut_ptr()) != 0)
                .then(|| info.assume_init())
        };
        let program = object_at(libc::getauxval(libc::AT_PHDR) as usize)?;
        let ours = object_at(ptr::from_ref(&PROCESSORS).addr())?;
        let flags = libc::RTLD_LAZY | libc::RTLD_NOLOAD | libc::RTLD_NODELETE;
        (ours.dli_fbase != program.dli_fbase).then(|| libc::dlopen(ours.dli_fname, flags))
    });
}

/// Names this thread, and undoes the pinning and real-time priority that it may have inherited from
/// whichever thread happened to start it, and would otherwise compete with.
pub fn become_background_thread(name: &std::ffi::CStr) {
    // SAFETY: the kernel copies at most 16 bytes of the name, and reads the other two structures whole.
    keeping_errno(|| unsafe {
        libc::prctl(libc::PR_SET_NAME, name.as_ptr());
        if let (Some(original), Some(inherited)) = (PROCESSORS.get(), allowed_processors())
            && !libc::CPU_EQUAL(original, &inherited)
        {
            libc::sched_setaffinity(0, size_of_val(original), original);
        }
        let (mut policy, mut priority) = (libc::SCHED_OTHER, std::mem::zeroed());
        libc::pthread_getschedparam(libc::pthread_self(), &mut policy, &mut priority);
        if matches!(policy, libc::SCHED_FIFO | libc::SCHED_RR) {
            libc::pthread_setschedparam(
                libc::pthread_self(),
                libc::SCHED_OTHER,
                &std::mem::zeroed(),
            );
        }
    });
}

/// Has a function called at the exit of each thread that asks for it.
#[derive(Clone, Copy)]
pub struct ExitHook(libc::pthread_key_t);

impl ExitHook {
    pub fn new(at_exit: unsafe extern "C" fn(*mut c_void)) -> Option<Self> {
        let mut key = 0;
        // SAFETY: `key` is a place for the result.
        let (status, _) =
            keeping_errno(|| unsafe { libc::pthread_key_create(&mut key, Some(at_exit)) });
        (status == 0).then_some(Self(key))
    }

    /// This may call `calloc`.
    pub fn arm(self) -> bool {
        // SAFETY: the key is never deleted, and nothing reads through its value.
        keeping_errno(|| unsafe { libc::pthread_setspecific(self.0, ptr::dangling()) }).0 == 0
    }
}

pub fn around_fork(
    before: unsafe extern "C" fn(),
    parent: unsafe extern "C" fn(),
    child: unsafe extern "C" fn(),
) {
    // SAFETY: libc calls the three in the order that their names give.
    keeping_errno(|| unsafe { libc::pthread_atfork(Some(before), Some(parent), Some(child)) });
}
