//! Seeded text.

use fastrand::Rng;

/// A vocabulary from which, as in a language, a few words are drawn often and most seldom.
pub struct Words {
    vocabulary: Vec<String>,
    pub rng: Rng,
}

impl Words {
    pub fn new(distinct: usize) -> Words {
        let mut rng = Rng::with_seed(1);
        let word = |_| (0..rng.usize(3..12)).map(|_| rng.lowercase()).collect();
        Words {
            vocabulary: (0..distinct).map(word).collect(),
            rng,
        }
    }

    pub fn word(&mut self) -> &str {
        let rank = log_uniform(&mut self.rng, 1, self.vocabulary.len());
        &self.vocabulary[rank - 1]
    }

    /// From one to `most` words.
    pub fn phrase(&mut self, most: usize, separator: &str) -> String {
        let mut phrase = self.word().to_owned();
        for _ in 1..self.rng.usize(1..=most) {
            phrase.push_str(separator);
            phrase.push_str(self.word());
        }
        phrase
    }
}

/// A number from `least` to `most`, each doubling as likely as the next.
pub fn log_uniform(rng: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(rng.f64())) as usize
}
