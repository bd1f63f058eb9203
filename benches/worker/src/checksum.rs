//! The proof that every contender did the same work.

/// A running hash of a workload's results: cheap, sensitive to order, and the same in every process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Checksum(u64);

impl Checksum {
    #[inline]
    pub fn add(&mut self, value: u64) {
        // The added 1 makes a run of zeros count.
        self.0 = (self.0.rotate_left(23) ^ value)
            .wrapping_add(1)
            .wrapping_mul(0x9e37_79b9_7f4a_7c15);
    }

    pub fn add_bytes(&mut self, bytes: &[u8]) {
        let (words, tail) = bytes.as_chunks();
        for &word in words {
            self.add(u64::from_le_bytes(word));
        }
        for &byte in tail {
            self.add(byte.into());
        }
    }

    #[inline]
    pub fn value(self) -> u64 {
        self.0
    }
}

impl FromIterator<u64> for Checksum {
    fn from_iter<I: IntoIterator<Item = u64>>(values: I) -> Checksum {
        let mut checksum = Checksum::default();
        values.into_iter().for_each(|value| checksum.add(value));
        checksum
    }
}
