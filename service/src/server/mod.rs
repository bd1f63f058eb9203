//! The front end with a socket and a thread of its own.

mod connection;
mod event_loop;
mod wire;

use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::{fmt, io, mem, process};

use spanlock_base::thread::Thread;
use spanlock_profiler::export::unrecorded;

use crate::live::AsyncLocks;
use crate::routes::Routes;
use crate::workers::{self, Workers};
use event_loop::{EventLoop, Mailbox, Message};

/// The work of `spanlock::serve`.
pub fn serve(address: impl ToSocketAddrs, async_locks: AsyncLocks) -> io::Result<Server> {
    unrecorded(|| {
        let listener = bind(address)?;
        let address = listener.local_addr()?;
        Server::start(listener, address, async_locks)
            .map_err(|error| explain(format_args!("cannot serve on {address}"), &error))
    })
}

/// Binds the first of the addresses that can be bound.
fn bind(address: impl ToSocketAddrs) -> io::Result<TcpListener> {
    let addresses = address.to_socket_addrs().map_err(|error| {
        explain(
            format_args!("cannot resolve the host:port to listen on"),
            &error,
        )
    })?;
    let mut failure = io::Error::new(io::ErrorKind::InvalidInput, "no address to listen on");
    for address in addresses {
        match TcpListener::bind(address) {
            Ok(listener) => return Ok(listener),
            Err(error) => failure = explain(format_args!("cannot listen on {address}"), &error),
        }
        // Going on to `localhost`'s other address would leave clients talking to whichever
        // of the two processes they try first.
        if failure.kind() == io::ErrorKind::AddrInUse {
            break;
        }
    }
    Err(failure)
}

fn explain(what: fmt::Arguments<'_>, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("spanlock {what}: {error}"))
}

/// The running server that `serve` returns.
///
/// Dropping it cancels the requests in progress and frees the port before it returns. To
/// serve until the process ends, pass it to [`std::mem::forget`].
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    address: SocketAddr,
    mailbox: Mailbox,
    thread: Option<Thread>,
    /// The process that has the thread. A forked child does not.
    process: u32,
}

impl Server {
    fn start(
        listener: TcpListener,
        address: SocketAddr,
        async_locks: AsyncLocks,
    ) -> io::Result<Self> {
        let workers = Workers::started()?;
        let (event_loop, mailbox) = EventLoop::new(
            listener,
            Routes {
                workers,
                async_locks,
            },
        )?;
        Ok(Self {
            address,
            mailbox,
            thread: Some(workers::spawn(c"spanlock-http", || event_loop.run())?),
            process: process::id(),
        })
    }

    /// The address it listens on, with the port that the system chose if you asked for port 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("local_addr", &self.address)
            .finish_non_exhaustive()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let thread = self.thread.take();
        if self.process != process::id() {
            mem::forget(thread);
            return;
        }
        unrecorded(|| self.mailbox.send(Message::Stop));
        thread.into_iter().for_each(Thread::join);
    }
}
