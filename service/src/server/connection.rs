//! One connection: one request and one response, each against a deadline.
//!
//! The socket and the time are parameters, so the deadlines are tested without waiting.

use std::io::{self, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::time::{Duration, Instant};

use super::wire::{self, Parsed};
use crate::limits;
use crate::message::{Request, Response, Status};
use crate::workers::Ticket;

/// How long a client has to close after its response. Closing first, with input unread,
/// resets the connection and may destroy the response on its way.
const LINGER_TIME: Duration = Duration::from_secs(2);

/// Input beyond the request that is read and dropped. It bounds the time that a client which
/// never stops sending takes from the others.
const DISCARD_BYTES: usize = 8 * limits::BODY_BYTES;

const READ_BYTES: usize = 16 << 10;

/// A socket that never blocks.
pub(super) trait Socket: Read + Write {
    fn finish_writing(&mut self) -> io::Result<()>;
}

impl Socket for mio::net::TcpStream {
    fn finish_writing(&mut self) -> io::Result<()> {
        self.shutdown(Shutdown::Write)
    }
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Progress {
    /// For the socket, a worker, or the deadline.
    Waiting,
    Finished,
}

enum State {
    Receiving {
        input: Vec<u8>,
        /// The client has been asked for its body.
        continued: bool,
        deadline: Instant,
    },
    /// The ticket is dropped when the client stops sending. As that may be a half-close,
    /// whatever the worker then replies is still sent.
    Working {
        ticket: Option<Ticket>,
    },
    Sending {
        output: Vec<u8>,
        sent: usize,
        began: Instant,
        moved: Instant,
    },
    Lingering {
        deadline: Instant,
    },
}

pub(super) struct Connection<S> {
    socket: S,
    state: State,
    head_only: bool,
    discarded: usize,
}

impl<S: Socket> Connection<S> {
    pub fn new(socket: S, now: Instant) -> Self {
        Self {
            socket,
            state: State::Receiving {
                input: Vec::new(),
                continued: false,
                deadline: now + limits::RECEIVE_TIME,
            },
            head_only: false,
            discarded: 0,
        }
    }

    pub fn into_socket(self) -> S {
        self.socket
    }

    /// When [`Self::advance`] is due even if the socket has nothing to report.
    pub fn deadline(&self) -> Option<Instant> {
        match self.state {
            State::Receiving { deadline, .. } | State::Lingering { deadline } => Some(deadline),
            State::Working { .. } => None,
            State::Sending { began, moved, .. } => {
                Some((began + limits::SEND_TIME).min(moved + limits::STALL_TIME))
            }
        }
    }

    /// Whether the kernel has the whole response.
    pub fn is_answered(&self) -> bool {
        matches!(self.state, State::Lingering { .. })
    }

    pub fn respond(&mut self, response: Response, now: Instant) {
        self.state = State::Sending {
            output: wire::encode(&response, self.head_only),
            sent: 0,
            began: now,
            moved: now,
        };
    }

    /// Does all that can be done without blocking. `start` is given the request once it is whole.
    pub fn advance(
        &mut self,
        now: Instant,
        start: impl Fn(&Request<'_>) -> Result<Ticket, Response>,
    ) -> Progress {
        loop {
            match self.step(now, &start) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Progress::Finished,
                Err(_) if self.deadline().is_none_or(|due| now < due) => return Progress::Waiting,
                Err(_) if matches!(self.state, State::Receiving { .. }) => {
                    let late = format!("the request took over {:?}", limits::RECEIVE_TIME);
                    self.respond(Response::error(Status::REQUEST_TIMEOUT, late), now);
                }
                Err(_) => return Progress::Finished,
            }
        }
    }

    /// Makes one call on the socket. `WouldBlock` means wait, and other errors mean close.
    fn step(
        &mut self,
        now: Instant,
        start: &impl Fn(&Request<'_>) -> Result<Ticket, Response>,
    ) -> io::Result<()> {
        let mut buffer = [0; READ_BYTES];
        match &mut self.state {
            State::Receiving {
                input, continued, ..
            } => {
                let count = self.socket.read(&mut buffer)?;
                if count == 0 {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                input.extend_from_slice(&buffer[..count]);
                self.head_only = input.starts_with(b"HEAD ");
                match wire::parse(input) {
                    Ok(Parsed::AwaitingContinue) if !*continued => {
                        *continued = true;
                        // Nothing has been sent yet, so the socket has room.
                        self.socket
                            .write_all(wire::CONTINUE)
                            .map_err(io::Error::other)?;
                    }
                    Ok(Parsed::Partial | Parsed::AwaitingContinue) => {}
                    Ok(Parsed::Whole(request)) => match start(&request) {
                        Ok(ticket) => {
                            self.state = State::Working {
                                ticket: Some(ticket),
                            }
                        }
                        Err(refusal) => self.respond(refusal, now),
                    },
                    Err(refusal) => self.respond(refusal, now),
                }
            }
            State::Working { ticket } => {
                let count = self.socket.read(&mut buffer)?;
                if count == 0 {
                    *ticket = None;
                    return Err(ErrorKind::WouldBlock.into());
                }
                self.discarded += count;
            }
            State::Sending {
                output,
                sent,
                moved,
                ..
            } => {
                match self.socket.write(&output[*sent..])? {
                    0 => return Err(ErrorKind::WriteZero.into()),
                    count => *sent += count,
                }
                *moved = now;
                if *sent == output.len() {
                    self.socket.finish_writing()?;
                    self.state = State::Lingering {
                        deadline: now + LINGER_TIME,
                    };
                }
            }
            State::Lingering { .. } => match self.socket.read(&mut buffer)? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                count => self.discarded += count,
            },
        }
        if self.discarded > DISCARD_BYTES {
            return Err(ErrorKind::InvalidData.into());
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use super::*;
    use crate::message::PLAIN_TEXT;

    const SECOND: Duration = Duration::from_secs(1);
    const REQUEST: &[u8] = b"GET /metrics HTTP/1.1\r\n\r\n";

    /// A client that has sent `input` and takes `window` more bytes.
    #[derive(Default)]
    struct Peer {
        input: VecDeque<u8>,
        endless: bool,
        window: usize,
        output: Vec<u8>,
    }

    impl Read for Peer {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            match self.input.read(buffer)? {
                0 if self.endless => Ok(buffer.len()),
                0 => Err(ErrorKind::WouldBlock.into()),
                count => Ok(count),
            }
        }
    }

    impl Write for Peer {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = bytes.len().min(self.window);
            if count == 0 {
                return Err(ErrorKind::WouldBlock.into());
            }
            self.window -= count;
            self.output.write(&bytes[..count])
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    impl Socket for Peer {
        fn finish_writing(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    /// Lets the client act once a second. Returns when it was cut off, and what it received.
    fn run(mut act: impl FnMut(&mut Peer)) -> (Duration, String) {
        let began = Instant::now();
        let mut connection = Connection::new(Peer::default(), began);
        let answer = |_: &Request<'_>| Err(Response::ok(PLAIN_TEXT, "x".repeat(1000)));
        let lasted = (0..1000).map(|n| n * SECOND).find(|&elapsed| {
            act(&mut connection.socket);
            connection.advance(began + elapsed, answer) == Progress::Finished
        });
        let output = String::from_utf8(connection.socket.output).unwrap();
        (lasted.expect("the connection never ended"), output)
    }

    #[test]
    fn a_trickled_request_does_not_move_its_deadline() {
        let mut bytes = REQUEST.iter();
        let (lasted, output) = run(|peer| {
            peer.window = usize::MAX;
            peer.input.extend(bytes.next());
        });
        assert!(output.starts_with("HTTP/1.1 408 "), "{output}");
        assert_eq!(lasted, limits::RECEIVE_TIME + LINGER_TIME);
    }

    #[test]
    fn only_a_client_that_can_use_the_body_is_asked_for_it_and_only_once() {
        for (version, length, expected) in [
            ("1.1", 2, "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 "),
            ("1.0", 2, "HTTP/1.1 200 "),
            ("1.1", limits::BODY_BYTES + 1, "HTTP/1.1 413 "),
        ] {
            let head = format!(
                "POST / HTTP/{version}\r\nExpect: 100-Continue\r\nContent-Length: {length}\r\n\r\n"
            );
            let mut pieces = [&head, "a", "b"].into_iter();
            let (_, output) = run(|peer| {
                peer.window = usize::MAX;
                peer.input.extend(pieces.next().unwrap_or_default().bytes());
            });
            assert!(output.starts_with(expected), "{output}");
        }
    }

    #[test]
    fn a_client_that_reads_nothing_is_cut_off() {
        let (lasted, _) = run(|peer| peer.input.extend(REQUEST));
        assert_eq!(lasted, limits::STALL_TIME);
    }

    #[test]
    fn a_client_that_reads_a_byte_at_a_time_is_cut_off() {
        let (lasted, _) = run(|peer| {
            peer.input.extend(REQUEST);
            peer.window = 1;
        });
        assert_eq!(lasted, limits::SEND_TIME);
    }

    #[test]
    fn a_slow_but_steady_client_gets_everything() {
        let (lasted, output) = run(|peer| {
            peer.input.extend(REQUEST);
            peer.window = 50;
        });
        assert!(lasted > limits::STALL_TIME);
        assert!(output.ends_with(&"x".repeat(1000)));
    }

    #[test]
    fn a_client_that_never_stops_sending_does_not_keep_the_thread() {
        let (lasted, output) = run(|peer| {
            peer.input.extend(REQUEST);
            peer.endless = true;
            peer.window = usize::MAX;
        });
        assert!(output.starts_with("HTTP/1.1 200 "), "{output}");
        assert_eq!(lasted, Duration::ZERO);
    }
}
