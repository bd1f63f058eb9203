//! Swaps loom in for the models. Only this crate's own tests do so: its dependents always get std.

#[cfg(all(test, spanlock_loom))]
pub(crate) use loom::{cell::Cell, sync::atomic};
#[cfg(not(all(test, spanlock_loom)))]
pub(crate) use std::{cell::Cell, sync::atomic};

/// Whether loom is running the code. Loops and tables shrink for it.
pub(crate) const MODEL: bool = cfg!(all(test, spanlock_loom));

/// A function that is `const`, except under loom.
macro_rules! const_fn {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(all(test, spanlock_loom)))]
        $(#[$meta])* $vis const fn $($rest)*
        #[cfg(all(test, spanlock_loom))]
        $(#[$meta])* $vis fn $($rest)*
    };
}

/// An array of a value that is constant, except under loom.
macro_rules! array_of {
    ($value:expr; $len:expr) => {{
        #[cfg(not(all(test, spanlock_loom)))]
        let array = [const { $value }; $len];
        #[cfg(all(test, spanlock_loom))]
        let array = std::array::from_fn::<_, $len, _>(|_| $value);
        array
    }};
}

/// A `static`, which loom makes anew for each run.
macro_rules! global {
    (static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(all(test, spanlock_loom)))]
        static $name: $type = $value;
        #[cfg(all(test, spanlock_loom))]
        loom::lazy_static! { static ref $name: $type = $value; }
    };
}

/// A thread-local with a constant first value.
macro_rules! local {
    (static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(all(test, spanlock_loom)))]
        thread_local! { static $name: $type = const { $value }; }
        #[cfg(all(test, spanlock_loom))]
        loom::thread_local! { static $name: $type = $value; }
    };
}

/// Goes after a call that may take a stack. Without it the call could be a tail call, and the
/// function that made it would be missing from that stack.
#[inline(always)]
pub(crate) fn keep_frame() {
    std::hint::black_box(());
}
