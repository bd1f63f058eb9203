//! Profiles of lock contention and of the heap, in the format that pprof tools read.
//!
//! Recording is on from the start of the process and needs no call. See [`settings`](crate::settings)
//! to tune it.
//!
//! ```
//! use spanlock::profile::{self, Kind};
//!
//! let before = profile::snapshot(Kind::Mutex);
//! // ... the work to look at ...
//! let delta = profile::snapshot(Kind::Mutex).since(&before);
//!
//! println!("{delta}");
//! let mut file = Vec::new(); // or std::fs::File::create("mutex.pb.gz")?
//! delta.write_pprof(&mut file)?;
//! # assert!(file.starts_with(&[0x1f, 0x8b]));
//! # Ok::<(), std::io::Error>(())
//! ```
//!
//! A test can hold a budget for its own lock or function, whatever other tests are doing:
//!
//! ```
//! # use spanlock::profile::{self, Kind};
//! # use std::time::Duration;
//! let before = profile::snapshot(Kind::Mutex);
//! // ... the work to look at ...
//! let held = profile::snapshot(Kind::Mutex).since(&before).for_lock("prices");
//! assert!(held.total().time < Duration::from_millis(100), "{held}");
//! ```

pub use spanlock_profiler::export::{Kind, Profile, Sample, Total, snapshot};
