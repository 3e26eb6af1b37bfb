//! The values of counters, in terms of the loop variables.
//!
//! In `let mut j = 1; for i in 0..n { a[j] = 0; j += 2; }` the subscript is `1 + 2 * i`. The passes
//! learn that by rewriting the loop. A report is about the kernel as written, so it follows the
//! assignments as they go by.

use rustc_hash::FxHashMap;
use stripmine_ir::BinOp;
use stripmine_ir::loops::{Expr, ExprKind, For, Stmt, StmtKind, VarId, walk_stmts};

use crate::{Effects, Facts};

/// A chain of assignments could double the size of a value with each link.
const MAX_NODES: usize = 48;

/// What the variables hold at one point, where that is stable and cannot fail.
#[derive(Default)]
pub(super) struct Counters(FxHashMap<VarId, Expr>);

impl Counters {
    /// `expr`, with each counter replaced by its value.
    pub fn substitute(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        expr.walk_mut(&mut |part| {
            if let Some(value) = part.as_var().and_then(|var| self.0.get(&var)) {
                *part = value.clone();
            }
        });
        expr
    }

    /// Control comes out of `stmt`. The `facts` have not yet passed it.
    pub fn pass(&mut self, facts: &Facts, stmt: &Stmt) {
        if let StmtKind::Let(var, value) | StmtKind::Assign(var, value) = &stmt.kind {
            let value = Some(value).filter(|value| value.ty.is_integer());
            self.set(facts, *var, value.map(|value| self.substitute(value)));
        }
    }

    /// Control leaves `block`, or may come round to it again.
    pub fn forget(&mut self, block: &[Stmt]) {
        walk_stmts(block, &mut |stmt| {
            if let StmtKind::Assign(var, _) = stmt.kind {
                self.0.remove(&var);
            }
        });
    }

    /// An iteration of a loop with these `effects` starts. The `facts` have entered it.
    pub fn enter(&mut self, facts: &Facts, for_loop: &For, effects: &Effects) {
        let advances = advances(for_loop, effects);
        let index = Expr::new(ExprKind::Var(for_loop.var), for_loop.start.ty, for_loop.start.span);
        let start = self.substitute(&for_loop.start);
        let trips = Expr::binary(BinOp::Sub, index, start);
        let trips = match for_loop.step.as_int() {
            Some(step @ (1 | -1)) => Some(Expr::binary(BinOp::Mul, trips, Expr::int(step))),
            Some(step @ 2..) if facts.proves(&facts.exact(&trips)) => {
                Some(Expr::binary(BinOp::Div, trips, Expr::int(step)))
            }
            _ => None,
        };
        for &var in &effects.vars_assigned {
            let value = || {
                let (first, advances) = (self.0.get(&var)?.clone(), advances.get(&var)?.as_ref()?);
                advances.iter().try_fold(first, |sum, &(op, by)| {
                    let trips = trips.clone()?.cast(by.ty);
                    Some(Expr::binary(
                        op,
                        sum,
                        Expr::binary(BinOp::Mul, self.substitute(by), trips),
                    ))
                })
            };
            self.set(facts, var, value());
        }
    }

    fn set(&mut self, facts: &Facts, var: VarId, value: Option<Expr>) {
        let is_usable = |value: &Expr| {
            let mut nodes = 0;
            value.walk(&mut |_| nodes += 1);
            nodes <= MAX_NODES && facts.is_stable(value) && !value.can_fail()
        };
        match value.filter(is_usable) {
            Some(value) => self.0.insert(var, value),
            None => self.0.remove(&var),
        };
    }
}

/// The invariants that each iteration adds to a variable or subtracts from it.
type Advances<'a> = Vec<(BinOp, &'a Expr)>;

/// Those of each variable that the loop assigns, or `None` if it also changes in another way.
fn advances<'a>(for_loop: &'a For, effects: &Effects) -> FxHashMap<VarId, Option<Advances<'a>>> {
    const MAX_ADVANCES: usize = 8;
    let mut all = FxHashMap::default();
    let mut may_be_skipped = false;
    for stmt in &for_loop.body {
        if let StmtKind::Assign(var, value) = &stmt.kind
            && let ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), old, by) = &value.kind
            && old.as_var() == Some(*var)
            && effects.is_invariant(by)
            && !may_be_skipped
        {
            let own: &mut Option<Advances> = all.entry(*var).or_insert(Some(Vec::new()));
            own.iter_mut().for_each(|own| own.push((*op, by)));
            own.take_if(|own| own.len() > MAX_ADVANCES);
            continue;
        }
        walk_stmts(std::slice::from_ref(stmt), &mut |inner| match inner.kind {
            StmtKind::Assign(var, _) => _ = all.insert(var, None),
            StmtKind::Continue(label) => may_be_skipped |= label == for_loop.label,
            _ => {}
        });
    }
    all
}
