//! Tells the crate whether it can watch other libraries' locks: the feature is on, and the target is one
//! whose layouts it knows.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(foreign)");
    let target = |key| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if env::var_os("CARGO_FEATURE_ALL_LOCKS").is_some()
        && target("OS") == "linux"
        && matches!(target("ENV").as_str(), "gnu" | "musl")
        && matches!(target("ARCH").as_str(), "x86_64" | "aarch64")
        && target("POINTER_WIDTH") == "64"
        && target("ENDIAN") == "little"
    {
        println!("cargo::rustc-cfg=foreign");
    }
}
