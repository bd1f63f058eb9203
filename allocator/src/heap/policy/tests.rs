use std::time::Duration;

use spanlock_base::clock::Nanos;

use super::*;
use crate::heap::layout::{CHUNK, ChunkState, Class, SHARDS, Shard, Slices, Ticks};
use crate::heap::os::{Address, KIB, MIB, Niceness, Priority};

const DELAY: Duration = Duration::from_secs(1);
const LARGE: usize = 100 * MIB;

fn ms(milliseconds: u64) -> Nanos {
    Duration::from_millis(milliseconds).into()
}

/// The time and plan of each tick of a worker that asks every millisecond for ten seconds.
fn ticks(worker: Worker, held: usize) -> Vec<(u64, Ticks, Plan)> {
    let mut schedule = Schedule::NEW;
    let tick = |time| {
        let plan = schedule.tick(ms(time), DELAY, worker, held).ok()?;
        Some((time, schedule.now, plan))
    };
    (1..=10_000).filter_map(tick).collect()
}

#[test]
fn an_empty_chunk_waits_for_the_delay_and_at_most_a_quarter_more() {
    let ticks = ticks(Worker::Background, LARGE);
    for freed in 250..3000 {
        let (_, emptied, _) = ticks.iter().rfind(|tick| tick.0 <= freed).unwrap();
        let due = |tick: &&(u64, Ticks, Plan)| tick.1.since(*emptied) >= tick.2.age;
        let waited = ticks.iter().find(due).unwrap().0 - freed;
        assert!((1000..=1250).contains(&waited), "{waited}");
    }
}

#[test]
fn caches_and_slices_have_periods_of_their_own() {
    let count = |worker, held, wanted: fn(&Plan) -> bool| {
        let ticks = ticks(worker, held);
        ticks.iter().filter(|tick| wanted(&tick.2)).count()
    };
    let caches = |plan: &Plan| plan.caches == Scope::Idle;
    assert_eq!(count(Worker::Background, MIB, caches), 20);
    assert_eq!(count(Worker::Caller, LARGE, caches), 20);
    assert_eq!(count(Worker::Caller, MIB, caches), 0);
    assert_eq!(count(Worker::Caller, MIB, |plan| plan.spans), 20);
    assert_eq!(count(Worker::Caller, MIB, |p| p.slices == Scope::Idle), 5);
    assert_eq!(count(Worker::Background, LARGE, |plan| plan.collapse), 5);
    assert_eq!(count(Worker::Caller, LARGE, |plan| plan.collapse), 0);
}

#[test]
fn a_quiet_hour_ages_memory_only_where_there_was_no_thread() {
    for (worker, aged) in [(Worker::Background, false), (Worker::Caller, true)] {
        let mut schedule = Schedule::NEW;
        let plan = schedule.tick(ms(3_600_000), DELAY, worker, LARGE).unwrap();
        assert_eq!(schedule.now >= plan.age, aged);
    }
}

#[test]
fn no_delay_makes_the_thread_spin_or_sleep_for_good() {
    let wait = |delay| { Schedule::NEW }.tick(ms(1), delay, Worker::Background, LARGE);
    assert_eq!(wait(Duration::ZERO), Err(Duration::from_millis(4)));
    assert_eq!(wait(Duration::MAX), Err(Duration::from_secs(10)));
}

#[test]
fn no_thread_is_started_soon_after_a_refusal_or_a_fork() {
    let mut schedule = Schedule::NEW;
    assert!(schedule.wants_thread(ms(1), false));
    schedule.note_thread_refused(ms(1));
    assert!(!schedule.wants_thread(ms(10_000), true));
    assert!(schedule.wants_thread(ms(10_001), true));
    schedule.note_fork(LARGE);
    assert!((0..100).all(|_| !schedule.wants_thread(ms(20_000), false)));
    let first = (0..100).position(|_| schedule.wants_thread(ms(20_000), true));
    assert_eq!(first, Some(32));
}

