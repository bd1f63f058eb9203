//! A program or a library that is not this process's, for naming a profile that was read from a file.

use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;

use object::{Object, ObjectSegment};

use super::debug_file::{self, SYSTEM_ROOT, hexadecimal, with_elf};
use super::elf::{Sources, lines_at};
use super::names::{Line, LineMaker};

pub(crate) struct Binary {
    /// In hexadecimal; empty if the linker wrote none.
    pub(crate) build_id: String,
    /// The part of the file that each segment of code has, and its address.
    segments: Vec<(Range<u64>, u64)>,
    sources: Sources,
}

impl Binary {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let invalid = |reason| io::Error::new(ErrorKind::InvalidData, reason);
        path.metadata()?;
        let binary = with_elf(path, |file| {
            let separate = debug_file::find(file, path, Path::new(SYSTEM_ROOT));
            let has_names = separate.is_some() || file.symbols().next().is_some();
            let code = file.segments().filter(|it| it.permissions().executable());
            // A file of debug info alone has the segments' places, and none of their bytes.
            let place = |offset: u64, size| offset..offset.saturating_add(size);
            let binary = Self {
                build_id: hexadecimal(file.build_id().ok().flatten().unwrap_or_default()),
                segments: code
                    .map(|it| (place(it.file_range().0, it.size()), it.address()))
                    .collect(),
                sources: Sources::load(path, separate.as_deref())?,
            };
            Some(has_names.then_some(binary))
        });
        binary
            .ok_or_else(|| invalid("this is not a 64-bit ELF file that can be read"))?
            .ok_or_else(|| invalid("it is stripped too"))
    }

    pub(crate) fn address_of(&self, offset: u64) -> Option<u64> {
        let (part, address) = self
            .segments
            .iter()
            .find(|(part, _)| part.contains(&offset))?;
        Some(address.wrapping_add(offset - part.start))
    }

    /// The frames at each address, innermost first.
    pub(crate) fn lines(&self, addresses: &[u64]) -> Vec<Vec<Line>> {
        // spanlock's workspace, if the program has it, is where one of its functions says.
        let checkout = addresses.iter().find_map(|&address| {
            let real = lines_at(&self.sources, address, &mut LineMaker::default()).pop()?;
            let part = real
                .function
                .name
                .strip_prefix("spanlock_")?
                .split(':')
                .next()?;
            let (root, _) = real
                .function
                .file
                .as_ref()?
                .rsplit_once(&format!("/{part}/src/"))?;
            Some(format!("{root}/"))
        });
        let mut maker = LineMaker::new(checkout);
        Vec::from_iter(
            addresses
                .iter()
                .map(|&it| lines_at(&self.sources, it, &mut maker)),
        )
    }
}
