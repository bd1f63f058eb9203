//! The stand-ins, as the crates that depend on parking_lot see them.

mod dependents;
#[path = "../../tests/support/loader.rs"]
mod loader;
mod versions;

mod on_0_12 {
    use v12 as parking_lot;
    include!("common.rs");
}

mod on_0_13 {
    use v13 as parking_lot;
    include!("common.rs");
}