#[test]
fn the_thread_sleeps_for_good_only_after_a_sweep_has_found_nothing() {
    let (mut backlog, tick) = (Backlog::default(), DELAY / 4);
    backlog.note_freed();
    backlog.note_growth(ms(0));
    let polling = Sleep::WhileGrowing(Duration::from_millis(2));
    assert_eq!(backlog.sleep(ms(29), tick), polling);
    for (time, _, plan) in ticks(Worker::Background, LARGE) {
        backlog.note_tick(&plan, Outcome::default(), 0);
        assert_eq!(
            backlog.sleep(ms(time), tick) == Sleep::UntilRung,
            time >= 2000
        );
    }
    backlog.note_tick(&Plan::spare(0), Outcome::default(), CHUNK);
    assert_eq!(backlog.sleep(ms(20_000), tick), Sleep::UntilTick(tick));
}

#[test]
fn a_small_heap_earns_huge_pages_by_touching_its_memory() {
    let wants = |held, resident| wants_huge_pages(held * MIB, ON_SMALL_PAGES, || resident * MIB);
    assert!(!wants(4, 4) && !wants(14, 3) && wants(6, 4) && wants(16, 0));
    assert!(!wants_huge_pages(64 * MIB, 64 * MIB, || 64 * MIB));
    let targets = [14, 16, 64, 1024].map(|held| prezeroed_target(held * MIB, ON_SMALL_PAGES) / MIB);
    assert_eq!(targets, [0, 2, 4, 8]);
    assert_eq!(prezeroed_target(64 * MIB, 64 * MIB), 0);
}

#[test]
fn short_runs_wait_a_while_for_a_chunk_that_is_being_mapped() {
    assert!(!waits_for_chunk(Slices(1), CHUNK, 0, 0));
    assert!(waits_for_chunk(Slices(1), CHUNK, 1, 0));
    assert!(!waits_for_chunk(Slices(64), CHUNK, 1, 0));
    assert!(!waits_for_chunk(Slices(1), LARGE, 1, 0));
    let patience = |mapping| (0..).position(|n| !waits_for_chunk(Slices(1), CHUNK, mapping, n));
    assert_eq!([1, 2, 3, 200].map(patience), [8, 32, 128, 2048].map(Some));
}

#[test]
fn only_free_memory_beyond_an_allowance_goes_back_early() {
    let mebibytes = |plan: Option<Plan>| plan.map(|plan| plan.bytes / MIB);
    assert_eq!(Plan::before_growth(64 * MIB, 10 * MIB), None);
    assert_eq!(mebibytes(Plan::before_growth(68 * MIB, 10 * MIB)), Some(4));
    assert_eq!(mebibytes(Plan::before_growth(LARGE, 10 * MIB)), Some(10));
    assert_eq!(Plan::without_thread(41 * MIB, 141 * MIB, false), None);
    assert_eq!(
        mebibytes(Plan::without_thread(LARGE, 2 * LARGE, false)),
        Some(59)
    );
    assert_eq!(
        mebibytes(Plan::without_thread(LARGE, 2 * LARGE, true)),
        Some(98)
    );
}

/// A resident chunk whose lowest slices are free, and have been since the last sweep.
fn chunk(free: u32, huge: bool) -> ChunkState {
    ChunkState {
        used: u64::MAX << free,
        idle: !(u64::MAX << free),
        resident: u64::MAX,
        huge,
        ..ChunkState::default()
    }
}

/// What a sweep picks from one of `count` chunks that are alike.
fn pick(scope: Scope, page: usize, chunk: ChunkState, count: usize) -> (u64, bool) {
    Sweep::new(
        scope,
        page,
        count * CHUNK,
        std::iter::repeat_n(chunk, count),
    )
    .map_or((0, false), |sweep| sweep.pick(&chunk))
}

#[test]
fn a_huge_page_is_split_for_a_quarter_of_it_and_only_when_such_parts_add_up() {
    assert_eq!(pick(Scope::Idle, 4096, chunk(16, true), 9), (0xffff, false));
    assert_eq!(pick(Scope::Idle, 4096, chunk(16, true), 8), (0, false));
    assert_eq!(pick(Scope::Idle, 4096, chunk(15, true), 99), (0, false));
    assert_eq!(pick(Scope::All, 4096, chunk(1, true), 1), (1, false));
    assert!(is_worth_collapsing(&chunk(8, false)));
    assert!(!is_worth_collapsing(&chunk(9, false)) && !is_worth_collapsing(&chunk(0, true)));
}

