//! What can be run.

use super::Document;
use crate::plan::{Plan, PlannedRow};

pub fn list(plan: &Plan<'_>) -> Document {
    let mut document = Document::default();
    for rows in plan.rows.chunk_by(|a, b| a.suite.name == b.suite.name) {
        let suite = rows[0].suite;
        document.heading(format!("suite {}", suite.name));
        let workloads = rows.chunk_by(|a, b| a.workload.name == b.workload.name);
        document.table(
            ["workload", "group", "threads", "about"],
            workloads.map(line),
        );
        let mut contenders = plan.contenders();
        contenders.retain(|(own, _)| own.name == suite.name);
        let lines = contenders
            .iter()
            .map(|(_, c)| vec![c.name.clone(), c.about.clone()]);
        document.table(["contender", "about"], lines);
    }
    document
}

fn line(rows: &[PlannedRow<'_>]) -> Vec<String> {
    let workload = rows[0].workload;
    let threads = rows.iter().filter_map(|row| Some(row.threads?.to_string()));
    vec![
        workload.name.clone(),
        workload.group.clone(),
        Vec::from_iter(threads).join(","),
        workload.about.clone(),
    ]
}
