//! Reads crates into a tree of modules, with the paths that each mentions.
//!
//! It reads tokens and builds no syntax tree, so that it sees into macro calls and definitions too.
//! Where `cfg` chooses between files for a module, the module is all of them together.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// A path as it is written, or the full name of a module.
pub type Segments = Vec<String>;

/// The modules by their full names. The crates are the children of the one with the empty name.
#[derive(Default)]
pub struct Tree(pub BTreeMap<Segments, Module>);

#[derive(Default)]
pub struct Module {
    pub is_crate: bool,
    /// Each path, with its file and line.
    pub paths: Vec<(Segments, String)>,
    /// What `use` binds each name to. Globs are under `*`.
    pub bindings: BTreeMap<String, Vec<Segments>>,
    pub items: BTreeSet<String>,
    pub constants: BTreeSet<String>,
}

impl Tree {
    pub fn read_crate(&mut self, name: &[String], root: &Path) {
        for depth in 0..=name.len() {
            self.0.entry(name[..depth].to_vec()).or_default().is_crate = depth == name.len();
        }
        self.read_file(name, root, root.parent().unwrap());
    }

    pub fn children(&self, parent: &[String]) -> impl Iterator<Item = &Segments> {
        self.0
            .keys()
            .filter(move |name| name.split_last().is_some_and(|(_, rest)| rest == parent))
    }

    fn read_file(&mut self, module: &[String], file: &Path, children: &Path) {
        let text = fs::read_to_string(file).unwrap_or_else(|error| panic!("{file:?}: {error}"));
        let base = file.parent().unwrap();
        Reader {
            tree: self,
            module,
            file,
            children,
            base,
        }
        .read(text.parse().unwrap(), true);
    }
}

struct Reader<'a> {
    tree: &'a mut Tree,
    module: &'a [String],
    file: &'a Path,
    /// The directory of the module's children.
    children: &'a Path,
    /// What a `path` attribute is relative to.
    base: &'a Path,
}

