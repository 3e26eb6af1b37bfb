//! Gives a nest whose strides are parameters a version for the usual case, in which that of its
//! innermost loop is 1. There `a[i * rows + j * columns]` is contiguous, and needs no gather.

use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, VarId, print};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::band::Band;
use super::jam;
use crate::analysis::Term;
use crate::transform::edit;
use crate::transform::rewriter::Rewriter;

pub fn version(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    (rewriter.is_eager() || jam::has_vectors(rewriter)).then_some(())?;
    let Band { axes, body } = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let innermost = axes.last().filter(|_| !edit::has_loops(&body))?;
    let mut strides = Vec::new();
    edit::walk_places(&body, &mut |place, _| {
        let Some(last) = place.indices().last() else { return };
        let form = rewriter.facts.affine(last);
        // Where another loop has a stride of 1, the product is the start of a row.
        let outer = rewriter.facts.loops().iter().map(|it| it.var);
        if outer.chain(axes.iter().map(|it| it.var)).all(|var| form.coefficient(var) == 0) {
            strides.extend(form.terms().filter_map(|(term, _)| factor_of(term, innermost.var)));
        }
    });
    strides.retain(|&stride| rewriter.kernel.scalar_inputs().any(|input| input == stride));
    strides.sort();
    strides.dedup();
    let kernel = &*rewriter.kernel;
    let one = |stride: VarId| Expr::int(1).cast(kernel.vars[stride].ty);
    let is_one = |&stride: &VarId| Expr::compare(CmpOp::Eq, kernel.read(stride), one(stride));
    let condition = strides.iter().map(is_one).reduce(Expr::and)?;
    let mut then = vec![stmt.clone()];
    strides.iter().for_each(|&stride| edit::substitute(&mut then, stride, &one(stride)));
    let text = format!("has a version of its own for `{}`", print::expr(kernel, &condition));
    rewriter.afford(edit::size(&then)).then_some(())?;
    rewriter.remark(innermost.origin, "unswitch", text);
    Some(vec![Stmt::new(
        StmtKind::If { condition, then, otherwise: vec![stmt.clone()] },
        stmt.span,
    )])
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
