//! The loop IR: a tree of loops, conditions and statements over named arrays.
//!
//! It is the source with the names resolved, the types checked and the calls inlined. It prints as
//! valid `.loop` source, so the output of any pass can be read, parsed again and interpreted.
//! The exceptions are strides, views and calls of the host, which only the Python package makes.

pub mod build;
mod checks;
mod duplicate;
pub mod edit;
mod expr;
mod fold;
pub mod interpret;
mod kernel;
mod layout;
pub mod print;
mod quote;
mod stmt;
pub mod verify;
pub mod walk;

pub use expr::{Expr, ExprKind, Place, Relation, Subscript};
pub use fold::fold;
pub use kernel::{
    Access, Array, ArrayId, Kernel, Label, Param, PointerPart, Program, Storage, Var, VarId,
};
pub use layout::{Dimension, Footprint, Layout};
pub use stmt::{Block, For, Hints, Requirement, Stmt, StmtKind, Vectorize, While};
pub use walk::{walk_exprs, walk_exprs_mut, walk_stmts, walk_stmts_mut};

/// The largest extent of an array. No machine can address more, and it lets the analyses know that
/// `n + 1` and `2 * n` do not wrap.
pub const MAX_EXTENT: i64 = 1 << 48;

/// The deepest expression that a front end produces; it names the parts of a deeper one. This is
/// what lets everything after it recurse freely.
pub const MAX_EXPR_DEPTH: usize = 64;
