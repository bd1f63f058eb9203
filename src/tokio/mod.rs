//! Async locks.
