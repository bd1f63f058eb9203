//! The files that the process leaves when it exits.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::{directory, writer};
use crate::export::files;
use crate::record::thread::unrecorded;

/// Only the thread that exits uses it.
static WRITTEN: AtomicBool = AtomicBool::new(false);

/// The files are written before the destructors of libraries run, since one of those may end the process.
pub(super) extern "C" fn write_files() {
    if directory::get().is_some() && !WRITTEN.swap(true, Relaxed) {
        on_a_large_stack(|| _ = directory::get().map(files::write_at_exit));
    }
}

// And again afterwards, so that what they free is not shown as a leak.
spanlock_base::after_destructors!({
    if WRITTEN.load(Relaxed) {
        on_a_large_stack(files::update_after_exit);
    }
});

/// `exit` may be called on a stack too small for reading debug info, so the work goes to a new thread if
/// there can be one. Windows may hold the loader's lock now, which a new thread would wait for.
fn on_a_large_stack(work: fn()) {
    let work = move || {
        work();
        files::tell();
    };
    unrecorded(|| match cfg!(unix).then(|| writer::start(work)) {
        Some(Some(thread)) => thread.join(),
        _ => work(),
    });
}
