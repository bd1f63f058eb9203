//! `/metrics`, in version 0.0.4 of Prometheus's text format.

use std::fmt::Display;

use spanlock_profiler::export::{self, Histogram};

use super::memory;
use crate::live::LiveLocks;
use crate::message::Response;

pub(super) fn answer(locks: &LiveLocks) -> Response {
    let mut text = Text::default();

    let stats = spanlock_allocator::stats();
    text.family(
        "memory_bytes",
        "gauge",
        "Resident memory, by what it is used for.",
    );
    for part in memory::parts(&stats) {
        text.sample("", &[("state", part.name)], part.bytes);
    }
    for total in memory::totals(&stats) {
        text.gauge(
            &format!("memory_{}_bytes", total.name),
            total.about,
            total.bytes,
        );
    }

    let longest = locks.longest_wait().as_secs_f64();
    text.gauge(
        "deadlocks",
        "Cycles of threads that wait for each other.",
        locks.deadlocks(),
    );
    text.gauge(
        "lock_waiters",
        "Threads and tasks waiting for a lock now.",
        locks.waiters(),
    );
    text.gauge(
        "lock_longest_wait_seconds",
        "The age of the oldest unfinished wait.",
        longest,
    );

    text.family(
        "lock_wait_seconds",
        "histogram",
        "Finished waits for each named lock.",
    );
    for histogram in export::wait_histograms() {
        text.histogram(&histogram);
    }

    Response::ok("text/plain; version=0.0.4; charset=utf-8", text.lines)
}

#[derive(Default)]
struct Text {
    lines: String,
    /// The family that samples now belong to.
    name: String,
}

impl Text {
    fn family(&mut self, name: &str, kind: &str, help: &str) {
        self.name = format!("spanlock_{name}");
        self.lines += &format!("# HELP {0} {help}\n# TYPE {0} {kind}\n", self.name);
    }

    fn sample(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let labels: Vec<String> = labels
            .iter()
            .map(|(label, text)| format!("{label}=\"{}\"", escape(text)))
            .collect();
        let labels = match labels.is_empty() {
            true => String::new(),
            false => format!("{{{}}}", labels.join(",")),
        };
        self.lines += &format!("{}{suffix}{labels} {value}\n", self.name);
    }

    fn gauge(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, "gauge", help);
        self.sample("", &[], value);
    }

    fn histogram(&mut self, histogram: &Histogram) {
        let lock = ("lock", histogram.lock);
        for (bound, count) in &histogram.buckets {
            self.sample(
                "_bucket",
                &[lock, ("le", &bound.as_secs_f64().to_string())],
                count,
            );
        }
        self.sample("_bucket", &[lock, ("le", "+Inf")], histogram.count);
        self.sample("_sum", &[lock], histogram.sum.as_secs_f64());
        self.sample("_count", &[lock], histogram.count);
    }
}

/// The format has these three escapes and no others.
fn escape(label: &str) -> String {
    label
        .replace('\\', r"\\")
        .replace('"', "\\\"")
        .replace('\n', r"\n")
}
