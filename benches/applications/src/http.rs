//! An axum service that keeps JSON documents, under load from its own process. The clients allocate nothing.

use std::collections::HashMap;
use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::extract::{Path, State};
use axum::{Json, Router, routing};
use bench_worker::{Job, Latencies, Meter, Report, Words};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use crate::Result;

const CONNECTIONS: usize = 16;
const KEYS_PER_CONNECTION: usize = 200;

type Documents = Arc<Mutex<HashMap<String, Arc<Value>>>>;

pub fn run(job: &Job) -> Result<Report> {
    let requests = job.scaled(24_000).div_ceil(CONNECTIONS);
    let mut words = Words::new(10_000);
    let bodies: Arc<[String]> = (0..499).map(|_| cart(&mut words).to_string()).collect();
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(job.threads).enable_io().build()?;
    runtime.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let router = Router::new().route("/carts/{key}", routing::post(replace));
        tokio::spawn(axum::serve(listener, router.with_state(Documents::default())).into_future());

        let meter = Meter::start();
        let start = |id| tokio::spawn(client(address, id, requests, bodies.clone()));
        let (mut received, mut times) = (0, Vec::new());
        for client in Vec::from_iter((0..CONNECTIONS).map(start)) {
            let (bytes, more) = client.await??;
            received += bytes;
            times.extend(more);
        }
        Ok(Latencies::from(times).add_to(meter.finish(received)))
    })
}

fn cart(words: &mut Words) -> Value {
    let count = words.rng.usize(1..40);
    let item = |_| json!({ "name": words.phrase(4, " "), "count": words.rng.u8(1..9), "tags": [words.word()] });
    json!({ "items": Vec::from_iter((0..count).map(item)) })
}

/// Stores a document, and answers with the one that it replaces.
async fn replace(
    State(all): State<Documents>,
    Path(key): Path<String>,
    Json(new): Json<Value>,
) -> Json<Value> {
    let old = (all.lock().expect("no handler panics")).insert(key.clone(), Arc::new(new));
    Json(json!({ "key": key, "replaced": old.as_deref() }))
}

/// Returns the bytes of the answers, and the time of each.
async fn client(
    address: SocketAddr,
    id: usize,
    requests: usize,
    bodies: Arc<[String]>,
) -> Result<(u64, Vec<Duration>)> {
    let mut stream = BufReader::new(TcpStream::connect(address).await?);
    let (mut received, mut times) = (0, Vec::with_capacity(requests));
    let (mut buffer, mut line) = (Vec::new(), String::new());
    for number in 0..requests {
        let (key, body) = (
            number % KEYS_PER_CONNECTION,
            &bodies[(id * requests + number) % bodies.len()],
        );
        buffer.clear();
        write!(
            buffer,
            "POST /carts/{id}-{key} HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        )?;
        let started = Instant::now();
        stream.write_all(&buffer).await?;
        loop {
            line.clear();
            stream.read_line(&mut line).await?;
            match line.trim_end().split_once(' ') {
                Some(("HTTP/1.1", status)) if status != "200 OK" => return Err(line.into()),
                Some(("content-length:", length)) => buffer.resize(length.parse()?, 0),
                Some(_) => {}
                None => break,
            }
        }
        received += stream.read_exact(&mut buffer).await? as u64;
        times.push(started.elapsed());
    }
    Ok((received, times))
}
