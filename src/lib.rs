//! A huge-page allocator and locks that profile their own contention.

mod locks;
mod memory;
#[cfg(feature = "profile")]
pub mod profile;
#[cfg(feature = "profile")]
mod service;
pub mod settings;
#[cfg(feature = "tokio")]
pub mod tokio;

pub use locks::*;
pub use memory::*;
#[cfg(feature = "profile")]
pub use service::*;
