//! A map from runs of words to counters, which only grows.
//!
//! Entries form binary trees, in which each bit of a key's hash chooses a child. An entry is written
//! in private and then linked in by one exchange, so the table never needs to be resized or locked.

use std::num::NonZeroU32;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::segments::Segments;
use super::shim::{MODEL, atomic::AtomicU64};
use crate::hash::mix;

/// 64 KiB at a time keeps a small program small under `mlockall`. The limit is 32 MiB.
const SEGMENT_WORDS: usize = if MODEL { 7 } else { 8192 };
const SEGMENTS: usize = if MODEL { 3 } else { 512 };
/// One page of roots leaves trees about five deep at 10,000 entries.
const ROOTS: usize = if MODEL { 1 } else { 512 };

/// An entry is a header (32 bits of hash, 16 of key length, 16 of counter count), a word with the ids
/// of two children, the key and the counters.
const KEY_START: usize = 2;

/// One more than the position of an entry's first word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct EntryId(pub(crate) NonZeroU32);

impl EntryId {
    fn from_word(word: u64) -> Option<Self> {
        NonZeroU32::new(word as u32).map(Self)
    }

    pub(crate) fn word(self) -> u64 {
        self.0.get().into()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Entry<'a> {
    pub(crate) id: EntryId,
    header: u64,
    children: &'a AtomicU64,
    key: &'a [AtomicU64],
    pub(crate) counters: &'a [AtomicU64],
}

impl<'a> Entry<'a> {
    pub(crate) fn key(&self) -> impl ExactSizeIterator<Item = u64> + use<'a> {
        self.key.iter().map(|word| word.load(Relaxed))
    }
}

fn half(word: u64, shift: u64) -> u64 {
    word >> shift & u64::from(u32::MAX)
}

pub(crate) struct Table {
    roots: [AtomicU64; ROOTS],
    /// How many words have been handed out.
    used: AtomicU64,
    /// Not zero once a key has been turned away.
    overflowed: AtomicU64,
    segments: Segments<SEGMENTS, SEGMENT_WORDS, 0>,
}

impl Table {
    spanlock_base::const_fn! {
        pub(crate) fn new() -> Self {
            Self {
                roots: spanlock_base::array_of![AtomicU64::new(0); ROOTS],
                used: AtomicU64::new(0),
                overflowed: AtomicU64::new(0),
                segments: Segments::new(),
            }
        }
    }

