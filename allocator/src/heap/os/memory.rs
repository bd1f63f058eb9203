//! Mapping memory, and advising the kernel on it.

use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

use spanlock_base::errno;

use super::address::Address;
use super::host::{HUGE_PAGE, huge_pages_allowed, page_size};

/// Since Linux 6.1. The libc crate has it for glibc alone.
const MADV_COLLAPSE: c_int = 25;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MapError {
    /// Something else is mapped there.
    Occupied,
    NoMemory,
}

const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

fn mmap(at: Option<Address>, len: usize, protection: c_int) -> Result<Address, MapError> {
    let (hint, fixed) = at.map_or((0, 0), |at| (at.0, libc::MAP_FIXED_NOREPLACE));
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | fixed;
    let hint = ptr::without_provenance_mut(hint);
    // SAFETY: without `MAP_FIXED` a new mapping replaces nothing.
    let (mapped, error) =
        errno::capture(|| unsafe { libc::mmap(hint, len, protection, flags, -1, 0) });
    if mapped == libc::MAP_FAILED {
        return Err(match error {
            libc::ENOMEM | libc::EAGAIN => MapError::NoMemory,
            _ => MapError::Occupied,
        });
    }
    let mapped = Address(mapped.expose_provenance());
    if at.is_some_and(|at| at != mapped) {
        // Before Linux 4.17 the address is only a hint.
        // SAFETY: nothing knows of this mapping yet.
        unsafe { unmap(mapped, len) };
        return Err(MapError::Occupied);
    }
    Ok(mapped)
}

pub fn map_at(start: Address, len: usize) -> Result<(), MapError> {
    mmap(Some(start), len, READ_WRITE).map(drop)
}

pub fn map(len: usize) -> Option<Address> {
    mmap(None, len, READ_WRITE).ok()
}

/// Whether the process's limits and the kernel's accounts have room for `len` more bytes.
pub fn has_room_for(len: usize) -> bool {
    // SAFETY: nothing knows of the probe.
    len == 0 || map(len).is_some_and(|probe| unsafe { unmap(probe, len) })
}

/// Maps `len` bytes, a whole number of pages, at a multiple of `align`.
pub fn map_aligned(len: usize, align: usize) -> Option<Address> {
    place_aligned(len, align, READ_WRITE)
}

fn place_aligned(len: usize, align: usize, protection: c_int) -> Option<Address> {
    let first = mmap(None, len, protection).ok()?;
    if first.is_aligned(align) {
        return Some(first);
    }
    // SAFETY: nothing knows of this mapping yet.
    unsafe { unmap(first, len) };
    // The kernel fills the address space downwards, so just below is probably free. Mapping more than
    // is needed comes last, because it can fail under an address-space limit.
    let below = first.align_down(align);
    if below.0 != 0 && mmap(Some(below), len, protection).is_ok() {
        return Some(below);
    }
    let padded = len.checked_add(align)?;
    let outer = mmap(None, padded, libc::PROT_NONE).ok()?;
    let start = (outer + (align - 1)).align_down(align);
    // SAFETY: nothing knows of this mapping yet, and all the ranges lie inside it.
    unsafe {
        unmap(outer, start - outer);
        unmap(start + len, outer + padded - (start + len));
        if errno::keep(|| libc::mprotect(start.pointer(), len, protection)) != 0 {
            unmap(start, len);
            return None;
        }
    }
    Some(start)
}

/// # Safety
///
/// The range is the caller's, and nothing in it is used again.
pub unsafe fn unmap(start: Address, len: usize) -> bool {
    // SAFETY: the caller gives the range up.
    len == 0 || errno::keep(|| unsafe { libc::munmap(start.pointer(), len) }) == 0
}

/// Lengthens a mapping, in place or by moving its pages to a multiple of `align` that `accept` agrees
/// to. On failure the mapping is as it was.
///
/// # Safety
///
/// The range is the caller's, and is not used at its old address after a move.
pub unsafe fn remap(
    start: Address,
    len: usize,
    new_len: usize,
    align: usize,
    accept: impl FnOnce(Address) -> bool,
) -> Option<Address> {
    // SAFETY: without `MREMAP_MAYMOVE` the mapping can only grow into unmapped space.
    match errno::capture(|| unsafe { libc::mremap(start.pointer(), len, new_len, 0) }) {
        (grown, _) if grown != libc::MAP_FAILED => return Some(Address(grown.expose_provenance())),
        (_, libc::ENOMEM) => {}
        _ => return None,
    }
    // A move that fails may or may not have unmapped its target, which then can never be unmapped safely.
    // So make failure remote: the attempt above has ruled out a refusal, and mapping the growth by
    // itself shows that the limits have room for it.
    let target = place_aligned(new_len, align, libc::PROT_NONE)?;
    if !(has_room_for(new_len - len) && accept(target)) {
        // SAFETY: nothing knows of the reservation.
        unsafe { unmap(target, new_len) };
        return None;
    }
    let flags = libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED;
    let target = target.pointer::<c_void>();
    // SAFETY: the move replaces only our reservation, and the caller owns the source.
    let moved =
        errno::keep(|| unsafe { libc::mremap(start.pointer(), len, new_len, flags, target) });
    (moved != libc::MAP_FAILED).then(|| Address(moved.expose_provenance()))
}

