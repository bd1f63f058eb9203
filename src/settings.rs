//! Settings that can be changed while the program runs.
//!
//! Each has a `SPANLOCK_*` environment variable, which gives its first value. A call here overrides it.
//!
//! ```
//! spanlock::settings::set_lock_threshold(std::time::Duration::from_micros(10));
//! spanlock::settings::set_heap_sample_interval(64 * 1024);
//! ```

pub use spanlock_base::settings::{
    MemoryLimit, set_all_locks, set_background_thread, set_heap_sample_interval, set_http_hosts,
    set_huge_pages, set_lock_profile, set_lock_threshold, set_release_delay,
};
pub use spanlock_profiler::{set_profile_dir, set_profile_interval};

/// Sets the limit near which the allocator keeps no free memory (`SPANLOCK_MEMORY_LIMIT`, the cgroup's by
/// default). It is soft: no request fails because of it.
pub fn set_memory_limit(limit: MemoryLimit) {
    spanlock_base::settings::store_memory_limit(limit);
    spanlock_allocator::read_limit();
}