#[test]
fn a_sweep_takes_whole_idle_pages_and_leaves_the_rest_for_the_next() {
    let partly_idle = ChunkState {
        idle: 0b0111,
        ..chunk(4, false)
    };
    assert_eq!(pick(Scope::Idle, 4096, partly_idle, 1), (0b0111, true));
    assert_eq!(pick(Scope::Idle, 64 * KIB, partly_idle, 1), (0b0011, true));
}

#[test]
fn a_magazine_grows_to_its_capacity_and_shrinks_to_nothing() {
    for class in Class::all() {
        let mut limit = Limit::default();
        for _ in 0..8 {
            limit = limit.after_miss(class);
            assert!((2..=magazine_capacity(class)).contains(&limit.blocks()));
        }
        assert_eq!(limit.after_round().blocks(), magazine_capacity(class));
        assert_eq!(
            (0..10).fold(limit, |limit, _| limit.after_round()).blocks(),
            0
        );
    }
}

#[test]
fn a_thread_moves_only_to_a_quieter_shard() {
    let mut threads = [1; SHARDS];
    assert_eq!(quietest_shard(&threads, Shard(3)), Shard(3));
    threads[7] = 0;
    assert_eq!(quietest_shard(&threads, Shard(3)), Shard(7));
}

#[test]
fn credit_runs_out_and_a_probe_is_kept_for_a_few_looks() {
    let mut credit = Credit::NEW;
    assert_eq!((0..99).position(|_| credit.spend(MIB).is_err()), Some(16));
    let probes = (1..=6).map(|start| {
        credit.offer_probe(Address(start), MIB);
        credit.spend(MIB).unwrap_err().unwrap().0.0
    });
    assert!(probes.eq([1, 1, 1, 1, 5, 5]));
    credit.renew(LARGE, MIB);
    assert_eq!((0..99).position(|_| credit.spend(MIB).is_err()), Some(49));
}

#[test]
fn probes_that_stay_empty_are_looked_at_seldom() {
    let mut credit = Credit::NEW;
    credit.offer_probe(Address(1), MIB);
    let looks = (0..16 + 16 + 1600).filter(|_| matches!(credit.spend(MIB), Err(Some(_))));
    assert_eq!(looks.count(), 16 + 100);
}

#[test]
fn a_sample_of_pages_tells_a_filled_block_from_a_sparse_one() {
    for pages in [31, 40, 256, 8192, 1 << 30] {
        assert!(is_mostly_written(pages, |page| page < pages));
        assert!(is_mostly_written(pages, |page| page < pages * 3 / 4));
        assert!(!is_mostly_written(pages, |page| page < pages / 4));
        assert!(!is_mostly_written(pages, |page| page % (pages / 8) == 0));
    }
}

#[test]
fn slices_are_in_excess_only_when_most_of_the_chunks_in_use_is_free() {
    assert_eq!(pick(Scope::Excess, 4096, chunk(32, true), 99), (0, false));
    assert_eq!(pick(Scope::Excess, 4096, chunk(48, true), 8), (0, false));
    assert_eq!(
        pick(Scope::Excess, 4096, chunk(48, true), 9).0.count_ones(),
        48
    );
    let mut schedule = Schedule::NEW;
    let looks = (0..=640).filter(|freed| schedule.looks_for_excess(freed * MIB, 640 * MIB));
    assert_eq!(looks.count(), 64);
    let draining = [(1, false), (2, true), (1001, false), (1002, false)];
    let draining = draining.map(|(time, found)| schedule.is_draining(ms(time), found));
    assert_eq!(draining, [false, true, true, false]);
}

#[test]
fn the_background_thread_is_neither_real_time_nor_below_another() {
    let [ordinary, nice, idle] = [0, 10, 20].map(|it| Priority::Shared(Niceness(it)));
    assert!(suits_background(ordinary, [Priority::RealTime, idle]));
    assert!(suits_background(nice, [nice, idle]) && suits_background(idle, [idle; 2]));
    assert!(!suits_background(nice, [ordinary, idle]) && !suits_background(nice, [nice, ordinary]));
    assert!(!suits_background(nice, [Priority::RealTime, idle]));
    assert!(!suits_background(
        Priority::RealTime,
        [Priority::RealTime; 2]
    ));
}
