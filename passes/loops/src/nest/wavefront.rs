//! Runs several rows of a recurrence side by side, each a few columns behind the one above, after
//! Lamport, "The parallel execution of DO loops" (1974).
//!
//! In `x[i, j] = f(x[i, j - 1], x[i - 1, j])` each element waits for the one before. With the
//! schedule `(i, j) → (i + j, i)`, the elements of one step are independent, so the processor
//! overlaps them, and what they need from the last few steps is still in registers.
//!
//! ```text
//! head   . . .|a b c d e|            tail
//!        . .|a b c d e|.
//!        .|a b c d e|. .
//!        |a b c d e|. . .
//! ```

use stripmine_analysis::{Affine, Term, access};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, edit, walk, walk_exprs_mut,
};
use stripmine_ir::{BinOp, Scalar};

use super::band::{Axis, Band, nest};
use super::diagonals::Diagonals;
use super::domain::Range;
use super::schedule::{Edge, Proposal, Row, Schedule, Scop, draw, explain};
use super::{band, jam, stride};
use crate::Obstacle::{Illegal, Unprofitable, Unsupported};
use crate::rewriter::Rewriter;

const MAX_SKEW: i64 = 4;

/// The most steps for which a value stays in a register.
const MAX_AGE: i64 = 3;

/// A recurrence at this distance leaves room for a vector.
const VECTOR_DISTANCE: i64 = 4;

/// Rows of fewer steps than this are not worth their head and tail.
const MIN_STEPS: i64 = 32;

/// A body of more operations keeps the processor busy by itself.
const MAX_WEIGHT: usize = 48;

/// A load of what `store` wrote `rows` rows above and `age` steps before.
struct Reuse {
    store: Place,
    load: Place,
    ty: Scalar,
    rows: i64,
    age: i64,
}

struct Wavefront {
    row: Axis,
    column: Axis,
    body: Block,
    rows: i64,
    skew: i64,
    reuses: Vec<Reuse>,
    /// Present if the rows are the lanes of vectors.
    diagonals: Option<Diagonals>,
}

pub fn jam(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let [row, column] = &band.axes[..] else { return None };
    let is_light =
        access::block_weight(&band.body) <= MAX_WEIGHT && column.hints == Default::default();
    access::revisits_an_array(&band.body).then_some(())?;
    if column.range.reads(row.var) || !band::is_flat(&band.body) {
        let why = "a wavefront needs a rectangular nest of two loops without jumps";
        return rewriter.decline(stmt, "skew", Unsupported(why));
    }
    if !is_light {
        let why = "its body is long enough to keep the processor busy without a wavefront";
        return rewriter.decline(stmt, "skew", Unprofitable(why));
    }
    let scop = Scop::of_band(rewriter, stmt, &band, &[])?.reassociated(rewriter.kernel);
    scop.edges.iter().any(|edge| is_short_recurrence(edge, 1)).then_some(())?;
    let diagonals = Diagonals::of(rewriter, &band, &scop);
    let [down, across] = [0, 1].map(|depth| Row::of_loop(&scop, depth));
    let steps =
        |skew| Schedule::Written.parallel_in([0]).in_tiles([(across.clone().plus(skew, &down), 1)]);
    let mut skews = if diagonals.is_some() { 1..=1 } else { 0..=MAX_SKEW };
    let Some(skew) = skews.find(|&skew| scop.check(rewriter.kernel, &steps(skew)).is_ok()) else {
        let why = "a dependence between outer iterations reaches too far ahead for a wavefront";
        return rewriter.decline(stmt, "skew", Illegal(why));
    };
    let reuses =
        scop.edges.iter().filter_map(|edge| reuse(rewriter.kernel, &band, &scop, edge, skew));
    let reuses: Vec<Reuse> = reuses.collect();
    // Branches of several rows in turn are much harder to predict than those of one.
    let branches = band.body.iter().any(|stmt| matches!(stmt.kind, StmtKind::If { .. }));
    let rows = match &diagonals {
        Some(diagonals) => diagonals.rows,
        None if rewriter.is_eager() => 3,
        None if branches => {
            let why = "in a wavefront its branches would be hard to predict";
            return rewriter.decline(stmt, "skew", Unprofitable(why));
        }
        None => Some(rows_that_fit(rewriter, &band, &reuses)).filter(|&rows| rows > 1)?,
    };
    let least_steps = if rewriter.is_eager() { MAX_AGE } else { MIN_STEPS.max(2 * rows) };
    let is_wide = column.range.has_at_least(skew * (rows - 1) + least_steps);
    let pays = is_wide.and(row.range.has_at_least(rows));
    let (row, column) = (row.clone(), column.with_hints(jam::scalar()));
    let wavefront =
        Wavefront { row, column, body: band.body.clone(), rows, skew, reuses, diagonals };
    let schedule = Schedule::Microkernel(Box::new(steps(skew).in_tiles([(down.clone(), rows)])));
    let emit = |rewriter: &mut Rewriter| wavefront.emit(rewriter.kernel);
    let proposal = Proposal {
        pays: Some(&pays),
        microkernel: Some(&emit),
        ..Proposal::new("skew", &schedule)
    };
    let block = scop.commit(rewriter, proposal).ok()?;
    explain(rewriter, &band, &scop, rows, skew);
    draw(rewriter, &scop, &schedule);
    Some(block)
}

