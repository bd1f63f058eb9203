//! The environment, read without std, which would lock and allocate.

/// Calls `visit` with each `NAME=value` of the environment, without allocating.
///
/// Returns false if there is no environment yet: the loader allocates before libc has set it up.
#[cfg(unix)]
pub(crate) fn each_variable(visit: &mut dyn FnMut(&[u8])) -> bool {
    use std::ffi::{CStr, c_char};

    #[cfg(not(target_vendor = "apple"))]
    unsafe extern "C" {
        static mut environ: *const *const c_char;
    }
    // SAFETY: libc defines the variable, and nobody may change it while other threads run.
    let mut entry: *const *const c_char = unsafe {
        cfg_select! {
            target_vendor = "apple" => (*libc::_NSGetEnviron()).cast_const().cast(),
            _ => environ,
        }
    };
    if entry.is_null() {
        return false;
    }
    // SAFETY: the environment is an array of C strings that ends with a null pointer. Whoever
    // changes it must ensure that no other thread reads it, as `std::env::set_var` says.
    unsafe {
        while !(*entry).is_null() {
            visit(CStr::from_ptr(*entry).to_bytes());
            entry = entry.add(1);
        }
    }
    true
}

/// Calls `visit` with the start of each `NAME=value` of the environment, in UTF-8, without the
/// global allocator. Returns false if the environment cannot be read.
#[cfg(windows)]
pub(crate) fn each_variable(visit: &mut dyn FnMut(&[u8])) -> bool {
    #[link(name = "kernel32")]
    unsafe extern "system" {
        fn GetEnvironmentStringsW() -> *mut u16;
        fn FreeEnvironmentStringsW(block: *mut u16) -> i32;
    }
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

#[cfg(windows)]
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
