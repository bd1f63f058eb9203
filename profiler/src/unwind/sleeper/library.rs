//! A copy of a shared library's unwind tables, which stays valid if the library is unloaded.

use std::cell::OnceCell;
use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, PT_GNU_EH_FRAME, PT_LOAD, ProgramHeader64};
use object::read::elf::{FileHeader, ProgramHeader};

use crate::os::linux::SMALLEST_PAGE;
use crate::os::memory::Memory;
use crate::unwind::cfi::Tables;

/// No real tables are this large, but the header of what has taken a library's place may say so.
const MOST_BYTES: u64 = 256 << 20;

pub(super) struct Library {
    index: u64,
    segments: Vec<Range<u64>>,
    /// Each from an address to the end of its segment. One is enough if the index lies before the entries.
    copies: [OnceCell<(u64, Vec<u8>)>; 2],
}

impl Library {
    /// The library whose ELF header is at `start`, if there is one and it has tables.
    pub(super) fn at(start: u64, memory: &Memory) -> Option<Self> {
        let page = &*memory.bytes(start, SMALLEST_PAGE as usize)?;
        let headers = FileHeader64::<LE>::parse(page).ok()?;
        let headers = headers.program_headers(LE, page).ok()?;
        let of_type = |kind| headers.iter().filter(move |it| it.p_type(LE) == kind);
        let first = of_type(PT_LOAD).next()?;
        let bias = start.wrapping_sub(first.p_vaddr(LE).wrapping_sub(first.p_offset(LE)));
        let addresses = |segment: &ProgramHeader64<LE>| {
            let start = bias.wrapping_add(segment.p_vaddr(LE));
            start..start.saturating_add(segment.p_filesz(LE))
        };
        Some(Self {
            index: addresses(of_type(PT_GNU_EH_FRAME).next()?).start,
            segments: of_type(PT_LOAD).map(addresses).collect(),
            copies: Default::default(),
        })
    }
}

impl Tables for (&Library, &Memory) {
    fn index(&self) -> Option<u64> {
        Some(self.0.index)
    }

    fn bytes(&self, address: u64) -> Option<&[u8]> {
        let (library, memory) = self;
        let segment = library.segments.iter().find(|it| it.contains(&address))?;
        let length = (segment.end - address).min(MOST_BYTES) as usize;
        let copy = || (address, memory.bytes(address, length).unwrap_or_default());
        library.copies.iter().find_map(|cell| {
            let (start, bytes) = cell.get_or_init(copy);
            let rest = bytes.get(address.checked_sub(*start)? as usize..)?;
            (!rest.is_empty()).then_some(rest)
        })
    }
}
