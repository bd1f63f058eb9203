//! The states of a lock, and who may enter in each.
//!
//! | `WRITER` | `UPGRADABLE` | readers | Meaning |
//! |---|---|---|---|
//! | 0 | 0 | 0 | Free |
//! | 0 | 0 | n | Held by n readers |
//! | 0 | 1 | n | The same, and one of them may upgrade |
//! | 1 | 0 | n | Claimed by a writer, who waits for n readers to leave |
//! | 1 | 0 | 0 | Held by a writer |
//!
//! `ATTEND` may be set in any of them. It sends whoever ends the hold to the bucket, and only a
//! visit sets or clears it. A free lock has it only while the last reader is on the way there.

const WRITER: u32 = 1;
const UPGRADABLE: u32 = 2;
const ATTEND: u32 = 4;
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
        self.0 & !ATTEND != 0
    }

    #[inline]
    pub(crate) const fn is_held_exclusively(self) -> bool {
        self.0 & !ATTEND == WRITER
    }

    #[inline]
    pub(crate) const fn is_attended(self) -> bool {
        self.0 & ATTEND != 0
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

    pub(crate) const fn attended(self) -> State {
        State(self.0 | ATTEND)
    }

    pub(crate) const fn unattended(self) -> State {
        State(self.0 & !ATTEND)
    }
}
