//! Decides what a request asks for, and has a worker answer it.

mod memory;
mod metrics;
mod overview;
mod pages;
mod profiles;
mod query;
mod symbol;

use super::live::{AsyncLocks, live_locks, threads};
use super::message::{PLAIN_TEXT, Request, Response, Status};
use super::workers::{Client, Lane, Ticket, Workers};
use pages::Style;
use profiles::Source;
use query::{Format, Query};

enum Route {
    Overview(Style),
    Index,
    Profile(Source, Query),
    /// With the addresses, as the client wrote them.
    Symbol(Vec<u8>),
    CommandLine,
    Locks(Style),
    Threads(Style),
    Memory(Style),
    Metrics,
}

/// What a front end hands its requests to.
pub(super) struct Routes {
    pub workers: Workers,
    pub async_locks: AsyncLocks,
}

impl Routes {
    /// Starts on the response, which goes to `reply`, or returns one that took no work.
    pub fn start(
        &self,
        request: &Request<'_>,
        reply: impl FnOnce(Response) + Send + 'static,
    ) -> Result<Ticket, Response> {
        crate::hosts::admit(request)?;
        let route = Route::of(request)?;
        let (allowed, lane) = match route {
            Route::Symbol(_) => ("GET, HEAD, POST", Lane::Collection),
            Route::Profile(..) => ("GET, HEAD", Lane::Collection),
            _ => ("GET, HEAD", Lane::Report),
        };
        if !allowed.split(", ").any(|method| method == request.method) {
            let message = format!("this route takes {allowed}");
            return Err(
                Response::error(Status::METHOD_NOT_ALLOWED, message).header("Allow", allowed)
            );
        }
        let async_locks = self.async_locks;
        let answer = move |client: &Client| route.answer(client, async_locks);
        self.workers.submit(lane, answer, reply)
    }
}

impl Route {
    fn of(request: &Request<'_>) -> Result<Self, Response> {
        Ok(match request.path {
            "/debug" => return Err(Response::redirect("debug/")),
            "/debug/" => Self::Overview(Style::accepted(request.accept)),
            "/debug/pprof" => return Err(Response::redirect("pprof/")),
            "/debug/pprof/" => Self::Index,
            "/debug/pprof/cmdline" => Self::CommandLine,
            "/debug/pprof/symbol" if request.method == "POST" => Self::Symbol(request.body.into()),
            "/debug/pprof/symbol" => Self::Symbol(request.query.into()),
            "/debug/locks" => Self::Locks(Style::accepted(request.accept)),
            "/debug/threads" => Self::Threads(Style::accepted(request.accept)),
            "/debug/memory" => Self::Memory(Style::accepted(request.accept)),
            "/metrics" => Self::Metrics,
            path => {
                let name = path.strip_prefix("/debug/pprof/").ok_or_else(|| {
                    Response::error(Status::NOT_FOUND, "no such route: see /debug/pprof/")
                })?;
                let source = Source::named(name)?;
                let query = Query::parse(request.query)
                    .map_err(|message| Response::error(Status::BAD_REQUEST, message))?;
                match (name, query.format) {
                    ("goroutine", Format::FullText) => Self::Threads(Style::Text),
                    _ => Self::Profile(source, query),
                }
            }
        })
    }

    fn answer(self, client: &Client, async_locks: AsyncLocks) -> Response {
        match self {
            Self::Overview(style) => overview::answer(&live_locks(async_locks), style),
            Self::Index => pages::index(),
            Self::Profile(source, query) => profiles::answer(source, &query, client),
            Self::Symbol(addresses) => symbol::answer(&addresses),
            Self::CommandLine => command_line(),
            Self::Locks(style) => pages::locks(&live_locks(async_locks), style),
            Self::Threads(style) => pages::threads(&threads(), style),
            Self::Memory(style) => pages::memory(style),
            Self::Metrics => metrics::answer(&live_locks(async_locks)),
        }
    }
}

/// The arguments with NUL between them, as Go sends them.
fn command_line() -> Response {
    let arguments: Vec<_> = std::env::args_os()
        .map(|a| a.into_encoded_bytes())
        .collect();
    Response::ok(PLAIN_TEXT, arguments.join(&0))
}
