//! Whose code a frame is, and where a stack is cut so that its leaf is the user's function.

/// Whose code a frame is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Origin {
    /// spanlock, the crates that its locks are made of, and the entry points of allocators.
    Ours,
    /// The standard library, which includes drop glue.
    Std,
    /// What starts a process or a thread.
    Entry,
    User,
    /// A frame without a name.
    Unknown,
}

/// Each is a crate `spanlock_PART`, and the directory `PART` of a checkout.
const PARTS: [&str; 7] = [
    "allocator",
    "base",
    "preload",
    "profiler",
    "report",
    "service",
    "sync",
];
const OTHER_OWN_CRATES: [&str; 4] = ["spanlock", "lock_api", "parking_lot", "parking_lot_core"];
/// std's `HashMap` is hashbrown's, and `__gnu_cxx` is part of the C++ library, whose `std` matches too.
/// dashmap locks on behalf of its caller, as std's containers allocate.
const STD_CRATES: [&str; 6] = ["alloc", "core", "std", "hashbrown", "__gnu_cxx", "dashmap"];
/// How the names of C's and C++'s lock functions begin. The C++ ones may be in another file than their caller.
const C_LOCKS: [&str; 8] = [
    "pthread_mutex_",
    "pthread_rwlock_",
    "pthread_cond_",
    "__gthread_",
    "__glibcxx_rwlock_",
    "std::condition_variable::",
    "std::__1::condition_variable::",
    "std::__1::mutex::",
];
const C_ALLOCATOR: &str = "malloc calloc realloc reallocarray free cfree free_sized free_aligned_sized \
                           posix_memalign aligned_alloc memalign valloc pvalloc malloc_trim spanlock_malloc_slowly";
pub(super) const RUST_ALLOCATOR: [&str; 8] = [
    "__rust_alloc",
    "__rust_alloc_zeroed",
    "__rust_realloc",
    "__rust_dealloc",
    // A program without a global allocator reaches the preload through these.
    "__rdl_alloc",
    "__rdl_alloc_zeroed",
    "__rdl_realloc",
    "__rdl_dealloc",
];

/// Our frames in a stripped program cannot be told apart here. pprof drops what matches this, with
/// all that it called, once it has found the names in an unstripped copy. It sees them demangled or
/// not, depending on the tools that it finds.
pub(super) const DROP_FRAMES: &str = concat!(
    r"(_ZN\d+)?(<|_\$LT\$|core.*drop_in_place(<|\$LT\$))?",
    r"(spanlock(_allocator|_base|_profiler|_service|_sync)?|lock_api)(::|\.\.|\d).*",
    r"|.*__rust_(alloc|alloc_zeroed|realloc|dealloc)",
);

impl Origin {
    /// Judges by a demangled name with its path, as symbol tables and most debug info give.
    pub(super) fn of_name(name: &str) -> Origin {
        let last = name.rsplit("::").next().unwrap_or(name);
        if RUST_ALLOCATOR.contains(&last)
            || name.contains("core::alloc::global::GlobalAlloc")
            || name.starts_with("operator new")
            || name.starts_with("operator delete")
            || is_c_lock(name)
            || matches!(name, "syscall" | "sched_yield")
            || C_ALLOCATOR
                .split_ascii_whitespace()
                .any(|function| function == name.trim_start_matches("__libc_"))
        {
            return Origin::Ours;
        }
        // This is how an async lock is given a time limit, and the code that set it is the one to name.
        if name
            .trim_start_matches('<')
            .starts_with("tokio::time::timeout::")
        {
            return Origin::Std;
        }
        if matches!(name, "main" | "start" | "start_thread" | "_pthread_start") {
            return Origin::Entry;
        }
        // A method of `<Type as Trait>` is the user's if either is. A type such as `T` has no crate.
        let of_trait = name
            .starts_with('<')
            .then(|| Origin::of_path(trait_of(name)?))
            .flatten();
        match (Origin::of_path(name), of_trait) {
            (Some(Origin::User), _) | (_, Some(Origin::User)) => Origin::User,
            (Some(Origin::Ours), _) | (_, Some(Origin::Ours)) => Origin::Ours,
            (None, None) if !name.starts_with('<') => Origin::User,
            _ => Origin::Std,
        }
    }

    fn of_path(path: &str) -> Option<Origin> {
        crate_of(path).map(Origin::of_crate)
    }

