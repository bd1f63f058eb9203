//! A shard of a dashmap, as a lock.

use crate::contenders::{Mutex, RwLock};
use std::ops::{Deref, DerefMut};

pub struct OneKey(dashmap::DashMap<(), u64>);

impl Default for OneKey {
    fn default() -> OneKey {
        OneKey([((), 0)].into_iter().collect())
    }
}

impl Mutex for OneKey {
    #[inline(always)]
    fn lock(&self) -> impl DerefMut<Target = u64> {
        self.write()
    }
}

impl RwLock for OneKey {
    #[inline(always)]
    fn read(&self) -> impl Deref<Target = u64> {
        self.0.get(&()).expect("the key is never removed")
    }

    #[inline(always)]
    fn write(&self) -> impl DerefMut<Target = u64> {
        self.0.get_mut(&()).expect("the key is never removed")
    }
}
