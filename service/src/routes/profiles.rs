//! Collects a profile and encodes it.

use std::io::{self, ErrorKind};
use std::time::Duration;

use spanlock_profiler::export::{self, Kind, Profile};

use super::flame_graph;
use super::query::{Format, Query};
use crate::message::{PLAIN_TEXT, Response, Status};
use crate::workers::Client;

#[derive(Clone, Copy)]
pub(super) enum Source {
    Mutex,
    Block,
    Waiting,
    Heap,
    Allocs,
    Cpu,
}

impl Source {
    pub const ALL: [Self; 6] = [
        Self::Mutex,
        Self::Block,
        Self::Waiting,
        Self::Heap,
        Self::Allocs,
        Self::Cpu,
    ];

    pub fn named(name: &str) -> Result<Self, Response> {
        let source = Self::ALL.into_iter().find(|source| source.name() == name);
        source.ok_or_else(|| {
            let names = Self::ALL.map(Self::name).join(", ");
            Response::error(
                Status::NotFound,
                format!("unknown profile: there are {names}"),
            )
        })
    }

    /// Go's name for it, which is what scrapers ask for.
    pub fn name(self) -> &'static str {
        match self {
            Self::Mutex => "mutex",
            Self::Block => "block",
            Self::Waiting => "goroutine",
            Self::Heap => "heap",
            Self::Allocs => "allocs",
            Self::Cpu => "profile",
        }
    }

    pub fn about(self) -> &'static str {
        match self {
            Self::Mutex => "Who held a lock while others waited",
            Self::Block => "Who waited for a lock",
            Self::Waiting => "Who is waiting for a lock right now",
            Self::Heap => "Where the memory in use was allocated",
            Self::Allocs => "Where memory was allocated, freed or not",
            Self::Cpu => "Where CPU time goes",
        }
    }

    fn collect(self, window: Option<Duration>, client: &Client) -> io::Result<Profile> {
        let snapshot: fn() -> Profile = match self {
            Self::Mutex => || export::snapshot(Kind::Mutex),
            Self::Block => || export::snapshot(Kind::Block),
            Self::Waiting => export::waiting,
            Self::Heap | Self::Allocs => || export::snapshot(Kind::Heap),
            Self::Cpu => return cpu(window, client),
        };
        let mut profile = snapshot();
        if let Some(window) = window {
            if !client.stays_for(window) {
                return Err(ErrorKind::Interrupted.into());
            }
            profile = snapshot().since(&profile);
        }
        Ok(match self {
            Self::Allocs => export::as_allocs(profile),
            _ => profile,
        })
    }
}

#[cfg(feature = "cpu")]
fn cpu(window: Option<Duration>, client: &Client) -> io::Result<Profile> {
    /// Go's default, which the pprof client's timeout allows for.
    const WINDOW: Duration = Duration::from_secs(30);

    export::cpu(window.unwrap_or(WINDOW), &|| {
        !client.stays_for(Duration::ZERO)
    })
}

#[cfg(not(feature = "cpu"))]
fn cpu(_: Option<Duration>, _: &Client) -> io::Result<Profile> {
    let message = "CPU profiles need spanlock's `cpu` feature, which is off in this program";
    Err(io::Error::new(ErrorKind::Unsupported, message))
}

pub(super) fn answer(source: Source, query: Query, client: &Client) -> Response {
    source
        .collect(query.window, client)
        .and_then(|profile| encode(source, query, &profile))
        .unwrap_or_else(|error| match error.kind() {
            ErrorKind::Interrupted => Response::error(
                Status::RequestTimeout,
                "cancelled: the client closed its end of the connection",
            ),
            ErrorKind::ResourceBusy => Response::busy(error),
            ErrorKind::Unsupported => Response::error(Status::NotImplemented, error),
            _ => Response::error(Status::InternalError, error),
        })
}

fn encode(source: Source, query: Query, profile: &Profile) -> io::Result<Response> {
    let mut body = Vec::new();
    Ok(match query.format {
        Format::Pprof => {
            profile.write_pprof(&mut body)?;
            let disposition = format!("attachment; filename=\"{}\"", source.name());
            Response::ok("application/octet-stream", body)
                .header("Content-Disposition", disposition)
        }
        Format::Text => {
            export::write_text(profile, &mut body)?;
            Response::ok(PLAIN_TEXT, body)
        }
        Format::FlameGraph => {
            let mut title = format!("{}: {}", source.name(), source.about());
            title.extend(query.window.map(|window| format!(", over {window:?}")));
            flame_graph::draw(title, profile, &mut body)?;
            Response::ok("image/svg+xml", body)
        }
    })
}
