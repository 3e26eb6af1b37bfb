//! Turns a `while` loop that counts into a `for` loop.
//!
//! ```text
//! while i < n && x[i] != 0 {        let first = i;
//!     y[i] = x[i];                  i = max(first, n);
//!     i += 1;                       for t in first..n {
//! }                                     if x[t] == 0 { i = t; break; }
//!                                       y[t] = x[t];
//!                                   }
//! ```

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Block, Expr, ExprKind, For, Stmt, StmtKind, VarId, While};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use crate::analysis::{Effects, Facts, Interval};
use crate::transform::counted::Counted;
use crate::transform::edit::{self, plus};
use crate::transform::rewriter::Rewriter;

/// `counter + offset op bound`
struct Test<'a> {
    counter: VarId,
    offset: i64,
    op: CmpOp,
    bound: &'a Expr,
}

/// `values` holds what is known of the variables before the loop.
pub fn as_for(
    rewriter: &mut Rewriter,
    values: &FxHashMap<VarId, Expr>,
    while_loop: &While,
    origin: Span,
) -> Option<Block> {
    let effects = Effects::of(rewriter.kernel, &while_loop.body);
    if effects.continues.contains(&while_loop.label) {
        return None;
    }
    let mut conditions = edit::conjuncts(&while_loop.condition);
    // The test moves to the front, which must neither hide a fault nor show one.
    let movable = conditions.iter().take_while(|each| !each.can_fail()).count().max(1);
    let (position, test, increment, range) = (0..movable).find_map(|position| {
        let test = Test::of(conditions[position], &effects)?;
        (position == 0 || !test.bound.reads_memory()).then_some(())?;
        let (increment, step) = only_increment(&while_loop.body, test.counter)?;
        let first = values.get(&test.counter).cloned();
        let first = first.unwrap_or_else(|| rewriter.kernel.read(test.counter));
        let range = test.range(&rewriter.facts, first, step)?;
        Some((position, test, increment, range))
    })?;
    conditions.remove(position);
    for array in edit::arrays_read(test.bound) {
        rewriter.assume_unwritten(array, &effects);
    }

    let (kernel, counter) = (&mut *rewriter.kernel, test.counter);
    let (name, ty) = (kernel.vars[counter].name.clone(), kernel.vars[counter].ty);
    let mut block = Vec::new();
    let [first, end] = [("first", range.first), ("end", range.end)].map(|(name, bound)| {
        let var = edit::declare(kernel, &mut block, name, false, bound);
        kernel.read(var)
    });
    block.iter().for_each(|stmt| rewriter.facts.pass(kernel, stmt));
    let range = Counted { first, end, step: range.step };
    let last = match range.step {
        1 => Expr::binary(BinOp::Max, range.first.clone(), range.end.clone()),
        -1 => Expr::binary(BinOp::Min, range.first.clone(), range.end.clone()),
        _ => range.after(range.trips(&rewriter.facts)),
    };
    block.push(edit::assign(counter, last.cast(ty), origin));

    let var = kernel.new_var(&name, Scalar::I64, false, kernel.vars[counter].span);
    let mut body = Vec::new();
    if let Some(others) = conditions.into_iter().cloned().reduce(Expr::and) {
        let leave = vec![Stmt::new(StmtKind::Break(while_loop.label), origin)];
        body.push(edit::if_then(edit::not(others), leave, origin));
    }
    body.extend_from_slice(&while_loop.body[..increment]);
    let mut after = while_loop.body[increment + 1..].to_vec();
    for (part, advance) in [(&mut body, 0), (&mut after, range.step)] {
        let value = plus(kernel.read(var), advance).cast(ty);
        edit::substitute(part, counter, &value);
        let effects = Effects::of(kernel, part);
        edit::before_exits(part, &effects, &edit::assign(counter, value, origin));
    }
    body.extend(after);

    let mut for_loop = For::new(while_loop.label, var, range.first, range.end, body);
    for_loop.step = Expr::int(range.step);
    for_loop.hints = while_loop.hints.clone();
    block.push(edit::for_stmt(for_loop, origin));
    rewriter.remark(
        origin,
        "simplify",
        format!("it counts with `{name}`, so it became a `for` loop"),
    );
    Some(block)
}

/// The position and the amount of `counter += constant`, if nothing else assigns the counter.
pub fn only_increment(body: &[Stmt], counter: VarId) -> Option<(usize, i64)> {
    let assigns = |stmt: &Stmt| edit::assigns(stmt, counter);
    let mut positions = (0..body.len()).filter(|&at| edit::any_stmt(&body[at..=at], &assigns));
    let position = positions.next().filter(|_| positions.next().is_none())?;
    let StmtKind::Assign(_, value) = &body[position].kind else { return None };
    Some((position, constant_increment(counter, value).filter(|&step| step != 0)?))
}

pub fn constant_increment(counter: VarId, value: &Expr) -> Option<i64> {
    let (op, amount) = edit::as_increment(counter, value)?;
    let amount = i64::from(
        i32::try_from(amount.as_const().filter(|_| value.ty.is_integer())?.as_i128()).ok()?,
    );
    Some(if op == BinOp::Add { amount } else { -amount })
}

impl<'a> Test<'a> {
    fn of(condition: &'a Expr, effects: &Effects) -> Option<Test<'a>> {
        let ExprKind::Compare(op, a, b) = &condition.kind else { return None };
        let (op, counting, bound) = match effects.is_invariant(b) {
            true => (*op, a, b),
            false => effects.is_invariant(a).then_some((op.swapped(), b, a))?,
        };
        let mut counting = &**counting;
        if let ExprKind::Cast(narrow) = &counting.kind
            && narrow.ty.is_integer()
            && Interval::of(narrow.ty).fits(counting.ty)
        {
            counting = narrow;
        }
        let (counter, offset) = match &counting.kind {
            ExprKind::Var(var) => (*var, 0),
            ExprKind::Binary(_, a, _) => (a.as_var()?, constant_increment(a.as_var()?, counting)?),
            _ => return None,
        };
        bound.ty.is_integer().then_some(Test { counter, offset, op, bound })
    }

    /// The values that pass the test, if the counter cannot wrap before it fails.
    fn range(&self, facts: &Facts, first: Expr, step: i64) -> Option<Counted> {
        let direction = step.signum();
        let ahead =
            || facts.difference(self.bound, &first).map(|gap| (gap - self.offset) * direction);
        let beyond = match (self.op, step) {
            (CmpOp::Lt, 1..) | (CmpOp::Gt, ..0) => 0,
            (CmpOp::Le, 1..) | (CmpOp::Ge, ..0) => direction,
            (CmpOp::Ne, 1 | -1) if ahead().is_some_and(|gap| facts.proves(&gap)) => 0,
            _ => return None,
        };
        let firsts = facts.range(&first);
        let ends = facts.range(self.bound).plus(Interval::point(beyond - self.offset));
        let furthest =
            if step > 0 { ends.greatest } else { ends.least } + i128::from(step - direction);
        let values = match step > 0 {
            true => Interval::new(firsts.least, firsts.greatest.max(furthest)),
            false => Interval::new(firsts.least.min(furthest), firsts.greatest),
        };
        let tested = values.hull(values.plus(Interval::point(self.offset)));
        (tested.fits(first.ty) && tested.hull(ends).fits(Scalar::I64)).then(|| {
            let end = plus(self.bound.clone().cast(Scalar::I64), beyond - self.offset);
            Counted { first: first.cast(Scalar::I64), end, step }
        })
    }
}
