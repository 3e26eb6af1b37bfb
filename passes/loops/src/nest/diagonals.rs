//! Runs the steps of a wavefront in vector lanes, one row in each, as Wozniak does for sequence
//! alignment in "Using video-oriented instructions to speed up sequence comparison" (1997).
//!
//! The elements of a step lie on an anti-diagonal of the table, so they are computed in a scratch
//! array that has one step in each row. For each chunk of steps:
//!
//! 1. what the chunk needs from before it and from above it is copied in,
//! 2. each step is a plain vector loop over the last few,
//! 3. the chunk is transposed back into the table.

use stripmine_analysis::{Affine, access};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Hints, Kernel, Place, Stmt, StmtKind, build, edit, walk, walk_exprs_mut,
    walk_stmts_mut,
};
use stripmine_ir::{Scalar, Span};

use super::band::{Axis, Band, nest};
use super::domain::Range;
use super::schedule::Scop;
use super::stride::Stride;
use super::{jam, scratch, stride, transpose};
use crate::rewriter::Rewriter;

/// A lighter body is as quick in scalar code, which needs no copying.
const MIN_WEIGHT: usize = 8;

/// The most steps, and the most rows, that a load may look back.
const MAX_AGE: i64 = 3;

/// Enough vectors to work on while the stores of the last step reach the cache.
const VECTORS: i64 = 4;
const MAX_ROWS: i64 = 32;

/// The steps of a chunk, which stays in the first cache.
const CHUNK: i64 = 128;

/// A load from the table, of what was stored `rows` rows above and `age` steps before.
struct Neighbour {
    load: Place,
    rows: i64,
    age: i64,
}

pub struct Diagonals {
    pub rows: i64,
    store: Place,
    ty: Scalar,
    neighbours: Vec<Neighbour>,
    chunk: i64,
    /// For the loop over the rows of a step, and for the one over the steps of a row.
    hints: [Hints; 2],
}

impl Diagonals {
    /// Applies if the body fills one table from its neighbours and from vectors along its sides.
    pub fn of(rewriter: &mut Rewriter, band: &Band, scop: &Scop) -> Option<Diagonals> {
        (jam::has_vectors(rewriter) && access::block_weight(&band.body) >= MIN_WEIGHT)
            .then_some(())?;
        let [row, column] = [0, 1].map(|at| band.axes[at].var);
        let accesses = stride::accesses(rewriter, &band.body);
        let store = accesses.iter().find(|access| access.stores)?;
        let mut is_plain = store.stride(rewriter, column) == Stride::Unit
            && walk::always_stores(&band.body, store.place);
        walk::walk_places(&band.body, &mut |place, stores| {
            is_plain &= !stores || (place == store.place && place.is_in_bounds())
        });
        let flows = scop.edges.iter().all(|edge| match edge.places {
            Some(_) => edge.is_flow(),
            None => edge.dependence.components.iter().all(|it| it.distance == Some(0)),
        });
        (is_plain && flows).then_some(())?;

        let mut neighbours = Vec::new();
        for load in accesses.iter().filter(|access| !access.stores) {
            if load.place.array == store.place.array && !load.is_irregular {
                neighbours.push(neighbour(rewriter, band, scop, load.place)?);
            } else {
                let strides = [row, column].map(|var| load.stride(rewriter, var));
                (strides.contains(&Stride::Zero) && !strides.contains(&Stride::Far))
                    .then_some(())?;
            }
        }
        let ty = rewriter
            .kernel
            .layout(store.place)
            .element
            .as_scalar()
            .filter(|&ty| ty != Scalar::Bool)?;
        let lanes = jam::lanes(rewriter, store.bytes).min(MAX_ROWS);
        let (lanes, rows, chunk) = match rewriter.is_eager() {
            true => (2, 4, 5),
            false => (lanes, MAX_ROWS.min(VECTORS * lanes), CHUNK),
        };
        let hints = [rows / lanes, 1].map(|vectors| jam::in_lanes(rewriter, lanes, vectors));
        Some(Diagonals { rows, store: store.place.clone(), ty, neighbours, chunk, hints })
    }

