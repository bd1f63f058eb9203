//! The C allocation functions over spanlock, for LD_PRELOAD.
