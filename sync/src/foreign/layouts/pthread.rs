//! The fields of glibc's and musl's mutexes and rwlocks, on 64-bit processors.

use spanlock_profiler::sleeps::ForeignLock;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

/// The 32-bit fields at the start of a lock, by index.
pub(crate) trait Fields {
    fn get(&self, index: usize) -> u32;
}

/// A lock that the program is passing to libc, which would read these fields too.
#[derive(Clone, Copy)]
pub(in crate::foreign) struct InUse(usize);

impl InUse {
    /// # Safety
    /// A mutex or an rwlock is at `address` for as long as the fields are read.
    #[inline(always)]
    pub(in crate::foreign) unsafe fn at(address: usize) -> InUse {
        InUse(address)
    }
}

impl Fields for InUse {
    #[inline(always)]
    fn get(&self, index: usize) -> u32 {
        let field = std::ptr::with_exposed_provenance_mut(self.0 + 4 * index);
        // SAFETY: every index here is inside the lock, whose fields are aligned.
        unsafe { AtomicU32::from_ptr(field) }.load(Relaxed)
    }
}

/// A copy that holds every field that [`owner`] reads.
pub(crate) type Copied = [u8; 32];

impl Fields for Copied {
    fn get(&self, index: usize) -> u32 {
        u32::from_ne_bytes(self.as_chunks().0[index])
    }
}

#[cfg_attr(all(test, spanlock_loom), allow(unused_imports))]
pub(in crate::foreign) use platform::*;

/// The thread that has the lock to itself, where libc has noted one.
pub(crate) fn owner(kind: ForeignLock, lock: &Copied) -> Option<u32> {
    let owner = match kind {
        ForeignLock::PthreadMutex => platform::mutex_owner(lock),
        ForeignLock::PthreadRwLock => platform::writer(lock),
        _ => 0,
    };
    (owner != 0).then_some(owner)
}

/// `struct __pthread_mutex_s` and `struct __pthread_rwlock_arch_t`, the second as it has been since 2.25.
#[cfg(target_env = "gnu")]
mod platform {
    use super::Fields;

    const LOCK: usize = 0;
    const COUNT: usize = 1;
    const OWNER: usize = 2;
    const KIND: usize = 4;
    /// Robust, inheriting priority, with a priority ceiling, shared between processes.
    const SPECIAL_KINDS: u32 = 0x10 | 0x20 | 0x40 | 0x80;

    /// Three flags, below the readers that hold it or wait for a writer.
    const READERS: usize = 0;
    const WRITE_PHASE: u32 = 1;
    const WRITE_LOCKED: u32 = 2;
    const READER_SHIFT: u32 = 3;
    const PHASE_FUTEX: usize = 2;
    const WRITERS_FUTEX: usize = 3;
    const FUTEX_USED: u32 = 2;
    const WRITER: usize = 6;
    const SHARED: usize = 7;
    const FLAGS: usize = 12;
    const PREFERS_WRITERS: u32 = 2;

    #[inline(always)]
    pub(in crate::foreign) fn may_block_locker(mutex: &impl Fields) -> bool {
        mutex.get(LOCK) != 0
    }

    pub(in crate::foreign) fn is_plain_mutex(mutex: &impl Fields) -> bool {
        mutex.get(KIND) & SPECIAL_KINDS == 0
    }

    pub(in crate::foreign) fn is_last_mutex_hold(mutex: &impl Fields) -> bool {
        mutex.get(COUNT) <= 1
    }

    #[inline(always)]
    pub(in crate::foreign) fn mutex_unlock_may_wake(mutex: &impl Fields) -> bool {
        mutex.get(LOCK) > 1
    }

    pub(super) fn mutex_owner(mutex: &impl Fields) -> u32 {
        mutex.get(OWNER)
    }

