//! The account of resident memory that users see.

#![forbid(unsafe_code)]

use std::fmt;

/// Where the allocator's resident memory is, in bytes.
///
/// The first seven fields do not overlap, and [`resident`](Self::resident) is their sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Blocks that the program holds, arenas included, at their rounded-up sizes. A large block counts
    /// only as far as it is resident.
    pub live: usize,
    /// Free blocks that threads keep for their next allocations.
    pub thread_cached: usize,
    /// Free blocks in spans, which only allocations of the same size can use until a whole span is free.
    pub free_in_spans: usize,
    /// Free memory that any allocation can use, and that goes back to the system if none does.
    pub awaiting_release: usize,
    /// Zeroed memory that has not been handed out yet.
    pub prezeroed: usize,
    /// The allocator's own tables.
    pub metadata: usize,
    /// The profiler's tables.
    pub profiler: usize,
    /// The process's anonymous memory on huge pages, or `None` where the kernel does not tell.
    pub huge_pages: Option<usize>,
    /// All the process's resident memory, or `None` where the kernel does not tell.
    pub process_resident: Option<usize>,
    /// The most that this has been.
    pub process_peak: Option<usize>,
    /// The limit that the allocator keeps within, if there is one.
    pub memory_limit: Option<usize>,
}

impl Stats {
    /// All the resident memory that the allocator and the profiler account for.
    #[must_use]
    pub fn resident(&self) -> usize {
        self.parts().iter().map(|(_, bytes)| bytes).sum()
    }

    /// The process's resident memory that is not accounted for here: what C libraries have allocated,
    /// threads' stacks, code and other mapped files.
    #[must_use]
    pub fn not_ours(&self) -> Option<usize> {
        Some(self.process_resident?.saturating_sub(self.resident()))
    }

    fn parts(&self) -> [(&'static str, usize); 7] {
        [
            ("live", self.live),
            ("cached by threads", self.thread_cached),
            ("free within spans", self.free_in_spans),
            ("awaiting release", self.awaiting_release),
            ("pre-zeroed", self.prezeroed),
            ("metadata", self.metadata),
            ("profiler", self.profiler),
        ]
    }
}

impl fmt::Display for Stats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mebibytes = |bytes: usize| bytes as f64 / f64::from(1 << 20);
        let resident = self.resident();
        writeln!(f, "{:<20}{:>10.2} MiB", "resident", mebibytes(resident))?;
        for (name, bytes) in self.parts() {
            let share = 100.0 * bytes as f64 / resident.max(1) as f64;
            writeln!(
                f,
                "  {name:<18}{:>10.2} MiB {share:>5.1}%",
                mebibytes(bytes)
            )?;
        }
        let rest = [
            ("not ours", self.not_ours(), "unknown"),
            ("whole process", self.process_resident, "unknown"),
            ("at its peak", self.process_peak, "unknown"),
            ("limit", self.memory_limit, "none"),
            ("on huge pages", self.huge_pages, "unknown"),
        ];
        for (index, (name, bytes, otherwise)) in rest.into_iter().enumerate() {
            write!(f, "{}{name:<20}", if index == 0 { "" } else { "\n" })?;
            match bytes {
                Some(bytes) => write!(f, "{:>10.2} MiB", mebibytes(bytes))?,
                None => write!(f, "{otherwise:>10}")?,
            }
        }
        Ok(())
    }
}
