//! Asking the kernel what is resident.

use std::ffi::c_long;

use spanlock_base::errno;

use super::address::{Address, KIB};
use super::memory::page_size;

/// Pages asked about in one system call.
const STEP: usize = 512;

/// A way to learn which pages are resident. Keep it briefly: the application may close any descriptor
/// that it finds open, and after a fork this one would describe the parent.
pub struct Residency(Source);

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
    pub fn open() -> Self {
        let (path, flags) = (c"/proc/self/pagemap", libc::O_RDONLY | libc::O_CLOEXEC);
        // SAFETY: the path is a C string, and `prctl` is given no pointer.
        Self(errno::keep(|| unsafe {
            match libc::syscall(libc::SYS_openat, libc::AT_FDCWD, path.as_ptr(), flags) {
                file @ 0.. => Source::PageMap(file),
                _ if libc::prctl(libc::PR_GET_SECCOMP) == 0 => Source::Mincore,
                _ => Source::None,
            }
        }))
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
        match self.0 {
            Source::PageMap(file) => {
                let mut entries = [0u64; STEP];
                let (len, offset) = (states.len().min(STEP) * 8, start.0 / page * 8);
                let buffer = entries.as_mut_ptr();
                // SAFETY: `entries` has room for `len` bytes.
                let read = unsafe { libc::syscall(libc::SYS_pread64, file, buffer, len, offset) };
                // The top bit says that a page is present.
                (states.iter_mut().zip(&entries)).for_each(|(to, from)| *to = (from >> 63) as u8);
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
        if let Source::PageMap(file) = self.0 {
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

/// The process's anonymous memory on huge pages. This allocates.
pub fn bytes_on_huge_pages() -> Option<usize> {
    let rollup = errno::keep(|| std::fs::read_to_string("/proc/self/smaps_rollup")).ok()?;
    let line = rollup
        .lines()
        .find_map(|line| line.strip_prefix("AnonHugePages:"))?;
    Some(line.split_whitespace().next()?.parse::<usize>().ok()? * KIB)
}
