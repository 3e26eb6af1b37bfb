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
    build, edit, walk,
};
use stripmine_ir::target::WIDEST_INTERLEAVING;
use stripmine_ir::{CmpOp, Span};

use super::{jam, scratch};
use crate::rewriter::Rewriter;

/// With fewer iterations of the outer loop, copying the matrix would not be repaid.
const FEWEST_ITERATIONS: i64 = 32;
/// The longest side of a matrix that is copied.
const LONGEST_SIDE: i64 = 6000;

pub fn mirror(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let (outer, whole) = (stmt.as_for()?, std::slice::from_ref(stmt));
    let mut columns = Vec::new();
    walk::walk_stmts(&outer.body, &mut |middle| {
        let inner = middle.as_for().into_iter().flat_map(|it| loops_in(&it.body));
        inner.for_each(|inner| columns.extend(columns_read(rewriter.kernel, inner)));
    });
    columns.first()?;
    // Tiling packs a matrix that is only read.
    let effects = Effects::of_stmt(rewriter.kernel, stmt);
    let Place { array, span, .. } =
        *columns.iter().find(|it| effects.arrays_written.contains(&it.array))?;
    let declared = rewriter.kernel.arrays[array].clone();
    let stores = walk::references(whole).into_iter().filter(|it| it.1 && it.0.array == array);
    let is_plain = declared.shape.iter().all(|it| rewriter.facts.is_stable(it) && !it.can_fail())
        && rewriter.kernel.is_sized(array)
        && !walk::allocates(whole, array)
        && stores.flat_map(|it| it.0.indices()).all(|index| !index.reads_memory());
    let range = Counted::of(&rewriter.facts, outer).filter(|it| is_plain && !it.can_fail())?;
    let trips = range.trips(&rewriter.facts);
    let at_most = |a: &Expr, b: Expr| Expr::compare(CmpOp::Le, a.clone(), b);
    let fits = |side: &Expr| {
        at_most(side, build::times(trips.clone(), Expr::int(2)))
            .and(at_most(side, Expr::int(LONGEST_SIDE)))
    };
    let pays = declared
        .shape
        .iter()
        .map(fits)
        .fold(at_most(&Expr::int(FEWEST_ITERATIONS), trips.clone()), Expr::and);
    (rewriter.facts.decide(&pays) != Some(false) && rewriter.afford(walk::size(whole)))
        .then_some(())?;
    rewriter.ensure_unwritten(array, &effects)?;
    let text = format!(
        "the columns of `{}` are read from a transposed copy, unless the nest is small",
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
    walk::walk_exprs_mut(&mut nest, &mut |expr| match &mut expr.kind {
        ExprKind::Load(place)
            if place.array == array && place.is_in_bounds() && columns.contains(place) =>
        {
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
    let fast = [
        Stmt::new(StmtKind::Alloc { array: copy, zeroed: false }, span),
        filling(kernel, array, copy),
    ];
    Some(vec![build::versioned(kernel, pays, [&fast[..], &nest].concat(), whole)])
}

fn loops_in(block: &[Stmt]) -> Vec<&For> {
    let mut loops = Vec::new();
    walk::walk_stmts(block, &mut |stmt| loops.extend(stmt.as_for()));
    loops
}

/// The places that `inner` reads down a column, if it is a loop of unknown length that only reads.
fn columns_read(kernel: &Kernel, inner: &For) -> Vec<Place> {
    let references = walk::references(&inner.body);
    let only_reads = !walk::has_loops(&inner.body) && !references.iter().any(|it| it.1);
    let is_long = inner.step.as_int() == Some(1)
        && (inner.start.as_const().is_none() || inner.end.as_const().is_none());
    let is_column = |place: &Place| {
        let (declared, [row, column]) = (&kernel.arrays[place.array], &place.subscripts[..]) else {
            return false;
        };
        let has_long_rows = declared.shape[1].as_int().is_none_or(|it| it > WIDEST_INTERLEAVING);
        row.index.reads_var(inner.var)
            && !place.indices().any(Expr::reads_memory)
            && !column.index.reads_var(inner.var)
            && place.is_in_bounds()
            && declared.element.as_scalar().is_some()
            && declared.strides.is_none()
            && has_long_rows
    };
    let places = references.into_iter().map(|it| it.0);
    places.filter(|place| only_reads && is_long && is_column(place)).cloned().collect()
}

fn in_copy(place: &Place, copy: ArrayId) -> Place {
    Place {
        array: copy,
        subscripts: place.subscripts.iter().rev().cloned().collect(),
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
    let vars: [VarId; 2] = ["row", "column"]
        .map(|name| kernel.new_var(name, stripmine_ir::Scalar::I64, false, Span::default()));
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
