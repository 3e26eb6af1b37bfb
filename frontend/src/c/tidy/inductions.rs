//! What the body of a loop changes, and which variables it moves by the same amount every time.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{
    ArrayId, Expr, ExprKind, Kernel, Label, Place, Stmt, StmtKind, VarId, walk_stmts,
};
use stripmine_ir::{BinOp, Scalar, Value};

use super::propagate::assignments;
use crate::c::build;

pub struct Summary<'a> {
    assignments: FxHashMap<VarId, usize>,
    stores: Vec<&'a Place>,
    /// Those of the loop itself are not among them.
    inner_labels: FxHashSet<Label>,
    label: Label,
    /// Whether anything but its condition ends the loop.
    pub leaves_early: bool,
    /// In the order of their first steps.
    pub inductions: Vec<Induction>,
}

pub struct Induction {
    pub var: VarId,
    /// The position in the body of each statement that moves it, and the `i64` that this adds.
    pub steps: Vec<(usize, Expr)>,
}

impl Induction {
    pub fn stride(&self) -> Expr {
        self.steps.iter().fold(Expr::int(0), |sum, (_, step)| build::add(sum, step.clone()))
    }
}

/// An expression as `±var + rest`.
pub struct Shifted {
    pub negated: bool,
    /// An `i64`.
    pub rest: Expr,
    /// Whether something is subtracted from the variable on the way.
    pub subtracts: bool,
    /// Whether it passes through a type that does not hold all its values.
    pub is_converted: bool,
}

impl Shifted {
    /// Exact unless a sum overflows or a conversion changes a value, and then still right in the
    /// low bits that the variable has.
    pub fn of(expr: &Expr, var: VarId, ty: Scalar) -> Option<Shifted> {
        let wide = |part: &Expr| match part.as_const() {
            Some(value) => Expr::constant(Value::cast(value, part.ty.signed()).cast(Scalar::I64)),
            None => build::convert(part.clone(), Scalar::I64),
        };
        if !expr.ty.is_integer() || expr.ty.bits() < ty.bits() {
            return None;
        }
        Some(match &expr.kind {
            ExprKind::Var(read) if *read == var => Shifted {
                negated: false,
                rest: Expr::int(0),
                subtracts: false,
                is_converted: false,
            },
            ExprKind::Cast(a) => {
                let inner = Shifted::of(a, var, ty)?;
                Shifted {
                    is_converted: inner.is_converted || !build::holds_all(expr.ty, a.ty),
                    ..inner
                }
            }
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if !b.reads_var(var) => {
                let (inner, b) = (Shifted::of(a, var, ty)?, wide(b));
                let subtracts =
                    inner.subtracts || *op == BinOp::Sub || b.as_int().is_some_and(|n| n < 0);
                Shifted { rest: build::binary(*op, inner.rest.clone(), b), subtracts, ..inner }
            }
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if !a.reads_var(var) => {
                let inner = Shifted::of(b, var, ty)?;
                let negated = inner.negated != (*op == BinOp::Sub);
                Shifted { rest: build::binary(*op, wide(a), inner.rest.clone()), negated, ..inner }
            }
            _ => return None,
        })
    }
}

impl<'a> Summary<'a> {
    pub fn of(kernel: &Kernel, label: Label, body: &'a [Stmt]) -> Summary<'a> {
        let (stores, inner_labels, inductions) = Default::default();
        let assignments = assignments(body);
        let mut summary =
            Summary { assignments, stores, inner_labels, label, leaves_early: false, inductions };
        // A `continue` skips the steps that follow it.
        let mut always_run = body.len();
        for (position, top) in body.iter().enumerate() {
            walk_stmts(std::slice::from_ref(top), &mut |stmt| {
                summary.inner_labels.extend(stmt.label());
                summary.leaves_early |=
                    summary.is_exit(stmt) || matches!(stmt.kind, StmtKind::Return(_));
                match &stmt.kind {
                    StmtKind::Store(place, _) => summary.stores.push(place),
                    StmtKind::Continue(target) if *target == label => {
                        always_run = always_run.min(position)
                    }
                    _ => {}
                }
            });
        }

        let mut found: FxHashMap<VarId, Vec<(usize, Expr)>> = FxHashMap::default();
        for (position, stmt) in body[..always_run].iter().enumerate() {
            let StmtKind::Assign(var, value) = &stmt.kind else { continue };
            let step = Shifted::of(value, *var, kernel.vars[*var].ty).filter(|step| {
                !step.negated
                    && summary.is_invariant(&step.rest)
                    && !step.rest.reads_memory()
                    && !step.rest.can_fail()
            });
            found.entry(*var).or_default().extend(step.map(|step| (position, step.rest)));
        }
        let complete =
            found.into_iter().filter(|(var, steps)| steps.len() == summary.assignments[var]);
        summary.inductions = complete.map(|(var, steps)| Induction { var, steps }).collect();
        summary.inductions.sort_by_key(|induction| induction.steps[0].0);
        summary
    }

    /// Whether this statement of the body is a jump out of the loop.
    pub fn is_exit(&self, stmt: &Stmt) -> bool {
        match stmt.kind {
            StmtKind::Break(target) => !self.inner_labels.contains(&target),
            StmtKind::Continue(target) => {
                target != self.label && !self.inner_labels.contains(&target)
            }
            _ => false,
        }
    }

    /// Whether `expr` reads no variable that the loop assigns.
    pub fn is_invariant(&self, expr: &Expr) -> bool {
        !expr.any(&mut |part| part.as_var().is_some_and(|var| self.assignments.contains_key(&var)))
    }

    /// The arrays that must overlap no other for the loads in `bound` to stay the same throughout
    /// the loop. Gives `None` if it is likely that they do not.
    ///
    /// C rules out that a store changes a number of another type, unless it stores a character. It
    /// allows `dst[i] = 0` to change `image->width`, but a program that means that is hard to find.
    pub fn must_be_separate(&self, kernel: &Kernel, bound: &Expr) -> Option<Vec<ArrayId>> {
        let mut separate = Vec::new();
        let changes = bound.any(&mut |part| {
            let ExprKind::Load(read) = &part.kind else { return false };
            self.stores.iter().any(|written| {
                if written.array == read.array {
                    return written.fields == read.fields;
                }
                let ty = kernel.layout(written).element.as_scalar().unwrap_or(part.ty);
                let is_alike = ty.bytes() == part.ty.bytes() && ty.is_float() == part.ty.is_float();
                let may_alias = is_alike || ty.bytes() == 1 || part.ty.bytes() == 1;
                if !may_alias || !kernel.may_overlap(read.array, written.array) {
                    return false;
                }
                separate.push(read.array);
                is_alike && read.fields.is_empty()
            })
        });
        (!changes).then_some(separate)
    }
}
