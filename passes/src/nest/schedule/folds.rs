//! Schedules that set a contraction free from the statements around it.
//!
//! ```text
//! for i in 0..m {                              for each tile of i {
//!     let mut t = 0.0;                             for i in the tile { t[i] = 0.0; }
//!     for j in 0..n { t += a[i, j] * x[j]; }       for i in the tile { for j { t[i] += … } }
//!     for j in 0..n { y[j] += a[i, j] * t; }       for i in the tile { for j { y[j] += … } }
//! }                                            }
//! ```
//!
//! On the left each addition to `t` waits for the last. On the right the sums of a tile run side by
//! side. This module also schedules `@tile` where the loops are not perfectly nested.

use stripmine_ir::BinOp;
use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, walk_stmts};

use super::distances::Distances;
use super::explain::Account;
use super::generate::generate;
use super::model::{Grain, Model, Statement};
use super::parts::{Wishes, arrange};
use super::rows::Blocked;
use crate::analysis::{Affine, Term};
use crate::nest::band::{self, Axis, Band};
use crate::nest::domain::Range;
use crate::nest::order::{self, Order};
use crate::nest::stride::{self, Stride};
use crate::transform::edit;
use crate::transform::rewriter::{Rewriter, Rule};

/// A deeper nest has a whole contraction further in.
const MAX_DEPTH: usize = 3;

/// With fewer iterations of any of its loops, a fold runs as it is written.
const MIN_TRIPS: i64 = 16;

/// Why a statement would gain from having its loops to itself.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gain {
    /// It is a sum along a row that must stay in order. A few rows fill the lanes.
    Rows,
    /// It is such a sum with bounds that move, and the lanes would lie next to each other.
    Columns,
    /// It is a product in which the outermost loop reads one operand again and again.
    Reuse,
}

struct Freeing<'a> {
    model: &'a Model<'a>,
    gains: Vec<Option<Gain>>,
    /// Those of the outermost loop, and of the others.
    sizes: [i64; 2],
}

impl Wishes for Freeing<'_> {
    fn size(&self, group: &[usize], depth: usize) -> Option<i64> {
        let is_used = |var| group.iter().any(|&at| self.model.statements[at].uses(var));
        let expands = self.model.shared.iter().any(|&(var, own)| own > depth && is_used(var));
        (depth == 0 || expands).then_some(self.sizes[depth.min(1)])
    }

    fn isolates(&self, group: &[usize]) -> bool {
        group.iter().any(|&at| self.model.statements[at].axes.len() > 1)
    }
}

