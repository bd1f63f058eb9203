use std::time::Duration;

use spanlock_base::clock::Nanos;
use spanlock_base::limit::Room;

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
    let targets = [16, 62, 64, 256, 384, 1024]
        .map(|held| prezeroed_target(held * MIB, ON_SMALL_PAGES, Room::UNLIMITED) / MIB);
    assert_eq!(targets, [0, 0, 4, 4, 6, 8]);
    assert_eq!(prezeroed_target(64 * MIB, 64 * MIB, Room::UNLIMITED), 0);
    let targets = [128, 32, 15].map(|left| prezeroed_target(384 * MIB, 0, room(128, left)) / MIB);
    assert_eq!(targets, [6, 4, 0]);
    assert!(is_surplus(32 * MIB, 2) && !is_surplus(32 * MIB, 1) && !is_surplus(34 * MIB, 2));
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

fn room(limit: usize, left: usize) -> Room {
    let [limit, left] = [limit, left].map(|mebibytes| mebibytes * MIB);
    Room { limit, left }
}

/// In MiB: what is spare, and the free slices of the sparse and of the dense pool.
fn pay(budget: &mut Budget, time: u64, growth: usize, free: [usize; 3], room: Room) -> [usize; 3] {
    let [spare, sparse_slices, dense_slices] = free.map(|it| it * MIB);
    let free = Free {
        spare,
        sparse_slices,
        dense_slices,
    };
    assert!(budget.note_growth(growth * MIB));
    let paid = budget.payment(ms(time), 128 * MIB, free, room);
    budget.note_released(paid);
    [paid.spare, paid.sparse_slices, paid.dense_slices].map(|bytes| bytes / MIB)
}

#[test]
fn growth_is_paid_for_by_what_is_cheapest_to_release_beyond_an_allowance() {
    let once = |free, room| pay(&mut { Budget::NEW }, 0, 10, free, room);
    assert_eq!(once([4, 0, 10], Room::UNLIMITED), [0, 0, 0]);
    assert_eq!(once([50, 50, 50], Room::UNLIMITED), [10, 0, 0]);
    assert_eq!(once([7, 2, 50], Room::UNLIMITED), [3, 2, 5]);
    assert_eq!(once([1, 5, 11], Room::UNLIMITED), [0, 2, 1]);
    assert_eq!(once([4, 0, 20], room(128, 10)), [4, 0, 6]);
    assert!(!{ Budget::NEW }.note_growth(CHUNK - 1));
}

#[test]
fn over_the_limit_a_large_heap_is_not_walked_for_each_chunk() {
    let (mut budget, dense_slices) = (Budget::NEW, MIB);
    let free = Free {
        dense_slices,
        ..Free::default()
    };
    let walks = (0..64).filter(|_| {
        budget.note_growth(CHUNK) && budget.payment(ms(0), 16384 * MIB, free, room(8192, 0)) == free
    });
    assert_eq!(walks.count(), 4);
}

#[test]
fn a_program_that_goes_to_and_fro_may_keep_more_while_it_does() {
    let mut budget = Budget::NEW;
    let mut spare = |time, room| pay(&mut budget, time, 40, [44, 0, 0], room)[0];
    let paid = [0, 10, 20, 30, 40, 50, 60].map(|time| spare(time, Room::UNLIMITED));
    assert!(paid[..4] == [40; 4] && paid[6] < 4, "{paid:?}");
    assert_eq!(spare(60, room(200, 80)), 34);
    assert_eq!(spare(2000, Room::UNLIMITED), 40);
}

#[test]
fn the_delay_shrinks_to_nothing_near_the_limit() {
    let delay = |usual, left| release_delay(usual, room(160, left)).as_millis();
    assert_eq!(
        [160, 40, 25, 10, 0].map(|left| delay(DELAY, left)),
        [1000, 1000, 500, 0, 0]
    );
    assert_eq!(delay(Duration::MAX, 25), 500);
    assert_eq!(release_delay(Duration::MAX, Room::UNLIMITED), Duration::MAX);
}

