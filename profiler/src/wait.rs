//! What the locks say about a wait. These types exist with and without recording.

use spanlock_base::clock::Nanos;

/// A lock's name, which becomes the `lock` label of its samples.
pub type LockName = Option<&'static str>;

/// What one recorded wait stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Weight {
    /// How many waits.
    pub count: u64,
    /// How long they took together.
    pub delay: Nanos,
}

/// A stack that the profiler keeps for the life of the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct StackId(pub(crate) u32);

impl StackId {
    /// Stands for a stack that could not be kept, and is shown as `[lost]`.
    pub const LOST: StackId = StackId(0);
    /// Stands for nobody: the lock was free while its waiter woke. Shown as `[handoff]`.
    pub const HANDOFF: StackId = StackId(u32::MAX);

    /// Stands for a holder that was never seen to unlock before its waiters gave up. Shown as `[timed out]`.
    pub const TIMED_OUT: StackId = StackId(u32::MAX - 1);

    /// The id as a number that fits in an atomic. [`StackId::LOST`] is zero.
    #[inline]
    pub const fn to_bits(self) -> u32 {
        self.0
    }

    /// The reverse of [`StackId::to_bits`].
    #[inline]
    pub const fn from_bits(bits: u32) -> StackId {
        StackId(bits)
    }
}

/// A kind of lock that is not ours.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs, reason = "`name` spells each out")]
pub enum ForeignLock {
    StdMutex,
    StdRwLock,
    ParkingLotMutex,
    ParkingLotRwLock,
    DashMap,
    PthreadMutex,
    PthreadRwLock,
}

impl ForeignLock {
    const ALL: [(ForeignLock, &str); 7] = [
        (Self::StdMutex, "std::sync::Mutex"),
        (Self::StdRwLock, "std::sync::RwLock"),
        (Self::ParkingLotMutex, "parking_lot::Mutex"),
        (Self::ParkingLotRwLock, "parking_lot::RwLock"),
        (Self::DashMap, "dashmap"),
        (Self::PthreadMutex, "pthread_mutex"),
        (Self::PthreadRwLock, "pthread_rwlock"),
    ];

    /// The `lock` label of its samples.
    #[inline]
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The kind as a number that fits in an atomic. Never zero.
    #[inline]
    pub const fn to_bits(self) -> u8 {
        self as u8 + 1
    }

    /// The reverse of [`ForeignLock::to_bits`].
    #[inline]
    pub fn from_bits(bits: u8) -> Option<ForeignLock> {
        Some(Self::ALL.get(usize::from(bits).checked_sub(1)?)?.0)
    }
}

/// What a thread seems to ask of a lock that is not ours, as it goes to sleep.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ForeignRequest {
    /// The kind of lock.
    pub lock: ForeignLock,
    /// The address that all the lock's waiters know it by.
    pub address: usize,
    /// It wants to read.
    pub shared: bool,
    /// It has a deadline.
    pub timed: bool,
    /// If not, this may as well be a wait on a condition variable.
    pub certain: bool,
}
