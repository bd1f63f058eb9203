//! What the profiles should say, worked out from the times of every lock call.

use super::{Delays, HANDOFF};
use std::time::Instant;

/// One call, timed by the thread that made it.
pub struct Call {
    pub site: &'static str,
    pub asked: Instant,
    pub got: Instant,
    /// Just before the unlock.
    pub done: Instant,
}

/// The `block` profile: all the time inside lock calls, even those that met nobody.
pub fn by_waiter(calls: &[Call]) -> Delays {
    let mut delays = Delays::new();
    for call in calls {
        *delays.entry(call.site).or_default() += (call.got - call.asked).as_nanos() as f64;
    }
    delays
}

/// The `mutex` profile: each moment's waiters go to whoever next leaves the lock free, or to
/// `[handoff]` if it is free already.
pub fn by_holder(calls: &[Call]) -> Delays {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    enum Event {
        Ask,
        Get,
        Release(&'static str),
    }
    let events = calls.iter().flat_map(|call| {
        [
            (call.asked, Event::Ask),
            (call.got, Event::Get),
            (call.done, Event::Release(call.site)),
        ]
    });
    let mut events: Vec<_> = events.collect();
    events.sort_unstable();

    let mut delays = Delays::new();
    let (mut waiters, mut holders, mut owed) = (0u32, 0u32, 0.0);
    for pair in events
        .windows(2)
        .map(|pair| (&pair[0].1, pair[1].0 - pair[0].0))
        .chain(
            events
                .last()
                .map(|last| (&last.1, std::time::Duration::ZERO)),
        )
    {
        let (event, until_next) = pair;
        match event {
            Event::Ask => waiters += 1,
            Event::Get => (waiters, holders) = (waiters - 1, holders + 1),
            Event::Release(site) => {
                holders -= 1;
                if holders == 0 {
                    *delays.entry(site).or_default() += std::mem::take(&mut owed);
                }
            }
        }
        let waiting = f64::from(waiters) * until_next.as_nanos() as f64;
        *if holders == 0 {
            delays.entry(HANDOFF).or_default()
        } else {
            &mut owed
        } += waiting;
    }
    delays
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::time::Duration;

    #[test]
    fn the_last_reader_is_blamed_and_a_free_lock_is_handoff() {
        let start = Instant::now();
        let call = |site, times: [u64; 3]| {
            let [asked, got, done] = times.map(|time| start + Duration::from_nanos(time));
            Call {
                site,
                asked,
                got,
                done,
            }
        };
        let calls = [
            call("slow", [0, 0, 100]),
            call("quick", [0, 0, 30]),
            call("writer", [10, 105, 110]),
        ];
        assert_eq!(by_waiter(&calls)["writer"], 95.0);
        assert_eq!(
            by_holder(&calls),
            [("slow", 90.0), ("writer", 0.0), (HANDOFF, 5.0)].into()
        );
    }
}
