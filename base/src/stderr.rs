//! Standard error, without the lock of `std::io::stderr`, which a forked child may find held.

use crate::errno;

/// Writes the bytes in one call.
pub fn write(bytes: &[u8]) {
    // SAFETY: the pointer and the length are those of a slice.
    errno::keep(|| unsafe { libc::write(2, bytes.as_ptr().cast(), bytes.len() as _) });
}

/// Writes `spanlock: ` and the parts as one line. A long part is cut short, and control characters
/// become `?`.
pub fn warn(parts: &[&[u8]]) {
    const LONGEST_PART: usize = 200;
    let mut line = [b'\n'; 512];
    let text = parts.iter().flat_map(|part| part.iter().take(LONGEST_PART));
    let mut length = 0;
    for (place, &byte) in line[..511].iter_mut().zip(b"spanlock: ".iter().chain(text)) {
        *place = if byte.is_ascii_control() { b'?' } else { byte };
        length += 1;
    }
    write(&line[..=length]);
}
