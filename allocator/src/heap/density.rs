//! Guesses whether a program fills its large blocks.
//!
//! A large block on huge pages is much quicker to fill, but one byte written makes 2 MiB resident, and
//! then the kernel cannot say how much is really used. So huge pages are given on credit. When that has
//! run out a block goes on small pages, and what the program does with it decides on more credit.

use super::locks::{self, ForkLock, InnerLock};
use super::os;
use super::pool::DENSE;
use super::units::{Address, CHUNK, MIB};

/// The first credit, and the least renewal: what a program that touches almost nothing can waste.
const CREDIT: usize = 32 * MIB;
/// Requests for which one witness is asked, since another thread may still be filling it.
const QUESTIONS: u8 = 4;

struct Density {
    credit: usize,
    /// The start of a recent block on small pages. It may have been freed since, which only spoils a guess.
    witness: Option<(Address, usize)>,
    questions: u8,
}

static DENSITY: InnerLock<Density> = InnerLock::new(Density {
    credit: CREDIT,
    witness: None,
    questions: 0,
});

/// Whether a new large block should have fresh huge pages. If not, name it to [`observe`].
pub fn expects_filling(bytes: usize) -> bool {
    let cost = bytes.next_multiple_of(CHUNK);
    let witness = {
        let mut density = DENSITY.lock(&locks::DENSITY);
        if let Some(left) = density.credit.checked_sub(cost) {
            density.credit = left;
            return true;
        }
        density.questions = density.questions.saturating_sub(1);
        density.witness
    };
    let filled = witness.is_some_and(|(start, len)| is_filled(start, len));
    if filled {
        *DENSITY.lock(&locks::DENSITY) = Density {
            credit: DENSE.held_bytes().max(CREDIT).saturating_sub(cost),
            witness: None,
            questions: 0,
        };
    }
    filled
}

/// Gives back the credit of a block that has been freed.
pub fn refund(bytes: usize) {
    let mut density = DENSITY.lock(&locks::DENSITY);
    density.credit = density.credit.max((density.credit + bytes).min(CREDIT));
}

pub fn observe(start: Address, len: usize) {
    let mut density = DENSITY.lock(&locks::DENSITY);
    if density.questions == 0 {
        (density.witness, density.questions) = (Some((start, len.min(CREDIT))), QUESTIONS);
    }
}

/// Whether at least half of a range on small pages has been touched.
pub fn is_filled(start: Address, len: usize) -> bool {
    2 * os::resident_bytes(start, len) >= len
}

pub fn fork_lock() -> &'static dyn ForkLock {
    &DENSITY
}
