//! Copying the short strings and slices that arenas mostly hold.

use std::ptr::NonNull;

/// `memcpy`, with fewer branches up to 64 bytes. Lengths that vary make each of them a guess, and a wrong
/// guess costs more than the copy.
///
/// # Safety
///
/// As for [`std::ptr::copy_nonoverlapping`].
#[inline]
pub unsafe fn bytes(from: NonNull<u8>, to: NonNull<u8>, len: usize) {
    // SAFETY: the caller's promise is the one that these need, and the lengths are in their ranges.
    unsafe {
        match len {
            16..=64 => four_pieces::<16>(from, to, len),
            4..16 => four_pieces::<4>(from, to, len),
            _ => to.copy_from_nonoverlapping(from, len),
        }
    }
}

/// Copies two pieces from each end. They overlap as much as the length requires.
///
/// # Safety
///
/// As for [`bytes`], and `PIECE <= len <= 4 * PIECE`.
#[inline(always)]
unsafe fn four_pieces<const PIECE: usize>(from: NonNull<u8>, to: NonNull<u8>, len: usize) {
    let (inward, last) = (len / (2 * PIECE) * PIECE, len - PIECE);
    for offset in [0, inward, last - inward, last] {
        // SAFETY: `inward <= last`, so every piece ends within `len`.
        unsafe {
            to.add(offset)
                .copy_from_nonoverlapping(from.add(offset), PIECE)
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_is_copied_exactly() {
        let from: Vec<u8> = (1..=100).collect();
        for len in 0..=from.len() {
            let mut to = [0_u8; 101];
            // SAFETY: both are long enough.
            unsafe {
                bytes(
                    NonNull::from(&from[..]).cast(),
                    NonNull::from(&mut to).cast(),
                    len,
                )
            };
            assert_eq!(to[..len], from[..len]);
            assert!(to[len..].iter().all(|&byte| byte == 0));
        }
    }
}
