//! Profiles for the tests.

use spanlock_profiler::export::Descriptor;

use crate::profile::Profile;

pub(crate) const MS: i64 = 1_000_000;

/// Each row has a lock, its functions from the leaf with `;` between them, and milliseconds.
pub(crate) fn mutex(rows: &[(&str, &str, i64)]) -> Profile {
    let kind = Descriptor::named("mutex").unwrap();
    let mut profile = Profile::new(Some(kind), kind.default_sample_type());
    for &(lock, stack, time) in rows {
        let names = Vec::from_iter(stack.split_terminator(';'));
        profile.add_stack(Some(lock).filter(|it| !it.is_empty()), &names, time * MS);
    }
    profile
}

pub(crate) fn shop() -> Profile {
    mutex(&[
        (
            "prices",
            "app::sort;app::sort;tokio::task::poll;app::main;std::rt::start",
            500,
        ),
        ("prices", "[handoff]", 600),
        (
            "log",
            "logger::print;core::fmt::write;app::audit;app::main",
            300,
        ),
        ("", "app::sort;app::main", 100),
    ])
}
