//! What the process's tables and instructions say about an address. Each answer is worked out once,
//! since threads sleep in few places.

use std::collections::HashMap;
use std::ops::Range;

use super::library::Library;
use super::machine;
use crate::os::memory::Memory;
use crate::unwind::cfi::{self, Description};
use crate::unwind::module::{self, Module};

/// Of a longer function, only this much is looked at.
const MOST_BYTES: u64 = 256 << 10;

/// A call instruction.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    /// To the function at this address, perhaps by way of the linker's stub or table.
    To(u64),
    Indirect,
}

pub(super) struct Code {
    pub(super) memory: Memory,
    /// Sorted.
    regions: Vec<Range<u64>>,
    executable: Option<Module>,
    /// By the index of their region.
    libraries: HashMap<usize, Option<Library>>,
    descriptions: HashMap<u64, Option<Description>>,
    calls: HashMap<u64, Option<Call>>,
    sizes: HashMap<u64, Option<Range<u64>>>,
    sites: HashMap<(u64, u64), Vec<u64>>,
}

impl Code {
    pub(super) fn new(memory: Memory, mut regions: Vec<Range<u64>>) -> Self {
        regions.sort_unstable_by_key(|region| region.start);
        Self {
            memory,
            regions,
            executable: Module::executable(),
            libraries: HashMap::new(),
            descriptions: HashMap::new(),
            calls: HashMap::new(),
            sizes: HashMap::new(),
            sites: HashMap::new(),
        }
    }

    fn region(&self, address: u64) -> Option<usize> {
        let index = self.regions.partition_point(|region| region.end <= address);
        (self.regions.get(index)?.start <= address).then_some(index)
    }

    pub(super) fn contains(&self, address: u64) -> bool {
        self.region(address).is_some()
    }

    pub(super) fn describe(&mut self, pc: u64) -> Option<Description> {
        let (region, executable) = (self.region(pc)?, self.executable.as_ref()?);
        let describe = || {
            // It is never unloaded, so its tables are read in place.
            if executable.code_around(pc).is_some() {
                return cfi::describe(executable, pc);
            }
            let find = || Library::at(module::start_of_library(executable, pc)?, &self.memory);
            let library = self.libraries.entry(region).or_insert_with(find).as_ref()?;
            cfi::describe(&(library, &self.memory), pc)
        };
        self.descriptions.entry(pc).or_insert_with(describe).clone()
    }

    /// The call that ends with the byte at `pc`, if one does.
    pub(super) fn call_at(&mut self, pc: u64) -> Option<Call> {
        self.region(pc)?;
        if let Some(&call) = self.calls.get(&pc) {
            return call;
        }
        let target = machine::target_of_call(&self.memory, pc + 1);
        let call = match target.filter(|&target| self.contains(target)) {
            Some(target) => {
                let beyond = machine::target_of_stub(&self.memory, target);
                Some(Call::To(beyond.unwrap_or(target)))
            }
            None => machine::follows_indirect_call(&self.memory, pc + 1).then_some(Call::Indirect),
        };
        self.calls.insert(pc, call);
        call
    }

    /// The last byte of each call in `function` that goes to `callee`.
    pub(super) fn calls_to(&mut self, callee: u64, function: &Range<u64>) -> Vec<u64> {
        let key = (callee, function.start);
        if !self.sites.contains_key(&key) {
            let instructions = function.clone().take(MOST_BYTES as usize);
            let ends = instructions.skip(machine::ALIGNMENT - 1);
            let ends = ends.step_by(machine::ALIGNMENT);
            let sites = ends.filter(|&pc| self.call_at(pc) == Some(Call::To(callee)));
            let sites = sites.collect();
            self.sites.insert(key, sites);
        }
        self.sites[&key].clone()
    }

    /// The sizes that the frame at `pc` may have, by its prologue: several if it aligns the stack.
    /// `None` if that does not settle it, as with `alloca`.
    pub(super) fn frame_size(&mut self, pc: u64, frame: &Description) -> Option<Range<u64>> {
        let measure = || {
            // A part that was split off its function begins with the frame already made.
            let start = frame.framed_at.filter(|&at| at > frame.function.start)?;
            let length = pc.checked_sub(start)?.min(MOST_BYTES);
            let locals = machine::room_for_locals(&self.memory.bytes(start, length as usize)?)?;
            let with_saved = |bytes: u64| bytes.checked_add(frame.least_size);
            Some(with_saved(locals.start)?..with_saved(locals.end)?)
        };
        self.sizes.entry(pc).or_insert_with(measure).clone()
    }
}
