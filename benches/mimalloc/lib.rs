//! Empty: `build.rs` makes the library. A `cdylib` would hide the C functions.
