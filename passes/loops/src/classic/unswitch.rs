//! Moves a condition that does not change out of a loop, and keeps a copy of the loop for each outcome.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Effects, access};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, build, edit, print, walk,
    walk_stmts_mut,
};
use stripmine_ir::{Scalar, Span};

use crate::Context;
use crate::canonical::simplify;
use crate::rewriter::{GROWTH, Rewriter, rewrite_loops};

/// The most conditions in a row that one loop is unswitched on.
const MAX_DEPTH: usize = 4;

/// The most nodes that the copies of one loop may add unasked, since each is vectorized on its own.
const MAX_GROWTH: usize = 400;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let mut allowance = if rewriter.is_eager() { usize::MAX } else { MAX_GROWTH };
        unswitch(rewriter, stmt.as_for()?, stmt.span, MAX_DEPTH, &mut allowance)
    })
}

fn unswitch(
    rewriter: &mut Rewriter,
    for_loop: &For,
    origin: Span,
    depth: usize,
    allowance: &mut usize,
) -> Option<Block> {
    let body = &for_loop.body;
    let is_one_branch = matches!(body[..], [Stmt { kind: StmtKind::If { .. }, .. }]);
    let worthwhile = rewriter.is_eager()
        || if walk::has_loops(body) { is_one_branch } else { !rewriter.is_border(for_loop) };
    (depth > 0 && worthwhile && has_choice(body) && walk::size(body) <= 2 * GROWTH).then_some(())?;

    let mut effects = Effects::of(rewriter.kernel, body);
    effects.vars_declared.insert(for_loop.var);
    let range = Counted::of(&rewriter.facts, for_loop);
    let mut search =
        Search { rewriter, effects: &effects, lets: Vec::new(), certain: range.is_some() };
    let Found { written, hoisted, needs_iteration } = search.block(body)?;
    let nodes = if is_one_branch && walk::has_loops(body) { 1 } else { walk::size(body) };
    rewriter.afford_for(
        origin,
        "unswitch",
        if nodes <= *allowance { nodes } else { usize::MAX },
    )?;
    *allowance -= nodes;
    for array in walk::arrays_read(&hoisted) {
        rewriter.assume_unwritten(array, &effects);
    }
    let text = print::as_written(rewriter.kernel, &written);
    rewriter.remark(
        origin,
        "unswitch",
        format!("`{text}` does not change in it, and is tested before it"),
    );

    let [then, otherwise] = [true, false].map(|holds| {
        let mut version = for_loop.clone();
        walk_stmts_mut(&mut version.body, &mut |stmt| {
            stmt.for_each_expr_mut(|expr| decide(expr, &written, holds))
        });
        let mut version = vec![build::for_stmt(edit::renamed(rewriter.kernel, version), origin)];
        let mark = rewriter.facts.assume(&hoisted, holds);
        simplify::block(rewriter, &mut version);
        let further = match &version[..] {
            [only] => only
                .as_for()
                .and_then(|each| unswitch(rewriter, each, origin, depth - 1, allowance)),
            _ => None,
        };
        rewriter.facts.rewind(mark);
        further.unwrap_or(version)
    });
    let choice =
        vec![Stmt::new(StmtKind::If { condition: hoisted, then, otherwise }, written.span)];
    Some(match range.filter(|_| needs_iteration) {
        Some(range) => vec![build::if_then(range.runs(), choice, origin)],
        None => choice,
    })
}

/// Puts the outcome in the place of `condition`, but not inside `exact`, which needs it evaluated.
fn decide(expr: &mut Expr, condition: &Expr, holds: bool) {
    if expr == condition {
        *expr = Expr::constant(holds).at(expr.span);
    } else if !matches!(expr.kind, ExprKind::Exact(_)) {
        expr.for_each_operand_mut(|operand| decide(operand, condition, holds));
    }
}

fn has_choice(body: &[Stmt]) -> bool {
    walk::any_stmt(body, &|stmt| {
        matches!(stmt.kind, StmtKind::If { .. })
            || walk::any_own_expr(stmt, |part| matches!(part.kind, ExprKind::Select(_)))
    })
}

struct Found {
    /// As it stands in the loop.
    written: Expr,
    /// As it is to stand before the loop.
    hoisted: Expr,
    /// It may be evaluated only if the loop runs.
    needs_iteration: bool,
}

