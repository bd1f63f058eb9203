//! The allocator's figures, named and explained once for the page and the metrics.

use spanlock_allocator::Stats;

pub(super) struct Figure {
    pub name: &'static str,
    pub bytes: usize,
    pub about: &'static str,
}

fn figure(name: &'static str, bytes: usize, about: &'static str) -> Figure {
    Figure { name, bytes, about }
}

/// These add up to the resident total.
pub(super) fn parts(stats: &Stats) -> [Figure; 7] {
    [
        figure(
            "live",
            stats.live,
            "Allocated and not yet freed. A leak grows this.",
        ),
        figure(
            "thread_cached",
            stats.thread_cached,
            "Free blocks that threads keep at hand.",
        ),
        figure(
            "free_in_spans",
            stats.free_in_spans,
            "Free blocks between live ones of their size. Fragmentation grows this.",
        ),
        figure(
            "awaiting_release",
            stats.awaiting_release,
            "Free, and going back to the system unless it is reused soon.",
        ),
        figure(
            "prezeroed",
            stats.prezeroed,
            "Made ready ahead of a growing heap.",
        ),
        figure(
            "metadata",
            stats.metadata,
            "The allocator's own bookkeeping.",
        ),
        figure(
            "profiler",
            stats.profiler,
            "The profiler's tables of stacks and samples.",
        ),
    ]
}

pub(super) fn totals(stats: &Stats) -> impl Iterator<Item = Figure> {
    let resident = figure(
        "resident",
        stats.resident(),
        "All that the allocator and profiler hold.",
    );
    let known = [
        (
            "not_ours",
            stats.not_ours(),
            "The rest of the process: C libraries' memory, stacks, code and mapped files.",
        ),
        (
            "process",
            stats.process_resident,
            "All that the process has resident.",
        ),
        (
            "peak",
            stats.process_peak,
            "The most that the process has had resident.",
        ),
        (
            "limit",
            stats.memory_limit,
            "What the allocator keeps within: the cgroup's limit, or SPANLOCK_MEMORY_LIMIT.",
        ),
        (
            "huge_pages",
            stats.huge_pages,
            "Anonymous memory on huge pages, in the whole process.",
        ),
    ];
    let known = known
        .into_iter()
        .filter_map(|(name, bytes, about)| Some(figure(name, bytes?, about)));
    [resident].into_iter().chain(known)
}

/// Whether more is not ours than code and stacks usually explain.
pub(super) fn much_is_not_ours(stats: &Stats) -> bool {
    stats.not_ours() > Some((stats.resident() / 3).max(32 << 20))
}

pub(super) fn size(bytes: usize) -> String {
    spanlock_profiler::export::bytes(bytes.try_into().unwrap_or(i64::MAX))
}
