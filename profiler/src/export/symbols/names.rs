//! What is known about an address, and how a linker's symbol becomes a readable name.

use std::collections::HashMap;
use std::sync::Arc;

use crate::export::origin::{Origin, RUST_ALLOCATOR, is_c_lock};

/// The cache of names starts again at this size. Only CPU profiles get near it.
pub(super) const MOST_CACHED_ADDRESSES: usize = 200_000;

#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Function {
    pub(crate) name: String,
    /// As the linker knows it.
    pub(crate) system_name: String,
    pub(crate) file: Option<String>,
    pub(crate) origin: Origin,
}

/// One frame at an address, which has several where calls were inlined.
pub(crate) struct Line {
    pub(crate) function: Arc<Function>,
    pub(crate) line: Option<u32>,
    /// Whether the address is that of the function's first instruction.
    pub(crate) is_entry: bool,
}

/// Innermost first. Empty if the address has no name.
pub(crate) type Lines = Arc<[Line]>;

/// How well a file can name its addresses.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(not(native), allow(dead_code))]
pub(crate) enum Naming {
    Full,
    /// Only exported functions have names.
    Stripped,
    Unreadable,
}

/// The code of one file, as the process has it mapped.
#[derive(Clone)]
pub(crate) struct Mapping {
    pub(crate) start: u64,
    pub(crate) limit: u64,
    pub(crate) file_offset: u64,
    /// What the loader added to the file's addresses.
    pub(crate) bias: u64,
    /// Whether the code begins inside a page, as lld lays it out.
    pub(crate) starts_mid_page: bool,
    pub(crate) path: String,
    /// In hexadecimal; empty if the linker wrote none.
    pub(crate) build_id: String,
    pub(crate) naming: Naming,
    /// Its debug info was passed over for want of memory.
    pub(crate) lacks_lines: bool,
}

/// The answer for a set of addresses.
#[derive(Default)]
pub(crate) struct Symbols {
    /// The executable's is first, whether it has any of the addresses or not.
    pub(crate) mappings: Vec<Mapping>,
    /// For each address that is in a mapping, that mapping's index and the frames there.
    pub(super) addresses: HashMap<u64, (Option<usize>, Lines)>,
}

impl Symbols {
    pub(crate) fn at(&self, address: u64) -> (Option<usize>, &[Line]) {
        let found = self.addresses.get(&address);
        found.map_or((None, &[]), |(mapping, lines)| (*mapping, lines))
    }

    /// Gives a name to an address that is in no mapping.
    pub(crate) fn name_synthetic(&mut self, address: u64, name: &str) {
        let line = LineMaker::default().line(name, None, None, false);
        self.addresses.insert(address, (None, [line].into()));
    }
}

/// Makes lines, with one copy of each function.
#[derive(Default)]
pub(super) struct LineMaker {
    /// The directory of spanlock's workspace, as the debug info spells it.
    checkout: Option<String>,
    pub(super) known: HashMap<(String, Option<String>), Arc<Function>>,
}

impl LineMaker {
    pub(super) fn new(checkout: Option<String>) -> Self {
        let known = HashMap::new();
        Self { checkout, known }
    }

    pub(super) fn line(
        &mut self,
        system_name: &str,
        file: Option<&str>,
        line: Option<u32>,
        inlined: bool,
    ) -> Line {
        let key = (system_name.to_owned(), file.map(str::to_owned));
        let function = self.known.entry(key).or_insert_with(|| {
            let demangled = demangle(system_name);
            let origin = match (&demangled, file) {
                // `#[global_allocator]` puts these in the user's own file.
                (None, _) if RUST_ALLOCATOR.contains(&system_name) => Origin::Ours,
                (None, _) if is_c_lock(system_name) => Origin::Ours,
                (None, Some(file)) if inlined => Origin::of_file(file, self.checkout.as_deref()),
                _ => Origin::of_name(demangled.as_deref().unwrap_or(system_name)),
            };
            Arc::new(Function {
                name: demangled.unwrap_or_else(|| system_name.to_owned()),
                system_name: system_name.to_owned(),
                file: file.map(str::to_owned),
                origin,
            })
        });
        Line {
            function: Arc::clone(function),
            line: line.filter(|&line| line != 0),
            is_entry: false,
        }
    }
}

/// The readable form of a Rust or C++ symbol, without hashes or parameters.
pub(crate) fn demangle(symbol: &str) -> Option<String> {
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
