//! The locks inside spanlock.
