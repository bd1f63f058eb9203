//! Everything that differs between operating systems. `cfg(native)` is Linux on x86-64 or aarch64.

#[cfg(all(native, feature = "profile"))]
pub(crate) mod linux;
#[cfg(feature = "profile")]
mod process;
#[cfg(all(native, feature = "cpu"))]
pub(crate) mod ticks;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(feature = "profile")]
pub(crate) use process::*;
#[cfg(unix)]
pub(crate) use unix::*;
#[cfg(windows)]
pub(crate) use windows::*;

/// Writes a line to standard error in one call, with no lock and no allocation.
///
/// A long part is cut short, and control characters become `?`, so that it stays one line.
pub(crate) fn warn(parts: &[&[u8]]) {
    const LONGEST_PART: usize = 200;
    let _errno = KeepErrno::new();
    let mut line = [b'\n'; 512];
    let text = parts.iter().flat_map(|part| part.iter().take(LONGEST_PART));
    let mut length = 0;
    for (place, &byte) in line[..511].iter_mut().zip(b"spanlock: ".iter().chain(text)) {
        *place = if byte.is_ascii_control() { b'?' } else { byte };
        length += 1;
    }
    write_stderr(&line[..=length]);
}

/// Writes to standard error without the lock of `std::io::stderr`, which a forked child may find held.
pub(crate) fn write_stderr(bytes: &[u8]) {
    // SAFETY: the pointer and the length are those of a slice.
    unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len() as _) };
}
