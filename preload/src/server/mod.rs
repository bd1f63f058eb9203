//! Serves the routes at `SPANLOCK_HTTP`, in a program that knows nothing of them.
//!
//! | The program may | So |
//! |---|---|
//! | Start other programs, or become one | [`variable`] says which process the address is for |
//! | Fork, or close and reuse any descriptor | Our threads have [`descriptors`] of their own |
//! | Give up root and keep capabilities | [`privileges`] stops the server first |
//! | End by the return of its last thread | [`ending`] ends the process then |
//!
//! One thread, the *host*, leaves the program's descriptors and then starts the server, whose threads
//! share the host's. No other thread may touch the `Server`: its numbers mean other files there.

mod ending;
mod privileges;
mod variable;

use std::io;
use std::net::SocketAddr;
use std::sync::OnceLock;

use spanlock_base::settings::{self, HTTP};
use spanlock_base::thread::{self, Options};
use spanlock_base::{descriptors, process, stderr};
use spanlock_profiler::export::unrecorded;

pub use variable::is_for_this_process as is_wanted;

/// The server's threads inherit the host's signal mask, and must not take even the program's `SIGPROF`. Exit
/// handlers may run on such a stack.
const THREAD: Options = Options {
    stack: 2 << 20,
    profiled: false,
};

/// Starts the server if it is wanted. False if that failed, which has then been reported.
///
/// Call it on the main thread, before `main` and after the settings have been read.
pub fn start() -> bool {
    let Some(text) = variable::address() else {
        return true;
    };
    unrecorded(|| {
        let served = serve(&text).inspect_err(|error| {
            // The service's errors start with our name, as the line does.
            let cause = error.to_string();
            let cause = cause.trim_start_matches("spanlock ");
            let parts = [HTTP, "=", &text, " is ignored: ", cause];
            stderr::warn(&parts.map(str::as_bytes));
        });
        variable::pass_on(served.as_ref().ok());
        served.is_ok()
    })
}

fn serve(text: &str) -> io::Result<SocketAddr> {
    static LISTENING: OnceLock<Result<SocketAddr, String>> = OnceLock::new();
    if process::is_privileged() {
        return Err(io::Error::other("the program is privileged"));
    }
    // Not on the host, since the resolver may keep a descriptor for the program's next call.
    let addresses = variable::resolve(text)?;
    let any_port = addresses.iter().any(|address| address.port() == 0);
    if settings::http_hosts().is_none() {
        settings::set_http_hosts(Some(&["addresses", "localhost"]));
    }
    let host = move || {
        thread::set_name(c"spanlock-host");
        let server =
            descriptors::leave().and_then(|()| spanlock_service::serve(&*addresses, Vec::new));
        let outcome = server.as_ref().map(|server| server.local_addr());
        _ = LISTENING.set(outcome.map_err(ToString::to_string));
        if server.is_ok() {
            ending::wait();
        }
    };
    let host = thread::spawn(THREAD, || unrecorded(host))
        .map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))?;
    let address = match LISTENING.wait() {
        Ok(address) => *address,
        Err(cause) => {
            host.join();
            return Err(io::Error::other(cause.as_str()));
        }
    };
    ending::watch_main_thread(host, THREAD);
    privileges::note_serving();
    if any_port {
        stderr::warn(&[format!("serving http://{address}/debug/pprof/").as_bytes()]);
    }
    Ok(address)
}
