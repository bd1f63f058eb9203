//! When the files are written: at exit, at intervals, and near the memory limit.

#[cfg(native)]
mod alone;
mod directory;
mod exit;
mod interval;
mod pressure;
mod writer;

use std::path::Path;
use std::time::Duration;

use spanlock_base::limit::Room;
use spanlock_base::{process, settings, stderr};

use crate::record::thread;
pub(crate) use writer::is_running;

// A program gets its files even if it never records anything.
spanlock_base::at_load!(Parts, {
    process::on_exit(exit::write_files);
    thread::unrecorded(|| match settings::profile_dir_from_environment() {
        Some(directory) => set_profile_dir(Some(&directory)),
        None if settings::profile_interval().is_some() => {
            stderr::warn(&[
                b"SPANLOCK_PROFILE_INTERVAL does nothing until there is a SPANLOCK_PROFILE_DIR",
            ]);
        }
        None => {}
    });
});

pub(crate) fn set_profile_dir(path: Option<&Path>) {
    thread::unrecorded(|| {
        directory::set(path);
        interval::restart();
    });
}

pub(crate) fn set_profile_interval(interval: Option<Duration>) {
    settings::store_profile_interval(interval);
    thread::unrecorded(interval::restart);
}

/// Nothing is allocated on this thread, which may be inside another allocator's lock.
#[inline]
pub(crate) fn attend(room: Room, may_start_thread: impl Fn() -> bool) {
    if directory::get().is_some() && !thread::is_unrecorded() {
        thread::unrecorded(|| {
            interval::resume_after_fork(&may_start_thread);
            pressure::attend(room, &may_start_thread);
        });
    }
}