    /// Finds or adds the entry with this key and this many counters. `None` if the table is full.
    pub(crate) fn intern(&self, key: &[u64], counters: usize) -> Option<Entry<'_>> {
        let hash = key.iter().fold(1, |hash, word| mix(hash ^ word));
        let header = hash << 32 | (key.len() as u64) << 16 | counters as u64;
        let (mut link, mut shift) = (&self.roots[hash as usize % ROOTS], 0);
        let mut path = hash;
        let mut unlinked = None;
        loop {
            // Both Acquires pair with the Release of the exchange that linked the entry in.
            let mut next = half(link.load(Acquire), shift);
            if next == 0 {
                let ours = unlinked.or_else(|| self.write(header, key, counters))?;
                let linked =
                    |word| (half(word, shift) == 0).then(|| word | ours.id.word() << shift);
                match link.try_update(AcqRel, Acquire, linked) {
                    Ok(_) => return Some(ours),
                    Err(word) => (next, unlinked) = (half(word, shift), Some(ours)),
                }
            }
            let entry = self.get(next)?;
            if entry.header == header && entry.key().eq(key.iter().copied()) {
                return Some(entry);
            }
            path = path.rotate_left(1);
            (link, shift) = (entry.children, (path & 1) * 32);
        }
    }

    /// Whether a key has ever been turned away for lack of room.
    pub(crate) fn overflowed(&self) -> bool {
        self.overflowed.load(Relaxed) != 0
    }

    /// The entry with an id that this table gave out, as [`EntryId::word`] has it. `None` for zero.
    #[inline]
    pub(crate) fn get(&self, id: u64) -> Option<Entry<'_>> {
        let id = EntryId::from_word(id)?;
        let (header, rest) = self.words_from(id)?.split_first()?;
        let header = header.load(Relaxed);
        let (children, rest) = rest.split_first()?;
        let (key, rest) = rest.split_at_checked(usize::from((header >> 16) as u16))?;
        let counters = rest.get(..usize::from(header as u16))?;
        Some(Entry {
            id,
            header,
            children,
            key,
            counters,
        })
    }

    /// Shows `visit` every entry that was added before the call, and perhaps later ones.
    pub(crate) fn for_each<'a>(&'a self, mut visit: impl FnMut(Entry<'a>)) {
        (self.roots.iter()).for_each(|root| self.descend(root, &mut visit));
    }

    /// The hash keeps the trees balanced, so this recurses about log₂ of the entries deep.
    fn descend<'a>(&'a self, links: &AtomicU64, visit: &mut dyn FnMut(Entry<'a>)) {
        // Pairs with the exchange in `intern`.
        let word = links.load(Acquire);
        for entry in [0, 32]
            .map(|shift| self.get(half(word, shift)))
            .into_iter()
            .flatten()
        {
            visit(entry);
            self.descend(entry.children, visit);
        }
    }

    #[inline]
    fn words_from(&self, id: EntryId) -> Option<&[AtomicU64]> {
        let position = id.0.get() as usize - 1;
        self.segments
            .get(position / SEGMENT_WORDS)?
            .get(position % SEGMENT_WORDS..)
    }

    #[cold]
    fn write(&self, header: u64, key: &[u64], counters: usize) -> Option<Entry<'_>> {
        let Some(id) = self.reserve(KEY_START + key.len() + counters) else {
            self.overflowed.store(1, Relaxed);
            return None;
        };
        let words = self.words_from(id)?;
        words.first()?.store(header, Relaxed);
        for (word, &value) in words.get(KEY_START..)?.iter().zip(key) {
            word.store(value, Relaxed);
        }
        self.get(id.word())
    }

    /// Takes `length` words from one segment.
    fn reserve(&self, length: usize) -> Option<EntryId> {
        if length > SEGMENT_WORDS {
            return None;
        }
        let mut used = self.used.load(Relaxed);
        loop {
            let mut start = used as usize;
            if start % SEGMENT_WORDS + length > SEGMENT_WORDS {
                start = start.next_multiple_of(SEGMENT_WORDS);
            }
            // Mapping first means that a refusal uses nothing up.
            self.segments.get_or_map(start / SEGMENT_WORDS)?;
            let end = (start + length) as u64;
            match self.used.compare_exchange(used, end, Relaxed, Relaxed) {
                Ok(_) => return EntryId::from_word(start as u64 + 1),
                Err(now) => used = now,
            }
        }
    }
}

#[cfg(all(test, not(spanlock_loom)))]
mod tests {
    use super::*;

    fn count(table: &Table) -> usize {
        let mut count = 0;
        table.for_each(|_| count += 1);
        count
    }

    #[test]
    fn a_full_table_refuses_new_keys_and_keeps_the_old() {
        let table = Table::new();
        let key = |number: u64| [number; 500];
        let ids: Vec<_> = (0..)
            .map_while(|n| Some(table.intern(&key(n), 2)?.id))
            .collect();
        assert_eq!(ids.len(), SEGMENTS * (SEGMENT_WORDS / (KEY_START + 502)));
        assert_eq!(count(&table), ids.len());
        for (number, id) in ids.iter().enumerate().step_by(61) {
            assert_eq!(table.intern(&key(number as u64), 2).unwrap().id, *id);
        }
    }

    #[test]
    fn entries_that_differ_only_in_length_are_distinct() {
        let table = Table::new();
        for (key, counters) in [(&[][..], 0), (&[0], 0), (&[0, 0], 0), (&[0], 1)] {
            table.intern(key, counters).unwrap();
        }
        assert_eq!(count(&table), 4);
    }
}
