//! Asking the kernel what is resident.

use std::ffi::c_long;

use spanlock_base::errno;
use spanlock_base::host::Path;

use super::address::{Address, KIB};
use super::host::page_size;

/// Pages asked about in one system call.
const STEP: usize = 512;

/// A way to learn which pages are resident. Keep it briefly: the application may close any descriptor
/// that it finds open, and after a fork this one would describe the parent.
pub struct Residency {
    source: Source,
    /// An entry of the page map counts if it is present and has one of these bits.
    kinds: u64,
}

const PRESENT: u64 = 1 << 63;
/// Only this process maps the page. Before Linux 4.2 there is no such bit, but the second is always set.
const EXCLUSIVE: u64 = 1 << 56 | 1 << 58;

enum Source {
    /// The descriptor of `/proc/self/pagemap`.
    PageMap(c_long),
    /// For a process that has changed its user or has no `/proc`. Hardened systemd units are killed for
    /// this call, and no filter says what it allows, so it is made only where there is none.
    Mincore,
    None,
}

// The calls are made directly, since libc's are points of cancellation and often interposed.
impl Residency {
    /// A page that was only read is the kernel's one page of zeroes, and does not count. The page map cannot
    /// tell that from one that is shared with another process since a fork.
    pub fn open() -> Self {
        let (path, flags) = (c"/proc/self/pagemap", libc::O_RDONLY | libc::O_CLOEXEC);
        // SAFETY: the path is a C string, and `prctl` is given no pointer.
        let source = errno::keep(|| unsafe {
            match libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) {
                file @ 0.. => Source::PageMap(file),
                _ if libc::prctl(libc::PR_GET_SECCOMP) == 0 => Source::Mincore,
                _ => Source::None,
            }
        });
        let kinds = EXCLUSIVE;
        Self { source, kinds }
    }

    /// Has both kinds of shared page count.
    pub fn count_shared(&mut self) {
        self.kinds = PRESENT;
    }

    /// Whether pages that were only read are left out.
    pub fn knows_what_was_written(&self) -> bool {
        matches!(self.source, Source::PageMap(_)) && self.kinds == EXCLUSIVE
    }

    /// Calls `each` with the address and size of every resident page in a range that starts on a page.
    /// Where the kernel does not tell, `guess` does.
    pub fn for_pages(
        &self,
        start: Address,
        len: usize,
        guess: impl Fn(Address) -> bool,
        mut each: impl FnMut(Address, usize),
    ) {
        let page = page_size();
        let mut states = [0; STEP];
        for offset in (0..len).step_by(STEP * page) {
            let states = &mut states[..(len - offset).div_ceil(page).min(STEP)];
            let known = errno::keep(|| self.read(start + offset, page, states));
            for (index, &state) in states.iter().enumerate() {
                let at = start + offset + index * page;
                if if known { state != 0 } else { guess(at) } {
                    each(at, page);
                }
            }
        }
    }

    /// The resident bytes of the pages that a range touches. Where the kernel does not tell, all or none.
    pub fn bytes(&self, start: Address, len: usize, guess: Guess) -> usize {
        let (first, mut bytes) = (start.align_down(page_size()), 0);
        let guess = |_| guess == Guess::Resident;
        self.for_pages(first, start + len - first, guess, |_, page| bytes += page);
        bytes
    }

    /// Sets the state of each resident page from `start` on to 1, and of the others to 0.
    fn read(&self, start: Address, page: usize, states: &mut [u8]) -> bool {
        match self.source {
            Source::PageMap(file) => {
                let mut entries = [0u64; STEP];
                let (len, offset) = (states.len().min(STEP) * 8, start.0 / page * 8);
                let buffer = entries.as_mut_ptr();
                // SAFETY: `entries` has room for `len` bytes.
                let read = unsafe { libc::syscall(libc::SYS_pread64, file, buffer, len, offset) };
                for (state, entry) in states.iter_mut().zip(&entries) {
                    *state = (entry & PRESENT != 0 && entry & self.kinds != 0).into();
                }
                read == len as c_long
            }
            Source::Mincore => {
                let len = states.len() * page;
                // SAFETY: `states` has a byte for every page.
                let status = unsafe { libc::mincore(start.pointer(), len, states.as_mut_ptr()) };
                states.iter_mut().for_each(|state| *state &= 1);
                status == 0
            }
            Source::None => false,
        }
    }
}

impl Drop for Residency {
    fn drop(&mut self) {
        if let Source::PageMap(file) = self.source {
            // SAFETY: the descriptor is ours.
            errno::keep(|| unsafe { libc::syscall(libc::SYS_close, file) });
        }
    }
}

/// What to assume of pages that the kernel says nothing about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Guess {
    Resident,
    Untouched,
}

/// The kernel's figures for the whole process, in bytes.
#[derive(Default)]
pub struct Footprint {
    pub resident: Option<usize>,
    pub anonymous: Option<usize>,
    pub on_huge_pages: Option<usize>,
    pub peak: Option<usize>,
}

impl Footprint {
    pub fn read() -> Self {
        let (mut root, mut sizes) = (Path::root(), Self::default());
        // This one is exact, where `status` may lag.
        for file in ["proc/self/status", "proc/self/smaps_rollup"] {
            root.find(file, |line| {
                let mut words = str::from_utf8(line).ok()?.split_ascii_whitespace();
                let size = match words.next()? {
                    "VmRSS:" | "Rss:" => &mut sizes.resident,
                    "RssAnon:" | "Anonymous:" => &mut sizes.anonymous,
                    "AnonHugePages:" => &mut sizes.on_huge_pages,
                    "VmHWM:" => &mut sizes.peak,
                    _ => return None,
                };
                *size = words.next()?.parse::<usize>().ok()?.checked_mul(KIB);
                None::<()>
            });
        }
        sizes.peak = sizes.peak.max(sizes.resident);
        sizes
    }
}
