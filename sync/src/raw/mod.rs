//! The protocol under every lock: a word, and the slow paths that join it to its wait queue.

pub(crate) mod acquire;
pub(crate) mod release;
mod slow_path;
mod word;

pub(crate) use word::Word;
