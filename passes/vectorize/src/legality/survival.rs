//! How much of a scanned variable's old value survives an iteration.

use rustc_hash::FxHashMap;
use stripmine_analysis::Effects;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::{Block, Expr, ExprKind, Kernel, StmtKind, VarId, walk_stmts};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use super::slice::Vars;
use super::syntax::{assign, declare, named, temporary};

/// Makes `slice` also compute how much of `v` survives in `var`: the `a` of a linear form or, as a
/// `bool`, whether there was no reset. It is differentiation, in the forward mode.
pub(super) fn add_survival(
    kernel: &mut Kernel,
    slice: &mut Block,
    var: VarId,
    linear: bool,
) -> VarId {
    let mut dependent = Vars::from([var]);
    let mut known = 0;
    while std::mem::replace(&mut known, dependent.len()) < dependent.len() {
        walk_stmts(slice, &mut |stmt| {
            if let StmtKind::Let(target, value) | StmtKind::Assign(target, value) = &stmt.kind
                && dependent.iter().any(|&var| value.reads_var(var))
            {
                dependent.insert(*target);
            }
        });
    }
    let mut shadow = |var: VarId| {
        let ty = if linear { kernel.vars[var].ty } else { Scalar::Bool };
        (var, temporary(kernel, "survives", ty))
    };
    let shadows: FxHashMap<VarId, VarId> = dependent.into_iter().map(&mut shadow).collect();
    let derivative = Derivative { kernel, shadows: &shadows, linear };
    rewrite(slice, &mut |stmt, block| {
        match &stmt.kind {
            StmtKind::Let(target, value) if shadows.contains_key(target) => {
                block.push(declare(shadows[target], derivative.or_zero(value)))
            }
            StmtKind::Assign(target, value) if shadows.contains_key(target) => {
                block.push(assign(shadows[target], derivative.or_zero(value)))
            }
            _ => {}
        }
        block.push(stmt);
    });
    let ty = kernel.vars[shadows[&var]].ty;
    let whole = if linear { BinOp::Mul } else { BinOp::And }.identity(ty).expect("both reduce");
    let start = |(&own, &shadow): (&VarId, &VarId)| {
        declare(
            shadow,
            Expr::constant(if own == var { whole } else { Value::zero(kernel.vars[shadow].ty) }),
        )
    };
    slice.splice(0..0, shadows.iter().map(start));
    shadows[&var]
}

/// Makes `slice` run for both values of the `bool` `var`. Whatever it does to a flag, the result is
/// that for `false`, flipped by the flag if the two differ. Returns the variable that says they do.
pub(super) fn try_both_values(kernel: &mut Kernel, slice: &mut Block, var: VarId) -> Option<VarId> {
    let effects = Effects::of(kernel, slice);
    let mut outer = effects.vars_assigned.difference(&effects.vars_declared);
    if effects.may_fail || effects.has_loops || outer.any(|&other| other != var) {
        return None;
    }
    let mut both = vec![assign(var, Expr::constant(true))];
    both.extend_from_slice(slice);
    let from_true = named(kernel, &mut both, kernel.read(var));
    both.push(assign(var, Expr::constant(false)));
    both.append(slice);
    let differs = named(kernel, &mut both, Expr::binary(BinOp::Xor, from_true, kernel.read(var)));
    *slice = both;
    differs.as_var()
}

struct Derivative<'a> {
    kernel: &'a Kernel,
    shadows: &'a FxHashMap<VarId, VarId>,
    linear: bool,
}

impl Derivative<'_> {
    fn zero(&self, expr: &Expr) -> Expr {
        Expr::constant(Value::zero(if self.linear { expr.ty } else { Scalar::Bool }))
    }

    fn or_zero(&self, expr: &Expr) -> Expr {
        self.of(expr).unwrap_or(self.zero(expr))
    }

    /// `None` stands for zero.
    fn of(&self, expr: &Expr) -> Option<Expr> {
        let both = |op, a: Option<Expr>, b: Option<Expr>| {
            a.into_iter().chain(b).reduce(|a, b| Expr::binary(op, a, b))
        };
        let negated = |a: &Expr| Some(Expr::unary(UnOp::Neg, self.of(a)?));
        let times = |a: &Expr, b: &Expr| Some(Expr::binary(BinOp::Mul, self.of(a)?, b.clone()));
        match (&expr.kind, self.linear) {
            (ExprKind::Var(var), _) => Some(self.kernel.read(*self.shadows.get(var)?)),
            (ExprKind::Select(parts), _) => {
                let arms = [self.of(&parts[1]), self.of(&parts[2])];
                arms.iter().any(Option::is_some).then(|| {
                    let [then, otherwise] = arms.map(|arm| arm.unwrap_or(self.zero(expr)));
                    Expr::select(parts[0].clone(), then, otherwise)
                })
            }
            (ExprKind::Binary(_, a, b), false) => both(BinOp::Or, self.of(a), self.of(b)),
            (ExprKind::Unary(_, a) | ExprKind::Cast(a), false) => self.of(a),
            (ExprKind::Binary(BinOp::Add, a, b), true) => both(BinOp::Add, self.of(a), self.of(b)),
            (ExprKind::Binary(BinOp::Sub, a, b), true) => both(BinOp::Add, self.of(a), negated(b)),
            (ExprKind::Binary(BinOp::Mul, a, b), true) => {
                both(BinOp::Add, times(a, b), times(b, a))
            }
            (ExprKind::Binary(BinOp::Shl, a, count), true) => {
                Some(Expr::binary(BinOp::Shl, self.of(a)?, (**count).clone()))
            }
            (ExprKind::Unary(UnOp::Neg, a), true) => negated(a),
            (ExprKind::Cast(a), true) => Some(self.of(a)?.cast(expr.ty)),
            _ => None,
        }
    }
}
