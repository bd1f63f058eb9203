//! The settings whose values are text. Unlike the others, they allocate if they are set.

use std::ffi::OsString;
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::parse;
use crate::{process, stderr};

/// The variable that names where the profiles are written at exit.
pub const PROFILE_DIR: &str = "SPANLOCK_PROFILE_DIR";
/// The variable that names where the preload serves the routes. A linked program leaves it alone.
pub const HTTP: &str = "SPANLOCK_HTTP";
/// The variable that lists the names under which the routes answer.
pub const HTTP_HOSTS: &str = "SPANLOCK_HTTP_HOSTS";

pub(super) const NAMES: [&str; 3] = [PROFILE_DIR, HTTP, HTTP_HOSTS];

/// Null, or a box that is never freed. A lock could be left held by a fork.
static HOSTS: AtomicPtr<Vec<String>> = AtomicPtr::new(null_mut());

/// The value without its quotes. `None` if the variable is unset, empty or off.
pub fn variable(name: &str) -> Option<OsString> {
    let value = std::env::var_os(name)?;
    let Some(text) = value.to_str().map(parse::unquoted) else {
        return Some(value);
    };
    (!text.is_empty() && !parse::is_off(text)).then(|| text.into())
}

/// The value of [`PROFILE_DIR`].
pub fn profile_dir_from_environment() -> Option<PathBuf> {
    let directory = variable(PROFILE_DIR)?;
    if process::is_privileged() {
        stderr::warn(&[
            PROFILE_DIR.as_bytes(),
            b" is ignored in a privileged program",
        ]);
        return None;
    }
    Some(directory.into())
}

pub(crate) fn read_http_hosts() {
    if let Some(list) = variable(HTTP_HOSTS) {
        let list = list.to_string_lossy();
        set_http_hosts(Some(&Vec::from_iter(parse::items(&list))));
    }
}

/// The names under which the routes answer, if they are limited.
pub fn http_hosts() -> Option<&'static [String]> {
    // SAFETY: it is null, or a box that is never freed. Acquire: pairs with the store in the setter.
    unsafe { HOSTS.load(Acquire).as_ref() }.map(Vec::as_slice)
}

/// Sets the `Host` names under which the HTTP routes answer (`SPANLOCK_HTTP_HOSTS`). `None`, the default,
/// answers any name.
///
/// Listing them keeps a web page from reading the routes through a name of its own that it points at your
/// machine. Ports are ignored. `*.example.com` stands for every name below that one, and `addresses` for
/// every IP address. Each call keeps its copy of the list for good.
pub fn set_http_hosts(hosts: Option<&[&str]>) {
    let copy = |hosts: &[&str]| Box::new(hosts.iter().map(ToString::to_string).collect());
    HOSTS.store(hosts.map(copy).map_or(null_mut(), Box::into_raw), Release);
}
