//! On the targets where another thread's stack cannot be taken.

use crate::unwind::Position;

#[derive(Default)]
pub(super) struct Sleepers(());

impl Sleepers {
    pub(super) fn stack(&mut self, _: Position) -> Option<Vec<u64>> {
        None
    }
}