#[test]
fn the_limit_is_read_as_the_heap_grows_and_more_often_near_it() {
    let mut surveys = Surveys::NEW;
    surveys.note_growth(3 * MIB);
    assert_eq!(surveys.next(Room::UNLIMITED), None);
    surveys.note_growth(MIB);
    assert_eq!(surveys.next(Room::UNLIMITED), Some(ms(0)));
    assert!(surveys.note_survey(ms(5)) && !surveys.note_survey(ms(7)));
    let next = |surveys: &Surveys| {
        [Room::UNLIMITED, room(128, 100), room(128, 20)].map(|it| surveys.next(it))
    };
    assert_eq!(next(&surveys), [10_007, 1007, 107].map(ms).map(Some));
    surveys.note_growth(10 * MIB);
    assert_eq!(next(&surveys), [1007, 1007, 0].map(ms).map(Some));
}

#[test]
fn without_the_thread_little_is_left_to_wait() {
    let excess = |spare, left, draining| {
        Plan::without_thread(spare * MIB, (100 + spare) * MIB, left, draining)
            .map(|it| it.bytes / MIB)
    };
    assert_eq!(excess(41, usize::MAX, false), None);
    assert_eq!(excess(100, usize::MAX, false), Some(59));
    assert_eq!(excess(100, usize::MAX, true), Some(98));
    assert_eq!(excess(40, 8 * MIB, false), Some(28));
}

#[test]
fn children_are_looked_for_less_and_less_often() {
    let mut schedule = Schedule::NEW;
    assert_eq!(schedule.until_mending(ms(0)), None);
    schedule.note_child(ms(0));
    let mut looks = Vec::new();
    for time in (0..10_000).step_by(250) {
        if schedule.begins_mending(ms(time)) {
            let step = [
                Mending::Later,
                Mending::Later,
                Mending::Begun,
                Mending::Done,
            ];
            schedule.note_mending(ms(time), step[looks.len()]);
            looks.push(time);
        }
    }
    assert_eq!(looks, [250, 750, 1750, 2000]);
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
        assert_eq!(limit.after_round(false).blocks(), magazine_capacity(class));
        assert_eq!(
            (0..10)
                .fold(limit, |limit, _| limit.after_round(false))
                .blocks(),
            0
        );
    }
}

#[test]
fn a_spent_quota_leaves_a_late_thread_a_few_small_blocks_and_no_big_one() {
    let quota = |claimed| Quota {
        claimed,
        caches: 100,
        processors: 4,
        held: 32 * MIB,
        left: usize::MAX,
    };
    let most = |size, quota: Quota| {
        let class = Class::of(size, 1).unwrap();
        let grow = |limit: Limit, _| quota.grant(class, limit, limit.after_miss(class));
        (0..9).fold(Limit::default(), grow).blocks()
    };
    let limits = |claimed| [64, 64 * KIB].map(|size| most(size, quota(claimed * MIB)));
    assert_eq!([0, 6, 12].map(limits), [[256, 4], [256, 0], [61, 0]]);
    assert_eq!(
        most(
            64,
            Quota {
                left: 0,
                ..quota(MIB)
            }
        ),
        8
    );
    assert!(quota(11 * MIB).is_greedy(MIB) && !quota(11 * MIB).is_greedy(KIB));
    assert!(!quota(10 * MIB).is_greedy(MIB));
}

#[test]
fn a_thread_moves_only_to_a_quieter_shard() {
    let mut threads = [1; SHARDS];
    assert_eq!(quietest_shard(&threads, Shard(3), 2), Shard(3));
    threads[7] = 0;
    assert_eq!(quietest_shard(&threads, Shard(3), 2), Shard(7));
    assert_eq!(quietest_shard(&threads, Shard(3), 1), Shard(3));
}

