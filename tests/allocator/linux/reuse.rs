//! Free memory serves a request, or pays for it, before the heap grows.

use std::sync::mpsc;
use std::thread;

use fastrand::Rng;

use super::blocks::{Block, heap_of};
use super::kernel::{self, KIB, MIB, assert_at_most};
use super::{passing_child, sandbox};

super::cases![
    Native zeroed_buffers_take_the_place_of_freed_ones,
    Never rows_and_then,
    Native freed_rows_pay_for_one_buffer_or_for_zeroed_ones,
    Native the_gaps_between_survivors_pay_for_larger_blocks,
    Native a_pool_of_threads_shares_one_quota,
    Native a_page_and_a_header_waste_little,
    Native a_loop_that_frees_and_refills_releases_nothing,
    Native a_loop_between_the_two_pools_comes_to_release_nothing,
];

fn zeroed_buffers_take_the_place_of_freed_ones() {
    let mut buffers = heap_of(200 * MIB, || 256 * KIB);
    let mut indices = 0..;
    buffers.retain(|_| indices.next().unwrap() % 10 == 0);
    buffers.resize_with(800, || Block::zeroed(256 * KIB, 1).filled(2));
    assert_at_most(kernel::peak_resident(), 255 * MIB);
}

fn rows_and_then() {
    let [total, size] = ["TOTAL", "SIZE"].map(|name| std::env::var(name).unwrap().parse().unwrap());
    drop(heap_of(total, || KIB));
    let _buffers = match size == total {
        true => vec![Block::new(size)],
        false => Vec::from_iter((0..total / size).map(|_| Block::zeroed(size, 1).filled(1))),
    };
    print!("{}", kernel::peak_resident());
}

fn freed_rows_pay_for_one_buffer_or_for_zeroed_ones() {
    for (total, most) in [(48 * MIB, 72 * MIB), (200 * MIB, 256 * MIB)] {
        for size in [total, MIB] {
            let [total, size] = [total, size].map(|bytes| bytes.to_string());
            let peak = passing_child("rows_and_then", &[("TOTAL", &total), ("SIZE", &size)]);
            assert_at_most(peak.parse().unwrap(), most);
        }
    }
}

fn the_gaps_between_survivors_pay_for_larger_blocks() {
    spanlock::settings::set_release_delay(std::time::Duration::from_secs(600));
    let mut rows = heap_of(200 * MIB, || 4 * KIB);
    rows.retain(|row| row.start.addr() % MIB == 0);
    let _blocks = heap_of(190 * MIB, || 3 * MIB);
    assert_at_most(kernel::peak_resident(), 256 * MIB);
    rows.iter().for_each(Block::check);
}

fn a_pool_of_threads_shares_one_quota() {
    let (done, is_done) = mpsc::channel();
    let worker = |seed| {
        let ((send, requests), done) = (mpsc::channel(), done.clone());
        thread::spawn(move || {
            let mut rng = Rng::with_seed(seed);
            for () in requests {
                let buffer = |_| Block::new((64.0 * 2048f64.powf(rng.f64())) as usize);
                drop(Vec::from_iter((0..8).map(buffer)));
                done.send(()).unwrap();
            }
        });
        send
    };
    let workers = Vec::from_iter((0..512).map(worker));
    for worker in workers.iter().cycle().take(512 * 30) {
        worker.send(()).unwrap();
        is_done.recv().unwrap();
    }
    assert_at_most(kernel::peak_resident(), 64 * MIB);
}

fn a_page_and_a_header_waste_little() {
    for size in [8200, 16_400, 32_800, 65_600] {
        let heap = heap_of(200 * MIB, || size);
        // Pre-zeroed chunks count too, however far behind their thread is.
        thread::sleep(std::time::Duration::from_millis(200));
        // From 32 KiB the class is an eighth larger, and each sampled block takes whole slices.
        assert_at_most(
            kernel::anonymous(),
            if size < 32 * KIB { 230 } else { 252 } * MIB,
        );
        drop(heap);
        spanlock::release();
    }
}

fn a_loop_that_frees_and_refills_releases_nothing() {
    // The filter is this thread's alone, and the delay keeps the background thread from releasing.
    spanlock::settings::set_release_delay(std::time::Duration::from_secs(600));
    let fill = || {
        (
            heap_of(48 * MIB, || KIB),
            heap_of(48 * MIB, || MIB),
            Block::new(40 * MIB),
        )
    };
    for _ in 0..3 {
        let _full = fill();
        // On a busy host, the background thread answers the first round's growth late.
        kernel::until_background_thread_rests();
    }
    sandbox::forbid_advice(libc::MADV_DONTNEED);
    (0..10).for_each(|_| drop(fill()));
}

fn a_loop_between_the_two_pools_comes_to_release_nothing() {
    spanlock::settings::set_release_delay(std::time::Duration::from_secs(600));
    let faults = || {
        let mut usage = unsafe { std::mem::zeroed::<libc::rusage>() };
        unsafe { libc::getrusage(libc::RUSAGE_SELF, &mut usage) };
        usage.ru_minflt
    };
    let settles = (0..200).any(|_| {
        let before = faults();
        drop(heap_of(40 * MIB, || 16 * KIB));
        drop(Block::new(40 * MIB));
        faults() - before < 4
    });
    assert!(settles);
}
