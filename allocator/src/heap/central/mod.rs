//! Blocks for any thread: small ones from the bins, and the rest straight from the pages.

pub mod bin;
pub mod block;
pub mod density;