    /// The scratch array, and the `steps` of the rows in `group`. In step `t`, row `r` of the group is
    /// in column `t - r`.
    pub fn emit(
        &self,
        kernel: &mut Kernel,
        scratch: &mut Block,
        group: &Axis,
        steps: &Axis,
        body: &[Stmt],
    ) -> Block {
        let chunks = steps.tiles(kernel, self.chunk);
        let step = steps.helper(kernel, "step", steps.range.clip(chunks.var, self.chunk), 1);
        // Counted from zero, the rows are plainly a whole number of vectors.
        let numbers = |count| Range::new(Affine::constant(0), Affine::constant(count));
        let (row, first) = (group.var, &group.range.starts[0]);
        let group =
            &Axis { origin: group.origin, ..group.helper(kernel, "lane", numbers(self.rows), 1) };
        let lane = Affine::var(group.var);
        // A margin of a whole vector keeps the stores of a step aligned.
        let margin = (64 / i64::from(self.ty.bytes())).max(MAX_AGE);
        let position = [
            (Affine::var(step.var) - &Affine::var(chunks.var) + MAX_AGE, self.chunk + MAX_AGE),
            (lane.clone() + margin, self.rows + margin),
        ];
        let name = format!("{}_diagonals", kernel.arrays[self.store.array].name);
        let now = scratch::declare(kernel, scratch, name, self.ty, self.store.span, &position);
        let earlier = |neighbour: &Neighbour| {
            let mut place = now.clone();
            for (index, back) in place.indices_mut().zip([neighbour.age, neighbour.rows]) {
                *index = build::plus(index.clone(), -back);
            }
            place
        };

        let mut block = Vec::new();
        for neighbour in &self.neighbours {
            let load =
                Expr::load(Place { span: Span::default(), ..neighbour.load.clone() }, self.ty);
            let copy = vec![scratch::store(earlier(neighbour), load)];
            let before = step.over(step.range.intersect(&Range::tile(chunks.var, neighbour.age)));
            let above = group.over(numbers(neighbour.rows));
            for edge in [[&before, group], [&above, &step]] {
                let unnamed = |axis: &Axis| Axis {
                    origin: Span::default(),
                    ..axis.with_hints(jam::scalar())
                };
                block.extend(nest(kernel, &edge.map(unnamed), copy.clone()));
            }
        }

        let mut body = body.to_vec();
        walk_exprs_mut(&mut body, &mut |expr| {
            if let ExprKind::Load(place) = &mut expr.kind
                && let Some(neighbour) = self.neighbours.iter().find(|it| it.load == **place)
            {
                **place = Place { span: place.span, ..earlier(neighbour) };
            }
        });
        walk_stmts_mut(&mut body, &mut |stmt| {
            if let StmtKind::Store(place, _) = &mut stmt.kind {
                *place = Place { span: place.span, ..now.clone() };
            }
        });
        let [across, along] = self.hints.clone();
        block.extend(nest(
            kernel,
            &[step.with_hints(jam::scalar()), group.with_hints(across)],
            body,
        ));

        let store = Place { span: Span::default(), ..self.store.clone() };
        let mut copy = vec![scratch::store(store, Expr::load(now, self.ty))];
        for stmts in [&mut block, &mut copy] {
            edit::substitute(stmts, steps.var, &(Affine::var(step.var) - &lane).to_expr());
            edit::substitute(stmts, row, &(first.clone() + &lane).to_expr());
        }
        let rows = Axis { origin: Span::default(), ..group.clone() };
        let copy =
            jam::unrolled(kernel, &rows, transpose::block_columns(self.ty.bytes().into()), copy);

        block.push(step.with_hints(along).around(kernel, copy));
        vec![chunks.around(kernel, block)]
    }
}

/// Describes a load that reads a recent result, and is in bounds whether or not it is evaluated.
fn neighbour(rewriter: &mut Rewriter, band: &Band, scop: &Scop, load: &Place) -> Option<Neighbour> {
    let mut sources =
        scop.edges.iter().filter(|edge| edge.places.as_ref().is_some_and(|it| it[1] == *load));
    let edge = sources.next()?;
    sources.all(|other| other.dependence.components == edge.dependence.components).then_some(())?;
    let (rows, columns) = edge.distance(0).zip(edge.distance(1))?;
    let age = rows.checked_add(columns)?;
    (edge.is_uniform && (1..=MAX_AGE).contains(&age) && rows <= MAX_AGE).then_some(())?;
    if let Some(certain) = access::certain_access(&band.body, load).filter(|it| it.is_in_bounds()) {
        return Some(Neighbour { load: certain.clone(), rows, age });
    }
    let (whole, mut value) = (band.to_stmt(rewriter.kernel), Expr::load(load.clone(), Scalar::U8));
    let (outer, inner) = whole.as_for().and_then(|it| Some((it, it.body.first()?.as_for()?)))?;
    rewriter.within(outer, |it| it.within(inner, |rewriter| rewriter.prove_again(&mut value)));
    let ExprKind::Load(load) = value.kind else { return None };
    load.is_in_bounds().then_some(Neighbour { load: *load, rows, age })
}
