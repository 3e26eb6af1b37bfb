//! Checks the invariants of the loop IR.
