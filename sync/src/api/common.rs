//! What the raw locks have in common.

use lock_api::GuardNoSend;
use std::time::{Duration, Instant};

/// None if the timeout is too long to represent, which comes to the same as having none.
pub(super) fn deadline_after(timeout: Duration) -> Option<Instant> {
    Instant::now().checked_add(timeout)
}

#[inline]
pub(super) fn guard_if(locked: bool) -> Option<GuardNoSend> {
    locked.then(GuardNoSend::new)
}

/// Implements methods of lock_api's traits by one call each. The first parameter is the `Lock`.
macro_rules! forward {
    ($(fn $name:ident($lock:ident $(, $arg:ident: $type:ty)?) -> $out:ty = $call:expr;)*) => {$(
        #[inline]
        #[track_caller]
        fn $name(&self $(, $arg: $type)?) -> $out {
            let $lock = &self.0;
            $call
        }
    )*};
    ($(unsafe fn $name:ident($lock:ident $(, $arg:tt: $type:ty)*) $(-> $out:ty)? = $call:expr;)*) => {$(
        #[inline]
        #[track_caller]
        unsafe fn $name(&self $(, $arg: $type)*) $(-> $out)? {
            let $lock = &self.0;
            // SAFETY: each such method's contract is that the caller holds the lock, in the mode that
            // the call names first.
            unsafe { $call }
        }
    )*};
}

pub(super) use forward;
