//! Names, files and lines for addresses.

#[cfg(native)]
mod binary;
#[cfg(native)]
mod debug_file;
#[cfg(native)]
mod elf;
#[cfg(native)]
mod maps;
mod names;
#[cfg(not(native))]
mod portable;
#[cfg(native)]
mod symbol_table;

#[cfg(native)]
pub(super) use binary::Binary;
#[cfg(native)]
pub(super) use elf::resolve;
#[cfg(native)]
pub(super) use maps::code;
pub(super) use names::{Function, Line, Mapping, Naming, Symbols, demangle};
#[cfg(not(native))]
pub(super) use portable::resolve;
