//! Blocks an elimination by splitting its index set, after Carr and Kennedy, "Compiler
//! blockability of numerical algorithms" (1992).
//!
//! ```text
//! for k in 0..n {                         for each block of k, which ends at e {
//!     for i in k + 1..n {                     the nest as it was, where i < e or j < e
//!         …                                   for k in the block, i in e..n, j in e..n { update }
//!         for j in k + 1..n { update }    }
//! ```
//!
//! If nothing else in a block depends on its updates of the trailing corner, they may wait until its
//! end. There they are a contraction, which is most of the work.

use stripmine_analysis::sets::Answer;
use stripmine_analysis::{Affine, Dependence, DependenceGraph, Effects, Term};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId, edit, walk, walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp};

use super::band::{Axis, nest};
use super::domain::Range;
use super::legality::Order;
use super::{band, jam, legality};
use crate::rewriter::Rewriter;

/// The steps of a block: enough to repay loading a register tile, and few enough to leave little
/// outside the corner.
const BLOCK: i64 = 16;

/// The chain of three loops around an update, of which the inner two start at `k + lead`.
struct Elimination {
    axes: Vec<Axis>,
    lead: i64,
    update: Block,
    /// The load in `update` that stands for a variable of the row.
    reloaded: Option<Place>,
}

pub fn postpone(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    (rewriter.is_eager() || jam::has_vectors(rewriter)).then_some(())?;
    let elimination = Elimination::of(rewriter, stmt)?;
    let mut whole = [stmt.clone()];
    with_update(&mut whole, &elimination.axes, |columns| columns.body = elimination.update.clone());
    let graph = legality::graph(rewriter, &whole[0])?;
    graph.dependences().all(|it| elimination.blocks(&graph, it) == Ok(false)).then_some(())?;
    let order = Order::from_graph(&graph, |_| false);
    band::ensure_safe_bounds(rewriter, &elimination.axes)?;
    order.rely_on(rewriter, stmt);

    let size = if rewriter.is_eager() { 2 } else { BLOCK };
    let text = format!("blocked by {size}: the updates beyond each block wait until its end");
    rewriter.remark(stmt.span, "tile", text);
    let (Elimination { axes, lead, update, .. }, kernel) = (elimination, &mut *rewriter.kernel);
    let blocks = axes[0].tiles(kernel, size);
    let steps = axes[0].within(&blocks);
    // A short last block keeps a wider margin, which is as legal and keeps the bounds affine.
    let edge = Affine::var(blocks.var) + (size - 1 + lead);
    let mut margin = stmt.as_for()?.body.clone();
    with_update(&mut margin, &axes, |columns| {
        let is_above = Expr::compare(CmpOp::Lt, kernel.read(axes[1].var), edge.to_expr());
        let cut = Expr::binary(BinOp::Min, columns.end.clone(), edge.to_expr());
        columns.end = Expr::select(is_above, columns.end.clone(), cut);
    });
    let beyond = |axis: &Axis| {
        axis.over(Range { starts: vec![edge.clone()], ends: axis.range.ends.clone() })
    };
    let corner = nest(kernel, &[steps.clone(), beyond(&axes[1]), beyond(&axes[2])], update);
    let body = [vec![steps.around(kernel, margin)], corner].concat();
    let (condition, then) =
        (axes[0].range.has_at_least(2 * size), vec![blocks.around(kernel, body)]);
    Some(vec![Stmt::new(
        StmtKind::If { condition, then, otherwise: vec![stmt.clone()] },
        stmt.span,
    )])
}

/// Lets `change` alter the innermost of `axes` in `block`.
fn with_update(block: &mut [Stmt], axes: &[Axis], mut change: impl FnMut(&mut For)) {
    walk_stmts_mut(block, &mut |stmt| match &mut stmt.kind {
        StmtKind::For(columns) if columns.var == axes[2].var => change(columns),
        _ => {}
    });
}

