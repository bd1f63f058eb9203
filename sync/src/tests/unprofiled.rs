//! What a build without the feature `profile` leaves out.

use super::*;
use crate::Mutex;
use crate::holds::Holder;
use crate::inner::{InnerLock, LockClass};

fn assert_unrecorded<L: Sync, G: 'static>(lock: &'static L, take: fn(&'static L) -> G) {
    let world = World::still();
    let guard = take(lock);
    let waiter = Actor::start(&world, "waiter", move || take(lock));
    until_parked(lock, 1);
    world.advance(SECOND);
    drop(guard);
    waiter.finish();
    assert_eq!((world.block().total(), world.mutex().total()), (0, 0));
    assert_eq!(Holder::all().count(), 0);
}

#[test]
fn a_long_wait_is_not_recorded_and_no_hold_is_listed() {
    static CLASS: LockClass = LockClass {
        name: "inner",
        rank: 0,
        global: false,
    };
    assert_unrecorded(forever(Mutex::new(())), Mutex::lock);
    assert_unrecorded(forever(InnerLock::new(())), |lock| lock.lock(&CLASS));
}
