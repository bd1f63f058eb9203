//! Names from the symbol tables and DWARF of the files that the process has mapped.
//!
//! What is found for an address is cached. The parsed debug info is many times larger, and is dropped.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use addr2line::Loader;
use object::elf::{FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::NoteIterator;
use object::{LittleEndian, Object, ObjectSegment};
use spanlock_base::fork::ProcessLock;

use super::debug_file::{self, Elf, SYSTEM_ROOT, hexadecimal, with_elf};
use super::maps::{self, Key, Region};
use super::names::{Line, LineMaker, Lines, MOST_CACHED_ADDRESSES, Mapping, Naming, Symbols};
use super::symbol_table;
use crate::unwind::module::Module;

static CACHE: ProcessLock<HashMap<Key, Cached>> = ProcessLock::new();

/// What is known about one region.
struct Cached {
    mapping: Mapping,
    /// A library that was rebuilt and loaded again may have the same key.
    modified: Option<SystemTime>,
    /// The separate file with its debug info. Checking one can mean reading all of it.
    debug_file: Option<(PathBuf, Option<SystemTime>)>,
    lines: HashMap<u64, Lines>,
}

/// The parsed symbols and debug info of one mapped file.
pub(super) struct Sources {
    own: Loader,
    separate: Option<Loader>,
}

impl Sources {
    pub(super) fn load(path: &Path, debug_file: Option<&Path>) -> Option<Sources> {
        let load = |path: &Path| {
            let supplement = debug_file::supplement(path, Path::new(SYSTEM_ROOT));
            Loader::new_with_sup(path, supplement).ok()
        };
        let (own, separate) = (load(path)?, debug_file.and_then(load));
        Some(Sources { own, separate })
    }

    /// The name of the function around `address`, and its start. Where it has several names, the exported
    /// one is that by which it is known.
    fn symbol(&self, address: u64) -> Option<(&str, u64)> {
        let loaders = self.separate.iter().chain([&self.own]);
        let symbols = loaders.filter_map(|loader| loader.find_symbol_info(address));
        let symbol = symbols.max_by_key(|symbol| symbol.address())?;
        Some((symbol.name(), symbol.address()))
    }
}

pub(in crate::export) fn resolve(addresses: &HashSet<u64>) -> Symbols {
    let mut cache = CACHE.lock();
    let regions = maps::all();
    let cached_addresses: usize = cache.values().map(|cached| cached.lines.len()).sum();
    if cached_addresses > MOST_CACHED_ADDRESSES.max(2 * addresses.len()) {
        cache.clear();
    }
    cache.retain(|key, _| regions.iter().any(|region| region.key == *key));

    let mut sorted: Vec<u64> = addresses.iter().copied().collect();
    sorted.sort_unstable();
    let position = |address| sorted.partition_point(|&other| other < address);
    let mut symbols = Symbols::default();
    for (number, region) in regions.iter().enumerate() {
        let wanted =
            &sorted[position(region.key.addresses.start)..position(region.key.addresses.end)];
        if wanted.is_empty() && number != 0 {
            continue;
        }
        let cached = cache
            .entry(region.key.clone())
            .or_insert_with(|| Cached::new(region));
        if cached.is_out_of_date(region) {
            *cached = Cached::new(region);
        }
        cached.look_up(region, wanted);
        let index = symbols.mappings.len();
        symbols.mappings.push(cached.mapping.clone());
        for address in wanted {
            let lines = cached.lines.get(address).cloned().unwrap_or_default();
            symbols.addresses.insert(*address, (Some(index), lines));
        }
    }
    symbols
}

impl Cached {
    fn new(region: &Region) -> Cached {
        let file = ObjectFile::of(region);
        let debug_file = file.as_ref().and_then(|file| file.debug_file(region));
        let starts_mid_page = file.as_ref().is_some_and(|file| file.starts_mid_page);
        let (mut build_id, mut bias, naming) = match file {
            Some(file) if debug_file.is_some() => (file.build_id, file.bias, Naming::Full),
            Some(file) => (file.build_id, file.bias, file.naming),
            None => (Vec::new(), 0, Naming::Unreadable),
        };
        if let Some(executable) = Module::executable().filter(|_| region.is_executable) {
            (build_id, bias) = (executable_build_id(), executable.bias);
        }
        Cached {
            mapping: Mapping {
                start: region.key.addresses.start,
                limit: region.key.addresses.end,
                file_offset: region.key.file_offset,
                bias,
                starts_mid_page,
                path: region.path.to_string_lossy().into_owned(),
                build_id: hexadecimal(&build_id),
                naming,
                lacks_lines: false,
            },
            modified: region_modified(region),
            debug_file: debug_file.map(|path| (path.clone(), modified(&path))),
            lines: HashMap::new(),
        }
    }

    /// A file that could not be read is tried again: the process may only have been out of descriptors.
    fn is_out_of_date(&self, region: &Region) -> bool {
        self.mapping.naming == Naming::Unreadable
            || region_modified(region).is_some_and(|now| Some(now) != self.modified)
            || (self.debug_file.iter()).any(|(path, then)| modified(path) != *then)
    }

    fn look_up(&mut self, region: &Region, addresses: &[u64]) {
        // There may be room for them by now.
        if std::mem::take(&mut self.mapping.lacks_lines) {
            self.lines
                .retain(|_, lines| lines.iter().any(|line| line.function.file.is_some()));
        }
        let mut missing = addresses.to_vec();
        missing.retain(|address| !self.lines.contains_key(address));
        if missing.is_empty() {
            return;
        }
        let file = ObjectFile::of(region);
        let debug_file = self.debug_file.as_ref().map(|(path, _)| &**path);
        if let Some(file) = &file
            && symbol_table::is_all_that_fits(debug_file.unwrap_or(&file.path))
        {
            let files = Vec::from_iter([&*file.path].into_iter().chain(debug_file));
            let in_file =
                Vec::from_iter(missing.iter().map(|it| it.wrapping_sub(self.mapping.bias)));
            let lines = symbol_table::lines(&files, &in_file)
                .into_iter()
                .map(Lines::from_iter);
            self.lines.extend(missing.into_iter().zip(lines));
            self.mapping.lacks_lines = true;
            return;
        }
        let Some(sources) = file.and_then(|file| Sources::load(&file.path, debug_file)) else {
            self.mapping.naming = Naming::Unreadable;
            return;
        };
        let own_address = checkout as *const () as u64;
        let is_ours = region.key.addresses.contains(&own_address);
        let checkout = is_ours
            .then(|| checkout(&sources, own_address.wrapping_sub(self.mapping.bias)))
            .flatten();
        let mut maker = LineMaker::new(checkout);
        for address in missing {
            let lines = lines_at(
                &sources,
                address.wrapping_sub(self.mapping.bias),
                &mut maker,
            );
            self.lines.insert(address, lines.into());
        }
    }
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

fn region_modified(region: &Region) -> Option<SystemTime> {
    (!region.deleted).then(|| modified(&region.path))?
}

/// The frames at an address of the file, innermost first.
pub(super) fn lines_at(sources: &Sources, address: u64, maker: &mut LineMaker) -> Vec<Line> {
    let mut frames = Vec::new();
    let loader = sources.separate.as_ref().unwrap_or(&sources.own);
    if let Ok(mut found) = loader.find_frames(address) {
        while let Ok(Some(frame)) = found.next() {
            let name = frame
                .function
                .and_then(|function| Some(function.raw_name().ok()?.into_owned()));
            let (file, line) = frame
                .location
                .map_or((None, None), |location| (location.file, location.line));
            frames.push((name, file, line));
        }
    }
    // The symbol table has the real function's full path, even where the debug info has a bare name.
    let (name, file, line) = frames.pop().unwrap_or_default();
    let (symbol, start) = sources.symbol(address).unzip();
    let Some(real) = symbol.or(name.as_deref()) else {
        return Vec::new();
    };
    let real = Line {
        is_entry: start == Some(address),
        ..maker.line(real, file, line, false)
    };
    let inlined = frames
        .iter()
        .filter_map(|(name, file, line)| Some(maker.line(name.as_ref()?, *file, *line, true)));
    inlined.chain([real]).collect()
}

/// The directory of spanlock's workspace, from the debug info for this function's own `address`.
/// Taking it from the compiler would put a path in the program that `--remap-path-prefix` misses.
#[inline(never)]
fn checkout(sources: &Sources, address: u64) -> Option<String> {
    let real = lines_at(sources, address, &mut LineMaker::default()).pop()?;
    let (package, _) = real.function.file.as_ref()?.rsplit_once("/src/")?;
    package
        .strip_suffix("profiler")
        .filter(|root| root.ends_with('/'))
        .map(str::to_owned)
}

/// A file that can be read, and is the one that a region was mapped from.
struct ObjectFile {
    path: PathBuf,
    build_id: Vec<u8>,
    bias: u64,
    starts_mid_page: bool,
    naming: Naming,
}

impl ObjectFile {
    fn of(region: &Region) -> Option<ObjectFile> {
        let by_path = (!region.deleted)
            .then(|| ObjectFile::read(&region.path, &region.key))
            .flatten();
        if !region.is_executable {
            return by_path;
        }
        // A deployment may have replaced the executable, and the kernel still has the one that runs.
        let is_running = |file: &ObjectFile| file.build_id == executable_build_id();
        let by_kernel =
            || ObjectFile::read(Path::new("/proc/self/exe"), &region.key).filter(is_running);
        by_path.filter(is_running).or_else(by_kernel)
    }

    fn debug_file(&self, region: &Region) -> Option<PathBuf> {
        with_elf(&self.path, |file| {
            let is_elsewhere = !file.has_debug_symbols();
            is_elsewhere.then(|| debug_file::find(file, &region.path, Path::new(SYSTEM_ROOT)))?
        })
    }

    fn read(path: &Path, region: &Key) -> Option<ObjectFile> {
        with_elf(path, |file| ObjectFile::describe(file, path, region))
    }

    fn describe(file: &Elf, path: &Path, region: &Key) -> Option<ObjectFile> {
        // A region is whole pages, so it may begin before its segment and share a page with another.
        let end = region.file_offset + (region.addresses.end - region.addresses.start);
        let segment = file.segments().find(|segment| {
            let (offset, size) = segment.file_range();
            segment.permissions().executable()
                && offset < end
                && region.file_offset < offset.saturating_add(size)
        })?;
        let start_in_file = segment
            .address()
            .wrapping_sub(segment.file_range().0)
            .wrapping_add(region.file_offset);
        Some(ObjectFile {
            path: path.to_owned(),
            build_id: file.build_id().ok().flatten().unwrap_or_default().to_vec(),
            bias: region.addresses.start.wrapping_sub(start_in_file),
            starts_mid_page: segment.address() != start_in_file,
            naming: if file.symbols().next().is_some() {
                Naming::Full
            } else {
                Naming::Stripped
            },
        })
    }
}

/// From memory, so that a profile has it even when the file cannot be read. Empty if there is none.
fn executable_build_id() -> Vec<u8> {
    let executable = Module::executable();
    let parse =
        |(bytes, align)| NoteIterator::<FileHeader64<_>>::new(LittleEndian, align, bytes).ok();
    let segments = executable.iter().flat_map(Module::notes).filter_map(parse);
    let mut notes = segments.flat_map(|notes| notes.map_while(Result::ok));
    let id = notes.find(|it| it.name() == b"GNU" && it.n_type(LittleEndian) == NT_GNU_BUILD_ID);
    id.map(|note| note.desc().to_vec()).unwrap_or_default()
}
