//! Source text to stripmine's loop IR.

pub mod c;
