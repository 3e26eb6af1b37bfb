//! The part of a loop body that some variables, or its exits, depend on (Weiser, 1981).

use std::collections::BTreeSet;

use stripmine_ir::Value;
use stripmine_ir::loops::{Block, Expr, Stmt, StmtKind, VarId};

use super::syntax::count_assignments;

pub(super) type Vars = BTreeSet<VarId>;

pub(super) struct Slice {
    pub stmts: Block,
    /// The variables whose values at the start of the body it reads.
    pub inputs: Vars,
}

/// The statements that give `var` its value at the end of `body`.
pub(super) fn of_var(body: &[Stmt], var: VarId) -> Slice {
    let mut inputs = Vars::from([var]);
    Slice { stmts: backwards(body, &mut inputs, false), inputs }
}

/// The `break`s of `body`, and the statements that decide whether they are reached.
pub(super) fn of_exits(body: &[Stmt]) -> Block {
    backwards(body, &mut Vars::new(), true)
}

fn backwards(block: &[Stmt], needed: &mut Vars, exits: bool) -> Block {
    let mut kept = Vec::new();
    for stmt in block.iter().rev() {
        let mut copy = match &stmt.kind {
            StmtKind::Let(var, _) | StmtKind::Assign(var, _) if needed.remove(var) => stmt.clone(),
            // Its first value is not needed, but it must still be declared.
            StmtKind::Let(var, value) if count_assignments(&kept, *var) > 0 => {
                Stmt::new(StmtKind::Let(*var, Expr::constant(Value::zero(value.ty))), stmt.span)
            }
            StmtKind::Break(_) if exits => stmt.clone(),
            StmtKind::If { condition, then, otherwise } => {
                let mut needed_otherwise = needed.clone();
                let then = backwards(then, needed, exits);
                let otherwise = backwards(otherwise, &mut needed_otherwise, exits);
                needed.append(&mut needed_otherwise);
                if then.is_empty() && otherwise.is_empty() {
                    continue;
                }
                Stmt::new(StmtKind::If { condition: condition.clone(), then, otherwise }, stmt.span)
            }
            StmtKind::For(_) | StmtKind::While(_) => match inner_loop(stmt, needed, exits) {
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

fn inner_loop(stmt: &Stmt, needed: &mut Vars, exits: bool) -> Option<Stmt> {
    let body = stmt.blocks().next()?;
    loop {
        let mut at_start = needed.clone();
        let kept = backwards(body, &mut at_start, exits);
        if kept.is_empty() {
            return None;
        }
        stmt.for_each_expr(|expr| need(expr, &mut at_start));
        if at_start.is_subset(needed) {
            let mut copy = stmt.clone();
            *copy.blocks_mut().next()? = kept;
            return Some(copy);
        }
        needed.append(&mut at_start);
    }
}

fn need(expr: &Expr, needed: &mut Vars) {
    expr.walk(&mut |part| needed.extend(part.as_var()));
}
