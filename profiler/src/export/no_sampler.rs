//! The CPU profile in a build without the sampler.

use std::io;
use std::time::Duration;

use super::samples::Samples;

pub(super) fn collect(_: Duration, _: &dyn Fn() -> bool) -> io::Result<Samples> {
    let reason = match cfg!(feature = "cpu") {
        // Elsewhere a stack cannot be taken safely in a signal handler.
        true => "CPU profiles need Linux on x86-64 or aarch64",
        false => "CPU profiles need spanlock's `cpu` feature, which is off in this program",
    };
    Err(io::Error::new(io::ErrorKind::Unsupported, reason))
}
