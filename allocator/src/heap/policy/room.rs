//! How near the memory limit is.

use std::time::Duration;

use spanlock_base::limit::Room;

pub fn is_near(room: Room) -> bool {
    room.left < room.limit / 8
}

/// Whether the release delay has begun to shrink.
pub fn is_tight(room: Room) -> bool {
    room.left < room.limit / 4
}

/// It is nothing once a sixteenth of the limit is left.
pub fn release_delay(usual: Duration, room: Room) -> Duration {
    if !is_tight(room) {
        return usual;
    }
    let share = room.left.saturating_sub(room.limit / 16) as f64 / (room.limit as f64 * 3.0 / 16.0);
    usual.min(Duration::from_secs(1)).mul_f64(share.min(1.0))
}
