//! lock_api 0.5, with the token that the `send_guard` feature chooses. Tokens are empty, so one kind
//! is exchanged for the other at each call.

pub use spanlock_sync::RawThreadId;

#[cfg(feature = "send_guard")]
pub type Token = lock_api::GuardSend;
#[cfg(not(feature = "send_guard"))]
pub type Token = lock_api::GuardNoSend;

pub type Tried = Option<Token>;
pub type Upgraded = Result<Token, Token>;

#[inline]
pub(crate) fn token() -> Token {
    Token::new()
}

#[inline]
pub(crate) fn tried(taken: bool) -> Tried {
    taken.then(token)
}

#[inline]
pub(crate) fn upgraded(done: bool) -> Upgraded {
    tried(done).ok_or_else(token)
}

/// The associated types of a raw lock, or after `+` those that upgrading adds.
macro_rules! guard_types {
    ($(+)? $($name:ident),*) => {
        $(type $name = Token;)*
    };
}

macro_rules! with_token {
    ($name:ident($(&$mut:ident)? Token $(, $arg:ident: $type:ty)?) $(-> $out:ty)?) => {
        #[inline]
        #[track_caller]
        unsafe fn $name(&self, _: $(&$mut)? Token $(, $arg: $type)?) $(-> $out)? {
            // SAFETY: the caller's token shows the hold that the new one stands for. spanlock's
            // locks may be released on any thread.
            unsafe { self.0.$name($(&$mut)? GuardNoSend::new() $(, $arg)?) }.convert()
        }
    };
}

pub(crate) use {guard_types, with_token};
