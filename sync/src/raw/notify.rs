//! Notifying a condition variable's waiters.
//!
//! One that is woken while its mutex is held can only wait again, and on a busy host it often takes the
//! holder's CPU to do so. So its wake-up is *postponed*: left to the unlock.

use super::slow_path::SlowPath;
use super::word::Word;
use crate::accounting::report;
use crate::queue::{Condition, WaiterRef};

/// Notifies up to `limit` waiters, oldest first. Returns how many.
#[inline]
pub(crate) fn notify(condition: &Condition, limit: usize) -> usize {
    condition.notify(limit, postpone)
}

fn postpone(waiter: WaiterRef) -> bool {
    let Some(relock) = waiter.relock else {
        return false;
    };
    // SAFETY: `Lock::wait_on` gave the word. The waiter borrows it until it has been unparked, which nobody
    // else can do before `exit` has unlocked the bucket, and the word is not touched after that.
    let word = unsafe { relock.word.cast::<Word>().as_ref() };
    if !word.state().is_held() {
        return false;
    }
    let mut slow = SlowPath::enter(word);
    let postponed = slow.postpone(waiter);
    report::charges(relock.request.label, slow.exit());
    postponed
}
