//! What the host allows.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use spanlock_base::host::Path;
use spanlock_base::{errno, settings};

use super::address::{KIB, MIB};

/// The only size of huge page that is used. On x86-64 and aarch64 a huge page is what one page of
/// 8-byte table entries maps, so that 16 KiB and 64 KiB pages make it 32 MiB and 512 MiB.
pub const HUGE_PAGE: usize = 2 * MIB;
/// The least page size of the supported processors.
pub const MIN_PAGE: usize = 4 * KIB;

static NEVER_HUGE: AtomicBool = AtomicBool::new(false);
static STRICT_OVERCOMMIT: AtomicBool = AtomicBool::new(false);

pub fn page_size() -> usize {
    // SAFETY: `sysconf` has no preconditions, and answers this from the auxiliary vector.
    (unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize).max(MIN_PAGE)
}

/// Reads the host's settings. Until then they are taken to be the usual ones.
#[cold]
pub fn survey_host() {
    let mut root = Path::root();
    let is_never = |line: &[u8]| {
        let mut modes = line.split(|&byte| byte == b' ');
        let chosen = modes.find(|mode| mode.starts_with(b"["))?;
        (chosen != b"[inherit]").then_some(chosen == b"[never]")
    };
    // Since Linux 6.8 each size has a setting of its own.
    let files = [
        "sys/kernel/mm/transparent_hugepage/hugepages-2048kB/enabled",
        "sys/kernel/mm/transparent_hugepage/enabled",
    ];
    let never = files.into_iter().find_map(|file| root.find(file, is_never));
    NEVER_HUGE.store(never == Some(true), Relaxed);
    let overcommit = root.number("proc/sys/vm/overcommit_memory", "");
    STRICT_OVERCOMMIT.store(overcommit == Some(2), Relaxed);
}

/// The kernel accepts advice for huge pages even where it gives none, and collapses pages in spite of `never`.
pub fn huge_pages_allowed() -> bool {
    // SAFETY: it is given no pointer. The answer is 3 if advised ranges are exempt.
    let disabled =
        || unsafe { libc::prctl(libc::PR_GET_THP_DISABLE, 0usize, 0usize, 0usize, 0usize) };
    settings::huge_pages()
        && page_size().pow(2) / 8 == HUGE_PAGE
        && !NEVER_HUGE.load(Relaxed)
        && errno::keep(disabled) != 1
}

/// Whether mapped memory is scarce, resident or not: under `ulimit -v`, `ulimit -d` or strict overcommit.
pub fn address_space_is_limited() -> bool {
    let is_limited = |resource| {
        let mut limit = libc::rlimit {
            rlim_cur: libc::RLIM_INFINITY,
            rlim_max: 0,
        };
        // SAFETY: `limit` is a place for the result.
        errno::keep(|| unsafe { libc::getrlimit(resource, &mut limit) });
        limit.rlim_cur != libc::RLIM_INFINITY
    };
    STRICT_OVERCOMMIT.load(Relaxed) || is_limited(libc::RLIMIT_AS) || is_limited(libc::RLIMIT_DATA)
}

/// Whether the process is known to have no child. None is reaped.
pub fn is_childless() -> bool {
    let options = libc::WEXITED | libc::WNOHANG | libc::WNOWAIT | libc::__WALL;
    // SAFETY: the kernel accepts null for both results.
    let wait =
        || unsafe { libc::syscall(libc::SYS_waitid, libc::P_ALL, 0, 0usize, options, 0usize) };
    errno::capture(wait) == (-1, libc::ECHILD)
}
