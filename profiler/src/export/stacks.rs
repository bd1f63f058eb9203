//! The recorder's stacks, as addresses and as names.

use std::collections::{HashMap, HashSet};

use super::origin::Origin;
use super::samples::{HANDOFF, LOST, SYNTHETIC_FRAMES, Stack, TIMED_OUT};
use super::symbols::{Symbols, resolve as resolve_addresses};
use crate::record::contention::{self, StackId};
use crate::record::tables::table::Entry;

pub(super) fn addresses(stack: Option<Entry>) -> Stack {
    stack.map_or_else(|| [LOST].into(), |entry| entry.key().collect())
}

pub(super) fn lock_stack(id: StackId) -> Stack {
    match id {
        StackId::HANDOFF => [HANDOFF].into(),
        StackId::TIMED_OUT => [TIMED_OUT].into(),
        _ => addresses(contention::stack(id)),
    }
}

pub(super) fn resolve<'a>(
    stacks: impl Iterator<Item = &'a Stack>,
    names: &HashMap<u64, String>,
) -> Symbols {
    let names = names.iter().map(|(&address, name)| (address, &**name));
    let synthetic = names.chain(SYNTHETIC_FRAMES);
    let mut addresses: HashSet<u64> = stacks.flatten().copied().collect();
    for (address, _) in synthetic.clone() {
        addresses.remove(&address);
    }
    let mut symbols = resolve_addresses(&addresses);
    for (address, name) in synthetic {
        symbols.name_synthetic(address, name);
    }
    symbols
}

/// The name and the origin of each frame, leaf first.
pub(super) fn functions<'a>(
    symbols: &'a Symbols,
    stack: &'a [u64],
) -> impl Iterator<Item = (&'a str, Origin)> {
    stack.iter().flat_map(|&address| {
        let lines = symbols.at(address).1;
        let named = (lines.iter()).map(|line| (&*line.function.name, line.function.origin));
        named.chain(lines.is_empty().then_some(("", Origin::Unknown)))
    })
}
