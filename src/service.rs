//! The live view and the routes, with the async locks joined to them.

#[cfg(feature = "http")]
pub use spanlock_service::Server;
pub use spanlock_service::{LiveLocks, Threads};

const ASYNC_LOCKS: spanlock_service::AsyncLocks = cfg_select! {
    feature = "tokio" => crate::tokio::waited_locks,
    _ => Vec::new,
};

/// Looks at every spanlock lock that a thread or task is waiting for right now, and with the feature
/// `all-locks` at other libraries' too.
///
/// It takes none of the application's locks and needs no runtime, so a watchdog thread can
/// call it while the service is wedged.
///
/// ```
/// use std::time::Duration;
///
/// let locks = spanlock::live_locks();
/// if locks.has_deadlock() || locks.longest_wait() > Duration::from_secs(30) {
///     eprintln!("{locks}");
/// }
/// ```
#[must_use]
pub fn live_locks() -> LiveLocks {
    spanlock_service::live_locks(ASYNC_LOCKS)
}

/// Looks at every thread of the process: its name, its state and its stack.
///
/// A sleeping thread is read from `/proc`, and notices nothing. A running one takes its own stack
/// on one `SIGPROF`, and is given half a second for that. Where a stack cannot be had, the text says
/// why. It takes none of the application's locks. It needs Linux, on x86-64 or aarch64.
///
/// ```
/// eprintln!("{}", spanlock::threads());
/// ```
#[must_use]
pub fn threads() -> Threads {
    spanlock_service::threads()
}

/// Serves the profiles, the live view of locks and threads, and the memory figures over HTTP.
///
/// Open `/debug/` in a browser for an overview that links to the rest. The server has its own threads
/// and takes none of the application's locks, so it answers while the service is wedged.
///
/// There is no authentication, and the routes reveal the command line, source paths and
/// addresses in the process: listen on loopback, and list its names with
/// [`set_http_hosts`](crate::settings::set_http_hosts) so that no web page can reach it.
///
/// ```
/// let server = spanlock::serve("127.0.0.1:0")?;
/// println!("http://{}/debug/", server.local_addr());
/// # Ok::<(), std::io::Error>(())
/// ```
///
/// # Errors
///
/// If the address cannot be resolved or bound, or a thread cannot be started. A failure to
/// bind names the address and keeps its [`std::io::ErrorKind`].
#[cfg(feature = "http")]
pub fn serve(address: impl std::net::ToSocketAddrs) -> std::io::Result<Server> {
    spanlock_service::serve(address, ASYNC_LOCKS)
}

/// The routes of [`serve`], to mount behind a service's own authentication.
///
/// It has `/debug/`, `/debug/pprof/…`, `/debug/locks`, `/debug/threads`, `/debug/memory` and `/metrics`, and
/// its links are relative, so it may be merged or nested. Nest it if the service has a `/metrics` already.
///
/// The work is done on threads of the router's own: it uses neither the executor nor its
/// blocking pool. Requests still arrive through the executor, so prefer `serve` for a view
/// that answers while the executor is stuck.
///
/// ```
/// let app: axum::Router = axum::Router::new().nest("/admin", spanlock::axum_router());
/// ```
#[cfg(feature = "axum")]
pub fn axum_router<S: Clone + Send + Sync + 'static>() -> axum::Router<S> {
    spanlock_service::axum_router(ASYNC_LOCKS)
}
