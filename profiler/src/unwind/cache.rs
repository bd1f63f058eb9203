//! The rules that walks have needed lately, shared by all threads.
//!
//! A slot is two words that are written without a lock: a rule, and a key scrambled by that rule. If
//! a reader gets the halves of two different writes, they match no key, and it counts as a miss.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::cfi::Rule;
use crate::hash::mix;

/// 64 KiB, of which a program touches what it uses. Two slots to a set keep a pair of hot calls
/// from evicting each other for ever.
const SETS: usize = 2048;

#[repr(align(32))]
struct Set([[AtomicU64; 2]; 2]);

static CACHE: [Set; SETS] = [const { Set([const { [const { AtomicU64::new(0) }; 2] }; 2]) }; SETS];

#[inline]
fn set(key: u64) -> &'static [[AtomicU64; 2]; 2] {
    &CACHE[(mix(key) >> 32) as usize % SETS].0
}

#[inline]
pub(super) fn get(key: u64) -> Option<Rule> {
    set(key).iter().find_map(|[check, rule]| {
        let rule = rule.load(Relaxed);
        (check.load(Relaxed) == key ^ mix(rule)).then_some(Rule(rule))
    })
}

pub(super) fn put(key: u64, Rule(rule): Rule) {
    let [newer, older] = set(key);
    for ((newer, older), word) in newer.iter().zip(older).zip([key ^ mix(rule), rule]) {
        older.store(newer.load(Relaxed), Relaxed);
        newer.store(word, Relaxed);
    }
}
