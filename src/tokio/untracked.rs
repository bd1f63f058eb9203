//! The tracker of a build without the `profile` feature: it keeps nothing and adds nothing.

use std::panic::Location;

use tokio::sync::Semaphore;

use super::request::{LockType, Mode, Request};

#[derive(Clone, Copy)]
pub(super) struct SlotId;

impl SlotId {
    pub const UNLISTED: Self = Self;
}

pub(super) struct Task;

#[inline]
pub(super) fn current_task() -> Task {
    Task
}

pub(super) use current_task as known_task;

pub(super) struct Tracker;

impl Tracker {
    pub const fn new(_: LockType, _: Option<&'static str>) -> Self {
        Self
    }

    #[inline]
    pub fn list(&self, _: Mode, _: &'static Location<'static>, _: Task) -> SlotId {
        SlotId
    }

    #[inline]
    pub fn relist(&self, _: SlotId, _: Mode) {}

    #[inline]
    pub fn set_unpolled(&self, _: SlotId, _: bool) {}

    #[inline]
    pub fn forget(&self, _: SlotId) {}

    #[inline]
    pub fn release(&self, _: SlotId, semaphore: &Semaphore, permits: usize) {
        semaphore.add_permits(permits);
    }

    pub fn without_holder(&self, admit: impl FnOnce()) {
        admit();
    }

    pub fn wait<F>(&self, _: Request, queued: F) -> F {
        queued
    }
}
