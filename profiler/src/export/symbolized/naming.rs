//! Names the frames of a stripped program's profile from a copy that has its symbols.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use super::Symbolized;
use crate::export::kinds::Subject;
use crate::export::origin::{self, Origin};
use crate::export::proto;
use crate::export::symbols::{Binary, Line};

impl Symbolized {
    /// Returns whether the profile has code of that build: by its build ID, or where neither has one, by
    /// its file's name or as the program.
    ///
    /// # Errors
    /// If the file cannot be read, is not ELF or has no symbols.
    pub fn name_from(&mut self, path: &Path) -> io::Result<bool> {
        let binary = Binary::open(path)?;
        let same_build = || {
            let mappings = self.message.mapping.iter();
            mappings.filter(|mapping| self.string(mapping.build_id) == binary.build_id)
        };
        let is_namesake = |mapping: &proto::Mapping| {
            Path::new(self.string(mapping.filename)).file_name() == path.file_name()
        };
        let has_namesake = same_build().any(is_namesake);
        let is_its = |mapping: &&proto::Mapping| {
            !binary.build_id.is_empty()
                || if has_namesake {
                    is_namesake(mapping)
                } else {
                    mapping.id == 1
                }
        };
        let ids = Vec::from_iter(same_build().filter(is_its).map(|mapping| mapping.id));

        let address_in_file = |(index, location): (usize, &proto::Location)| {
            let id = ids.iter().find(|&&id| id == location.mapping_id)?;
            let mapping = &self.message.mapping[*id as usize - 1];
            if mapping.memory_start == 0 && matches!(mapping.memory_limit, 0 | u64::MAX) {
                return Some((index, location.address));
            }
            let offset = location.address.wrapping_sub(mapping.memory_start);
            Some((
                index,
                binary.address_of(offset.wrapping_add(mapping.file_offset))?,
            ))
        };
        let locations = self.message.location.iter().enumerate();
        let (indices, addresses): (Vec<_>, Vec<_>) = locations.filter_map(address_in_file).unzip();
        let mut origins = HashMap::new();
        for (index, lines) in indices.into_iter().zip(binary.lines(&addresses)) {
            if !lines.is_empty() {
                self.message.location[index].line =
                    lines.iter().map(|it| self.add_line(it)).collect();
                origins.insert(
                    index,
                    Vec::from_iter(lines.iter().map(|it| it.function.origin)),
                );
            }
        }
        if ids.contains(&1) {
            self.forget_being_stripped();
        }
        if self
            .kind("")
            .is_some_and(|kind| kind.subject != Subject::Cpu)
        {
            self.trim(origins);
        }
        Ok(!ids.is_empty())
    }

    fn add_line(&mut self, line: &Line) -> proto::Line {
        let (function, strings) = (&line.function, &mut self.message.string_table);
        let texts = [
            &function.name,
            &function.system_name,
            function.file.as_deref().unwrap_or_default(),
        ];
        let [name, system_name, filename] = texts.map(|text| {
            strings.push(text.into());
            strings.len() as i64 - 1
        });
        let id = self.message.function.len() as u64 + 1;
        (self.message.function).push(proto::Function {
            id,
            name,
            system_name,
            filename,
        });
        proto::Line {
            function_id: id,
            line: line.line.unwrap_or(0).into(),
        }
    }

    fn forget_being_stripped(&mut self) {
        let about_it = format!("{} is stripped", self.program());
        let comments = self.message.comment.iter().copied();
        self.message.comment = comments
            .filter(|&it| !self.string(it).starts_with(&about_it))
            .collect();
    }

    /// Takes off our own frames, which can be told now. `known` has the origins at the newly named locations.
    fn trim(&mut self, mut known: HashMap<usize, Vec<Origin>>) {
        let origins = Vec::from_iter(self.message.location.iter().enumerate().map(
            |(index, location)| {
                let by_name = |line: &proto::Line| {
                    Origin::of_name(&self.frame(location, Some(line)).function)
                };
                let mut origins = (known.remove(&index))
                    .unwrap_or_else(|| location.line.iter().map(by_name).collect());
                origins.resize(origins.len().max(1), Origin::Unknown);
                (origins, location.mapping_id)
            },
        ));
        let (locations, mut shortened) = (&mut self.message.location, HashMap::new());
        for stack in self.message.sample.iter_mut().map(|it| &mut it.location_id) {
            let frames = stack.iter().map(|&id| {
                let (origins, mapping) = &origins[id as usize - 1];
                origins.iter().map(move |&origin| (origin, mapping))
            });
            let (whole, inlined) = origin::locations_to_trim(frames);
            stack.drain(..whole);
            if let Some(leaf) = stack.first_mut().filter(|_| inlined > 0) {
                *leaf = *shortened.entry((*leaf, inlined)).or_insert_with(|| {
                    let (old, id) = (&locations[*leaf as usize - 1], locations.len() as u64 + 1);
                    let line = old.line[inlined..].to_vec();
                    locations.push(proto::Location { id, line, ..*old });
                    id
                });
            }
        }
    }
}
