//! The real-library workloads.
