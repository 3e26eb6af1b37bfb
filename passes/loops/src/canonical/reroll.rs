//! Rolls a loop that was unrolled by hand up again.
//!
//! The body must be several copies of one group of statements, each a little further along the
//! arrays: either `a[i]`, `a[i + 1]` under `step 2`, or `a[2 * i]`, `a[2 * i + 1]`. Everything runs
//! in the order in which it did.

use rustc_hash::FxHashMap;
use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Facts};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId, build, walk,
};
use stripmine_ir::{BinOp, Scalar};

use crate::Context;
use crate::rewriter::{Rewriter, rewrite_loops};

const MAX_COPIES: usize = 64;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let for_loop = stmt.as_for().filter(|each| !walk::has_loops(&each.body))?;
        let range = Counted::of(&rewriter.facts, for_loop)?;
        let terms = separate_terms(&for_loop.body);
        let body = terms.as_deref().unwrap_or(&for_loop.body);
        let mut counts =
            (2..=body.len().min(MAX_COPIES)).rev().filter(|&n| body.len().is_multiple_of(n));
        let (copies, rolled) =
            counts.find_map(|n| Some((n, roll(rewriter, for_loop, &range, body, n)?)))?;
        let text = format!("its body was {copies} copies of one, and is rolled up again");
        rewriter.remark(stmt.span, "reroll", text);
        Some(vec![build::for_stmt(rolled, stmt.span)])
    })
}

/// A body of one long sum, `s += a + b + c`, as a statement for each term.
fn separate_terms(body: &[Stmt]) -> Option<Block> {
    /// To open a sum on the right of another regroups both, so both must allow it.
    fn collect<'a>(expr: &'a Expr, regroups: bool, terms: &mut Vec<&'a Expr>) {
        match &expr.kind {
            ExprKind::Binary(BinOp::Add, a, b) if expr.fast || expr.ty.is_integer() => {
                collect(a, regroups, terms);
                collect(b, true, terms);
            }
            ExprKind::Binary(BinOp::Add, a, b) if !regroups => {
                collect(a, false, terms);
                terms.push(b);
            }
            _ => terms.push(expr),
        }
    }
    let [Stmt { kind: StmtKind::Assign(sum, value), span }] = body else { return None };
    let mut terms = Vec::new();
    collect(value, false, &mut terms);
    let (old, terms) = terms.split_first()?;
    // The new additions may be reordered only if all the old ones might.
    let is_strict =
        &mut |part: &Expr| matches!(part.kind, ExprKind::Binary(BinOp::Add, ..)) && !part.fast;
    let fast = value.ty.is_float() && !value.any(is_strict);
    let add = |term: &&Expr| {
        let value = Expr { fast, ..Expr::binary(BinOp::Add, Expr::clone(old), Expr::clone(term)) };
        build::assign(*sum, value, *span)
    };
    (terms.len() > 1
        && old.as_var() == Some(*sum)
        && terms.iter().all(|term| !term.reads_var(*sum)))
    .then(|| terms.iter().map(add).collect())
}

fn roll(
    rewriter: &mut Rewriter,
    for_loop: &For,
    range: &Counted,
    body: &[Stmt],
    copies: usize,
) -> Option<For> {
    let (first, others) = body.split_at(body.len() / copies);
    let copies = copies as i64;
    // The new variable is `scale` times the old one, and each copy is `step` further along it.
    let scale = if range.step % copies == 0 { 1 } else { copies };
    let step = range.step * scale / copies;
    let mut group = first.to_vec();
    for (other, number) in others.chunks(first.len()).zip(1..) {
        let (facts, var, lets) = (&rewriter.facts, for_loop.var, FxHashMap::default());
        let mut matcher = Matcher { facts, var, scale, shift: number * step, lets };
        matcher.blocks(&mut group, other).then_some(())?;
    }
    rewriter.ensure_bounds_cannot_wrap(range).then_some(())?;

    let scaled = |value: Expr| Expr::binary(BinOp::Mul, Expr::int(scale), value);
    let mut rolled = build::with_body(for_loop, Vec::new());
    rolled.start = scaled(range.first.clone());
    rolled.end = match range.step.abs() {
        1 => scaled(range.end.clone()),
        _ => scaled(range.after(range.trips(&rewriter.facts))),
    };
    let fits = |bound| rewriter.facts.form_range(&rewriter.facts.affine(bound)).fits(Scalar::I64);
    (fits(&rolled.start) && fits(&rolled.end)).then_some(())?;
    rolled.step = Expr::int(step);
    // The promise was about the old iterations.
    rolled.hints.ivdep = false;
    let rescale = &mut |expr: &mut Expr| rescale(&rewriter.facts, expr, for_loop.var, scale);
    stripmine_ir::loops::walk_stmts_mut(&mut group, &mut |stmt| {
        stmt.for_each_expr_mut(&mut *rescale)
    });
    rolled.body = group;
    Some(rolled)
}

