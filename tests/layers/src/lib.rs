//! Checks that no layer imports one above it, and that sibling modules import each other in no circle.
//!
//! [`source`] reads the modules and the paths in them, [`imports`] finds where each path leads, and
//! [`rules`] judges the result. Code under `cfg(test)` may import anything. A method call names no
//! module, so an `impl` block that is placed above the layer of its callers goes unseen.

#![cfg(test)]

mod examples;
mod imports;
mod rules;
mod source;

use std::path::Path;

use rules::Layers;
use source::Tree;

/// Every module of these parents has a layer, lowest first. Modules that share a layer are separated
/// by spaces. Crates are named for their directories.
const LAYERS: &[Layers] = &[
    (
        "",
        &[
            "base embed",
            "profiler",
            "sync report",
            "allocator",
            "service",
            "spanlock preload compat",
            "benches cli",
        ],
    ),
    (
        "allocator::heap",
        &[
            "os", "layout", "policy", "pages", "central", "caches", "upkeep", "front",
        ],
    ),
    (
        "profiler",
        &[
            "hash",
            "wait",
            "os",
            "unwind",
            "record",
            "export",
            "lifecycle",
        ],
    ),
    (
        "sync",
        &[
            "shim recorder",
            "parker",
            "state",
            "policy",
            "holds",
            "accounting",
            "queue",
            "raw",
            "lock",
            "inner",
            "api",
            "foreign",
            "live",
        ],
    ),
];

/// Reads the crate in `directory`, or else the crates below it.
fn read_crates(tree: &mut Tree, directory: &Path, name: &[String]) {
    let roots = ["src/lib.rs", "src/main.rs"].map(|root| directory.join(root));
    if let Some(root) = roots.iter().find(|root| root.exists()) {
        return tree.read_crate(name, root);
    }
    for (below, directory) in packages(directory) {
        read_crates(tree, &directory, &[name, &[below]].concat());
    }
}

/// The directories in `directory` that hold a package, or a package one level down.
fn packages(directory: &Path) -> Vec<(String, std::path::PathBuf)> {
    let entries = |directory: &Path| {
        std::fs::read_dir(directory)
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
    };
    let is_package = |path: &Path| path.join("Cargo.toml").exists();
    entries(directory)
        .filter(|path| is_package(path) || entries(path).any(|path| is_package(&path)))
        .map(|path| (path.file_name().unwrap().to_str().unwrap().to_owned(), path))
        .filter(|(name, _)| !["target", "tests"].contains(&name.as_str()))
        .collect()
}

#[test]
fn the_source_calls_only_downward() {
    let repository = Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap();
    let mut tree = Tree::default();
    read_crates(&mut tree, repository, &["spanlock".to_owned()]);
    for (name, directory) in packages(repository) {
        read_crates(&mut tree, &directory, &[name]);
    }
    let violations = rules::violations(&tree, LAYERS).join("\n");
    assert!(
        violations.is_empty(),
        "\n{}\n",
        violations.replace(&format!("{}/", repository.display()), "")
    );
}
