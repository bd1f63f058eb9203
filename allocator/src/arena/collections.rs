//! `&Arena` as the allocator of a collection.

use std::alloc::Layout;
use std::ptr::NonNull;

use super::chain::Usage;
use super::{AllocErr, Arena};

#[inline(always)]
fn sized<E>(
    object: Result<NonNull<u8>, AllocErr>,
    layout: Layout,
    error: E,
) -> Result<NonNull<[u8]>, E> {
    let bytes = |object| NonNull::slice_from_raw_parts(object, layout.size());
    object.map(bytes).map_err(|_| error)
}

/// Each version of allocator-api2 has a trait of its own, with the same methods.
macro_rules! implement_allocator {
    ($module:ident, $api:ident) => {
        mod $module {
            use $api::alloc::{AllocError, Allocator};

            use super::*;

            // SAFETY: an object stays valid until the arena is reset or dropped, which the borrow rules
            // out, and every copy of the reference is the same arena.
            unsafe impl Allocator for &Arena {
                #[inline]
                fn allocate(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
                    sized(self.place(layout, Usage::Unknown), layout, AllocError)
                }

                #[inline]
                fn allocate_zeroed(&self, layout: Layout) -> Result<NonNull<[u8]>, AllocError> {
                    sized(self.place(layout, Usage::Zeroed), layout, AllocError)
                }

                #[inline]
                unsafe fn deallocate(&self, object: NonNull<u8>, layout: Layout) {
                    // SAFETY: the caller gives up a live object of ours with this layout.
                    unsafe { self.give_back(object, layout) }
                }

                #[inline]
                unsafe fn grow(
                    &self,
                    object: NonNull<u8>,
                    old: Layout,
                    new: Layout,
                ) -> Result<NonNull<[u8]>, AllocError> {
                    // SAFETY: the caller promises a live object of ours with the old layout.
                    sized(unsafe { self.resize(object, old, new) }, new, AllocError)
                }

                #[inline]
                unsafe fn grow_zeroed(
                    &self,
                    object: NonNull<u8>,
                    old: Layout,
                    new: Layout,
                ) -> Result<NonNull<[u8]>, AllocError> {
                    // SAFETY: as in `grow`, and the caller promises that the new size is no less.
                    unsafe {
                        let grown = self.grow(object, old, new)?;
                        let added = grown.cast::<u8>().add(old.size());
                        added.write_bytes(0, new.size() - old.size());
                        Ok(grown)
                    }
                }

                #[inline]
                unsafe fn shrink(
                    &self,
                    object: NonNull<u8>,
                    old: Layout,
                    new: Layout,
                ) -> Result<NonNull<[u8]>, AllocError> {
                    // SAFETY: the caller promises a live object of ours with the old layout.
                    sized(unsafe { self.resize(object, old, new) }, new, AllocError)
                }
            }

            #[test]
            fn the_last_vec_grows_in_place() {
                let arena = Arena::with_capacity(8000);
                let mut numbers = $api::vec::Vec::new_in(&arena);
                numbers.push(0_u32);
                let first = numbers.as_ptr();
                numbers.extend(1..1000);
                assert_eq!(numbers.as_ptr(), first);
                assert!(numbers.into_iter().eq(0..1000));
            }
        }
    };
}

// hashbrown uses the first, and `cargo add allocator-api2` picks the second.
implement_allocator!(v0_2, allocator_api2);
implement_allocator!(v0_4, allocator_api2_v04);
