//! Finds the module that a path imports from.

use crate::source::{Segments, Tree};

/// Where a path leads.
#[derive(Debug)]
pub enum Target {
    /// Into a module that is not around the importer.
    Module(Segments),
    /// To an item that a module around the importer defines itself.
    Item(Segments, String),
}

/// Bindings are followed this far. Only those that lead back to themselves go further.
const MOST_STEPS: usize = 16;

pub struct Importer<'a> {
    pub tree: &'a Tree,
    pub module: &'a [String],
}

impl Importer<'_> {
    pub fn targets(&self, path: &[String]) -> Vec<Target> {
        self.resolve(self.module, path, MOST_STEPS)
    }

    /// Resolves a path that is written in `scope`.
    fn resolve(&self, scope: &[String], path: &[String], steps: usize) -> Vec<Target> {
        let Some((first, rest)) = path.split_first().filter(|_| steps > 0) else {
            return Vec::new();
        };
        match (first.as_str(), first.strip_prefix("spanlock_")) {
            ("crate", _) => self.descend(self.crate_of(scope), rest, steps),
            ("self" | "super", _) => self.descend(scope, path, steps),
            ("spanlock", _) => self.descend(&[], path, steps),
            (_, Some(name)) => self.descend(&[], &[&[name.to_owned()], rest].concat(), steps),
            _ if self.provides(scope, first, steps) => self.descend(scope, path, steps),
            _ => Vec::new(),
        }
    }

    /// Follows a path from `at`, and through the imports of the modules around the importer.
    fn descend(&self, at: &[String], path: &[String], steps: usize) -> Vec<Target> {
        if !self.module.starts_with(at) {
            return vec![Target::Module(at.to_vec())];
        }
        let Some((name, rest)) = path.split_first() else {
            return Vec::new();
        };
        let (module, child) = (&self.tree.0[at], [at, &path[..1]].concat());
        let through = |bound: &[String]| self.resolve(at, &[bound, rest].concat(), steps - 1);
        let mut targets = Vec::new();
        match name.as_str() {
            "self" => return self.descend(at, rest, steps),
            "super" => return self.descend(&at[..at.len() - 1], rest, steps),
            "*" => {
                let children = self
                    .tree
                    .children(at)
                    .map(|child| self.descend(child, &[], steps));
                targets.extend(children.flatten());
                targets.extend(
                    module
                        .bindings
                        .values()
                        .flatten()
                        .flat_map(|bound| through(bound)),
                );
                targets.extend(
                    module
                        .items
                        .iter()
                        .map(|item| Target::Item(at.to_vec(), item.clone())),
                );
                return targets;
            }
            _ => {}
        }
        // A function and a module may share a name. Only the module has anything below it.
        let is_module = self.tree.0.contains_key(&child);
        if is_module && !rest.is_empty() {
            return self.descend(&child, rest, steps);
        }
        targets.extend(
            module
                .bindings
                .get(name)
                .into_iter()
                .flatten()
                .flat_map(|bound| through(bound)),
        );
        if is_module {
            targets.extend(self.descend(&child, rest, steps));
        } else if !module.bindings.contains_key(name) {
            let globs = self
                .globs_with(at, name, steps)
                .filter(|_| !module.items.contains(name));
            targets.extend(globs.flat_map(|glob| through(&glob)));
            // What a macro defines is not among the items.
            if targets.is_empty() && !at.is_empty() {
                targets.push(Target::Item(at.to_vec(), name.clone()));
            }
        }
        targets
    }

    /// Whether `name` means something of ours in the module `at`.
    fn provides(&self, at: &[String], name: &str, steps: usize) -> bool {
        let module = &self.tree.0[at];
        module.items.contains(name)
            || module.bindings.contains_key(name)
            || self.tree.0.contains_key(&[at, &[name.to_owned()]].concat())
            || self.globs_with(at, name, steps).next().is_some()
    }

    /// The path to `name` through each glob of the module `at` that brings it.
    fn globs_with(
        &self,
        at: &[String],
        name: &str,
        steps: usize,
    ) -> impl Iterator<Item = Segments> {
        let globs = self.tree.0[at].bindings.get("*").into_iter().flatten();
        globs.filter_map(move |glob| {
            let source = &glob[..glob.len() - 1];
            let module = self.module_named(at, source).filter(|_| steps > 1)?;
            self.provides(&module, name, steps / 2)
                .then(|| [source, &[name.to_owned()]].concat())
        })
    }

    /// The module that a path of plain module names means in `scope`.
    fn module_named(&self, scope: &[String], path: &[String]) -> Option<Segments> {
        let mut module = scope.to_vec();
        for segment in path {
            match segment.as_str() {
                "crate" => module = self.crate_of(scope).to_vec(),
                "super" => _ = module.pop(),
                "self" => {}
                _ => module.push(segment.clone()),
            }
        }
        self.tree.0.contains_key(&module).then_some(module)
    }

    fn crate_of<'m>(&self, module: &'m [String]) -> &'m [String] {
        let mut around = (0..=module.len()).map(|depth| &module[..depth]);
        around.find(|name| self.tree.0[*name].is_crate).unwrap()
    }
}
