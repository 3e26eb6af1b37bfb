//! The textbook transformations of a single loop, or of two neighbours.

pub(crate) mod components;
pub mod copy;
pub mod distribute;
pub mod fuse;
pub mod promote;
pub mod reorder;
pub mod split;
pub mod unroll;
pub mod unswitch;
