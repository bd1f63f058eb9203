//! A queue of waiters, linked through their own stacks.

use super::account::Account;
use super::state::Mode;
use super::wait::Request;
use crate::os::Bell;
use crate::shim::Cell;
use crate::shim::atomic::AtomicBool;
use spanlock_profiler::clock::Nanos;
use spanlock_profiler::contention::StackId;
use std::ops::Deref;
use std::ptr::NonNull;

/// One waiter. The latch of its bucket guards the cells.
pub(crate) struct Node {
    /// The lock or condition variable that it waits on.
    pub(crate) address: usize,
    /// What it asked of the lock. None on a condition variable.
    pub(crate) request: Option<Request>,
    pub(crate) started: Nanos,
    /// What it is waiting for now.
    pub(crate) mode: Cell<Mode>,
    pub(crate) stack: Cell<Option<StackId>>,
    /// The lock is already its own in `mode`. Written under the latch; read outside as a hint.
    pub(crate) granted: AtomicBool,
    /// Whoever clears this for another thread owes it one ring of `bell`.
    asleep: Cell<bool>,
    pub(super) bell: Bell,
    previous: Cell<Option<NodeRef>>,
    next: Cell<Option<NodeRef>>,
    /// Belongs to the thread that owes the ring.
    next_to_ring: Cell<Option<NodeRef>>,
    /// In a head: the head of the bucket's next queue.
    pub(super) next_head: Cell<Option<NodeRef>>,
    /// In a head: its queue, between visits.
    pub(super) queue: Cell<Queue>,
}

impl Node {
    pub(super) fn new(address: usize, request: Option<Request>, started: Nanos) -> Node {
        Node {
            address,
            request,
            started,
            mode: Cell::new(request.map_or(Mode::Exclusive, |request| request.mode)),
            stack: Cell::new(None),
            granted: AtomicBool::new(false),
            asleep: Cell::new(false),
            bell: Bell::new(request.is_none_or(|request| !request.label.is_inner())),
            previous: Cell::new(None),
            next: Cell::new(None),
            next_to_ring: Cell::new(None),
            next_head: Cell::new(None),
            queue: Cell::new(Queue::EMPTY),
        }
    }

    pub(crate) fn is_asleep(&self) -> bool {
        self.asleep.get()
    }
}

/// A node that is in a queue whose bucket the user has shut, or that the user owes a ring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct NodeRef(NonNull<Node>);

impl NodeRef {
    pub(super) fn is(self, node: &Node) -> bool {
        self.0 == NonNull::from(node)
    }
}

impl Deref for NodeRef {
    type Target = Node;

    #[inline]
    fn deref(&self) -> &Node {
        // SAFETY: by the contract of `Queue::push`, a node outlives both conditions above.
        unsafe { self.0.as_ref() }
    }
}

/// Aborts if it is dropped. It spans code that must not unwind, as while a node is linked.
pub(crate) struct NoUnwind;

impl NoUnwind {
    pub(crate) fn dismiss(self) {
        std::mem::forget(self);
    }
}

impl Drop for NoUnwind {
    fn drop(&mut self) {
        // A failed model must be able to report itself.
        if !crate::shim::MODEL {
            std::process::abort();
        }
    }
}

/// The waiters of one lock, oldest first, and what is known about them together.
#[derive(Clone, Copy)]
pub(super) struct Queue {
    head: Option<NodeRef>,
    tail: Option<NodeRef>,
    /// The node that is draining the lock.
    pub(super) drainer: Option<NodeRef>,
    awake: u32,
    asleep: u32,
    /// When the head became the head.
    pub(super) head_since: Nanos,
    /// The lock has been granted, and none of its new holders has noticed yet.
    pub(super) granting: bool,
    pub(super) account: Account,
}

impl Queue {
    pub(super) const EMPTY: Queue = Queue {
        head: None,
        tail: None,
        drainer: None,
        awake: 0,
        asleep: 0,
        head_since: Nanos(0),
        granting: false,
        account: Account::NEW,
    };

    pub(super) fn head(&self) -> Option<NodeRef> {
        self.head
    }

    pub(super) fn awake(&self) -> u32 {
        self.awake
    }

    pub(super) fn asleep(&self) -> u32 {
        self.asleep
    }

    pub(super) fn nodes(&self) -> impl Iterator<Item = NodeRef> + use<> {
        std::iter::successors(self.head, |node| node.next.get())
    }

    /// Adds a node, awake, at the back.
    ///
    /// # Safety
    /// The node stays where it is until it has been removed and has heard every ring owed to it.
    pub(super) unsafe fn push(&mut self, node: &Node) -> NodeRef {
        let new = NodeRef(NonNull::from(node));
        node.previous.set(self.tail);
        match self.tail.replace(new) {
            Some(tail) => tail.next.set(Some(new)),
            None => self.head = Some(new),
        }
        self.awake += 1;
        new
    }

    /// Unlinks one of this queue's nodes, which must be awake.
    pub(super) fn remove(&mut self, node: &Node) {
        let (previous, next) = (node.previous.get(), node.next.get());
        match previous {
            Some(previous) => previous.next.set(next),
            None => self.head = next,
        }
        match next {
            Some(next) => next.previous.set(previous),
            None => self.tail = previous,
        }
        self.drainer.take_if(|drainer| drainer.is(node));
        self.awake -= 1;
    }

    /// Notes that one of this queue's nodes is about to sleep.
    pub(super) fn mark_asleep(&mut self, node: &Node) {
        node.asleep.set(true);
        self.awake -= 1;
        self.asleep += 1;
    }

    /// Notes that one of this queue's sleeping nodes is awake.
    pub(super) fn mark_awake(&mut self, node: &Node) {
        node.asleep.set(false);
        self.asleep -= 1;
        self.awake += 1;
    }

    /// Marks one of this queue's sleeping nodes awake, and lists it to be rung.
    pub(super) fn wake(&mut self, node: NodeRef, rings: &mut Rings) {
        self.mark_awake(&node);
        node.next_to_ring.set(None);
        match rings.last.replace(node) {
            Some(last) => last.next_to_ring.set(Some(node)),
            None => rings.first = Some(node),
        }
    }
}

/// The bells that a thread owes a ring, once it has left the bucket.
#[derive(Default)]
#[must_use]
pub(super) struct Rings {
    first: Option<NodeRef>,
    last: Option<NodeRef>,
}

impl Rings {
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    #[inline]
    pub(super) fn ring(self) {
        let mut next = self.first;
        while let Some(node) = next {
            next = node.next_to_ring.get();
            // SAFETY: the node stays until it has heard this ring.
            unsafe { Bell::ring(&raw const (*node.0.as_ptr()).bell) };
        }
    }
}