/// Advice that leaves the contents of memory as they are.
#[derive(Clone, Copy)]
#[repr(i32)]
pub enum Advice {
    HugePages = libc::MADV_HUGEPAGE,
    /// Huge pages that are already there stay.
    SmallPages = libc::MADV_NOHUGEPAGE,
    /// On part of a huge page, this splits it.
    Cold = libc::MADV_COLD,
    Collapse = MADV_COLLAPSE,
    Populate = libc::MADV_POPULATE_WRITE,
}

impl Advice {
    pub fn of_pages(huge: bool) -> Self {
        if huge {
            Self::HugePages
        } else {
            Self::SmallPages
        }
    }
}

pub fn advise(start: Address, len: usize, advice: Advice) -> bool {
    // SAFETY: no `Advice` changes what any memory holds.
    errno::keep(|| unsafe { libc::madvise(start.pointer(), len, advice as c_int) }) == 0
}

/// Asks for huge pages if they are wanted and can be had, otherwise for small ones. Returns which.
pub fn choose_pages(start: Address, len: usize, huge: bool) -> bool {
    let huge = huge && huge_pages_allowed();
    advise(start, len, Advice::of_pages(huge)) && huge
}

/// Makes a range resident.
///
/// # Safety
///
/// The range is the caller's, and may be overwritten with zeroes.
pub unsafe fn populate(start: Address, len: usize) {
    if !advise(start, len, Advice::Populate) {
        // Before Linux 5.14, or in a sandbox.
        for offset in (0..len).step_by(page_size()) {
            // SAFETY: the caller owns the range.
            unsafe { (start + offset).pointer::<u8>().write_volatile(0) };
        }
    }
}

/// Gives the pages of a range to the kernel. Returns whether that worked, so that they now read as zero.
///
/// # Safety
///
/// The range is the caller's, is whole pages, and holds nothing of value.
pub unsafe fn discard(start: Address, len: usize) -> bool {
    // SAFETY: the caller gives the contents up.
    discarding_zeroes() && unsafe { dont_need(start, len) }
}

/// Maps a discarded huge page's worth anew. Unless it is recent, the kernel keeps the table of small pages
/// that were discarded, and gives no huge page where there is a table. Returns whether it is still mapped.
///
/// This takes two steps, since a `MAP_FIXED` that fails does not say whether the range is still ours.
///
/// # Safety
///
/// The range is the caller's, and holds nothing of value.
pub unsafe fn drop_page_table(start: Address, was_huge: bool) -> bool {
    // SAFETY: the caller gives the contents up, and is told if the range is gone.
    if !unsafe { unmap(start, HUGE_PAGE) } {
        return true;
    }
    if map_at(start, HUGE_PAGE).is_err() {
        return false;
    }
    // Advised as before, it merges with the same neighbours, unless those were inherited by a fork.
    choose_pages(start, HUGE_PAGE, was_huge);
    // After `mlockall(MCL_FUTURE)` a new mapping is resident and locked, though the old one was not.
    // SAFETY: as above, and the range is ours again.
    unsafe { dont_need(start, HUGE_PAGE) || !unmap(start, HUGE_PAGE) }
}

unsafe fn dont_need(start: Address, len: usize) -> bool {
    // SAFETY: the caller gives the contents up.
    errno::keep(|| unsafe { libc::madvise(start.pointer(), len, libc::MADV_DONTNEED) }) == 0
}

/// Emulators and sandboxes may report success for advice that they ignore, so try it once on a spare page.
fn discarding_zeroes() -> bool {
    const UNKNOWN: u8 = 2;
    static ANSWER: AtomicU8 = AtomicU8::new(UNKNOWN);
    if ANSWER.load(Relaxed) == UNKNOWN {
        let len = page_size();
        let Some(page) = map(len) else { return false };
        // SAFETY: the page is ours alone until it is unmapped here.
        unsafe {
            page.pointer::<u8>().write_volatile(1);
            if dont_need(page, len) {
                ANSWER.store((page.pointer::<u8>().read_volatile() == 0).into(), Relaxed);
            }
            unmap(page, len);
        }
    }
    ANSWER.load(Relaxed) == 1
}

/// `N` words that start as zero, are mapped when first wanted, and then stay for good.
pub struct LazyTable<const N: usize>(AtomicUsize);

impl<const N: usize> LazyTable<N> {
    pub const fn new() -> Self {
        Self(AtomicUsize::new(0))
    }

    pub fn get(&self) -> Option<&[AtomicUsize; N]> {
        let table = Address(self.0.load(Relaxed)).pointer::<[AtomicUsize; N]>();
        // SAFETY: it is null, or a mapping of that size which is never unmapped.
        unsafe { table.as_ref() }
    }

    /// Returns `None` when memory has run out.
    pub fn get_or_map(&self) -> Option<&[AtomicUsize; N]> {
        self.get().or_else(|| {
            let len = size_of::<[AtomicUsize; N]>();
            let new = map(len)?;
            if self.0.compare_exchange(0, new.0, Relaxed, Relaxed).is_err() {
                // SAFETY: another thread's table was installed, so nothing knows of this one.
                unsafe { unmap(new, len) };
            }
            self.get()
        })
    }
}
