//! Collects a profile and encodes it.

use std::io::{self, ErrorKind};

use spanlock_profiler::export::{self, Descriptor, KINDS, Profile};
use spanlock_report::{FlameGraph, page};

use super::query::{Format, Query};
use crate::message::{PLAIN_TEXT, Response, Status};
use crate::workers::Client;

/// The kind of profile that a request names.
pub(super) struct Source(&'static Descriptor);

impl Source {
    pub fn named(name: &str) -> Result<Self, Response> {
        let kind = KINDS.iter().find(|kind| kind.route == name);
        kind.map(|&kind| Self(kind)).ok_or_else(|| {
            let names = Vec::from_iter(KINDS.iter().map(|kind| kind.route)).join(", ");
            let message = format!("unknown profile: there are {names}");
            Response::error(Status::NOT_FOUND, message)
        })
    }
}

pub(super) fn answer(Source(kind): Source, query: &Query, client: &Client) -> Response {
    export::collect(kind, query.window, &|time| client.stays_for(time))
        .and_then(|profile| encode(kind, query, profile))
        .unwrap_or_else(|error| match error.kind() {
            ErrorKind::Interrupted => Response::error(
                Status::REQUEST_TIMEOUT,
                "cancelled: the client closed its end of the connection",
            ),
            ErrorKind::ResourceBusy => Response::busy(error),
            ErrorKind::Unsupported => Response::error(Status::NOT_IMPLEMENTED, error),
            _ => Response::error(Status::INTERNAL_SERVER_ERROR, error),
        })
}

fn encode(kind: &'static Descriptor, query: &Query, mut profile: Profile) -> io::Result<Response> {
    if let Some(name) = &query.filter.lock {
        profile = profile.for_lock(name);
    }
    if let Some(text) = &query.filter.function {
        profile = profile.for_function(text);
    }
    let mut body = Vec::new();
    Ok(match query.format {
        Format::Pprof => {
            profile.write_pprof(&mut body)?;
            let disposition = format!("attachment; filename=\"{}\"", kind.route);
            Response::ok("application/octet-stream", body)
                .header("Content-Disposition", disposition)
        }
        Format::Text | Format::FullText => {
            export::write_text(&profile, &mut body)?;
            Response::ok(PLAIN_TEXT, body)
        }
        Format::Summary => Response::ok(PLAIN_TEXT, format!("{profile}\n")),
        Format::FlameGraph { all_frames } => {
            let profile = &mut spanlock_report::Profile::of_process(kind, &profile);
            profile.filter = query.filter.clone();
            let policy = format!("{}; script-src 'unsafe-inline'", page::POLICY);
            Response::ok(
                "image/svg+xml",
                FlameGraph {
                    profile,
                    all_frames,
                }
                .document(),
            )
            .header("Content-Security-Policy", policy)
        }
    })
}
