//! The CPU profile, on targets where a stack cannot be taken safely in a signal handler.

use std::io;
use std::time::Duration;

use super::Profile;

/// Not available on this target.
///
/// # Errors
/// Always `Unsupported`.
pub fn cpu(_duration: Duration, _cancelled: &dyn Fn() -> bool) -> io::Result<Profile> {
    Err(io::Error::new(
        io::ErrorKind::Unsupported,
        "CPU profiles need Linux on x86-64 or aarch64",
    ))
}
