//! Copying statements, so that each variable, array and label is still declared once.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::{
    ArrayId, Block, Expr, ExprKind, Kernel, Label, Stmt, StmtKind, Storage, VarId, walk_stmts_mut,
};

impl Kernel {
    /// A copy of `block` with new names for all that it declares. It keeps its origins.
    pub fn duplicate(&mut self, block: &[Stmt]) -> Block {
        let mut copy = block.to_vec();
        let mut renaming = Renaming::default();
        walk_stmts_mut(&mut copy, &mut |stmt| renaming.apply(self, stmt));
        copy
    }
}

#[derive(Default)]
struct Renaming {
    vars: FxHashMap<VarId, VarId>,
    arrays: FxHashMap<ArrayId, ArrayId>,
    labels: FxHashMap<Label, Label>,
}

impl Renaming {
    fn apply(&mut self, kernel: &mut Kernel, stmt: &mut Stmt) {
        stmt.for_each_expr_mut(|expr| self.rename_uses(expr));
        if let Some(var) = stmt.declared_var() {
            self.vars.insert(var, kernel.vars.push(kernel.vars[var].clone()));
        }
        if let Some(label) = stmt.label() {
            self.labels.insert(label, kernel.labels.push(kernel.labels[label].clone()));
        }
        match &mut stmt.kind {
            StmtKind::Let(var, _) | StmtKind::Assign(var, _) | StmtKind::Call(var, _) => {
                rename(&self.vars, var)
            }
            StmtKind::Store(place, _) => rename(&self.arrays, &mut place.array),
            StmtKind::Alloc { array, .. } => {
                let mut copy = kernel.arrays[*array].clone();
                let geometry = copy.shape.iter_mut().chain(copy.strides.iter_mut().flatten());
                geometry.for_each(|expr| self.rename_uses(expr));
                if let Storage::View { address } = &mut copy.storage {
                    rename(&self.vars, address);
                }
                self.arrays.insert(*array, kernel.arrays.push(copy));
                rename(&self.arrays, array);
            }
            StmtKind::For(for_loop) => {
                rename(&self.vars, &mut for_loop.var);
                rename(&self.labels, &mut for_loop.label);
            }
            StmtKind::While(while_loop) => rename(&self.labels, &mut while_loop.label),
            StmtKind::Block(label, _) | StmtKind::Break(label) | StmtKind::Continue(label) => {
                rename(&self.labels, label)
            }
            StmtKind::If { .. } | StmtKind::Return(_) | StmtKind::Require(_) => {}
        }
    }

    fn rename_uses(&self, expr: &mut Expr) {
        expr.walk_mut(&mut |expr| match &mut expr.kind {
            ExprKind::Var(var) => rename(&self.vars, var),
            ExprKind::Load(place) => rename(&self.arrays, &mut place.array),
            ExprKind::Relation(_, places) => {
                places.iter_mut().for_each(|place| rename(&self.arrays, &mut place.array))
            }
            _ => {}
        });
    }
}

fn rename<T: Copy + Eq + Hash>(names: &FxHashMap<T, T>, name: &mut T) {
    *name = names.get(name).copied().unwrap_or(*name);
}
