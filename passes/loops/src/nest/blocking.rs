//! Emits a contraction in tiles for the registers and the caches, after Goto and van de Geijn,
//! "Anatomy of high-performance matrix multiplication" (2008).
//!
//! ```text
//! for each tile of rows, of columns, and of the inner loop {
//!     copy the operands that the rows share into panels, which stay in the second cache
//!     for each few rows {                   their own operands stay in the first cache
//!         for each panel {
//!             for column in the panel {     in lanes
//!                 the few rows, jammed      with their accumulators in registers
//! ```
//!
//! An accumulator that is a variable waits in a scratch array between the tiles of the inner loop.
//! The rows at the end, and those that a diagonal crosses, run one at a time.

use stripmine_analysis::{Affine, Effects, Term, access};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Place, Stmt, StmtKind, build, print, walk_exprs, walk_exprs_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::band::{Axis, nest};
use super::contraction::{Contraction, Loops};
use super::domain::Range;
use super::registers::{Feed, Tile};
use super::schedule::{Proposal, Schedule, explain};
use super::scratch::store;
use super::stride::Stride;
use super::{band, domain, jam, registers, scratch, stride, transpose};
use crate::Obstacle::{Illegal, Unprofitable};
use crate::rewriter::Rewriter;

/// Fewer iterations than this do not repay scratch memory.
const MIN_ITERATIONS: i64 = 4096;

/// Fewer columns than this run as scalars, even in a loop that could mask its lanes.
const MIN_MASKED_COLUMNS: i64 = 3;

/// The register tiles down one cache tile, over which the cost of packing is spread.
const TILES_PER_COLUMN: i64 = 192;

/// A tile of the inner loop has an iteration for at most so many bytes of the first cache.
const FIRST_CACHE_PER_TERM: i64 = 128;

/// In a narrower window of columns, most register tiles would be cut by one of its two diagonals.
const PANELS_PER_WINDOW: i64 = 8;

/// The rows of a streamed operand that are read side by side, which a prefetcher can follow.
const STREAMS: i64 = 8;

/// The iterations of the row, the column and the inner loop in one cache tile.
#[derive(Clone, Copy)]
struct Sizes {
    rows: i64,
    columns: i64,
    depth: i64,
}

struct Emitter<'a, 'k, 'o> {
    rewriter: &'a mut Rewriter<'k, 'o>,
    contraction: &'a Contraction<'a>,
    tile: &'a Tile,
    /// The declarations of the scratch arrays.
    scratch: Block,
    /// The loop over the first row of each register tile, if there is a row.
    first: Option<Axis>,
}

pub fn tile(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    (rewriter.is_eager() || jam::has_vectors(rewriter)).then_some(())?;
    let contraction = &Contraction::of(rewriter, stmt)?;
    let Some(tile) = &registers::choose(rewriter, contraction) else {
        let obstacle = match contraction.parallel_loops().is_empty() {
            true => Illegal("each loop around the accumulation carries a dependence"),
            false => Unprofitable(
                "no register tile suits its strides and sizes better than its own loops do",
            ),
        };
        return rewriter.decline(stmt, "tile", obstacle);
    };
    let sizes = cache_sizes(rewriter, tile);
    let [outer, parallel, _] = &tile.loops.positions;
    let mut schedule =
        Schedule::Microkernel(Box::new(Schedule::Written.parallel_in(&parallel[..])));
    if !tile.is_lone_row() || !contraction.cells.is_empty() || tile.has_rival {
        let is_packed = matches!(tile.feed, Feed::Packed(_));
        let has_scratch = is_packed || (sizes.is_some() && !contraction.carried.is_empty());
        let is_large = is_large(rewriter, tile, has_scratch);
        schedule = Schedule::Choice(is_large, Box::new([schedule, Schedule::Written]));
    }
    let emit = |rewriter: &mut Rewriter| {
        let first = tile.loops.row.as_ref();
        let first =
            first.map(|it| it.helper(rewriter.kernel, "first", it.range.clone(), tile.rows));
        let mut emitter = Emitter { rewriter, contraction, tile, scratch: Vec::new(), first };
        let tiled = match sizes {
            Some(sizes) => emitter.cache_tiles(sizes),
            None => emitter.register_tiles(),
        };
        emitter.explain(sizes);
        [emitter.scratch, tiled].concat()
    };
    let schedule = schedule.in_loops(&outer[..]);
    let proposal = Proposal { microkernel: Some(&emit), ..Proposal::new("tile", &schedule) };
    contraction.scop.commit(rewriter, proposal).ok()
}

