//! Stacks from `.eh_frame`, which every Linux program has, so that users need no build flags.
//!
//! For each address a **rule** says where the caller's registers are. `cfi` works one out from the
//! tables of a **module** (the executable or a shared library), and `cache` keeps it for all threads.
//! A frame without a rule ends the stack. No step allocates or takes a lock, and every read of the
//! stack is checked first, so a walk is safe in any state of the program, even in a signal handler.
//!
//! `sleeper` stands apart: it follows the same rules through the stack of another thread, and allocates.

mod cache;
mod cfi;
mod memory;
pub(crate) mod module;
mod registers;
pub(crate) mod sleeper;

use memory::StackReader;
use module::{Finder, Module};
pub(crate) use registers::{Position, Registers};

/// Deep enough for async code in a debug build, at 1 KiB of the caller's stack.
const MAX_DEPTH: usize = 128;
/// Stands for the frames beyond that depth. No code can be at this address.
pub(crate) const TRUNCATED: u64 = 0x30;

/// Shows `visit` this thread's stack, from the caller outwards.
#[inline(never)]
pub(crate) fn with_stack<R>(visit: impl FnOnce(&[u64]) -> R) -> R {
    let mut frames = [0; MAX_DEPTH + 1];
    let registers = Registers::here();
    let stack = walk(registers, StackReader::own(registers.sp), &mut frames);
    // The first frame is this function's own.
    visit(stack.get(1..).unwrap_or_default())
}

/// Shows `visit` the stack that has these registers, such as one that a signal interrupted. This touches
/// no thread-local storage, which may allocate on first use in a library that was loaded by `dlopen`.
pub(crate) fn with_stack_at<R>(registers: Registers, visit: impl FnOnce(&[u64]) -> R) -> R {
    let reader = StackReader::unknown(registers.sp);
    visit(walk(registers, reader, &mut [0; MAX_DEPTH + 1]))
}

/// Fills `frames` with the address in `registers`, and then an address inside each enclosing call.
fn walk(
    mut registers: Registers,
    mut reader: StackReader,
    frames: &mut [u64; MAX_DEPTH + 1],
) -> &[u64] {
    let mut modules = Finder::default();
    let mut depth = 0;
    loop {
        if depth >= MAX_DEPTH {
            frames[MAX_DEPTH] = TRUNCATED;
            return frames;
        }
        let pc = registers.pc;
        frames[depth] = pc;
        depth += 1;
        let Some(identity) = modules.identify(pc) else {
            break;
        };
        let rule = cache::get(pc ^ identity).or_else(|| {
            let rule = cfi::rule_at(&Module::containing(pc)?, pc);
            cache::put(pc ^ identity, rule);
            Some(rule)
        });
        match rule.and_then(|rule| rule.apply(&registers, |at| reader.read(at))) {
            Some(caller) => registers = caller,
            None => break,
        }
    }
    &frames[..depth]
}

#[cfg(test)]
mod tests {
    use std::ffi::{c_int, c_void};
    use std::hint::black_box;

    use super::*;

    /// The calls that the C runtime's unwinder finds.
    fn reference() -> Vec<u64> {
        #[expect(improper_ctypes, reason = "C only hands the vector back to us")]
        unsafe extern "C" {
            fn _Unwind_Backtrace(
                step: extern "C" fn(*mut c_void, &mut Vec<u64>) -> c_int,
                calls: &mut Vec<u64>,
            ) -> c_int;
            fn _Unwind_GetIP(context: *mut c_void) -> u64;
        }
        extern "C" fn step(context: *mut c_void, calls: &mut Vec<u64>) -> c_int {
            // SAFETY: the unwinder passed this context.
            calls.extend(unsafe { _Unwind_GetIP(context) }.checked_sub(1));
            0
        }
        let mut calls = Vec::new();
        // SAFETY: the callback takes the argument that it is given.
        unsafe { _Unwind_Backtrace(step, &mut calls) };
        calls
    }

    /// Recurses through large and over-aligned frames, and returns our stack and the reference.
    #[inline(never)]
    fn both_stacks(depth: usize) -> (Vec<u64>, Vec<u64>) {
        #[repr(align(256))]
        struct Aligned([u8; 5000]);
        #[inline(never)]
        fn realigned(depth: usize) -> (Vec<u64>, Vec<u64>) {
            let local = Aligned([0; 5000]);
            black_box(&local.0);
            black_box(both_stacks(depth))
        }
        match depth {
            0 => (with_stack(<[u64]>::to_vec), reference()),
            _ if depth.is_multiple_of(3) => black_box(realigned(depth - 1)),
            _ => black_box(both_stacks(depth - 1)),
        }
    }

    #[test]
    fn stacks_match_the_c_runtime_with_a_cold_and_a_warm_cache() {
        for _ in 0..2 {
            let (ours, reference) = both_stacks(10);
            // The two were taken by different calls in the innermost function.
            let start = reference.iter().position(|&call| call == ours[1]).unwrap();
            assert!(ours.len() > 14, "{ours:x?}");
            assert_eq!(ours[1..], reference[start..]);
        }
    }

    #[test]
    fn a_deep_stack_keeps_its_innermost_frames_and_a_mark() {
        assert_eq!(both_stacks(150).0[MAX_DEPTH - 1..], [TRUNCATED]);
    }

    #[test]
    fn nonsense_in_the_registers_gives_a_short_stack() {
        let here = Registers::here();
        for bad in [0, 8, 4096, here.sp + 3, 1 << 46, u64::MAX - 7, u64::MAX] {
            let lost = Registers {
                sp: bad,
                fp: bad,
                lr: 0,
                ..here
            };
            for registers in [lost, Registers { pc: bad, ..here }] {
                let mut frames = [0; MAX_DEPTH + 1];
                assert_eq!(
                    walk(registers, StackReader::unknown(registers.sp), &mut frames),
                    [registers.pc]
                );
            }
        }
    }
}
