//! A table of file descriptors apart from the program's.
//!
//! The program cannot close or overwrite what is in it, `fork` does not copy it, and `exec` frees it with
//! our threads. Nor can we reach a file of the program's, whatever it does with the numbers.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::{fs, io};

crate::local! {
    static HAS_LEFT: Cell<bool> = Cell::new(false);
}

/// Whether this thread has called [`leave`]. It must then start none that could be the process's last,
/// and so have to flush the program's streams.
pub fn has_left() -> bool {
    HAS_LEFT.with(Cell::get)
}

/// Gives this thread, and those that it starts, an empty table. After an error the thread must end.
pub fn leave() -> io::Result<()> {
    HAS_LEFT.with(|it| it.set(true));
    let (first, last, flags) = (0, c_uint::MAX, libc::CLOSE_RANGE_UNSHARE);
    // SAFETY: it closes only this thread's copies, and nothing on this thread has a descriptor yet.
    let left = match unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) } {
        0 => Ok(()),
        _ => copy_and_close(),
    };
    left.and_then(|()| occupy_standard_numbers())
        .map_err(|error| {
            io::Error::other(format!(
                "cannot get a table of descriptors from close_range or unshare: {error}"
            ))
        })
}

/// For Linux before 5.9. It comes second because containers often forbid `unshare`.
fn copy_and_close() -> io::Result<()> {
    // SAFETY: the call changes only which table this thread uses.
    if unsafe { libc::unshare(libc::CLONE_FILES) } != 0 {
        return Err(io::Error::last_os_error());
    }
    let number = |entry: fs::DirEntry| entry.file_name().to_str()?.parse::<c_int>().ok();
    let entries = fs::read_dir("/proc/thread-self/fd")?;
    for copy in Vec::from_iter(entries.flatten().filter_map(number)) {
        // SAFETY: nothing owns the copies. The directory's own number is closed by now, and is refused.
        unsafe { libc::close(copy) };
    }
    Ok(())
}

/// A message for standard error must not go to a client. A copy of the real one would keep its reader from
/// seeing the end when the program closes it.
fn occupy_standard_numbers() -> io::Result<()> {
    for _ in 0..=libc::STDERR_FILENO {
        // SAFETY: the path is a C string. Reads and writes of such a descriptor fail.
        if unsafe { libc::open(c"/".as_ptr(), libc::O_PATH) } < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(())
}
