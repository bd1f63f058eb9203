//! lock_api 0.4, where a hold has no token. spanlock's are empty, so each is dropped when the lock
//! is taken and made anew when it is released.

use std::num::NonZeroUsize;

use spanlock_sync::lock_api::GetThreadId as _;

#[cfg(feature = "send_guard")]
pub type Marker = lock_api::GuardSend;
#[cfg(not(feature = "send_guard"))]
pub type Marker = lock_api::GuardNoSend;

pub type Token = ();
pub type Tried = bool;
pub type Upgraded = bool;

pub(crate) use std::convert::{identity as tried, identity as upgraded};

#[inline]
pub(crate) fn token() {}

/// The associated types of a raw lock, or after `+` those that upgrading adds.
macro_rules! guard_types {
    (+ $name:ident) => {};
    ($($name:ident),*) => {
        type GuardMarker = Marker;
    };
}

macro_rules! with_token {
    ($name:ident($(&$mut:ident)? Token $(, $arg:ident: $type:ty)?) $(-> $out:ty)?) => {
        #[inline]
        #[track_caller]
        unsafe fn $name(&self $(, $arg: $type)?) $(-> $out)? {
            // SAFETY: the caller has the hold that the token stands for. spanlock's locks may be
            // released on any thread.
            unsafe { self.0.$name($(&$mut)? GuardNoSend::new() $(, $arg)?) }.convert()
        }
    };
}

pub(crate) use {guard_types, with_token};

/// Tells a [`ReentrantMutex`](crate::ReentrantMutex) which thread is calling.
pub struct RawThreadId;

// SAFETY: the ids are those of an implementation with the same contract.
unsafe impl lock_api::GetThreadId for RawThreadId {
    const INIT: Self = Self;

    #[inline]
    fn nonzero_thread_id(&self) -> NonZeroUsize {
        spanlock_sync::RawThreadId::INIT.nonzero_thread_id()
    }
}
