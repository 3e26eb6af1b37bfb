//! The operators, and the conversions that they apply to their operands.

use lang_c::ast::{self, BinaryOperator as Binary, UnaryOperator as Unary};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, UnOp};

use super::Resolver;
use crate::c::Result;
use crate::c::tree::{Expr, ExprKind};
use crate::c::types::{self, Type};

enum Operator {
    Arithmetic(BinOp),
    Comparison(CmpOp),
    Assignment(Option<BinOp>),
    /// With the value of the left side that settles it.
    Logical(bool),
    Index,
}

fn classify(operator: &Binary) -> Operator {
    use Operator::*;
    match operator {
        Binary::Index => Index,
        Binary::Multiply => Arithmetic(BinOp::Mul),
        Binary::Divide => Arithmetic(BinOp::Div),
        Binary::Modulo => Arithmetic(BinOp::Rem),
        Binary::Plus => Arithmetic(BinOp::Add),
        Binary::Minus => Arithmetic(BinOp::Sub),
        Binary::ShiftLeft => Arithmetic(BinOp::Shl),
        Binary::ShiftRight => Arithmetic(BinOp::Shr),
        Binary::BitwiseAnd => Arithmetic(BinOp::And),
        Binary::BitwiseXor => Arithmetic(BinOp::Xor),
        Binary::BitwiseOr => Arithmetic(BinOp::Or),
        Binary::Less => Comparison(CmpOp::Lt),
        Binary::Greater => Comparison(CmpOp::Gt),
        Binary::LessOrEqual => Comparison(CmpOp::Le),
        Binary::GreaterOrEqual => Comparison(CmpOp::Ge),
        Binary::Equals => Comparison(CmpOp::Eq),
        Binary::NotEquals => Comparison(CmpOp::Ne),
        Binary::LogicalAnd => Logical(false),
        Binary::LogicalOr => Logical(true),
        Binary::Assign => Assignment(None),
        Binary::AssignMultiply => Assignment(Some(BinOp::Mul)),
        Binary::AssignDivide => Assignment(Some(BinOp::Div)),
        Binary::AssignModulo => Assignment(Some(BinOp::Rem)),
        Binary::AssignPlus => Assignment(Some(BinOp::Add)),
        Binary::AssignMinus => Assignment(Some(BinOp::Sub)),
        Binary::AssignShiftLeft => Assignment(Some(BinOp::Shl)),
        Binary::AssignShiftRight => Assignment(Some(BinOp::Shr)),
        Binary::AssignBitwiseAnd => Assignment(Some(BinOp::And)),
        Binary::AssignBitwiseXor => Assignment(Some(BinOp::Xor)),
        Binary::AssignBitwiseOr => Assignment(Some(BinOp::Or)),
    }
}

