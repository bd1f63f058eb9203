//! Looks at memory that another library has only named.

use std::arch::asm;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use spanlock_base::{errno, thread};

use super::linux::{self, SMALLEST_PAGE as PAGE};
use super::valgrind;

/// The size of the executable's thread-local variables, or zero.
static THREAD_LOCALS: AtomicUsize = AtomicUsize::new(0);

pub(crate) fn set_thread_locals(bytes: usize) {
    THREAD_LOCALS.store(bytes, Relaxed);
}

/// Reads memory that may not exist. A page that nobody may unmap meanwhile is read in place, once the kernel
/// has found it readable. The kernel copies from any other.
pub struct Peek {
    /// The pages of the first kind.
    lasting: [u64; 2],
    /// The last of them that was found readable, or a number that is no page's.
    readable: u64,
}

impl Peek {
    /// Runs `work`, whose reads of padding and of neighbouring objects valgrind is not to report.
    ///
    /// # Safety
    /// No other thread takes the page of `home` away meanwhile.
    #[inline(always)]
    pub unsafe fn with<T>(home: usize, work: impl FnOnce(&mut Peek) -> T) -> T {
        let lasting = [home as u64 & !(PAGE - 1); 2];
        valgrind::unreported(|| {
            work(&mut Peek {
                lasting,
                readable: 1,
            })
        })
    }

    /// # Safety
    /// The promise of [`Peek::with`] holds for `address` too.
    pub unsafe fn vouch_for(&mut self, address: usize) {
        self.lasting[1] = address as u64 & !(PAGE - 1);
    }

    /// The `N` aligned words before `end`, if they are among this thread's copies of the executable's
    /// variables. Those need no question.
    #[inline(always)]
    pub fn thread_locals<const N: usize>(end: usize) -> Option<[u64; N]> {
        let (bytes, pointer): (usize, usize);
        bytes = THREAD_LOCALS.load(Relaxed);
        // By ELF's ABI for each processor, they end at the thread pointer or begin two words above it.
        // SAFETY: this only reads the thread pointer.
        let first = unsafe {
            cfg_select! {
                target_arch = "x86_64" => {
                    asm!("mov {}, qword ptr fs:[0]", out(reg) pointer, options(nostack, readonly, preserves_flags));
                    pointer - bytes
                }
                _ => {
                    asm!("mrs {}, tpidr_el0", out(reg) pointer, options(nostack, nomem, preserves_flags));
                    pointer + 16
                }
            }
        };
        let offset = end.wrapping_sub(first);
        let is_inside = end.is_multiple_of(8) && 8 * N <= offset && offset <= bytes;
        // SAFETY: the words are aligned, and stay mapped for as long as this thread lives.
        let word = |index: usize| unsafe { linux::read_word((end - 8 * (N - index)) as u64) };
        is_inside.then(|| std::array::from_fn(word))
    }

    /// The eight aligned bytes that include `address`, shifted so that its own is the lowest.
    #[inline(always)]
    pub fn at(&mut self, address: usize) -> Option<u64> {
        let (address, skipped) = (address as u64 & !7, address as u32 & 7);
        let page = address & !(PAGE - 1);
        if page != self.readable {
            if !self.lasting.contains(&page) {
                return copy_word(address).map(|word| word >> (8 * skipped));
            }
            self.readable = linux::is_readable_or_reported(address).then_some(page)?;
        }
        // SAFETY: the address is aligned, and by the promise of `with` its page is still readable.
        Some(unsafe { linux::read_word(address) } >> (8 * skipped))
    }
}

/// `None` also where a sandbox refuses the call.
#[cold]
fn copy_word(address: u64) -> Option<u64> {
    let mut word = 0u64;
    // Each is a `struct iovec`.
    let [to, from] = [(&raw mut word).expose_provenance(), address as usize].map(|at| [at, 8]);
    let (thread, one, flags) = (thread::id() as usize, 1usize, 0usize);
    // SAFETY: the kernel checks the source, and writes only to `word`.
    let copied = errno::keep(|| unsafe {
        libc::syscall(
            libc::SYS_process_vm_readv,
            thread,
            &to,
            one,
            &from,
            one,
            flags,
        )
    });
    (copied == 8).then_some(word)
}
