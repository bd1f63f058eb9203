//! Why an arena could not allocate.

#![forbid(unsafe_code)]

use std::alloc::LayoutError;
use std::error::Error;
use std::fmt;

/// An [`Arena`](super::Arena) could not allocate. Its message says why.
///
/// The arena is unchanged, and a smaller request may still succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AllocErr {
    cause: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cause {
    Overflow,
    Limit,
    OutOfMemory,
}

impl AllocErr {
    pub(super) const OVERFLOW: Self = Self::new(Cause::Overflow);
    pub(super) const LIMIT: Self = Self::new(Cause::Limit);
    pub(super) const OUT_OF_MEMORY: Self = Self::new(Cause::OutOfMemory);

    const fn new(cause: Cause) -> Self {
        Self { cause }
    }

    pub(super) fn overflow(_: LayoutError) -> Self {
        Self::OVERFLOW
    }

    #[cold]
    #[inline(never)]
    #[track_caller]
    pub(super) fn panic(self) -> ! {
        panic!("{self}")
    }
}

impl fmt::Display for AllocErr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = match self.cause {
            Cause::Overflow => "the size overflows",
            Cause::Limit => "it would exceed the allocation limit",
            Cause::OutOfMemory => "out of memory",
        };
        write!(f, "arena allocation failed: {cause}")
    }
}

impl Error for AllocErr {}

/// The error of [`Arena::try_alloc_try_with`](super::Arena::try_alloc_try_with).
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AllocOrInitError<E> {
    /// The arena could not allocate, and the closure was not called.
    Alloc(AllocErr),
    /// The closure failed.
    Init(E),
}

impl<E> From<AllocErr> for AllocOrInitError<E> {
    fn from(error: AllocErr) -> Self {
        Self::Alloc(error)
    }
}

impl<E: fmt::Display> fmt::Display for AllocOrInitError<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Alloc(error) => error.fmt(f),
            Self::Init(error) => write!(f, "initialization failed: {error}"),
        }
    }
}

impl<E: Error> Error for AllocOrInitError<E> {}

/// Turns the result of a `try_` method into that of its panicking form.
#[inline(always)]
#[track_caller]
pub(super) fn or_panic<T>(result: Result<T, AllocErr>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => error.panic(),
    }
}
