//! An HTTP client that sends exactly what a test tells it to.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};

use crate::decode::Decoded;
use crate::support::PATIENCE;

pub fn start() -> (spanlock::Server, Client) {
    let server = spanlock::serve("127.0.0.1:0").unwrap();
    let client = Client(server.local_addr());
    (server, client)
}

#[derive(Clone, Copy)]
pub struct Client(pub SocketAddr);

impl Client {
    pub fn send(self, bytes: impl AsRef<[u8]>) -> TcpStream {
        let mut stream = TcpStream::connect(self.0).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        stream.write_all(bytes.as_ref()).unwrap();
        stream
    }

    /// `headers` is whole lines.
    pub fn begin(self, method: &str, target: &str, headers: &str, body: &str) -> TcpStream {
        self.send(format!(
            "{method} {target} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\
             Content-Length: {}\r\n{headers}\r\n{body}",
            body.len()
        ))
    }

    pub fn request(self, method: &str, target: &str, body: &str) -> Reply {
        Reply::read(self.begin(method, target, "", body))
    }

    pub fn get(self, target: &str) -> Reply {
        self.request("GET", target, "")
    }

    pub fn browse(self, target: &str) -> Reply {
        Reply::read(self.begin("GET", target, "Accept: text/html,*/*;q=0.8\r\n", ""))
    }

    /// The pages that `target` links to, as a browser would resolve them.
    pub fn links(self, target: &str) -> Vec<String> {
        let html = self.browse(target).text();
        let resolve = |rest: &str| {
            let mut path: Vec<&str> = target.split('/').collect();
            path.pop();
            for segment in rest.split('"').next().unwrap().split('/') {
                match segment {
                    ".." => drop(path.pop()),
                    _ => path.push(segment),
                }
            }
            path.join("/").replace("&amp;", "&")
        };
        html.split("href=\"").skip(1).map(resolve).collect()
    }
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    head: String,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn read(mut stream: TcpStream) -> Self {
        let mut bytes = Vec::new();
        stream.read_to_end(&mut bytes).unwrap();
        let end = bytes.windows(4).position(|window| window == b"\r\n\r\n");
        let body = bytes.split_off(end.expect("a whole response") + 4);
        let head = String::from_utf8(bytes).unwrap();
        let status = head.split(' ').nth(1).unwrap().parse().unwrap();
        Self { status, head, body }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        let mut headers = self.head.lines().filter_map(|line| line.split_once(": "));
        let (_, value) = headers.find(|(key, _)| key.eq_ignore_ascii_case(name))?;
        Some(value)
    }

    #[track_caller]
    pub fn text(&self) -> String {
        let text = String::from_utf8(self.body.clone()).unwrap();
        assert_eq!(self.status, 200, "{text}");
        text
    }

    #[track_caller]
    pub fn profile(&self) -> Decoded {
        assert_eq!(self.status, 200, "{}", String::from_utf8_lossy(&self.body));
        Decoded::from_gzip(&self.body)
    }

    /// Checks that this is an error in the form that the pprof client prints.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, mention: &str) {
        let text = String::from_utf8_lossy(&self.body);
        assert_eq!(self.status, status, "{text}");
        assert!(text.contains(mention), "{text}");
        assert_eq!(text.lines().count(), 1, "{text}");
        assert_eq!(self.header("X-Go-Pprof"), Some("1"));
        assert_eq!(
            self.header("Content-Type"),
            Some("text/plain; charset=utf-8")
        );
    }
}
