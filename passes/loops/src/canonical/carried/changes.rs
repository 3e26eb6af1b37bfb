//! Restates a test of whether this iteration has changed a variable, so that it no longer depends on
//! what the earlier iterations left there.
//!
//! | The test | Is true exactly if | Because |
//! |---|---|---|
//! | `at == i` | This iteration has assigned `at` | It only takes the loop variable, which never comes back |
//! | `best != before` | `best > before` | It is a maximum that does not start as a NaN, and takes none |

use rustc_hash::FxHashMap;
use stripmine_analysis::values::Iteration;
use stripmine_analysis::{Affine, Facts};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Stmt, StmtKind, VarId, build, edit, walk, walk_exprs_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};

use super::Constants;
use crate::rewriter::Rewriter;

pub fn restate(rewriter: &mut Rewriter, stmt: &Stmt, on_entry: &Constants) -> Option<Block> {
    let for_loop = stmt.as_for()?;
    let tests = |it: &Stmt| walk::any_own_expr(it, |part| as_equality(part).is_some());
    walk::any_stmt(&for_loop.body, &tests).then_some(())?;
    let (var, body) = on_entry.iter().find_map(|(&var, &first)| {
        let body = match first.ty().is_float() {
            true => of_extremum(rewriter, stmt, var, first),
            false => rewriter.within(for_loop, |it| of_position(it, for_loop, var, first)),
        };
        Some((var, body?))
    })?;
    let name = &rewriter.kernel.vars[var].name;
    let text = format!("a test of `{name}` only asks whether this iteration has changed it");
    rewriter.remark(stmt.span, "induction", text);
    Some(vec![build::for_stmt(build::with_body(for_loop, body), stmt.span)])
}

/// The sides of an `==` or a `!=`, and whether it is the second.
fn as_equality(test: &Expr) -> Option<([&Expr; 2], bool)> {
    let ExprKind::Compare(op @ (CmpOp::Eq | CmpOp::Ne), a, b) = &test.kind else { return None };
    Some(([a, b], *op == CmpOp::Ne))
}

/// The body with a flag that tells whether `var` equals the loop variable.
fn of_position(rewriter: &mut Rewriter, for_loop: &For, var: VarId, first: Value) -> Option<Block> {
    let (kernel, facts) = (&mut *rewriter.kernel, &rewriter.facts);
    let first = Expr::constant(first).as_int().filter(|_| Scalar::I64.holds_all(first.ty()))?;
    let [start, _] = facts.loop_bounds(for_loop);
    let lead = start.checked_add_scaled(&Affine::constant(first), -1)?;
    (!for_loop.counts_down() && facts.proves(&lead)).then_some(())?;
    let position = Position { facts, var, counter: for_loop.var };
    let is_asked = |it: &Stmt| walk::any_own_expr(it, |part| position.as_test(part).is_some());
    walk::any_stmt(&for_loop.body, &is_asked).then_some(())?;

    let (mut body, mut rest) = (Vec::new(), for_loop.body.clone());
    let is_first = Expr::compare(CmpOp::Eq, kernel.read(for_loop.var), Expr::int(first));
    let flag = build::declare(kernel, &mut body, "is_new", true, is_first);
    let (is_new, mut is_plain) = (kernel.read(flag), true);
    walk_exprs_mut(&mut rest, &mut |expr| {
        if let Some(is_negated) = position.as_test(expr) {
            *expr =
                if is_negated { build::not(is_new.clone()) } else { is_new.clone() }.at(expr.span);
        }
    });
    edit::rewrite(&mut rest, &mut |stmt, block| match &stmt.kind {
        StmtKind::Assign(own, value) if *own == var => {
            let Some(equals) = position.equals_counter(value, &is_new) else {
                return is_plain = false;
            };
            // Each of the two assignments may read the variable of the other.
            let equals = build::declare(kernel, block, "is_new", false, equals);
            let raise = build::assign(flag, kernel.read(equals), stmt.span);
            block.extend([stmt, raise]);
        }
        _ => block.push(stmt),
    });
    is_plain.then(|| [body, rest].concat())
}

/// A variable that may hold values of the loop's `counter`.
struct Position<'a> {
    facts: &'a Facts,
    var: VarId,
    counter: VarId,
}

impl Position<'_> {
    fn is_counter(&self, value: &Expr) -> bool {
        value.ty.is_integer()
            && walk::uncast(value).as_var() == Some(self.counter)
            && self.facts.exact(&value.clone().cast(Scalar::I64)) == Affine::var(self.counter)
    }

    fn is_var(&self, value: &Expr) -> bool {
        match &value.kind {
            ExprKind::Cast(narrow) => {
                value.ty.is_integer() && value.ty.holds_all(narrow.ty) && self.is_var(narrow)
            }
            _ => value.as_var() == Some(self.var),
        }
    }

    /// If `test` compares the two, whether it is a `!=`.
    fn as_test(&self, test: &Expr) -> Option<bool> {
        let ([a, b], is_negated) = as_equality(test)?;
        [[a, b], [b, a]]
            .iter()
            .any(|[a, b]| self.is_var(a) && self.is_counter(b))
            .then_some(is_negated)
    }

    /// Whether a new `value` equals the counter, given whether the variable `is_new` already.
    fn equals_counter(&self, value: &Expr, is_new: &Expr) -> Option<Expr> {
        match &value.kind {
            ExprKind::Select(parts) => {
                let [then, otherwise] = [1, 2].map(|arm| self.equals_counter(&parts[arm], is_new));
                Some(Expr::select(parts[0].clone(), then?, otherwise?))
            }
            _ if self.is_var(value) => Some(is_new.clone()),
            _ => self.is_counter(value).then(|| Expr::constant(true)),
        }
    }
}

/// The body with an order in the place of each test that `var` is what it was.
fn of_extremum(rewriter: &Rewriter, stmt: &Stmt, var: VarId, first: Value) -> Option<Block> {
    let mut iteration =
        CmpOp::Eq.eval(first, first).then(|| Iteration::of(rewriter.kernel, stmt))?;
    let ends = [*iteration.next.get(&var)?, iteration.header(var)];
    let extremum = iteration.extremum(var).filter(|it| !it.wins_unordered)?;
    let values: FxHashMap<*const Expr, _> =
        iteration.evaluations.iter().map(|it| (it.expr as _, it.value)).collect();
    let (order, mut found) = (if extremum.op == BinOp::Max { CmpOp::Gt } else { CmpOp::Lt }, false);
    let body = edit::copy_with(&stmt.as_for()?.body, |test| {
        let ([a, b], is_negated) = as_equality(test)?;
        let are_ends =
            |sides: &[&Expr; 2]| sides.map(|it| values.get(&(it as _)).copied()) == ends.map(Some);
        let [after, before] = [[a, b], [b, a]].into_iter().find(are_ends)?;
        let improves = Expr::compare(order, after.clone(), before.clone());
        found = true;
        Some(if is_negated { improves } else { build::not(improves) })
    });
    found.then_some(body)
}
