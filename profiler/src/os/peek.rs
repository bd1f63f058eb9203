//! Looks at memory that another library has only named.

use super::linux::{self, SMALLEST_PAGE as PAGE};
use super::valgrind;

/// Reads memory that may not exist, by asking the kernel about each page first.
pub struct Peek {
    /// The last page that was found readable, or a number that is no page's.
    page: u64,
}

impl Peek {
    /// Runs `work`, whose reads of padding and of neighbouring objects valgrind is not to report.
    ///
    /// # Safety
    /// No other thread unmaps a page between the question and the reads.
    #[inline(always)]
    pub unsafe fn with<T>(work: impl FnOnce(&mut Peek) -> T) -> T {
        valgrind::unreported(|| work(&mut Peek { page: 1 }))
    }

    /// The eight aligned bytes that include `address`, shifted so that its own is the lowest.
    #[inline(always)]
    pub fn at(&mut self, address: usize) -> Option<u64> {
        let (address, skipped) = (address as u64 & !7, address as u32 & 7);
        let page = address & !(PAGE - 1);
        if page != self.page {
            self.page = linux::is_readable_or_reported(address).then_some(page)?;
        }
        // SAFETY: the address is aligned, and by the promise of `with` its page is still readable.
        Some(unsafe { linux::read_word(address) } >> (8 * skipped))
    }
}
