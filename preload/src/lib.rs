//! The C allocation functions over spanlock, for `LD_PRELOAD`.
//!
//! This layer adds only what C asks for beyond the allocator: `errno`, null and zero arguments,
//! overflow, and the checks on alignment. It needs no initialisation, and so works
//! from the loader's first call to the last destructor.
#![cfg(target_os = "linux")]

#[cfg(target_env = "gnu")]
mod glibc;
#[cfg(feature = "profile")]
mod locks;
#[cfg(feature = "profile")]
mod server;

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use spanlock_allocator::raw::{self, Heap, Local, Miss, NO_MAGAZINES, Tls};
use spanlock_base::{errno, process};

/// The quickest thread-local storage, which a library may have only if it is loaded with the program.
struct InitialExec;

spanlock_base::initial_exec! { fn spanlock_local() -> *const Local = &NO_MAGAZINES; }

impl Tls for InitialExec {
    #[inline(always)]
    fn local() -> &'static Local {
        // SAFETY: the variable starts as a `Local` does, and the reference cannot leave its thread.
        unsafe { &*spanlock_local() }
    }
}

/// The profiler's own allocations must not reach a `malloc` that the program may have wrapped.
#[global_allocator]
static HEAP: Heap<InitialExec> = Heap(InitialExec);

/// A preload reaches every short command that a program starts. Below this, huge pages and pre-zeroed
/// chunks add a tenth to their memory and save them little time.
const SMALL_HEAP: usize = 64 << 20;

spanlock_base::at_load!(Host, {
    process::never_unloaded();
    raw::set_small_heap(SMALL_HEAP);
    #[cfg(feature = "profile")]
    if !server::is_wanted() {
        record_only_for_files();
    }
});

spanlock_base::at_load!(Parts, {
    #[cfg(feature = "profile")]
    if !server::start() {
        record_only_for_files();
    }
    #[cfg(not(feature = "profile"))]
    if spanlock_base::settings::variable(spanlock_base::settings::HTTP).is_some() {
        spanlock_base::stderr::warn(&[b"SPANLOCK_HTTP needs the `profile` feature; ignoring it"]);
    }
});

/// Without the server, the files of `SPANLOCK_PROFILE_DIR` are the only way to a preloaded program's
/// profiles. Without those too, taking stacks would only cost time and make its unwind tables resident.
#[cfg(feature = "profile")]
fn record_only_for_files() {
    use spanlock_base::settings;
    if settings::variable(settings::PROFILE_DIR).is_none() {
        settings::set_heap_sample_interval(0);
        settings::set_lock_profile(false);
    }
}

/// What glibc's manual promises of every block, however small, on a 64-bit machine.
const MIN_ALIGN: usize = 16;

#[cold]
fn fail(error: c_int) -> *mut c_void {
    errno::set(error);
    null_mut()
}

#[inline(always)]
fn or_enomem(block: *mut u8) -> *mut c_void {
    if block.is_null() {
        fail(libc::ENOMEM)
    } else {
        block.cast()
    }
}

// Exported functions never call each other: a program that wraps one would see the inner call.

#[inline(always)]
fn allocate(size: usize, align: usize) -> *mut c_void {
    or_enomem(raw::allocate::<InitialExec>(size, align.max(MIN_ALIGN)))
}

/// `malloc` jumps here, and leaves no frame. This is exported only so that a stripped copy keeps the name
/// at which stacks are cut.
#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn spanlock_malloc_slowly(size: usize, miss: Miss) -> *mut c_void {
    or_enomem(raw::allocate_after::<InitialExec>(miss, size, MIN_ALIGN))
}

// Or a second copy of the library would take its blocks from the first.
std::arch::global_asm!(".protected spanlock_malloc_slowly");

/// # Safety
/// `block` is null or a live block.
#[inline(always)]
unsafe fn release(block: *mut c_void) {
    // SAFETY: the caller's promise.
    unsafe { raw::free::<InitialExec>(block.cast()) }
}

/// # Safety
/// `block` is null or a live block.
#[inline(always)]
unsafe fn resize(block: *mut c_void, size: usize) -> *mut c_void {
    if block.is_null() {
        allocate(size, MIN_ALIGN)
    } else if size == 0 {
        // SAFETY: the caller's promise.
        unsafe { release(block) };
        null_mut()
    } else {
        // SAFETY: the caller's promise.
        or_enomem(unsafe { raw::reallocate::<InitialExec>(block.cast(), size, MIN_ALIGN) })
    }
}

