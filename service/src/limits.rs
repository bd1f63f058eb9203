//! What a client may ask for. docs/profiling.md states each of these.

use std::time::Duration;

/// The largest `seconds`. A collection keeps its place for that long.
pub(super) const SECONDS: u64 = 300;

/// Profiles and symbol look-ups running at once: a scraper's five, and a person or two.
pub(super) const COLLECTIONS: usize = 8;

/// Other pages being built at once. They are counted apart, so that long collections
/// cannot keep the live view from answering.
pub(super) const REPORTS: usize = 8;

/// Open connections. Each is one of the application's file descriptors.
pub(super) const CONNECTIONS: usize = 64;

/// The request line and headers. Browsers send every cookie that `localhost` ever set.
pub(super) const HEAD_BYTES: usize = 16 << 10;

/// Header lines in a request.
pub(super) const HEADERS: usize = 100;

/// A request's body: about 70,000 addresses for `symbol`.
pub(super) const BODY_BYTES: usize = 1 << 20;

/// From connecting to the last byte of the request.
pub(super) const RECEIVE_TIME: Duration = Duration::from_secs(5);

/// How long a client may take nothing of its response.
pub(super) const STALL_TIME: Duration = Duration::from_secs(10);

/// How long a client may take over its whole response.
pub(super) const SEND_TIME: Duration = Duration::from_secs(60);
