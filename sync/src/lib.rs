//! The locks inside spanlock.

pub mod inner;
mod os;
