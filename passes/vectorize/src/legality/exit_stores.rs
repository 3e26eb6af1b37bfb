//! Moves the stores that an iteration makes on its way out of an inner loop to after that loop.
//!
//! Inside, they would be masked stores in every step. After it, all lanes make them once.
//!
//! ```text
//! for k in 0..m {                          for k in 0..m {
//!     if c { y[i] = k; break 'done; }          if c { kept = k; left = true; break; }
//! }                                        }
//!                                          if left { y[i] = kept; break 'done; }
//! ```

use stripmine_analysis::endless::lanes_may_hide_fault;
use stripmine_ir::loops::edit::{rewrite, substitute};
use stripmine_ir::loops::walk::{is_jump, uses_of};
use stripmine_ir::loops::{Block, Expr, Kernel, Label, Stmt, StmtKind, VarId};
use stripmine_ir::{Scalar, Value};

use super::syntax::{assign, declare, temporary, when};

/// `own` is the loop whose body this is.
pub(super) fn postpone(kernel: &mut Kernel, body: &mut Block, own: Label) {
    let as_written = body.clone();
    move_arms(kernel, body, own);
    // A store that fails must not wait for a lane that never leaves the loop.
    if lanes_may_hide_fault(kernel, body) {
        *body = as_written;
    }
}

fn move_arms(kernel: &mut Kernel, body: &mut Block, own: Label) {
    rewrite(body, &mut |mut stmt, block| {
        let mut after = Vec::new();
        if let Some(label) = stmt.label().filter(|_| stmt.is_loop()) {
            let mut inner: Vec<VarId> = stmt.as_for().map(|it| it.var).into_iter().collect();
            for each in stmt.blocks_mut().flatten() {
                inner.extend(each.declared_var());
                if let StmtKind::If { then, .. } = &mut each.kind
                    && stores_and_leaves(then, label, own)
                    && inner.iter().all(|&var| uses_of(then, var).1 == 0)
                {
                    let (mut acts, span) = (std::mem::take(then), each.span);
                    let left = temporary(kernel, "left", Scalar::Bool);
                    for &var in &inner {
                        if uses_of(&acts, var).0 > 0 {
                            let ty = kernel.vars[var].ty;
                            let kept = temporary(kernel, "kept", ty);
                            block.push(declare(kept, Expr::constant(Value::zero(ty))));
                            then.push(assign(kept, kernel.read(var)));
                            substitute(&mut acts, var, &kernel.read(kept));
                        }
                    }
                    block.push(declare(left, Expr::constant(false)));
                    then.push(assign(left, Expr::constant(true)));
                    then.push(Stmt::new(StmtKind::Break(label), span));
                    acts.pop_if(|last| matches!(last.kind, StmtKind::Break(to) if to == label));
                    after.push(when(kernel.read(left), acts));
                }
            }
        }
        block.push(stmt);
        block.extend(after);
    });
}

/// Whether `arm` stores, and then leaves the loop `inner` but not the loop `own`.
fn stores_and_leaves(arm: &[Stmt], inner: Label, own: Label) -> bool {
    let Some((last, acts)) = arm.split_last() else { return false };
    let leaves = match last.kind {
        StmtKind::Break(label) => label != own,
        StmtKind::Continue(label) => label != inner,
        _ => false,
    };
    let is_store = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Store(..));
    let is_simple = |stmt: &Stmt| !is_jump(stmt) && stmt.blocks().next().is_none();
    leaves && acts.iter().any(is_store) && acts.iter().all(is_simple)
}
