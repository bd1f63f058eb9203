//! Works out a rule from a module's call frame information.
//!
//! gimli parses the tables. Its own evaluator tracks every register, in tens of KiB that would have
//! to be allocated or put on the caller's stack; the one here tracks the three that a walk needs.

use gimli::{
    BaseAddresses, CallFrameInstruction, CallFrameInstructionIter, EhFrame, EhFrameHdr,
    EhFrameOffset, EndianSlice, LittleEndian, Register, UnwindSection,
};

use super::memory::StackReader;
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

    /// The caller's registers, or `None` where the stack ends or stops making sense.
    #[inline]
    pub(super) fn apply(self, frame: &Registers, stack: &mut StackReader) -> Option<Registers> {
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
            below => stack.read(cfa.checked_sub(below)?),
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
}

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The rule for `pc`. It stops the walk if the module has no table, or one that needs other
/// registers or expressions, as those of signal trampolines do.
#[cold]
#[inline(never)]
pub(super) fn rule_at(module: &Module, pc: u64) -> Rule {
    let found = locate(module, pc)
        .and_then(|(section, bases, offset)| evaluate(&section, &bases, offset, pc));
    found.unwrap_or(Rule::STOP)
}

/// Searches the module's index for the entry that may cover `pc`.
fn locate(module: &Module, pc: u64) -> Option<(EhFrame<Bytes<'_>>, BaseAddresses, EhFrameOffset)> {
    let index_address = module.eh_frame_hdr()?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(index_address);
    let index = EhFrameHdr::new(module.bytes_from(index_address)?, LittleEndian)
        .parse(&bases, 8)
        .ok()?;
    let section_address = index.eh_frame_ptr().direct().ok()?;
    let table = index.table()?;
    let offset = table
        .pointer_to_offset(table.lookup(pc, &bases).ok()?)
        .ok()?;
    let mut section = EhFrame::new(module.bytes_from(section_address)?, LittleEndian);
    section.set_vendor(Registers::VENDOR);
    Some((section, bases.set_eh_frame(section_address), offset))
}

fn evaluate(
    section: &EhFrame<Bytes>,
    bases: &BaseAddresses,
    offset: EhFrameOffset,
    pc: u64,
) -> Option<Rule> {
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
    };
    evaluator.run(common.instructions(section, bases), pc)?;
    evaluator.initial = evaluator.row;
    evaluator.run(entry.instructions(section, bases), pc)?;
    evaluator.row.rule()
}

/// Where a register of the caller is.
#[derive(Clone, Copy, Default)]
enum Saved {
    #[default]
    Unchanged,
    AtCfa(i64),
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
}

impl Evaluator {
    /// Carries out the instructions that apply at `pc`.
    fn run(&mut self, mut instructions: CallFrameInstructionIter<Bytes>, pc: u64) -> Option<()> {
        while self.location <= pc
            && let Some(instruction) = instructions.next().ok()?
        {
            self.step(instruction)?;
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
            Op::Undefined { register }
            | Op::ValOffset { register, .. }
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

    /// Ignores the registers that a walk does not follow.
    fn set(&mut self, register: Register, place: Saved) {
        if register == Registers::FP {
            self.row.fp = place;
        } else if register == self.return_register {
            self.row.return_address = place;
        }
    }
}
