//! Gives a nest a version for the usual case.
//!
//! An extent that turns out to be 1 is broadcast, so where only the run can tell, a subscript is
//! `if fits { i } else { 0 }`. The nest gets a version in which every such condition holds.

use stripmine_ir::loops::{Block, Expr, Stmt, VarId, build, edit, walk, walk_exprs};

use super::Draft;

pub(super) fn version(draft: &mut Draft, block: &mut Block) {
    if draft.usual.is_empty() {
        return;
    }
    for stmt in block {
        let nest = std::slice::from_ref(stmt);
        let conditions = if stmt.is_loop() { conditions_from_outside(draft, nest) } else { vec![] };
        let tests = conditions.iter().map(|&var| draft.kernel.read(var)).collect();
        match build::conjunction(tests).filter(|_| !draft.needs_host(nest)) {
            Some(test) => {
                let mut fast = nest.to_vec();
                for &var in &conditions {
                    edit::substitute(&mut fast, var, &Expr::constant(true));
                }
                version(draft, &mut fast);
                *stmt = build::versioned(&mut draft.kernel, test, fast, nest);
            }
            None => stmt.blocks_mut().for_each(|inner| version(draft, inner)),
        }
    }
}

fn conditions_from_outside(draft: &Draft, nest: &[Stmt]) -> Vec<VarId> {
    let mut read = Vec::new();
    walk_exprs(nest, &mut |expr| read.extend(expr.as_var().filter(|it| draft.usual.contains(it))));
    read.sort_unstable();
    read.dedup();
    read.retain(|&var| !walk::any_stmt(nest, &|stmt| stmt.declared_var() == Some(var)));
    read
}
