//! The value of `SPANLOCK_HTTP`: an address, and whose it is.
//!
//! The process that serves adds `,owner=PID.START` to the value. Both numbers outlast `exec`, so the program
//! that a wrapper becomes serves in its turn, and no other process that inherits the value does. One
//! that is given a value of its own finds no owner in it.

use std::ffi::{CStr, CString, c_char};
use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};

use spanlock_base::proc;
use spanlock_base::settings::{self, HTTP};

const OWNER: &str = ",owner=";

/// Whether the variable is set, and no other process has claimed it.
pub fn is_for_this_process() -> bool {
    address().is_some()
}

/// The address as it was typed, if it is for this process.
pub fn address() -> Option<String> {
    let value = settings::variable(HTTP)?;
    let value = value.to_string_lossy();
    match value.split_once(OWNER) {
        Some((address, owner)) => is_this_process(owner).then(|| address.to_owned()),
        None => Some(value.into_owned()),
    }
}

/// Process ids come round again, and each namespace has its own. Without `/proc` they have to do.
fn is_this_process(owner: &str) -> bool {
    let (id, start) = owner.split_once('.').unwrap_or((owner, ""));
    id.parse() == Ok(std::process::id())
        && (start.is_empty() || proc::start_time().is_none_or(|own| own == start))
}

/// Reads `HOST:PORT`, `:PORT`, `PORT`, or a URL that has one of them. Without a host it is loopback.
pub fn resolve(text: &str) -> io::Result<Vec<SocketAddr>> {
    let authority = match text.split_once("://") {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => {
            rest.split('/').next().unwrap_or(rest)
        }
        _ => text,
    };
    let (host, port) = authority.rsplit_once(':').unwrap_or(("", authority));
    let bracketed = (host.strip_prefix('[')).and_then(|host| host.strip_suffix(']'));
    // A bare 1 is meant as "on", and `::1` has no port.
    let is_address = text != "1" && (bracketed.is_some() || !host.contains(':'));
    let port: u16 = (port.trim().parse().ok().filter(|_| is_address))
        .ok_or_else(|| io::Error::other("it is not an address such as 127.0.0.1:6060"))?;
    let host = bracketed.unwrap_or(host).trim();
    // The resolver would load libraries into the program, and may answer with `::1` alone.
    if host.is_empty() || host.eq_ignore_ascii_case("localhost") {
        return Ok(vec![(Ipv4Addr::LOCALHOST, port).into()]);
    }
    match (host, port).to_socket_addrs() {
        Ok(addresses) => Ok(addresses.collect()),
        Err(error) => Err(io::Error::other(format!("cannot resolve {host}: {error}"))),
    }
}

/// Rewrites the variable for the programs to come: as this process's, with the port that it got, or as
/// `off` after a failure that they need not report again.
///
/// The entry is replaced where it is. `setenv` may be the program's own, as in bash, and would move the
/// array, which Go's runtime and some `main`s look for on the stack.
pub fn pass_on(served: Option<&SocketAddr>) {
    unsafe extern "C" {
        static mut environ: *mut *mut c_char;
    }
    let value = served.map_or("off".to_owned(), |address| {
        let (id, start) = (std::process::id(), proc::start_time().unwrap_or_default());
        format!("{address}{OWNER}{id}.{start}")
    });
    let name = format!("{HTTP}=");
    let Ok(new) = CString::new(format!("{name}{value}")).map(CString::into_raw) else {
        return;
    };
    // SAFETY: the variable was found, so there is an array of C strings that ends with a null pointer.
    // Nobody else changes it before `main`, and a reader finds either string, neither of which is freed.
    unsafe {
        let mut entry = environ;
        while !(*entry).is_null() {
            if CStr::from_ptr(*entry)
                .to_bytes()
                .starts_with(name.as_bytes())
            {
                *entry = new;
            }
            entry = entry.add(1);
        }
    }
}