fn cache_sizes(rewriter: &Rewriter, tile: &Tile) -> Option<Sizes> {
    let (&Tile { rows, bytes, .. }, width) = (tile, tile.width());
    let [first, second, _] = rewriter.context.options.target.caches.map(|it| it as i64);
    let (columns, depth) = match &tile.feed {
        Feed::Direct | Feed::Transposed(_) => return None,
        _ if rewriter.is_eager() => {
            return Some(Sizes { rows: 2 * rows + 1, columns: 2 * width, depth: 3 });
        }
        Feed::Streamed => (first / 4 / bytes, STREAMS),
        Feed::Packed(operands) => {
            let depth =
                (first / 2 / (width * bytes)).max(first / FIRST_CACHE_PER_TERM).clamp(256, 512);
            (second.min(1 << 20) / 2 / (depth * bytes * operands.len() as i64), depth)
        }
    };
    Some(Sizes { rows: TILES_PER_COLUMN * rows, columns: (columns / width).max(1) * width, depth })
}

/// The condition under which the tiles run. No loop of theirs is empty then.
fn is_large(rewriter: &Rewriter, tile: &Tile, has_scratch: bool) -> Expr {
    let Loops { row, all_columns, inner, .. } = &tile.loops;
    let is_eager = rewriter.is_eager();
    // Jammed rows hide each other's latency in part of a vector too, where that is one masked step.
    let is_masked = rewriter.context.options.target.has_mask_registers();
    let is_partial = is_masked && row.is_some() && !tile.has_rival;
    let columns = if is_partial { tile.lanes.min(MIN_MASKED_COLUMNS) } else { tile.lanes };
    let mut least = vec![(all_columns, if is_eager { 1 } else { columns })];
    least.extend(row.iter().map(|row| (&row.range, tile.rows)));
    least.extend(inner.iter().map(|axis| (&axis.range, 1)));
    let mut tests: Vec<Expr> = least.iter().map(|(it, count)| it.has_at_least(*count)).collect();
    let narrowest = if is_eager { 1 } else { PANELS_PER_WINDOW * tile.width() };
    tests.extend(tile.loops.windows().map(|it| (it - narrowest).is_not_negative()));
    if has_scratch && !is_eager {
        let cap =
            |range: &Range| Expr::binary(BinOp::Min, range.trips(), Expr::int(MIN_ITERATIONS));
        let work = least.iter().map(|it| cap(it.0)).reduce(|a, b| Expr::binary(BinOp::Mul, a, b));
        tests.extend(work.map(|work| Expr::compare(CmpOp::Ge, work, Expr::int(MIN_ITERATIONS))));
    }
    tests.into_iter().reduce(Expr::and).expect("there is a column")
}

