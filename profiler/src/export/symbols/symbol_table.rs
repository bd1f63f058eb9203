//! Names from symbol tables alone, for when debug info would not fit under the memory limit.

use std::path::Path;

use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use spanlock_base::limit;

use super::debug_file::with_elf;
use super::names::{Line, LineMaker};

/// Whether reading the file's debug info might take over half of what is left. With its pages and what is
/// made of them, that takes up to one and a half times its unpacked size.
pub(super) fn is_all_that_fits(path: &Path) -> bool {
    let unpacked = with_elf(path, |file| {
        let debug =
            (file.sections()).filter(|it| it.name().is_ok_and(|name| name.contains("debug_")));
        let sizes = debug.filter_map(|it| Some(it.compressed_file_range().ok()?.uncompressed_size));
        sizes.reduce(u64::saturating_add)
    });
    unpacked.is_some_and(|bytes| bytes > limit::read().left as u64 / 3)
}

/// The function at each of some sorted addresses, from the first of the files that knows it. The tables are
/// not copied, and only the names that are wanted are read.
pub(super) fn lines(files: &[&Path], addresses: &[u64]) -> Vec<Option<Line>> {
    let mut lines = Vec::from_iter(addresses.iter().map(|_| None));
    let mut maker = LineMaker::default();
    let position = |address| addresses.partition_point(|&other| other < address);
    for path in files {
        with_elf(path, |file| {
            let symbols = file.dynamic_symbols().chain(file.symbols());
            for symbol in symbols.filter(|symbol| symbol.kind() == SymbolKind::Text) {
                let start = symbol.address();
                for index in position(start)..position(start.saturating_add(symbol.size())) {
                    if let (None, Ok(name)) = (&lines[index], symbol.name()) {
                        let is_entry = addresses[index] == start;
                        lines[index] = Some(Line {
                            is_entry,
                            ..maker.line(name, None, None, false)
                        });
                    }
                }
            }
            Some(())
        });
    }
    lines
}
