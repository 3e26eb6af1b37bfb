//! Expressions, which are checked and folded as they are built.

use pyo3::prelude::*;
use stripmine_frontend::{MathFunction, inline_math};
use stripmine_ir::loops::{self, ArrayId, ExprKind, Place, VarId, fold};
use stripmine_ir::{BinOp, CmpOp, Id, Scalar, UnOp, Value};
use stripmine_passes::analysis::Facts;

use super::{Builder, Statement, misuse, scalar_named};
use crate::call::to_object;

/// Two are equal if they compute the same thing.
#[pyclass(frozen, eq, hash, module = "stripmine._native")]
#[derive(PartialEq, Eq, Hash)]
pub struct Expr {
    pub(super) expr: loops::Expr,
    /// The number of its nodes.
    #[pyo3(get)]
    size: usize,
    /// Whether it reads neither memory nor a mutable variable, and cannot fail.
    #[pyo3(get)]
    pub(super) is_stable: bool,
    /// How many variables had to exist for it to be built.
    #[pyo3(get)]
    variables: usize,
}

#[pymethods]
impl Expr {
    /// That of a constant, or `None`.
    #[getter]
    fn value<'py>(&self, py: Python<'py>) -> PyResult<Option<Bound<'py, PyAny>>> {
        self.expr.as_const().map(|value| to_object(py, value)).transpose()
    }
}

impl Expr {
    pub(super) fn var(&self) -> PyResult<VarId> {
        self.expr.as_var().ok_or_else(|| misuse("expected a variable"))
    }
}

pub(super) fn all(exprs: &[Py<Expr>]) -> Vec<loops::Expr> {
    exprs.iter().map(|each| each.get().expr.clone()).collect()
}

#[pymethods]
impl Builder {
    fn number(&self, value: &Bound<'_, PyAny>, ty: &str) -> PyResult<Expr> {
        let value = match scalar_named(ty)? {
            Scalar::Bool => value.is_truthy()?.into(),
            ty if ty.is_float() => Value::float(ty, value.extract()?),
            ty => Value::integer(ty, value.extract()?),
        };
        Ok(self.expr(loops::Expr::constant(value)))
    }

    fn unary(&self, name: &str, a: &Expr) -> PyResult<Expr> {
        let op = UnOp::ALL.into_iter().find(|op| op.name() == name && op.accepts(a.expr.ty));
        let op = op.ok_or_else(|| wrong_types(name, &[a]))?;
        Ok(self.expr(loops::Expr::unary(op, a.expr.clone())))
    }

    /// `fast` matters only to a float `add`, `sub` or `mul`.
    fn binary(&self, name: &str, a: &Expr, b: &Expr, fast: bool) -> PyResult<Expr> {
        let ty = a.expr.ty;
        let op = BinOp::ALL.into_iter().find(|op| op.name() == name && op.accepts(ty));
        let op = op.filter(|_| b.expr.ty == ty).ok_or_else(|| wrong_types(name, &[a, b]))?;
        let fast = fast && ty.is_float() && matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul);
        let exact = loops::Expr::binary(op, a.expr.clone(), b.expr.clone());
        Ok(self.expr(loops::Expr { fast, ..exact }))
    }

    fn compare(&self, symbol: &str, a: &Expr, b: &Expr) -> PyResult<Expr> {
        let op = CmpOp::ALL.into_iter().find(|op| op.symbol() == symbol);
        let op =
            op.filter(|_| a.expr.ty == b.expr.ty).ok_or_else(|| wrong_types(symbol, &[a, b]))?;
        if a == b && a.is_stable && !a.expr.ty.is_float() {
            let same = Value::zero(a.expr.ty);
            return Ok(self.expr(loops::Expr::constant(op.eval(same, same))));
        }
        Ok(self.expr(loops::Expr::compare(op, a.expr.clone(), b.expr.clone())))
    }

    /// Only the arm that is chosen is evaluated.
    fn select(&self, condition: &Expr, then: &Expr, otherwise: &Expr) -> PyResult<Expr> {
        if condition.expr.ty != Scalar::Bool || then.expr.ty != otherwise.expr.ty {
            return Err(wrong_types("select", &[condition, then, otherwise]));
        }
        let [condition, then, otherwise] = [condition, then, otherwise].map(|it| it.expr.clone());
        Ok(self.expr(loops::Expr::select(condition, then, otherwise)))
    }

    /// A stable `i64` as a sum in the one order, so that equal extents are seen to be so.
    fn linear(&self, a: &Expr) -> Expr {
        self.expr(Facts::default().affine(&a.expr).to_expr())
    }

    fn cast(&self, a: &Expr, ty: &str) -> PyResult<Expr> {
        Ok(self.expr(a.expr.clone().cast(scalar_named(ty)?)))
    }

    fn bitcast(&self, a: &Expr, ty: &str) -> PyResult<Expr> {
        let kind = ExprKind::Bitcast(Box::new(a.expr.clone()));
        Ok(self.expr(loops::Expr::new(kind, scalar_named(ty)?, self.span)))
    }

    fn fma(&self, a: &Expr, b: &Expr, c: &Expr) -> Expr {
        let kind = ExprKind::Fma(Box::new([a, b, c].map(|it| it.expr.clone())));
        self.expr(loops::Expr::new(kind, a.expr.ty, self.span))
    }

    /// A function of the math prelude: the statements to run first, and its result.
    fn math(&mut self, name: &str, args: Vec<Py<Expr>>) -> PyResult<(Statement, Expr)> {
        let (function, args) = (MathFunction::from_name(name), all(&args));
        let fits = |function: &MathFunction| {
            args.len() == function.arity()
                && args.iter().all(|it| it.ty.is_float() && it.ty == args[0].ty)
        };
        let function =
            function.filter(fits).ok_or_else(|| misuse(format!("a call of `{name}`")))?;
        let (block, result) = inline_math(&mut self.draft.kernel, function, args, self.span);
        Ok((Statement::plain(block), self.expr(result)))
    }

    fn load(&self, array: u32, subscripts: Vec<Py<Expr>>, fields: Vec<usize>) -> PyResult<Expr> {
        let place = self.place(array, &subscripts, fields);
        let ty = self.draft.kernel.layout(&place).element.as_scalar();
        Ok(self.expr(loops::Expr::load(place, ty.ok_or_else(|| misuse("a load of a record"))?)))
    }
}

impl Builder {
    pub(super) fn place(&self, array: u32, subscripts: &[Py<Expr>], fields: Vec<usize>) -> Place {
        Place { fields, ..Place::new(ArrayId(array), all(subscripts), self.span) }
    }

    pub(super) fn read(&self, var: VarId) -> Expr {
        self.expr(self.draft.kernel.read(var))
    }

    pub(super) fn expr(&self, expr: loops::Expr) -> Expr {
        let expr = expr.at(self.span);
        let expr = fold(&expr).unwrap_or(expr);
        let (mut size, mut is_stable, mut variables) = (0, true, 0);
        expr.walk(&mut |part| {
            size += 1;
            is_stable &= !part.may_fail_itself() && !matches!(part.kind, ExprKind::Load(_));
            if let Some(var) = part.as_var() {
                is_stable &= !self.draft.kernel.vars[var].mutable;
                variables = variables.max(var.index() + 1);
            }
        });
        Expr { expr, size, is_stable, variables }
    }
}

fn wrong_types(operation: &str, operands: &[&Expr]) -> PyErr {
    let types: Vec<_> = operands.iter().map(|operand| operand.expr.ty.name()).collect();
    misuse(format!("`{operation}` of {}", types.join(", ")))
}
