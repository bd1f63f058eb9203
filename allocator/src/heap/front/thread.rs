//! A thread's state: its way from the first allocation to its exit, and its countdown to a heap sample.

use std::cell::Cell;
use std::ffi::c_void;
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanlock_base::{fork, thread::ExitHook};
use spanlock_profiler::heap as profile;

use crate::heap::caches::{Cache, Magazine, registry};
use crate::heap::central::{bin, block::Block};
use crate::heap::layout::{BinId, CLASSES, Class, Shard};
use crate::heap::os::Address;
use crate::heap::pages::{DENSE, DOORBELL, Reasons, SPARSE};
use crate::heap::policy;
use crate::heap::upkeep::{self, Occasion};

/// What a thread without a cache pops and pushes, so that the fast path needs no test for that.
pub static NO_MAGAZINES: [Magazine; CLASSES] = [const { Magazine::new(&[]) }; _];

/// Small operations that a thread makes before it gets a cache. libc frees a few blocks after the last
/// destructor has run, and a cache made then would never be destroyed.
const UNCACHED_OPERATIONS: u8 = 8;
/// In place of that count: the thread is past its destructor, or cannot have one.
const NEVER: u8 = u8::MAX;

/// A thread's state. It starts as the address of [`NO_MAGAZINES`] followed by zeroes. It has no
/// destructor, so it works at any point of a thread's life, and is not `Sync`, so it stays on its thread.
#[repr(C)]
pub struct Local {
    magazines: Cell<&'static [Magazine; CLASSES]>,
    /// Bytes to allocate before the next heap sample.
    countdown: Cell<usize>,
    cache: Cell<Option<&'static Cache>>,
    /// Bytes taken from bins and pools, until the thread has settled on a shard.
    refilled: Cell<u32>,
    /// The one that it settled on, or else the first.
    shard: Cell<Shard>,
    uncached: Cell<u8>,
    /// Counts magazine misses, and wraps.
    misses: Cell<u8>,
    /// The countdown has been drawn at least once.
    counting: Cell<bool>,
    /// It serves Rust's allocator alone, and so is never used by the C library.
    rust_only: bool,
}

/// A place for each thread's [`Local`].
pub trait Tls {
    /// This thread's state.
    fn local() -> &'static Local;
}

/// Rust's own thread-local storage, which works wherever the code is loaded.
pub struct StdTls;

spanlock_base::local! {
    static LOCAL: Local = Local {
        magazines: Cell::new(&NO_MAGAZINES),
        countdown: Cell::new(0),
        cache: Cell::new(None),
        refilled: Cell::new(0),
        shard: Cell::new(Shard::FIRST),
        uncached: Cell::new(0),
        misses: Cell::new(0),
        counting: Cell::new(false),
        rust_only: true,
    };
}

impl Tls for StdTls {
    #[inline(always)]
    fn local() -> &'static Local {
        // SAFETY: the state lives as long as its thread, which the reference cannot leave.
        unsafe { &*LOCAL.with(ptr::from_ref) }
    }
}

impl Local {
    /// The magazine is this thread's, or is never opened.
    #[inline(always)]
    pub(super) fn magazine(&self, class: Class) -> &Magazine {
        // SAFETY: there is one for each class.
        unsafe { self.magazines.get().get_unchecked(class.index()) }
    }

    /// Counts an allocation towards the next heap sample. Returns false, and counts nothing, if it may be it.
    #[inline(always)]
    pub(super) fn count(&self, size: usize) -> bool {
        if cfg!(feature = "profile") {
            let Some(left) = self.countdown.get().checked_sub(size) else {
                std::hint::cold_path();
                return false;
            };
            self.countdown.set(left);
        }
        true
    }

    /// Counts an allocation, and says whether the heap profile wants it.
    #[inline]
    pub(super) fn is_sampled(&self, size: usize) -> bool {
        if !self.counting.replace(true) {
            start_up();
            profile::note_allocator_in_use();
            self.countdown.set(profile::next_interval());
        }
        if self.count(size) {
            return false;
        }
        // A program that lives on its magazines comes by nowhere else.
        upkeep::poll(Occasion::Other);
        self.countdown.set(profile::next_interval());
        profile::wants_sample()
    }

    /// The class for a request: the `padded` one, unless it is spared that. It takes no lock while either
    /// magazine has a block.
    #[inline]
    pub(super) fn class_for(&self, padded: Class, size: usize, align: usize) -> Class {
        let at_hand = |class| self.cache.get().is_some() && self.magazine(class).len() > 0;
        // Only the common pools, or each miss would read a line from every busy shard.
        let held = || DENSE.held_bytes() + SPARSE.held_bytes();
        let out = |class| {
            let shard = self.cache.get().map_or(Shard::FIRST, Cache::shard);
            bin::blocks_out(BinId { shard, class })
        };
        let is_spared = |&plain: &Class| {
            plain != padded
                && !at_hand(padded)
                && policy::is_spared_padding(held(), at_hand(plain), || out(plain))
        };
        Class::of(size, align).filter(is_spared).unwrap_or(padded)
    }