/// How many of so many blocks go on huge pages, and how many looks that takes.
fn place(credit: &mut Credit, size: usize, zeroed: bool, count: usize, filled: bool) -> [usize; 2] {
    let (group, mut huge, mut looks) = (Group::of(size, zeroed), 0, 0);
    for _ in 0..count {
        let mut paid = credit.spend(group, size);
        if let Err(Some(_)) = paid {
            looks += 1;
            if filled {
                credit.renew(group, size, huge * size, usize::MAX);
                paid = credit.spend(group, size);
            } else {
                credit.doubt(group);
            }
        }
        match paid {
            Ok(()) => huge += 1,
            Err(_) => credit.offer_probe(
                group,
                Probe {
                    start: Address(1),
                    len: size,
                },
            ),
        }
    }
    [huge, looks]
}

#[test]
fn credit_runs_out_and_a_probe_is_kept_for_a_few_looks() {
    let (mut credit, group) = (Credit::NEW, Group::of(MIB, false));
    let lasts = |credit: &mut Credit| (0..99).position(|_| credit.spend(group, MIB).is_err());
    assert_eq!(lasts(&mut credit), Some(16));
    credit.renew(group, MIB, LARGE, usize::MAX);
    assert_eq!(lasts(&mut credit), Some(16));
    let probes = (1..=6).map(Address).map(|start| {
        credit.offer_probe(group, Probe { start, len: MIB });
        let probe = credit.spend(group, MIB).unwrap_err().unwrap();
        credit.doubt(group);
        probe.start.0
    });
    assert!(probes.eq([1, 1, 1, 1, 5, 5]));
}

#[test]
fn a_group_earns_credit_for_itself_alone() {
    let mut credit = Credit::NEW;
    let [huge, looks] = place(&mut credit, MIB, false, 1000, true);
    assert!(huge + looks == 1000 && looks < 30, "{looks}");
    assert_eq!(place(&mut credit, 256 * KIB, false, 1000, false)[0], 64);
    assert_eq!(place(&mut credit, MIB, true, 1000, false)[0], 0);
    assert!(place(&mut credit, MIB, false, 1000, false)[0] <= 125);
    assert_eq!(place(&mut credit, 64 * MIB, true, 4, true), [3, 1]);
}

#[test]
fn with_no_room_for_credit_a_filled_group_is_looked_at_seldom() {
    let (mut credit, group) = (Credit::NEW, Group::of(MIB, true));
    credit.renew(group, MIB, 64 * MIB, MIB);
    assert_eq!(place(&mut credit, MIB, true, 15, true), [0, 0]);
}

#[test]
fn probes_that_stay_empty_are_looked_at_seldom_and_a_filled_one_ends_that() {
    let (mut credit, group) = (Credit::NEW, Group::of(MIB, false));
    assert_eq!(
        place(&mut credit, MIB, false, 16 + 17 + 1600, false),
        [16, 16 + 100]
    );
    assert!(credit.is_sparse(group));
    assert!(place(&mut credit, MIB, false, 200, true)[0] > 170 && !credit.is_sparse(group));
}

#[test]
fn a_long_probe_is_judged_by_places_all_over_it() {
    let probe = Probe {
        start: Address(0),
        len: 64 * MIB,
    };
    let written_up_to = |end: usize| probe.is_filled(|at, len| end.saturating_sub(at.0).min(len));
    assert!(written_up_to(32 * MIB) && !written_up_to(16 * MIB));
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
}

#[test]
fn draining_lasts_for_a_second_of_calls_and_outlasts_a_stall() {
    for (pause, calls) in [(1, 999), (20, 49), (5000, 49)] {
        let mut schedule = Schedule::NEW;
        assert!(!schedule.is_draining(ms(1), false) && schedule.is_draining(ms(2), true));
        let draining = (1..).take_while(|call| schedule.is_draining(ms(2 + call * pause), false));
        assert_eq!(draining.count(), calls);
    }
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
