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
