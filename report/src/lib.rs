//! Tables, differences, flame graphs and pages, for the server and the command alike. This crate is
//! internal: depend on `spanlock`.
//!
//! # Words
//!
//! - A [`Profile`] is one sample type of one or more pprof files, or of this process.
//! - A **frame** is a function and a line in it. A **location** is the frames at one address, of which
//!   there are several where calls were inlined.
//! - A function's **flat** value is that of the stacks whose leaf it is, and its **cumulative** value that
//!   of all the stacks that it is on.
//! - Its [`Role`] says whose code it is. **Plumbing** is the runtime's, and is folded away for people.
//!
//! `rank` adds a profile up by function or by lock, and `diff` compares two. `views` puts the results in
//! a `table`, which prints as text or as HTML. `flame` draws a profile, and `page` is what goes around.
//!
//! Every name comes from outside. It reaches markup only through [`escape`] or [`attribute`], and a terminal
//! only through [`printable`]. Nothing here logs, since the application's logger may be behind the lock that is stuck.

#![forbid(unsafe_code)]

mod diff;
#[cfg(test)]
mod example;
mod flame;
pub mod page;
mod profile;
pub mod rank;
mod role;
mod table;
mod text;
pub mod views;

pub use diff::{Change, diff};
pub use flame::{FlameGraph, SCRIPT};
pub use profile::{Filter, Profile, Source};
pub use role::Role;
pub use table::{Links, Table};
pub use text::{Unit, attribute, escape, printable};
