//! The shapes of memory: units, size classes, regions and spans. Nothing here locks or decides.

pub mod bits;
mod class;
pub mod directory;
mod list;
mod region;
mod roster;
mod span;
mod units;

pub use {class::*, list::*, region::*, roster::Among, span::*, units::*};
