//! A service in a container, for `.ci/cgroups`. `live` keeps four fifths of the limit in use, in one way
//! after another. `leak` grows until it is killed.

use std::hint::black_box;
use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread;

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

type Rows = Vec<Vec<u8>>;

/// The list itself counts towards `bytes`. Near the limit, only a function with a symbol has a name.
#[inline(never)]
fn rows(bytes: usize, size: usize) -> Rows {
    let count = bytes / (size + size_of::<Vec<u8>>());
    black_box((0..count).map(|_| vec![1; size]).collect())
}

fn zeroed_and_filled(bytes: usize, size: usize) -> Rows {
    let row = |_| {
        let mut row = black_box(vec![0; size]);
        row.fill(1);
        row
    };
    black_box((0..bytes / size).map(row).collect())
}

fn change_phases(live: usize) {
    drop(rows(live, 256));
    drop(black_box(vec![1u8; live]));
    drop(rows(live, 4 * KIB));
    drop(zeroed_and_filled(live, MIB));
    let mut survivors = rows(live, KIB);
    survivors.retain(|row| row.as_ptr().addr().is_multiple_of(MIB));
    survivors.shrink_to_fit();
    drop(rows(live, 3 * MIB));
    drop(rows(live, 64 * KIB));
}

/// Each burst is made by threads that then end, and freed by another.
fn burst(live: usize) {
    let _kept = rows(live / 2, 512);
    for size in [128, 16 * KIB, 2 * KIB, 512 * KIB, 128] {
        let workers = [(); 4].map(|()| thread::spawn(move || rows(live / 8, size)));
        drop(workers.map(thread::JoinHandle::join));
    }
}

fn fetch(server: SocketAddr, route: &str) -> io::Result<String> {
    let mut stream = TcpStream::connect(server)?;
    write!(stream, "GET {route} HTTP/1.1\r\nHost: localhost\r\n\r\n")?;
    let mut answer = Vec::new();
    stream.read_to_end(&mut answer)?;
    let answer = String::from_utf8_lossy(&answer).into_owned();
    assert!(answer.starts_with("HTTP/1.1 200"), "{route}: {answer}");
    Ok(answer)
}

fn scrape(server: SocketAddr, live: usize) -> io::Result<()> {
    let _kept = rows(live, KIB);
    for kind in "heap allocs peak mutex block wait goroutine".split(' ') {
        for form in ["", "?debug=1", "?format=svg"] {
            fetch(server, &format!("/debug/pprof/{kind}{form}"))?;
        }
    }
    for page in
        "pprof/ pprof/profile?seconds=1 pprof/cmdline pprof/symbol locks threads memory".split(' ')
    {
        fetch(server, &format!("/debug/{page}"))?;
    }
    assert!(fetch(server, "/metrics")?.contains("spanlock_memory_limit_bytes"));
    assert!(fetch(server, "/debug/pprof/heap?debug=1")?.contains("tenant::rows"));
    Ok(())
}

#[inline(never)]
fn keep_for_good() {
    black_box(vec![1u8; 4 * KIB].leak());
}

fn main() -> io::Result<()> {
    if std::env::args().any(|argument| argument == "leak") {
        loop {
            keep_for_good();
        }
    }
    let limit = spanlock::stats().memory_limit;
    let live = limit.ok_or_else(|| io::Error::other("no limit was found"))? / 5 * 4;
    let server = spanlock::serve("127.0.0.1:0")?;
    for _ in 0..2 {
        change_phases(live);
        burst(live);
        scrape(server.local_addr(), live)?;
    }
    Ok(())
}
