//! All that we know of other libraries' private words. None of it is promised by them, so a word that does
//! not fit is no lock, and `tests/foreign` tries each version that the docs name.

pub(crate) mod pthread;
pub(crate) mod rust;
