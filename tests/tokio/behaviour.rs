//! One suite, run against tokio's locks and ours: the same code must compile and do the same.

macro_rules! suite {
    ($module:ident, $($locks:ident)::+) => {
        mod $module {
            use $($locks)::+ as locks;
            include!("suite.rs");
        }
    };
}

suite!(ours, spanlock::tokio);
suite!(theirs, tokio::sync);
