//! The feature `profile`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use spanlock::profile::{Kind, Profile};
use spanlock::{LiveLocks, Threads};

const _: [Kind; 4] = [Kind::Mutex, Kind::Block, Kind::Heap, Kind::Wait];
const _: fn(Kind) -> Profile = spanlock::profile::snapshot;
const _: fn() -> LiveLocks = spanlock::live_locks;
const _: fn() -> Threads = spanlock::threads;

methods! {
    impl[] Profile {
        fn since(this: &Profile, earlier: &Profile) -> Profile;
        fn write_pprof(this: &Profile, writer: impl io::Write) -> io::Result<()>;
    }

    impl[] LiveLocks {
        fn has_deadlock(this: &LiveLocks) -> bool;
        fn longest_wait(this: &LiveLocks) -> Duration;
    }
}

traits! {
    [] Kind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Hash;

    [] Profile: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Display, Debug;

    [] LiveLocks: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Display, Debug;

    [] Threads: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Display, Debug;
}
