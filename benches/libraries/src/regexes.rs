//! regex: a set of rules is compiled and tried, as on loading a configuration.

use std::collections::VecDeque;

use bench_worker::{Checksum, Job, Meter, Report, Words};
use regex::Regex;

const RULES: usize = 120;
const PASSES: usize = 5;

/// `WORD` stands for one word and `WORDS` for a choice of several.
const TEMPLATES: &[&str] = &[
    r"^/api/v[0-9]+/WORD/([^/]+)/(WORDS)$",
    r"(?i)\b(WORDS)\b",
    r"[a-zA-Z0-9._%+-]+@WORD\.[a-z]{2,6}",
    r"(?<date>\d{4}-\d{2}-\d{2}) (?<level>INFO|WARN|ERROR) WORD",
    r"WORD=(\w+)(?:,\s*(WORDS))*",
    r"https?://(?:www\.)?WORD\.com(?::[0-9]{1,5})?(/[^\s?#]*)?",
    r"(?:[0-9]{1,3}\.){3}[0-9]{1,3} - (WORDS)",
    r#"WORD: "(?:[^"\\]|\\.)*""#,
];

pub fn run(job: &Job) -> Report {
    let mut words = Words::new(1_000);
    let patterns: Vec<String> = (TEMPLATES.iter().cycle().take(RULES))
        .map(|template| {
            let template = template.replace("WORDS", &words.phrase(12, "|"));
            template.replace("WORD", words.word())
        })
        .collect();
    let line = format!("2024-05-06 WARN {}", words.phrase(60, " "));
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    for _ in 0..job.scaled(PASSES) {
        let rules: Vec<Regex> = patterns
            .iter()
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
            .collect();
        for rule in &rules {
            checksum.add(rule.find(&line).map_or(0, |found| found.end() as u64));
        }
        meter.heap_is_full();
    }
    meter.finish(checksum.value())
}

/// Patterns whose Unicode classes make large automata, of which a cache keeps the last.
pub fn unicode(job: &Job) -> Report {
    const PATTERNS: usize = 400;
    const KEPT: usize = 64;
    const TEMPLATES: &[&str] = &[
        r"\w+@WORD\.\w{2,4}",
        r"(?i)\p{L}+\s+WORD\s+\p{L}+",
        r"\p{Lu}\p{Ll}{2,8} (WORD|\d+)",
        r"WORD[\p{Greek}\p{Cyrillic}\p{Han}]{1,12}\W",
        r"(\w+)[-_]WORD[-_](\w+)\.(\w+)",
    ];

    let mut words = Words::new(1_000);
    let patterns: Vec<String> = (TEMPLATES.iter().cycle().take(job.scaled(PATTERNS)))
        .map(|template| template.replace("WORD", words.word()))
        .collect();
    let line = format!("Größe 42 Ωμέγα {}", words.phrase(60, " "));
    let mut checksum = Checksum::default();
    let mut meter = Meter::start();
    let mut kept = VecDeque::new();
    for pattern in &patterns {
        let rule = Regex::new(pattern).expect("the pattern is valid");
        checksum.add(rule.find(&line).map_or(0, |found| found.end() as u64));
        kept.push_back(rule);
        if kept.len() > KEPT {
            kept.pop_front();
        }
    }
    meter.heap_is_full();
    drop(kept);
    meter.finish(checksum.value())
}
