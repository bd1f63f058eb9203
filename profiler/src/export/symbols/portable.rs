//! Names from the `backtrace` crate, which knows each system's formats. It does not say which file
//! an address is in, so one mapping stands for them all.

use std::collections::{HashMap, HashSet};

use spanlock_base::fork::ProcessLock;

use super::names::{LineMaker, Lines, MOST_CACHED_ADDRESSES, Mapping, Naming, Symbols};

static CACHE: ProcessLock<HashMap<u64, Lines>> = ProcessLock::new();

pub(in crate::export) fn resolve(addresses: &HashSet<u64>) -> Symbols {
    let mut cache = CACHE.lock();
    if cache.len() > MOST_CACHED_ADDRESSES.max(2 * addresses.len()) {
        cache.clear();
    }
    let checkout = file!()
        .replace('\\', "/")
        .rsplit_once("profiler/src/")
        .map(|(root, _)| root.to_owned());
    let mut maker = LineMaker::new(checkout);
    let mut symbols = Symbols::default();
    let mut named = addresses.is_empty();
    for &address in addresses {
        let look_up = || lines_at(address, &mut maker);
        let lines = cache.entry(address).or_insert_with(look_up).clone();
        named |= !lines.is_empty();
        symbols.addresses.insert(address, (Some(0), lines));
    }
    if !maker.known.is_empty() {
        backtrace::clear_symbol_cache();
    }
    let program = std::env::current_exe().unwrap_or_default();
    symbols.mappings.push(Mapping {
        start: 0,
        limit: u64::MAX,
        file_offset: 0,
        bias: 0,
        starts_mid_page: false,
        lacks_lines: false,
        path: program.to_string_lossy().into_owned(),
        build_id: String::new(),
        naming: if named {
            Naming::Full
        } else {
            Naming::Stripped
        },
    });
    symbols
}

fn lines_at(address: u64, maker: &mut LineMaker) -> Lines {
    let mut frames = Vec::new();
    // `resolve` takes a return address, and steps back from it.
    let return_address = std::ptr::without_provenance_mut(address.wrapping_add(1) as usize);
    backtrace::resolve(return_address, |symbol| {
        if let Some(name) = symbol.name() {
            let name = String::from_utf8_lossy(name.as_bytes()).into_owned();
            let file = symbol.filename().map(|file| file.to_string_lossy());
            let file = file.map(|file| file.replace('\\', "/"));
            frames.push((name, file, symbol.lineno()));
        }
    });
    // Windows gives whole paths that need no demangling.
    let is_bare = |index: usize, name: &str| index + 1 < frames.len() && !name.contains("::");
    let lines = frames.iter().enumerate();
    lines
        .map(|(index, (name, file, line))| {
            maker.line(name, file.as_deref(), *line, is_bare(index, name))
        })
        .collect()
}
