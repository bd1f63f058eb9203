//! Rosters, which let a search for empty chunks pass over many regions without visiting them.

#![forbid(unsafe_code)]

use super::units::Slices;

/// A roster stands for 16 GiB.
pub const REGIONS_PER_ROSTER: usize = 64;

/// The empty chunks that a search may use.
#[derive(Clone, Copy)]
pub enum Among {
    All,
    /// Those with resident slices.
    Spare,
    /// Those with none.
    Fresh,
}

/// Consecutive regions of a pool. For each, and each kind of search, it has a length that no free run there
/// exceeds. A search that fails lowers it, and any change to the region raises it again. Zeroes are valid.
pub struct Roster<R> {
    regions: [Option<R>; REGIONS_PER_ROSTER],
    longest: [[u16; REGIONS_PER_ROSTER]; 3],
}

impl<R: Copy> Roster<R> {
    pub fn enter(&mut self, place: usize, region: R) {
        self.regions[place % REGIONS_PER_ROSTER] = Some(region);
        self.note_change(place);
    }

    #[inline]
    pub fn note_change(&mut self, place: usize) {
        (self.longest.iter_mut()).for_each(|all| all[place % REGIONS_PER_ROSTER] = u16::MAX);
    }

    pub fn note_longest(&mut self, place: usize, among: Among, len: Slices) {
        self.longest[among as usize][place % REGIONS_PER_ROSTER] = len.0 as u16;
    }

    /// The first region, from a place on, that may have room for a run.
    #[inline]
    pub fn candidate(&self, from: usize, among: Among, len: Slices) -> Option<(usize, R)> {
        let longest = &self.longest[among as usize];
        let may_fit = |longest: u16| usize::from(longest) >= len.0;
        // This takes a few vector instructions, and settles it for a full roster.
        if !may_fit(longest.iter().copied().fold(0, u16::max)) {
            return None;
        }
        let place = (from..REGIONS_PER_ROSTER).find(|&place| may_fit(longest[place]))?;
        Some((place, self.regions[place]?))
    }
}
