//! Scalar replacement: keeps memory in variables, after Callahan, Carr and Kennedy's "Improving
//! register allocation for subscripted variables" (1990).
//!
//! Cranelift carries nothing in a register from one iteration to the next unless it is a variable,
//! and the vectorizer knows reductions and scans only as variables.

mod cell;
mod local;
mod offsets;
mod overwritten;
mod window;

pub use local::run as small_arrays;

use stripmine_ir::loops::Kernel;

use crate::Context;
use crate::rewriter::{Rule, rewrite_loops};

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    let rules: [Rule; 4] = [offsets::promote, cell::promote, overwritten::promote, window::promote];
    rules.into_iter().fold(false, |changed, rule| changed | rewrite_loops(kernel, context, rule))
}