struct Search<'s, 'a, 'o> {
    rewriter: &'s Rewriter<'a, 'o>,
    effects: &'s Effects,
    /// The `let`s of the body whose values do not change.
    lets: Vec<(VarId, Expr)>,
    /// Whether the first iteration is certain to evaluate what is at hand.
    certain: bool,
}

impl Search<'_, '_, '_> {
    fn block(&mut self, block: &[Stmt]) -> Option<Found> {
        for stmt in block {
            let mut found = match &stmt.kind {
                StmtKind::If { condition, .. } => self.condition(condition),
                _ => None,
            };
            stmt.for_each_expr(|expr| found = found.take().or_else(|| self.selects(expr)));
            if let StmtKind::Let(var, value) = &stmt.kind
                && !self.rewriter.kernel.vars[*var].mutable
                && let Some(value) = self.invariant(value)
            {
                self.lets.push((*var, value));
            }
            let inside = |this: &mut Self| stmt.blocks().find_map(|inner| this.block(inner));
            if let Some(found) = found.or_else(|| self.perhaps(inside)) {
                return Some(found);
            }
            self.certain &= !walk::any_stmt(std::slice::from_ref(stmt), &access::may_stop);
        }
        None
    }

    /// Searches what is evaluated only sometimes.
    fn perhaps(&mut self, search: impl FnOnce(&mut Self) -> Option<Found>) -> Option<Found> {
        let certain = std::mem::replace(&mut self.certain, false);
        let found = search(self);
        self.certain = certain;
        found
    }

    /// Searches the `if` expressions that choose between two computations.
    fn selects(&mut self, expr: &Expr) -> Option<Found> {
        let ExprKind::Select(parts) = &expr.kind else {
            let mut found = None;
            expr.for_each_operand(|operand| found = found.take().or_else(|| self.selects(operand)));
            return found;
        };
        let saves_work =
            self.rewriter.is_eager() || parts[1..].iter().any(|arm| access::weight(arm) > 0);
        let found =
            (saves_work && self.invariant(expr).is_none()).then(|| self.condition(&parts[0]));
        (found.flatten().or_else(|| self.selects(&parts[0])))
            .or_else(|| self.perhaps(|this| parts[1..].iter().find_map(|arm| this.selects(arm))))
    }

    /// Finds the whole of a condition, or one side of an `&&` or `||` in it.
    fn condition(&mut self, condition: &Expr) -> Option<Found> {
        if let Some(hoisted) = self.invariant(condition).filter(|each| each.as_const().is_none()) {
            let written = condition.clone();
            let mut anywhere = hoisted.clone();
            self.rewriter.prove_again(&mut anywhere);
            // An empty loop touches no memory, unless that is the only way to move the condition.
            let waits = self.certain && anywhere.reads_memory();
            if !anywhere.can_fail() && !waits {
                return Some(Found { written, hoisted: anywhere, needs_iteration: false });
            } else if self.certain {
                return Some(Found { written, hoisted, needs_iteration: true });
            }
        }
        match &condition.kind {
            ExprKind::Select(parts) => (self.condition(&parts[0])).or_else(|| {
                self.perhaps(|this| parts[1..].iter().find_map(|arm| this.condition(arm)))
            }),
            ExprKind::Unary(_, a) => self.condition(a),
            ExprKind::Binary(_, a, b) if a.ty == Scalar::Bool => {
                self.condition(a).or_else(|| self.condition(b))
            }
            _ => None,
        }
    }

    /// `expr` without the `let`s of the body, if it does not change.
    fn invariant(&self, expr: &Expr) -> Option<Expr> {
        const MAX_NODES: usize = 32;
        let known = |var| self.lets.iter().find(|(own, _)| *own == var).map(|(_, value)| value);
        let changes = &mut |part: &Expr| {
            part.as_var().is_some_and(|var| self.effects.changes_var(var) && known(var).is_none())
        };
        if expr.any(changes) {
            return None;
        }
        let mut expr = expr.clone();
        expr.walk_mut(&mut |part| {
            if let Some(value) = part.as_var().and_then(known) {
                *part = value.clone();
            }
        });
        (self.effects.is_invariant(&expr) && walk::expr_size(&expr) <= MAX_NODES).then_some(expr)
    }
}
