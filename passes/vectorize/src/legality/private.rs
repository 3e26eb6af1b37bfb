//! Array privatization: each lane gets its own copy of an array that an iteration declares.

use stripmine_ir::loops::walk::any_stmt;
use stripmine_ir::loops::{Expr, Place, Stmt, StmtKind, Storage};
use stripmine_ir::{BinOp, CmpOp};

use super::Legality;
use crate::plan::{Carried, Refusal};

/// The lanes' copies of a larger array would crowd the caches, and might not fit memory where one does.
const MOST_BYTES: u64 = 32 << 10;

fn refusal(obstacle: &str) -> Refusal {
    Refusal::new(format!("each iteration has an array of its own{obstacle}"))
        .with_help("declare the array outside the loop, or use scalars")
}

impl Legality<'_> {
    /// The arrays must be declared directly in the body, with sizes that the loop does not change.
    pub fn find_private_arrays(&mut self) -> Result<(), Refusal> {
        let declares = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Alloc { .. });
        for stmt in &self.body.stmts {
            let StmtKind::Alloc { array, .. } = stmt.kind else {
                match stmt.blocks().any(|inner| any_stmt(inner, &declares)) {
                    true => return Err(refusal(", which it declares inside a branch or a loop")),
                    false => continue,
                }
            };
            let declared = &self.kernel.arrays[array];
            let is_fixed =
                |it: &Expr| self.is_invariant(it) && !it.can_fail() && !it.reads_memory();
            let is_local = declared.storage == Storage::Local && declared.shape.len() <= 3;
            if !is_local || !self.has_inner_loops {
                return Err(refusal(""));
            } else if !declared.shape.iter().all(is_fixed) {
                return Err(refusal(", whose size may change"));
            } else if self.has_exits {
                return Err(refusal(", and may leave the loop"));
            }
            let element = self.kernel.layout(&Place::new(array, [], declared.span)).element.size();
            let most = Expr::int((MOST_BYTES / element.max(1)) as i64);
            let product =
                declared.shape.iter().cloned().reduce(|a, b| Expr::binary(BinOp::Mul, a, b));
            for count in
                declared.shape.iter().cloned().chain(product.filter(|_| declared.shape.len() > 1))
            {
                self.body.entry_tests.push(Expr::compare(CmpOp::Ge, count.clone(), Expr::int(0)));
                self.body.entry_tests.push(Expr::compare(CmpOp::Le, count, most.clone()));
            }
            self.body.private.insert(array);
            self.body.written.insert(array);
        }
        Ok(())
    }

    /// Every other recipe runs a part of the body out of turn, when the arrays do not exist.
    pub fn check_private_arrays(&self) -> Result<(), Refusal> {
        let is_in_turn =
            |it: &Carried| matches!(it, Carried::Reduction { .. } | Carried::Last { .. });
        let runs_in_turn = self.body.exit.is_none() && self.body.carried.iter().all(is_in_turn);
        if self.body.private.is_empty() || runs_in_turn {
            Ok(())
        } else {
            Err(refusal(", and depends on the one before"))
        }
    }
}
