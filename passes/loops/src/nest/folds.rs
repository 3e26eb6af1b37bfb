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
//! side.

use stripmine_ir::BinOp;
use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, walk_stmts};

use super::band::{self, Axis};
use super::schedule::{
    self, Distances, Grain, Model, Proposal, Scop, Statement, Wishes, arrange, explain,
};
use super::stride::{self, Stride};
use super::{blocking, slants};
use crate::rewriter::{Rewriter, Rule};

/// A deeper nest has a whole contraction further in.
const MAX_DEPTH: usize = 3;

/// With fewer rows than this, or half as many terms, a fold runs as it is written.
const MIN_TRIPS: i64 = 16;

/// What a statement would gain from having its loops to itself, from the least to the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gain {
    /// It is a sum along a row that must stay in order. A few rows fill the lanes.
    Rows,
    /// It is a sum between bounds that move, and the lanes would lie next to each other.
    Columns,
    /// It is a product in which the outermost loop reads one operand again and again.
    Reuse,
}

#[derive(Clone, Copy)]
struct Fold {
    gain: Gain,
    /// The depth of the loop that its bounds move with.
    slant: Option<usize>,
    /// Whether both move, and by as much.
    is_window: bool,
}

struct Freeing<'a> {
    model: Model<'a>,
    folds: Vec<Option<Fold>>,
    /// The statement that gains most.
    best: usize,
    /// Those of the outermost loop, and of the others.
    sizes: [i64; 2],
}

/// Tiles a nest by `rule`, or else distributes it over tiles until its folds are contractions.
pub fn with_sums_reassociated(rewriter: &mut Rewriter, stmt: &Stmt, rule: Rule) -> Option<Block> {
    let Some(freeing) = Freeing::of(rewriter, stmt) else { return rule(rewriter, stmt) };
    match freeing.folds[freeing.best] {
        // The rule would settle for one row at a time.
        Some(Fold { gain: Gain::Reuse, slant: Some(_), .. }) => {
            freeing.apply(rewriter, rule).or_else(|| rule(rewriter, stmt))
        }
        _ => rule(rewriter, stmt).or_else(|| freeing.apply(rewriter, rule)),
    }
}

impl Wishes for Freeing<'_> {
    fn size(&self, group: &[usize], depth: usize) -> Option<i64> {
        let is_used = |var| group.iter().any(|&at| self.model.statements[at].uses(var));
        let expands = self.model.shared.iter().any(|&(var, own)| own > depth && is_used(var));
        let slants = self.slant(group).is_some_and(|own| own >= depth);
        (depth == 0 || expands || slants).then_some(self.sizes[depth.min(1)])
    }

    fn isolates(&self, group: &[usize]) -> bool {
        group.iter().any(|&at| self.model.statements[at].axes.len() > 1)
    }
}

