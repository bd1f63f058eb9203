//! The async locks, through the public API.
#![cfg(feature = "tokio")]

mod auto_traits;
mod behaviour;
#[cfg(all(target_os = "linux", feature = "profile"))]
#[path = "../support/child.rs"]
mod child;
#[cfg(all(unix, feature = "profile"))]
#[path = "../support/decode.rs"]
mod decode;
#[cfg(all(target_os = "linux", feature = "profile"))]
#[path = "../support/loader.rs"]
mod loader;
#[cfg(all(target_os = "linux", feature = "profile"))]
mod process;
#[cfg(all(unix, feature = "profile"))]
mod profiles;
