//! Giving a lock up, or going over to another mode.

use super::slow_path::SlowPath;
use super::word::Word;
use crate::accounting::{Label, report};
use crate::policy::Fairness;
use crate::shim::atomic::Ordering::AcqRel;
use crate::state::{Mode, State};

/// Finishes an unlock, and charges the caller's stack with the waiting that it ends.
///
/// # Safety
/// [`Word::unlock_fast`] has just returned false for a hold of the caller's in `mode`.
pub(crate) unsafe fn unlock_slow(word: &Word, mode: Mode, label: Label) {
    // SAFETY: the fast path failed, so the caller still owns the hold.
    unsafe { convert(word, mode, None, Fairness::Eventual, label) };
}

/// Ends a hold, and keeps the lock in mode `to`, if any.
///
/// # Safety
/// The caller owns a hold in mode `from`. If that is shared, [`Word::unlock_fast`] has refused it.
pub(crate) unsafe fn convert(
    word: &Word,
    from: Mode,
    to: Option<Mode>,
    fairness: Fairness,
    label: Label,
) {
    let must_hand_off = fairness == Fairness::Now && word.has_queue();
    let uncontended = |state: State| (!state.is_contended()).then(|| state.changed(from, to));
    // AcqRel: a release, and for an upgrade also an acquisition. See the top of word.rs.
    if must_hand_off || word.update(AcqRel, uncontended).is_none() {
        let mut slow = SlowPath::enter_to_unlock(word);
        slow.release(from, to, fairness);
        report::charges(label, slow.exit());
    }
}
