//! The ground floor of spanlock. This crate is internal: depend on `spanlock`.
//!
//! Each mechanism that several crates need is here once, and calls nothing else of ours. Unless its own
//! page says otherwise, a function here leaves `errno` alone, takes no lock, and neither allocates nor
//! panics: its callers are `malloc`, unlocks and a signal handler.
//!
//! [`process`] states the order of constructors, and [`fork`] that of fork handlers.

pub mod clock;
#[cfg(target_os = "linux")]
pub mod descriptors;
mod environment;
pub mod errno;
pub mod fork;
pub mod futex;
pub mod host;
pub mod limit;
#[cfg(target_os = "linux")]
pub mod proc;
pub mod process;
pub mod settings;
pub mod shim;
pub mod stderr;
pub mod thread;
pub mod tls;

at_load!(Base, {
    process::stay_loaded();
    fork::install();
    settings::read_environment();
    settings::read_http_hosts();
});
