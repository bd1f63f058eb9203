//! Gives libFuzzer the reader of pprof files, and all that is done with what it accepts. `.ci/fuzz` runs it.

#![no_main]

use spanlock_profiler::export::Symbolized;
use spanlock_report::{Filter, FlameGraph, Links, Profile, diff, views};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = match Symbolized::read_pprof(bytes) {
        Ok(file) => file,
        Err(error) => return assert_eq!(error.to_string().lines().count(), 1),
    };
    let load = |index, is_dropped| {
        let mut profile = Profile::new(file.kind("wait"), file.sample_types()[index]);
        profile.add(&file, index, is_dropped);
        profile
    };
    let (profile, mut other) = (
        &load(file.default_type(), None),
        load(0, Some(&|name: &str| name.len() < 3)),
    );
    other.drop_idle_workers();
    other.apply(&Filter {
        lock: None,
        function: Some("a".into()),
    });
    let text = views::stacks(profile, 5)
        + &views::changes(&profile.unit, &diff(profile, &other), 5).to_string();
    assert!(!text.contains('\x1b'));
    let html = views::locks(profile, &other, None, 5).html(Links::Routes)
        + &views::leaves(profile, 5).html(Links::SamePage);
    let svg = FlameGraph {
        profile,
        all_frames: false,
    }
    .element();
    assert!(!(html + &svg).contains("<script"));
});
