//! glibc's reports on its heap, which would otherwise describe one that is empty.

use std::ffi::{c_char, c_int};

use spanlock_allocator::Stats;
use spanlock_base::{errno, stderr};

/// Each call walks the heap.
fn stats() -> Stats {
    errno::keep(spanlock_allocator::stats)
}

fn free_bytes(stats: &Stats) -> usize {
    stats.thread_cached + stats.free_in_spans + stats.awaiting_release + stats.prezeroed
}

/// Both structures have these ten fields, in this order. Mappings count as part of the heap.
fn fields() -> [usize; 10] {
    let stats = stats();
    let (used, free) = (stats.live, free_bytes(&stats));
    let [arena, uordblks, fordblks, keepcost] = [used + free, used, free, stats.awaiting_release];
    [
        arena,
        0,
        0,
        0,
        0,
        0,
        stats.thread_cached,
        uordblks,
        fordblks,
        keepcost,
    ]
}

#[repr(C)]
struct Info<T>([T; 10]);

#[unsafe(no_mangle)]
extern "C" fn mallinfo2() -> Info<usize> {
    Info(fields())
}

/// Figures beyond 2 GiB wrap, as glibc's do.
#[unsafe(no_mangle)]
extern "C" fn mallinfo() -> Info<c_int> {
    Info(fields().map(|bytes| bytes as c_int))
}

/// The two lines that scripts look for, and then our own table.
#[unsafe(no_mangle)]
extern "C" fn malloc_stats() {
    let stats = stats();
    let (system, used) = (stats.live + free_bytes(&stats), stats.live);
    let totals = format!("system bytes     = {system:10}\nin use bytes     = {used:10}");
    stderr::write(format!("Total (incl. mmap):\n{totals}\n{stats}\n").as_bytes());
}

/// The totals of glibc's XML.
#[unsafe(no_mangle)]
unsafe extern "C" fn malloc_info(options: c_int, stream: *mut libc::FILE) -> c_int {
    if options != 0 {
        errno::set(libc::EINVAL);
        return -1;
    }
    let stats = stats();
    let (cached, free) = (stats.thread_cached, free_bytes(&stats));
    let (rest, system) = (free - cached, stats.live + free);
    let xml = format!(
        r#"<malloc version="1">
<total type="fast" count="0" size="{cached}"/>
<total type="rest" count="0" size="{rest}"/>
<total type="mmap" count="0" size="0"/>
<system type="current" size="{system}"/>
</malloc>
"#
    ) + "\0";
    // SAFETY: the text ends in a zero, and C requires an open stream.
    unsafe { libc::fputs(xml.as_ptr().cast::<c_char>(), stream) }.min(0)
}
