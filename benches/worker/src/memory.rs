//! This process's memory, as Linux counts it. Elsewhere every figure is `None`.

use std::fs::File;
use std::io::Read;

use crate::Value;

/// Resident bytes now.
pub fn resident() -> Option<f64> {
    read_sizes("/proc/self/smaps_rollup", ["Rss:"]).map(|[bytes]| bytes)
}

/// The most that has been resident.
pub fn peak() -> Option<Value> {
    read_sizes("/proc/self/status", ["VmHWM:"]).map(|[bytes]| Value::Bytes(bytes))
}

/// The part of the resident anonymous memory that is on huge pages now.
pub fn huge_page_share() -> Option<Value> {
    let [all, huge] = read_sizes("/proc/self/smaps_rollup", ["Anonymous:", "AnonHugePages:"])?;
    (all > 0.0).then(|| Value::Percent(100.0 * huge / all))
}

/// Reads onto the stack: an allocation could prompt the allocator under test to tidy up.
fn read_sizes<const N: usize>(path: &str, labels: [&str; N]) -> Option<[f64; N]> {
    let mut buffer = [0; 8192];
    let length = File::open(path).ok()?.read(&mut buffer).ok()?;
    let text = str::from_utf8(&buffer[..length]).ok()?;
    let mut sizes = [0.0; N];
    for (size, label) in sizes.iter_mut().zip(labels) {
        let rest = text.lines().find_map(|line| line.strip_prefix(label))?;
        *size = rest.split_whitespace().next()?.parse::<f64>().ok()? * 1024.0;
    }
    Some(sizes)
}
