//! Bad input gets one line that names the cause, and status 2.

use crate::Desk;
use crate::pprof::{self, heap, message, number, waits};

#[test]
fn each_kind_of_bad_file_is_refused_by_each_command() {
    let desk = Desk::new();
    let (whole, sample) = (
        waits().gzipped(),
        [number(1, 777), number(2, 1), number(2, 1)],
    );
    desk.write("good", &whole);
    desk.write("empty", "");
    desk.write("half", &whole[..whole.len() / 2]);
    desk.write("page", "<!DOCTYPE html>");
    desk.write("dangling", [waits().bytes(), message(2, &sample)].concat());
    desk.write("bare/notes.txt", "");
    desk.write("spoilt/app.1.mutex.pb.gz", "");
    for (source, cause) in [
        ("missing", "missing: No such file"),
        ("line\nbreak", "No such file"),
        ("empty", "empty: the profile is empty"),
        ("half", "truncated"),
        ("page", "not a pprof profile"),
        ("dangling", "location 777 is missing"),
        ("bare", "bare has no file that ends in"),
        ("spoilt", "app.1.mutex.pb.gz: the profile is empty"),
        ("https://127.0.0.1:1/", "only http"),
    ] {
        for line in [
            "top",
            "diff good",
            "check --max 1s",
            "report -o page.html good",
        ] {
            desk.run(&format!("{line} {source}")).refused(cause);
        }
    }
    assert!(!desk.path("page.html").exists());
}

#[test]
fn options_that_do_not_suit_the_profile_are_refused() {
    let desk = Desk::new();
    desk.write("mutex.pb.gz", waits().gzipped());
    desk.write("block.pb.gz", waits().gzipped());
    desk.write("memory", heap().gzipped());
    for (line, cause) in [
        ("diff mutex.pb.gz memory", "different kinds: mutex"),
        ("diff mutex.pb.gz block.pb.gz", "different kinds"),
        (
            "top memory --kind mutex",
            "is a profile of heap, not of mutex",
        ),
        ("top memory --sample-type delay", "only alloc_objects"),
        ("top memory --seconds 1", "--seconds needs a URL"),
        ("top memory --binary memory", "not a 64-bit ELF"),
        ("top memory --binary absent", "absent: No such file"),
        ("check memory --max 1s", "give a size"),
        ("check mutex.pb.gz --max 1MiB", "give a time"),
        ("check mutex.pb.gz --max 100", "give a time"),
        ("check mutex.pb.gz --max soon", "is not a time"),
        (
            "report memory -o absent/page.html",
            "cannot write absent/page.html",
        ),
    ] {
        desk.run(line).refused(cause);
    }
}

#[test]
fn a_bomb_is_refused_at_the_limit() {
    let desk = Desk::new();
    desk.write("bomb", pprof::gzip(&[0; 1 << 20]).repeat(10_000));
    desk.run("top bomb").refused("larger than 256 MiB");
}

#[test]
fn whatever_the_damage_a_command_succeeds_or_refuses() {
    let (desk, mut rng) = (Desk::new(), fastrand::Rng::with_seed(1));
    let extreme =
        waits()
            .sample("x", "a;b", &[i64::MIN, i64::MAX])
            .sample("x", "b", &[i64::MAX, i64::MIN]);
    let (original, mut accepted) = (extreme.dropping("app::s.*").bytes(), 0);
    desk.write("original", &original);
    for round in 0..300 {
        let mut bytes = original.clone();
        for _ in 0..round % 3 {
            let at = rng.usize(..bytes.len());
            bytes[at] = if rng.bool() { rng.u8(..16) } else { rng.u8(..) };
        }
        desk.write("damaged", bytes);
        let lines = [
            "top",
            "top --by lock",
            "diff original",
            "check --max 0",
            "report -o -",
        ];
        let outcome = desk.run(&format!("{} damaged", lines[round % 5]));
        match outcome.status.code() {
            Some(0 | 1) => accepted += 1,
            _ => outcome.refused("spanlock: "),
        }
    }
    assert!((120..280).contains(&accepted), "{accepted}");
}
