//! The one thread that does all of the server's input and output.
//!
//! It never blocks on a client, so a slow one costs a descriptor and a buffer until its
//! deadline, and no thread. With no connection open it sleeps for good.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token, Waker};

use super::connection::{Connection, Progress};
use crate::message::Response;
use crate::routes::Routes;
use crate::{hosts, limits};

const LISTENER: Token = Token(0);
const MAILBOX: Token = Token(1);

/// Room beyond the connection limit for those that have their answer and wait for the client
/// to close. When it is full the oldest is closed, which may reset it.
const LINGERING: usize = 16;

/// How soon to try again when the system refuses a call, as it does when out of descriptors.
const RETRY: Duration = Duration::from_millis(100);

pub(super) enum Message {
    Reply(Token, Response),
    Stop,
}

/// How other threads reach the loop.
#[derive(Clone)]
pub(super) struct Mailbox {
    sender: mpsc::Sender<Message>,
    waker: Arc<Waker>,
}

impl Mailbox {
    /// Does nothing once the loop has stopped.
    pub fn send(&self, message: Message) {
        if self.sender.send(message).is_ok() {
            let _ = self.waker.wake();
        }
    }
}

pub(super) struct EventLoop {
    poll: Poll,
    listener: TcpListener,
    /// When to accept without being told to: readiness is reported only as it changes.
    accept_at: Option<Instant>,
    connections: HashMap<Token, Connection<TcpStream>>,
    /// Tokens are not reused, so a late reply cannot reach another client.
    last_token: Token,
    routes: Routes,
    mailbox: Mailbox,
    messages: mpsc::Receiver<Message>,
}

impl EventLoop {
    pub fn new(listener: std::net::TcpListener, routes: Routes) -> io::Result<(Self, Mailbox)> {
        listener.set_nonblocking(true)?;
        let mut listener = TcpListener::from_std(listener);
        let poll = Poll::new()?;
        poll.registry()
            .register(&mut listener, LISTENER, Interest::READABLE)?;
        let (sender, messages) = mpsc::channel();
        let waker = Arc::new(Waker::new(poll.registry(), MAILBOX)?);
        let mailbox = Mailbox { sender, waker };
        let event_loop = Self {
            poll,
            listener,
            accept_at: None,
            connections: HashMap::new(),
            last_token: MAILBOX,
            routes,
            mailbox: mailbox.clone(),
            messages,
        };
        Ok((event_loop, mailbox))
    }

    pub fn run(mut self) {
        let mut events = Events::with_capacity(limits::CONNECTIONS);
        loop {
            let deadlines = self.connections.values().filter_map(Connection::deadline);
            let timeout = deadlines
                .chain(self.accept_at)
                .min()
                .map(|deadline| deadline.saturating_duration_since(Instant::now()));
            if let Err(error) = self.poll.poll(&mut events, timeout)
                && error.kind() != ErrorKind::Interrupted
            {
                std::thread::sleep(RETRY);
            }

            let now = Instant::now();
            while let Ok(message) = self.messages.try_recv() {
                let Message::Reply(token, response) = message else {
                    return;
                };
                if let Some(connection) = self.connections.get_mut(&token) {
                    connection.respond(response, now);
                    self.advance(token, now);
                }
            }
            let overdue = self
                .connections
                .iter()
                .filter(|(_, connection)| connection.deadline().is_some_and(|due| due <= now))
                .map(|(token, _)| *token);
            let tokens: Vec<Token> = overdue.chain(events.iter().map(|e| e.token())).collect();
            for &token in &tokens {
                self.advance(token, now);
            }
            // Last, so that the places freed above can be used.
            if tokens.contains(&LISTENER) || self.accept_at.is_some_and(|due| due <= now) {
                self.accept(now);
            }
        }
    }

    /// Takes a bounded number, so that a flood cannot starve the open connections.
    fn accept(&mut self, now: Instant) {
        self.accept_at = Some(now);
        for _ in 0..limits::CONNECTIONS {
            match self.listener.accept() {
                Ok((stream, _)) => self.admit(stream, now),
                Err(error) if error.kind() == ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    let drained = error.kind() == ErrorKind::WouldBlock;
                    self.accept_at = (!drained).then(|| now + RETRY);
                    return;
                }
            }
        }
    }

    fn admit(&mut self, mut stream: TcpStream, now: Instant) {
        self.last_token.0 = self.last_token.0.wrapping_add(1).max(MAILBOX.0 + 1);
        let token = self.last_token;
        let interest = Interest::READABLE | Interest::WRITABLE;
        if (self.poll.registry().register(&mut stream, token, interest)).is_err() {
            return;
        }
        let mut connection = Connection::new(stream, now);
        let serving = self.connections.values().filter(|c| !c.is_answered());
        let crowded = self.connections.len() >= limits::CONNECTIONS + LINGERING;
        if serving.count() >= limits::CONNECTIONS {
            let limit = limits::CONNECTIONS;
            let refusal = format!("too many connections: the limit is {limit}");
            connection.respond(Response::busy(refusal), now);
        }
        if crowded {
            self.close_oldest_answered();
        }
        self.connections.insert(token, connection);
        self.advance(token, now);
    }

    fn close_oldest_answered(&mut self) {
        let answered = self.connections.iter().filter(|(_, c)| c.is_answered());
        if let Some(token) = answered.map(|(token, _)| *token).min() {
            self.close(token);
        }
    }

    fn advance(&mut self, token: Token, now: Instant) {
        let Some(connection) = self.connections.get_mut(&token) else {
            return;
        };
        let progress = connection.advance(now, |request| {
            if request.path == "/" {
                hosts::admit(request)?;
                return Err(Response::redirect("debug/pprof/"));
            }
            let mailbox = self.mailbox.clone();
            self.routes.start(request, move |response| {
                mailbox.send(Message::Reply(token, response));
            })
        });
        if progress == Progress::Finished {
            self.close(token);
        }
    }

    fn close(&mut self, token: Token) {
        if let Some(connection) = self.connections.remove(&token) {
            // Closing is not enough while a forked child has a copy of the descriptor.
            let _ = self
                .poll
                .registry()
                .deregister(&mut connection.into_socket());
        }
    }
}
