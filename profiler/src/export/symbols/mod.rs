//! Names, files and lines for addresses.

#[cfg(native)]
mod elf;
#[cfg(not(native))]
mod portable;
#[cfg(native)]
mod regions;

use std::collections::HashMap;
use std::sync::Arc;

#[cfg(native)]
pub(super) use elf::resolve;
#[cfg(not(native))]
pub(super) use portable::resolve;

use super::origin::{Origin, RUST_ALLOCATOR};

/// The cache of names starts again at this size. Only CPU profiles get near it.
const MOST_CACHED_ADDRESSES: usize = 200_000;

#[derive(PartialEq, Eq, Hash)]
pub(super) struct Function {
    pub(super) name: String,
    /// As the linker knows it.
    pub(super) system_name: String,
    pub(super) file: Option<String>,
}

/// One frame at an address, which has several where calls were inlined.
pub(super) struct Line {
    pub(super) function: Arc<Function>,
    pub(super) line: Option<u32>,
    pub(super) origin: Origin,
}

/// Innermost first. Empty if the address has no name.
pub(super) type Lines = Arc<[Line]>;

/// How well a file can name its addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(native), allow(dead_code))]
pub(super) enum Naming {
    Full,
    /// Only exported functions have names.
    Stripped,
    Unreadable,
}

/// The code of one file, as the process has it mapped.
#[derive(Clone)]
pub(super) struct Mapping {
    pub(super) start: u64,
    pub(super) limit: u64,
    pub(super) file_offset: u64,
    /// What the loader added to the file's addresses.
    pub(super) bias: u64,
    pub(super) path: String,
    /// In hexadecimal; empty if the linker wrote none.
    pub(super) build_id: String,
    pub(super) naming: Naming,
}

/// The answer for a set of addresses.
#[derive(Default)]
pub(super) struct Symbols {
    /// The executable's is first, whether it has any of the addresses or not.
    pub(super) mappings: Vec<Mapping>,
    /// For each address that is in a mapping, that mapping's index and the frames there.
    pub(super) places: HashMap<u64, (usize, Lines)>,
}

/// Makes lines, with one copy of each function.
#[derive(Default)]
struct LineMaker {
    /// The directory of spanlock's workspace, as the debug info spells it.
    checkout: Option<String>,
    known: HashMap<(String, Option<String>), (Arc<Function>, Origin)>,
}

impl LineMaker {
    fn line(
        &mut self,
        system_name: &str,
        file: Option<&str>,
        line: Option<u32>,
        inlined: bool,
    ) -> Line {
        let key = (system_name.to_owned(), file.map(str::to_owned));
        let (function, origin) = self
            .known
            .entry(key)
            .or_insert_with_key(|(system_name, file)| {
                let demangled = demangle(system_name);
                let origin = match (&demangled, file) {
                    // `#[global_allocator]` puts these in the user's own file.
                    (None, _) if RUST_ALLOCATOR.contains(&system_name.as_str()) => Origin::Ours,
                    (None, Some(file)) if inlined => {
                        Origin::of_file(file, self.checkout.as_deref())
                    }
                    _ => Origin::of_name(demangled.as_ref().unwrap_or(system_name)),
                };
                let name = demangled.unwrap_or_else(|| system_name.clone());
                (
                    Arc::new(Function {
                        name,
                        system_name: system_name.clone(),
                        file: file.clone(),
                    }),
                    origin,
                )
            });
        Line {
            function: Arc::clone(function),
            line: line.filter(|&line| line != 0),
            origin: *origin,
        }
    }
}

/// The readable form of a Rust or C++ symbol, without hashes or parameters.
fn demangle(symbol: &str) -> Option<String> {
    if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        return Some(format!("{rust:#}"));
    }
    // Without the prefix, a C function named `f` would be read as the type `float`.
    if !symbol.starts_with("_Z") {
        return None;
    }
    let options = cpp_demangle::DemangleOptions::new()
        .no_params()
        .no_return_type();
    let unversioned = symbol.split('@').next()?;
    cpp_demangle::Symbol::new(unversioned)
        .ok()?
        .demangle_with_options(&options)
        .ok()
}

#[cfg(test)]
mod tests {
    use super::demangle;

    #[test]
    fn rust_and_cpp_names_are_demangled_and_c_names_are_left() {
        for (symbol, expected) in [
            ("_ZN3app3run17h0123456789abcdefE.llvm.42", Some("app::run")),
            ("_RNvCs1234_3app3run", Some("app::run")),
            ("_ZN4shop4CartIiE3addEi", Some("shop::Cart<int>::add")),
            ("_Z4makeIiEPT_v", Some("make<int>")),
            ("_Znwm@@GLIBCXX_3.4", Some("operator new")),
            ("f", None),
        ] {
            assert_eq!(demangle(symbol).as_deref(), expected);
        }
    }
}
