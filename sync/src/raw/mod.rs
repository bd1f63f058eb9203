//! The protocol under every lock: a word, and the slow paths that join it to its wait queue.

pub(crate) mod acquire;
mod notify;
pub(crate) mod release;
mod slow_path;
mod word;

pub(crate) use notify::notify;
pub(crate) use word::Word;
