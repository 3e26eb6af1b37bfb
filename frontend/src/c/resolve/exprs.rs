//! Expressions, and the conversions between their types.

use lang_c::ast::{self, Expression};
use lang_c::span::Node;
use stripmine_ir::{BinOp, Scalar, Span, Value};

use super::{Meaning, Resolver, literals};
use crate::c::tree::{Expr, ExprKind, Stmt, StmtKind, VariableId};
use crate::c::types::{self, Extent, Type};
use crate::c::{Refusal, Result};

impl Resolver<'_> {
    /// A whole expression as a `ty`. What is refused in it goes no further than this.
    pub fn converted(&mut self, syntax: &Node<Expression>, ty: &Type) -> Expr {
        let value = self.value(syntax).and_then(|value| self.convert(value, ty));
        value.unwrap_or_else(|refusal| self.refused(syntax.span, refusal, ty.clone()))
    }

    /// An operand, in which an array stands for a pointer to its first element.
    pub fn value(&mut self, syntax: &Node<Expression>) -> Result<Expr> {
        let expr = self.expression(syntax)?;
        if expr.ty.is_array() {
            self.mark_address_taken(&expr);
        }
        Ok(self.decayed(expr))
    }

    pub fn decayed(&self, expr: Expr) -> Expr {
        let Type::Array(element, _) = &expr.ty else { return expr };
        let (ty, span) = (Type::Pointer(element.clone()), expr.span);
        Expr { kind: ExprKind::Decay(Box::new(expr)), ty, span }
    }

    /// Notes that the variable of which `object` is a part may change.
    pub fn mark_modified(&mut self, object: &Expr) {
        if let Some(id) = variable_of(object) {
            self.unit.variables[id].is_modified = true;
        }
    }

    pub fn mark_address_taken(&mut self, object: &Expr) {
        self.mark_modified(object);
        if let Some(id) = variable_of(object) {
            self.unit.variables[id].is_address_taken = true;
        }
    }

    pub fn expression(&mut self, syntax: &Node<Expression>) -> Result<Expr> {
        let span = self.span(syntax);
        let unsupported = |what: &str| Refusal::new(span, format!("it uses {what}"));
        let expr = match &syntax.node {
            Expression::Identifier(name) => self.name(&name.node.name, span)?,
            Expression::Constant(literal) => {
                if let ast::Constant::Character(text) = &literal.node {
                    literals::check_decoded(text, span)?;
                }
                let value = literals::constant(&literal.node, self.unit.data_model);
                Expr::constant(
                    value.ok_or_else(|| unsupported("a literal of an unusual type"))?,
                    span,
                )
            }
            Expression::StringLiteral(text) => self.string(text)?,
            Expression::Member(access) => self.member(&access.node, span)?,
            Expression::Call(call) => self.call(call, span)?,
            Expression::CompoundLiteral(literal) => self.compound_literal(literal)?,
            Expression::SizeOfTy(operand) => {
                let ty = self.type_name(&operand.node.0).ty;
                self.size_of(&ty, span)?
            }
            Expression::SizeOfVal(operand) => {
                let ty = self.expression(&operand.node.0)?.ty;
                self.size_of(&ty, span)?
            }
            Expression::UnaryOperator(operation) => self.unary(&operation.node, span)?,
            Expression::BinaryOperator(operation) => self.binary(&operation.node, span)?,
            Expression::Cast(cast) => self.cast(&cast.node, span)?,
            Expression::Conditional(choice) => self.conditional(&choice.node, span)?,
            Expression::Comma(operands) => {
                let (last, earlier) =
                    operands.split_last().ok_or_else(|| unsupported("nothing"))?;
                let earlier = earlier.iter().map(|operand| self.effect(operand)).collect();
                sequence(earlier, self.value(last)?, span)
            }
            Expression::Statement(block) => self.statement_expression(block, span)?,
            Expression::AlignOf(_) => return Err(unsupported("`_Alignof`")),
            Expression::GenericSelection(_) => return Err(unsupported("`_Generic`")),
            Expression::OffsetOf(_) => return Err(unsupported("`offsetof`")),
            Expression::VaArg(_) => return Err(unsupported("variable arguments")),
        };
        match &expr.ty {
            Type::Foreign(what) => Err(unsupported(what)),
            Type::Function(_) => Err(unsupported("a pointer to a function")),
            _ => Ok(expr),
        }
    }

    /// An expression whose value is not used.
    pub fn effect(&mut self, syntax: &Node<Expression>) -> Stmt {
        let expr = self.converted(syntax, &Type::Void);
        Stmt { span: expr.span, kind: StmtKind::Expr(expr) }
    }

    fn name(&mut self, name: &str, span: Span) -> Result<Expr> {
        match self.lookup(name) {
            Some(Meaning::Variable(id)) => Ok(self.read(*id, span)),
            Some(Meaning::Enumerator(value)) => Ok(Expr::constant(*value, span)),
            Some(Meaning::Function(_)) => {
                Err(Refusal::new(span, "it uses a pointer to a function"))
            }
            _ => Err(Refusal::new(
                span,
                format!("it uses `{name}`, which this file does not define"),
            )),
        }
    }

    fn member(&mut self, access: &ast::MemberExpression, span: Span) -> Result<Expr> {
        let whole = match access.operator.node {
            ast::MemberOperator::Direct => self.expression(&access.expression)?,
            ast::MemberOperator::Indirect => {
                let pointer = self.value(&access.expression)?;
                self.deref(pointer, span)?
            }
        };
        let name = &access.identifier.node.name;
        let members = match &whole.ty {
            Type::Struct(id) => &self.unit.structs[*id].members[..],
            other => return Err(self.unusable(other, span)),
        };
        let missing = || match members.iter().find(|(member, _)| member.is_empty()) {
            Some((_, anonymous)) => self.unusable(anonymous, span),
            None => Refusal::new(span, format!("it uses the unknown member `{name}`")),
        };
        let index = members.iter().position(|(member, _)| member == name).ok_or_else(missing)?;
        let ty = members[index].1.clone();
        Ok(Expr { kind: ExprKind::Member(Box::new(whole), index), ty, span })
    }

    pub fn deref(&self, pointer: Expr, span: Span) -> Result<Expr> {
        let ty = pointer.ty.pointee().ok_or_else(|| self.unusable(&pointer.ty, span))?.clone();
        Ok(Expr { kind: ExprKind::Deref(Box::new(pointer)), ty, span })
    }

    fn size_of(&self, ty: &Type, span: Span) -> Result<Expr> {
        let (extents, inner) = ty.dimensions();
        let unknown =
            || Refusal::new(span, format!("it needs the size of {}", self.unit.describe(ty)));
        let bytes = match inner {
            Type::Pointer(_) => 8,
            _ => self.unit.element(inner).ok_or_else(unknown)?.size(),
        };
        extents.into_iter().try_fold(Expr::constant(bytes, span), |size, extent| {
            let count = match extent {
                Extent::Const(count) => Expr::constant(count, span),
                Extent::Variable(id) => self.convert(self.read(id, span), &Type::SIZE)?,
                Extent::Unknown => return Err(unknown()),
            };
            let kind = ExprKind::Binary(BinOp::Mul, Box::new([count, size]));
            Ok(Expr { kind, ty: Type::SIZE, span })
        })
    }

    fn cast(&mut self, cast: &ast::CastExpression, span: Span) -> Result<Expr> {
        let ty = self.type_name(&cast.type_name).ty;
        let extents = std::mem::take(&mut self.extents);
        if let (Type::Scalar(Scalar::F64), Expression::Constant(literal)) =
            (&ty, &cast.expression.node)
            && let Some(value) = literals::narrowed_long_double(&literal.node)
        {
            return Ok(Expr::constant(value, span));
        }
        let operand = self.value(&cast.expression)?;
        let mut result = Expr { span, ..self.convert(operand, &ty)? };
        if let ExprKind::Convert { explicit, .. } = &mut result.kind {
            *explicit |= ty.pointee().is_some();
        }
        Ok(if extents.is_empty() { result } else { sequence(extents, result, span) })
    }

    fn conditional(&mut self, choice: &ast::ConditionalExpression, span: Span) -> Result<Expr> {
        let condition = self.truth(&choice.condition)?;
        let (a, b) = (self.value(&choice.then_expression)?, self.value(&choice.else_expression)?);
        let ty = match (&a.ty, &b.ty) {
            (&Type::Scalar(a), &Type::Scalar(b)) => Type::Scalar(types::common(a, b)),
            (Type::Void, _) | (_, Type::Void) => Type::Void,
            _ if self.is_null(&a) => b.ty.clone(),
            _ => a.ty.clone(),
        };
        let parts = [condition, self.convert(a, &ty)?, self.convert(b, &ty)?];
        Ok(Expr { kind: ExprKind::Conditional(Box::new(parts)), ty, span })
    }

    pub fn truth(&mut self, syntax: &Node<Expression>) -> Result<Expr> {
        let value = self.value(syntax)?;
        self.convert(value, &Type::BOOL)
    }

    pub fn convert(&self, expr: Expr, to: &Type) -> Result<Expr> {
        let kind = match (&expr.ty, to) {
            _ if expr.ty == *to => return Ok(expr),
            (_, Type::Pointer(_)) if self.is_null(&expr) => ExprKind::Null,
            (_, Type::Void)
            | (Type::Scalar(_), Type::Scalar(_))
            | (Type::Pointer(_), Type::Pointer(_) | &Type::BOOL) => {
                let span = expr.span;
                let kind = ExprKind::Convert { operand: Box::new(expr), explicit: false };
                return Ok(Expr { kind, ty: to.clone(), span });
            }
            (_, Type::Foreign(_)) => return Err(self.unusable(to, expr.span)),
            (from, _) => {
                let (from, to) = (self.unit.describe(from), self.unit.describe(to));
                return Err(Refusal::new(expr.span, format!("it converts {from} to {to}")));
            }
        };
        Ok(Expr { kind, ty: to.clone(), span: expr.span })
    }

    fn is_null(&self, expr: &Expr) -> bool {
        let is_zero = |value: Value| value.ty().is_integer() && value.bits() == 0;
        matches!(expr.kind, ExprKind::Null) || expr.evaluate(self.unit).is_some_and(is_zero)
    }

    pub fn unusable(&self, ty: &Type, span: Span) -> Refusal {
        let place = if matches!(ty, Type::Foreign(_)) { "" } else { " where that has no meaning" };
        Refusal::new(span, format!("it uses {}{place}", self.unit.describe(ty)))
    }
}

/// The variable of which `object` is a part.
fn variable_of(object: &Expr) -> Option<VariableId> {
    match &object.kind {
        ExprKind::Variable(id) => Some(*id),
        ExprKind::Member(whole, _) => variable_of(whole),
        ExprKind::Deref(pointer) => {
            let base =
                if let ExprKind::Offset(_, pair) = &pointer.kind { &pair[0] } else { pointer };
            if let ExprKind::Decay(array) = &base.kind { variable_of(array) } else { None }
        }
        _ => None,
    }
}

pub fn sequence(earlier: Vec<Stmt>, last: Expr, span: Span) -> Expr {
    Expr { ty: last.ty.clone(), kind: ExprKind::Sequence(earlier, Box::new(last)), span }
}
