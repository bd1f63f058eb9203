//! What may import what.

use std::collections::{BTreeMap, BTreeSet};

use crate::imports::{Importer, Target};
use crate::source::{Segments, Tree};

/// A parent module, and its layers from the lowest up.
pub type Layers<'a> = (&'a str, &'a [&'a str]);

/// Imports from one sibling to another, each with the first place where it happens.
type Edges<'a> = BTreeMap<(Segments, Segments), &'a str>;

/// One line for each broken rule.
pub fn violations(tree: &Tree, layers: &[Layers]) -> Vec<String> {
    let mut found = BTreeSet::new();
    let mut ranks = BTreeMap::new();
    for (parent, layers) in layers {
        let parent = Segments::from_iter(parent.split_terminator("::").map(str::to_owned));
        for (rank, layer) in layers.iter().enumerate() {
            ranks.extend(
                layer
                    .split(' ')
                    .map(|name| ([&parent[..], &[name.to_owned()]].concat(), rank)),
            );
        }
        let strays = tree
            .children(&parent)
            .filter(|child| !ranks.contains_key(*child));
        found.extend(strays.map(|stray| format!("{} belongs to no layer", stray.join("::"))));
    }
    let missing = ranks.keys().filter(|name| !tree.0.contains_key(*name));
    found.extend(missing.map(|name| format!("the layer {} does not exist", name.join("::"))));

    let mut edges = Edges::new();
    for (module, contents) in &tree.0 {
        for (path, place) in &contents.paths {
            for target in (Importer { tree, module }).targets(path) {
                match target {
                    Target::Module(to) if to.len() <= module.len() => {
                        edges
                            .entry((module[..to.len()].to_vec(), to))
                            .or_insert(place);
                    }
                    // A parent's own code may call all its layers, so it is above them.
                    Target::Item(parent, item) if parent.len() < module.len() => {
                        let from = &module[..=parent.len()];
                        if ranks.contains_key(from) && !tree.0[&parent].constants.contains(&item) {
                            found.insert(format!(
                                "{} imports {item} from its parent, at {place}",
                                from.join("::")
                            ));
                        }
                    }
                    _ => {}
                }
            }
        }
    }

    for ((from, to), place) in &edges {
        let fault = match (ranks.get(from), ranks.get(to)) {
            (Some(lower), Some(higher)) if lower < higher => "which is above it",
            (Some(higher), Some(lower)) if lower < higher => continue,
            _ if reaches(&edges, to, from) => "in a circle",
            _ => continue,
        };
        found.insert(format!(
            "{} imports {}, {fault}, at {place}",
            from.join("::"),
            to.last().unwrap()
        ));
    }
    found.into_iter().collect()
}

fn reaches(edges: &Edges, start: &Segments, goal: &Segments) -> bool {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(module) = pending.pop() {
        let imports = edges.keys().filter(|(from, _)| from == module);
        pending.extend(imports.map(|(_, to)| to).filter(|to| seen.insert(*to)));
    }
    seen.contains(goal)
}
