//! Turns what was recorded into profiles.
//!
//! `profile` copies the counters. `report` names the addresses through `symbols`, trims each stack
//! by the rules of `origin`, and merges what has become equal. `pprof` and `text` write a report out.
//! Every entry point runs [`unrecorded`], and none makes a recording thread wait.

#[cfg(feature = "cpu")]
#[cfg_attr(not(native), path = "no_cpu.rs")]
mod cpu;
mod files;
mod origin;
mod pprof;
mod profile;
mod report;
mod symbols;
mod text;
mod waits;

#[cfg(feature = "cpu")]
pub use cpu::cpu;
#[cfg(all(native, feature = "cpu"))]
pub(crate) use cpu::forget_cpu_collections;
pub(crate) use files::write_files;
pub use profile::{Kind, Profile, as_allocs, snapshot, unit, waiting};
pub use report::{Frame, comments, frames, frames_of, symbol, symbols};
pub use text::{folded, write_text};
pub use waits::{Histogram, LongWait, longest_waits, wait_histograms};

pub use crate::thread::unrecorded;
