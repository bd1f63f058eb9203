//! A huge-page allocator, and locks that profile their own contention.
//!
//! ```
//! #[global_allocator]
//! static ALLOC: spanlock::Allocator = spanlock::Allocator::new();
//!
//! fn main() {
//!     let names = spanlock::Mutex::new(Vec::new());
//!     names.lock().push("recorded if anybody has to wait");
//!     println!("{}", spanlock::stats());
//! }
//! ```
//!
//! Nothing needs setting up, and profiling is on from the start.
//!
//! | To | Use |
//! |---|---|
//! | Allocate faster, and give memory back | [`Allocator`], [`stats()`], [`release()`] |
//! | Allocate many objects and free them together | [`Arena`] |
//! | Profile the locks of std, parking_lot, dashmap and C libraries as they are | The feature `all-locks` |
//! | Replace parking_lot's locks | [`Mutex`], [`RwLock`], [`Condvar`], [`ReentrantMutex`] |
//! | Replace std's locks | [`poison`] |
//! | Replace tokio's locks | `tokio`, with the feature of that name |
//! | See who made whom wait, and where memory went | `profile` and `live_locks`, with the default feature `profile` |
//! | See what every thread is doing | `threads`, with the same feature |
//! | Serve all that over HTTP | `serve` with the feature `http`, or `axum_router` with `axum` |
//! | Change a default | [`settings`] |
//!
//! The manual is in the repository's `docs` directory.

#[cfg(feature = "all-locks")]
mod all_locks;
mod locks;
mod memory;
#[cfg(feature = "profile")]
pub mod profile;
#[cfg(feature = "profile")]
mod service;
pub mod settings;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use locks::*;
pub use memory::*;
#[cfg(feature = "profile")]
pub use service::*;

#[cfg(all(doctest, feature = "profile"))]
#[doc = include_str!("../README.md")]
struct Readme;