    /// Allocates a small block that the magazine did not have.
    pub(super) fn refill(&self, class: Class) -> Option<Address> {
        let Some(cache) = self.cache.get().or_else(|| self.attach()) else {
            // The next block may go to another thread.
            return bin::take_one(Shard::FIRST, class.in_whole_lines())
                .inspect(|_| upkeep::answer_doorbell(Occasion::Other));
        };
        // SAFETY: the cache is this thread's.
        let block = unsafe { cache.allocate(class) };
        self.count_towards_settling(cache, || (self.magazine(class).len() + 1) * class.size());
        self.after_miss(Occasion::Other);
        block
    }

    /// The shard whose pools serve the thread's large blocks.
    #[inline]
    pub(super) fn shard(&self) -> Shard {
        self.shard.get()
    }

    /// The same, for a thread that is about to take so many bytes from them.
    #[inline]
    pub(super) fn shard_for(&self, size: usize) -> Shard {
        // This is not one of libc's last calls, and counting it could leave the cache for one of those to make.
        self.uncached.update(|done| done.max(UNCACHED_OPERATIONS));
        if let Some(cache) = self.cache.get().or_else(|| self.attach()) {
            self.count_towards_settling(cache, || size);
        }
        self.shard()
    }

    #[inline]
    fn count_towards_settling(&self, cache: &Cache, bytes: impl FnOnce() -> usize) {
        let enough = policy::REFILLS_BEFORE_OWN_SHARD;
        if self.refilled.get() < enough {
            (self.refilled).update(|sum| sum + bytes().min(enough as usize) as u32);
            if self.refilled.get() >= enough {
                self.shard.set(registry::settle(cache));
            }
        }
    }

    /// Frees a small block that the magazine refused.
    ///
    /// # Safety
    ///
    /// The block came from an ordinary span of this class, and the caller gives it up.
    pub(super) unsafe fn overflow(&self, class: Class, block: Address) {
        let Some(cache) = self.cache.get().or_else(|| self.attach()) else {
            // SAFETY: the caller's promise is the one that this needs.
            return unsafe { self.free_uncached(Block::Small(class), block) };
        };
        // SAFETY: likewise, and the cache is this thread's.
        unsafe { cache.free(class, block) };
        self.after_miss(self.freeing());
    }

    /// Frees a block past any cache.
    ///
    /// # Safety
    ///
    /// This is the live block at `start`, and the caller gives it up.
    pub(super) unsafe fn free_uncached(&self, block: Block, start: Address) {
        if block.is_sampled() {
            profile::freed(start.0);
        }
        // SAFETY: the caller's promise is the one that this needs.
        if unsafe { block.free(start) } {
            upkeep::answer_doorbell(self.freeing());
        }
    }

    fn freeing(&self) -> Occasion {
        if self.rust_only {
            Occasion::Other
        } else {
            Occasion::CFree
        }
    }

    #[inline]
    fn after_miss(&self, occasion: Occasion) {
        self.misses.set(self.misses.get().wrapping_add(1));
        if self.misses.get().is_multiple_of(policy::MISSES_PER_POLL) {
            upkeep::poll(occasion);
        } else {
            upkeep::answer_doorbell(occasion);
        }
    }

    #[cold]
    fn attach(&self) -> Option<&'static Cache> {
        start_up();
        let done = self.uncached.get();
        if done != UNCACHED_OPERATIONS {
            self.uncached.set(done.saturating_add(1));
            return None;
        }
        // What follows may come back into the allocator, and must not get here again.
        self.uncached.set(NEVER);
        // SAFETY: `detach` takes this thread's state, which outlives the destructors of keys.
        let armed = unsafe { AT_THREAD_EXIT.arm(NonNull::from(self).cast()) };
        self.cache.set(armed.then(registry::create).flatten());
        self.uncached.set(0);
        upkeep::note_thread();
        (self.cache.get()).inspect(|cache| self.magazines.set(&cache.magazines))
    }
}

static AT_THREAD_EXIT: ExitHook = ExitHook::new(detach);

unsafe extern "system" fn detach(local: *mut c_void) {
    // SAFETY: `attach` armed the hook with this thread's state.
    let local = unsafe { &*local.cast::<Local>() };
    local.uncached.set(NEVER);
    local.magazines.set(&NO_MAGAZINES);
    if let Some(cache) = local.cache.take() {
        // SAFETY: the thread has just forgotten its cache.
        unsafe { registry::destroy(cache) };
        DOORBELL.ring(Reasons::FREED);
        upkeep::answer_doorbell(Occasion::Other);
    }
}

/// Sets up what the process needs once, at load or at the first allocation. Nobody waits for it: libc may
/// allocate in the middle.
fn start_up() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Relaxed) && !STARTED.swap(true, Relaxed) {
        fork::register(fork::Part::Heap, &upkeep::FORK_HANDLERS);
        AT_THREAD_EXIT.prepare();
    }
}

spanlock_base::at_load!(Parts, {
    start_up();
});
