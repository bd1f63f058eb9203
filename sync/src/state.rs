//! The states of a lock, and who may enter in each. docs/lock-engine.md has them as a table.

/// A writer has claimed the lock, and holds it once there are no readers.
const WRITER: u32 = 1;
/// One of the readers may upgrade.
const UPGRADABLE: u32 = 2;
/// Whoever ends the hold must take the slow path. Changes only while the wait queue is locked.
const CONTENDED: u32 = 4;
/// The rest counts the readers.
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
    pub(crate) const fn readers(self) -> u32 {
        self.0 / READER
    }

    #[inline]
    pub(crate) const fn is_full(self) -> bool {
        self.readers() > MAX_READERS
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
            Mode::Drain => self.readers() == 0,
            Mode::Shared => self.0 & WRITER == 0,
            Mode::Recursive => !self.is_held_exclusively(),
        }
    }

    #[inline]
    pub(crate) const fn with(self, mode: Mode) -> State {
        State(self.0 + mode.bits())
    }

    /// The state after a holder in mode `from` has gone over to `to`, or has left.
    #[inline]
    pub(crate) const fn changed(self, from: Mode, to: Option<Mode>) -> State {
        let without = State(self.0 - from.bits());
        match to {
            Some(mode) => without.with(mode),
            None => without,
        }
    }

    pub(crate) const fn contended(self) -> State {
        State(self.0 | CONTENDED)
    }

    pub(crate) const fn uncontended(self) -> State {
        State(self.0 & !CONTENDED)
    }
}
