//! The public API of the first release, commit f0770bb, which later ones must keep.
//!
//! Compiling this program checks the items and their signatures. Running it checks the environment
//! variables and the routes. Add what a release adds; a line that has to change is a broken promise.

#![allow(dead_code, reason = "most of it is only there to be compiled")]
#![allow(deprecated, reason = "a deprecated item is still promised")]

#[macro_use]
mod declare;

#[cfg(feature = "has-tokio")]
mod async_locks;
#[cfg(feature = "has-http")]
mod http;
mod locks;
mod memory;
mod poison;
#[cfg(feature = "has-profile")]
mod profile;
#[cfg(feature = "has-serde")]
mod serde;
mod settings;
#[cfg(feature = "stand-ins")]
mod stand_ins {
    mod v0_12;
    mod v0_13;
}

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

fn main() {
    if std::env::args().any(|argument| argument == settings::ONLY_START) {
        return;
    }
    settings::check_variables();
    #[cfg(feature = "has-http")]
    http::check_routes();
}
