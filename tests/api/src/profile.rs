//! The feature `profile`.

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::time::Duration;

use spanlock::profile::{Kind, Profile, Sample, Total};
use spanlock::{LiveLocks, Threads};

const _: [Kind; 5] = [Kind::Mutex, Kind::Block, Kind::Heap, Kind::Wait, Kind::Peak];
const _: fn(Total) -> (u64, Duration, u64, i64) =
    |it| (it.count, it.time, it.bytes_allocated, it.bytes_in_use);
const _: fn(Sample) -> (Vec<String>, Option<String>, Total) =
    |it| (it.functions, it.lock, it.total);
const _: fn(Kind) -> Profile = spanlock::profile::snapshot;
const _: fn() -> LiveLocks = spanlock::live_locks;
const _: fn() -> Threads = spanlock::threads;

methods! {
    impl[] Profile {
        fn since(this: &Profile, earlier: &Profile) -> Profile;
        fn write_pprof(this: &Profile, writer: impl io::Write) -> io::Result<()>;
        fn total(this: &Profile) -> Total;
        fn samples(this: &Profile) -> Vec<Sample>;
        fn for_lock(this: &Profile, name: &str) -> Profile;
        fn for_function(this: &Profile, text: &str) -> Profile;
    }

    impl[] LiveLocks {
        fn has_deadlock(this: &LiveLocks) -> bool;
        fn longest_wait(this: &LiveLocks) -> Duration;
    }
}

traits! {
    [] Kind: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq, Hash;

    [] Profile: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Display, Debug;

    [] Total: Send, Sync, Clone, Copy, Debug, Default, PartialEq, Eq;

    [] Sample: Send, Sync, Clone, Debug, PartialEq, Eq;

    [] LiveLocks: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Display, Debug;

    [] Threads: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Display, Debug;
}
