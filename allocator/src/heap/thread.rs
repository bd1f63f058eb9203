//! The allocator's thread-local state, and a thread's way from its first allocation to its exit.

use std::cell::Cell;
use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::bin::{self, BinId, Shard};
use super::cache::{Aftermath, Cache, Magazines};
use super::class::Class;
use super::doorbell::Reasons;
use super::magazine::{Magazine, Slot};
use super::os::{self, ExitHook};
use super::units::Address;
use super::{background, fork, registry};

/// What a thread without a cache pops and pushes, so that the fast path needs no test for that.
static CLOSED: Magazines = [const { Magazine::closed() }; _];

/// Small operations that a thread makes before it gets a cache. libc frees a few blocks after the last
/// destructor has run, and a cache made then would never be retired.
const UNCACHED_OPERATIONS: u8 = 8;
/// In place of that count: the thread is past its destructor, or cannot have one.
const NEVER: u8 = u8::MAX;

/// It has no destructor, so it works at any point of a thread's life.
#[repr(C)]
pub struct Local {
    magazines: Cell<&'static Magazines>,
    /// Bytes to allocate before the next heap sample.
    pub countdown: Cell<usize>,
    cache: Cell<Option<&'static Cache>>,
    uncached: Cell<u8>,
    /// Counts magazine misses, and wraps.
    misses: Cell<u8>,
    /// The countdown has been drawn at least once.
    pub counting: Cell<bool>,
}

/// This thread's state. `Local` is not `Sync`, so the reference cannot leave the thread.
#[inline(always)]
#[cfg(not(feature = "preload"))]
pub fn local() -> &'static Local {
    thread_local! {
        static LOCAL: Local = const {
            Local {
                magazines: Cell::new(&CLOSED),
                countdown: Cell::new(0),
                cache: Cell::new(None),
                uncached: Cell::new(0),
                misses: Cell::new(0),
                counting: Cell::new(false),
            }
        };
    }
    // `with` is not marked for inlining, and would leave a call in every fast path.
    let local = LOCAL.try_with(std::ptr::from_ref);
    // SAFETY: a thread-local without a destructor is always there, and lives as long as its thread.
    unsafe { &*local.unwrap_unchecked() }
}

// In a shared library `thread_local!` goes through `__tls_get_addr`, which is slow and may call `malloc`.
// Stable Rust cannot ask for the initial-exec model, so the variable is declared and found by hand.
#[cfg(feature = "preload")]
std::arch::global_asm!(
    ".pushsection .tdata.spanlock_local,\"awT\",%progbits",
    ".globl spanlock_local",
    ".hidden spanlock_local",
    ".type spanlock_local,%tls_object",
    ".balign 32",
    "spanlock_local:",
    ".quad {closed}",
    ".zero {size} - 8",
    ".size spanlock_local,{size}",
    ".popsection",
    closed = sym CLOSED,
    size = const size_of::<Local>(),
);

/// This thread's state. `Local` is not `Sync`, so the reference cannot leave the thread.
#[inline(always)]
#[cfg(feature = "preload")]
pub fn local() -> &'static Local {
    let local: *const Local;
    // SAFETY: this is each ABI's initial-exec sequence, for the variable above, whose initial bytes are
    // a valid `Local`.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        std::arch::asm!(
            "mov {0}, qword ptr fs:[0]",
            "add {0}, qword ptr [rip + spanlock_local@GOTTPOFF]",
            out(reg) local,
            options(pure, nomem, nostack),
        );
        #[cfg(target_arch = "aarch64")]
        std::arch::asm!(
            "mrs {0}, tpidr_el0",
            "adrp {1}, :gottprel:spanlock_local",
            "ldr {1}, [{1}, #:gottprel_lo12:spanlock_local]",
            "add {0}, {0}, {1}",
            out(reg) local,
            out(reg) _,
            options(pure, nomem, nostack),
        );
        &*local
    }
}

impl Local {
    #[inline(always)]
    pub fn magazine(&self, class: Class) -> &Magazine {
        &self.magazines.get()[class.index()]
    }

    pub fn cache(&self) -> Option<&'static Cache> {
        self.cache.get()
    }

    /// Allocates a small block that the magazine did not have.
    pub fn refill(&self, class: Class) -> Option<Address> {
        let Some(cache) = self.cache().or_else(|| self.attach()) else {
            return BinId::new(Shard::FIRST, class).take_one();
        };
        let (block, aftermath) = cache.allocate(class);
        self.settle(cache, aftermath);
        block
    }

    /// Frees a small block that the magazine refused.
    ///
    /// # Safety
    ///
    /// The block came from a span of this class, and the caller gives it up.
    pub unsafe fn overflow(&self, class: Class, block: Address) {
        // SAFETY: the caller's promise is the one that both need.
        unsafe {
            match self.cache().or_else(|| self.attach()) {
                Some(cache) => self.settle(cache, cache.free(class, block)),
                None => free_uncached(class, block),
            }
        }
    }

    #[inline]
    fn settle(&self, cache: &Cache, aftermath: Aftermath) {
        if aftermath.grown_up {
            registry::assign_shard(cache);
        }
        self.misses.set(self.misses.get().wrapping_add(1));
        if aftermath.chores {
            background::call(Reasons::CHORES);
        } else if self.misses.get().is_multiple_of(64) {
            background::stand_in_if_absent();
        }
    }

    #[cold]
    fn attach(&self) -> Option<&'static Cache> {
        start_up();
        match self.uncached.get() {
            NEVER => return None,
            done @ ..UNCACHED_OPERATIONS => {
                self.uncached.set(done + 1);
                return None;
            }
            _ => {}
        }
        // What follows may come back into the allocator, and must not get here again.
        self.uncached.set(NEVER);
        let armed = registry::exit_hook().is_some_and(ExitHook::arm);
        let cache = armed.then(Cache::create).flatten();
        self.uncached.set(0);
        let cache = cache?;
        registry::add(cache);
        self.cache.set(Some(cache));
        self.magazines.set(&cache.magazines);
        Some(cache)
    }
}

/// # Safety
///
/// The block came from a span of this class, and the caller gives it up.
pub unsafe fn free_uncached(class: Class, block: Address) {
    let slot = [Slot::default()];
    slot[0].set(block.0);
    // SAFETY: the caller's promise is the one that this needs.
    if unsafe { bin::give_back(class, &slot) } {
        background::call(Reasons::CHORES);
    } else {
        background::ring(Reasons::CHORES);
    }
}

unsafe extern "C" fn detach(_: *mut c_void) {
    let local = local();
    local.uncached.set(NEVER);
    local.magazines.set(&CLOSED);
    if let Some(cache) = local.cache.take() {
        // SAFETY: the thread has just forgotten its cache.
        unsafe { registry::retire(cache) };
        background::call(Reasons::CHORES);
    }
}

/// Sets up what the process needs once. Nobody waits for it: libc may allocate in the middle.
pub fn start_up() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if !STARTED.load(Relaxed) && !STARTED.swap(true, Relaxed) {
        fork::install();
        registry::set_exit_hook(ExitHook::new(detach));
    }
}

/// The earlier the fork handlers are installed, the more of other people's handlers may allocate.
#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = at_load;

extern "C" fn at_load() {
    start_up();
    os::at_load();
}