    fn of_crate(name: &str) -> Origin {
        let part = name.strip_prefix("spanlock_").unwrap_or_default();
        match name {
            _ if PARTS.contains(&part) || OTHER_OWN_CRATES.contains(&name) => Origin::Ours,
            // The portable unwinder's frames are at the very leaf.
            "backtrace" if !cfg!(native) => Origin::Std,
            _ if STD_CRATES.contains(&name) => Origin::Std,
            _ => Origin::User,
        }
    }

    /// Judges an inlined frame by its file, since `debug = "line-tables-only"` leaves it a bare name.
    /// `checkout` is the directory of spanlock's workspace, if it was built from one.
    pub(super) fn of_file(file: &str, checkout: Option<&str>) -> Origin {
        if let Some(inside) = checkout.and_then(|checkout| file.strip_prefix(checkout))
            && let Some((top, rest)) = inside.split_once('/')
            && (matches!(top, "src" | "compat") || PARTS.contains(&top) && rest.starts_with("src/"))
        {
            return Origin::Ours;
        }
        if file.ends_with("/src/time/timeout.rs") && file.contains("/tokio") {
            return Origin::Std;
        }
        let Some((package, _)) = file.rsplit_once("/src/") else {
            return Origin::User;
        };
        let (parent, directory) = package.rsplit_once('/').unwrap_or(("", package));
        let version = directory
            .match_indices('-')
            .map(|(dash, _)| dash)
            .find(|&dash| {
                directory[dash + 1..].starts_with(|letter: char| letter.is_ascii_digit())
            });
        // The user's own workspace may well have a directory named `core`.
        match version {
            Some(dash) => Origin::of_crate(&directory[..dash].replace('-', "_")),
            None if parent.ends_with("library") || parent.ends_with("vendor") => {
                Origin::of_crate(&directory.replace('-', "_"))
            }
            None => Origin::User,
        }
    }
}

fn crate_of(path: &str) -> Option<&str> {
    let mut path = path.trim_start_matches(['<', '&', '*']);
    for word in ["mut ", "const ", "dyn "] {
        path = path.strip_prefix(word).unwrap_or(path);
    }
    let end = path.find(|letter: char| !letter.is_alphanumeric() && letter != '_')?;
    path[end..].starts_with("::").then(|| &path[..end])
}

/// The crates that a function's name says it is from: of `<Type as Trait>::method`, the type's and the trait's.
pub fn crates_of(name: &str) -> impl Iterator<Item = &str> {
    let of_trait = name.starts_with('<').then(|| trait_of(name)).flatten();
    [name].into_iter().chain(of_trait).filter_map(crate_of)
}

pub(super) fn is_c_lock(name: &str) -> bool {
    C_LOCKS.iter().any(|start| name.starts_with(start))
}

/// Whether a frame is the standard library's, by its name or, as that may be bare, by its file.
pub fn is_std(name: &str, file: Option<&str>) -> bool {
    Origin::of_name(name) == Origin::Std
        || file.is_some_and(|file| Origin::of_file(file, None) == Origin::Std)
}

/// What follows the outermost ` as ` of `<Type as Trait>::method`.
fn trait_of(name: &str) -> Option<&str> {
    let mut depth = 0;
    for (index, letter) in name.char_indices() {
        match letter {
            '<' => depth += 1,
            '>' if name[..index].ends_with('-') => {}
            '>' if depth == 1 => return None,
            '>' => depth -= 1,
            ' ' if depth == 1 && name[index..].starts_with(" as ") => {
                return Some(&name[index + 4..]);
            }
            _ => {}
        }
    }
    None
}

/// How many whole locations to take off the leaf end of a stack, and how many of the frames that are
/// inlined in the next. Each location is given as its frames.
pub(super) fn locations_to_trim<M: PartialEq>(
    locations: impl Iterator<Item = impl ExactSizeIterator<Item = (Origin, M)>> + Clone,
) -> (usize, usize) {
    let (mut whole, mut inlined) = (0, frames_to_trim(locations.clone().flatten()));
    for location in locations {
        let Some(left) = inlined.checked_sub(location.len()) else {
            break;
        };
        (whole, inlined) = (whole + 1, left);
    }
    (whole, inlined)
}

