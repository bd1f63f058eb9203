//! Works out a rule from a module's call frame information.
//!
//! gimli parses the tables. Its own evaluator tracks every register, in tens of KiB that would have
//! to be allocated or put on the caller's stack; the one here tracks the three that a walk needs.

use std::ops::Range;

use gimli::{
    BaseAddresses, CallFrameInstruction, CallFrameInstructionIter, EhFrame, EhFrameHdr,
    EhFrameOffset, EndianSlice, LittleEndian, Register, UnwindSection,
};

use super::module::Module;
use super::registers::Registers;

/// How to find the caller's registers. The CFA is the stack pointer as it was before the call.
///
/// | Bits | Meaning |
/// |---|---|
/// | 0 | There is a caller to be found |
/// | 1 | The CFA is measured from the frame pointer, not from the stack pointer |
/// | 2..24 | How many words above that register the CFA is |
/// | 24..44 | How many words below the CFA the frame pointer is saved; zero if it is unchanged |
/// | 44..64 | The same for the return address; zero if it is in the link register |
#[derive(Clone, Copy)]
pub(super) struct Rule(pub(super) u64);

const CFA: Field = Field { shift: 2, bits: 22 };
const SAVED_FP: Field = Field {
    shift: 24,
    bits: 20,
};
const SAVED_RETURN: Field = Field {
    shift: 44,
    bits: 20,
};

struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    fn pack(&self, bytes: i64) -> Option<u64> {
        let fits = bytes % 8 == 0 && (0..1 << self.bits).contains(&(bytes / 8));
        fits.then(|| (bytes as u64 / 8) << self.shift)
    }

    #[inline]
    fn bytes(&self, rule: Rule) -> u64 {
        (rule.0 >> self.shift & ((1 << self.bits) - 1)) * 8
    }
}

impl Rule {
    const STOP: Rule = Rule(0);
    const HAS_CALLER: u64 = 1;
    const FROM_FP: u64 = 2;

    /// The caller's registers, or `None` where the stack ends or stops making sense. `read`
    /// gives the word at an address.
    #[inline]
    pub(super) fn apply(
        self,
        frame: &Registers,
        mut read: impl FnMut(u64) -> Option<u64>,
    ) -> Option<Registers> {
        if self.0 & Self::HAS_CALLER == 0 {
            return None;
        }
        let base = if self.0 & Self::FROM_FP == 0 {
            frame.sp
        } else {
            frame.fp
        };
        let cfa = base
            .checked_add(CFA.bytes(self))
            .filter(|&cfa| cfa >= frame.sp)?;
        let mut saved = |field: Field, otherwise| match field.bytes(self) {
            0 => Some(otherwise),
            below => read(cfa.checked_sub(below)?),
        };
        let return_address = Registers::without_signature(saved(SAVED_RETURN, frame.lr)?);
        // One byte back is inside the call, also when the call is the last thing in its function.
        Some(Registers {
            pc: return_address.checked_sub(1)?,
            sp: cfa,
            fp: saved(SAVED_FP, frame.fp)?,
            lr: 0,
        })
    }

    /// How far above the frame pointer the CFA is, if it is measured from there.
    pub(super) fn above_fp(self) -> Option<u64> {
        (self.0 & Self::FROM_FP != 0).then(|| CFA.bytes(self))
    }

    pub(super) fn needs_link_register(self) -> bool {
        SAVED_RETURN.bytes(self) == 0
    }
}

/// Where a module's call frame information is read from.
pub(super) trait Tables {
    /// The address of `.eh_frame_hdr`.
    fn index(&self) -> Option<u64>;
    /// The bytes from `address` to the end of its segment.
    fn bytes(&self, address: u64) -> Option<&[u8]>;
}

impl Tables for Module {
    fn index(&self) -> Option<u64> {
        self.eh_frame_hdr()
    }

    fn bytes(&self, address: u64) -> Option<&[u8]> {
        self.bytes_from(address)
    }
}

