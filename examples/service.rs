//! An axum service with five faults to find: a hot lock, a guard held across an await, a contended lock
//! inside a dependency, an exhausted pool and a leak. It sends itself traffic. docs/profiling.md walks
//! through the search.
//!
//! ```sh
//! cargo run --release --features full,all-locks --example service [PROFILE_ADDRESS]
//! ```

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;
use std::{env, thread};

use axum::Router;
use axum::extract::{Path, State};
use axum::routing::get;
use spanlock::{Mutex, RawMutex};
use tokio::task::spawn_blocking;

#[global_allocator]
static ALLOC: spanlock::Allocator = spanlock::Allocator::new();

const CLIENTS_PER_ROUTE: usize = 4;

/// The leak stops at 1 GiB, in case the example is left running.
const MOST_RECEIPTS: usize = 1 << 16;

static PRICES: Mutex<Vec<u64>> = Mutex::from_raw(RawMutex::named("prices"), Vec::new());
static RECEIPTS: Mutex<Vec<Vec<u8>>> = Mutex::from_raw(RawMutex::named("receipts"), Vec::new());

type Sessions = spanlock::tokio::Mutex<HashMap<u64, u64>>;

/// The hot lock: it is held for a whole sort, which could be done on a copy.
fn reprice(item: u64) -> u64 {
    let mut prices = PRICES.lock();
    prices.resize(200_000, item);
    for (index, price) in prices.iter_mut().enumerate() {
        let mut hasher = DefaultHasher::new();
        (index, *price, item).hash(&mut hasher);
        *price = hasher.finish();
    }
    prices.sort_unstable();
    prices[prices.len() / 2] % 10_000
}

/// The guard held across an await: every user waits for one user's call to another service.
async fn refresh_session(sessions: &Sessions, user: u64) -> u64 {
    let mut sessions = sessions.lock().await;
    let token = fetch_token(user).await;
    sessions.insert(user, token);
    token
}

async fn fetch_token(user: u64) -> u64 {
    tokio::time::sleep(Duration::from_millis(10)).await;
    !user
}

/// The lock inside a dependency: env_logger holds a `std::sync::Mutex` while it writes to a slow disk.
fn audit(user: u64) {
    log::info!("user {user} has changed their address");
}

/// Stands in for a file that is synced after each record.
struct SlowDisk;

impl Write for SlowDisk {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        thread::sleep(Duration::from_millis(10));
        Ok(())
    }
}

/// The exhausted pool: it has fewer connections than there are queries.
fn check_stock(pool: &r2d2::Pool<Database>, item: u64) -> Result<u64, r2d2::Error> {
    Ok(pool.get()?.count(item))
}

/// Stands in for a database's client.
struct Database;
struct Connection;

impl Connection {
    fn count(&self, item: u64) -> u64 {
        thread::sleep(Duration::from_millis(20));
        item % 7
    }
}

impl r2d2::ManageConnection for Database {
    type Connection = Connection;
    type Error = io::Error;

    fn connect(&self) -> io::Result<Connection> {
        Ok(Connection)
    }

    fn is_valid(&self, _: &mut Connection) -> io::Result<()> {
        Ok(())
    }

    fn has_broken(&self, _: &mut Connection) -> bool {
        false
    }
}

/// The leak: receipts are kept for a retry that never comes.
fn keep_receipt(page: &[u8]) {
    let receipt = page[..16 << 10].to_vec();
    let mut receipts = RECEIPTS.lock();
    if receipts.len() < MOST_RECEIPTS {
        receipts.push(receipt);
    }
}

/// Not a leak, though it allocates far more.
fn render_order(order: u64) -> Vec<u8> {
    order.to_le_bytes().repeat(32 << 10)
}

async fn price(Path(item): Path<u64>) -> String {
    reprice(item).to_string()
}

async fn address(Path(user): Path<u64>) -> String {
    format!("{:?}", spawn_blocking(move || audit(user)).await)
}

async fn stock(State(pool): State<r2d2::Pool<Database>>, Path(item): Path<u64>) -> String {
    format!(
        "{:?}",
        spawn_blocking(move || check_stock(&pool, item)).await
    )
}

async fn order(Path(order): Path<u64>) -> Vec<u8> {
    let page = render_order(order);
    keep_receipt(&page);
    page
}

fn send_traffic(service: SocketAddr, route: &str) -> io::Result<()> {
    for id in (0..100).cycle() {
        let mut stream = TcpStream::connect(service)?;
        stream.write_all(format!("GET /{route}/{id} HTTP/1.0\r\n\r\n").as_bytes())?;
        io::copy(&mut stream, &mut io::sink())?;
        thread::sleep(Duration::from_millis(id % 7 * 5));
    }
    Ok(())
}

#[tokio::main(worker_threads = 8)]
async fn main() -> io::Result<()> {
    let argument = env::args().nth(1);
    let profiles = spanlock::serve(argument.as_deref().unwrap_or("127.0.0.1:6060"))?;

    env_logger::Builder::new()
        .filter_module("service", log::LevelFilter::Info)
        .target(env_logger::Target::Pipe(Box::new(SlowDisk)))
        .init();
    let pool = r2d2::Pool::builder().max_size(1).build(Database);

    let sessions: &Sessions = Box::leak(Box::new(Sessions::named("sessions", HashMap::new())));
    let login = move |Path(user)| async move { refresh_session(sessions, user).await.to_string() };
    let app = Router::new()
        .route("/price/{item}", get(price))
        .route("/login/{user}", get(login))
        .route("/address/{user}", get(address))
        .route("/stock/{item}", get(stock))
        .route("/order/{order}", get(order))
        .with_state(pool.map_err(io::Error::other)?);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let service = listener.local_addr()?;

    for route in ["price", "login", "address", "stock", "order"].repeat(CLIENTS_PER_ROUTE) {
        thread::spawn(move || {
            if let Err(error) = send_traffic(service, route) {
                eprintln!("a client of /{route} stopped: {error}");
            }
        });
    }
    println!("overview: http://{}/debug/", profiles.local_addr());
    println!("profiles: http://{}/debug/pprof/", profiles.local_addr());
    println!("service:  http://{service}/price/1");
    axum::serve(listener, app).await
}
