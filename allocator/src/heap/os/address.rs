//! Addresses, and the units of size.

#![forbid(unsafe_code)]

use std::ops::{Add, Sub};
use std::ptr;

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// A place in memory that the allocator mapped.
///
/// A pointer that comes back from the caller may be good for its block alone. So each mapping is exposed
/// when it is made, the allocator computes with addresses, and pointers are rebuilt only here.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct Address(pub usize);

impl Address {
    #[inline(always)]
    pub fn of<T>(pointer: *const T) -> Self {
        Self(pointer.addr())
    }

    #[inline(always)]
    pub fn pointer<T>(self) -> *mut T {
        ptr::with_exposed_provenance_mut(self.0)
    }

    #[inline(always)]
    pub fn align_down(self, align: usize) -> Self {
        Self(self.0 & !(align - 1))
    }

    #[inline(always)]
    pub fn is_aligned(self, align: usize) -> bool {
        self.0 & (align - 1) == 0
    }
}

impl Add<usize> for Address {
    type Output = Self;

    #[inline(always)]
    fn add(self, bytes: usize) -> Self {
        Self(self.0.wrapping_add(bytes))
    }
}

impl Sub for Address {
    type Output = usize;

    #[inline(always)]
    fn sub(self, earlier: Self) -> usize {
        self.0.wrapping_sub(earlier.0)
    }
}
