//! The few x86-64 instructions that a search has to know.
//!
//! Instructions differ in length, so bytes may match by chance. The search checks what it is told.

use std::ops::Range;

use crate::os::memory::Memory;

/// An instruction starts at a multiple of this.
pub(super) const ALIGNMENT: usize = 1;

fn relative(to: u64, offset: [u8; 4]) -> u64 {
    to.wrapping_add_signed(i32::from_le_bytes(offset).into())
}

/// Where the call that returns to `address` goes, if the instruction says.
pub(super) fn target_of_call(memory: &Memory, address: u64) -> Option<u64> {
    match memory.array::<6>(address.checked_sub(6)?)? {
        [_, 0xe8, offset @ ..] => Some(relative(address, offset)),
        // call [rip + offset]
        [0xff, 0x15, offset @ ..] => {
            (memory.array(relative(address, offset))).map(u64::from_le_bytes)
        }
        _ => None,
    }
}

pub(super) fn follows_indirect_call(memory: &Memory, address: u64) -> bool {
    let before = memory.array::<8>(address.wrapping_sub(8));
    let is_call = |bytes: &[u8]| match *bytes {
        [0xff, operand, ref rest @ ..] if operand >> 3 & 7 == 2 => {
            let (mode, has_index) = (operand >> 6, operand & 7 == 4);
            let base = rest.first().filter(|_| has_index).unwrap_or(&operand) & 7;
            let offset = match (mode, base) {
                (0, 5) | (2, _) => 4,
                (1, _) => 1,
                _ => 0,
            };
            rest.len() == usize::from(has_index && mode != 3) + offset
        }
        _ => false,
    };
    before.is_some_and(|bytes| (0..bytes.len()).any(|start| is_call(&bytes[start..])))
}

/// Where the code at `address` leads, if it is a stub of the procedure linkage table.
pub(super) fn target_of_stub(memory: &Memory, address: u64) -> Option<u64> {
    const ENDBR64: [u8; 4] = [0xf3, 0x0f, 0x1e, 0xfa];
    const BND: [u8; 1] = [0xf2];
    let bytes = memory.array::<11>(address)?;
    let rest = bytes.strip_prefix(&ENDBR64).unwrap_or(&bytes);
    let rest = rest.strip_prefix(&BND).unwrap_or(rest);
    // jmp [rip + offset]
    let (offset, rest) = rest.strip_prefix(&[0xff, 0x25])?.split_first_chunk()?;
    let end = address + (bytes.len() - rest.len()) as u64;
    memory.array(relative(end, *offset)).map(u64::from_le_bytes)
}

/// How many bytes `code` may have taken off the stack pointer, not counting pushes. It begins where a
/// prologue has set the frame pointer. `None` if the amount is computed.
pub(super) fn room_for_locals(code: &[u8]) -> Option<Range<u64>> {
    /// Enough for the pushes, and for the probes of a frame that is too small to get a loop of them.
    const PROLOGUE: usize = 160;
    /// `mov qword ptr [rsp], 0` and `or qword ptr [rsp], 0`. A large frame is made in steps, with one
    /// of these after each but the last.
    const PROBES: [[u8; 4]; 2] = [[0x48, 0xc7, 0x04, 0x24], [0x48, 0x83, 0x0c, 0x24]];

    // `sub rsp, REGISTER`, or `mov rsp, REGISTER` unless that is an epilogue's `rbp`.
    let is_computed = |bytes: &[u8]| {
        matches!(*bytes, [0x48 | 0x4c, 0x29 | 0x89, operands] if operands & 0xc7 == 0xc4)
            && bytes != [0x48, 0x89, 0xec]
    };
    if code.windows(3).any(is_computed) {
        return None;
    }
    let (mut room, mut alignment, mut in_loop) = (0, 1, false);
    for start in 0..code.len().min(PROLOGUE) {
        let (instruction, constant, rest): (_, i64, _) = match code[start..] {
            [prefix, 0x83, operation, byte, ref rest @ ..] => {
                ([prefix, operation], (byte as i8).into(), rest)
            }
            [prefix, 0x81, operation, a, b, c, d, ref rest @ ..]
            | [prefix, 0x8d, operation, 0x24, a, b, c, d, ref rest @ ..] => (
                [prefix, operation],
                i32::from_le_bytes([a, b, c, d]).into(),
                rest,
            ),
            _ => continue,
        };
        match (instruction, constant) {
            // and rsp, -ALIGNMENT
            ([0x48, 0xe4], -4096..0) => alignment = -constant,
            // `sub r11, BYTES` or `lea r11, [rsp - BYTES]` sets the end of a loop of steps.
            ([0x49, 0xeb], 4096..) | ([0x4c, 0x9c], ..=-4096) => {
                (room, in_loop) = (room + constant.abs(), true);
            }
            ([0x48, 0xec], 0..) if in_loop => in_loop = false,
            // `sub rsp, BYTES`, or `add rsp, -128`, which is shorter.
            ([0x48, 0xec], 0..) | ([0x48, 0xc4], -128) => {
                room += constant.abs();
                if !PROBES.iter().any(|probe| rest.starts_with(probe)) {
                    break;
                }
            }
            _ => {}
        }
    }
    Some(room as u64..(room + alignment) as u64)
}
