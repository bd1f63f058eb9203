//! One interface to all the locks. It leaves no frame between a caller and the lock's own code.

use std::cell::UnsafeCell;

/// Defines a module with the tests of `$tests!` for each way of meeting on each lock. That macro is given the
/// label, the lock's type, and how a holder and then a waiter take `$lock`.
macro_rules! for_each_lock {
    ($tests:ident) => {
        crate::locks::for_each_lock! { @ $tests;
            std_mutex: "std::sync::Mutex", std::sync::Mutex<u8>, |it| it.lock(), it.lock();
            std_writers: "std::sync::RwLock", std::sync::RwLock<u8>, |it| it.write(), it.write();
            std_readers: "std::sync::RwLock", std::sync::RwLock<u8>, |it| it.write(), it.read();
            std_read: "std::sync::RwLock", std::sync::RwLock<u8>, |it| it.read(), it.write();
            lot_12_mutex: "parking_lot::Mutex", parking_lot_12::Mutex<u64>, |it| it.lock(), it.lock();
            lot_12_writers: "parking_lot::RwLock", parking_lot_12::RwLock<u8>, |it| it.write(), it.write();
            lot_12_readers: "parking_lot::RwLock", parking_lot_12::RwLock<u8>, |it| it.write(), it.read();
            lot_12_read: "parking_lot::RwLock", parking_lot_12::RwLock<u8>, |it| it.read(), it.write();
            lot_13_mutex: "parking_lot::Mutex", parking_lot_13::Mutex<u8>, |it| it.lock(), it.lock();
            lot_13_writers: "parking_lot::RwLock", parking_lot_13::RwLock<u8>, |it| it.write(), it.write();
            lot_13_readers: "parking_lot::RwLock", parking_lot_13::RwLock<u8>, |it| it.write(), it.read();
            lot_13_read: "parking_lot::RwLock", parking_lot_13::RwLock<u8>, |it| it.read(), it.write();
            dashmap_5_writers: "dashmap", crate::locks::Map5, |it| it.0.get_mut(&0), it.0.get_mut(&0);
            dashmap_5_readers: "dashmap", crate::locks::Map5, |it| it.0.get_mut(&0), it.0.get(&0);
            dashmap_5_read: "dashmap", crate::locks::Map5, |it| it.0.get(&0), it.0.get_mut(&0);
            dashmap_6_writers: "dashmap", crate::locks::Map6, |it| it.0.get_mut(&0), it.0.get_mut(&0);
            dashmap_6_readers: "dashmap", crate::locks::Map6, |it| it.0.get_mut(&0), it.0.get(&0);
            dashmap_6_read: "dashmap", crate::locks::Map6, |it| it.0.get(&0), it.0.get_mut(&0);
            c_mutex: "pthread_mutex", crate::locks::CMutex, |it| it.lock(), it.lock();
            c_writers: "pthread_rwlock", crate::locks::CRwLock, |it| it.write(), it.write();
            c_readers: "pthread_rwlock", crate::locks::CRwLock, |it| it.write(), it.read();
            c_read: "pthread_rwlock", crate::locks::CRwLock, |it| it.read(), it.write();
        }
    };
    (@ $tests:ident; $($name:ident: $label:literal, $type:ty, |$lock:ident| $hold:expr, $wait:expr;)*) => {$(
        mod $name {
            $tests!($label, $type, |$lock| $hold, $wait);
        }
    )*};
}
pub(crate) use for_each_lock;

pub struct Map5(pub dashmap_5::DashMap<u8, u8>);
pub struct Map6(pub dashmap_6::DashMap<u8, u8>);

impl Default for Map5 {
    fn default() -> Self {
        Self([(0, 0)].into_iter().collect())
    }
}

impl Default for Map6 {
    fn default() -> Self {
        Self([(0, 0)].into_iter().collect())
    }
}

/// Its functions are the callers of libc's, so they are the leaves above the tests' own.
pub struct CLock<T>(pub UnsafeCell<T>);
pub type CMutex = CLock<libc::pthread_mutex_t>;
pub type CRwLock = CLock<libc::pthread_rwlock_t>;
pub struct CGuard<'a, T>(&'a CLock<T>, unsafe extern "C" fn(*mut T) -> i32);

// SAFETY: only libc touches the contents.
unsafe impl<T> Sync for CLock<T> {}

impl<T> CLock<T> {
    fn take(&self, [lock, unlock]: [unsafe extern "C" fn(*mut T) -> i32; 2]) -> CGuard<'_, T> {
        // SAFETY: the lock is initialized, and borrowed while it is held.
        assert_eq!(unsafe { lock(self.0.get()) }, 0);
        CGuard(self, unlock)
    }
}

impl<T> Drop for CGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: this thread holds the lock.
        assert_eq!(unsafe { self.1(self.0.0.get()) }, 0);
    }
}

impl Default for CMutex {
    fn default() -> Self {
        Self(libc::PTHREAD_MUTEX_INITIALIZER.into())
    }
}

impl Default for CRwLock {
    fn default() -> Self {
        Self(libc::PTHREAD_RWLOCK_INITIALIZER.into())
    }
}

impl CMutex {
    pub fn lock(&self) -> impl Sized {
        self.take([libc::pthread_mutex_lock, libc::pthread_mutex_unlock])
    }
}

impl CRwLock {
    pub fn read(&self) -> impl Sized {
        self.take([libc::pthread_rwlock_rdlock, libc::pthread_rwlock_unlock])
    }

    pub fn write(&self) -> impl Sized {
        self.take([libc::pthread_rwlock_wrlock, libc::pthread_rwlock_unlock])
    }
}

/// The first frame that is not of this file.
pub fn leaf(sample: &crate::Sample) -> &str {
    let is_wrapper = |frame: &&String| {
        frame.contains("foreign::locks::") || frame.starts_with("core::mem::drop")
    };
    let is_c = sample
        .lock
        .as_ref()
        .is_some_and(|lock| lock.starts_with("pthread"));
    let mut frames = sample.frames.iter();
    frames.find(|frame| !is_c || !is_wrapper(frame)).unwrap()
}
