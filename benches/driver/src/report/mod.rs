//! Results as people read them.

mod chart;
mod compare;
mod document;
mod figures;
mod full;
mod goals;
mod list;
mod page;
mod standing;

pub use chart::write_charts;
pub use compare::compare;
pub use document::Document;
pub use full::{brief, full};
pub use list::list;
pub use page::fill;
