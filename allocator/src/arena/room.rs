//! The free bytes that an arena bumps through, and what it knows of their contents.

use std::alloc::Layout;
use std::cell::Cell;
use std::ops::Range;
use std::ptr::NonNull;

/// A range of one segment that belongs to no object.
///
/// - `cursor <= end`, and the bytes of `cursor..end` are writable and the room's alone.
/// - The bytes of `max(cursor, clean)..end` are zero. So taking bytes leaves `clean` alone, and whatever
///   moves the cursor back raises it.
/// - A footer follows every block's capacity. So an address that equals `cursor` or `end`, and lies in
///   or just past some object or room, lies in this room's segment.
pub struct Room {
    cursor: Cell<NonNull<u8>>,
    end: Cell<usize>,
    clean: Cell<usize>,
}

/// The addresses that one room lent to another.
pub struct Loan(Range<usize>);

impl Room {
    pub const fn empty() -> Self {
        Self {
            cursor: Cell::new(NonNull::dangling()),
            end: Cell::new(align_of::<u8>()),
            clean: Cell::new(0),
        }
    }

    /// Abandons what is left, and moves to a segment.
    ///
    /// # Safety
    ///
    /// The bytes are a block's capacity, belong to no object, and stay allocated while the room is in
    /// them. They are zero if `zero` says so.
    #[inline]
    pub unsafe fn enter(&self, start: NonNull<u8>, capacity: usize, zero: bool) {
        let end = start.addr().get() + capacity;
        self.cursor.set(start);
        self.end.set(end);
        self.clean.set(if zero { 0 } else { end });
    }

    /// Starts again on a segment that was used before, and keeps what is known of it.
    ///
    /// # Safety
    ///
    /// As for [`Room::enter`].
    #[inline]
    pub unsafe fn restart(&self, start: NonNull<u8>, capacity: usize) {
        let end = start.addr().get() + capacity;
        let clean = self.dirty_until(end);
        // SAFETY: the caller's promise is the one that this needs.
        unsafe { self.enter(start, capacity, false) };
        self.clean.set(clean);
    }

    /// Where the zeros begin in a range that ends at `end`, and that this room once had.
    #[inline]
    fn dirty_until(&self, end: usize) -> usize {
        if self.end.get() == end {
            self.clean.get().max(self.position())
        } else {
            end
        }
    }

    #[inline(always)]
    fn position(&self) -> usize {
        self.cursor.get().addr().get()
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.end.get() - self.position()
    }

    #[inline(always)]
    pub fn take(&self, layout: Layout) -> Option<NonNull<u8>> {
        let padding = self.position().wrapping_neg() & (layout.align() - 1);
        // Both terms are at most `isize::MAX`.
        if padding + layout.size() > self.len() {
            return None;
        }
        // SAFETY: the padding and the object fit in the room.
        unsafe {
            let object = self.cursor.get().add(padding);
            self.cursor.set(object.add(layout.size()));
            Some(object)
        }
    }

    #[inline]
    pub fn take_zeroed(&self, layout: Layout) -> Option<NonNull<u8>> {
        let object = self.take(layout)?;
        let dirty = self.clean.get().saturating_sub(object.addr().get());
        // SAFETY: these bytes were taken just now.
        unsafe { object.write_bytes(0, dirty.min(layout.size())) };
        Some(object)
    }

    /// Changes an object's size where it is, if it ends at the cursor and the room suffices.
    ///
    /// # Safety
    ///
    /// The object is live, came from this room's arena and has `size` bytes. The caller gives up those
    /// past `new_size`.
    #[inline]
    pub unsafe fn resize_last(
        &self,
        object: NonNull<u8>,
        size: usize,
        new_size: usize,
    ) -> Option<NonNull<u8>> {
        if object.addr().get() + size != self.position() || new_size > size + self.len() {
            return None;
        }
        self.clean.set(self.clean.get().max(self.position()));
        // SAFETY: the object lies just before the cursor, whose pointer covers the whole segment. The
        // caller's may cover only the object.
        unsafe {
            let object = self.cursor.get().sub(size);
            self.cursor.set(object.add(new_size));
            Some(object)
        }
    }