/// What the tables say of a frame, for a walk that lacks registers and has to search.
#[derive(Clone)]
pub(super) struct Description {
    /// `None` where [`rule_at`] would stop.
    pub(super) rule: Option<Rule>,
    pub(super) is_outermost: bool,
    /// A signal handler returns here, though no call came from here.
    pub(super) is_trampoline: bool,
    pub(super) function: Range<u64>,
    /// The instruction after the one that sets the frame pointer.
    pub(super) framed_at: Option<u64>,
    /// How many bytes below the CFA the frame is known to reach.
    pub(super) least_size: u64,
}

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The rule for `pc`. It stops the walk if the module has no table, or one that needs other
/// registers or expressions, as those of signal trampolines do.
#[cold]
#[inline(never)]
pub(super) fn rule_at(module: &Module, pc: u64) -> Rule {
    let found = describe(module, pc).and_then(|description| description.rule);
    found.unwrap_or(Rule::STOP)
}

/// `None` if the tables do not cover `pc`.
pub(super) fn describe(module: &impl Tables, pc: u64) -> Option<Description> {
    let (section, bases, offset) = locate(module, pc)?;
    evaluate(&section, &bases, offset, pc)
}

/// Searches the module's index for the entry that may cover `pc`.
fn locate(
    module: &impl Tables,
    pc: u64,
) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses, EhFrameOffset)> {
    let index_address = module.index()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
    let index = EhFrameHdr::new(module.bytes(index_address)?, LittleEndian)
        .parse(&bases, 8)
        .ok()?;
    let section_address = index.eh_frame_ptr().direct().ok()?;
    let table = index.table()?;
    let offset = table
        .pointer_to_offset(table.lookup(pc, &bases).ok()?)
        .ok()?;
    let mut section = EhFrame::new(module.bytes(section_address)?, LittleEndian);
    section.set_vendor(Registers::VENDOR);
    Some((section, bases.set_eh_frame(section_address), offset))
}

fn evaluate(
    section: &EhFrame<Bytes>,
    bases: &BaseAddresses,
    offset: EhFrameOffset,
    pc: u64,
) -> Option<Description> {
    let entry = section.fde_from_offset(bases, offset, EhFrame::cie_from_offset);
    let entry = entry.as_ref().ok().filter(|entry| entry.contains(pc))?;
    let common = entry.cie();
    let mut evaluator = Evaluator {
        code_unit: common.code_alignment_factor(),
        data_unit: common.data_alignment_factor(),
        return_register: common.return_address_register(),
        location: entry.initial_address(),
        row: Row::default(),
        initial: Row::default(),
        remembered: Default::default(),
        depth: 0,
        framed_at: None,
        least_size: 0,
    };
    evaluator.run(common.instructions(section, bases), pc)?;
    evaluator.initial = evaluator.row;
    evaluator.run(entry.instructions(section, bases), pc)?;
    Some(Description {
        rule: evaluator.row.rule(),
        is_outermost: matches!(evaluator.row.return_address, Saved::Nowhere),
        is_trampoline: common.is_signal_trampoline(),
        function: entry.initial_address()..entry.end_address(),
        framed_at: evaluator.framed_at,
        least_size: evaluator.least_size as u64,
    })
}

/// Where a register of the caller is.
#[derive(Clone, Copy, Default)]
enum Saved {
    #[default]
    Unchanged,
    AtCfa(i64),
    Nowhere,
    Unknown,
}

#[derive(Clone, Copy, Default)]
struct Row {
    /// `None` if the CFA is given by an expression.
    cfa_register: Option<Register>,
    cfa_offset: i64,
    fp: Saved,
    return_address: Saved,
}

impl Row {
    fn rule(&self) -> Option<Rule> {
        let base = match self.cfa_register? {
            Registers::SP => 0,
            Registers::FP => Rule::FROM_FP,
            _ => return None,
        };
        let pack = |field: Field, place| match place {
            Saved::Unchanged => Some(0),
            Saved::AtCfa(offset @ ..0) => field.pack(offset.checked_neg()?),
            _ => None,
        };
        let saved = pack(SAVED_FP, self.fp)? | pack(SAVED_RETURN, self.return_address)?;
        Some(Rule(
            Rule::HAS_CALLER | base | CFA.pack(self.cfa_offset)? | saved,
        ))
    }
}

