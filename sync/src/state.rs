//! The states of a lock, and who may enter in each. docs/lock-engine.md has them as a table.

/// A writer has claimed the lock, and holds it once there are no readers.
const WRITER: u32 = 1;
/// One of the readers may upgrade.
const UPGRADABLE: u32 = 2;
/// Whoever ends the hold must take the slow path. Changes only while the wait queue is locked.
const CONTENDED: u32 = 4;
/// The rest counts the readers. With `CONTENDED` it counts one more than there are, so that the last
/// one still holds the lock when it has taken itself off the count and finds that bit. It gives up
/// the extra one in the slow path.
const READER: u32 = 8;

/// Half of what the count can hold, so that threads which pass the check together still fit.
const MAX_READERS: u32 = u32::MAX / READER / 2;

/// What a thread asks of a lock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    /// To claim it. The claim is a hold once there are no readers.
    Exclusive,
    /// Having claimed it, to see the readers gone.
    Drain,
    Shared,
    /// To read, even past a claim.
    Recursive,
    Upgradable,
}

impl Mode {
    pub(crate) const ALL: [Mode; 5] = [
        Mode::Exclusive,
        Mode::Drain,
        Mode::Shared,
        Mode::Recursive,
        Mode::Upgradable,
    ];

    /// What a holder in this mode adds to the state.
    #[inline]
    pub(crate) const fn bits(self) -> u32 {
        match self {
            Mode::Exclusive => WRITER,
            Mode::Drain => 0,
            Mode::Shared | Mode::Recursive => READER,
            Mode::Upgradable => READER | UPGRADABLE,
        }
    }

    /// Whether a holder in this mode counts as a reader.
    #[inline]
    pub(crate) const fn reads(self) -> bool {
        !matches!(self, Mode::Exclusive | Mode::Drain)
    }

    /// Whether any number of threads can hold the lock in this mode.
    #[inline]
    pub(crate) const fn is_shared(self) -> bool {
        matches!(self, Mode::Shared | Mode::Recursive)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct State(pub(crate) u32);

impl State {
    pub(crate) const FREE: State = State(0);

    #[inline]
    const fn count(self) -> u32 {
        self.0 / READER
    }

    /// A last reader that is on its way to the slow path is still one.
    #[inline]
    pub(crate) const fn readers(self) -> u32 {
        self.uncontended().count()
    }

    /// Whether a reader that takes itself off the count in this state must go on to the slow path.
    ///
    /// It is one comparison, so that the drop of a `LockResult`, which has two copies of the unlock, is still
    /// inlined. A call to that could be a tail call, and lose the holder's frame.
    #[inline]
    pub(crate) const fn keeps_last_reader(self) -> bool {
        debug_assert!(!self.is_contended() || self.count() >= 2);
        self.0 & !(WRITER | UPGRADABLE) == CONTENDED + 2 * READER
    }

    #[inline]
    pub(crate) const fn is_full(self) -> bool {
        self.count() > MAX_READERS
    }

    #[inline]
    pub(crate) const fn is_held(self) -> bool {
        self.0 & !CONTENDED != 0
    }

    #[inline]
    pub(crate) const fn is_held_exclusively(self) -> bool {
        self.0 & !CONTENDED == WRITER
    }

    #[inline]
    pub(crate) const fn is_contended(self) -> bool {
        self.0 & CONTENDED != 0
    }

    #[inline]
    pub(crate) const fn admits(self, mode: Mode) -> bool {
        match mode {
            Mode::Exclusive | Mode::Upgradable => self.0 & (WRITER | UPGRADABLE) == 0,
            Mode::Drain => self.count() == 0,
            Mode::Shared => self.0 & WRITER == 0,
            Mode::Recursive => !self.is_held_exclusively(),
        }
    }

    /// Whether one addition to the state lets `mode` in.
    #[inline]
    pub(crate) const fn admits_at_once(self, mode: Mode) -> bool {
        let upgradable = if mode.is_shared() { 0 } else { UPGRADABLE };
        self.0 & (WRITER | CONTENDED | upgradable) == 0 && !self.is_full()
    }

    #[inline]
    pub(crate) const fn with(self, mode: Mode) -> State {
        self.adding(mode.bits())
    }

    /// The state after a holder in mode `from` has gone over to `to`, or has left.
    #[inline]
    pub(crate) const fn changed(self, from: Mode, to: Option<Mode>) -> State {
        let kept = match to {
            Some(mode) => mode.bits(),
            None => 0,
        };
        self.adding(kept.wrapping_sub(from.bits()))
    }

    #[inline]
    const fn adding(self, bits: u32) -> State {
        let sum = State(self.uncontended().0.wrapping_add(bits));
        if self.is_contended() {
            sum.contended()
        } else {
            sum
        }
    }

    #[inline]
    pub(crate) const fn contended(self) -> State {
        let has_no_extra = !self.is_contended() && self.count() != 0;
        State((self.0 | CONTENDED) + if has_no_extra { READER } else { 0 })
    }

    /// A count of one stays: it is the hold of the last reader.
    #[inline]
    pub(crate) const fn uncontended(self) -> State {
        let has_extra = self.is_contended() && self.count() > 1;
        State((self.0 & !CONTENDED) - if has_extra { READER } else { 0 })
    }
}
