//! Results as people read them.

mod chart;
mod compare;
mod document;
mod figures;
mod list;
mod standing;
mod summary;

pub use chart::write_charts;
pub use compare::compare;
pub use document::Document;
pub use list::list;
pub use summary::summary;
