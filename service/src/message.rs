//! Requests and responses, as both front ends see them.

use std::borrow::Cow;
use std::fmt::Display;

pub(super) use http::StatusCode as Status;

use super::limits;

pub(super) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// The parts of a request that a route may depend on.
pub(super) struct Request<'a> {
    pub method: &'a str,
    /// Without the prefix that a router is nested under.
    pub path: &'a str,
    pub query: &'a str,
    /// With its port. `None` if the request has no `Host`, or several.
    pub host: Option<&'a [u8]>,
    /// The `Accept` header, or nothing.
    pub accept: &'a [u8],
    pub body: &'a [u8],
}

/// The host in the request's URL if it has one, and otherwise that of its only `Host` header.
pub(super) fn host<'a>(
    in_url: Option<&'a str>,
    mut headers: impl Iterator<Item = &'a [u8]>,
) -> Option<&'a [u8]> {
    let only_header = headers.next().filter(|_| headers.next().is_none());
    in_url.map(str::as_bytes).or(only_header)
}

#[derive(Debug)]
pub(super) struct Response {
    pub status: Status,
    /// No value here comes from the client, so none needs checking.
    pub headers: Vec<(&'static str, Cow<'static, str>)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn ok(content_type: &'static str, body: impl Into<Vec<u8>>) -> Self {
        Self {
            status: Status::OK,
            headers: vec![
                ("Content-Type", content_type.into()),
                ("X-Content-Type-Options", "nosniff".into()),
                ("Cache-Control", "no-store".into()),
            ],
            body: body.into(),
        }
    }

    /// One line of text. The pprof client prints it only if `X-Go-Pprof` is set.
    pub fn error(status: Status, message: impl Display) -> Self {
        let line = message.to_string().replace(char::is_control, " ") + "\n";
        Self {
            status,
            ..Self::ok(PLAIN_TEXT, line).header("X-Go-Pprof", "1")
        }
    }

    /// The refusal of a request that may succeed later.
    pub fn busy(message: impl Display) -> Self {
        Self::error(Status::SERVICE_UNAVAILABLE, message).header("Retry-After", "1")
    }

    pub fn body_too_large() -> Self {
        Self::error(
            Status::PAYLOAD_TOO_LARGE,
            format_args!("the request body is over {} bytes", limits::BODY_BYTES),
        )
    }

    /// `location` is relative, so that it holds under any prefix.
    pub fn redirect(location: &'static str) -> Self {
        Self {
            status: Status::FOUND,
            ..Self::ok(PLAIN_TEXT, format!("see {location}\n")).header("Location", location)
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}
