//! Makes a `while` loop that advances by one or by two visit every position, and skip some.
//!
//! ```text
//! while i < n {                               while i < n {
//!     if x[i] == ESCAPE { f(i); i += 2; }         if skips { skips = false; }
//!     else { g(i); i += 1; }                      else if x[i] == ESCAPE { f(i); skips = true; }
//! }                                               else { g(i); }
//!                                                 i += 1;
//!                                             }
//!                                             if skips { i += 1; }
//! ```
//!
//! The loop then counts, and the flag is a scan.

use stripmine_analysis::{Effects, Facts};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Stmt, StmtKind, VarId, Vectorize, While, build, walk,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, Value};

use crate::rewriter::Rewriter;

const MAX_BODY_NODES: usize = 200;

/// What goes before the loop, the loop, and what goes after it.
pub fn visit_all(
    rewriter: &mut Rewriter,
    source: &While,
    origin: Span,
) -> Option<(Stmt, While, Stmt)> {
    let options = rewriter.context.options;
    let has_lanes = options.target.vector_bits > 0 && options.enables("vectorize");
    let is_small = walk::size(&source.body) <= MAX_BODY_NODES && !walk::has_loops(&source.body);
    (has_lanes && is_small && source.hints.vectorize != Vectorize::Never).then_some(())?;
    let (kernel, limit) = (&mut *rewriter.kernel, &source.condition);
    let effects = Effects::of(kernel, &source.body);
    let carried = &effects.vars_assigned - &effects.vars_declared;
    let counter = limited_counter(&rewriter.facts, limit, &effects)?;
    // Scalar code is slower for the change, so it is made only where the rest suits the lanes.
    let does_more = |stmt: &Stmt| match &stmt.kind {
        StmtKind::Assign(var, value) if carried.contains(var) => {
            constant_increment(*var, value).is_none()
        }
        _ => false,
    };
    let is_pure =
        effects.arrays_read.is_disjoint(&effects.arrays_written) && effects.continues.is_empty();
    (is_pure && !walk::any_stmt(&source.body, &does_more)).then_some(())?;

    let skips = kernel.new_var("skips", Scalar::Bool, true, origin);
    let set = |value: bool| build::assign(skips, Expr::constant(value), origin);
    let mut visited = source.body.clone();
    take_step(kernel, &mut visited, counter, &set(true))?;
    walk::assigned_vars(&visited).contains(&skips).then_some(())?;
    let one = Expr::constant(Value::integer(kernel.vars[counter].ty, 1));
    let step = build::assign(counter, Expr::binary(BinOp::Add, kernel.read(counter), one), origin);
    let choice =
        StmtKind::If { condition: kernel.read(skips), then: vec![set(false)], otherwise: visited };
    Some((
        Stmt::new(StmtKind::Let(skips, Expr::constant(false)), origin),
        While { body: vec![Stmt::new(choice, origin), step.clone()], ..source.clone() },
        build::if_then(kernel.read(skips), vec![step], origin),
    ))
}

/// The `i` of `i < n` or `i + 1 < n`, if it cannot wrap by stepping over the limit.
fn limited_counter(facts: &Facts, limit: &Expr, effects: &Effects) -> Option<VarId> {
    let ExprKind::Compare(CmpOp::Lt, moving, end) = &limit.kind else { return None };
    let mut moving = &**moving;
    while let ExprKind::Cast(narrow) = &moving.kind
        && moving.ty.holds_all(narrow.ty)
    {
        moving = narrow;
    }
    let counter = match &moving.kind {
        ExprKind::Binary(BinOp::Add, a, b) if b.as_int()? >= 0 => a.as_var()?,
        _ => moving.as_var()?,
    };
    let is_fixed = moving.ty.is_integer() && effects.is_invariant(end) && !end.reads_memory();
    (is_fixed && facts.range(end).greatest < moving.ty.range().1).then_some(counter)
}

/// Removes the one step of `counter` on each path through `block`, leaving `skip` for a step of two.
fn take_step(kernel: &Kernel, block: &mut Block, counter: VarId, skip: &Stmt) -> Option<()> {
    let steps = |stmt: &Stmt| walk::assigned_vars(std::slice::from_ref(stmt)).contains(&counter);
    let Some(at) = block.iter().position(steps) else {
        return block.last().is_some_and(walk::is_jump).then_some(());
    };
    let rest = Effects::of(kernel, &block[at + 1..]);
    (!rest.vars_read.contains(&counter) && !rest.changes_var(counter) && !rest.exits())
        .then_some(())?;
    match &mut block[at].kind {
        StmtKind::If { then, otherwise, .. } => {
            take_step(kernel, then, counter, skip)?;
            take_step(kernel, otherwise, counter, skip)?;
        }
        StmtKind::Assign(_, value) => match constant_increment(counter, value)? {
            1 => _ = block.remove(at),
            2 => block[at] = skip.clone(),
            _ => return None,
        },
        _ => return None,
    }
    Some(())
}

fn constant_increment(counter: VarId, value: &Expr) -> Option<i64> {
    let (op, amount) = walk::as_increment(counter, value)?;
    amount.as_int().map(|amount| if op == BinOp::Add { amount } else { amount.wrapping_neg() })
}