/// Whether a value flows between nearby iterations of the loop at `depth`, and of no loop outside it.
pub fn is_short_recurrence(edge: &Edge, depth: usize) -> bool {
    edge.is_flow()
        && edge.distance(depth).is_some_and(|distance| (1..VECTOR_DISTANCE).contains(&distance))
        && (0..depth).all(|outer| edge.stays_in(outer))
}

fn reuse(kernel: &Kernel, band: &Band, scop: &Scop, edge: &Edge, skew: i64) -> Option<Reuse> {
    let [store, load] = edge.places.clone().filter(|_| edge.is_flow())?;
    let (rows, columns) = edge.distance(0).zip(edge.distance(1))?;
    let age = skew.checked_mul(rows)?.checked_add(columns)?;
    let mut stores = 0;
    walk::walk_places(&band.body, &mut |it, stores_it| {
        stores += usize::from(stores_it && it.array == store.array)
    });
    let is_stored = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Store(own, _) if *own == store);
    let comes_back = |other: &Edge| {
        other.places.as_ref().is_some_and(|ends| ends.iter().all(|it| *it == store))
            && !(other.stays_in(0) && other.stays_in(1))
    };
    let is_final = stores == 1 && !scop.edges.iter().any(comes_back);
    let is_plain = |index| {
        walk::reads_only(index, |var| {
            !walk::any_stmt(&band.body, &|it| it.declared_var() == Some(var))
                && !kernel.vars[var].mutable
        })
    };
    let suits = edge.is_uniform
        && is_final
        && band.body.iter().any(is_stored)
        && load.indices().all(is_plain);
    let load = access::certain_access(&band.body, &load)?.clone();
    let ty = kernel.layout(&load).element.as_scalar()?;
    (suits && load.is_in_bounds() && (1..=MAX_AGE).contains(&age)).then_some(Reuse {
        store,
        load,
        ty,
        rows,
        age,
    })
}

/// Each row takes scalar registers for its addresses, and for its recent values unless they are floats.
fn rows_that_fit(rewriter: &Rewriter, band: &Band, reuses: &[Reuse]) -> i64 {
    const FREE_REGISTERS: i64 = 10;
    const MAX_ROWS: i64 = 8;
    let accesses = stride::accesses(rewriter, &band.body);
    let moving = accesses.iter().filter(|access| access.moves_with(band.axes[0].var));
    let mut arrays: Vec<_> = moving.map(|access| access.place.array).collect();
    arrays.sort();
    arrays.dedup();
    let ages =
        |floats| reuses.iter().filter(|it| it.ty.is_float() == floats).map(|it| it.age).max();
    let scalars = arrays.len() as i64 + ages(false).unwrap_or(0);
    MAX_ROWS.min(FREE_REGISTERS / scalars.max(ages(true).unwrap_or(1)))
}

fn explain(rewriter: &mut Rewriter, band: &Band, scop: &Scop, rows: i64, skew: i64) {
    let [i, j] = [0, 1].map(|at| rewriter.kernel.axis_name(band.axes[at].var));
    let step = match skew {
        0 => j.clone(),
        1 => format!("{i} + {j}"),
        _ => format!("{skew}·{i} + {j}"),
    };
    let skewed = explain::vectors(scop.edges.iter().map(|edge| {
        let [rows, columns] = [0, 1].map(|at| edge.distance(at));
        let steps = rows.zip(columns).map(|(rows, columns)| skew * rows + columns);
        [steps, rows].map(|it| it.map_or("<".to_owned(), |it| it.to_string())).to_vec()
    }));
    let text = format!(
        "{rows} rows run as a wavefront; schedule ({i}, {j}) → ({i} / {rows}, {step}, {i}); \
         distances {} → {skewed} within those rows",
        explain::distances(scop, 0..2)
    );
    band.axes.iter().for_each(|axis| rewriter.remark(axis.origin, "skew", text.clone()));
}

