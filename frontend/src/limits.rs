//! The limits of the language.

use stripmine_ir::{Diagnostic, Span};

pub const MAX_SOURCE_BYTES: usize = 16 << 20;
/// Of brackets and blocks.
pub const MAX_NESTING: usize = 256;
pub const MAX_LOOP_NESTING: usize = 32;
/// In one kernel, after inlining.
pub const MAX_OPERATIONS: usize = 1_000_000;
pub const MAX_RANK: usize = 8;
/// Nobody reads more errors than this, and stopping keeps a hopeless file quick.
pub const MAX_ERRORS: usize = 20;

pub fn too_many_operations(span: Span) -> Diagnostic {
    let message = format!("after inlining, this passes the limit of {MAX_OPERATIONS} operations");
    Diagnostic::error(span, message)
}
