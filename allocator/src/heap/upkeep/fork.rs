//! Holds every lock across `fork`, so that the child gets a heap that no thread was changing.

use spanlock_base::fork::Handlers;

use super::{background, stores};
use crate::heap::central::density;
use crate::heap::os::{Fork, ForkStage};
use crate::heap::pages::{self, room};

pub static FORK_HANDLERS: Handlers = Handlers {
    before: || pass_locks(ForkStage::Before),
    in_parent: || {
        pass_locks(ForkStage::InParent);
        background::note_child();
    },
    in_child: || pass_locks(ForkStage::InChild),
};

fn pass_locks(stage: ForkStage) {
    // SAFETY: only the handlers come here. The registry's lock is the first taken and the last let go,
    // and which other locks there are changes only under it.
    let fork = &unsafe { Fork::new(stage) };
    if stage == ForkStage::Before {
        stores::all().for_each(|store| store.fork(fork));
    }
    pages::note_fork(fork);
    pages::pass_budget_lock(fork);
    room::pass_lock(fork);
    density::pass_lock(fork);
    background::pass_lock(fork);
    if stage != ForkStage::Before {
        stores::all().rev().for_each(|store| store.fork(fork));
    }
}
