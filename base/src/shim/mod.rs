//! Swaps loom in for the models, so that they run the real code.
//!
//! The macros choose by `cfg(all(test, spanlock_loom))` of the crate that calls them, so only the crate
//! under test gets loom, and its dependencies keep their statics. It needs this crate's feature `loom`.

#[cfg(all(spanlock_loom, feature = "loom"))]
pub mod model;

/// The primitives of every build but a model's.
pub mod real {
    pub use crate::futex;
    pub use std::cell::Cell;
    pub use std::sync::{Mutex, MutexGuard, atomic};

    /// Whether loom is running the code. Loops and tables shrink for it.
    pub const MODEL: bool = false;

    /// Free at run time, and as good as a full fence against a thread that calls `membarrier`.
    #[inline(always)]
    pub fn light_fence() {
        atomic::compiler_fence(atomic::Ordering::SeqCst);
    }
}

/// Gives the calling module the name `shim`, for [`real`](crate::shim::real) or for loom's likes of it.
#[macro_export]
macro_rules! shim {
    () => {
        #[cfg(all(test, spanlock_loom))]
        use $crate::shim::model as shim;
        #[cfg(not(all(test, spanlock_loom)))]
        use $crate::shim::real as shim;
    };
}

/// A function that is `const`, except under loom, whose types have no such constructors.
#[macro_export]
macro_rules! const_fn {
    ($(#[$meta:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(all(test, spanlock_loom)))]
        $(#[$meta])* $vis const fn $($rest)*
        #[cfg(all(test, spanlock_loom))]
        $(#[$meta])* $vis fn $($rest)*
    };
}

/// An array of a value that is constant, except under loom.
#[macro_export]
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
#[macro_export]
macro_rules! global {
    ($(#[$meta:meta])* static $name:ident: $type:ty = $value:expr;) => {
        #[cfg(not(all(test, spanlock_loom)))]
        $(#[$meta])* static $name: $type = $value;
        #[cfg(all(test, spanlock_loom))]
        $crate::shim::model::loom::lazy_static! { static ref $name: $type = $value; }
    };
}