impl Wavefront {
    fn emit(&self, kernel: &mut Kernel) -> Block {
        let [groups, rest] = self.row.groups(self.rows);
        let groups = Axis {
            origin: self.row.origin,
            hints: jam::scalar(),
            ..self.row.helper(kernel, "first", groups.range, self.rows)
        };
        let Range { starts, ends } = self.column.range.clone();
        let moved =
            |forms: &[Affine], by: &Affine| forms.iter().map(|it| it.clone() + by).collect();
        let behind = (Affine::var(self.row.var) - &Affine::var(groups.var)) * self.skew;
        let lead = Affine::constant(self.skew * (self.rows - 1));
        let bound = |expr: Expr| Affine::term(Term::new(expr));
        let (start, end) = (bound(self.column.range.start()), bound(self.column.range.end()));
        let head = Range::new(start.clone(), start + &lead - &behind);
        let tail = Range::new(end.clone() - &behind, end);
        let steps = self.column.over(Range { starts: moved(&starts, &lead), ends });

        let group = self.row.over(Range::tile(groups.var, self.rows)).with_hints(jam::scalar());
        let triangle = |kernel: &mut Kernel, columns: Range| match self.skew {
            0 => Vec::new(),
            _ => nest(kernel, &[group.clone(), self.column.over(columns)], self.body.clone()),
        };
        let mut block = Vec::new();
        let middle = match &self.diagonals {
            Some(diagonals) => diagonals.emit(kernel, &mut block, &group, &steps, &self.body),
            None => self.steps(kernel, groups.var, &steps),
        };
        let parts = [triangle(kernel, head), middle, triangle(kernel, tail)];
        block.push(groups.around(kernel, parts.concat()));
        let columns = self.column.with_hints(Default::default());
        block.extend(nest(kernel, &[rest, columns], self.body.clone()));
        block
    }

    /// The steps in which all the rows from `first` on take part.
    fn steps(&self, kernel: &mut Kernel, first: VarId, steps: &Axis) -> Block {
        let (mut block, mut step) = (Vec::new(), Vec::new());
        let recent: Vec<_> =
            (0..self.rows).map(|row| self.recent(kernel, &mut block, first, row, steps)).collect();
        // From the last row up, so that a value is replaced only once the rows below have read it.
        for row in (0..self.rows).rev() {
            let mut body = self.body.clone();
            for reuse in self.reuses.iter().filter(|reuse| reuse.rows <= row) {
                let values =
                    recent[(row - reuse.rows) as usize].iter().find(|it| *it.0 == reuse.store);
                let value = kernel.read(values.expect("it was kept").1[reuse.age as usize - 1]);
                walk_exprs_mut(&mut body, &mut |expr| {
                    if matches!(&expr.kind, ExprKind::Load(place) if **place == reuse.load) {
                        *expr = value.clone().at(expr.span);
                    }
                });
            }
            recent[row as usize]
                .iter()
                .for_each(|(store, values)| keep(kernel, &mut body, store, values));
            let (mut body, column) = (kernel.duplicate(&body), kernel.read(self.column.var));
            self.move_to(kernel, &mut body, first, row, column);
            step.extend(body);
        }
        block.push(steps.around(kernel, step));
        block
    }

    /// Declares variables for what `row` stored in the last few steps, the newest first.
    fn recent(
        &self,
        kernel: &mut Kernel,
        block: &mut Block,
        first: VarId,
        row: i64,
        steps: &Axis,
    ) -> Vec<(&Place, Vec<VarId>)> {
        let mut readers: Vec<&Reuse> =
            self.reuses.iter().filter(|it| row + it.rows < self.rows).collect();
        readers.sort_by_key(|reuse| (reuse.store.array, -reuse.age));
        readers.dedup_by_key(|reuse| reuse.store.array);
        let values = |reuse: &Reuse| {
            let name = kernel.arrays[reuse.store.array].name.clone();
            // Each is what the reader of the oldest value would load in one of the first steps.
            let value = |age: i64| {
                let load = Expr::load(reuse.load.clone(), reuse.ty);
                let var = build::declare(kernel, block, &name, true, load);
                let (at, step) = (block.len() - 1, plus(steps.range.start(), reuse.age - age));
                self.move_to(kernel, &mut block[at..], first, row + reuse.rows, step);
                var
            };
            (1..=reuse.age).map(value).collect()
        };
        readers.iter().map(|reuse| &reuse.store).zip(readers.iter().copied().map(values)).collect()
    }

    /// Makes `stmts` those of `row` in `step`.
    fn move_to(&self, kernel: &Kernel, stmts: &mut [Stmt], first: VarId, row: i64, step: Expr) {
        edit::substitute(stmts, self.column.var, &plus(step, -self.skew * row));
        let row = Expr::binary(BinOp::Add, kernel.read(first), Expr::int(row));
        edit::substitute(stmts, self.row.var, &row);
    }
}

/// Makes `body` end by moving what it stores to `store` into `values`, and each of those one on.
fn keep(kernel: &mut Kernel, body: &mut Block, store: &Place, values: &[VarId]) {
    let mut newest = None;
    for mut stmt in std::mem::take(body) {
        if let StmtKind::Store(place, value) = &mut stmt.kind
            && place == store
        {
            let var = build::declare(kernel, body, "value", false, value.clone());
            (*value, newest) = (kernel.read(var), Some(var));
        }
        body.push(stmt);
    }
    let chain: Vec<VarId> = newest.into_iter().chain(values.iter().copied()).collect();
    let shift = |pair: &[VarId]| build::assign(pair[1], kernel.read(pair[0]), store.span);
    body.extend(chain.windows(2).rev().map(shift));
}
