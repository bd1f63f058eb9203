//! The locks inside spanlock.

pub mod inner;
#[cfg(feature = "profile")]
pub mod live;
mod os;