/// Distributes a nest over tiles, if `rule` then takes a part that gains from it. Where the nest is
/// small, `otherwise` makes what it can of the loop.
pub fn set_free(
    rewriter: &mut Rewriter,
    stmt: &Stmt,
    rule: Rule,
    otherwise: impl FnOnce(&mut Rewriter, &mut Stmt),
) -> Option<Block> {
    let (block, is_eager) = (std::slice::from_ref(stmt), rewriter.is_eager());
    (!edit::any_stmt(block, &band::is_obstacle)).then_some(())?;
    let model = Model::of(rewriter, block, Grain::Statements { depth: MAX_DEPTH + 1 })?;
    let is_shallow = |it: &Statement| it.axes.len() <= MAX_DEPTH && !it.effects.has_loops;
    model.statements.iter().all(is_shallow).then_some(())?;
    let gains: Vec<Option<Gain>> = model.statements.iter().map(|it| gain(rewriter, it)).collect();
    let best = (0..gains.len()).max_by_key(|&at| gains[at])?;
    let sizes = match gains[best]? {
        _ if is_eager => [5, 3],
        Gain::Rows => [16, 256],
        Gain::Columns => [64, 256],
        Gain::Reuse => [96, 128],
    };
    let wishes = Freeing { model: &model, gains, sizes };
    let graph = order::graph_of_block(rewriter, block)?;
    let distances = Distances::new(&model, &graph);
    let schedule = arrange(&distances, &wishes, &model.all(), 0).ok()?;
    let summary = "its statements are distributed over each tile, unless the nest is small";
    let account = Account::new(rewriter, &distances, &schedule, summary);
    let order = distances.order();

    let (remarks, assumptions) =
        (rewriter.context.remarks.len(), rewriter.context.assumptions.clone());
    let (facts, mut helped) = (rewriter.facts.clone(), false);
    let mut finish = |rewriter: &mut Rewriter, group: &[usize], tiles: &[Axis], part: Block| {
        let [only] = &part[..] else { return part };
        let is_nest = wishes.isolates(group);
        let improved = is_nest
            .then(|| rule(rewriter, only).or_else(|| squared(rewriter, only, &tiles[0], rule)));
        let improved = improved.flatten();
        helped |= improved.is_some() && group.iter().any(|&at| wishes.gains[at].is_some());
        improved.unwrap_or(part)
    };
    let is_safe = model.ensure_safe_bounds(rewriter);
    let then = is_safe.and_then(|()| generate(rewriter, &model, &schedule, &mut finish));
    let Some(then) = then.filter(|_| helped) else {
        rewriter.context.remarks.truncate(remarks);
        (rewriter.context.assumptions, rewriter.facts) = (assumptions, facts);
        return None;
    };
    order.rely_on(rewriter, stmt);
    account.give(rewriter, "tile");
    if is_eager {
        return Some(then);
    }
    let axes = &model.statements[best].axes;
    let is_fixed = |axis: &&Axis| !axes.iter().any(|outer| axis.range.reads(outer.var));
    let is_short = |axis: &Axis| axes.len() > 2 && axis.var != axes[0].var;
    let tests = axes.iter().filter(is_fixed).map(|axis| {
        axis.range.has_at_least(if is_short(axis) { MIN_TRIPS / 2 } else { MIN_TRIPS })
    });
    let mut plain = stmt.clone();
    otherwise(rewriter, &mut plain);
    let choice = StmtKind::If { condition: tests.reduce(Expr::and)?, then, otherwise: vec![plain] };
    Some(vec![Stmt::new(choice, stmt.span)])
}

fn gain(rewriter: &Rewriter, statement: &Statement) -> Option<Gain> {
    let (outer, inner) = statement.axes.split_first()?;
    let is_long = |axis: &Axis| !axis.range.is_below(&rewriter.facts, MIN_TRIPS / 2);
    let are_long = rewriter.is_eager() || statement.axes.iter().all(is_long);
    (are_long && !inner.is_empty()).then_some(())?;
    let body = statement.body();
    let mut folds: Vec<&Expr> = Vec::new();
    walk_stmts(&body, &mut |stmt| match &stmt.kind {
        StmtKind::Assign(var, value) if !statement.effects.vars_declared.contains(var) => {
            folds.push(value)
        }
        StmtKind::Store(place, value) => {
            let stays = |axis: &Axis| !place.indices().any(|index| index.reads_var(axis.var));
            folds.extend(inner.iter().any(stays).then_some(value));
        }
        _ => {}
    });
    folds.first()?;
    let mut loads = stride::accesses(rewriter, &body);
    loads.retain(|load| !load.stores && inner.iter().all(|axis| load.moves_with(axis.var)));
    if inner.len() > 1 {
        return loads.iter().any(|load| !load.moves_with(outer.var)).then_some(Gain::Reuse);
    }
    let is_ordered = |value: &&Expr| {
        let adds =
            matches!(value.kind, ExprKind::Binary(BinOp::Add | BinOp::Sub, ..) | ExprKind::Fma(_));
        adds && ((value.ty.is_float() && !value.fast) || rewriter.is_eager())
    };
    folds.iter().any(is_ordered).then_some(())?;
    if loads.iter().any(|load| load.stride(rewriter, outer.var) == Stride::Far) {
        return Some(Gain::Rows);
    }
    // Between fixed bounds, the outer loop can take the lanes as it stands.
    inner[0].range.reads(outer.var).then_some(Gain::Columns)
}

