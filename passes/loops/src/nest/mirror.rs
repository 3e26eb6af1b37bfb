//! Keeps a transposed copy of a matrix whose columns the innermost loop of a deep nest walks.
//!
//! A dynamic program over intervals can be neither interchanged nor packed, as it fills the matrix that it
//! reads. But it stores seldom, so each store can go to both:
//!
//! ```text
//! for k in i..j { best = min(best, cost[i, k] + cost_t[j, k + 1]); }        was cost[k + 1, j]
//! cost[i, j] = best;
//! cost_t[j, i] = cost[i, j];
//! ```

use stripmine_analysis::Effects;
use stripmine_analysis::range::Counted;
use stripmine_ir::loops::{
    Array, ArrayId, Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, Storage, VarId,
    Vectorize, build, edit, walk,
};
use stripmine_ir::target::WIDEST_INTERLEAVING;
use stripmine_ir::{CmpOp, Scalar, Span};

use super::{jam, parallel, scratch};
use crate::rewriter::Rewriter;

/// With fewer iterations of the outer loop, copying the matrix would not be repaid.
const FEWEST_ITERATIONS: i64 = 32;
/// The largest copy.
const MOST_BYTES: u64 = 32 << 20;
/// The fewest loops around a column, so that its loads outnumber the elements to copy.
const LEAST_DEPTH: usize = 3;

/// The accesses of a nest that matter, each with the number of loops around it.
#[derive(Default)]
struct Survey {
    columns: Vec<(Place, usize)>,
    stores: Vec<(Place, usize)>,
}

pub fn mirror(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    // Threads that share a loop around it would each copy the whole matrix.
    let is_outermost = rewriter.facts.loops().is_empty() && !parallel::is_parallel(stmt);
    let (outer, whole) = (stmt.as_for().filter(|_| is_outermost)?, std::slice::from_ref(stmt));
    let mut survey = Survey::default();
    survey.block(rewriter.kernel, whole, 0);
    let Place { array, span, .. } = *survey.column_to_mirror()?;
    let (declared, effects) =
        (rewriter.kernel.arrays[array].clone(), Effects::of_stmt(rewriter.kernel, stmt));
    let is_plain = declared.shape.iter().all(|it| rewriter.facts.is_stable(it) && !it.can_fail())
        && rewriter.kernel.is_sized(array)
        && !walk::allocates(whole, array)
        && !effects.exits()
        && !walk::any_stmt(whole, &demands_lanes);
    let range = Counted::of(&rewriter.facts, outer).filter(|it| is_plain && !it.can_fail())?;
    let pays = pays(&declared, range.trips(&rewriter.facts));
    (rewriter.facts.decide(&pays) != Some(false) && rewriter.afford(walk::size(whole)))
        .then_some(())?;
    rewriter.ensure_unwritten(array, &effects)?;
    let text = format!(
        "the columns of `{}` are read from a transposed copy, unless it is tiny or huge",
        declared.name
    );
    rewriter.remark(stmt.span, "copy", text);

    let kernel = &mut *rewriter.kernel;
    let (name, shape) =
        (format!("{}_transposed", declared.name), declared.shape.iter().rev().cloned().collect());
    let copy = kernel.arrays.push(Array::dense(
        name,
        declared.element.clone(),
        shape,
        Storage::Local,
        span,
    ));
    let mut nest = whole.to_vec();
    let is_column =
        |place: &Place| place.is_in_bounds() && survey.columns.iter().any(|it| it.0 == *place);
    walk::walk_exprs_mut(&mut nest, &mut |expr| match &mut expr.kind {
        ExprKind::Load(place) if place.array == array && is_column(place) => {
            **place = in_copy(place, copy)
        }
        _ => {}
    });
    edit::rewrite(&mut nest, &mut |stmt, block| {
        let again = match &stmt.kind {
            StmtKind::Store(place, _) if place.array == array => Some(copied(kernel, place, copy)),
            _ => None,
        };
        block.extend([stmt].into_iter().chain(again));
    });
    let alloc = Stmt::new(StmtKind::Alloc { array: copy, zeroed: false }, span);
    let then = [vec![alloc, filling(kernel, array, copy)], nest].concat();
    Some(vec![Stmt::new(
        StmtKind::If { condition: pays, then, otherwise: kernel.duplicate(whole) },
        stmt.span,
    )])
}

