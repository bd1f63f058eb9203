//! Finds the executable or shared library that an address is in, without the loader's lock.
//!
//! `dl_iterate_phdr` holds that lock while it runs the program's callbacks. A thread that waited for
//! it inside `malloc` could deadlock with one of them, and a forked child could wait for ever.
//!
//! A module that has a frame on this thread's stack cannot be unloaded, so its tables are safe to read.

use std::ops::Range;
use std::{ptr, slice};

use libc::{Elf64_Ehdr, Elf64_Phdr};

use crate::hash::mix;
use crate::os::linux::{self, SMALLEST_PAGE};

/// A loaded ELF file.
pub(crate) struct Module {
    /// What the loader added to the file's addresses.
    pub(crate) bias: u64,
    /// Really valid only while the module is loaded.
    headers: &'static [Elf64_Phdr],
}

impl Module {
    pub(crate) fn executable() -> Option<Module> {
        let address = linux::auxiliary(libc::AT_PHDR);
        if address == 0 {
            return None;
        }
        let count = linux::auxiliary(libc::AT_PHNUM) as usize;
        let first = ptr::with_exposed_provenance::<Elf64_Phdr>(address as usize);
        // SAFETY: the kernel says that the executable's program headers are there.
        let headers = unsafe { slice::from_raw_parts(first, count) };
        match headers.iter().find(|header| header.p_type == libc::PT_PHDR) {
            Some(own) => Some(Module {
                bias: address.wrapping_sub(own.p_vaddr),
                headers,
            }),
            // A static executable may not say where its headers are. They follow the ELF header.
            None => Self::mapped_at(address & !(SMALLEST_PAGE - 1)),
        }
    }

    /// The size of one thread's copy of its variables.
    pub(crate) fn thread_local_bytes(&self) -> usize {
        let segment = self.headers.iter().find(|it| it.p_type == libc::PT_TLS);
        segment.map_or(0, |segment| segment.p_memsz as usize)
    }

    #[cold]
    pub(super) fn containing(pc: u64) -> Option<Module> {
        let executable = Module::executable()?;
        if executable.code_around(pc).is_some() {
            return Some(executable);
        }
        let start = start_of_library(&executable, pc)?;
        Module::mapped_at(start).filter(|module| module.code_around(pc).is_some())
    }

    /// The module whose ELF header is at `start`, if there is one.
    fn mapped_at(start: u64) -> Option<Module> {
        if !start.is_multiple_of(SMALLEST_PAGE) || !linux::is_readable(start) {
            return None;
        }
        let file = ptr::with_exposed_provenance::<Elf64_Ehdr>(start as usize);
        // SAFETY: the page is readable, and any bytes are a valid header.
        let header = unsafe { file.read() };
        let (offset, count) = (header.e_phoff, header.e_phnum);
        let end = offset.checked_add(u64::from(count) * size_of::<Elf64_Phdr>() as u64)?;
        let is_elf = header.e_ident.starts_with(b"\x7fELF");
        if !is_elf || !offset.is_multiple_of(8) || end > SMALLEST_PAGE {
            return None;
        }
        // SAFETY: they are aligned, and in the same page.
        let headers: &[Elf64_Phdr] =
            unsafe { slice::from_raw_parts(file.byte_add(offset as usize).cast(), count.into()) };
        let first = headers
            .iter()
            .find(|header| header.p_type == libc::PT_LOAD)?;
        Some(Module {
            bias: start.wrapping_sub(first.p_vaddr.wrapping_sub(first.p_offset)),
            headers,
        })
    }

    fn segments(&self, kind: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.headers
            .iter()
            .filter(move |header| header.p_type == kind)
    }

    pub(crate) fn addresses(&self, segment: &Elf64_Phdr) -> Range<u64> {
        let start = self.bias.wrapping_add(segment.p_vaddr);
        start..start.saturating_add(segment.p_filesz)
    }

    /// The loaded segments with a permission, such as `PF_X`.
    pub(crate) fn loaded(&self, permission: u32) -> impl Iterator<Item = &Elf64_Phdr> {
        self.segments(libc::PT_LOAD)
            .filter(move |segment| segment.p_flags & permission != 0)
    }

    fn segment_around(&self, address: u64, permission: u32) -> Option<Range<u64>> {
        let mut ranges = self.loaded(permission).map(|it| self.addresses(it));
        ranges.find(|range| range.contains(&address))
    }

    /// The addresses of the code segment that holds `pc`.
    pub(super) fn code_around(&self, pc: u64) -> Option<Range<u64>> {
        self.segment_around(pc, libc::PF_X)
    }

    pub(super) fn eh_frame_hdr(&self) -> Option<u64> {
        let segment = self.segments(libc::PT_GNU_EH_FRAME).next()?;
        Some(self.addresses(segment).start)
    }

    /// The contents of each segment of notes, with their alignment.
    pub(crate) fn notes(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.segments(libc::PT_NOTE).filter_map(|segment| {
            let bytes = self.bytes_from(self.addresses(segment).start)?;
            Some((bytes.get(..segment.p_filesz as usize)?, segment.p_align))
        })
    }

    /// The bytes from `address` to the end of the readable segment that holds it.
    pub(super) fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        let segment = self.segment_around(address, libc::PF_R)?;
        let start = ptr::with_exposed_provenance(address as usize);
        // SAFETY: the loader mapped the segment, and nobody writes the tables and notes that we read.
        Some(unsafe { slice::from_raw_parts(start, (segment.end - address) as usize) })
    }
}

