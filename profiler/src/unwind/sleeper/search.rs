//! Finds a frame's caller, also where that takes a register which is unknown.
//!
//! A stack is littered with the return addresses of calls that have ended, and these often lead on to
//! the real frames. So looking like one is not enough. It must be just where the function's prologue says
//! that its frame ends, or else follow a call of that very function. Failing both, the stack is cut.

use std::ops::Range;

use super::code::{Call, Code};
use crate::os::linux::SMALLEST_PAGE as PAGE;
use crate::unwind::Registers;
use crate::unwind::cfi::{Description, Rule};

/// Both processors keep the stack pointer a multiple of this at each call.
const ALIGNMENT: u64 = 16;
/// The most that arguments which were pushed for a call are taken to add to a frame.
const ARGUMENTS: u64 = 32;
/// How far a search goes. A longer one costs more when it fails, for each thread that it fails for.
const REACH: u64 = 16 << 10;
/// The same past the C library's own frames, which are small where threads sleep.
const SHORT_REACH: u64 = 1 << 10;
/// How many callers of a candidate must make sense too.
const WITNESSES: usize = 16;

#[derive(Clone, Copy)]
pub(super) enum Step {
    Caller(Registers),
    /// The thread began here, or in code without tables.
    End,
    /// The tables have a rule here that no walk of ours can follow.
    Unsupported,
    Lost,
}

impl From<Option<Registers>> for Step {
    fn from(caller: Option<Registers>) -> Self {
        caller.map_or(Step::Lost, Step::Caller)
    }
}

/// One walk of one stack.
pub(super) struct Walk<'a> {
    code: &'a mut Code,
    /// The pages read so far, by address. One that is not mapped is empty.
    pages: Vec<(u64, Vec<u8>)>,
}

impl<'a> Walk<'a> {
    pub(super) fn new(code: &'a mut Code) -> Self {
        let pages = Vec::new();
        Self { code, pages }
    }

    pub(super) fn first_step(&mut self, leaf: &Registers) -> Step {
        let Some(frame) = self.code.describe(leaf.pc) else {
            return self.past_code_without_tables(leaf).into();
        };
        match frame.rule {
            Some(rule) if rule.needs_link_register() => self.without_lr(leaf, &frame, rule).into(),
            _ => self.step(leaf),
        }
    }

    pub(super) fn step(&mut self, registers: &Registers) -> Step {
        if registers.fp == 0
            && let Some(frame) = self.code.describe(registers.pc)
            && let Some(rule) = frame.rule.filter(|rule| rule.above_fp().is_some())
        {
            let caller = self.by_size(registers, &frame, rule);
            return (caller.or_else(|| self.by_callee(registers, &frame, rule))).into();
        }
        self.follow(registers)
    }

    /// A step without any search.
    fn follow(&mut self, registers: &Registers) -> Step {
        let Some(frame) = self.code.describe(registers.pc) else {
            let is_code = self.code.contains(registers.pc);
            return if is_code { Step::End } else { Step::Lost };
        };
        match frame.rule {
            Some(rule) => rule.apply(registers, |at| self.word(at)).into(),
            None if frame.is_outermost => Step::End,
            None => Step::Unsupported,
        }
    }

    /// The caller of a frame without its frame pointer, from the size that its prologue gives it.
    fn by_size(&mut self, at: &Registers, frame: &Description, rule: Rule) -> Option<Registers> {
        let sizes = self.code.frame_size(at.pc, frame)?;
        let is_fixed = sizes.end - sizes.start == 1;
        let sizes = sizes.start..sizes.end.saturating_add(ARGUMENTS + ALIGNMENT - 1);
        let found = Vec::from_iter(ends(at.sp, sizes).filter_map(|cfa| self.if_at(cfa, at, rule)));
        let direct = Call::To(frame.function.start);
        // The call may also be indirect, or to a function that jumped to this one.
        let by_place = found.first().filter(|_| is_fixed || found.len() == 1);
        let by_call = found.iter().find(|(call, _)| *call == direct);
        by_call.or(by_place).map(|&(_, caller)| caller)
    }

    /// The same, from the nearest return address that follows a call of its function.
    fn by_callee(&mut self, at: &Registers, frame: &Description, rule: Rule) -> Option<Registers> {
        let sizes = frame.least_size..frame.least_size.saturating_add(REACH);
        let mut found = ends(at.sp, sizes).filter_map(|cfa| self.if_at(cfa, at, rule));
        let direct = Call::To(frame.function.start);
        Some(found.find(|(call, _)| *call == direct)?.1)
    }

