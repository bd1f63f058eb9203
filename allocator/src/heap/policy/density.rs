//! Guesses whether a program fills its big blocks.
//!
//! A block on huge pages is much quicker to fill, but one byte written makes 2 MiB resident, and then the
//! kernel cannot say how much is really used. So huge pages are given on credit. When that has run out a
//! block goes on small pages as a *probe*, and what the program does with it decides on more.

use crate::heap::layout::CHUNK;
use crate::heap::os::{Address, KIB, MIB};

/// Smaller blocks share pages, and are taken to be filled.
pub const LEAST_GUESSED: usize = 32 * KIB;
/// What the groups that have shown nothing yet may take between them, and the usual renewal.
const CREDIT: usize = 16 * MIB;
/// What a mapping on huge pages is assumed to waste if it is barely touched: one at each end. Charging
/// its whole size would put a program's one big table on small pages.
const MAPPING_CHARGE: usize = 2 * CHUNK;
const MAPPINGS_CREDIT: usize = 8 * MAPPING_CHARGE;
/// Requests for which one probe is looked at, since another thread may still be filling it.
const LOOKS_PER_PROBE: u8 = 4;
/// A look takes several system calls. After this many empty probes a group counts as sparse, and there is
/// one look for each credit's worth of requests.
const MOST_DOUBTS: u8 = 4;
const DOUBLINGS: usize = 16;

/// Requests that are expected to be used alike: those within one doubling of size, zeroed or not.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Group(usize);

impl Group {
    /// All that are not zeroed.
    pub const MAPPINGS: Self = Self(2 * DOUBLINGS);

    pub fn of(size: usize, zeroed: bool) -> Self {
        let doubling = (size / LEAST_GUESSED).max(1).ilog2() as usize;
        Self(2 * doubling.min(DOUBLINGS - 1) + usize::from(zeroed))
    }

    pub fn is_zeroed(self) -> bool {
        self.0 % 2 == 1
    }

    pub fn bit(self) -> u64 {
        1 << self.0
    }

    fn charge(self, size: usize) -> usize {
        if self == Self::MAPPINGS {
            MAPPING_CHARGE
        } else {
            size
        }
    }
}

/// A block on small pages. It may have been freed since, which only spoils a guess.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    pub start: Address,
    pub len: usize,
}

impl Probe {
    /// Whether half of it is `resident`, judging by at most 2 MiB in four places.
    pub fn is_filled(self, resident: impl Fn(Address, usize) -> usize) -> bool {
        if self.len <= CHUNK {
            return 2 * resident(self.start, self.len) >= self.len;
        }
        let part = |index| resident(self.start + self.len / 4 * index, CHUNK / 4);
        2 * (0..4).map(part).sum::<usize>() >= CHUNK
    }
}

#[derive(Clone, Copy)]
struct Account {
    credit: usize,
    /// Its part of the common credit.
    borrowed: usize,
    /// Whether a probe of its own was ever filled. It then leaves the common credit to newcomers.
    renewed: bool,
    /// What it has placed. Each empty probe takes most of this away.
    record: usize,
    probe: Option<Probe>,
    looks: u8,
    doubts: u8,
    bytes_before_look: usize,
}

pub struct Credit {
    common: usize,
    accounts: [Account; Group::MAPPINGS.0 + 1],
}

impl Credit {
    pub const NEW: Self = {
        let mut accounts = [Account {
            credit: 0,
            borrowed: 0,
            renewed: false,
            record: 0,
            probe: None,
            looks: 0,
            doubts: 0,
            bytes_before_look: 0,
        }; _];
        accounts[Group::MAPPINGS.0].credit = MAPPINGS_CREDIT;
        let common = CREDIT;
        Self { common, accounts }
    };

    /// Pays for a block's huge pages, or gives the probe if it is time to look at it. Zeroed blocks are
    /// often tables that stay untouched, and get nothing until one was filled.
    pub fn spend(&mut self, group: Group, size: usize) -> Result<(), Option<Probe>> {
        let (account, charge) = (&mut self.accounts[group.0], group.charge(size));
        let is_new = !account.renewed && account.doubts == 0;
        let may_borrow = is_new && !group.is_zeroed() && group != Group::MAPPINGS;
        if let Some(rest) = account.credit.checked_sub(charge) {
            account.credit = rest;
        } else if may_borrow && self.common > 0 {
            let loan = charge.min(self.common);
            (self.common, account.borrowed) = (self.common - loan, account.borrowed + loan);
        } else {
            account.bytes_before_look = account.bytes_before_look.saturating_sub(size);
            return Err(account.probe.filter(|_| account.bytes_before_look == 0));
        }
        account.record = account.record.saturating_add(charge);
        Ok(())
    }

    pub fn offer_probe(&mut self, group: Group, probe: Probe) {
        self.accounts[group.0].probe.get_or_insert(probe);
    }

    /// The probe was filled. The credit grows with the group's record, so that a stray filled block earns
    /// little, up to what a heap that holds `held` and may take `left` more can afford to waste.
    pub fn renew(&mut self, group: Group, size: usize, held: usize, left: usize) {
        let (account, charge) = (&mut self.accounts[group.0], group.charge(size));
        let record = account.record.min(held.max(16 * charge)) + charge;
        let most = CREDIT.max(record / 8).max(16 * charge).min(left / 4);
        self.common += account.borrowed;
        *account = Account {
            credit: most.min(3 * record),
            record,
            renewed: true,
            // Too little is left for even one block, and looking again at once would not change that.
            bytes_before_look: if most < charge { CREDIT } else { 0 },
            ..Self::NEW.accounts[0]
        };
    }

    /// The probe was not filled.
    pub fn doubt(&mut self, group: Group) {
        let account = &mut self.accounts[group.0];
        account.looks += 1;
        if account.looks == LOOKS_PER_PROBE || account.doubts == MOST_DOUBTS {
            (account.probe, account.looks) = (None, 0);
            account.doubts = (account.doubts + 1).min(MOST_DOUBTS);
            account.record /= 4;
        }
        if account.doubts == MOST_DOUBTS {
            account.bytes_before_look = CREDIT;
        }
    }

    pub fn is_sparse(&self, group: Group) -> bool {
        self.accounts[group.0].doubts == MOST_DOUBTS
    }

    /// A mapping on huge pages is gone.
    pub fn refund_mapping(&mut self) {
        let credit = &mut self.accounts[Group::MAPPINGS.0].credit;
        *credit = (*credit + MAPPING_CHARGE).min(MAPPINGS_CREDIT.max(*credit));
    }
}

/// Whether most of so many pages were written, from as few of seven as settle it. They are spread by the
/// golden ratio, so that no stride of the program's meets them all.
pub fn is_mostly_written(pages: usize, mut is_written: impl FnMut(usize) -> bool) -> bool {
    let mut votes = [0; 2];
    for sample in 1.. {
        let written = is_written((sample * 40503 % 65536 * pages) >> 16);
        votes[usize::from(written)] += 1;
        if votes[usize::from(written)] == 4 {
            break;
        }
    }
    votes[1] == 4
}
