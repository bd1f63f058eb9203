//! The async locks, through the public API.
#![cfg(feature = "tokio")]

mod auto_traits;
mod behaviour;
#[cfg(all(unix, feature = "profile"))]
#[path = "../support/decode.rs"]
mod decode;
#[cfg(all(unix, feature = "profile"))]
mod profiles;
