//! Gives a loop or a nest whose strides are known only at run time a version for the usual case, in which that of its
//! innermost loop is 1. There `a[i * rows + j * columns]` is contiguous, and needs no gather.
//! Where the stride of another loop is 1 the nest may be a transposition, which gets a version too.

use stripmine_analysis::Term;
use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, VarId, edit, print, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span};

use super::band::{Axis, Band};
use super::{jam, transpose};
use crate::rewriter::Rewriter;

/// Compile time grows with the transposing versions, so only the innermost loops may get one.
const MAX_TRANSPOSING_NODES: usize = 850;

pub fn version(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    (rewriter.is_eager() || jam::has_vectors(rewriter)).then_some(())?;
    walk::any_stmt(std::slice::from_ref(stmt), &multiplies_variables).then_some(())?;
    let band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let (innermost, outer) = band.axes.split_last().filter(|_| !walk::has_loops(&band.body))?;
    let mut versions = vec![with_unit_stride(rewriter, &band, innermost, stmt)?];
    let mut nodes = 0;
    for version in outer.iter().rev().filter_map(|it| with_unit_stride(rewriter, &band, it, stmt)) {
        let Some(own) = transpose::tiled_size(rewriter, &version.nest) else { continue };
        nodes += own;
        versions.extend((nodes <= MAX_TRANSPOSING_NODES).then_some(version));
    }
    let mut block = vec![stmt.clone()];
    versions.retain(|it| rewriter.afford(walk::size(std::slice::from_ref(&it.nest))));
    versions.first()?;
    for Version { origin, condition, nest } in versions.into_iter().rev() {
        let text =
            format!("has a version of its own for `{}`", print::expr(rewriter.kernel, &condition));
        rewriter.remark(origin, "unswitch", text);
        block = vec![Stmt::new(
            StmtKind::If { condition, then: vec![nest], otherwise: block },
            stmt.span,
        )];
    }
    Some(block)
}

fn multiplies_variables(stmt: &Stmt) -> bool {
    walk::any_own_expr(
        stmt,
        |part| matches!(&part.kind, ExprKind::Binary(BinOp::Mul, a, b) if part.ty == Scalar::I64 && a.as_const().is_none() && b.as_const().is_none()),
    )
}

/// A nest as it is where the strides along one of its loops are 1.
struct Version {
    origin: Span,
    condition: Expr,
    nest: Stmt,
}

fn with_unit_stride(rewriter: &Rewriter, band: &Band, axis: &Axis, stmt: &Stmt) -> Option<Version> {
    let mut strides = Vec::new();
    walk::walk_places(&band.body, &mut |place, _| {
        let Some(last) = place.indices().last() else { return };
        let form = rewriter.facts.affine(last);
        // Where another loop has a stride of 1, the product is the start of a row.
        let outer = rewriter.facts.loops().iter().map(|it| it.var);
        if outer.chain(band.axes.iter().map(|it| it.var)).all(|var| form.coefficient(var) == 0) {
            strides.extend(form.terms().filter_map(|(term, _)| factor_of(term, axis.var)));
        }
    });
    let is_fixed = |stride| {
        rewriter.facts.is_stable(&rewriter.kernel.read(stride))
            && !rewriter.facts.is_loop_var(stride)
            && walk::uses_of(std::slice::from_ref(stmt), stride).1 == 0
    };
    strides.retain(|&stride| is_fixed(stride));
    strides.sort();
    strides.dedup();
    let kernel = &*rewriter.kernel;
    let one = |stride: VarId| Expr::int(1).cast(kernel.vars[stride].ty);
    let is_one = |&stride: &VarId| Expr::compare(CmpOp::Eq, kernel.read(stride), one(stride));
    let condition = strides.iter().map(is_one).reduce(Expr::and)?;
    let mut nest = [stmt.clone()];
    strides.iter().for_each(|&stride| edit::substitute(&mut nest, stride, &one(stride)));
    let [nest] = nest;
    Some(Version { origin: axis.origin, condition, nest })
}

/// The `s` of `var * s` or `s * var`.
fn factor_of(term: &Term, var: VarId) -> Option<VarId> {
    let Term::Opaque(expr) = term else { return None };
    let ExprKind::Binary(BinOp::Mul, a, b) = &expr.kind else { return None };
    let variable = |factor: &Expr| match &factor.kind {
        ExprKind::Cast(narrow) if narrow.ty.is_integer() && factor.ty == Scalar::I64 => {
            narrow.as_var()
        }
        _ => factor.as_var(),
    };
    [(a, b), (b, a)].into_iter().find(|it| it.0.as_var() == Some(var)).and_then(|it| variable(it.1))
}
