//! Work on the whole heap: releasing, counting and checking it, the background thread, and `fork`.

mod background;
mod fitness;
mod fork;
mod stores;

pub use background::{Occasion, answer_doorbell, poll, stop_background_thread};
pub use fitness::note_thread;
pub use fork::FORK_HANDLERS;
pub use stores::{check, read_limit, release, release_all, stats};
