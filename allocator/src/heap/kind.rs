//! Finds out what a block is from its address.

use super::class::Class;
use super::directory::{self, Mapping};
use super::large::Large;
use super::os;
use super::region::{Region, Tag};
use super::units::{Address, CHUNK, SLICE};

/// What a live block is.
#[derive(Clone, Copy)]
pub enum Kind {
    Small(Class),
    SampledSmall(Class),
    Large(Large),
    Mapping(Mapping),
}

impl Kind {
    /// # Safety
    ///
    /// The block is live and the caller's.
    #[inline]
    pub unsafe fn of(block: Address) -> Self {
        if block.is_aligned(CHUNK) {
            if let Some(mapping) = directory::mapping_at(block) {
                return Self::Mapping(mapping);
            } else if !directory::is_in_region(block) {
                os::fatal("double free or invalid pointer", block);
            }
        }
        // SAFETY: whatever is not a mapping lies in a region.
        let region = unsafe { Region::containing(block) };
        let kind = match region.tag(block) {
            Tag::LARGE | Tag::SAMPLED_LARGE if block.is_aligned(SLICE) => {
                // SAFETY: the tag says that a large block starts here.
                Some(Self::Large(unsafe { Large::at(block) }))
            }
            // A sampled span is one slice, so this descriptor is the span's.
            Tag::SAMPLED_SPAN => region
                .span(block)
                .bin()
                .map(|bin| Self::SampledSmall(bin.class())),
            tag => tag.class().map(Self::Small),
        };
        kind.unwrap_or_else(|| os::fatal("double free or invalid pointer", block))
    }

    pub fn size(self) -> usize {
        match self {
            Self::Small(class) | Self::SampledSmall(class) => class.size(),
            Self::Large(large) => large.size(),
            Self::Mapping(mapping) => mapping.len,
        }
    }

    /// The step in which blocks of this kind change size in place.
    pub fn granule(self) -> usize {
        match self {
            Self::Small(_) | Self::SampledSmall(_) => 0,
            Self::Large(_) => SLICE,
            Self::Mapping(_) => CHUNK,
        }
    }

    pub fn is_sampled(self) -> bool {
        match self {
            Self::Small(_) => false,
            Self::SampledSmall(_) => true,
            Self::Large(large) => large.is_sampled(),
            Self::Mapping(mapping) => mapping.sampled,
        }
    }

    /// For a small block its span decides.
    pub fn set_sampled(self, sampled: bool) {
        match self {
            Self::Small(_) | Self::SampledSmall(_) => {}
            Self::Large(large) => large.set_sampled(sampled),
            Self::Mapping(mapping) => directory::insert(Mapping { sampled, ..mapping }),
        }
    }
}
