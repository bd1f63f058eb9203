//! The arena.
//!
//! | Word | Meaning |
//! |---|---|
//! | object | What the arena's caller gets. |
//! | segment | A block of the heap that holds many objects. Segments grow from 512 B to a chunk. |
//! | room | The free end of the newest segment. Objects are taken from its low end, at the *cursor*. |
//! | solo | A block of the heap that holds one big object. |
//! | footer | The last bytes of a segment or solo, which link it to the one before. The rest is *capacity*. |
//!
//! The methods in `values` and `slices` turn a type into a layout, and `place` takes that from the `room`.
//! When it does not fit, `sizes` chooses a new segment or a solo, the `account` checks the limit, and
//! the block joins a `chain`. A `scope` is a second arena that starts on half of the first one's room.
//!
//! The cursor moves upward so that the last object can grow without moving.

// Each call hands out different bytes.
#![allow(clippy::mut_from_ref)]

mod account;
mod chain;
#[cfg(feature = "allocator-api2")]
mod collections;
mod copy;
mod error;
mod place;
mod room;
mod scope;
mod sizes;
mod slices;
mod values;

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use account::Account;
use chain::Chain;
use error::or_panic;
pub use error::{AllocErr, AllocOrInitError};
use room::Room;

/// A bump allocator: objects are allocated one by one and freed together.
///
/// It has the method names of bumpalo's `Bump`. Its memory comes from spanlock's heap, whichever
/// allocator is the global one, and grows from 512 bytes to whole pre-zeroed huge pages.
///
/// ```
/// # use spanlock_allocator::Arena;
/// let mut arena = Arena::new();
/// for request in ["GET /", "GET /about"] {
///     let line = arena.alloc_str(request);
///     line.make_ascii_lowercase();
///     let parts = arena.alloc(line.split_once(' ').unwrap());
///     assert_eq!(parts.0, "get");
///     arena.reset();
/// }
/// ```
///
/// # No destructors
///
/// **The arena never drops the values in it.** A `String` or a `File` put there leaks what it owns.
/// With the `allocator-api2` feature `&Arena` is an allocator for that crate's `Box` and `Vec` and for
/// hashbrown's maps, which do drop their contents.
///
/// # Failure
///
/// A method that allocates panics if the size overflows, the [limit](Self::set_allocation_limit) is
/// reached or memory runs out. Its `try_` form returns an [`AllocErr`]. Either way the arena stays usable.
///
/// # What the compiler checks
///
/// An object cannot outlive its arena:
///
/// ```compile_fail,E0505
/// # use spanlock_allocator::Arena;
/// let arena = Arena::new();
/// let number = arena.alloc(1);
/// drop(arena);
/// *number += 1;
/// ```
///
/// An arena can move to another thread, but threads cannot share one:
///
/// ```compile_fail,E0277
/// # use spanlock_allocator::Arena;
/// let arena = Arena::new();
/// std::thread::scope(|threads| _ = threads.spawn(|| _ = arena.alloc(1)));
/// ```
pub struct Arena {
    room: Room,
    segments: Chain,
    solos: Chain,
    own_account: Account,
    /// In a scope, the outermost arena's account, which is used in place of its own.
    outer_account: Option<NonNull<Account>>,
}

// SAFETY: the arena owns its blocks, any thread may free them, and it never touches the values in them.
// A scope's arena points into another, but is only ever lent by shared reference, and is not `Sync`.
unsafe impl Send for Arena {}

// The caller's code never runs in the middle of a change to the arena.
impl UnwindSafe for Arena {}
impl RefUnwindSafe for Arena {}

impl Arena {
    /// Returns an empty arena, which holds no memory until it is used.
    #[inline]
    #[must_use]
    pub const fn new() -> Self {
        Self {
            room: Room::empty(),
            segments: Chain::new(),
            solos: Chain::new(),
            own_account: Account::new(),
            outer_account: None,
        }
    }

    /// [`new`](Self::new), in the form that bumpalo also has. It never fails.
    #[inline]
    pub const fn try_new() -> Result<Self, AllocErr> {
        Ok(Self::new())
    }

    /// Returns an arena whose first segment holds at least `capacity` bytes.
    ///
    /// The heap expects them to be used, and may make them resident at once.
    #[must_use]
    #[track_caller]
    pub fn with_capacity(capacity: usize) -> Self {
        or_panic(Self::try_with_capacity(capacity))
    }

    /// [`with_capacity`](Self::with_capacity), with an error in place of the panic.
    pub fn try_with_capacity(capacity: usize) -> Result<Self, AllocErr> {
        let arena = Self::new();
        if capacity > 0 {
            let capacity = sizes::rounded_capacity(capacity).ok_or(AllocErr::OVERFLOW)?;
            arena.open_segment(capacity, 1)?;
        }
        Ok(arena)
    }

    /// Frees every object, and drops none.
    ///
    /// The arena keeps its largest segment and its limit. The rest goes back to the heap.
    ///
    /// ```compile_fail,E0502
    /// # use spanlock_allocator::Arena;
    /// let mut arena = Arena::new();
    /// let number = arena.alloc(1);
    /// arena.reset();
    /// *number += 1;
    /// ```
    pub fn reset(&mut self) {
        self.own_account.clear();
        self.solos.drain().for_each(drop);
        let largest = self.segments.drain().reduce(|largest, older| {
            if older.capacity() > largest.capacity() {
                older
            } else {
                largest
            }
        });
        if let Some(segment) = largest {
            // SAFETY: the exclusive borrow has ended every object's life, and the chain keeps the block.
            unsafe { self.room.restart(segment.start(), segment.capacity()) };
            self.own_account.add(&segment);
            self.segments.push(segment);
        }
    }

    /// The bytes that the arena holds for objects, used or not. This is what the limit applies to.
    #[must_use]
    pub fn allocated_bytes(&self) -> usize {
        self.account().capacity()
    }

    /// [`allocated_bytes`](Self::allocated_bytes), and the few words that link each block to the next.
    #[must_use]
    pub fn allocated_bytes_including_metadata(&self) -> usize {
        self.account().capacity() + self.account().footers()
    }

    /// The bytes left in the current segment.
    #[must_use]
    pub fn chunk_capacity(&self) -> usize {
        self.room.len()
    }

    /// The limit on [`allocated_bytes`](Self::allocated_bytes). A new arena has none.
    #[must_use]
    pub fn allocation_limit(&self) -> Option<usize> {
        self.account().limit.get()
    }

    /// Sets or removes the limit on [`allocated_bytes`](Self::allocated_bytes).
    ///
    /// It is checked when the arena needs more memory. What the arena holds already stays usable, even
    /// if that is more than the limit.
    ///
    /// ```
    /// # use spanlock_allocator::Arena;
    /// let arena = Arena::new();
    /// arena.set_allocation_limit(Some(100));
    /// assert!(arena.try_alloc([0_u8; 100]).is_ok());
    /// assert!(arena.try_alloc(0_u8).is_err());
    /// ```
    pub fn set_allocation_limit(&self, limit: Option<usize>) {
        self.account().limit.set(limit);
    }

    #[inline]
    fn account(&self) -> &Account {
        match self.outer_account {
            // SAFETY: a scope borrows the arena around it for as long as it lives.
            Some(account) => unsafe { account.as_ref() },
            None => &self.own_account,
        }
    }
}

impl Default for Arena {
    #[inline]
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Arena {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Arena")
            .field("allocated_bytes", &self.allocated_bytes())
            .field("chunk_capacity", &self.chunk_capacity())
            .field("allocation_limit", &self.allocation_limit())
            .finish()
    }
}
