//! The live view of locks and threads, and the routes that serve it with the profiles. This crate is
//! internal: depend on `spanlock`.
//!
//! A request takes the same way whoever received it:
//!
//! 1. A *front end* reads it: `server` on a socket of our own, `router` inside the
//!    application's axum server. Front ends never block.
//! 2. `routes` turns it into a *route*, or refuses it.
//! 3. `workers` admits the route within `limits` and runs it on a thread of its own.
//! 4. The front end sends the response. It holds a *ticket* meanwhile, and drops it to
//!    cancel the work when the client leaves.
//!
//! Only `std`'s locks are used here, and all of it runs unrecorded: the routes answer
//! while the application is wedged, and do not show up in what they serve.

#[cfg(feature = "http")]
mod hosts;
#[cfg(feature = "http")]
mod limits;
mod live;
#[cfg(feature = "http")]
mod message;
#[cfg(feature = "axum")]
mod router;
#[cfg(feature = "http")]
mod routes;
#[cfg(feature = "http")]
mod server;
#[cfg(feature = "http")]
mod workers;

pub use live::{AsyncLocks, LiveLocks, Threads, live_locks, threads};
#[cfg(feature = "axum")]
pub use router::axum_router;
#[cfg(feature = "http")]
pub use server::{Server, serve};