impl Reader<'_> {
    fn module(&mut self) -> &mut Module {
        self.tree.0.entry(self.module.to_vec()).or_default()
    }

    /// `outermost` is whether the items among these tokens are the module's own.
    fn read(&mut self, tokens: TokenStream, outermost: bool) {
        self.module();
        let tokens = Vec::from_iter(tokens);
        let (mut rest, mut files) = (&tokens[..], Vec::new());
        while let Some(token) = rest.first() {
            rest = match (word(token).as_deref(), rest) {
                (_, [hash, TokenTree::Group(attribute), after @ ..]) if is(hash, '#') => {
                    files.extend(path_attribute(attribute.stream()));
                    if is_test_only(attribute.stream()) {
                        files.clear();
                        after_item(after)
                    } else {
                        after
                    }
                }
                (Some("mod"), [_, TokenTree::Ident(name), body, after @ ..]) => {
                    self.read_child(&name.to_string(), body, &std::mem::take(&mut files));
                    after
                }
                (Some("use"), [_, after @ ..]) => self.read_path(Vec::new(), after, true),
                (Some(keyword), [_, TokenTree::Ident(name), after @ ..])
                    if outermost && DEFINERS.contains(&keyword) =>
                {
                    self.module().items.insert(name.to_string());
                    if keyword == "const" && after.first().is_some_and(|token| is(token, ':')) {
                        self.module().constants.insert(name.to_string());
                    }
                    &rest[1..]
                }
                (Some(_), [_, after @ ..]) if after_separator(after).is_some() => {
                    self.read_path(Vec::new(), rest, false)
                }
                (_, [TokenTree::Group(group), after @ ..]) => {
                    self.read(group.stream(), false);
                    after
                }
                _ => &rest[1..],
            };
        }
    }

    /// Reads a path or a tree of them that continues `path`, and returns what follows it.
    fn read_path<'t>(
        &mut self,
        mut path: Segments,
        mut rest: &'t [TokenTree],
        binds: bool,
    ) -> &'t [TokenTree] {
        rest = after_separator(rest).unwrap_or(rest);
        rest = &rest[usize::from(rest.first().is_some_and(|token| is(token, '$')))..];
        let Some(first) = rest.first() else {
            return rest;
        };
        let place = format!("{}:{}", self.file.display(), first.span().start().line);
        loop {
            match rest {
                [TokenTree::Group(group), after @ ..] if binds => {
                    let branches = Vec::from_iter(group.stream());
                    for branch in branches.split(|token| is(token, ',')) {
                        self.read_path(path.clone(), branch, true);
                    }
                    return after;
                }
                [TokenTree::Ident(segment), ..] if segment == "self" && !path.is_empty() => {}
                [TokenTree::Ident(segment), ..] => path.push(segment.to_string()),
                [star, ..] if is(star, '*') => path.push("*".to_owned()),
                _ => break,
            }
            rest = &rest[1..];
            let Some(after) = after_separator(rest) else {
                break;
            };
            rest = after;
        }
        if binds && let Some(last) = path.last() {
            let name = match rest {
                [keyword, name, ..] if word(keyword).as_deref() == Some("as") => name.to_string(),
                _ => last.clone(),
            };
            self.module()
                .bindings
                .entry(name)
                .or_default()
                .push(path.clone());
        }
        self.module().paths.push((path, place));
        rest
    }

    fn read_child(&mut self, name: &str, body: &TokenTree, files: &[PathBuf]) {
        let module = &[self.module, &[name.to_owned()]].concat();
        let children = &self.children.join(name);
        if let TokenTree::Group(body) = body {
            let (tree, file) = (&mut *self.tree, self.file);
            return Reader {
                tree,
                module,
                file,
                children,
                base: children,
            }
            .read(body.stream(), true);
        }
        let usual = [children.with_extension("rs"), children.join("mod.rs")];
        let usual = usual.iter().find(|file| file.exists());
        assert!(
            usual.is_some() || !files.is_empty(),
            "no file for {module:?}"
        );
        if let Some(file) = usual {
            self.tree.read_file(module, file, children);
        }
        for file in files.iter().map(|file| self.base.join(file)) {
            self.tree.read_file(module, &file, file.parent().unwrap());
        }
    }
}

const DEFINERS: [&str; 8] = [
    "const", "enum", "fn", "static", "struct", "trait", "type", "union",
];

fn word(token: &TokenTree) -> Option<String> {
    matches!(token, TokenTree::Ident(_)).then(|| token.to_string())
}

fn is(token: &TokenTree, mark: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == mark)
}

/// What follows a leading `::`.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    match tokens {
        [first, second, rest @ ..] if is(first, ':') && is(second, ':') => Some(rest),
        _ => None,
    }
}

/// What follows the first item or statement. After a field, the rest of its list is skipped too.
fn after_item(tokens: &[TokenTree]) -> &[TokenTree] {
    let ends = |token: &TokenTree| {
        is(token, ';')
            || matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
    };
    tokens
        .iter()
        .position(ends)
        .map_or(&[], |end| &tokens[end + 1..])
}

/// Whether this is `cfg(test)`, or `cfg(all(test, ..))`.
fn is_test_only(attribute: TokenStream) -> bool {
    let text = attribute.to_string().replace(' ', "");
    text == "cfg(test)" || text.starts_with("cfg(all(test,")
}

/// The file in `path = ".."`, also inside a `cfg_attr` that is not for tests.
fn path_attribute(attribute: TokenStream) -> Option<PathBuf> {
    let text = attribute.to_string().replace(' ', "");
    let conditional = text.starts_with("cfg_attr(")
        && !text.starts_with("cfg_attr(test,")
        && !text.starts_with("cfg_attr(all(test,");
    let (before, after) = text.split_once("path=\"")?;
    (before.is_empty() || conditional).then(|| after.split('"').next().unwrap().into())
}
