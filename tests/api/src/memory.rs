//! The allocator and the arena.

use std::alloc::{GlobalAlloc, Layout};
use std::error::Error;
use std::fmt::{Debug, Display};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;

use bytemuck::Zeroable;
use spanlock::{AllocErr, AllocOrInitError, Allocator, Arena, Stats};

const _: fn() = spanlock::release;
const _: fn() -> Stats = spanlock::stats;

methods! {
    impl[] Allocator {
        const fn new() -> Allocator;
    }

    impl[] Stats {
        fn resident(this: &Stats) -> usize;
    }

    impl[] Arena {
        fn scope<R>(this: &Arena, f: impl FnOnce(&Arena) -> R) -> R;
        fn alloc_slice_copy<'a, T>(this: &'a Arena, values: &[T]) -> &'a mut [T] where { T: Copy };
        fn try_alloc_slice_copy<'a, T>(this: &'a Arena, values: &[T])
            -> Result<&'a mut [T], AllocErr> where { T: Copy };
        fn alloc_slice_clone<'a, T>(this: &'a Arena, values: &[T]) -> &'a mut [T]
            where { T: Clone };
        fn try_alloc_slice_clone<'a, T>(this: &'a Arena, values: &[T])
            -> Result<&'a mut [T], AllocErr> where { T: Clone };
        fn alloc_str<'a>(this: &'a Arena, text: &str) -> &'a mut str;
        fn try_alloc_str<'a>(this: &'a Arena, text: &str) -> Result<&'a mut str, AllocErr>;
        fn alloc_slice_zeroed<T>(this: &Arena, len: usize) -> &mut [T] where { T: Zeroable };
        fn try_alloc_slice_zeroed<T>(this: &Arena, len: usize) -> Result<&mut [T], AllocErr>
            where { T: Zeroable };
        fn alloc_slice_fill_with<T, F>(this: &Arena, len: usize, f: F) -> &mut [T]
            where { F: FnMut(usize) -> T };
        fn try_alloc_slice_fill_with<T, F>(this: &Arena, len: usize, f: F)
            -> Result<&mut [T], AllocErr> where { F: FnMut(usize) -> T };
        fn alloc_slice_fill_copy<T>(this: &Arena, len: usize, value: T) -> &mut [T]
            where { T: Copy };
        fn try_alloc_slice_fill_copy<T>(this: &Arena, len: usize, value: T)
            -> Result<&mut [T], AllocErr> where { T: Copy };
        fn alloc_slice_fill_clone<'a, T>(this: &'a Arena, len: usize, value: &T) -> &'a mut [T]
            where { T: Clone };
        fn try_alloc_slice_fill_clone<'a, T>(this: &'a Arena, len: usize, value: &T)
            -> Result<&'a mut [T], AllocErr> where { T: Clone };
        fn alloc_slice_fill_default<T>(this: &Arena, len: usize) -> &mut [T] where { T: Default };
        fn try_alloc_slice_fill_default<T>(this: &Arena, len: usize) -> Result<&mut [T], AllocErr>
            where { T: Default };
        fn alloc_slice_fill_iter<T, I>(this: &Arena, items: I) -> &mut [T]
            where { I: IntoIterator<Item = T>, I::IntoIter: ExactSizeIterator };
        fn try_alloc_slice_fill_iter<T, I>(this: &Arena, items: I) -> Result<&mut [T], AllocErr>
            where { I: IntoIterator<Item = T>, I::IntoIter: ExactSizeIterator };
        fn alloc_slice_try_fill_with<T, F, E>(this: &Arena, len: usize, f: F)
            -> Result<&mut [T], E> where { F: FnMut(usize) -> Result<T, E> };
        fn alloc_slice_try_fill_iter<T, I, E>(this: &Arena, items: I) -> Result<&mut [T], E>
            where { I: IntoIterator<Item = Result<T, E>>, I::IntoIter: ExactSizeIterator };
        fn alloc<T>(this: &Arena, value: T) -> &mut T;
        fn try_alloc<T>(this: &Arena, value: T) -> Result<&mut T, AllocErr>;
        fn alloc_with<F, T>(this: &Arena, f: F) -> &mut T where { F: FnOnce() -> T };
        fn try_alloc_with<F, T>(this: &Arena, f: F) -> Result<&mut T, AllocErr>
            where { F: FnOnce() -> T };
        fn alloc_try_with<F, T, E>(this: &Arena, f: F) -> Result<&mut T, E>
            where { F: FnOnce() -> Result<T, E> };
        fn try_alloc_try_with<F, T, E>(this: &Arena, f: F) -> Result<&mut T, AllocOrInitError<E>>
            where { F: FnOnce() -> Result<T, E> };
        fn alloc_layout(this: &Arena, layout: Layout) -> NonNull<u8>;
        fn try_alloc_layout(this: &Arena, layout: Layout) -> Result<NonNull<u8>, AllocErr>;
        const fn new() -> Arena;
        const fn try_new() -> Result<Arena, AllocErr>;
        fn with_capacity(capacity: usize) -> Arena;
        fn try_with_capacity(capacity: usize) -> Result<Arena, AllocErr>;
        fn reset(this: &mut Arena);
        fn allocated_bytes(this: &Arena) -> usize;
        fn allocated_bytes_including_metadata(this: &Arena) -> usize;
        fn chunk_capacity(this: &Arena) -> usize;
        fn allocation_limit(this: &Arena) -> Option<usize>;
        fn set_allocation_limit(this: &Arena, limit: Option<usize>);
    }
}

