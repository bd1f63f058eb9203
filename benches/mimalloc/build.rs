//! Leaves `libmimalloc-current.so` in the output directory, built as mimalloc's own release builds are.

use std::env;
use std::path::PathBuf;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return;
    }
    let path = |name| PathBuf::from(env::var_os(name).expect("cargo sets it"));
    let include = path("DEP_MIMALLOC_INCLUDE");
    let mut compiler = cc::Build::new().warnings(false).get_compiler().to_command();
    compiler
        .args([
            "-DNDEBUG",
            "-DMI_MALLOC_OVERRIDE=1",
            "-DMI_SHARED_LIB=1",
            "-DMI_SHARED_LIB_EXPORT=1",
        ])
        .args([
            "-shared",
            "-pthread",
            "-fvisibility=hidden",
            "-fno-builtin-malloc",
        ])
        .args(["-ftls-model=initial-exec", "-I"])
        .args([&include, &include.join("../src/static.c")])
        .arg("-o")
        .arg(path("OUT_DIR").join("libmimalloc-current.so"));
    assert!(
        compiler.status().is_ok_and(|status| status.success()),
        "{compiler:?} failed"
    );
}
