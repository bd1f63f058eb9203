//! Requests and responses, as both front ends see them.

use std::borrow::Cow;
use std::fmt::Display;

use super::limits;

pub(super) const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// The parts of a request that a route may depend on.
pub(super) struct Request<'a> {
    pub method: &'a str,
    /// Without the prefix that a router is nested under.
    pub path: &'a str,
    pub query: &'a str,
    /// The `Accept` header, or nothing.
    pub accept: &'a [u8],
    pub body: &'a [u8],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Ok = 200,
    Found = 302,
    BadRequest = 400,
    NotFound = 404,
    MethodNotAllowed = 405,
    RequestTimeout = 408,
    LengthRequired = 411,
    ContentTooLarge = 413,
    HeadTooLarge = 431,
    InternalError = 500,
    NotImplemented = 501,
    Unavailable = 503,
}

impl Status {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Ok => "OK",
            Self::Found => "Found",
            Self::BadRequest => "Bad Request",
            Self::NotFound => "Not Found",
            Self::MethodNotAllowed => "Method Not Allowed",
            Self::RequestTimeout => "Request Timeout",
            Self::LengthRequired => "Length Required",
            Self::ContentTooLarge => "Content Too Large",
            Self::HeadTooLarge => "Request Header Fields Too Large",
            Self::InternalError => "Internal Server Error",
            Self::NotImplemented => "Not Implemented",
            Self::Unavailable => "Service Unavailable",
        }
    }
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
            status: Status::Ok,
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
        Self::error(Status::Unavailable, message).header("Retry-After", "1")
    }

    pub fn body_too_large() -> Self {
        Self::error(
            Status::ContentTooLarge,
            format_args!("the request body is over {} bytes", limits::BODY_BYTES),
        )
    }

    /// `location` is relative, so that it holds under any prefix.
    pub fn redirect(location: &'static str) -> Self {
        Self {
            status: Status::Found,
            ..Self::ok(PLAIN_TEXT, format!("see {location}\n")).header("Location", location)
        }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<Cow<'static, str>>) -> Self {
        self.headers.push((name, value.into()));
        self
    }
}
