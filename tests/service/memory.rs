//! What the routes say of the process's memory.

use std::hint::black_box;

use crate::client::start;
use crate::routes::metric;
use crate::support::{assert_line, isolated_with};

const MIB: usize = 1 << 20;

#[test]
fn the_limit_the_peak_and_what_is_not_ours_are_shown() {
    isolated_with(&[("SPANLOCK_MEMORY_LIMIT", "2Gi")], || {
        let (_server, client) = start();
        assert!(!client.get("/debug/memory").text().contains("preload"));
        // SAFETY: the block has this size.
        unsafe { black_box(libc::malloc(100 * MIB)).write_bytes(1, 100 * MIB) };
        drop(black_box(vec![1_u8; 200 * MIB]));
        spanlock::release();

        let metrics = client.get("/metrics").text();
        let [ours, not_ours, process, peak, limit] =
            ["resident", "not_ours", "process", "peak", "limit"]
                .map(|name| metric(&metrics, &format!("spanlock_memory_{name}_bytes")) as usize);
        assert_eq!((ours + not_ours, limit), (process, 2048 * MIB));
        assert!(not_ours >= 100 * MIB && process < 200 * MIB && peak >= 300 * MIB);
        for page in [client.get("/debug/memory"), client.browse("/debug/memory")] {
            assert_line(&page.text(), &["limit", "2.0 GiB"]);
            assert_line(&page.text(), &["preload"]);
        }
    });
}
