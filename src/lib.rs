//! An auto-vectorizing loop optimizer.
