//! Clocks for workloads.

use std::time::{Duration, Instant};

use cpu_time::ProcessTime;

use crate::{Report, Value, memory};

/// Times a workload from after its inputs are made, and reports the usual metrics.
#[derive(Debug)]
pub struct Meter {
    started: Instant,
    /// What the process had used then, and has used off the clock since.
    cpu_before: Duration,
    huge_pages: Option<Value>,
}

impl Meter {
    pub fn start() -> Meter {
        Meter {
            cpu_before: ProcessTime::now().as_duration(),
            started: Instant::now(),
            huge_pages: None,
        }
    }

    /// Reads the huge-page share, off the clock. Call it with the heap full and no other thread
    /// at work. Only the first call reads; without one, the share is read at the end.
    pub fn heap_is_full(&mut self) {
        if self.huge_pages.is_none() {
            let (paused, cpu) = (Instant::now(), ProcessTime::now());
            self.huge_pages = memory::huge_page_share();
            self.cpu_before += cpu.elapsed();
            self.started += paused.elapsed();
        }
    }

    /// Reports `time`, `cpu_time`, `peak_memory` and `huge_pages`.
    pub fn finish(self, checksum: u64) -> Report {
        self.report(checksum, None)
    }

    /// As [`finish`](Meter::finish), with the time `per_operation` too.
    pub fn finish_operations(self, checksum: u64, operations: usize) -> Report {
        self.report(checksum, Some(operations))
    }

    fn report(mut self, checksum: u64, operations: Option<usize>) -> Report {
        let time = self.started.elapsed();
        let cpu_time = ProcessTime::now().as_duration() - self.cpu_before;
        self.heap_is_full();
        let each = operations.map(|operations| Value::time_each(time, operations));
        Report::new(checksum)
            .with("time", Value::time(time))
            .with("cpu_time", Value::time(cpu_time))
            .with("per_operation", each)
            .with("peak_memory", memory::peak())
            .with("huge_pages", self.huge_pages)
    }
}

/// The times of single operations.
#[derive(Debug)]
pub struct Latencies(Vec<Duration>);

impl Latencies {
    /// Takes room for `operations` now, so that recording allocates nothing.
    pub fn with_capacity(operations: usize) -> Latencies {
        Latencies(Vec::with_capacity(operations))
    }

    #[inline]
    pub fn time<T>(&mut self, operation: impl FnOnce() -> T) -> T {
        let started = Instant::now();
        let result = operation();
        self.0.push(started.elapsed());
        result
    }

    /// The shortest time within which `percent` of the operations ended.
    pub fn percentile(&mut self, percent: f64) -> Option<Value> {
        self.0.sort_unstable();
        let rank = (self.0.len() as f64 * percent / 100.0).ceil() as usize;
        self.0.get(rank.max(1) - 1).copied().map(Value::time)
    }

    /// Adds the metrics `p99` and `longest`.
    pub fn add_to(mut self, report: Report) -> Report {
        let report = report.with("p99", self.percentile(99.0));
        report.with("longest", self.percentile(100.0))
    }

    pub fn mean(&self) -> Option<Value> {
        let total: Duration = self.0.iter().sum();
        total.checked_div(self.0.len() as u32).map(Value::time)
    }
}

impl From<Vec<Duration>> for Latencies {
    fn from(times: Vec<Duration>) -> Latencies {
        Latencies(times)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cpu_time_counts_other_threads_and_no_sleep() {
        let meter = Meter::start();
        let work = || {
            let started = cpu_time::ThreadTime::now();
            while started.elapsed() < Duration::from_millis(20) {}
        };
        std::thread::spawn(work).join().unwrap();
        std::thread::sleep(Duration::from_millis(300));
        let Report::Measured { metrics, .. } = meter.finish(0) else {
            panic!("it was skipped");
        };
        let is_right =
            matches!(&metrics[1], (name, Value::Nanos(20e6..300e6)) if name == "cpu_time");
        assert!(is_right, "{metrics:?}");
    }

    #[test]
    fn a_percentile_is_the_nearest_rank() {
        let mut latencies = Latencies((1..=200).rev().map(Duration::from_nanos).collect());
        assert_eq!(latencies.percentile(99.0), Some(Value::Nanos(198.0)));
        assert_eq!(latencies.percentile(100.0), Some(Value::Nanos(200.0)));
        assert_eq!(Latencies::with_capacity(0).percentile(99.0), None);
    }
}