/// How many frames to take off the leaf end of a stack. Each frame is given with its module.
///
/// Our frames go, with whatever of std lies between them. The std frames that called them go too,
/// such as drop glue or the growth of a `Vec`, as long as a user's function is left to be the leaf.
fn frames_to_trim<M: PartialEq>(frames: impl Iterator<Item = (Origin, M)>) -> usize {
    let mut after_ours = 0;
    // The module of the last frame, while all since ours have been std's.
    let mut std_run = None;
    let mut length = 0;
    for (index, (origin, module)) in frames.enumerate() {
        length = index + 1;
        match origin {
            Origin::Ours => (after_ours, std_run) = (length, Some(module)),
            Origin::Std => std_run = std_run.map(|_| module),
            Origin::Unknown => std_run = None,
            Origin::User if std_run == Some(module) => return index,
            Origin::User | Origin::Entry => break,
        }
    }
    after_ours.min(length.saturating_sub(1))
}

#[cfg(test)]
mod tests {
    use super::Origin::{self, Entry, Ours, Std, Unknown, User};
    use super::frames_to_trim;

    #[test]
    fn names_are_judged_by_their_crates() {
        for (name, expected) in [
            ("spanlock_sync::mutex::RawMutex::unlock_slow", Ours),
            (
                "<lock_api::mutex::MutexGuard<R,T> as core::ops::drop::Drop>::drop",
                Ours,
            ),
            (
                "<&spanlock::Arena as core::alloc::Allocator>::allocate",
                Ours,
            ),
            (
                "<app::Counting as core::alloc::global::GlobalAlloc>::alloc",
                Ours,
            ),
            ("__rustc::__rust_realloc", Ours),
            ("__rustc::__rdl_alloc", Ours),
            ("spanlock_base::errno::keep", Ours),
            ("malloc", Ours),
            ("__libc_malloc", Ours),
            (
                "<tokio::time::timeout::Timeout<T> as core::future::future::Future>::poll",
                Std,
            ),
            ("operator new[]", Ours),
            ("core::ptr::drop_in_place<app::Session>", Std),
            ("<T as alloc::string::ToString>::to_string", Std),
            ("<[u8]>::to_vec", Std),
            ("<alloc::vec::Vec<<app::A as app::B>::C>>::push", Std),
            ("std::vector<int>::push_back", Std),
            ("<alloc::boxed::Box<fn() -> u8> as app::Store>::put", User),
            ("<lock_api::mutex::Mutex<R,T> as app::Store>::put", User),
            ("<app::Cache as core::clone::Clone>::clone", User),
            ("spanlock_demo::run", User),
            ("app::malloc", User),
            ("leak", User),
            ("main", Entry),
        ] {
            assert_eq!(Origin::of_name(name), expected, "{name}");
        }
    }

    #[test]
    fn files_are_judged_by_their_packages() {
        for (file, expected) in [
            ("/git/spanlock/1a2b/sync/src/mutex.rs", Ours),
            ("/git/spanlock/1a2b/base/src/tls.rs", Ours),
            ("/git/spanlock/1a2b/profiler/tests/round_trip.rs", User),
            ("/git/spanlock/1a2b/examples/quickstart.rs", User),
            (
                "/cargo/registry/src/index/spanlock-sync-0.1.0-rc.1/src/mutex.rs",
                Ours,
            ),
            ("/app/vendor/lock_api/src/mutex.rs", Ours),
            ("/rustc/5980/library/core/src/ptr/mod.rs", Std),
            ("/rust/deps/hashbrown-0.16.1/src/raw/mod.rs", Std),
            ("/app/core/src/lib.rs", User),
            ("/app/sync/src/lib.rs", User),
            ("src/main.rs", User),
        ] {
            assert_eq!(
                Origin::of_file(file, Some("/git/spanlock/1a2b/")),
                expected,
                "{file}"
            );
        }
    }

    #[test]
    fn the_leaf_becomes_the_first_function_of_the_user() {
        let trim = |origins: &[Origin]| frames_to_trim(origins.iter().map(|&origin| (origin, 0)));
        assert_eq!(trim(&[Ours, Std, Ours, Std, Std, User, Ours, User]), 5);
        assert_eq!(
            trim(&[Unknown, Unknown, Ours, Unknown, User]),
            3,
            "a stripped program under the preload"
        );
        assert_eq!(trim(&[Ours, Std, Std, Entry]), 1, "only std is to blame");
        assert_eq!(
            frames_to_trim([(Ours, 0), (Std, 0), (User, 1)].into_iter()),
            1,
            "libc called std"
        );
        assert_eq!(trim(&[Unknown, Unknown, User]), 0);
        assert_eq!(trim(&[Ours, Ours]), 1);
    }
}
