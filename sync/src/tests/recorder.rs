//! Stands in for the clock and the profiler. Each test has a [`World`] of its own, in which time
//! moves only as the test says and a "stack" is whatever name the thread last gave itself.

use spanlock_base::clock::Nanos;
use spanlock_profiler::contention::{LockName, StackId, Weight};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, Mutex};

pub(crate) const HANDOFF: &str = "[handoff]";
pub(crate) const LOST: &str = "[lost]";

/// The name of each `StackId`, from 1.
static STACKS: Mutex<Vec<&'static str>> = Mutex::new(Vec::new());

/// Weights by stack and lock name.
type Profile = Mutex<BTreeMap<(&'static str, LockName), Weight>>;

#[derive(Default)]
pub(crate) struct World {
    clock: AtomicU64,
    /// Added to the clock at each reading.
    tick: u64,
    threshold: AtomicU64,
    switched_off: AtomicBool,
    block: Profile,
    mutex: Profile,
}

#[derive(Default)]
struct Context {
    world: Arc<World>,
    stack: &'static str,
}

/// Called in place of spinning, with the moment that the thread would spin until.
type Script = Box<dyn FnMut(Nanos)>;

#[cfg(spanlock_loom)]
use loom::thread_local;

thread_local! {
    #[allow(clippy::missing_const_for_thread_local, reason = "loom's macro has no const form")]
    static CONTEXT: RefCell<Option<Context>> = RefCell::new(None);
    #[allow(clippy::missing_const_for_thread_local, reason = "as above")]
    static SCRIPT: RefCell<Option<Script>> = RefCell::new(None);
}

fn with_context<T>(f: impl FnOnce(&Context) -> T) -> T {
    let mut f = Some(f);
    let mut call = |context: &Context| f.take().unwrap()(context);
    CONTEXT
        .try_with(|context| call(context.borrow_mut().get_or_insert_default()))
        .unwrap_or_else(|_| call(&Context::default()))
}

impl World {
    /// A world whose clock stands still, with the usual threshold. This thread enters it.
    pub(crate) fn still() -> Arc<World> {
        World::new(0, 50_000)
    }

    /// A world whose clock gains `tick` at each reading. This thread enters it.
    pub(crate) fn new(tick: u64, threshold: u64) -> Arc<World> {
        let world = Arc::new(World {
            tick,
            threshold: threshold.into(),
            ..World::default()
        });
        world.enter("test");
        world
    }

    /// Puts this thread in the world, with `stack` as its stack.
    pub(crate) fn enter(self: &Arc<World>, stack: &'static str) {
        CONTEXT.with(|context| {
            context.replace(Some(Context {
                world: self.clone(),
                stack,
            }))
        });
    }

    pub(crate) fn advance(&self, nanos: u64) {
        self.clock.fetch_add(nanos, Relaxed);
    }

    pub(crate) fn advance_to(&self, moment: Nanos) {
        self.clock.fetch_max(moment.0, Relaxed);
    }

    pub(crate) fn set_recording(&self, on: bool) {
        self.switched_off.store(!on, Relaxed);
    }

    pub(crate) fn set_threshold(&self, nanos: u64) {
        self.threshold.store(nanos, Relaxed);
    }

    pub(crate) fn block(&self) -> Totals {
        Totals(self.block.lock().unwrap().clone())
    }

    pub(crate) fn mutex(&self) -> Totals {
        Totals(self.mutex.lock().unwrap().clone())
    }

    fn add(&self, profile: &Profile, stack: StackId, lock: LockName, weight: Weight) {
        let stack = match stack {
            StackId::HANDOFF => HANDOFF,
            StackId::LOST => LOST,
            _ => STACKS.lock().unwrap()[stack.to_bits() as usize - 1],
        };
        if weight.delay.0 != 0 {
            let mut profile = profile.lock().unwrap();
            let sum = profile.entry((stack, lock)).or_default();
            sum.count += weight.count;
            sum.delay.0 += weight.delay.0;
        }
    }
}

/// A copy of a profile.
#[derive(Debug)]
pub(crate) struct Totals(BTreeMap<(&'static str, LockName), Weight>);

impl Totals {
    /// The delay on each stack that has any, in order of name.
    pub(crate) fn delays(&self) -> Vec<(&'static str, u64)> {
        let mut delays = BTreeMap::new();
        for ((stack, _), weight) in &self.0 {
            *delays.entry(*stack).or_default() += weight.delay.0;
        }
        delays.into_iter().collect()
    }

    pub(crate) fn delay(&self, stack: &str) -> u64 {
        self.weights(stack).map(|weight| weight.delay.0).sum()
    }

    pub(crate) fn count(&self, stack: &str) -> u64 {
        self.weights(stack).map(|weight| weight.count).sum()
    }

    fn weights(&self, stack: &str) -> impl Iterator<Item = &Weight> {
        self.0
            .iter()
            .filter(move |((name, _), _)| *name == stack)
            .map(|(_, weight)| weight)
    }

    pub(crate) fn total(&self) -> u64 {
        self.0.values().map(|weight| weight.delay.0).sum()
    }

    pub(crate) fn labels(&self) -> Vec<LockName> {
        self.0.keys().map(|&(_, lock)| lock).collect()
    }
}

/// Gives this thread another stack, and returns the one that it had.
pub(crate) fn swap_stack(stack: &'static str) -> &'static str {
    CONTEXT.with(|context| {
        std::mem::replace(
            &mut context.borrow_mut().get_or_insert_default().stack,
            stack,
        )
    })
}

/// Has `script` run whenever this thread would spin. It can move the clock and play the holder.
pub(crate) fn set_script(script: impl FnMut(Nanos) + 'static) {
    SCRIPT.with(|slot| slot.replace(Some(Box::new(script))));
}

pub(crate) fn now() -> Nanos {
    with_context(|Context { world, .. }| Nanos(world.clock.fetch_add(world.tick, Relaxed)))
}

pub(crate) fn spin_until(moment: Nanos) -> Nanos {
    let _ = SCRIPT.try_with(|script| script.borrow_mut().as_mut().map(|script| script(moment)));
    now()
}

pub(crate) fn seed() -> u64 {
    0x5eed
}

pub(crate) fn threshold() -> Nanos {
    with_context(|context| Nanos(context.world.threshold.load(Relaxed)))
}

pub(crate) fn is_recording() -> bool {
    with_context(|context| !context.world.switched_off.load(Relaxed))
}

pub(crate) fn capture() -> StackId {
    with_context(|context| {
        let mut stacks = STACKS.lock().unwrap();
        let index = stacks
            .iter()
            .position(|&stack| stack == context.stack)
            .unwrap_or_else(|| {
                stacks.push(context.stack);
                stacks.len() - 1
            });
        StackId::from_bits(index as u32 + 1)
    })
}

pub(crate) fn record_block(stack: StackId, lock: LockName, weight: Weight) {
    with_context(|Context { world, .. }| world.add(&world.block, stack, lock, weight));
}

pub(crate) fn record_mutex(stack: StackId, lock: LockName, weight: Weight) {
    with_context(|Context { world, .. }| world.add(&world.mutex, stack, lock, weight));
}

pub(crate) struct OpenWait(StackId, LockName, Nanos);

impl OpenWait {
    pub(crate) fn begin(stack: StackId, lock: LockName, started: Nanos) -> OpenWait {
        OpenWait(stack, lock, started)
    }

    pub(crate) fn end(self, now: Nanos) {
        record_block(
            self.0,
            self.1,
            Weight {
                count: 1,
                delay: now.since(self.2),
            },
        );
    }
}

/// The whole-process tests check the `wait` profile.
pub(crate) struct EventWait;

impl EventWait {
    #[cfg(all(foreign, not(spanlock_loom)))]
    pub(crate) fn abandon(self) {}

    #[cfg(all(foreign, not(spanlock_loom)))]
    pub(crate) fn begin_at(_now: Nanos) -> EventWait {
        EventWait
    }

    pub(crate) fn begin() -> EventWait {
        EventWait
    }

    #[cfg(all(foreign, not(spanlock_loom)))]
    pub(crate) fn end(self) {}

    pub(crate) fn end_less(self, _blocked: Nanos) {}
}
