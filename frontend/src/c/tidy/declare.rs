//! Declares each variable in the innermost blocks that its values stay in.
//!
//! C code often declares `int i; double t;` once and uses them in loop after loop. Each of those
//! loops gets a `t` of its own, which is then seen to carry nothing from one iteration to the next.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Stmt, StmtKind, Var, VarId, walk_stmts, walk_stmts_mut,
};

use super::Tidy;
use super::liveness::{Live, Liveness};
use crate::c::build;

impl Tidy<'_> {
    pub(super) fn declare(&mut self, body: &mut Block) {
        let mut liveness = Liveness::solve(self.kernel, body);
        let undeclared = self.roles.keys().copied().collect();
        let nothing = liveness.nothing.clone();
        self.declare_inside(&mut liveness, &undeclared, body, nothing);
        // What is left includes variables that are read before they are written.
        self.claim(body, &|var| undeclared.contains(&var));
    }

    /// Declares what it can in the blocks within `block`. Returns what is live before that.
    fn declare_inside(
        &mut self,
        liveness: &mut Liveness,
        undeclared: &FxHashSet<VarId>,
        block: &mut Block,
        mut live: Live,
    ) -> Live {
        for stmt in block.iter_mut().rev() {
            if stmt.blocks().next().is_some() {
                let at_end = liveness.inside(stmt, &live);
                for inner in stmt.blocks_mut() {
                    let mut crossing =
                        self.declare_inside(liveness, undeclared, inner, at_end.clone());
                    crossing.add_all(&at_end);
                    add_jump_targets(liveness, inner, &mut crossing);
                    self.claim(inner, &|var| undeclared.contains(&var) && !crossing.contains(var));
                }
            }
            liveness.through(self.kernel, std::slice::from_ref(stmt), &mut live);
        }
        live
    }

    /// Gives `block` its own copy of each variable that `is_private`, declared where it first
    /// occurs.
    fn claim(&mut self, block: &mut Block, is_private: &dyn Fn(VarId) -> bool) {
        let mut copies: FxHashMap<VarId, VarId> = FxHashMap::default();
        let mut result = Block::new();
        for mut stmt in std::mem::take(block) {
            let mut new = Vec::new();
            let (kernel, roles) = (&mut *self.kernel, &mut self.roles);
            let mut rename = |var: &mut VarId, is_read: bool| {
                if is_private(*var) {
                    *var = *copies.entry(*var).or_insert_with(|| {
                        let copy =
                            kernel.vars.push(Var { mutable: false, ..kernel.vars[*var].clone() });
                        roles.insert(copy, roles[var]);
                        new.push((copy, is_read));
                        copy
                    });
                }
            };
            walk_stmts_mut(std::slice::from_mut(&mut stmt), &mut |stmt| {
                let mut rename_reads = |expr: &mut Expr| {
                    expr.walk_mut(&mut |part| {
                        if let ExprKind::Var(var) = &mut part.kind {
                            rename(var, true);
                        }
                    })
                };
                stmt.for_each_expr_mut(&mut rename_reads);
                match &mut stmt.kind {
                    StmtKind::Assign(var, _) => rename(var, false),
                    StmtKind::Alloc { array, .. } => {
                        kernel.arrays[*array].shape.iter_mut().for_each(rename_reads)
                    }
                    _ => {}
                }
            });
            for (copy, is_read) in new {
                match &mut stmt.kind {
                    StmtKind::Assign(var, value) if *var == copy && !is_read => {
                        stmt.kind = StmtKind::Let(copy, std::mem::replace(value, Expr::int(0)));
                    }
                    _ => {
                        let Var { ty, span, .. } = self.kernel.vars[copy];
                        result.push(Stmt::new(StmtKind::Let(copy, build::zero(ty)), span));
                    }
                }
            }
            result.push(stmt);
        }
        walk_stmts(&result, &mut |stmt| {
            if let StmtKind::Assign(var, _) = stmt.kind {
                self.kernel.vars[var].mutable = true;
            }
        });
        *block = result;
    }
}

/// Adds what is live where the jumps that leave `block` lead.
fn add_jump_targets(liveness: &Liveness, block: &[Stmt], live: &mut Live) {
    let mut own_labels = FxHashSet::default();
    walk_stmts(block, &mut |stmt| match stmt.kind {
        StmtKind::Break(label) if !own_labels.contains(&label) => {
            live.add_all(&liveness.after[&label])
        }
        StmtKind::Continue(label) if !own_labels.contains(&label) => {
            live.add_all(&liveness.heads[&label])
        }
        _ => own_labels.extend(stmt.label()),
    });
}