    /// Splits off the upper half. The lower half stays, so that this room can still be used.
    ///
    /// # Safety
    ///
    /// The new room and its objects are not used after the segment is freed or restarted.
    #[inline]
    pub unsafe fn lend(&self) -> (Self, Loan) {
        // SAFETY: the middle lies within the room.
        let middle = unsafe { self.cursor.get().add(self.len() / 2) };
        let loan = middle.addr().get()..self.end.replace(middle.addr().get());
        let borrower = Self {
            cursor: Cell::new(middle),
            end: Cell::new(loan.end),
            clean: self.clean.clone(),
        };
        (borrower, Loan(loan))
    }

    /// Joins a loan on again. It is abandoned if this room no longer ends where it begins.
    ///
    /// # Safety
    ///
    /// The borrower and the loan came from one call of `lend` on this room. Neither they nor the
    /// borrower's objects are used again.
    #[inline]
    pub unsafe fn take_back(&self, borrower: &Self, Loan(loan): &Loan) {
        if self.end.get() != loan.start {
            return;
        }
        self.end.set(loan.end);
        let dirty_until = borrower.dirty_until(loan.end);
        if dirty_until > loan.start {
            self.clean.set(self.clean.get().max(dirty_until));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNTOUCHED: u8 = 0xee;

    /// Runs `test` in a room that is wrongly told that it is zero, so that what it clears shows.
    /// Returns how many bytes it cleared.
    fn cleared_by(test: impl FnOnce(&Room, NonNull<u8>)) -> usize {
        let mut bytes = [UNTOUCHED; 101];
        let (room, start) = (Room::empty(), NonNull::from(&mut bytes).cast());
        // SAFETY: the array outlives the room, and its last byte stands in for a footer.
        unsafe { room.enter(start, 100, true) };
        test(&room, start);
        room.take_zeroed(bytes_of(room.len())).unwrap();
        bytes.iter().filter(|&&byte| byte == 0).count()
    }

    fn bytes_of(len: usize) -> Layout {
        Layout::array::<u8>(len).unwrap()
    }

    #[test]
    fn fresh_bytes_are_not_cleared() {
        assert_eq!(cleared_by(|room, _| _ = room.take(bytes_of(10))), 0);
    }

    #[test]
    fn only_bytes_that_were_handed_out_are_cleared() {
        let shrunk = cleared_by(|room, _| {
            let object = room.take(bytes_of(30)).unwrap();
            // SAFETY: the object has that size.
            unsafe { room.resize_last(object, 30, 10) }.unwrap();
        });
        let restarted = cleared_by(|room, start| {
            for len in [40, 5] {
                room.take(bytes_of(len)).unwrap();
                // SAFETY: the object is not used.
                unsafe { room.restart(start, 100) };
            }
        });
        assert_eq!((shrunk, restarted), (20, 40));
    }

    #[test]
    fn a_loan_is_dirty_as_far_as_it_was_used() {
        for (used, cleared) in [(0, 0), (7, 57)] {
            // SAFETY: the borrower is not used after its loan.
            let lend = |room: &Room, _| unsafe {
                let (borrower, loan) = room.lend();
                borrower.take(bytes_of(used)).unwrap();
                room.take_back(&borrower, &loan);
            };
            assert_eq!(cleared_by(lend), cleared);
        }
    }

    /// Stackful coroutines can end scopes in any order.
    #[test]
    fn a_loan_that_returns_early_frees_no_other() {
        let cleared = cleared_by(|room, start| {
            // SAFETY: no borrower is used after its loan.
            unsafe {
                let (first, second) = (room.lend(), room.lend());
                room.take_back(&first.0, &first.1);
                assert_eq!(room.len(), 25);
                room.take_back(&second.0, &second.1);
                assert_eq!(room.len(), 50);
                room.restart(start, 100);
            }
        });
        assert_eq!(cleared, 100);
    }
}
