//! The routes and the live view, as a client and a watchdog see them.
#![cfg(unix)]

mod client;
#[path = "../support/decode.rs"]
mod decode;
mod hosts;
mod limits;
mod live;
#[cfg(target_os = "linux")]
mod memory;
mod overview;
mod process;
#[cfg(feature = "axum")]
mod router;
mod routes;
mod support;
#[cfg(target_os = "linux")]
mod threads;

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();
