//! Finds the holder that is missing from a stack because the unlock was the last thing that it did.
//!
//! A compiler makes such a call with a jump, so the return address leads to the holder's caller. But the
//! instruction before that address still says what was called. Our own locks keep their callers' frames.

use std::collections::HashMap;

use super::samples::Stack;

/// An unlock is never this far from the leaf of its stack, even in a debug build.
const DEEPEST: usize = 24;

/// By the addresses near the leaves of `stacks`, what the calls there seem to call.
#[cfg(native)]
pub(super) fn callees<'a>(stacks: impl Iterator<Item = &'a Stack>) -> HashMap<u64, u64> {
    let calls = stacks.flat_map(|stack| stack.iter().take(DEEPEST).copied());
    let calls = std::collections::HashSet::<u64>::from_iter(calls);
    let memory = (!calls.is_empty()).then(crate::os::memory::Memory::open);
    let Some(Ok(memory)) = memory else {
        return HashMap::new();
    };
    let callee = |call: u64| {
        let after = call.checked_add(1)?;
        let before: [u8; 6] = memory.array(after.checked_sub(6)?)?;
        let last = i32::from_le_bytes(*before.last_chunk()?);
        cfg_select! {
            target_arch = "x86_64" => {
                let target = after.wrapping_add_signed(last.into());
                match before {
                    [0xff, 0x15, ..] => memory.array(target).map(u64::from_le_bytes),
                    [_, 0xe8, ..] => Some(target),
                    _ => None,
                }
            }
            _ => {
                const BL: u32 = 0b100101;
                let words = i64::from(last << 6 >> 6);
                (last as u32 >> 26 == BL).then(|| after.wrapping_add_signed(4 * words - 4))
            }
        }
    };
    let found = |call| Some((call, callee(call)?));
    calls.into_iter().filter_map(found).collect()
}

#[cfg(not(native))]
pub(super) fn callees<'a>(_: impl Iterator<Item = &'a Stack>) -> HashMap<u64, u64> {
    _ = DEEPEST;
    HashMap::new()
}
