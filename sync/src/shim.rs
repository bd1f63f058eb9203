//! The primitives that the models replace with loom's, and one hint to the compiler.

spanlock_base::shim!();

pub(crate) use shim::{Cell, MODEL, atomic, futex};

/// Goes after a call that may take a stack. Without it the call could be a tail call, and the
/// function that made it would be missing from that stack.
#[inline(always)]
pub(crate) fn keep_frame() {
    std::hint::black_box(());
}
