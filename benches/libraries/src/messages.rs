//! tokio: pipelines of tasks. Each stage reads a boxed message, drops it, and sends on one of its own.

use bench_worker::{Job, Meter, Report, log_uniform};
use fastrand::Rng;
use tokio::sync::mpsc;

const PIPELINES: usize = 16;
const STAGES: usize = 4;
const MESSAGES: usize = 400_000;
const QUEUE: usize = 128;

type Message = Box<[u8]>;

pub fn run(job: &Job) -> Report {
    let messages = job.scaled(MESSAGES).div_ceil(PIPELINES);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(job.threads)
        .build()
        .expect("the runtime starts");
    let meter = Meter::start();
    let sum = runtime.block_on(async {
        let start = |seed| tokio::spawn(pipeline(Rng::with_seed(seed), messages));
        let mut sum = 0;
        for pipeline in Vec::from_iter((0..PIPELINES as u64).map(start)) {
            sum += pipeline.await.expect("a pipeline finishes");
        }
        sum
    });
    meter.finish(sum)
}

/// `byte` is made non-zero, or `vec!` would ask for zeroed memory.
fn message(rng: &mut Rng, byte: u8) -> Message {
    vec![byte | 1; log_uniform(rng, 32, 2048)].into()
}

async fn pipeline(mut rng: Rng, messages: usize) -> u64 {
    let (source, mut output) = mpsc::channel::<Message>(QUEUE);
    for _ in 0..STAGES {
        let ((next, from_stage), mut rng) = (mpsc::channel(QUEUE), rng.fork());
        let mut input = std::mem::replace(&mut output, from_stage);
        tokio::spawn(async move {
            while let Some(received) = input.recv().await {
                let reply = message(&mut rng, received[received.len() - 1].wrapping_add(2));
                next.send(reply).await.expect("the next stage is running");
            }
        });
    }
    tokio::spawn(async move {
        for number in 0..messages {
            let first = message(&mut rng, number as u8);
            source
                .send(first)
                .await
                .expect("the first stage is running");
        }
    });
    let mut sum = 0;
    while let Some(last) = output.recv().await {
        sum += u64::from(last[0]) + last.len() as u64;
    }
    sum
}
