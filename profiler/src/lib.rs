//! The recorder and pprof exporter inside spanlock.