impl Resolver<'_> {
    pub fn unary(&mut self, syntax: &ast::UnaryOperatorExpression, span: Span) -> Result<Expr> {
        let (op, postfix) = match syntax.operator.node {
            Unary::PostIncrement => (BinOp::Add, true),
            Unary::PostDecrement => (BinOp::Sub, true),
            Unary::PreIncrement => (BinOp::Add, false),
            Unary::PreDecrement => (BinOp::Sub, false),
            Unary::Address => {
                let object = self.expression(&syntax.operand)?;
                return self.address_of(object, span);
            }
            Unary::Indirection => {
                let pointer = self.expression(&syntax.operand)?;
                return self.deref(self.decayed(pointer), span);
            }
            Unary::Negate => {
                let kind = ExprKind::Unary(UnOp::Not, Box::new(self.truth(&syntax.operand)?));
                return self.as_int(kind, span);
            }
            Unary::Plus | Unary::Minus | Unary::Complement => {
                let operand = self.value(&syntax.operand)?;
                let operand = self.promote(operand)?;
                return match syntax.operator.node {
                    Unary::Plus => Ok(operand),
                    Unary::Minus => self.apply(UnOp::Neg, operand, span),
                    _ => self.apply(UnOp::Not, operand, span),
                };
            }
        };
        let target = Box::new(self.expression(&syntax.operand)?);
        self.mark_modified(&target);
        Ok(Expr { ty: target.ty.clone(), kind: ExprKind::Step { target, op, postfix }, span })
    }

    pub fn apply(&self, op: UnOp, operand: Expr, span: Span) -> Result<Expr> {
        if !operand.ty.as_scalar().is_some_and(|scalar| op.accepts(scalar)) {
            return Err(self.unusable(&operand.ty, span));
        }
        Ok(Expr { ty: operand.ty.clone(), kind: ExprKind::Unary(op, Box::new(operand)), span })
    }

    fn address_of(&mut self, object: Expr, span: Span) -> Result<Expr> {
        self.mark_address_taken(&object);
        let ty = object.ty.clone().pointer();
        // `&a[0][0]` is how C spells a pointer to all the elements of `a`, not to its first row.
        let (mut whole, mut levels) = (None, 0);
        let mut part = &object;
        while let ExprKind::Deref(address) = &part.kind
            && let ExprKind::Offset(_, pair) = &address.kind
            && pair[1].evaluate(self.unit).is_some_and(|index| index.bits() == 0)
        {
            (whole, levels) = (Some(&pair[0]), levels + 1);
            let ExprKind::Decay(array) = &pair[0].kind else { break };
            part = array;
        }
        let kind = match whole.filter(|_| levels > 1) {
            Some(whole) => ExprKind::Convert { operand: Box::new(whole.clone()), explicit: true },
            None => ExprKind::AddressOf(Box::new(object)),
        };
        Ok(Expr { kind, ty, span })
    }

    pub fn binary(&mut self, syntax: &ast::BinaryOperatorExpression, span: Span) -> Result<Expr> {
        let (left, right) = (&*syntax.lhs, &*syntax.rhs);
        match classify(&syntax.operator.node) {
            Operator::Index => {
                let (array, index) = (self.expression(left)?, self.value(right)?);
                let address = self.arithmetic(BinOp::Add, self.decayed(array), index, span)?;
                self.deref(address, span)
            }
            Operator::Arithmetic(op) => {
                let (a, b) = (self.value(left)?, self.value(right)?);
                self.arithmetic(op, a, b, span)
            }
            Operator::Comparison(op) => {
                let (a, b) = (self.value(left)?, self.value(right)?);
                let ty = match (&a.ty, &b.ty) {
                    (&Type::Scalar(a), &Type::Scalar(b)) => Type::Scalar(types::common(a, b)),
                    (ty @ Type::Pointer(_), _) | (_, ty @ Type::Pointer(_)) => ty.clone(),
                    (other, _) => return Err(self.unusable(other, span)),
                };
                let pair = [self.convert(a, &ty)?, self.convert(b, &ty)?];
                self.as_int(ExprKind::Compare(op, Box::new(pair)), span)
            }
            Operator::Logical(settles) => {
                let (a, b, settled) =
                    (self.truth(left)?, self.truth(right)?, Expr::constant(settles, span));
                let parts = if settles { [a, settled, b] } else { [a, b, settled] };
                self.as_int(ExprKind::Conditional(Box::new(parts)), span)
            }
            Operator::Assignment(op) => {
                let (target, mut value) = (self.expression(left)?, self.value(right)?);
                self.mark_modified(&target);
                let ty = target.ty.clone();
                if let Some(op) = op {
                    let current =
                        Expr { kind: ExprKind::Current, ty: ty.clone(), span: target.span };
                    value = self.arithmetic(op, current, value, span)?;
                }
                let pair = [target, self.convert(value, &ty)?];
                Ok(Expr { kind: ExprKind::Assign(Box::new(pair)), ty, span })
            }
        }
    }

    pub fn arithmetic(&self, op: BinOp, a: Expr, b: Expr, span: Span) -> Result<Expr> {
        let is_integer = |scalar: &Scalar| !scalar.is_float();
        let (kind, ty) = match (op, a.ty.clone(), &b.ty) {
            (_, Type::Scalar(left), &Type::Scalar(right)) => {
                let scalar =
                    if op.is_shift() { types::promoted(left) } else { types::common(left, right) };
                let ty = Type::Scalar(scalar);
                if !op.accepts(scalar) {
                    return Err(self.unusable(&ty, span));
                }
                (ExprKind::Binary(op, Box::new([self.convert(a, &ty)?, self.convert(b, &ty)?])), ty)
            }
            (BinOp::Add | BinOp::Sub, ty @ Type::Pointer(_), Type::Scalar(n)) if is_integer(n) => {
                (ExprKind::Offset(op, Box::new([a, self.convert(b, &Type::PTRDIFF)?])), ty)
            }
            (BinOp::Add, Type::Scalar(_), Type::Pointer(_)) => {
                return self.arithmetic(op, b, a, span);
            }
            (BinOp::Sub, Type::Pointer(_), Type::Pointer(_)) => {
                (ExprKind::Distance(Box::new([a, b])), Type::PTRDIFF)
            }
            (_, Type::Scalar(_), other) => return Err(self.unusable(other, span)),
            (_, other, _) => return Err(self.unusable(&other, span)),
        };
        Ok(Expr { kind, ty, span })
    }

    pub fn promote(&self, operand: Expr) -> Result<Expr> {
        let scalar =
            operand.ty.as_scalar().ok_or_else(|| self.unusable(&operand.ty, operand.span))?;
        self.convert(operand, &Type::Scalar(types::promoted(scalar)))
    }

    /// In C a condition is an `int`.
    fn as_int(&self, condition: ExprKind, span: Span) -> Result<Expr> {
        self.convert(Expr { kind: condition, ty: Type::BOOL, span }, &Type::INT)
    }
}
