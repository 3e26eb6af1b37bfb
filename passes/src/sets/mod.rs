//! Exact sets of integer points.
