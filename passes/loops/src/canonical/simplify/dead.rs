//! Removes the variables that nothing reads or that only pass a value on, and the loops and conditions that this leaves empty.

use stripmine_ir::Arena;
use stripmine_ir::loops::{Block, Expr, Kernel, Stmt, StmtKind, VarId, edit, walk, walk_stmts};

use super::MAX_VALUE_NODES;

pub fn remove(kernel: &Kernel, body: &mut Block) -> bool {
    let none = kernel.vars.side_table(0);
    let mut uses = Uses { reads: none.clone(), assignments: none };
    // The rest of the kernel may read them.
    walk::outer_assigned_vars(body).into_iter().for_each(|var| uses.reads[var] += 1);
    walk_stmts(body, &mut |stmt| {
        uses.count(stmt, 1);
        if let StmtKind::Alloc { array, .. } = stmt.kind {
            kernel.arrays[array].shape.iter().for_each(|extent| uses.count_reads(extent, None, 1));
        }
    });
    uses.sweep(body)
}

struct Uses {
    /// Those that do more than compute the variable's own next value.
    reads: Arena<VarId, i32>,
    assignments: Arena<VarId, i32>,
}

impl Uses {
    fn count(&mut self, stmt: &Stmt, change: i32) {
        if let StmtKind::Assign(var, _) = stmt.kind {
            self.assignments[var] += change;
        }
        match &stmt.kind {
            StmtKind::Assign(var, value) if !value.can_fail() => {
                self.count_reads(value, Some(*var), change)
            }
            _ => stmt.for_each_expr(|expr| self.count_reads(expr, None, change)),
        }
    }

    fn count_reads(&mut self, expr: &Expr, except: Option<VarId>, change: i32) {
        expr.walk(&mut |part| {
            if let Some(var) = part.as_var().filter(|&var| Some(var) != except) {
                self.reads[var] += change;
            }
        });
    }

    /// Goes backwards, so that the statements which only feed a dead one go with it.
    fn sweep(&mut self, block: &mut Block) -> bool {
        let mut changed = false;
        block.reverse();
        block.retain_mut(|stmt| {
            stmt.blocks_mut().for_each(|inner| changed |= self.sweep(inner));
            let dead = self.is_dead(stmt);
            if dead {
                self.count(stmt, -1);
            }
            changed |= dead;
            !dead
        });
        block.reverse();
        changed | self.skip_first_values(block) | self.inline_updates(block)
    }

    /// Turns `let t = k + 1; k = t * 2;` into `k = (k + 1) * 2;`, if nothing else reads `t`.
    fn inline_updates(&mut self, block: &mut Block) -> bool {
        let before = block.len();
        block.reverse();
        block.dedup_by(|first, next| match (&first.kind, &mut next.kind) {
            (StmtKind::Let(name, part), StmtKind::Assign(var, value))
                if (self.reads[*name], self.assignments[*name]) == (1, 0)
                    && !part.ty.is_float()
                    && part.reads_var(*var)
                    && value.reads_var(*name)
                    && (!part.can_fail() || value.as_var().is_some())
                    && walk::expr_size(part) + walk::expr_size(value) <= MAX_VALUE_NODES =>
            {
                *value = edit::substituted(value, *name, part);
                true
            }
            _ => false,
        });
        block.reverse();
        block.len() < before
    }

    /// Turns `let mut t = 0; t = x;` into `let mut t = x;`.
    fn skip_first_values(&mut self, block: &mut Block) -> bool {
        let before = block.len();
        block.dedup_by(|next, first| match (&mut first.kind, &next.kind) {
            (StmtKind::Let(var, old), StmtKind::Assign(own, new))
                if var == own && old.as_const().is_some() && !new.reads_var(*var) =>
            {
                *old = new.clone();
                first.span = next.span;
                self.assignments[*own] -= 1;
                true
            }
            _ => false,
        });
        block.len() < before
    }

    fn is_dead(&self, stmt: &Stmt) -> bool {
        let has_no_effect = match &stmt.kind {
            StmtKind::Let(var, _) => self.reads[*var] == 0 && self.assignments[*var] == 0,
            StmtKind::Assign(var, _) => self.reads[*var] == 0,
            StmtKind::If { then, otherwise, .. } => then.is_empty() && otherwise.is_empty(),
            StmtKind::For(each) => {
                let only_leaves =
                    |it: &Stmt| matches!(it.kind, StmtKind::Break(label) if label == each.label);
                each.body.iter().all(only_leaves) && each.step.as_int().is_some()
            }
            _ => false,
        };
        let mut can_fail = false;
        if has_no_effect {
            stmt.for_each_expr(|expr| can_fail |= expr.can_fail());
        }
        has_no_effect && !can_fail
    }
}