    /// The caller, and its call, if it makes sense that the frame ends at `cfa`.
    fn if_at(&mut self, cfa: u64, at: &Registers, rule: Rule) -> Option<(Call, Registers)> {
        let fp = cfa.checked_sub(rule.above_fp()?)?;
        let caller = rule.apply(&Registers { fp, ..*at }, |at| self.word(at))?;
        let call = self.code.call_at(caller.pc)?;
        (self.leads_on(caller, Self::follow)).then_some((call, caller))
    }

    /// Whether the next few callers of a frame are all in the middle of calls.
    fn leads_on(&mut self, mut frame: Registers, step: fn(&mut Self, &Registers) -> Step) -> bool {
        for _ in 0..WITNESSES {
            frame = match step(self, &frame) {
                Step::Caller(caller) => caller,
                Step::End | Step::Unsupported => return true,
                Step::Lost => return false,
            };
            match self.code.call_at(frame.pc) {
                // The frame below has tables, so it is not that of a function without.
                Some(Call::To(callee)) if self.code.describe(callee).is_none() => return false,
                Some(_) => {}
                None => return (self.code.describe(frame.pc)).is_some_and(|it| it.is_trampoline),
            }
        }
        true
    }

    /// The nearest frame with tables above a leaf that has none, as is so for all of musl.
    fn past_code_without_tables(&mut self, leaf: &Registers) -> Option<Registers> {
        slots(leaf.sp, SHORT_REACH).find_map(|slot| {
            let pc = self.call_returning_through(slot)?;
            if let Call::To(callee) = self.code.call_at(pc)?
                && self.code.describe(callee).is_some()
            {
                return None;
            }
            self.code.describe(pc)?;
            let (sp, fp, lr) = (slot + 8, 0, 0);
            let caller = Registers { pc, sp, fp, lr };
            self.leads_on(caller, Self::step).then_some(caller)
        })
    }

    /// The caller of a leaf whose return address is only in aarch64's link register.
    ///
    /// The caller's own return address is on the stack, and the call before that says which function
    /// it is. That function must call the leaf, and have a frame that ends at that return address.
    fn without_lr(&mut self, leaf: &Registers, own: &Description, rule: Rule) -> Option<Registers> {
        slots(leaf.sp, REACH).find_map(|slot| {
            let outer_call = self.call_returning_through(slot)?;
            let Call::To(function) = self.code.call_at(outer_call)? else {
                return None;
            };
            let function = self.code.describe(function)?.function;
            let sites = self.code.calls_to(own.function.start, &function);
            let lr = sites.first()? + 1;
            let mut caller = rule.apply(&Registers { lr, ..*leaf }, |at| self.word(at))?;
            let frame = self.code.describe(caller.pc)?;
            let rule = frame.rule?;
            let outer = match rule.above_fp() {
                Some(_) => self.by_size(&caller, &frame, rule)?,
                None => rule.apply(&caller, |at| self.word(at))?,
            };
            if let Some(above) = rule.above_fp() {
                caller.fp = outer.sp - above;
            }
            // With no telling which of several calls it is in, it is shown at its start.
            if sites.len() > 1 {
                caller.pc = frame.framed_at?;
            }
            let fits = outer.pc == outer_call && slot < outer.sp;
            (fits && self.leads_on(caller, Self::step)).then_some(caller)
        })
    }

    /// The last byte of the call, supposing that `slot` holds a return address.
    fn call_returning_through(&mut self, slot: u64) -> Option<u64> {
        Registers::without_signature(self.word(slot)?).checked_sub(1)
    }

    fn word(&mut self, address: u64) -> Option<u64> {
        let page = address & !(PAGE - 1);
        let known = self.pages.iter().rposition(|(start, _)| *start == page);
        let index = known.unwrap_or_else(|| {
            let bytes = self.code.memory.bytes(page, PAGE as usize);
            self.pages.push((page, bytes.unwrap_or_default()));
            self.pages.len() - 1
        });
        let bytes = self.pages[index].1.get((address - page) as usize..)?;
        Some(u64::from_ne_bytes(*bytes.first_chunk()?))
    }
}

/// Where a frame that starts at `sp` could end, with one of these sizes.
fn ends(sp: u64, sizes: Range<u64>) -> impl Iterator<Item = u64> {
    let first = sp.saturating_add(sizes.start);
    let first = first.checked_next_multiple_of(ALIGNMENT);
    (first.unwrap_or(u64::MAX)..sp.saturating_add(sizes.end)).step_by(ALIGNMENT as usize)
}

fn slots(sp: u64, reach: u64) -> impl Iterator<Item = u64> {
    (sp..sp.saturating_add(reach)).step_by(8)
}
