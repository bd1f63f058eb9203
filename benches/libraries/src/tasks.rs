//! tokio: each request is a task of its own, which asks a service over a channel and awaits the reply.

use bench_worker::{Job, Meter, Report};
use tokio::sync::{mpsc, oneshot};

const CLIENTS: usize = 256;
const SERVICES: usize = 8;
const REQUESTS: usize = 160_000;

struct Request {
    path: String,
    headers: Vec<(String, String)>,
    reply: oneshot::Sender<Vec<u8>>,
}

pub fn run(job: &Job) -> Report {
    let requests = job.scaled(REQUESTS).div_ceil(CLIENTS);
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(job.threads)
        .build()
        .expect("the runtime starts");
    let meter = Meter::start();
    let received = runtime.block_on(async {
        let services: Vec<_> = (0..SERVICES).map(|_| start_service()).collect();
        let clients: Vec<_> = (0..CLIENTS)
            .map(|id| tokio::spawn(client(id, requests, services[id % SERVICES].clone())))
            .collect();
        let mut received = 0;
        for client in clients {
            received += client.await.expect("a client finishes");
        }
        received
    });
    meter.finish(received)
}

fn start_service() -> mpsc::Sender<Request> {
    let (sender, mut requests) = mpsc::channel::<Request>(64);
    tokio::spawn(async move {
        while let Some(request) = requests.recv().await {
            let mut body = request.path.into_bytes();
            for (name, value) in request.headers {
                body.extend_from_slice(format!("\r\n{name}: {value}").as_bytes());
            }
            request.reply.send(body).expect("the client is waiting");
        }
    });
    sender
}

async fn client(id: usize, requests: usize, service: mpsc::Sender<Request>) -> u64 {
    let mut rng = fastrand::Rng::with_seed(id as u64);
    let mut received = 0;
    for number in 0..requests {
        let (reply, response) = oneshot::channel();
        let request = Request {
            path: format!("/users/{id}/orders/{number}"),
            headers: ["host", "accept", "cookie"]
                .map(|name| (name.to_owned(), "x".repeat(rng.usize(8..160))))
                .into(),
            reply,
        };
        let service = service.clone();
        let handler = tokio::spawn(async move {
            service.send(request).await.expect("the service is running");
            response.await.expect("the service replies")
        });
        received += handler.await.expect("a handler finishes").len() as u64;
    }
    received
}
