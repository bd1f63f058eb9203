//! Turns each file in `custom/` into a module, and its name into a workload.

use std::path::Path;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../custom");
    println!("cargo::rerun-if-changed=../custom");
    let (mut modules, mut entries) = (String::new(), String::new());
    for (index, (name, path)) in bench_worker::custom_workloads(&directory)?
        .iter()
        .enumerate()
    {
        modules += &format!("#[path = {path:?}] mod custom_{index};\n");
        entries += &format!("({name:?}, custom_{index}::run),");
    }
    let code = format!("{modules}const CUSTOM: &[(&str, Workload)] = &[{entries}];\n");
    let output = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&output).join("custom.rs"), code)
}
