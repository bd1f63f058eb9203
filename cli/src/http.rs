//! Fetches a profile from a running service.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use spanlock_profiler::export::{Descriptor, Symbolized};
use ureq::Agent;
use ureq::http::Uri;

use crate::output;

const CONNECTING: Duration = Duration::from_secs(10);
/// Beyond the window. The first answer of a large program waits for its debug info to be read.
const ANSWERING: Duration = Duration::from_secs(120);

/// The address of a profile, or of a service that has several.
#[derive(Clone)]
pub struct Url(Uri);

impl Url {
    pub fn parse(text: &str) -> Result<Self> {
        let uri: Uri = text.parse().context("this is not a URL")?;
        match uri.scheme_str() {
            Some("http") => Ok(Self(uri)),
            _ => bail!("only http is spoken: fetch it with curl, and pipe that to the source -"),
        }
    }

    /// Whether it is a whole service, or its overview or index, and not one profile.
    pub fn is_service(&self) -> bool {
        let path = self.0.path().trim_end_matches('/');
        path.is_empty() || path.ends_with("/debug") || path.ends_with("/debug/pprof")
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        self.0.path().rsplit('/').next().unwrap_or_default()
    }

    /// A profile of this service.
    pub fn of_kind(&self, kind: &Descriptor) -> Result<Self> {
        let path = self.0.path().trim_end_matches('/');
        let prefix = (path
            .strip_suffix("/debug/pprof")
            .or(path.strip_suffix("/debug")))
        .unwrap_or(path);
        self.with(
            &format!("{prefix}/debug/pprof/{}", kind.route),
            self.parameters(),
        )
    }

    fn parameters(&self) -> impl Iterator<Item = &str> {
        self.0.query().unwrap_or_default().split_terminator('&')
    }

    fn with<'a>(&self, path: &str, parameters: impl Iterator<Item = &'a str>) -> Result<Self> {
        let authority = self.0.authority().map_or("", |it| it.as_str());
        let url = format!(
            "http://{authority}{path}?{}",
            Vec::from_iter(parameters).join("&")
        );
        Self::parse(url.trim_end_matches('?'))
    }

    /// An address copied from a browser may ask for a picture or for text, which is passed over.
    pub fn fetch(&self, seconds: Option<u64>) -> Result<Symbolized> {
        let window = seconds.map(|seconds| format!("seconds={seconds}"));
        let is_replaced = |pair: &str| {
            let name = pair.split('=').next().unwrap_or(pair);
            matches!(name, "format" | "debug") || name == "seconds" && seconds.is_some()
        };
        let url = self.with(
            self.0.path(),
            self.parameters()
                .filter(|it| !is_replaced(it))
                .chain(window.as_deref()),
        )?;
        let seconds = url
            .parameters()
            .find_map(|pair| pair.strip_prefix("seconds=")?.parse().ok());
        let _progress = Progress::start(self.name(), seconds);
        url.get(Duration::from_secs(seconds.map_or(0, u32::into)))
    }

    fn get(&self, window: Duration) -> Result<Symbolized> {
        let mut config = Agent::config_builder()
            .http_status_as_error(false)
            .timeout_connect(Some(CONNECTING))
            .timeout_global(Some(window + ANSWERING));
        let host = self.0.host().unwrap_or_default();
        if matches!(host, "localhost" | "[::1]") || host.starts_with("127.") {
            config = config.proxy(None);
        }
        let response = Agent::from(config.build())
            .get(&self.0)
            .call()
            .map_err(ureq::Error::into_io)?;
        let (head, body) = response.into_parts();
        let is_page = body.mime_type() == Some("text/html");
        if !head.status.is_success() {
            let mut text = Vec::new();
            _ = body
                .into_reader()
                .take(if is_page { 0 } else { 200 })
                .read_to_end(&mut text);
            let text = String::from_utf8_lossy(&text);
            let reason = text.lines().next().map(|line| format!(": {line}"));
            bail!(
                "the server answered {}{}",
                head.status,
                reason.unwrap_or_default()
            );
        } else if is_page {
            bail!("the server answered with a web page, not a profile");
        }
        Ok(Symbolized::read_pprof(body.into_reader())?)
    }
}

/// Without a password.
impl std::fmt::Display for Url {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let authority = self.0.authority().map_or("", |it| it.as_str());
        write!(
            f,
            "http://{}{}",
            authority.rsplit('@').next().unwrap_or_default(),
            self.0.path()
        )
    }
}

/// Until it is dropped: a line that counts the seconds on a terminal, and one line in a log. A quick
/// answer or refusal has none.
struct Progress {
    done: mpsc::Sender<()>,
    thread: Option<thread::JoinHandle<()>>,
}

impl Progress {
    const TICK: Duration = Duration::from_millis(500);

    fn start(name: &str, seconds: Option<u32>) -> Self {
        let name = spanlock_report::printable(name);
        let (done, is_done) = mpsc::channel();
        let show = move || {
            let (began, is_terminal) = (Instant::now(), io::stderr().is_terminal());
            let mut line = String::new();
            while is_done.recv_timeout(Self::TICK) == Err(RecvTimeoutError::Timeout) {
                if is_terminal {
                    let whole = seconds
                        .map(|seconds| format!(" of {seconds}"))
                        .unwrap_or_default();
                    line = format!("collecting {name}: {}{whole} s", began.elapsed().as_secs());
                    _ = write!(io::stderr(), "\r{line}");
                } else if let Some(seconds) = seconds {
                    return output::say(format_args!("collecting {name} for {seconds} s"));
                }
            }
            if !line.is_empty() {
                _ = write!(io::stderr(), "\r{}\r", " ".repeat(line.len()));
            }
        };
        Self {
            done,
            thread: thread::Builder::new().spawn(show).ok(),
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        _ = self.done.send(());
        _ = self.thread.take().map(thread::JoinHandle::join);
    }
}
