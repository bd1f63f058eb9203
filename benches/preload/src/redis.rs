//! redis-server under redis-benchmark, with a background save. Only the server is preloaded.

use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::process::Stdio;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use bench_worker::Job;

use crate::tally::{Tally, command, output_of, preloaded, spawn};

const PIPELINE: usize = 32;

pub fn run(job: &Job, tally: &mut Tally) -> Result<()> {
    let requests = job.scaled(1_500) * PIPELINE;
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    // The server notices the end of a save once a tick, so ticks are made short.
    let mut server = command(&format!(
        "redis-server --bind 127.0.0.1 --port {port} --hz 200"
    ));
    let mut server = spawn(preloaded(
        server.args(["--save", ""]).stdout(Stdio::piped()),
    ))?;
    let mut log = BufReader::new(server.stdout.take().expect("it is piped"));
    // Clients wait for this, so they cannot reach another program that took the port first.
    wait_for(&mut log, "Ready to accept connections")?;

    let client = |program: &str, arguments: &str| {
        output_of(&mut command(&format!(
            "{program} -h 127.0.0.1 -p {port} {arguments}"
        )))
    };
    let load = |tests: &str| {
        let options = format!("-q -c 16 -d 200 -P {PIPELINE} -n {requests} -r {requests}");
        client("redis-benchmark", &format!("{options} -t {tests}"))
    };
    let started = Instant::now();
    load("set,lpush,hset")?;
    client("redis-cli", "bgsave")?;
    load("set,get")?;
    wait_for(&mut log, "Background saving terminated with success")?;
    tally.time += started.elapsed();

    // The benchmark's keys are random, but its list is the same every time.
    let length = client("redis-cli", "llen mylist")?;
    ensure!(
        length.trim() == requests.to_string(),
        "the list has {length} items"
    );
    tally
        .checksum
        .add_bytes(client("redis-cli", "lrange mylist 0 99")?.as_bytes());
    client("redis-cli", "shutdown nosave")?;
    tally.reap(server)
}

fn wait_for(log: &mut impl BufRead, message: &str) -> Result<()> {
    let mut last = String::new();
    for line in log.lines() {
        last = line?;
        if last.contains(message) {
            return Ok(());
        }
        if last.contains("Background saving") && !last.contains("started") {
            break;
        }
    }
    bail!("redis-server never logged `{message}`; its last line was: {last}")
}
