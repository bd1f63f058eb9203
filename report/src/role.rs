//! Whose code a function is.

use spanlock_profiler::export::{Frame, crates_of, is_std};

/// Whose code a function is. It is a guess from its name and its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// The program's own.
    Own,
    /// A dependency's.
    Library,
    /// The standard library's, an executor's or a server framework's: how the program's code gets called.
    Plumbing,
    /// A frame in brackets, which stands for no code.
    Synthetic,
}

/// Each stands for the crates that add `_core`, `_util` and so on to its name too.
const PLUMBING_CRATES: [&str; 13] = [
    "tokio",
    "futures",
    "hyper",
    "h2",
    "axum",
    "tower",
    "actix",
    "tonic",
    "rayon",
    "smol",
    "async_task",
    "async_executor",
    "async_std",
];
/// What starts threads and programs, in C, Rust and Go.
const ENTRIES: &str = "_start __libc_start_main __libc_start_main_impl __libc_start_call_main start_thread \
                       clone clone3 __clone __clone3 __GI___clone __GI___clone3 __rust_try runtime.goexit runtime.main";
const OTHERS_DIRECTORIES: [&str; 7] = [
    "/registry/src/",
    "/git/checkouts/",
    "/vendor/",
    "/pkg/mod/",
    "/usr/include/",
    "/usr/lib/",
    "/usr/local/go/",
];

impl Role {
    /// `program` is the path of the executable, which the frame may be `in_program`.
    pub(crate) fn of(frame: &Frame, in_program: bool, program: &str) -> Self {
        let (name, file) = (frame.function.as_str(), frame.file.as_deref());
        // cargo adds a hash to a test's name, and a package's dashes are underscores in its crate's.
        let program = program
            .rsplit('/')
            .next()
            .unwrap_or(program)
            .replace('-', "_");
        let is_own = |name: &str| is_of_family(&program, name) || is_of_family(name, &program);
        let is_others = file.map(|file| OTHERS_DIRECTORIES.iter().any(|it| file.contains(it)));
        match crates_of(name).next() {
            _ if name.starts_with('[') && name.ends_with(']') => Self::Synthetic,
            _ if is_std(name, file) && !crates_of(name).any(is_own) => Self::Plumbing,
            _ if ENTRIES.split_whitespace().any(|entry| entry == name) => Self::Plumbing,
            // The `main` that rustc makes has no line.
            _ if name == "main" && file.is_none() => Self::Plumbing,
            Some(_) if crates_of(name).any(is_own) => Self::Own,
            _ if is_others != Some(false) && is_plumbing(name, file) => Self::Plumbing,
            _ if !in_program || is_others == Some(true) => Self::Library,
            Some(first) if file.is_none() || is_of_family(first, "spanlock") => Self::Library,
            _ => Self::Own,
        }
    }
}

fn is_of_family(name: &str, family: &str) -> bool {
    let rest = name.strip_prefix(family).filter(|_| !family.is_empty());
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '-', '/']))
}

/// An inlined frame may have a bare name, and then its file tells.
fn is_plumbing(name: &str, file: Option<&str>) -> bool {
    let package = file.and_then(|file| file.rsplit_once("/src/")?.0.rsplit('/').next());
    let mut crates = crates_of(name).take(1).chain(package);
    crates.any(|name| {
        PLUMBING_CRATES
            .iter()
            .any(|family| is_of_family(name, family))
    }) || name.ends_with("Future>::poll")
        || name.starts_with("libc.so.6+")
}

#[cfg(test)]
mod tests {
    use super::Role::*;
    use super::*;

    #[test]
    fn a_function_is_judged_by_its_name_and_its_file() {
        let cached = |package| format!("/c/registry/src/index/{package}/src/lib.rs");
        for (name, file, expected) in [
            ("shop_api::pay", None, Own),
            (
                "<shop_api::Pay as core::future::future::Future>::poll",
                None,
                Own,
            ),
            (
                "billing::charge",
                Some("/app/billing/src/lib.rs".to_owned()),
                Own,
            ),
            (
                "hyper_local::go",
                Some("/app/hyper-local/src/lib.rs".to_owned()),
                Own,
            ),
            ("parse_line", None, Own),
            ("main.work", Some("/app/main.go".to_owned()), Own),
            ("r2d2::Pool<M>::get", None, Library),
            ("log::log", Some(cached("log-0.4.1")), Library),
            ("tokio::runtime::task::raw::poll", None, Plumbing),
            ("<F as axum_core::Handler>::call", None, Plumbing),
            ("poll", Some(cached("futures-util-0.3.1")), Plumbing),
            (
                "<tracing::Instrumented<T> as core::future::future::Future>::poll",
                None,
                Plumbing,
            ),
            ("std::rt::lang_start", None, Plumbing),
            ("start_thread", None, Plumbing),
            ("[handoff]", None, Synthetic),
        ] {
            let frame = Frame {
                function: name.into(),
                file,
                line: None,
            };
            assert_eq!(Role::of(&frame, true, "/bin/shop-api"), expected, "{name}");
            assert_ne!(Role::of(&frame, false, ""), Own, "{name}");
        }
    }
}
