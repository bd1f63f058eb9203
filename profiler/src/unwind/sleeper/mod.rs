//! The stack of a sleeping thread, from the two registers that `/proc` shows: `sp` and `pc`.
//!
//! The thread may wake at any moment, and unmap its stack or unload a library. So both are read through
//! [`Memory`], and the caller must check afterwards that the thread stayed asleep.
//!
//! The other registers are unknown, which is written as zero, until a frame is passed that saved them.
//! A frame that needs one sooner has its caller looked for by `search`. That reads the program's
//! instructions through `code`, and `machine` decodes them.

mod code;
mod library;
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod machine;
mod search;
#[cfg(test)]
mod tests;

use std::ops::Range;

use super::{MAX_DEPTH, Registers, TRUNCATED};
use crate::os::memory::Memory;
use code::Code;
use search::{Step, Walk};

/// Walks stacks, and remembers what it learns of the code. It is for one moment, since libraries change.
pub(crate) struct Walker(Code);

impl Walker {
    /// `code` is the addresses that the process has code at.
    pub(crate) fn new(memory: Memory, code: Vec<Range<u64>>) -> Self {
        Self(Code::new(memory, code))
    }

    /// `pc`, and then an address inside each enclosing call. [`TRUNCATED`] stands for any that are missing.
    pub(crate) fn stack(&mut self, sp: u64, pc: u64) -> Vec<u64> {
        self.stack_with_fp(sp, pc, 0)
    }

    /// The same, where the thread has said what its frame pointer is.
    pub(crate) fn stack_with_fp(&mut self, sp: u64, pc: u64, fp: u64) -> Vec<u64> {
        let mut walk = Walk::new(&mut self.0);
        let mut stack = vec![pc];
        let mut step = walk.first_step(&Registers { pc, sp, fp, lr: 0 });
        while let Step::Caller(caller) = step
            && stack.len() < MAX_DEPTH
        {
            stack.push(caller.pc);
            step = walk.step(&caller);
        }
        stack.extend((!matches!(step, Step::End)).then_some(TRUNCATED));
        stack
    }
}