struct Evaluator {
    code_unit: u64,
    data_unit: i64,
    return_register: Register,
    location: u64,
    row: Row,
    /// The row that the common instructions left, which `Restore` goes back to.
    initial: Row,
    /// Compilers remember one row at a time, around an early return.
    remembered: [Row; 4],
    depth: usize,
    framed_at: Option<u64>,
    least_size: i64,
}

impl Evaluator {
    /// Carries out the instructions that apply at `pc`.
    fn run(&mut self, mut instructions: CallFrameInstructionIter<Bytes>, pc: u64) -> Option<()> {
        while self.location <= pc
            && let Some(instruction) = instructions.next().ok()?
        {
            self.step(instruction)?;
            if self.row.cfa_register == Some(Registers::FP) {
                self.framed_at.get_or_insert(self.location);
            }
            self.least_size = self.least_size.max(self.row.cfa_offset);
        }
        Some(())
    }

    fn step(&mut self, instruction: CallFrameInstruction<usize>) -> Option<()> {
        use CallFrameInstruction as Op;
        let data_unit = self.data_unit;
        let scaled = |factor: i64| factor.wrapping_mul(data_unit);
        let row = &mut self.row;
        match instruction {
            Op::SetLoc { address } => self.location = address,
            Op::AdvanceLoc { delta } => {
                self.location = self
                    .location
                    .saturating_add(self.code_unit.saturating_mul(delta.into()));
            }
            Op::DefCfa { register, offset } => {
                (row.cfa_register, row.cfa_offset) = (Some(register), offset as i64)
            }
            Op::DefCfaSf {
                register,
                factored_offset,
            } => {
                (row.cfa_register, row.cfa_offset) = (Some(register), scaled(factored_offset));
            }
            Op::DefCfaRegister { register } => row.cfa_register = Some(register),
            Op::DefCfaOffset { offset } => row.cfa_offset = offset as i64,
            Op::DefCfaOffsetSf { factored_offset } => row.cfa_offset = scaled(factored_offset),
            Op::DefCfaExpression { .. } => row.cfa_register = None,
            Op::SameValue { register } => self.set(register, Saved::Unchanged),
            Op::Offset {
                register,
                factored_offset,
            } => self.set(register, Saved::AtCfa(scaled(factored_offset as i64))),
            Op::OffsetExtendedSf {
                register,
                factored_offset,
            } => self.set(register, Saved::AtCfa(scaled(factored_offset))),
            Op::Undefined { register } => self.set(register, Saved::Nowhere),
            Op::ValOffset { register, .. }
            | Op::ValOffsetSf { register, .. }
            | Op::Register {
                dest_register: register,
                ..
            }
            | Op::Expression { register, .. }
            | Op::ValExpression { register, .. } => self.set(register, Saved::Unknown),
            Op::Restore {
                register: Registers::FP,
            } => row.fp = self.initial.fp,
            Op::Restore { register } => self.set(register, self.initial.return_address),
            Op::RememberState => {
                *self.remembered.get_mut(self.depth)? = *row;
                self.depth += 1;
            }
            Op::RestoreState => {
                self.depth = self.depth.checked_sub(1)?;
                *row = *self.remembered.get(self.depth)?;
            }
            Op::ArgsSize { .. } | Op::NegateRaState | Op::Nop => {}
        }
        Some(())
    }

    /// Of the registers that a walk does not follow, this notes only the room that they take.
    fn set(&mut self, register: Register, place: Saved) {
        if let Saved::AtCfa(offset) = place {
            self.least_size = self.least_size.max(offset.saturating_neg());
        }
        if register == Registers::FP {
            self.row.fp = place;
        } else if register == self.return_register {
            self.row.return_address = place;
        }
    }
}
