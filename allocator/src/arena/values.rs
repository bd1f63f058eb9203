//! Allocating one value.

use std::alloc::Layout;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::chain::Usage;
use super::error::or_panic;
use super::{AllocErr, AllocOrInitError, Arena};

/// Space for values that the caller's code has yet to make. Dropping it gives the space back.
///
/// That code may allocate in the same arena. Its objects then lie after this one, which is no longer
/// the last, so they are safe from the giving back.
pub(super) struct Unfinished<'a, T> {
    arena: &'a Arena,
    start: NonNull<T>,
    layout: Layout,
}

impl<'a, T> Unfinished<'a, T> {
    #[inline(always)]
    pub fn new(arena: &'a Arena, len: usize) -> Result<Self, AllocErr> {
        let layout = Layout::array::<T>(len).map_err(AllocErr::overflow)?;
        Ok(Self {
            arena,
            start: arena.place_values(layout, Usage::Filled)?,
            layout,
        })
    }

    #[inline(always)]
    pub fn start(&self) -> NonNull<T> {
        self.start
    }

    #[inline(always)]
    pub fn finish(self) -> NonNull<T> {
        ManuallyDrop::new(self).start
    }
}

impl<T> Drop for Unfinished<'_, T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the object came from this arena with this layout, and no reference to it was made.
        unsafe { self.arena.give_back(self.start.cast(), self.layout) }
    }
}

impl Arena {
    /// Places the layout of some number of `T`s. A zero-sized `T` does not even cost padding.
    #[inline(always)]
    pub(super) fn place_values<T>(
        &self,
        layout: Layout,
        usage: Usage,
    ) -> Result<NonNull<T>, AllocErr> {
        if size_of::<T>() == 0 {
            return Ok(NonNull::dangling());
        }
        Ok(self.place(layout, usage)?.cast())
    }

    /// Moves a value into the arena. It is never dropped.
    #[inline(always)]
    #[track_caller]
    pub fn alloc<T>(&self, value: T) -> &mut T {
        or_panic(self.try_alloc(value))
    }

    /// [`alloc`](Self::alloc), with an error in place of the panic. The value is dropped if it fails.
    #[inline(always)]
    pub fn try_alloc<T>(&self, value: T) -> Result<&mut T, AllocErr> {
        let mut object = self.place_values(Layout::new::<T>(), Usage::Filled)?;
        // SAFETY: the object is new, fits a `T`, and lives as long as the borrow of the arena.
        unsafe {
            object.write(value);
            Ok(object.as_mut())
        }
    }

    /// Allocates, and then calls `f` for the value, which lets an optimized build make it in place.
    ///
    /// `f` may allocate in the same arena.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_with<F, T>(&self, f: F) -> &mut T
    where
        F: FnOnce() -> T,
    {
        or_panic(self.try_alloc_with(f))
    }

    /// [`alloc_with`](Self::alloc_with), with an error in place of the panic.
    #[inline(always)]
    pub fn try_alloc_with<F, T>(&self, f: F) -> Result<&mut T, AllocErr>
    where
        F: FnOnce() -> T,
    {
        let object = Unfinished::new(self, 1)?;
        // SAFETY: the object is new, fits a `T`, and lives as long as the borrow of the arena.
        unsafe {
            object.start().write(f());
            Ok(object.finish().as_mut())
        }
    }

    /// [`alloc_with`](Self::alloc_with) for a closure that can fail.
    ///
    /// If it does, the space is used again, unless `f` left objects of its own after it.
    ///
    /// ```
    /// # use spanlock_allocator::Arena;
    /// let arena = Arena::new();
    /// assert_eq!(arena.alloc_try_with(|| "80".parse::<u16>()), Ok(&mut 80));
    /// assert!(arena.alloc_try_with(|| "http".parse::<u16>()).is_err());
    /// ```
    #[inline(always)]
    #[track_caller]
    pub fn alloc_try_with<F, T, E>(&self, f: F) -> Result<&mut T, E>
    where
        F: FnOnce() -> Result<T, E>,
    {
        match self.try_alloc_try_with(f) {
            Ok(value) => Ok(value),
            Err(AllocOrInitError::Init(error)) => Err(error),
            Err(AllocOrInitError::Alloc(error)) => error.panic(),
        }
    }

    /// [`alloc_try_with`](Self::alloc_try_with), with an error in place of the panic.
    #[inline(always)]
    pub fn try_alloc_try_with<F, T, E>(&self, f: F) -> Result<&mut T, AllocOrInitError<E>>
    where
        F: FnOnce() -> Result<T, E>,
    {
        let object = Unfinished::new(self, 1)?;
        match f() {
            // SAFETY: the object is new, fits a `T`, and lives as long as the borrow of the arena.
            Ok(value) => unsafe {
                object.start().write(value);
                Ok(object.finish().as_mut())
            },
            Err(error) => Err(AllocOrInitError::Init(error)),
        }
    }

    /// Allocates uninitialized bytes, which are valid until the arena is reset or dropped, or the scope
    /// ends.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_layout(&self, layout: Layout) -> NonNull<u8> {
        or_panic(self.try_alloc_layout(layout))
    }

    /// [`alloc_layout`](Self::alloc_layout), with an error in place of the panic.
    #[inline(always)]
    pub fn try_alloc_layout(&self, layout: Layout) -> Result<NonNull<u8>, AllocErr> {
        self.place(layout, Usage::Unknown)
    }
}
