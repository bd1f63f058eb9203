//! Turns what was recorded into profiles, and reads and writes pprof's format.
//!
//! `kinds` has one row for each kind of profile, which names the function in `sources` or `sampler` that
//! copies its `samples` out of the recorder. A `profile` is such a row with its samples. `symbolizer`
//! names the `stacks` through `symbols`, trims each stack by the rules of `origin`, and merges what
//! has become equal. The result is `symbolized`: it needs neither the process nor its files, and so
//! is also what reading a file gives. `text` prints one. `threads` takes the present stack of each thread.
//!
//! Every entry point that looks at this process runs [`unrecorded`], and none makes a recording
//! thread wait.

pub(crate) mod files;
mod idle;
#[cfg_attr(not(native), path = "no_inspect.rs")]
mod inspect;
mod kinds;
mod origin;
mod profile;
mod proto;
#[cfg_attr(not(all(native, feature = "cpu")), path = "no_sampler.rs")]
mod sampler;
mod samples;
mod sleeps;
mod sources;
mod stacks;
mod symbolized;
mod symbolizer;
mod symbols;
mod tail_calls;
mod text;
mod threads;
mod totals;
mod waits;

pub use idle::is_idle_worker;
#[cfg(native)]
pub use inspect::{copies_of, name_and_sleep};
pub use kinds::{Descriptor, KINDS, Kind, Scope};
pub use origin::{crates_of, is_std};
pub use profile::{Profile, collect, cpu, snapshot, symbolize, write_text};
pub use samples::{INHERITED_FRAME, TRUNCATED_FRAME};
pub use sleeps::{ForeignWaiter, foreign_waiters};
pub use symbolized::{Frame, Symbolized};
pub use symbolizer::{frames, frames_of, symbols};
pub use text::{bytes, time, without_cache};
pub use threads::{ThreadDump, ThreadRecord, ThreadState, all_threads, threads_by_id};
pub use totals::{Sample, Total, UNNAMED_LOCK};
pub use waits::{Histogram, LongWait, Tail, longest_waits, wait_histograms, wait_tails};

pub use crate::record::thread::unrecorded;
