//! What an arena and its open scopes hold, and may hold.

#![forbid(unsafe_code)]

use std::cell::Cell;

use super::chain::{Block, FOOTER};

pub struct Account {
    capacity: Cell<usize>,
    blocks: Cell<usize>,
    pub limit: Cell<Option<usize>>,
}

impl Account {
    pub const fn new() -> Self {
        Self {
            capacity: Cell::new(0),
            blocks: Cell::new(0),
            limit: Cell::new(None),
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity.get()
    }

    pub fn footers(&self) -> usize {
        self.blocks.get() * FOOTER
    }

    /// The capacity that may still be added.
    pub fn headroom(&self) -> usize {
        let left = |limit: usize| limit.saturating_sub(self.capacity());
        self.limit.get().map_or(usize::MAX, left)
    }

    pub fn add(&self, block: &Block) {
        self.capacity.update(|bytes| bytes + block.capacity());
        self.blocks.update(|blocks| blocks + 1);
    }

    pub fn remove(&self, block: &Block) {
        self.capacity.update(|bytes| bytes - block.capacity());
        self.blocks.update(|blocks| blocks - 1);
    }

    pub fn clear(&self) {
        self.capacity.set(0);
        self.blocks.set(0);
    }
}
