//! What readers ask about other threads and their memory. None of it can fault or wake anybody.

use super::symbols::code;
use crate::os::memory::Memory;
use crate::os::threads::ThreadId;
use crate::unwind::Position;
use crate::unwind::sleeper::Walker;

/// Unwinds threads from the registers that they left as they went to sleep.
#[derive(Default)]
pub(super) struct Sleepers(Option<Walker>);

impl Sleepers {
    /// The caller checks afterwards that the thread was asleep throughout.
    pub(super) fn stack(&mut self, Position([pc, sp, fp]): Position) -> Option<Vec<u64>> {
        let walker = match &mut self.0 {
            Some(walker) => walker,
            none => none.insert(Walker::new(Memory::open().ok()?, code())),
        };
        Some(walker.stack_with_fp(sp, pc, fp))
    }
}

/// The bytes at each address, where there are any.
pub fn copies_of<const N: usize>(addresses: &[usize]) -> Vec<Option<[u8; N]>> {
    let memory = Memory::open().ok();
    let copy = |&address: &usize| memory.as_ref()?.array(address as u64);
    addresses.iter().map(copy).collect()
}

/// The kernel's name for a thread of this process, and whether it sleeps.
pub fn name_and_sleep(thread: u64) -> Option<(String, bool)> {
    let status = ThreadId(thread.try_into().ok()?).stat().ok()?;
    Some((status.name, status.state == 'S'))
}