impl Emitter<'_, '_, '_> {
    /// The columns that the rows in the current one of `tiles` may have. To pass over all others
    /// would take quadratic time in a band matrix.
    fn columns_of(&self, tiles: &Axis) -> Range {
        let Loops { row, column, all_columns, .. } = &self.tile.loops;
        let own = row.as_ref().filter(|row| column.range.reads(row.var)).and_then(|row| {
            let tile = [row.over(Range::tile(tiles.var, tiles.step)), column.clone()];
            domain::project(band::constraints(&tile), &[row.var], column.var)
        });
        own.map_or_else(|| all_columns.clone(), |own| all_columns.intersect(&own))
    }

    /// The nest with register tiles alone.
    fn register_tiles(&mut self) -> Block {
        let Loops { row, all_columns, inner, .. } = &self.tile.loops;
        let Contraction { before, core, after, .. } = self.contraction;
        let body = [before.clone(), self.fold(inner, core.clone()), after.clone()].concat();
        let (Some(row), Some(first)) = (row, self.first.clone()) else {
            return vec![self.in_lanes(all_columns, body)];
        };
        let block = if self.tile.loops.column.range.reads(row.var) {
            let panels = self.tile.loops.column.over(self.columns_of(&first));
            let width = self.tile.width();
            let panels = panels.tiles(self.rewriter.kernel, width);
            let rows = self.rows(row, &first, &all_columns.clip(panels.var, width), body);
            vec![panels.around(self.rewriter.kernel, rows)]
        } else {
            self.rows(row, &first, all_columns, body)
        };
        vec![first.around(self.rewriter.kernel, block)]
    }

    fn cache_tiles(&mut self, sizes: Sizes) -> Block {
        let Loops { row, column, all_columns, inner, .. } = &self.tile.loops;
        let row_tiles = row.as_ref().map(|row| row.tiles(self.rewriter.kernel, sizes.rows));
        let all_columns = &row_tiles.as_ref().map_or(all_columns.clone(), |it| self.columns_of(it));
        let column_tiles =
            column.over(all_columns.clone()).tiles(self.rewriter.kernel, sizes.columns);
        let inner_tiles = inner[0].tiles(self.rewriter.kernel, sizes.depth);
        let columns = all_columns.clip(column_tiles.var, sizes.columns);
        let piece = inner[0].within(&inner_tiles);
        let offset = |axis: &Axis, tiles: &Axis| {
            (Affine::var(axis.var) - &Affine::var(tiles.var), tiles.step)
        };
        let mut position: Vec<_> =
            row.iter().zip(&row_tiles).map(|(it, tiles)| offset(it, tiles)).collect();
        position.push(offset(column, &column_tiles));

        let mut core = self.contraction.core.clone();
        let body = match (row.as_ref().zip(row_tiles.as_ref()), &self.tile.feed) {
            (Some((row, row_tiles)), Feed::Packed(operands)) => {
                let width = self.tile.width();
                let rounded_up = build::plus(columns.trips(), width - 1);
                let count = Term::new(Expr::binary(BinOp::Div, rounded_up, Expr::int(width)));
                let panels = Range::new(Affine::constant(0), Affine::term(count));
                let panels = column.helper(self.rewriter.kernel, "panel", panels, 1);
                let start = Affine::var(column_tiles.var) + &(Affine::var(panels.var) * width);
                let mut panel = Range::new(start.clone(), start.clone() + width);
                panel.ends.extend(all_columns.ends.iter().cloned());
                let slot = [
                    (Affine::var(panels.var), sizes.columns / width),
                    offset(&piece, &inner_tiles),
                    (Affine::var(column.var) - &start, width),
                ];
                let pack =
                    |operand| self.pack(operand, &slot, [&panels, &piece], &panel, &mut core);
                let mut block: Block = operands.iter().flat_map(pack).collect();
                let row = row.within(row_tiles);
                let first = self.first.as_ref().expect("there is a row").over(row.range.clone());
                let slot = [offset(&row, &first), offset(&piece, &inner_tiles)];
                let mut of_rows =
                    self.pack_row_factors(&slot, [&row.within(&first), &piece], &mut core);
                let body = self.resumed(&piece, &inner_tiles, &position, core);
                let rows = self.rows(&row, &first, &panel, body);
                of_rows.push(panels.around(self.rewriter.kernel, rows));
                block.push(first.around(self.rewriter.kernel, of_rows));
                block
            }
            _ => {
                let body = self.resumed(&piece, &inner_tiles, &position, core);
                vec![self.in_lanes(&columns, body)]
            }
        };
        let tiles: Vec<Axis> = row_tiles.into_iter().chain([column_tiles, inner_tiles]).collect();
        nest(self.rewriter.kernel, &tiles, body)
    }

    /// The loops that copy `operand` to its `slot` in a new array, from where `core` then reads it.
    fn pack(
        &mut self,
        operand: &Place,
        slot: &[(Affine, i64)],
        [panels, piece]: [&Axis; 2],
        panel: &Range,
        core: &mut Block,
    ) -> Block {
        let source = access::certain_access(core, operand).expect("it is always read").clone();
        let ty = self.rewriter.kernel.layout(operand).element.as_scalar().expect("it is loaded");
        let name = format!("{}_packed", self.rewriter.kernel.arrays[operand.array].name);
        let slot =
            scratch::declare(self.rewriter.kernel, &mut self.scratch, name, ty, operand.span, slot);
        walk_exprs_mut(core, &mut |expr| {
            if matches!(&expr.kind, ExprKind::Load(place) if **place == *operand) {
                *expr = Expr::load(Place { span: expr.span, ..slot.clone() }, ty);
            }
        });
        let copy = vec![store(slot, Expr::load(Place { span: Span::default(), ..source }, ty))];
        let bytes = i64::from(ty.bytes());
        let lanes = jam::lanes(self.rewriter, bytes).min(self.tile.width());
        let anonymous = |axis: &Axis| Axis { origin: Span::default(), ..axis.clone() };
        let (column, piece) =
            (anonymous(&self.tile.loops.column.over(panel.clone())), anonymous(piece));
        let column = column.with_hints(jam::in_lanes(self.rewriter, lanes, 1));
        let stride = stride::accesses(self.rewriter, &copy)[0].stride(self.rewriter, column.var);
        if stride != Stride::Far {
            return nest(self.rewriter.kernel, &[piece, panels.clone(), column], copy);
        }
        let copy =
            jam::unrolled(self.rewriter.kernel, &piece, transpose::block_columns(bytes), copy);
        nest(self.rewriter.kernel, &[panels.clone(), column], copy)
    }

    /// The loops that compute what the rows of a register tile multiply by, such as `alpha * a[i, k]`, into a
    /// new array. All panels then only load it, and the tile has a register to spare.
    fn pack_row_factors(
        &mut self,
        slot: &[(Affine, i64)],
        axes: [&Axis; 2],
        core: &mut Block,
    ) -> Block {
        let (Loops { column, slant, .. }, kernel) = (&self.tile.loops, &*self.rewriter.kernel);
        let Contraction { before, scop, .. } = self.contraction;
        let own = Effects::of(kernel, &[&before[..], core].concat());
        let is_factor = |expr: &Expr| {
            let mut is_free = !expr.can_fail() && expr.ty != Scalar::Bool;
            expr.walk(&mut |part| {
                is_free &= match &part.kind {
                    ExprKind::Var(var) => *var != column.var && !own.changes_var(*var),
                    ExprKind::Load(place) => {
                        scop.touching(place).next().is_none()
                            && access::certain_access(core, place).is_some_and(Place::is_in_bounds)
                    }
                    _ => true,
                }
            });
            let moves = axes.iter().all(|axis| expr.reads_var(axis.var));
            is_free
                && moves
                && expr.reads_memory()
                && matches!(expr.kind, ExprKind::Binary(BinOp::Mul, ..))
        };
        let mut factor = None;
        if slant.is_none() && !column.range.reads(axes[0].var) {
            walk_exprs(core, &mut |expr| {
                factor = factor.take().or_else(|| is_factor(expr).then(|| expr.clone()))
            });
        }
        let Some(factor) = factor else { return Vec::new() };
        let (kernel, name) = (&mut *self.rewriter.kernel, "factor_packed".to_owned());
        let slot = scratch::declare(kernel, &mut self.scratch, name, factor.ty, factor.span, slot);
        walk_exprs_mut(core, &mut |expr| {
            if *expr == factor {
                *expr = Expr::load(slot.clone(), factor.ty);
            }
        });
        let axes = axes.map(|axis| Axis { origin: Span::default(), ..axis.clone() });
        nest(kernel, &axes, vec![store(slot, factor)])
    }

    /// The body for one `piece` of the inner loop, which goes on from where the last one stopped.
    fn resumed(
        &mut self,
        piece: &Axis,
        tiles: &Axis,
        position: &[(Affine, i64)],
        core: Block,
    ) -> Block {
        let Contraction { before, after, carried, .. } = self.contraction;
        let (start, span) = (self.rewriter.kernel.read(tiles.var), piece.origin);
        let is_first = Expr::compare(CmpOp::Eq, start.clone(), tiles.range.start());
        let is_last = Expr::compare(CmpOp::Ge, build::plus(start, tiles.step), tiles.range.end());
        let once = |stmt: &Stmt| match stmt.kind {
            StmtKind::Store(..) => build::if_then(is_first.clone(), vec![stmt.clone()], span),
            _ => stmt.clone(),
        };
        let mut block: Block = before.iter().map(once).collect();
        let (mut resume, mut pause) = (Vec::new(), Vec::new());
        for &var in carried {
            let value = self.rewriter.kernel.read(var);
            let slot =
                scratch::for_variable(self.rewriter.kernel, &mut self.scratch, var, position);
            resume.push(build::assign(var, Expr::load(slot.clone(), value.ty), span));
            pause.push(store(slot, value));
        }
        block.push(build::if_then(build::not(is_first), resume, span));
        block.extend(self.fold(std::slice::from_ref(piece), core));
        let finish = StmtKind::If { condition: is_last, then: after.clone(), otherwise: pause };
        block.push(Stmt::new(finish, span));
        block
    }

    /// The inner loops, with the cells in variables.
    fn fold(&mut self, inner: &[Axis], core: Block) -> Block {
        let mut inner: Vec<Axis> =
            inner.iter().map(|axis| axis.with_hints(jam::scalar())).collect();
        let core = match self.tile.feed {
            Feed::Transposed(columns) => {
                let innermost = inner.pop().expect("there is an inner loop");
                jam::unrolled(self.rewriter.kernel, &innermost, columns, core)
            }
            _ => core,
        };
        let (mut block, mut stores) = (Vec::new(), Vec::new());
        for (cell, var) in &self.contraction.cells {
            let value = self.rewriter.kernel.read(*var);
            block.push(Stmt::new(
                StmtKind::Let(*var, Expr::load(cell.clone(), value.ty)),
                cell.span,
            ));
            stores.push(store(cell.clone(), value));
        }
        let kernel = &mut *self.rewriter.kernel;
        match self.tile.loops.slant.as_ref().zip(self.first.as_ref()) {
            Some((slant, first)) => {
                let parts = slant.parts(&inner[0].range, first);
                block.extend(parts.map(|part| inner[0].over(part).around(kernel, core.clone())));
            }
            None => block.extend(nest(kernel, &inner, core)),
        }
        [block, stores].concat()
    }

    /// The rows from `first` on, in the columns of `panel`: jammed if they all have all of those.
    fn rows(&mut self, row: &Axis, first: &Axis, panel: &Range, body: Block) -> Block {
        let (count, own) = (self.tile.rows, &self.tile.loops.column.range);
        let corners = [0, count - 1].map(|offset| Affine::var(first.var) + offset);
        let at_corners = |forms: &[Affine]| -> Vec<Expr> {
            let slanted = forms.iter().filter(|form| form.reads_var(row.var));
            let at = |form: &Affine, corner: &Affine| {
                form.without(&Term::Var(row.var)) + &(corner.clone() * form.coefficient(row.var))
            };
            slanted.flat_map(|form| corners.iter().map(move |it| at(form, it).to_expr())).collect()
        };
        let covers = |op, bound: Expr| move |corner| Expr::compare(op, corner, bound.clone());
        let starts = at_corners(&own.starts).into_iter().map(covers(CmpOp::Le, panel.start()));
        let ends = at_corners(&own.ends).into_iter().map(covers(CmpOp::Ge, panel.end()));
        let has_rows = Expr::compare(CmpOp::Lt, corners[1].to_expr(), row.range.end());
        let condition = starts.chain(ends).fold(has_rows, Expr::and);

        let mut shared = own.clone();
        shared.starts.retain(|form| !form.reads_var(row.var));
        shared.ends.retain(|form| !form.reads_var(row.var));
        let jammed = jam::jammed(
            self.rewriter.kernel,
            &body,
            row.var,
            first.var,
            count,
            self.tile.takes_turns,
        );
        let then = vec![self.in_lanes(&self.narrowed(panel, &shared), jammed)];
        let single = vec![self.in_lanes(&self.narrowed(panel, own), body)];
        let otherwise = vec![row.within(first).around(self.rewriter.kernel, single)];
        vec![Stmt::new(StmtKind::If { condition, then, otherwise }, row.origin)]
    }

    /// The part of `panel` within those of `bounds` that do not hold for all columns anyway.
    fn narrowed(&self, panel: &Range, bounds: &Range) -> Range {
        let (all, mut bounds) = (&self.tile.loops.all_columns, bounds.clone());
        bounds.starts.retain(|form| !all.starts.contains(form));
        panel.intersect(&bounds)
    }

    fn in_lanes(&mut self, columns: &Range, body: Block) -> Stmt {
        let mut hints = jam::in_lanes(self.rewriter, self.tile.lanes, self.tile.vectors);
        hints.unroll.take_if(|_| self.tile.is_lone_row());
        self.tile
            .loops
            .column
            .over(columns.clone())
            .with_hints(hints)
            .around(self.rewriter.kernel, body)
    }

    fn explain(&mut self, sizes: Option<Sizes>) {
        let Tile { loops, rows, vectors, feed, .. } = self.tile;
        let Loops { positions, row, column, inner, .. } = loops;
        let (Contraction { band, scop, .. }, kernel) = (self.contraction, &*self.rewriter.kernel);
        let plural = if *vectors == 1 { "" } else { "s" };
        let mut remarks = vec![(
            column.origin,
            match self.tile.is_lone_row() {
                true => {
                    "the accumulators of its iterations lie side by side in registers".to_owned()
                }
                false => format!("a register tile spans {vectors} vector{plural} of it"),
            },
        )];
        remarks.extend(row.iter().map(|it| {
            (it.origin, format!("unrolled by {rows} and jammed into the register tile"))
        }));
        if let Some(Sizes { rows, columns, depth }) = sizes {
            let tiled =
                row.iter().map(|row| (row, rows)).chain([(column, columns), (&inner[0], depth)]);
            remarks.extend(tiled.map(|(it, size)| {
                (it.origin, format!("tiled by {size} for the caches, unless the nest is small"))
            }));
        }
        let fed = match feed {
            Feed::Packed(operands) => operands
                .iter()
                .map(|it| {
                    format!("`{}` is copied into contiguous panels", print::place(kernel, it))
                })
                .collect(),
            Feed::Transposed(count) => {
                vec![format!("unrolled by {count}, so that blocks are transposed in registers")]
            }
            Feed::Direct | Feed::Streamed => Vec::new(),
        };
        remarks.extend(fed.into_iter().map(|text| (inner[inner.len() - 1].origin, text)));
        let order = positions.concat();
        if !order.is_sorted() {
            remarks.push((band.axes[0].origin, explain::permutation(kernel, scop, &order)));
        }
        remarks.into_iter().for_each(|(origin, text)| self.rewriter.remark(origin, "tile", text));
    }
}