/// In `let f = …; a[i, k] = f; for j …` and `let f = a[i, k]; for j …`, makes the update load its
/// factor from memory, where it will still be later. Gives the place, if it did.
fn reload(kernel: &Kernel, row: &[Stmt], update: &mut Block) -> Option<Place> {
    let (var, place) = match &row[..row.iter().rposition(Stmt::is_loop)?].last()?.kind {
        StmtKind::Store(place, value) => (value.as_var()?, place),
        StmtKind::Let(var, Expr { kind: ExprKind::Load(place), .. }) => (*var, &**place),
        _ => return None,
    };
    let load = Expr::load(place.clone(), kernel.vars[var].ty);
    let is_fixed = !kernel.vars[var].mutable && !place.indices().any(Expr::reads_memory);
    is_fixed.then(|| edit::substitute(update, var, &load))?;
    Some(place.clone())
}

impl Elimination {
    fn of<'a>(rewriter: &Rewriter, stmt: &'a Stmt) -> Option<Elimination> {
        let last_loop = |outer: &'a Stmt| outer.as_for()?.body.iter().rfind(|it| it.is_loop());
        let rows = last_loop(stmt)?;
        let chain = [stmt, rows, last_loop(rows)?];
        let mut update = chain[2].as_for()?.body.clone();
        let k = stmt.as_for()?.var;
        (rows.as_for()?.start.reads_var(k) && !walk::has_loops(&update)).then_some(())?;
        let axes = band::headers(rewriter, &chain)?;
        let [_, rows, columns] = &axes[..] else { return None };
        let lead = |axis: &Axis| match &axis.range.starts[..] {
            [start] if !axis.range.ends.iter().any(|end| end.reads_var(k)) => {
                start.without(&Term::Var(k)).as_constant().filter(|_| start.coefficient(k) == 1)
            }
            _ => None,
        };
        let lead = lead(rows).filter(|&own| lead(columns) == Some(own))?;
        let reloaded = reload(rewriter.kernel, &chain[1].as_for()?.body, &mut update);
        // The update must mean the same away from the statements around it.
        let (all, own) =
            (Effects::of_stmt(rewriter.kernel, stmt), Effects::of(rewriter.kernel, &update));
        let travels = |var: &VarId| {
            !all.changes_var(*var)
                || own.vars_declared.contains(var)
                || axes.iter().any(|it| it.var == *var)
        };

        let suits = own.vars_read.union(&own.vars_assigned).all(travels)
            && band::may_reorder(rewriter.kernel, std::slice::from_ref(stmt));
        suits.then_some(Elimination { axes, lead, update, reloaded })
    }

    /// Whether `dependence` may lead from an update in the corner of some block to anything else in
    /// that block.
    fn blocks(&self, graph: &DependenceGraph, dependence: &Dependence) -> Answer<bool> {
        let is_update = |end| {
            let innermost = graph.region.loops_around(end).last();
            innermost.is_some_and(|&id| graph.region.loops[id].var() == Some(self.axes[2].var))
        };
        if !is_update(dependence.from) {
            return Ok(false);
        }
        // A variable would not have seen a store from its own row.
        let target = graph.region.references[dependence.to].accessed.place();
        if is_update(dependence.to)
            && target.is_some()
            && target == self.reloaded.as_ref()
            && !(1..=2).contains(&dependence.level)
        {
            return Ok(true);
        }
        let [k, i, j] = [0, 1, 2].map(|at| Affine::var(self.axes[at].var));
        // The corner starts no earlier than the loops of the later access do.
        let reaches = |edge: Affine| [&i, &j].map(|own| [own.clone(), -edge.clone()]);
        let (pairs, in_corner) = (graph.pairs(dependence)?, reaches(k + self.lead));
        if !is_update(dependence.to) {
            return pairs.any(&in_corner);
        }
        let outside =
            |own: &Affine| pairs.any(&[in_corner.clone(), reaches(own.clone() + 1)].concat());
        Ok(outside(&i)? || outside(&j)?)
    }
}
