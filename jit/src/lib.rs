//! Machine code for stripmine's vector IR.

pub mod wide;
