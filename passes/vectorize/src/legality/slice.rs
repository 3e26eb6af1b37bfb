//! The part of a loop body that some variables, or its exits, depend on (Weiser, 1981).

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use stripmine_ir::Value;
use stripmine_ir::loops::{Block, Expr, Label, Stmt, StmtKind, VarId};

use super::syntax::count_assignments;

pub(super) type Vars = BTreeSet<VarId>;

pub(super) struct Slice {
    pub stmts: Block,
    /// The variables whose values at the start of the body it reads.
    pub inputs: Vars,
}

/// The statements that give these variables their values at the end of `body`.
pub(super) fn of_vars(body: &[Stmt], vars: impl IntoIterator<Item = VarId>) -> Slice {
    let mut inputs = Vars::from_iter(vars);
    Slice { stmts: Slicer::default().backwards(body, &mut inputs), inputs }
}

/// The `break`s of `body`, and the statements that decide whether they are reached.
pub(super) fn of_exits(body: &[Stmt]) -> Block {
    Slicer { keeps_exits: true, ..Slicer::default() }.backwards(body, &mut Vars::new())
}

#[derive(Default)]
struct Slicer {
    keeps_exits: bool,
    /// What each inner loop is known to need. Starting afresh would double the time with each level.
    at_loops: FxHashMap<Label, Vars>,
}

impl Slicer {
    fn backwards(&mut self, block: &[Stmt], needed: &mut Vars) -> Block {
        let mut kept = Vec::new();
        for stmt in block.iter().rev() {
            let mut copy = match &stmt.kind {
                StmtKind::Let(var, _) | StmtKind::Assign(var, _) if needed.remove(var) => {
                    stmt.clone()
                }
                // Its first value is not needed, but it must still be declared.
                StmtKind::Let(var, value) if count_assignments(&kept, *var) > 0 => {
                    Stmt::new(StmtKind::Let(*var, Expr::constant(Value::zero(value.ty))), stmt.span)
                }
                StmtKind::Break(_) if self.keeps_exits => stmt.clone(),
                StmtKind::If { condition, then, otherwise } => {
                    let mut needed_otherwise = needed.clone();
                    let then = self.backwards(then, needed);
                    let otherwise = self.backwards(otherwise, &mut needed_otherwise);
                    needed.append(&mut needed_otherwise);
                    if then.is_empty() && otherwise.is_empty() {
                        continue;
                    }
                    Stmt::new(
                        StmtKind::If { condition: condition.clone(), then, otherwise },
                        stmt.span,
                    )
                }
                StmtKind::For(_) | StmtKind::While(_) => match self.inner_loop(stmt, needed) {
                    Some(copy) => copy,
                    None => continue,
                },
                _ => continue,
            };
            copy.for_each_expr_mut(|expr| need(expr, needed));
            kept.push(copy);
        }
        kept.reverse();
        kept
    }

    fn inner_loop(&mut self, stmt: &Stmt, needed: &mut Vars) -> Option<Stmt> {
        let (label, body) = stmt.label().zip(stmt.blocks().next())?;
        needed.extend(self.at_loops.remove(&label).into_iter().flatten());
        loop {
            let mut at_start = needed.clone();
            let kept = self.backwards(body, &mut at_start);
            if kept.is_empty() {
                return None;
            }
            stmt.for_each_expr(|expr| need(expr, &mut at_start));
            if at_start.is_subset(needed) {
                self.at_loops.insert(label, needed.clone());
                let mut copy = stmt.clone();
                *copy.blocks_mut().next()? = kept;
                return Some(copy);
            }
            needed.append(&mut at_start);
        }
    }
}

fn need(expr: &Expr, needed: &mut Vars) {
    expr.walk(&mut |part| needed.extend(part.as_var()));
}