fn page_size() -> usize {
    // SAFETY: it has no preconditions, and Linux always supplies this entry.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// Exports a function under its own name and under the one by which glibc offers it to programs that
/// wrap it. Were the second left to glibc, such a program would hold blocks of two allocators.
macro_rules! export_twice {
    ($(
        $(#[$doc:meta])*
        fn $name:ident | $alias:ident($($arg:ident: $type:ty),*) $(-> $out:ty)? $body:block
    )*) => {$(
        $(#[$doc])*
        ///
        /// # Safety
        /// As in C.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name($($arg: $type),*) $(-> $out)? $body

        #[cfg(target_env = "gnu")]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $alias($($arg: $type),*) $(-> $out)? $body
    )*};
}

export_twice! {
    /// Size 0 gives a block of its own.
    fn malloc | __libc_malloc(size: usize) -> *mut c_void {
        match raw::allocate_at_once::<InitialExec>(size, MIN_ALIGN) {
            Ok(block) => block.cast(),
            Err(miss) => spanlock_malloc_slowly(size, miss),
        }
    }

    /// Keeps `errno`.
    fn free | __libc_free(block: *mut c_void) {
        // SAFETY: C requires a live block or null.
        unsafe { release(block) }
    }

    /// Fails with `ENOMEM` if the product overflows.
    fn calloc | __libc_calloc(count: usize, size: usize) -> *mut c_void {
        match count.checked_mul(size) {
            Some(size) => or_enomem(raw::allocate_zeroed::<InitialExec>(size, MIN_ALIGN)),
            None => fail(libc::ENOMEM),
        }
    }

    /// Size 0 frees the block and returns null. After a failure the block is as it was.
    fn realloc | __libc_realloc(block: *mut c_void, size: usize) -> *mut c_void {
        // SAFETY: C requires a live block or null.
        unsafe { resize(block, size) }
    }

    /// Rounds `align` up to a power of two, as glibc does.
    fn memalign | __libc_memalign(align: usize, size: usize) -> *mut c_void {
        match align.checked_next_power_of_two() {
            Some(align) => allocate(size, align),
            None => fail(libc::EINVAL),
        }
    }

    /// A block that starts a page.
    fn valloc | __libc_valloc(size: usize) -> *mut c_void {
        allocate(size, page_size())
    }

    /// A block of whole pages.
    fn pvalloc | __libc_pvalloc(size: usize) -> *mut c_void {
        match size.checked_next_multiple_of(page_size()) {
            Some(size) => allocate(size, page_size()),
            None => fail(libc::ENOMEM),
        }
    }
}

/// As `realloc`, but fails with `ENOMEM` if the product overflows.
///
/// # Safety
/// `block` is null or a live block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn reallocarray(
    block: *mut c_void,
    count: usize,
    size: usize,
) -> *mut c_void {
    match count.checked_mul(size) {
        // SAFETY: the caller's promise.
        Some(size) => unsafe { resize(block, size) },
        None => fail(libc::ENOMEM),
    }
}

/// Fails with `EINVAL` unless `align` is a power of two. `size` need not be a multiple of it.
#[unsafe(no_mangle)]
pub extern "C" fn aligned_alloc(align: usize, size: usize) -> *mut c_void {
    if align.is_power_of_two() {
        allocate(size, align)
    } else {
        fail(libc::EINVAL)
    }
}

/// Returns its error, and then changes neither `errno` nor `*out`.
///
/// # Safety
/// `out` is valid for a write.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn posix_memalign(out: *mut *mut c_void, align: usize, size: usize) -> c_int {
    if !align.is_power_of_two() || align < size_of::<*mut c_void>() {
        return libc::EINVAL;
    }
    let block = raw::allocate::<InitialExec>(size, align.max(MIN_ALIGN));
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller's promise.
    unsafe { out.write(block.cast()) };
    0
}

/// C23's sized `free`. The size is not needed, so a wrong one does no harm.
///
/// # Safety
/// `block` is null or a live block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_sized(block: *mut c_void, _size: usize) {
    // SAFETY: the caller's promise.
    unsafe { release(block) }
}

/// As [`free_sized`], for a block from [`aligned_alloc`].
///
/// # Safety
/// `block` is null or a live block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn free_aligned_sized(block: *mut c_void, _align: usize, _size: usize) {
    // SAFETY: the caller's promise.
    unsafe { release(block) }
}

/// How much of the block may be used: 0 for null.
///
/// # Safety
/// `block` is null or a live block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn malloc_usable_size(block: *mut c_void) -> usize {
    if block.is_null() {
        0
    } else {
        // SAFETY: the caller's promise.
        unsafe { raw::usable_size(block.cast()) }
    }
}

/// Gives free memory back to the system, and returns 1 if there was any. `pad` is about the top of
/// glibc's heap, which has no counterpart here.
#[unsafe(no_mangle)]
pub extern "C" fn malloc_trim(_pad: usize) -> c_int {
    raw::release_all().into()
}
