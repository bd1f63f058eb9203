//! Windows.

use std::sync::OnceLock;
use std::time::Instant;

#[link(name = "kernel32")]
unsafe extern "system" {
    fn GetEnvironmentStringsW() -> *mut u16;
    fn FreeEnvironmentStringsW(block: *mut u16) -> i32;
    safe fn GetLastError() -> u32;
    safe fn SetLastError(code: u32);
}

pub(crate) fn monotonic_nanos() -> u64 {
    static START: OnceLock<Instant> = OnceLock::new();
    // Zero is left for callers to mean "never".
    START.get_or_init(Instant::now).elapsed().as_nanos() as u64 + 1
}

/// Calls `visit` with the start of each `NAME=value` of the environment, in UTF-8, without the
/// global allocator. Returns false if the environment cannot be read.
pub(crate) fn each_variable(visit: &mut dyn FnMut(&[u8])) -> bool {
    // SAFETY: the block is a copy of our own, in which each string ends with a zero and an empty
    // string comes last. It is freed once, after the last read.
    unsafe {
        let block = GetEnvironmentStringsW();
        if block.is_null() {
            return false;
        }
        let mut entry = block;
        while *entry != 0 {
            let length = libc::wcslen(entry);
            visit(narrow(
                std::slice::from_raw_parts(entry, length),
                &mut [0; 256],
            ));
            entry = entry.add(length + 1);
        }
        FreeEnvironmentStringsW(block);
    }
    true
}

fn narrow<'a>(wide: &[u16], buffer: &'a mut [u8]) -> &'a [u8] {
    let mut length = 0;
    for character in char::decode_utf16(wide.iter().copied()) {
        let character = character.unwrap_or(char::REPLACEMENT_CHARACTER);
        if length + character.len_utf8() > buffer.len() {
            break;
        }
        length += character.encode_utf8(&mut buffer[length..]).len();
    }
    &buffer[..length]
}

/// Puts the thread's last error back when dropped.
pub(crate) struct KeepErrno(u32);

impl KeepErrno {
    pub(crate) fn new() -> Self {
        Self(GetLastError())
    }
}

impl Drop for KeepErrno {
    fn drop(&mut self) {
        SetLastError(self.0);
    }
}
