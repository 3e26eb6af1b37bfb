//! Undoes the widening that an `f64` constant causes in C and Python.
//!
//! With `float x[]`, `x[i] * 0.5` is `x[i] as f64 * 0.5`, which has half the lanes of `x[i] * 0.5f`.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Expr, ExprKind, Kernel, StmtKind, VarId, build, edit};
use stripmine_ir::{Language, Scalar, Span, Value};

use super::Change;
use super::changes::edit_roots;
use crate::NestEstimate;

pub(super) fn narrow(kernel: &mut Kernel, nest: &NestEstimate) -> Option<Change> {
    // The loop language converts nothing unless it is told to.
    kernel.source.as_ref().filter(|source| source.language() != Language::Loop)?;
    let mut narrower = Narrower { inputs: kernel.scalar_inputs().collect(), ..Narrower::default() };
    edit_roots(kernel, nest, |kernel, root| {
        for block in root.blocks_mut() {
            edit::rewrite(block, &mut |mut stmt, block| {
                stmt.for_each_expr_mut(|expr| narrower.visit(expr));
                if let StmtKind::Let(var, value) = &mut stmt.kind
                    && let Some(single) =
                        widened(value).filter(|_| !kernel.vars[*var].mutable).cloned()
                {
                    let name = kernel.vars[*var].name.clone();
                    let single = build::declare(kernel, block, &name, false, single);
                    narrower.singles.insert(*var, kernel.read(single));
                    *value = kernel.read(single).cast(Scalar::F64);
                }
                block.push(stmt);
            });
        }
    });
    narrower.causes.sort_unstable();
    narrower.causes.dedup();
    (!narrower.causes.is_empty()).then_some(Change::SinglePrecision(narrower.causes))
}

#[derive(Default)]
struct Narrower {
    inputs: Vec<VarId>,
    /// The `f64` variables that hold a widened `f32`, with that.
    singles: FxHashMap<VarId, Expr>,
    /// The constants and parameters that were narrowed.
    causes: Vec<Span>,
}

impl Narrower {
    /// Moves each conversion to `f64` outwards, past the operations whose other operands are constants.
    fn visit(&mut self, expr: &mut Expr) {
        expr.walk_mut(&mut |part| {
            if let Some(single) = part.as_var().and_then(|var| self.singles.get(&var)) {
                *part = single.clone().cast(Scalar::F64);
            } else if let ExprKind::Cast(inner) = &part.kind
                && let Some(single) = widened(inner).filter(|_| part.ty == Scalar::F32)
            {
                *part = single.clone();
            } else if let Some(narrowed) = self.narrowed(part) {
                *part = narrowed;
            }
        });
    }

    fn narrowed(&mut self, expr: &Expr) -> Option<Expr> {
        use ExprKind::{Binary, Compare, Select, Unary};
        matches!(expr.kind, Unary(..) | Binary(..) | Compare(..) | Select(_)).then_some(())?;
        let (mut narrowed, mut causes) = (expr.clone(), Vec::new());
        let (mut has_single, mut has_double) = (false, false);
        narrowed.for_each_operand_mut(|operand| match widened(operand) {
            _ if operand.ty != Scalar::F64 => {}
            Some(single) => (*operand, has_single) = (single.clone(), true),
            None if operand.as_var().is_some_and(|var| self.inputs.contains(&var)) => {
                causes.push(operand.span);
                *operand = operand.clone().cast(Scalar::F32);
            }
            None if let Some(value) = operand.as_const() => {
                causes.push(operand.span);
                *operand =
                    Expr::constant(Value::float(Scalar::F32, value.as_f64())).at(operand.span);
            }
            None => has_double = true,
        });
        (has_single && !has_double).then_some(())?;
        self.causes.extend(causes);
        narrowed.ty = if expr.ty == Scalar::F64 { Scalar::F32 } else { expr.ty };
        Some(narrowed.cast(expr.ty))
    }
}

/// The `x` of `x as f64`, if that is an `f32`.
fn widened(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Cast(inner) if (inner.ty, expr.ty) == (Scalar::F32, Scalar::F64) => Some(inner),
        _ => None,
    }
}
