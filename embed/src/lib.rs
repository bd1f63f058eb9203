//! Puts the preloaded library inside the `spanlock` command. This crate is internal.
//!
//! `cargo install` installs only programs, and stable cargo cannot hand one crate another's shared library.
//! But it builds all of a dependency's crate types under one name, before what depends on them, and tells
//! the compiler where the rlib is. A macro runs inside the compiler, and can see that argument.

#![forbid(unsafe_code)]

use std::path::Path;

use proc_macro::{Literal, TokenStream};

/// An `Option<&[u8]>`: the shared library of the dependency `spanlock-preload`. It is `None` under
/// `cargo check`, and for a target that has no shared libraries.
#[proc_macro]
pub fn preload(_: TokenStream) -> TokenStream {
    let arguments = std::env::args_os().filter_map(|argument| argument.into_string().ok());
    let mut libraries = arguments.filter_map(|argument| {
        let rlib = argument
            .strip_prefix("spanlock_preload=")?
            .strip_suffix(".rlib")?;
        Path::new(&format!("{rlib}.so")).canonicalize().ok()
    });
    let code = libraries.next().map_or("None".to_owned(), |library| {
        format!(
            "Some(include_bytes!({}))",
            Literal::string(&library.to_string_lossy())
        )
    });
    code.parse().expect("it is an expression")
}