traits! {
    [] Allocator: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default,
        GlobalAlloc;

    [] Stats: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, Default, PartialEq,
        Eq, Display;

    [] Arena: Unpin, Send, UnwindSafe, RefUnwindSafe, Default, Debug;

    [] AllocErr: Send, Sync, Unpin, UnwindSafe, RefUnwindSafe, Clone, Copy, Debug, PartialEq, Eq,
        Display, Error;

    [E: Send] AllocOrInitError<E>: Send;
    [E: Sync] AllocOrInitError<E>: Sync;
    [E: Unpin] AllocOrInitError<E>: Unpin;
    [E: UnwindSafe] AllocOrInitError<E>: UnwindSafe;
    [E: RefUnwindSafe] AllocOrInitError<E>: RefUnwindSafe;
    [E: Clone] AllocOrInitError<E>: Clone;
    [E: Debug] AllocOrInitError<E>: Debug;
    [E: PartialEq] AllocOrInitError<E>: PartialEq;
    [E: Eq] AllocOrInitError<E>: Eq;
    [E] AllocOrInitError<E>: From<AllocErr>;
    [E: Display] AllocOrInitError<E>: Display;
    [E: Error] AllocOrInitError<E>: Error;
}

#[cfg(feature = "has-allocator-api2")]
traits! {
    [] &Arena: allocator_api2_0_2::alloc::Allocator, allocator_api2_0_4::alloc::Allocator;
}

fn fields(stats: Stats) -> ([usize; 7], Option<usize>) {
    let bytes = [
        stats.live,
        stats.thread_cached,
        stats.free_in_spans,
        stats.awaiting_release,
        stats.prezeroed,
        stats.metadata,
        stats.profiler,
    ];
    (bytes, stats.huge_pages)
}

fn variants<E>(error: AllocOrInitError<E>) -> Result<AllocErr, E> {
    match error {
        AllocOrInitError::Alloc(error) => Ok(error),
        AllocOrInitError::Init(error) => Err(error),
    }
}

const _: fn(spanlock::Stats) -> [Option<usize>; 4] = |it| {
    [
        it.process_resident,
        it.process_peak,
        it.memory_limit,
        it.not_ours(),
    ]
};