/// The address of the ELF header of the library around `pc`. This reads nothing of the library.
pub(super) fn start_of_library(executable: &Module, pc: u64) -> Option<u64> {
    match linux::object_finder() {
        Some(find) => Some(find.object_at(pc)?.start),
        None => nearest_library(executable, pc),
    }
}

/// Looks up the modules of one walk.
#[derive(Default)]
pub(super) struct Finder {
    /// The module of the last frame, which most frames share with the one before.
    last: Range<u64>,
    identity: u64,
}

impl Finder {
    /// A number that tells the module at `pc` from others that were unloaded from the same place,
    /// or `None` if it is known to be in no module.
    ///
    /// Where libc has no quick way to tell, all modules share one identity. A stale rule then gives a
    /// wrong stack and nothing worse.
    #[inline]
    pub(super) fn identify(&mut self, pc: u64) -> Option<u64> {
        if !self.last.contains(&pc) {
            (self.last, self.identity) = match linux::object_finder() {
                Some(find) => match find.object_at(pc) {
                    Some(object) => (object.start..object.end, identity(&object)),
                    // In a static executable, glibc may not know the executable itself.
                    None => (Module::executable()?.code_around(pc)?, 0),
                },
                None => (0..u64::MAX, 0),
            };
        }
        Some(self.identity)
    }
}

/// A plugin that was rebuilt can come back with the same bounds, so its build ID counts too.
fn identity(object: &linux::Object) -> u64 {
    /// A build ID and the notes that linkers put before it fit in this.
    const NOTE_BYTES: usize = 128;
    // These are on nearly every stack, and outlive the cache: this code, libc and the executable.
    let holds = |address| (object.start..object.end).contains(&address);
    if holds(identity as *const () as u64)
        || holds(libc::getauxval as *const () as u64)
        || holds(linux::auxiliary(libc::AT_PHDR))
    {
        return 0;
    }
    let mut hash = mix(mix(object.end ^ mix(object.start)) ^ object.eh_frame_hdr);
    let module = Module::mapped_at(object.start);
    for (notes, _) in module.iter().flat_map(Module::notes) {
        for &word in notes[..notes.len().min(NOTE_BYTES)].as_chunks().0 {
            hash = mix(hash ^ u64::from(u32::from_ne_bytes(word)));
        }
    }
    hash
}

/// The start of the library around `pc`, from the list that the loader keeps for debuggers. This is for
/// when there is no `_dl_find_object`. The list may be changing, so each link is checked.
fn nearest_library(executable: &Module, pc: u64) -> Option<u64> {
    const DT_DEBUG: u64 = 21;
    /// `r_map` in `struct r_debug`, then `l_ld` and `l_next` in `struct link_map`, which starts with the bias.
    const FIRST: u64 = 8;
    const DYNAMIC_SECTION: u64 = 16;
    const NEXT: u64 = 24;
    /// A stale link could lead in a circle.
    const MOST_LIBRARIES: usize = 4096;

    let read = |address: u64| {
        // SAFETY: it is aligned, and the kernel has just read it.
        (address.is_multiple_of(8) && linux::is_readable(address))
            .then(|| unsafe { linux::read_word(address) })
    };
    let mut tags = executable
        .addresses(executable.segments(libc::PT_DYNAMIC).next()?)
        .step_by(16);
    let debug = read(tags.find(|&tag| read(tag) == Some(DT_DEBUG))? + 8)?;
    let links = std::iter::successors(read(debug.wrapping_add(FIRST)), |link| {
        read(link.wrapping_add(NEXT))
    });
    let (start, dynamic_section) = links
        .take(MOST_LIBRARIES)
        .map_while(|link| read(link).zip(read(link.wrapping_add(DYNAMIC_SECTION))))
        .filter(|&(start, _)| start <= pc)
        .max()?;
    // Code lies before that section, except in the vDSO. An address beyond it, such as a JIT's, does not
    // keep this library from being unloaded while its headers are read.
    (pc < dynamic_section || start == linux::auxiliary(libc::AT_SYSINFO_EHDR)).then_some(start)
}

#[cfg(all(test, not(target_feature = "crt-static")))]
mod tests {
    use super::*;

    #[test]
    fn the_loaders_list_leads_to_the_same_library_as_libc_does() {
        // SAFETY: the name is a C string, and `Dl_info` is plain data that `dladdr` fills in.
        let (pc, expected) = unsafe {
            let function = libc::dlsym(libc::RTLD_NEXT, c"qsort".as_ptr());
            let mut info: libc::Dl_info = std::mem::zeroed();
            assert_ne!(libc::dladdr(function, &mut info), 0);
            (function as u64, info.dli_fbase as u64)
        };
        assert_eq!(
            nearest_library(&Module::executable().unwrap(), pc),
            Some(expected)
        );
        let on_the_stack = (&raw const pc).addr() as u64;
        let below = nearest_library(&Module::executable().unwrap(), on_the_stack);
        assert!(below.is_none_or(|it| it == linux::auxiliary(libc::AT_SYSINFO_EHDR)));
        let library = Module::containing(pc).unwrap();
        assert_eq!(library.bias, expected);
        assert!(library.eh_frame_hdr().is_some());
    }
}
