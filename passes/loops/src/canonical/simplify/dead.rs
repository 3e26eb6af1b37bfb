//! Removes the variables that nothing reads, and the loops and conditions that this leaves empty.

use stripmine_ir::Arena;
use stripmine_ir::loops::{Block, Expr, Kernel, Stmt, StmtKind, VarId, walk, walk_stmts};

pub fn remove(kernel: &mut Kernel) -> bool {
    let none = kernel.vars.side_table(0);
    let mut uses = Uses { reads: none.clone(), assignments: none };
    // The rest of the kernel may read them.
    walk::outer_assigned_vars(&kernel.body).into_iter().for_each(|var| uses.reads[var] += 1);
    walk_stmts(&kernel.body, &mut |stmt| {
        uses.count(stmt, 1);
        if let StmtKind::Alloc { array, .. } = stmt.kind {
            kernel.arrays[array].shape.iter().for_each(|extent| uses.count_reads(extent, None, 1));
        }
    });
    uses.sweep(&mut kernel.body)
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
        changed | self.skip_first_values(block)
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
            StmtKind::For(each) => each.body.is_empty() && each.step.as_int().is_some(),
            _ => false,
        };
        let mut can_fail = false;
        if has_no_effect {
            stmt.for_each_expr(|expr| can_fail |= expr.can_fail());
        }
        has_no_effect && !can_fail
    }
}
