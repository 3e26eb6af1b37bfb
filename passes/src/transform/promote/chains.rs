//! Lets a recurrence whose distance is a whole number of vectors stay in vector registers.
//!
//! `a[i] += a[i - 16]` is 16 independent chains. Vectorized as it stands, each step waits for a load
//! of what the step before stored. As a nest, with a chain for each iteration of the outer loop, the
//! inner loop carries its element in a variable, and the vectorizer gives each chain a lane.
//!
//! ```text
//! for chain in 0..16 {
//!     for row in 0..(n - 16) / 16 { let i = 16 + 16 * row + chain; a[i] += a[i - 16]; }
//! }
//! ```

use stripmine_ir::loops::{Block, Expr, For, Stmt, StmtKind, Vectorize};
use stripmine_ir::{BinOp, Scalar};

use crate::analysis::DependenceKind;
use crate::transform::counted::Counted;
use crate::transform::edit;
use crate::transform::order::{Object, Order};
use crate::transform::rewriter::Rewriter;

/// From the narrowest vector to as many as there are registers for. Beyond that there is enough
/// other work to hide the wait.
const BYTES: std::ops::RangeInclusive<i64> = 16..=128;

pub fn separate(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let for_loop = stmt.as_for().filter(|each| each.hints.vectorize == Vectorize::Auto)?;
    let is_suspect = rewriter.may_vectorize(for_loop)
        && !edit::has_loops(&for_loop.body)
        && edit::revisits_an_array(&for_loop.body);
    let range = Counted::of(&rewriter.facts, for_loop)
        .filter(|range| is_suspect && range.step.abs() == 1)?;
    let distance =
        super::window::longest_distance(&rewriter.facts, for_loop).filter(|&each| each > 1)?;

    let order = Order::of(rewriter, for_loop)?;
    let mut carried = order.edges.iter().filter(|edge| edge.carried);
    let recurs =
        carried.clone().any(|edge| edge.kind == DependenceKind::Raw && edge.from >= edge.to);
    let fills_vectors = carried.all(|edge| {
        let Object::Memory([place, _]) = &edge.on else { return false };
        let bytes = distance.saturating_mul(rewriter.kernel.layout(place).element.size() as i64);
        edge.distance == Some(distance) && BYTES.contains(&bytes) && bytes % BYTES.start() == 0
    });
    (recurs && fills_vectors && rewriter.ensure_moderate_bounds(&range)).then_some(())?;
    order.assume_guards(rewriter);
    rewriter.assume_apart(&for_loop.body, &for_loop.body);
    rewriter.remark(
        stmt.span,
        "promote",
        format!("its {distance} independent chains run side by side"),
    );

    let kernel = &mut *rewriter.kernel;
    let [chain, row] =
        ["chain", "row"].map(|name| kernel.new_var(name, Scalar::I64, false, stmt.span));
    let rows = Expr::binary(BinOp::Div, range.trips(&rewriter.facts), Expr::int(distance));
    let times_distance = |rows| Expr::binary(BinOp::Mul, Expr::int(distance), rows);
    let trips = Expr::binary(BinOp::Add, times_distance(kernel.read(row)), kernel.read(chain));
    let mut body = vec![Stmt::new(StmtKind::Let(for_loop.var, range.after(trips)), stmt.span)];
    body.extend_from_slice(&for_loop.body);
    let mut inner =
        For::new(for_loop.label, row, Expr::int(0), rows.clone(), kernel.duplicate(&body));
    inner.hints.vectorize = Vectorize::Never;
    let inner = vec![edit::for_stmt(inner, stmt.span)];
    let outer = For::new(kernel.new_label(), chain, Expr::int(0), Expr::int(distance), inner);
    let remainder =
        edit::renamed(kernel, For { start: range.after(times_distance(rows)), ..for_loop.clone() });
    Some(vec![edit::for_stmt(outer, stmt.span), edit::for_stmt(remainder, stmt.span)])
}
