//! A doubly linked list through items that live in the allocator's own memory.

#![forbid(unsafe_code)]

use std::cell::Cell;

/// An item's place in at most one list. Only that list reaches the cells, so whatever guards the list
/// guards them. Zeroes are valid.
pub struct Links<T: 'static> {
    previous: Cell<Option<&'static T>>,
    next: Cell<Option<&'static T>>,
}

pub trait Linked: Sized + 'static {
    fn links(&self) -> &Links<Self>;
}

pub struct List<T: 'static> {
    first: Option<&'static T>,
    last: Option<&'static T>,
}

impl<T> Links<T> {
    pub const fn new() -> Self {
        Self {
            previous: Cell::new(None),
            next: Cell::new(None),
        }
    }
}

impl<T: Linked> List<T> {
    pub const EMPTY: Self = Self {
        first: None,
        last: None,
    };

    #[inline]
    pub fn first(&self) -> Option<&'static T> {
        self.first
    }

    #[inline]
    pub fn push_back(&mut self, item: &'static T) {
        self.insert(item, self.last, None);
    }

    #[inline]
    pub fn push_front(&mut self, item: &'static T) {
        self.insert(item, None, self.first);
    }

    /// Takes out an item that is in this list.
    #[inline]
    pub fn remove(&mut self, item: &'static T) {
        self.join(item.links().previous.get(), item.links().next.get());
    }

    #[inline]
    pub fn pop_front(&mut self) -> Option<&'static T> {
        self.first.inspect(|item| self.remove(item))
    }

    /// The item that follows one in this list.
    pub fn after(&self, item: &T) -> Option<&'static T> {
        item.links().next.get()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'static T> {
        std::iter::successors(self.first, |item| self.after(item))
    }

    #[inline]
    fn insert(&mut self, item: &'static T, previous: Option<&'static T>, next: Option<&'static T>) {
        self.join(previous, Some(item));
        self.join(Some(item), next);
    }

    #[inline]
    fn join(&mut self, previous: Option<&'static T>, next: Option<&'static T>) {
        match previous {
            Some(item) => item.links().next.set(next),
            None => self.first = next,
        }
        match next {
            Some(item) => item.links().previous.set(previous),
            None => self.last = previous,
        }
    }
}
