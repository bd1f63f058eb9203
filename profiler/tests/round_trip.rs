//! A profile of this process, written to a file's bytes and read again.

#![cfg(feature = "profile")]

use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::{self, StackId, Weight};
use spanlock_profiler::export::{self, Kind, Symbolized};

#[test]
fn a_profile_read_from_a_file_has_the_stacks_labels_and_values_that_were_recorded() {
    let weight = |count, nanos| Weight {
        count,
        delay: Nanos(nanos),
    };
    let stack = contention::capture();
    contention::record_mutex(stack, Some("cache"), weight(2, 900));
    contention::record_mutex(StackId::HANDOFF, None, weight(1, 100));
    let profile = export::snapshot(Kind::Mutex);
    let mut file = Vec::new();
    profile.write_pprof(&mut file).unwrap();

    let read = Symbolized::read_pprof(&file[..]).unwrap();
    let default = read.sample_types()[read.default_type()];
    assert_eq!(default, ("delay", "nanoseconds"));
    let [held, handoff] = read.samples().collect::<Vec<_>>()[..] else {
        panic!("{read:?}")
    };
    assert_eq!(held.values(), [2, 900]);
    assert_eq!(held.label("lock"), Some("cache"));
    assert_eq!(Vec::from_iter(held.frames()), export::frames(stack));
    let leaf = held.frames().next().unwrap().function;
    assert!(leaf.starts_with("round_trip::a_profile_read"), "{leaf}");
    assert_eq!(handoff.label("lock"), None);
    assert!(read.folded().contains(&"[handoff] 100".to_owned()));
    assert_eq!(read.folded(), export::symbolize(&profile).folded());
}