/// Index set splitting: cuts from a slanted part the rectangle that all the rows of its tile share,
/// if `rule` takes that. The two triangles that remain run before and after it.
fn squared(rewriter: &mut Rewriter, part: &Stmt, tiles: &Axis, rule: Rule) -> Option<Block> {
    let band = Band::of(rewriter.kernel, &rewriter.facts, part)?;
    let row = band.axes[0].var;
    let slanted = band.axes.iter().rposition(|axis| axis.range.reads(row))?;
    let range = &band.axes[slanted].range;
    band.axes[1..].iter().all(|axis| !range.reads(axis.var)).then_some(())?;
    let order = Order::of(rewriter, part)?;
    (0..slanted).all(|axis| order.is_parallel(axis)).then_some(())?;

    // The greatest (1) or the least (-1) that a bound is for any row of the tile.
    let extreme = |sign: i64| {
        move |form: &Affine| {
            let last = if form.coefficient(row) * sign > 0 { tiles.step - 1 } else { 0 };
            form.substitute(&Term::Var(row), &(Affine::var(tiles.var) + last))
        }
    };
    let starts: Vec<Affine> = range.starts.iter().map(extreme(1)).collect::<Option<_>>()?;
    let ends: Vec<Affine> = range.ends.iter().map(extreme(-1)).collect::<Option<_>>()?;
    let shared = Range { starts, ends };
    let first = Affine::term(Term::new(shared.start()));
    let last = Affine::term(Term::new(Expr::binary(BinOp::Max, shared.start(), shared.end())));
    let [has_head, has_tail] =
        [&range.starts, &range.ends].map(|side| side.iter().any(|form| form.reads_var(row)));
    let head = Range { starts: range.starts.clone(), ends: [&range.ends[..], &[first]].concat() };
    let tail = Range { starts: vec![last], ends: range.ends.clone() };
    let [head, middle, tail] = [head, shared, tail].map(|range| {
        let mut piece = band.clone();
        piece.axes[slanted].range = range;
        let piece = piece.to_stmt(rewriter.kernel);
        rewriter.kernel.duplicate(&[piece]).remove(0)
    });
    let middle = rule(rewriter, &middle)?;
    order.rely_on(rewriter, part);
    let text = "the range that all the rows of a tile share is split off".to_owned();
    rewriter.remark(band.axes[slanted].origin, "tile", text);
    let [head, tail] = [(has_head, head), (has_tail, tail)].map(|(has, it)| has.then_some(it));
    Some(head.into_iter().chain(middle).chain(tail).collect())
}

struct Directed<'a> {
    model: &'a Model<'a>,
    sizes: &'a [i64],
}

impl Wishes for Directed<'_> {
    fn size(&self, group: &[usize], depth: usize) -> Option<i64> {
        let has_loop = depth < self.model.statements[self.model.lead(group)].axes.len();
        self.sizes.get(depth).copied().filter(|_| has_loop)
    }

    fn isolates(&self, _: &[usize]) -> bool {
        false
    }
}

/// Tiles a nest by these `sizes`, or tells why that cannot be done.
pub fn tile_by(rewriter: &mut Rewriter, stmt: &Stmt, sizes: &[i64]) -> Result<Block, String> {
    let block = std::slice::from_ref(stmt);
    let model = Model::of(rewriter, block, Grain::Statements { depth: sizes.len() });
    let model = model.filter(|model| model.statements.iter().all(|it| !it.axes.is_empty()));
    let model =
        model.ok_or("its step is not a constant, its bounds can fail, or it may be left early")?;
    let lead = &model.statements[model.lead(&model.all())];
    if lead.axes.len() < sizes.len() && model.statements.iter().any(|it| it.effects.has_loops) {
        return Err("a loop inside it has no affine bounds, or it may be left early".into());
    }
    let graph =
        order::graph_of_block(rewriter, block).ok_or("it has too many accesses to analyse")?;
    let distances = Distances::new(&model, &graph);
    let schedule = arrange(&distances, &Directed { model: &model, sizes }, &model.all(), 0);
    let schedule = schedule.map_err(|Blocked(edge)| match edge {
        Some(edge) => format!("tiles would reverse a dependence: {}", distances.describe(edge)),
        None => "the loops inside it cannot be lined up".into(),
    })?;
    let account = Account::new(rewriter, &distances, &schedule, &format!("tiled by {}", sizes[0]));
    let order = distances.order();
    model.ensure_safe_bounds(rewriter).ok_or("its bounds may be too large to add to")?;
    let tiled = generate(rewriter, &model, &schedule, &mut |_, _, _, block| block)
        .ok_or("its bounds would need a division, or a variable too many copies")?;
    order.rely_on(rewriter, stmt);
    account.give(rewriter, "tile");
    Ok(tiled)
}
