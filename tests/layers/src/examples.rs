//! The checker on small trees, most of which break a rule.

use std::fs;

use crate::rules::{self, Layers};
use crate::source::Tree;

const LAYERS: &[Layers] = &[("", &["base", "app"]), ("app", &["low", "high"])];

/// Two crates that break no rule.
const CLEAN: [(&str, &str); 6] = [
    ("base/lib.rs", "pub fn help() {}"),
    (
        "app/lib.rs",
        "mod high; mod low; pub use high::{Named as Renamed, *}; const LIMIT: u8 = 1; fn entry() {}",
    ),
    (
        "app/high.rs",
        "use crate::low; pub struct Named; pub fn globbed() { spanlock_base::help() }",
    ),
    ("app/low/mod.rs", "mod a; mod b; mod c; use c::Thing;"),
    (
        "app/low/a.rs",
        "use super::b; fn f() -> u8 { crate::LIMIT }",
    ),
    ("app/low/b.rs", "use super::Thing;"),
];

/// What is wrong once each text is added to its file.
fn violations(additions: &[(&str, &str)]) -> Vec<String> {
    let root = tempfile::tempdir().unwrap();
    for (file, text) in [
        &CLEAN[..],
        &[("app/low/c.rs", "pub struct Thing;")],
        additions,
    ]
    .concat()
    {
        let file = root.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        let before = fs::read_to_string(&file).unwrap_or_default();
        fs::write(file, before + text + "\n").unwrap();
    }
    let mut tree = Tree::default();
    for name in ["base", "app"] {
        tree.read_crate(&[name.to_owned()], &root.path().join(name).join("lib.rs"));
    }
    let prefix = format!("{}/", root.path().display());
    let violations = rules::violations(&tree, LAYERS);
    violations
        .iter()
        .map(|line| line.replace(&prefix, ""))
        .collect()
}

#[test]
fn what_is_no_import_passes() {
    for text in [
        "",
        "/// See [`crate::high`].\nconst TEXT: &str = \"crate::high::Named\"; // crate::high::Named",
        "#[cfg(test)] mod tests { use crate::high::Named; }",
        "#[cfg(all(test, unix))] use crate::high;",
        "use other::high; pub(in crate::low) fn g() { high::Named }",
    ] {
        assert_eq!(violations(&[("app/low/a.rs", text)]), [""; 0], "{text}");
    }
}

#[test]
fn an_import_from_above_is_found_however_it_is_written() {
    for text in [
        "use crate::high::Named;",
        "use crate::{low::{self, b}, high::{self as other}};",
        "use super::super::high::*;",
        "use crate::Renamed;",
        "use crate::globbed;",
        "use crate as top; fn g() { top::high::globbed() }",
        "fn g() { if true { use crate::high; } }",
        "fn g() -> Vec<crate::high::Named> {}",
        "fn g(x: crate::high::Named) {}",
        "fn g() { Vec::<crate::high::Named>::new(); }",
        "fn g() { assert!(crate::high::globbed()) }",
        "macro_rules! m { () => { $crate::high::globbed() } }",
        "mod inner { use super::super::super::high; }",
        "#[cfg(any(test, unix))] use crate::high;",
        "#[cfg(test)] fn g() {} use crate::high;",
    ] {
        let expected = "app::low imports high, which is above it, at app/low/a.rs:2";
        assert_eq!(violations(&[("app/low/a.rs", text)]), [expected], "{text}");
    }
}

#[test]
fn a_file_that_cfg_may_choose_is_read() {
    let additions = [
        (
            "app/low/mod.rs",
            "#[cfg_attr(windows, path = \"other.rs\")] mod d;",
        ),
        ("app/low/d.rs", ""),
        ("app/low/other.rs", "use crate::high;"),
    ];
    assert_eq!(
        violations(&additions),
        ["app::low imports high, which is above it, at app/low/other.rs:1"]
    );
}

#[test]
fn a_crate_may_not_import_a_higher_one() {
    assert_eq!(
        violations(&[("base/lib.rs", "fn g() { ::spanlock_app::globbed() }")]),
        ["base imports app, which is above it, at base/lib.rs:2"]
    );
}

#[test]
fn a_layer_may_not_go_up_through_its_parent() {
    assert_eq!(
        violations(&[("app/low/a.rs", "use crate::entry;")]),
        ["app::low imports entry from its parent, at app/low/a.rs:2"]
    );
}

#[test]
fn a_circle_of_siblings_is_found_with_each_step() {
    for text in ["use super::a::f;", "use super::*;"] {
        assert_eq!(
            violations(&[("app/low/c.rs", text)]),
            [
                "app::low::a imports b, in a circle, at app/low/a.rs:1",
                "app::low::b imports c, in a circle, at app/low/b.rs:1",
                "app::low::c imports a, in a circle, at app/low/c.rs:2",
            ]
            .into_iter()
            .chain(
                text.contains('*')
                    .then_some("app::low::c imports b, in a circle, at app/low/c.rs:2")
            )
            .collect::<Vec<_>>()
        );
    }
}

#[test]
fn a_module_needs_a_layer_and_a_layer_a_module() {
    assert_eq!(
        violations(&[("app/lib.rs", "mod new {}")]),
        ["app::new belongs to no layer"]
    );
    assert_eq!(
        rules::violations(&Tree::default(), &[("", &["gone"])]),
        ["the layer gone does not exist"]
    );
}
