//! The recorder and pprof exporter inside spanlock.

pub mod clock;
mod disabled;
mod os;
pub mod settings;
mod wait;

pub use disabled::{contention, heap, resident_bytes};
