//! Lowers scalar expressions.

use std::mem::replace;

use stripmine_ir::loops::{Expr, ExprKind, MAX_EXPR_DEPTH, Place, Relation};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, Value};

use super::{Lowering, Result, error, fold};
use crate::builtin::Builtin;
use crate::check::Meaning;
use crate::limits::MAX_NESTING;
use crate::stack::descend;
use crate::syntax::ast::{self, ExprId, Operator};

/// The depth of the result of [`Lowering::expr`]. The rest is room for what its user wraps it in.
pub const MAX_OPERAND_DEPTH: usize = MAX_EXPR_DEPTH - 8;

pub fn depth(expr: &Expr) -> usize {
    let mut deepest = 0;
    expr.for_each_operand(|operand| deepest = deepest.max(depth(operand)));
    deepest + 1
}

impl Lowering<'_> {
    pub(super) fn expr(&mut self, expr: ExprId) -> Result<Expr> {
        descend(|| {
            let (first, operations) = self.frame.unit.file.left_spine(expr);
            let mut value = self.primary(first)?;
            for operation in operations {
                value = self.shallow(value)?;
                value = self.operation(operation, value)?;
            }
            value.fast |= self.for_printing && self.frame.fast && value.ty.is_float();
            self.shallow(value)
        })
    }

    /// A subscript, a bound or an extent.
    pub(super) fn index(&mut self, expr: ExprId) -> Result<Expr> {
        Ok(fold::cast(self.expr(expr)?, Scalar::I64))
    }

    /// Names `value` if it is too deep. Measuring every node like this is still linear, because a
    /// node is measured again only until one above it is named.
    fn shallow(&mut self, value: Expr) -> Result<Expr> {
        match (depth(&value), self.frame.exact) {
            (..=MAX_OPERAND_DEPTH, _) => Ok(value),
            (_, false) => Ok(self.named("part", value)),
            // A name would take the arithmetic out of the sight of `exact`.
            (..=MAX_NESTING, true) => Ok(value),
            (_, true) => error(value.span, format!("`exact` nests deeper than {MAX_NESTING}")),
        }
    }

    fn primary(&mut self, expr: ExprId) -> Result<Expr> {
        let span = self.span(expr);
        match (self.syntax(expr), self.frame.unit.facts.meanings[expr]) {
            (_, Meaning::Literal(value)) => Ok(Expr::constant(value).at(span)),
            (ast::ExprKind::Bool(value), _) => Ok(Expr::constant(*value).at(span)),
            (ast::ExprKind::Paren(inner), _) => self.expr(*inner),
            (ast::ExprKind::Place(..), _) => self.operand(expr).and_then(|place| self.read(place)),
            (ast::ExprKind::Call(_, args), Meaning::Builtin(builtin)) => {
                self.builtin(builtin, args, span)
            }
            (ast::ExprKind::Call(..), _) => Ok(self.call(expr)?.remove(0).at(span)),
            (ast::ExprKind::If(arms, otherwise), _) => self.if_expr(arms, *otherwise, span),
            (ast::ExprKind::Unary(op, operand), _) => {
                self.spend(span)?;
                self.expr(*operand).map(|operand| self.fold(Expr::unary(*op, operand).at(span)))
            }
            _ => unreachable!("the checker allows no other scalar"),
        }
    }

    fn operation(&mut self, expr: ExprId, left: Expr) -> Result<Expr> {
        let span = self.span(expr);
        self.spend(span)?;
        let (op, right) = match *self.syntax(expr) {
            ast::ExprKind::Cast(_, ty) if ty == left.ty => return Ok(left),
            ast::ExprKind::Cast(_, ty) => return Ok(fold::cast(left, ty).at(span)),
            ast::ExprKind::Binary(op, _, right) => (op, right),
            _ => unreachable!("it is not on the spine"),
        };
        match op {
            Operator::Arithmetic(op) => self.expr(right).map(|b| self.binary(op, left, b, span)),
            Operator::Compare(op) => self.expr(right).map(|b| self.comparison(op, left, b, span)),
            Operator::And => self.short_circuit(left, false, right, span),
            Operator::Or => self.short_circuit(left, true, right, span),
        }
    }

    /// Compares by value, in the narrowest type that holds both sides.
    fn comparison(&mut self, op: CmpOp, a: Expr, b: Expr, span: Span) -> Expr {
        let holds = |ty: Scalar, expr: &Expr| {
            let range = expr.as_const().map(|value| (value.as_i128(), value.as_i128()));
            let (least, greatest) = range.unwrap_or(expr.ty.range());
            ty.range().0 <= least && greatest <= ty.range().1
        };
        let common = match a.ty {
            Scalar::Bool if !matches!(op, CmpOp::Eq | CmpOp::Ne) => Some(Scalar::U8),
            ty if ty == b.ty => Some(ty),
            _ => [a.ty, b.ty, Scalar::I16, Scalar::I32, Scalar::I64]
                .into_iter()
                .filter(|&ty| holds(ty, &a) && holds(ty, &b))
                .min_by_key(|ty| ty.bits()),
        };
        match common {
            Some(ty) => self.compare(op, fold::cast(a, ty), fold::cast(b, ty), span),
            None if a.ty == Scalar::U64 => self.signed_with_u64(op.swapped(), b, a, span),
            None => self.signed_with_u64(op, a, b, span),
        }
    }

    /// No type holds both, so a negative `signed` decides alone. Both sides are evaluated anyway.
    fn signed_with_u64(&mut self, op: CmpOp, signed: Expr, unsigned: Expr, span: Span) -> Expr {
        let signed = if self.frame.exact { signed } else { self.steady("signed", signed) };
        let (sign_test, combine) = match op {
            CmpOp::Lt | CmpOp::Le | CmpOp::Ne => (CmpOp::Lt, BinOp::Or),
            CmpOp::Gt | CmpOp::Ge | CmpOp::Eq => (CmpOp::Ge, BinOp::And),
        };
        if self.frame.exact {
            signed.walk(&mut |_| self.operations += 1);
        }
        let zero = Expr::constant(Value::zero(signed.ty)).at(span);
        let sign = self.compare(sign_test, signed.clone(), zero, span);
        let magnitude = self.compare(op, fold::cast(signed, Scalar::U64), unsigned, span);
        self.binary(combine, sign, magnitude, span)
    }

    fn builtin(&mut self, builtin: Builtin, args: &[ExprId], span: Span) -> Result<Expr> {
        self.spend(span)?;
        match builtin {
            Builtin::Fast(fast) => {
                let outer = replace(&mut self.frame.fast, fast);
                self.expr(args[0]).inspect(|_| self.frame.fast = outer)
            }
            Builtin::Exact => self.exact(args[0], span),
            Builtin::Relation(relation) => {
                let (a, b) = (self.view(args[0])?, self.view(args[1])?);
                let is_param = |place: &Place| self.kernel.arrays[place.array].is_param();
                if relation == Relation::Offset && !(is_param(&a.place) && is_param(&b.place)) {
                    let message =
                        "`bytes_between` takes parameters, as no other array has a fixed place";
                    return error(span, message);
                }
                Ok(Expr::relation(relation, a.place, b.place).at(span))
            }
            _ => {
                let args = args.iter().map(|&arg| self.expr(arg)).collect::<Result<_>>()?;
                self.apply(builtin, args, span)
            }
        }
    }

    /// A built-in function whose arguments are all evaluated in the ordinary way.
    fn apply(&mut self, builtin: Builtin, args: Vec<Expr>, span: Span) -> Result<Expr> {
        let ty = args[0].ty;
        if let Builtin::Math(function) = builtin {
            return self.math_call(function, args, span);
        }
        let mut args = args.into_iter();
        let mut next = || args.next().expect("the checker counted the arguments");
        let (kind, ty) = match builtin {
            Builtin::Binary(op) => return Ok(self.binary(op, next(), next(), span)),
            Builtin::Clamp => {
                let raised = self.binary(BinOp::Max, next(), next(), span);
                return Ok(self.binary(BinOp::Min, raised, next(), span));
            }
            Builtin::Unary(op) => (ExprKind::Unary(op, Box::new(next())), ty),
            Builtin::Fma => (ExprKind::Fma(Box::new([next(), next(), next()])), ty),
            Builtin::ToBits => return Ok(self.bits(next()).at(span)),
            Builtin::FromBits => {
                let float = if ty == Scalar::U32 { Scalar::F32 } else { Scalar::F64 };
                (ExprKind::Bitcast(Box::new(next())), float)
            }
            _ => unreachable!("{builtin:?} evaluates its own arguments"),
        };
        Ok(self.fold(Expr::new(kind, ty, span)))
    }

    /// The bits of a float, or any other value as it is.
    pub(super) fn bits(&self, value: Expr) -> Expr {
        let (ty, span) = (value.ty, value.span);
        if !ty.is_float() {
            return value;
        }
        self.fold(Expr::new(ExprKind::Bitcast(Box::new(value)), ty.unsigned(), span))
    }

    fn exact(&mut self, condition: ExprId, span: Span) -> Result<Expr> {
        let outer = replace(&mut self.frame.exact, true);
        let (statements, condition) = self.nested(0, span, |this| this.expr(condition))?;
        self.frame.exact = outer;
        if !statements.is_empty() {
            return error(span, "the condition of `exact` must stay one expression after inlining");
        }
        Ok(Expr::exact(condition).at(span))
    }
}
