//! Reads of this process's memory that cannot fault, even if another thread is unmapping it.
//!
//! `process_vm_readv` would do as well, but some sandboxes kill for it, and this needs only `pread`.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::threads::ThreadId;

pub(crate) struct Memory(File);

impl Memory {
    /// Only root may, in a process that is not dumpable.
    pub(crate) fn open() -> io::Result<Self> {
        // `/proc/self/mem` is the first thread's, and is empty once that has exited.
        File::open(ThreadId::current().path("mem")).map(Self)
    }

    /// `None` unless all of the bytes are mapped.
    pub(crate) fn bytes(&self, address: u64, length: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.0.read_exact_at(&mut bytes, address).ok()?;
        Some(bytes)
    }

    pub(crate) fn array<const N: usize>(&self, address: u64) -> Option<[u8; N]> {
        self.bytes(address, N)?.try_into().ok()
    }
}
