//! The locks.
