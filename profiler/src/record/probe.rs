//! Has running threads take their own stacks, once each.
//!
//! A thread is asked by a timer on its CPU clock, which runs out at the next tick that finds it running.
//! A signal sent outright could find that the thread had just fallen asleep, and cut its sleep short.

use std::io;
use std::time::Duration;

use spanlock_base::clock::Nanos;

use super::tables::rcu::RcuSlot;
use super::tables::table::{Entry, Table};
use crate::os::threads::ThreadId;
use crate::os::timer::{Tag, Timer};
use crate::unwind::{self, Registers};

/// As many as the server has workers.
static PROBES: [RcuSlot<Probe>; 16] = [const { RcuSlot::new() }; _];

/// The answers to one caller. Its tables are mapped at the first answer, and unmapped when it is dropped.
pub(crate) struct Probe {
    tag: Tag,
    stacks: Table,
    /// Each key is a thread's id and that of its stack.
    answers: Table,
}

impl Probe {
    pub(crate) fn new() -> Self {
        Self {
            tag: Tag::unique(),
            stacks: Table::new(),
            answers: Table::new(),
        }
    }

    /// Takes the answers that come while `work` runs. With no slot free, this first waits for one.
    pub(crate) fn listen_during(&self, mut work: impl FnMut()) {
        // Yielding would never let a reader of lower priority finish.
        let pause = || std::thread::sleep(Duration::from_micros(100));
        while !(PROBES.iter()).any(|slot| slot.publish(self, pause, &mut work).is_some()) {
            pause();
        }
    }

    /// The question stands until the timer is dropped. The handler must be installed.
    pub(crate) fn ask(&self, thread: ThreadId) -> io::Result<Timer> {
        Timer::start(thread, self.tag, Nanos(1), Nanos(0))
    }

    /// Shows `visit` each thread that has answered, with its stack.
    pub(crate) fn for_each_answer(&self, mut visit: impl FnMut(ThreadId, Entry)) {
        self.answers.for_each(|answer| {
            let mut key = answer.key();
            if let Some((thread, stack)) = key.next().zip(key.next())
                && let Some(stack) = self.stacks.get(stack)
            {
                visit(ThreadId(thread as u32), stack);
            }
        });
    }

    fn answer(&self, context: &libc::ucontext_t) {
        let intern = |stack: &[u64]| self.stacks.intern(stack, 0);
        if let Some(stack) = unwind::with_stack_at(Registers::interrupted(context), intern) {
            (self.answers).intern(&[ThreadId::current().0.into(), stack.id.word()], 0);
        }
    }
}

pub(super) fn on_timer(tag: Tag, context: &libc::ucontext_t) {
    for slot in &PROBES {
        slot.read(|probe| {
            if probe.tag == tag {
                probe.answer(context);
            }
        });
    }
}

/// # Safety
/// The calling thread is the only one, in the child of a fork.
pub(super) unsafe fn forget_probes() {
    // SAFETY: no other thread exists, and the reader above does not fork.
    PROBES.iter().for_each(|slot| unsafe { slot.reset() });
}
