//! The few aarch64 instructions that a search has to know.

use std::ops::Range;

use crate::os::memory::Memory;

/// An instruction starts at a multiple of this.
pub(super) const ALIGNMENT: usize = 4;

fn instruction(memory: &Memory, address: u64) -> Option<u32> {
    let is_aligned = address.is_multiple_of(ALIGNMENT as u64);
    is_aligned.then(|| memory.array(address).map(u32::from_le_bytes))?
}

/// The low `bits` of `field`, as a signed number.
fn signed(field: u32, bits: u32) -> i64 {
    ((field << (32 - bits)) as i32 >> (32 - bits)).into()
}

/// Where the call that returns to `address` goes, if the instruction says.
pub(super) fn target_of_call(memory: &Memory, address: u64) -> Option<u64> {
    let call = address.checked_sub(4)?;
    let bl = instruction(memory, call).filter(|word| word >> 26 == 0b10_0101)?;
    Some(call.wrapping_add_signed(signed(bl, 26) * 4))
}

pub(super) fn follows_indirect_call(memory: &Memory, address: u64) -> bool {
    // `blr`, and its forms that authenticate the pointer.
    instruction(memory, address.wrapping_sub(4))
        .is_some_and(|word| word & 0xfeff_f000 == 0xd63f_0000)
}

/// Where the code at `address` leads, if it is a stub of the procedure linkage table.
pub(super) fn target_of_stub(memory: &Memory, address: u64) -> Option<u64> {
    const BTI_C: u32 = 0xd503_245f;
    let start = address + 4 * u64::from(instruction(memory, address)? == BTI_C);
    // adrp x16, PAGE; ldr x17, [x16, OFFSET]
    let adrp = instruction(memory, start).filter(|word| word & 0x9f00_001f == 0x9000_0010)?;
    let ldr = instruction(memory, start + 4).filter(|word| word & 0xffc0_03ff == 0xf940_0211)?;
    let pages = signed(adrp >> 5 << 2 | adrp >> 29 & 3, 21);
    let page = (start & !0xfff).wrapping_add_signed(pages << 12);
    let entry = page.wrapping_add(u64::from(ldr >> 10 & 0xfff) * 8);
    memory.array(entry).map(u64::from_le_bytes)
}

/// How many bytes `code` may have taken off the stack pointer. It begins where a prologue has set the
/// frame pointer. `None` if the amount is computed.
pub(super) fn room_for_locals(code: &[u8]) -> Option<Range<u64>> {
    /// Enough for the probes of a frame that is too small to get a loop of them.
    const PROLOGUE: usize = 24;

    let words = || code.as_chunks().0.iter().copied().map(u32::from_le_bytes);
    // `sub sp, sp, REGISTER`, `and sp, ...`, or `mov sp, REGISTER` unless that is an epilogue's `x29`.
    let is_computed = |word: u32| {
        word & 0xffe0_03ff == 0xcb20_03ff
            || word & 0xff80_001f == 0x9200_001f
            || word & 0xffff_fc1f == 0x9100_001f && word != 0x9100_03bf
    };
    if words().any(is_computed) {
        return None;
    }
    // sub sp, sp, BYTES, which may be shifted by 12
    let subtractions = (words().take(PROLOGUE)).filter(|word| word & 0xff80_03ff == 0xd100_03ff);
    let bytes = |word: u32| u64::from(word >> 10 & 0xfff) << (12 * (word >> 22 & 1));
    let room: u64 = subtractions.map(bytes).sum();
    Some(room..room + 1)
}
