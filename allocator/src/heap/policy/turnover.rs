//! When a shard's big blocks come from pools of its own.

use std::time::Duration;

use spanlock_base::clock::Nanos;
use spanlock_base::limit::Room;

/// The clock is read once for this many.
pub const RUNS_PER_LOOK: usize = 512;
/// Runs a second. If each of a hundred shards stays below this, a common lock is idle nine tenths of the time.
const BUSY_RATE: f64 = 2000.0;
/// Moving costs the shard's live blocks once in fresh memory, which this many times as much reuse pays for.
const TURNS_BEFORE_MOVING: usize = 32;

/// The freed memory that a shard has taken for big blocks in some time.
pub struct Turnover {
    pub runs: usize,
    pub bytes: usize,
    pub time: Nanos,
}

impl Turnover {
    /// `None` if it is too early to say. `share` is the shard's part of the heap.
    pub fn is_busy(&self, was_busy: bool, share: usize) -> Option<bool> {
        let least = BUSY_RATE / if was_busy { 8.0 } else { 1.0 };
        if (self.runs as f64) < least * Duration::from(self.time).as_secs_f64() {
            return Some(false);
        }
        (was_busy || self.bytes / TURNS_BEFORE_MOVING >= share).then_some(true)
    }
}

/// Whether the shards' pools give up some of what they have `free` when one of them grows. Each will soon want
/// its own again, so they may keep twice what the heap has besides.
pub fn shards_pay_each_other(free: usize, held: usize, room: Room) -> bool {
    free > (held / 3 * 2).min(room.left / 4)
}

#[test]
fn shards_keep_their_free_memory_only_where_there_is_room() {
    let pay = |free, left| shards_pay_each_other(free, 300, Room { limit: 1000, left });
    assert_eq!(
        [pay(200, 800), pay(201, 900), pay(26, 100)],
        [false, true, true]
    );
}

#[test]
fn a_shard_moves_after_many_quick_turns_and_back_when_it_is_much_slower() {
    let verdict = |millis: u64, was_busy, share| {
        let time = Duration::from_millis(millis).into();
        let (runs, bytes) = (1000, 3200);
        Turnover { runs, bytes, time }.is_busy(was_busy, share)
    };
    assert_eq!(verdict(400, false, 100), Some(true));
    assert_eq!(verdict(400, false, 101), None);
    assert_eq!(verdict(600, false, 100), Some(false));
    assert_eq!(verdict(3900, true, 1000), Some(true));
    assert_eq!(verdict(4100, true, 1), Some(false));
}
