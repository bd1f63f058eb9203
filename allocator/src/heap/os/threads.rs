//! Threads: barriers, processors, and locks that are held across `fork`.

use std::ffi::c_int;

use spanlock_base::errno;

use super::locks::InnerLock;

/// Makes every thread of the process pass a full memory barrier. Returns whether the kernel could.
pub fn fence_all_threads() -> bool {
    let membarrier = |command: c_int| {
        // SAFETY: `membarrier` takes no pointers.
        errno::keep(|| unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) }) == 0
    };
    let fence = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    fence() || membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) && fence()
}

/// A number for this thread that no other running thread has, and that a fork does not change.
pub fn current_thread() -> usize {
    // SAFETY: `pthread_self` has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

pub fn current_processor() -> usize {
    // SAFETY: `sched_getcpu` has no preconditions.
    errno::keep(|| unsafe { libc::sched_getcpu() }).max(0) as usize
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ForkStage {
    Before,
    InParent,
    InChild,
}

/// A stage of a fork, through which each of the heap's locks has to pass.
pub struct Fork(ForkStage);

impl Fork {
    /// # Safety
    ///
    /// This is the fork handler for that stage. After the fork, the locks passed are those passed before.
    pub unsafe fn new(stage: ForkStage) -> Self {
        Self(stage)
    }

    pub fn is(&self, stage: ForkStage) -> bool {
        self.0 == stage
    }

    /// Takes the lock before the fork, and lets go of it after.
    pub fn pass<T>(&self, lock: &InnerLock<T>) {
        match self.0 {
            ForkStage::Before => lock.lock_for_fork(),
            // SAFETY: this thread took the lock in the stage before.
            ForkStage::InParent => unsafe { lock.unlock_after_fork() },
            // SAFETY: as above, and a child has no other thread.
            ForkStage::InChild => unsafe { lock.reset_after_fork() },
        }
    }
}
