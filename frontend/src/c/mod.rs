//! Translates C to the loop IR.
