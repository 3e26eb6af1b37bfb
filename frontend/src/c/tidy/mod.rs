//! Removes the translation's own scaffolding, and declares the variables.
//!
//! Every step keeps the meaning exactly, and the loops stay `while` loops. Until [`declare`] has run,
//! no variable has a `let`.

mod declare;
mod flow;
mod liveness;
mod polish;
mod propagate;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{Kernel, MAX_EXPR_DEPTH, Stmt, VarId, walk_stmts};

use super::{Refusal, Result, build};
use liveness::Liveness;

/// Why a variable exists, which decides whether it is worth keeping.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    /// Holds an argument or a value for a moment. It goes if that is a constant or a variable.
    Copy,
    /// Holds the position of a pointer. It goes if that is any short formula.
    Position,
    /// Belongs to a math function, which is left as it is.
    Library,
}

pub type Roles = FxHashMap<VarId, Role>;

/// A kernel without its body, and what the steps tell each other about it.
struct Tidy<'a> {
    kernel: &'a mut Kernel,
    /// Has every variable but the inputs and the counters.
    roles: Roles,
}

pub fn run(kernel: &mut Kernel, roles: Roles) -> Result<()> {
    let mut body = std::mem::take(&mut kernel.body);
    let mut tidy = Tidy { kernel, roles };
    // A value that is replaced may leave a branch decided, and that other values known.
    for _ in 0..2 {
        flow::simplify(&mut body);
        tidy.propagate(&mut body);
        liveness::remove_dead_code(tidy.kernel, &mut body);
    }
    flow::simplify(&mut body);
    tidy.declare(&mut body);
    polish::inline_temporaries(&tidy.roles, &mut body);
    polish::drop_nan_tests(&mut body);
    kernel.body = body;
    check_depth(kernel)
}

/// The variables whose values on entry `block` may use.
pub fn inherited(kernel: &Kernel, block: &[Stmt]) -> FxHashSet<VarId> {
    let live = Liveness::solve(kernel, block).at_entry;
    kernel.vars.ids().filter(|&var| live.contains(var)).collect()
}

fn check_depth(kernel: &Kernel) -> Result<()> {
    let mut too_deep = None;
    walk_stmts(&kernel.body, &mut |stmt| {
        stmt.for_each_expr(|expr| {
            too_deep = too_deep.or((build::depth(expr) > MAX_EXPR_DEPTH).then_some(stmt.span))
        });
    });
    match too_deep {
        Some(span) => {
            Err(Refusal::new(span, "an expression is too deep once its pointers are written out"))
        }
        None => Ok(()),
    }
}