/// The stores to the copy add dependences, which could make `@vectorize` an error.
fn demands_lanes(stmt: &Stmt) -> bool {
    stmt.hints().is_some_and(|it| matches!(it.vectorize, Vectorize::Always { .. }))
}

/// The test that an outer loop of so many `trips` is worth a copy of `matrix`.
fn pays(matrix: &Array, trips: Expr) -> Expr {
    let at_most = |a: &Expr, b: Expr| Expr::compare(CmpOp::Le, a.clone(), b);
    let longest = Expr::int((MOST_BYTES / matrix.element.size()).isqrt() as i64);
    let fits = |side| {
        at_most(side, build::times(trips.clone(), Expr::int(2))).and(at_most(side, longest.clone()))
    };
    matrix
        .shape
        .iter()
        .map(fits)
        .fold(at_most(&Expr::int(FEWEST_ITERATIONS), trips.clone()), Expr::and)
}

impl Survey {
    fn block(&mut self, kernel: &Kernel, block: &[Stmt], depth: usize) {
        for stmt in block {
            let depth = depth + usize::from(stmt.is_loop() && !parallel::is_parallel(stmt));
            match &stmt.kind {
                StmtKind::Store(place, _) => self.stores.push((place.clone(), depth)),
                StmtKind::For(inner) if depth >= LEAST_DEPTH => self
                    .columns
                    .extend(columns_read(kernel, inner).into_iter().map(|it| (it, depth))),
                _ => {}
            }
            stmt.blocks().for_each(|inner| self.block(kernel, inner, depth));
        }
    }

    /// One of a matrix that the nest stores to, but in fewer loops. Tiling packs a matrix that is only read.
    fn column_to_mirror(&self) -> Option<&Place> {
        let suits = |(column, depth): &&(Place, usize)| {
            let mut stores = self.stores.iter().filter(|it| it.0.array == column.array).peekable();
            stores.peek().is_some()
                && stores
                    .all(|(place, own)| own < depth && !place.indices().any(Expr::reads_memory))
        };
        self.columns.iter().find(suits).map(|it| &it.0)
    }
}

/// The places that `inner` reads down a column, if it is an innermost loop that may be long.
fn columns_read(kernel: &Kernel, inner: &For) -> Vec<Place> {
    let has_fixed_length = inner.start.as_const().is_some() && inner.end.as_const().is_some();
    let is_free = inner.hints == Default::default() && inner.step.as_int() == Some(1);
    if has_fixed_length || !is_free || walk::has_loops(&inner.body) {
        return Vec::new();
    }
    let is_column = |place: &&Place| {
        let declared = &kernel.arrays[place.array];
        let ([_, width], [row, column]) = (&declared.shape[..], &place.subscripts[..]) else {
            return false;
        };
        row.index.reads_var(inner.var)
            && !column.index.reads_var(inner.var)
            && !place.indices().any(Expr::reads_memory)
            && place.is_in_bounds()
            && declared.element.as_scalar().is_some()
            && declared.strides.is_none()
            && width.as_int().is_none_or(|it| it > WIDEST_INTERLEAVING)
    };
    walk::references(&inner.body).into_iter().map(|it| it.0).filter(is_column).cloned().collect()
}

fn in_copy(place: &Place, copy: ArrayId) -> Place {
    Place {
        array: copy,
        subscripts: place.subscripts.iter().rev().cloned().collect(),
        span: Span::default(),
        ..place.clone()
    }
}

/// The store that brings `place` up to date in the copy.
fn copied(kernel: &Kernel, place: &Place, copy: ArrayId) -> Stmt {
    let place = Place { span: Span::default(), ..place.clone() };
    let ty = kernel.layout(&place).element.as_scalar().expect("the matrix is of scalars");
    scratch::store(in_copy(&place, copy), Expr::load(place, ty))
}

fn filling(kernel: &mut Kernel, array: ArrayId, copy: ArrayId) -> Stmt {
    let vars: [VarId; 2] =
        ["row", "column"].map(|name| kernel.new_var(name, Scalar::I64, false, Span::default()));
    let place = Place::new(array, vars.map(|var| kernel.read(var)), Span::default());
    let mut stmt = copied(kernel, &place, copy);
    for (var, side) in vars.into_iter().zip(kernel.arrays[array].shape.clone()).rev() {
        let each = For {
            hints: jam::scalar(),
            ..For::new(kernel.new_label(), var, Expr::int(0), side, vec![stmt])
        };
        stmt = build::for_stmt(each, Span::default());
    }
    stmt
}
