//! Allocating slices and strings.

use std::alloc::Layout;
use std::convert::Infallible;
use std::ptr::NonNull;

use bytemuck::Zeroable;

use super::chain::Usage;
use super::error::or_panic;
use super::values::Unfinished;
use super::{AllocErr, Arena, copy};

impl Arena {
    /// Allocates a slice and fills it in order. Elements made before a failure are not dropped.
    #[inline(always)]
    fn fill<T, E>(
        &self,
        len: usize,
        mut element: impl FnMut(usize) -> Result<T, E>,
    ) -> Result<Result<&mut [T], E>, AllocErr> {
        let object = Unfinished::new(self, len)?;
        for index in 0..len {
            match element(index) {
                // SAFETY: the object has space for `len` elements.
                Ok(value) => unsafe { object.start().add(index).write(value) },
                Err(error) => return Ok(Err(error)),
            }
        }
        let mut slice = NonNull::slice_from_raw_parts(object.finish(), len);
        // SAFETY: every element is written, and the object lives as long as the borrow of the arena.
        Ok(Ok(unsafe { slice.as_mut() }))
    }

    /// Copies a slice into the arena.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_slice_copy<T: Copy>(&self, values: &[T]) -> &mut [T] {
        or_panic(self.try_alloc_slice_copy(values))
    }

    /// [`alloc_slice_copy`](Self::alloc_slice_copy), with an error in place of the panic.
    #[inline(always)]
    pub fn try_alloc_slice_copy<T: Copy>(&self, values: &[T]) -> Result<&mut [T], AllocErr> {
        let object = self.place_values(Layout::for_value(values), Usage::Filled)?;
        // SAFETY: the object is new, has the slice's layout, and lives as long as the borrow of the arena.
        unsafe {
            copy::bytes(
                NonNull::from(values).cast(),
                object.cast(),
                size_of_val(values),
            );
            Ok(NonNull::slice_from_raw_parts(object, values.len()).as_mut())
        }
    }

    /// Clones a slice into the arena. The clones are never dropped.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_clone<T: Clone>(&self, values: &[T]) -> &mut [T] {
        or_panic(self.try_alloc_slice_clone(values))
    }

    /// [`alloc_slice_clone`](Self::alloc_slice_clone), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_clone<T: Clone>(&self, values: &[T]) -> Result<&mut [T], AllocErr> {
        self.try_alloc_slice_fill_with(values.len(), |index| values[index].clone())
    }

    /// Copies a string into the arena.
    #[inline(always)]
    #[track_caller]
    pub fn alloc_str(&self, text: &str) -> &mut str {
        or_panic(self.try_alloc_str(text))
    }

    /// [`alloc_str`](Self::alloc_str), with an error in place of the panic.
    #[inline(always)]
    pub fn try_alloc_str(&self, text: &str) -> Result<&mut str, AllocErr> {
        let bytes = self.try_alloc_slice_copy(text.as_bytes())?;
        // SAFETY: the bytes are those of a string.
        Ok(unsafe { str::from_utf8_unchecked_mut(bytes) })
    }

    /// Allocates a slice whose bytes are all zero, and writes only to those not known to be zero already.
    ///
    /// Numbers, and arrays of them, are [`Zeroable`]. bytemuck derives it for other types.
    ///
    /// ```
    /// # use spanlock_allocator::Arena;
    /// let arena = Arena::new();
    /// let counts = arena.alloc_slice_zeroed::<u32>(1 << 20);
    /// counts[7] += 1;
    /// assert_eq!(counts.iter().sum::<u32>(), 1);
    /// ```
    ///
    /// A type for which zero is not a value is refused:
    ///
    /// ```compile_fail,E0277
    /// # use spanlock_allocator::Arena;
    /// Arena::new().alloc_slice_zeroed::<&u8>(1);
    /// ```
    #[inline]
    #[track_caller]
    pub fn alloc_slice_zeroed<T: Zeroable>(&self, len: usize) -> &mut [T] {
        or_panic(self.try_alloc_slice_zeroed(len))
    }

    /// [`alloc_slice_zeroed`](Self::alloc_slice_zeroed), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_zeroed<T: Zeroable>(&self, len: usize) -> Result<&mut [T], AllocErr> {
        let layout = Layout::array::<T>(len).map_err(AllocErr::overflow)?;
        let object = self.place_values(layout, Usage::Zeroed)?;
        // SAFETY: the object is new and zero, which is a valid `T`. It lives as long as the borrow.
        Ok(unsafe { NonNull::slice_from_raw_parts(object, len).as_mut() })
    }

    /// Allocates a slice, and calls `f` with each index in turn for its elements.
    ///
    /// `f` may allocate in the same arena.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_fill_with<T, F>(&self, len: usize, f: F) -> &mut [T]
    where
        F: FnMut(usize) -> T,
    {
        or_panic(self.try_alloc_slice_fill_with(len, f))
    }

    /// [`alloc_slice_fill_with`](Self::alloc_slice_fill_with), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_fill_with<T, F>(
        &self,
        len: usize,
        mut f: F,
    ) -> Result<&mut [T], AllocErr>
    where
        F: FnMut(usize) -> T,
    {
        let Ok(slice) = self.fill(len, |index| Ok::<T, Infallible>(f(index)))?;
        Ok(slice)
    }

    /// Allocates a slice of `len` copies of a value.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_fill_copy<T: Copy>(&self, len: usize, value: T) -> &mut [T] {
        or_panic(self.try_alloc_slice_fill_copy(len, value))
    }

    /// [`alloc_slice_fill_copy`](Self::alloc_slice_fill_copy), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_fill_copy<T: Copy>(
        &self,
        len: usize,
        value: T,
    ) -> Result<&mut [T], AllocErr> {
        self.try_alloc_slice_fill_with(len, |_| value)
    }

    /// Allocates a slice of `len` clones of a value.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_fill_clone<T: Clone>(&self, len: usize, value: &T) -> &mut [T] {
        or_panic(self.try_alloc_slice_fill_clone(len, value))
    }

    /// [`alloc_slice_fill_clone`](Self::alloc_slice_fill_clone), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_fill_clone<T: Clone>(
        &self,
        len: usize,
        value: &T,
    ) -> Result<&mut [T], AllocErr> {
        self.try_alloc_slice_fill_with(len, |_| value.clone())
    }

    /// Allocates a slice of `len` default values.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_fill_default<T: Default>(&self, len: usize) -> &mut [T] {
        or_panic(self.try_alloc_slice_fill_default(len))
    }

    /// [`alloc_slice_fill_default`](Self::alloc_slice_fill_default), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_fill_default<T: Default>(
        &self,
        len: usize,
    ) -> Result<&mut [T], AllocErr> {
        self.try_alloc_slice_fill_with(len, |_| T::default())
    }

    /// Collects an iterator of known length into a slice.
    ///
    /// # Panics
    ///
    /// Also if the iterator ends before the length that it reported, as does the `try_` form.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_fill_iter<T, I>(&self, items: I) -> &mut [T]
    where
        I: IntoIterator<Item = T>,
        I::IntoIter: ExactSizeIterator,
    {
        or_panic(self.try_alloc_slice_fill_iter(items))
    }

    /// [`alloc_slice_fill_iter`](Self::alloc_slice_fill_iter), with an error in place of the panic.
    #[inline]
    pub fn try_alloc_slice_fill_iter<T, I>(&self, items: I) -> Result<&mut [T], AllocErr>
    where
        I: IntoIterator<Item = T>,
        I::IntoIter: ExactSizeIterator,
    {
        let mut items = items.into_iter();
        self.try_alloc_slice_fill_with(items.len(), |_| promised(items.next()))
    }

    /// [`alloc_slice_fill_with`](Self::alloc_slice_fill_with) for a closure that can fail.
    ///
    /// It stops at the first error. The elements before it are not dropped, and the space is used again
    /// unless `f` left objects of its own after it.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_try_fill_with<T, F, E>(&self, len: usize, f: F) -> Result<&mut [T], E>
    where
        F: FnMut(usize) -> Result<T, E>,
    {
        or_panic(self.fill(len, f))
    }

    /// [`alloc_slice_fill_iter`](Self::alloc_slice_fill_iter) for an iterator of results. It stops at
    /// the first error, as [`alloc_slice_try_fill_with`](Self::alloc_slice_try_fill_with) does.
    #[inline]
    #[track_caller]
    pub fn alloc_slice_try_fill_iter<T, I, E>(&self, items: I) -> Result<&mut [T], E>
    where
        I: IntoIterator<Item = Result<T, E>>,
        I::IntoIter: ExactSizeIterator,
    {
        let mut items = items.into_iter();
        self.alloc_slice_try_fill_with(items.len(), |_| promised(items.next()))
    }
}

#[inline(always)]
fn promised<T>(item: Option<T>) -> T {
    item.expect("the iterator ended before the length that it reported")
}