    #[inline(always)]
    pub(in crate::foreign) fn may_block_reader(lock: &impl Fields) -> bool {
        let readers = lock.get(READERS);
        readers & WRITE_LOCKED != 0
            && (readers & WRITE_PHASE != 0 || lock.get(FLAGS) == PREFERS_WRITERS)
    }

    #[inline(always)]
    pub(in crate::foreign) fn may_block_writer(lock: &impl Fields) -> bool {
        lock.get(READERS) & !WRITE_PHASE != 0
    }

    pub(in crate::foreign) fn is_plain_rwlock(lock: &impl Fields) -> bool {
        lock.get(SHARED) == 0
    }

    /// Readers count as holders from the writer's unlock on, while they are still `asleep`.
    pub(in crate::foreign) fn is_last_rwlock_hold(lock: &impl Fields, asleep: u32) -> bool {
        let readers = lock.get(READERS);
        readers & WRITE_PHASE != 0 || readers >> READER_SHIFT <= 1 + asleep
    }

    #[inline(always)]
    pub(in crate::foreign) fn rwlock_unlock_may_wake(lock: &impl Fields) -> bool {
        lock.get(READERS) & WRITE_LOCKED != 0
            && (lock.get(PHASE_FUTEX) | lock.get(WRITERS_FUTEX)) & FUTEX_USED != 0
    }

    pub(super) fn writer(lock: &impl Fields) -> u32 {
        lock.get(WRITER)
    }
}

/// The `_m_` and `_rw_` macros of `pthread_impl.h`.
#[cfg(target_env = "musl")]
mod platform {
    use super::Fields;

    const TYPE: usize = 0;
    const RECURSIVE_OR_CHECKED: u32 = 3;
    const LOCK: usize = 1;
    const OWNER: u32 = (1 << 30) - 1;
    /// The holds after the first.
    const COUNT: usize = 5;

    /// The readers, or all ones for a writer, below a flag for waiters.
    const STATE: usize = 0;
    const HOLDS: u32 = (1 << 31) - 1;
    const SHARED: usize = 2;

    #[inline(always)]
    pub(in crate::foreign) fn may_block_locker(mutex: &impl Fields) -> bool {
        mutex.get(LOCK) != 0
    }

    pub(in crate::foreign) fn is_plain_mutex(mutex: &impl Fields) -> bool {
        mutex.get(TYPE) & !RECURSIVE_OR_CHECKED == 0
    }

    pub(in crate::foreign) fn is_last_mutex_hold(mutex: &impl Fields) -> bool {
        mutex.get(COUNT) == 0
    }

    /// A normal mutex has none.
    pub(super) fn mutex_owner(mutex: &impl Fields) -> u32 {
        match mutex.get(TYPE) & RECURSIVE_OR_CHECKED {
            0 => 0,
            _ => mutex.get(LOCK) & OWNER,
        }
    }

    #[inline(always)]
    pub(in crate::foreign) fn may_block_reader(lock: &impl Fields) -> bool {
        lock.get(STATE) & HOLDS == HOLDS
    }

    #[inline(always)]
    pub(in crate::foreign) fn may_block_writer(lock: &impl Fields) -> bool {
        lock.get(STATE) != 0
    }

    pub(in crate::foreign) fn is_plain_rwlock(lock: &impl Fields) -> bool {
        lock.get(SHARED) == 0
    }

    pub(in crate::foreign) fn is_last_rwlock_hold(lock: &impl Fields, _asleep: u32) -> bool {
        matches!(lock.get(STATE) & HOLDS, 1 | HOLDS)
    }

    /// musl makes the call for as long as any thread waits, woken or not.
    pub(in crate::foreign) fn mutex_unlock_may_wake(_: &impl Fields) -> bool {
        true
    }

    pub(in crate::foreign) fn rwlock_unlock_may_wake(_: &impl Fields) -> bool {
        true
    }

    pub(super) fn writer(_: &impl Fields) -> u32 {
        0
    }
}
