//! Stacks cut down to what a reader of the live view needs. The profiles have all of them.

use std::collections::{HashMap, HashSet};

use spanlock_profiler::contention::StackId;
use spanlock_profiler::export::{self, Frame, LongWait};
use spanlock_sync::live::LockState;

/// Frames shown, from the leaf. Further out, a service's stacks are mostly its runtime's.
const FRAMES: usize = 8;

/// The lines of every stack in a view. They are looked up together, because each look-up
/// may have to load the debug information.
pub(super) struct Stacks(HashMap<StackId, Vec<String>>);

impl Stacks {
    pub fn of(locks: &[LockState], longest: &[LongWait]) -> Self {
        let waiters = locks.iter().flat_map(|lock| &lock.waiters);
        let ids: HashSet<StackId> = waiters
            .filter_map(|waiter| waiter.stack)
            .chain(longest.iter().map(|wait| wait.stack))
            .collect();
        let ids = Vec::from_iter(ids);
        let stacks = export::frames_of(&ids);
        Self(
            ids.into_iter()
                .zip(stacks.iter().map(|frames| lines(frames)))
                .collect(),
        )
    }

    pub fn lines(&self, id: StackId) -> &[String] {
        &self.0[&id]
    }
}

fn lines(frames: &[Frame]) -> Vec<String> {
    let in_std = |frame: &Frame| {
        frame
            .file
            .as_ref()
            .is_some_and(|f| f.starts_with("/rustc/"))
    };
    let mut frames = frames.iter().filter(|frame| !in_std(frame));
    let mut lines: Vec<String> = frames.by_ref().take(FRAMES).map(line).collect();
    let rest = |outermost: &Frame| match &*outermost.function {
        export::TRUNCATED_FRAME => export::TRUNCATED_FRAME.to_owned(),
        _ => "...".to_owned(),
    };
    lines.extend(frames.next_back().map(rest));
    lines
}

pub(super) fn line(frame: &Frame) -> String {
    let line = match (&frame.file, frame.line) {
        _ if frame.function == export::TRUNCATED_FRAME => frame.function.clone(),
        (Some(file), Some(line)) => format!(
            "in {} at {}:{line}",
            frame.function,
            export::without_cache(file)
        ),
        _ => format!("in {}", frame.function),
    };
    line.replace(char::is_control, "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stack_is_short_and_each_frame_stays_on_its_line() {
        let frame = |function: &str, file: &str| Frame {
            function: function.into(),
            file: Some(file.into()),
            line: Some(7),
        };
        let mut frames = vec![
            frame("app::a\nb", "src/a.rs"),
            frame("core::poll", "/rustc/1234/library/core/src/future.rs"),
        ];
        frames.extend((0..FRAMES).map(|_| frame("dep::f", "/c/registry/src/r/dep-1.0/src/lib.rs")));
        let mut cut = frames.clone();
        cut.push(frame(export::TRUNCATED_FRAME, ""));
        assert_eq!(lines(&cut)[FRAMES..], [export::TRUNCATED_FRAME]);
        let lines = lines(&frames);
        assert_eq!(lines[0], "in app::a\u{fffd}b at src/a.rs:7");
        assert_eq!(lines[1], "in dep::f at dep-1.0/src/lib.rs:7");
        assert_eq!(lines[FRAMES..], ["..."]);
    }
}
