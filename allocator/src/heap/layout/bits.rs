//! Runs of set bits, for the maps of chunks and regions.

#![forbid(unsafe_code)]

/// `len` set bits from `start` on.
#[inline]
pub fn range(start: usize, len: usize) -> u128 {
    (!u128::MAX.unbounded_shl(len as u32)).unbounded_shl(start as u32)
}

/// The positions at which `len` set bits begin.
#[inline]
pub fn run_starts(mut map: u128, len: usize) -> u128 {
    let mut covered = 1;
    while covered < len {
        let step = covered.min(len - covered);
        map &= map.unbounded_shr(step as u32);
        covered += step;
    }
    map
}

#[inline]
pub fn lowest(map: u128) -> Option<usize> {
    (map != 0).then(|| map.trailing_zeros() as usize)
}

/// The position of each set bit, lowest first.
pub fn positions(mut map: u128) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let position = lowest(map)?;
        map &= map - 1;
        Some(position)
    })
}

/// The start and length of each run, lowest first.
pub fn runs(mut map: u128) -> impl Iterator<Item = (usize, usize)> {
    std::iter::from_fn(move || {
        let start = lowest(map)?;
        let len = (map >> start).trailing_ones() as usize;
        map &= !range(start, len);
        Some((start, len))
    })
}

#[inline]
pub fn longest_run(mut map: u64) -> usize {
    let mut longest = 0;
    while map != 0 {
        map >>= map.trailing_zeros();
        let len = map.trailing_ones();
        longest = longest.max(len);
        map = map.unbounded_shr(len);
    }
    longest as usize
}

/// Every `step`th of 64 bits, where `step` is a power of two up to 64.
#[inline]
pub fn multiples(step: usize) -> u64 {
    let (mut map, mut width) = (1, step);
    while width < 64 {
        map |= map << width;
        width *= 2;
    }
    map
}

/// The bits of `map` that fill an aligned group of `group`, a power of two up to 64.
pub fn whole_groups(map: u64, group: usize) -> u64 {
    let starts = run_starts(map.into(), group) as u64 & multiples(group);
    starts.wrapping_mul(range(0, group) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_agree_with_a_bit_by_bit_search() {
        let mut rng = fastrand::Rng::with_seed(1);
        let random = (0..2000).map(|_| rng.u64(..) | rng.u64(..) | rng.u64(..));
        for map in random.chain([0, 1, 1 << 63, u64::MAX]) {
            let fits = |at: usize, len: usize| (at..at + len).all(|i| i < 64 && map >> i & 1 == 1);
            let longest = (1..=64).rfind(|&len| (0..64).any(|at| fits(at, len)));
            assert_eq!(longest_run(map), longest.unwrap_or(0));
            for len in [1, 2, 3, 7, 20, 64] {
                let expected = (0..64).filter(|&at| fits(at, len));
                assert!(positions(run_starts(map.into(), len)).eq(expected));
            }
            let rebuilt: u128 = runs(map.into()).map(|(at, len)| range(at, len)).sum();
            assert_eq!(rebuilt, map.into());
        }
    }

    #[test]
    fn a_release_is_rounded_inward_to_whole_pages() {
        assert_eq!(whole_groups(0b0111_1110, 1), 0b0111_1110);
        assert_eq!(whole_groups(0b0111_1110, 2), 0b0011_1100);
        assert_eq!(whole_groups(0b0111_1110, 4), 0);
        assert_eq!(whole_groups(u64::MAX, 64), u64::MAX);
    }
}