impl<'a> Freeing<'a> {
    fn of(rewriter: &Rewriter, stmt: &'a Stmt) -> Option<Freeing<'a>> {
        let block = std::slice::from_ref(stmt);
        band::runs_through(block).then_some(())?;
        let model = Model::of(rewriter, block, Grain::Statements { depth: MAX_DEPTH + 1 })?;
        let is_shallow = |it: &Statement| it.axes.len() <= MAX_DEPTH && !it.effects.has_loops;
        model.statements.iter().all(is_shallow).then_some(())?;
        let folds: Vec<_> = model.statements.iter().map(|it| Fold::of(rewriter, it)).collect();
        let best = (0..folds.len()).max_by_key(|&at| folds[at].map(|it| (it.gain, it.slant)))?;
        let Fold { gain, slant, .. } = folds[best]?;
        let sizes = match (gain, slant) {
            _ if rewriter.is_eager() => [5, 3],
            (Gain::Rows, _) => [16, 256],
            (Gain::Columns, _) => [64, 256],
            // The triangles that are left over grow with the tiles.
            (Gain::Reuse, Some(0)) => [48, 128],
            (Gain::Reuse, Some(_)) => [192, 32],
            (Gain::Reuse, None) => [96, 128],
        };
        Some(Freeing { model, folds, best, sizes })
    }

    /// Whether a part has as many loops as the best. Tiles for the others would only add to the code.
    fn is_heavy(&self, group: &[usize]) -> bool {
        let depth = |at: usize| self.model.statements[at].axes.len();
        depth(self.model.lead(group)) >= depth(self.best)
    }

    fn slant(&self, group: &[usize]) -> Option<usize> {
        group.iter().find_map(|&at| self.folds[at]?.slant)
    }

    /// Where the nest is small, `rule` gets the loops inside it instead, unless it has several
    /// products: a second set of tiles for each would take too long to compile.
    fn apply(&self, rewriter: &mut Rewriter, rule: Rule) -> Option<Block> {
        let graph = schedule::graph(rewriter, self.model.block)?;
        let scop = Scop::new(self.model.clone(), &graph).reassociated(rewriter.kernel);
        let schedule = arrange(&Distances::new(&scop, &graph), self, &self.model.all(), 0).ok()?;
        let finish =
            |rewriter: &mut Rewriter, group: &[usize], tiles: &[Axis], part: &mut Block| {
                let improved = match (&part[..], self.slant(group)) {
                    ([only], Some(at)) => {
                        slants::straighten(rewriter, only, at, &tiles[at], blocking::tile)
                    }
                    ([only], None) if self.is_heavy(group) => blocking::tile(rewriter, only),
                    _ => None,
                };
                improved.map(|it| *part = it).is_some()
                    && group.iter().any(|&at| self.folds[at].is_some())
            };
        let pays = (!rewriter.is_eager()).then(|| self.is_large());
        let proposal = Proposal {
            pays: pays.as_ref(),
            finish: Some(&finish),
            ..Proposal::new("tile", &schedule)
        };
        let mut block = scop.commit(rewriter, proposal).ok()?;
        let summary = "its statements are distributed over each tile, unless the nest is small";
        explain::tiles(rewriter, &scop, &schedule, "tile", summary);
        let products = self.folds.iter().flatten().filter(|fold| fold.gain == Gain::Reuse);
        if let StmtKind::If { otherwise, .. } = &mut block[0].kind
            && pays.is_some()
            && products.count() < 2
        {
            rewriter
                .descend(&mut otherwise[0], |rewriter, inner| super::offer(rewriter, inner, rule));
        }
        Some(block)
    }

    fn is_large(&self) -> Expr {
        let axes = &self.model.statements[self.best].axes;
        let is_fixed = |axis: &&Axis| !axes.iter().any(|outer| axis.range.reads(outer.var));
        // However small a window is, its rows can run side by side.
        let is_window = self.folds[self.best].is_some_and(|fold| fold.is_window);
        let inner = axes[1..].iter().filter(|axis| is_fixed(axis) && !is_window);
        let tests = inner.map(|axis| axis.range.has_at_least(MIN_TRIPS / 2));
        tests.fold(axes[0].range.has_at_least(MIN_TRIPS), Expr::and)
    }
}

impl Fold {
    fn of(rewriter: &Rewriter, statement: &Statement) -> Option<Fold> {
        let (axes, is_eager) = (&statement.axes, rewriter.is_eager());
        let (outer, inner) = axes.split_first()?;
        let is_long = |axis: &Axis, trips| is_eager || !axis.range.is_below(&rewriter.facts, trips);
        let (value, along) = accumulation(statement)?;
        let slant = axes.iter().rposition(|axis| along.range.reads(axis.var));
        let is_window =
            slant.is_some_and(|at| slants::window(&along.range, axes[at].var).is_some());
        // The blocks of a solver are slanted too, but have no room for a rectangle.
        let has_room = slant.is_none_or(|at| is_long(&axes[at], 2 * MIN_TRIPS));
        let has_terms = is_window || inner.iter().all(|axis| is_long(axis, MIN_TRIPS / 2));
        (is_long(outer, MIN_TRIPS) && has_terms && has_room).then_some(())?;

        let mut loads = stride::accesses(rewriter, &statement.body);
        loads.retain(|load| !load.stores && inner.iter().all(|axis| load.moves_with(axis.var)));
        let adds =
            matches!(value.kind, ExprKind::Binary(BinOp::Add | BinOp::Sub, ..) | ExprKind::Fma(_));
        let is_ordered = adds && ((value.ty.is_float() && !value.fast) || is_eager);
        let gain = if inner.len() > 1 {
            loads.iter().any(|load| !load.moves_with(outer.var)).then_some(Gain::Reuse)
        } else if loads.iter().any(|load| load.stride(rewriter, outer.var) == Stride::Far) {
            is_ordered.then_some(Gain::Rows)
        } else {
            // Between fixed bounds, the outer loop can take the lanes as it stands.
            (slant.is_some() && (is_ordered || is_window)).then_some(Gain::Columns)
        };
        Some(Fold { gain: gain?, slant, is_window })
    }
}

/// The value that a statement writes to one place again and again, and the innermost
/// loop in which it does, unless that is the outermost.
fn accumulation<'a>(statement: &'a Statement) -> Option<(&'a Expr, &'a Axis)> {
    let (inner, mut found) = (&statement.axes[1..], None);
    walk_stmts(&statement.body, &mut |stmt| match &stmt.kind {
        StmtKind::Assign(var, value) if !statement.effects.vars_declared.contains(var) => {
            found = found.or(Some(value).zip(inner.last()))
        }
        StmtKind::Store(place, value) => {
            let stays = |axis: &&Axis| !place.indices().any(|index| index.reads_var(axis.var));
            found = found.or(Some(value).zip(inner.iter().rfind(stays)));
        }
        _ => {}
    });
    found
}
