//! Counts resident memory: the kernel says which pages are, and the heap says what they hold.

use super::bin::BinId;
use super::pool::{POOLS, Pool};
use super::region::{Chunk, Region, Tag};
use super::units::{CHUNK, SLICE};
use super::{bits, directory, mapping, os, registry};
use crate::Stats;

pub fn census() -> Stats {
    let mut stats = Stats {
        huge_pages: os::bytes_on_huge_pages(),
        live: directory::mappings()
            .map(|mapping| os::resident_bytes(mapping.start, mapping.len))
            .sum(),
        awaiting_release: mapping::cached_resident_bytes(),
        ..Stats::default()
    };
    for pool in POOLS {
        for region in pool.regions() {
            stats.metadata += os::resident_bytes(region.start(), Region::header_len());
            for index in bits::positions(pool.with(|_| region.mapped.get())) {
                count_chunk(pool, region.chunk(index), &mut stats);
            }
        }
    }
    // So far all of every span counts as free. Blocks that were never written may not be resident.
    let cached = registry::cached_bytes();
    let out: usize = BinId::all(registry::shards_in_use())
        .map(BinId::bytes_out)
        .sum();
    let small = out.saturating_sub(cached).min(stats.free_in_spans);
    stats.live += small;
    stats.thread_cached = cached.min(stats.free_in_spans - small);
    stats.free_in_spans -= small + stats.thread_cached;
    stats
}

fn count_chunk(pool: &Pool, chunk: &Chunk, stats: &mut Stats) {
    let (used, dirty, resident) =
        pool.with(|_| (chunk.used.get(), chunk.dirty.get(), chunk.resident.get()));
    if used | dirty | resident == 0 {
        return;
    }
    os::for_resident_pages(chunk.start(), CHUNK, |page, len| {
        for part in (0..len).step_by(SLICE).map(|offset| page + offset) {
            let bit = 1 << part.slice_in_chunk();
            let account = match chunk.region().tag(part) {
                _ if !used & dirty & bit != 0 => &mut stats.awaiting_release,
                // A chunk that is being made ready is all used, and not yet known to be resident.
                _ if used & resident & bit == 0 => &mut stats.prezeroed,
                Tag::CACHE => &mut stats.metadata,
                Tag::NONE | Tag::LARGE | Tag::SAMPLED_LARGE => &mut stats.live,
                _ => &mut stats.free_in_spans,
            };
            *account += len.min(SLICE);
        }
    });
}

pub fn check() -> Result<(), crate::Corruption> {
    BinId::all(registry::shards_in_use()).try_for_each(BinId::check)
}