/// The `c` and `rest` of an expression that is `c * var + rest`.
fn as_linear(facts: &Facts, expr: &Expr, var: VarId) -> Option<(i64, Affine)> {
    let is_plain = expr.ty == Scalar::I64 && !expr.reads_memory() && !expr.can_fail();
    is_plain.then(|| facts.affine(expr).split(var))?.filter(|(coefficient, _)| *coefficient != 0)
}

fn rescale(facts: &Facts, expr: &mut Expr, var: VarId, scale: i64) {
    match as_linear(facts, expr, var) {
        Some((c, rest)) => *expr = (Affine::var(var) * (c / scale) + &rest).to_expr().at(expr.span),
        None => expr.for_each_operand_mut(|operand| rescale(facts, operand, var, scale)),
    }
}

/// Compares the first copy with a later one. The first keeps only the proofs that both have.
struct Matcher<'a> {
    facts: &'a Facts,
    var: VarId,
    scale: i64,
    /// How much further along the later copy is, in the new variable.
    shift: i64,
    /// For each `let` of the first copy, that of the later one.
    lets: FxHashMap<VarId, VarId>,
}

impl Matcher<'_> {
    fn blocks(&mut self, a: &mut [Stmt], b: &[Stmt]) -> bool {
        a.len() == b.len() && a.iter_mut().zip(b).all(|(a, b)| self.stmts(a, b))
    }

    fn stmts(&mut self, a: &mut Stmt, b: &Stmt) -> bool {
        match (&mut a.kind, &b.kind) {
            (StmtKind::Let(x, a), StmtKind::Let(y, b)) => {
                self.lets.insert(*x, *y);
                self.exprs(a, b)
            }
            (StmtKind::Assign(x, a), StmtKind::Assign(y, b)) => {
                self.vars(*x, *y) && self.exprs(a, b)
            }
            (StmtKind::Store(p, a), StmtKind::Store(q, b)) => self.places(p, q) && self.exprs(a, b),
            (
                StmtKind::If { condition, then, otherwise },
                StmtKind::If { condition: test, then: yes, otherwise: no },
            ) => {
                self.exprs(condition, test) && self.blocks(then, yes) && self.blocks(otherwise, no)
            }
            (StmtKind::Return(a), StmtKind::Return(b)) => {
                a.iter_mut().zip(b).all(|(a, b)| self.exprs(a, b))
            }
            (StmtKind::Break(a), StmtKind::Break(b)) => a == b,
            _ => false,
        }
    }

    fn vars(&self, a: VarId, b: VarId) -> bool {
        a != self.var && self.lets.get(&a).copied().unwrap_or(a) == b
    }

    fn places(&self, a: &mut Place, b: &Place) -> bool {
        (a.array, &a.fields) == (b.array, &b.fields)
            && a.subscripts.iter_mut().zip(&b.subscripts).all(|(a, b)| {
                a.keep_common_proof(b);
                self.exprs(&mut a.index, &b.index)
            })
    }

    fn exprs(&self, a: &mut Expr, b: &Expr) -> bool {
        if (a.ty, a.fast) != (b.ty, b.fast) {
            return false;
        }
        if let Some((coefficient, rest)) = as_linear(self.facts, a, self.var) {
            let is_own = |var: &VarId| rest.reads_var(*var);
            let moved = (coefficient / self.scale).checked_mul(self.shift);
            return coefficient % self.scale == 0
                && !self.lets.keys().any(is_own)
                && as_linear(self.facts, b, self.var) == moved.map(|by| (coefficient, rest + by));
        }
        let same_operation = match (&mut a.kind, &b.kind) {
            (ExprKind::Const(a), ExprKind::Const(b)) => a == b,
            (ExprKind::Var(a), ExprKind::Var(b)) => self.vars(*a, *b),
            (ExprKind::Load(a), ExprKind::Load(b)) => return self.places(a, b),
            (ExprKind::Unary(a, _), ExprKind::Unary(b, _)) => a == b,
            (ExprKind::Binary(a, ..), ExprKind::Binary(b, ..)) => a == b,
            (ExprKind::Compare(a, ..), ExprKind::Compare(b, ..)) => a == b,
            (ExprKind::Fma(_), ExprKind::Fma(_))
            | (ExprKind::Cast(_), ExprKind::Cast(_))
            | (ExprKind::Bitcast(_), ExprKind::Bitcast(_))
            | (ExprKind::Select(_), ExprKind::Select(_)) => true,
            _ => false,
        };
        let mut operands = Vec::new();
        b.for_each_operand(|operand| operands.push(operand));
        let (mut same, mut others) = (same_operation, operands.into_iter());
        a.for_each_operand_mut(|a| same = same && others.next().is_some_and(|b| self.exprs(a, b)));
        same
    }
}
