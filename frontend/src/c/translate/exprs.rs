//! Expressions.
//!
//! C leaves the order of operands open, and forbids one to change what another reads. So an operand
//! may stay an expression while its neighbours emit statements. Only at a sequence point must a
//! value be held in a variable.

use stripmine_ir::loops::{self, Expr, MAX_EXPR_DEPTH, StmtKind};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, UnOp};

use super::Translator;
use super::objects::{Object, Value};
use super::pointers::Pointer;
use crate::c::nests::Departure;
use crate::c::tidy::Role;
use crate::c::tree::{self, ExprKind};
use crate::c::types::{self, Type};
use crate::c::{Result, build};

/// Leaves room for what tidying substitutes.
const DEEPEST: usize = MAX_EXPR_DEPTH / 2;

impl Translator<'_> {
    /// Runs `evaluate`, and then the increments that it has deferred.
    pub(super) fn full(&mut self, evaluate: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let earlier = self.deferred.len();
        evaluate(self)?;
        let increments = self.increments(earlier);
        self.block.extend(increments);
        Ok(())
    }

    /// Takes the increments that were deferred after the first `earlier`.
    pub(super) fn increments(&mut self, earlier: usize) -> loops::Block {
        let increment = |(var, amount, span)| {
            let value = build::stepped(self.kernel.read(var).at(span), amount);
            loops::Stmt::new(StmtKind::Assign(var, value), span)
        };
        self.deferred.split_off(earlier).into_iter().map(increment).collect()
    }

    /// The value of an expression that a sequence point follows.
    pub(super) fn full_value(&mut self, expr: &tree::Expr) -> Result<Value> {
        let earlier = self.deferred.len();
        let mut value = self.value(expr)?;
        if self.deferred.len() > earlier {
            value = self.held(value);
            let increments = self.increments(earlier);
            self.block.extend(increments);
        }
        Ok(value)
    }

    pub(super) fn full_scalar(&mut self, expr: &tree::Expr) -> Result<Expr> {
        self.full_value(expr).map(Value::into_scalar)
    }

    pub(super) fn scalar(&mut self, expr: &tree::Expr) -> Result<Expr> {
        self.value(expr).map(Value::into_scalar)
    }

    pub(super) fn pointer(&mut self, expr: &tree::Expr) -> Result<Pointer> {
        self.value(expr).map(Value::into_pointer)
    }

    /// A pointer in a use that C leaves undefined for a null one.
    fn valid_pointer(&mut self, expr: &tree::Expr) -> Result<Pointer> {
        let doubts = self.nulls.doubtful.len();
        let pointer = self.pointer(expr)?;
        if matches!(expr.kind, ExprKind::Variable(_)) {
            self.nulls.doubtful.truncate(doubts);
        }
        Ok(pointer)
    }

    /// Evaluates an expression whose value is not used.
    pub(super) fn effect(&mut self, expr: &tree::Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Convert { operand, .. } => self.step(expr.span, |this| this.effect(operand)),
            ExprKind::Assign(pair) => self.assign(pair, expr.span, false).map(drop),
            ExprKind::Step { target, op, .. } => {
                self.increment(target, *op, None, expr.span).map(drop)
            }
            ExprKind::Sequence(stmts, last) => {
                self.statements(stmts)?;
                self.step(expr.span, |this| this.effect(last))
            }
            // As in `(void)unused`, where the variable may be of any type.
            ExprKind::Variable(_) => Ok(()),
            _ => self.value(expr).map(drop),
        }
    }

    pub(super) fn value(&mut self, expr: &tree::Expr) -> Result<Value> {
        Ok(match self.step(expr.span, |this| this.operation(expr))? {
            Value::Scalar(value) if build::depth(&value) > DEEPEST => {
                Value::Scalar(self.hold("part", value, Role::User))
            }
            Value::Pointer(Pointer::Element(cursor))
                if cursor.positions().any(|at| build::depth(at) > DEEPEST) =>
            {
                Value::Pointer(Pointer::Element(self.pinned_cursor(cursor)))
            }
            value => value,
        })
    }

    fn operation(&mut self, expr: &tree::Expr) -> Result<Value> {
        let span = expr.span;
        let number = match &expr.kind {
            ExprKind::Variable(_) | ExprKind::Deref(_) | ExprKind::Member(..) => {
                let object = self.object(expr)?;
                return self.load(&object, &expr.ty, span);
            }
            ExprKind::Null | ExprKind::AddressOf(_) | ExprKind::Decay(_) | ExprKind::Offset(..) => {
                return self.address(expr).map(Value::Pointer);
            }
            ExprKind::Convert { operand, explicit } => {
                return self.conversion(operand, &expr.ty, *explicit, span);
            }
            ExprKind::Conditional(parts) => return self.conditional(parts, span),
            ExprKind::Assign(pair) => return self.assign(pair, span, true),
            ExprKind::Current => {
                return Ok(self.current.last().expect("an assignment is open").clone());
            }
            ExprKind::Step { target, op, postfix } => {
                return self.increment(target, *op, Some(*postfix), span);
            }
            ExprKind::Sequence(stmts, last) => {
                self.statements(stmts)?;
                return self.value(last);
            }
            ExprKind::Call(callee, args) => return self.call(*callee, args, span),
            ExprKind::Intrinsic(intrinsic, args) => return self.intrinsic(*intrinsic, args, span),
            ExprKind::Refused(refusal, _) => {
                return self.refuse(refusal.span, refusal.reason.clone());
            }
            ExprKind::NoReturn(_) => {
                self.exit(Departure::Unknown, span);
                return Ok(Value::Void);
            }

            ExprKind::Const(value) => Expr::constant(*value),
            ExprKind::Unary(UnOp::Sqrt, a) => self.square_root(a, span)?,
            ExprKind::Unary(op, a) => build::unary(*op, self.scalar(a)?),
            ExprKind::Binary(op, pair) => {
                let (a, b) = (self.scalar(&pair[0])?, self.scalar(&pair[1])?);
                self.arithmetic(*op, a, b)
            }
            ExprKind::Compare(op, pair) => self.comparison(*op, pair, span)?,
            ExprKind::Distance(pair) => {
                let (a, b) = (self.valid_pointer(&pair[0])?, self.valid_pointer(&pair[1])?);
                [&a, &b].into_iter().try_for_each(|it| self.check_not_row(it, span))?;
                self.check_one_array([&b, &a], span)?;
                self.distance(&a, &b, pointee(&pair[0]), span)?
            }
        };
        let is_load = matches!(number.kind, loops::ExprKind::Load(_));
        Ok(Value::Scalar(if is_load { number } else { number.at(self.span(span)) }))
    }

    fn square_root(&mut self, operand: &tree::Expr, span: Span) -> Result<Expr> {
        let mut operand = self.scalar(operand)?;
        if self.settings.dialect.is_some_and(|it| it.sets_errno) {
            operand = self.hold("radicand", operand, Role::Copy);
            let flag = (self.domain_error)
                .unwrap_or_else(|| self.new_result("domain_error", Scalar::Bool, Role::User, span));
            self.domain_error = Some(flag);
            let is_negative = build::compare(CmpOp::Lt, operand.clone(), build::zero(operand.ty));
            let raised = Expr::binary(BinOp::Or, self.kernel.read(flag), is_negative);
            self.emit(StmtKind::Assign(flag, raised), span);
        }
        Ok(build::unary(UnOp::Sqrt, operand))
    }

    /// Nothing in a function of the library is relaxed.
    fn arithmetic(&self, op: BinOp, a: Expr, b: Expr) -> Expr {
        let mut result = build::binary(op, a, b);
        let in_library =
            self.callers.last().is_some_and(|&id| self.unit.functions[id].span == Span::default());
        result.fast = self.settings.fast_math && !in_library && is_relaxable(&result);
        result
    }

    pub(super) fn object(&mut self, expr: &tree::Expr) -> Result<Object> {
        if let Some(row) = self.row(expr)? {
            return Ok(row);
        }
        match &expr.kind {
            ExprKind::Variable(id) => self.variable(*id, expr.span),
            ExprKind::Deref(pointer) => {
                let pointer = self.valid_pointer(pointer)?;
                self.deref(pointer, &expr.ty, expr.span)
            }
            ExprKind::Member(whole, index) => {
                let object = self.step(expr.span, |this| this.object(whole))?;
                self.part(&object, &whole.ty, *index as u64, expr.span)
            }
            _ => Ok(match self.value(expr)? {
                Value::Struct(object) => object,
                other => Object::Known(Box::new(other)),
            }),
        }
    }

    fn address(&mut self, expr: &tree::Expr) -> Result<Pointer> {
        match &expr.kind {
            ExprKind::AddressOf(object) => Ok(match self.object(object)? {
                Object::Memory(cursor) => Pointer::Element(cursor),
                other => Pointer::Object(Box::new(other), object.ty.clone()),
            }),
            ExprKind::Decay(array) => match self.object(array)? {
                Object::Memory(cursor) => Ok(Pointer::Element(cursor.decayed(&array.ty))),
                _ => self.refuse_type(expr.span, &array.ty),
            },
            ExprKind::Offset(op, pair) => {
                let (pointer, mut count) =
                    (self.valid_pointer(&pair[0])?, self.subscript(&pair[1])?);
                if *op == BinOp::Sub {
                    count = build::subtract(Expr::int(0), count);
                }
                self.offset(pointer, pointee(expr), count, expr.span)
            }
            _ => Ok(Pointer::Null),
        }
    }

    /// A signed integer as an `i64`. C leaves it undefined when a sum or a product of `int`s overflows,
    /// so those of a subscript are computed in `i64`, where they are affine. One that is made of loaded
    /// values alone is left narrow, as more of them fit a vector.
    fn subscript(&mut self, expr: &tree::Expr) -> Result<Expr> {
        let is_signed = |expr: &tree::Expr| [Type::INT, Type::PTRDIFF].contains(&expr.ty);
        let wide = match &expr.kind {
            ExprKind::Convert { operand, .. } if expr.ty == Type::PTRDIFF && is_signed(operand) => {
                self.step(expr.span, |this| this.subscript(operand))?
            }
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), pair)
                if has_variable_term(expr) && !self.settings.dialect.is_some_and(|it| it.wraps) =>
            {
                let [a, b] =
                    pair.each_ref().map(|it| self.step(it.span, |this| this.subscript(it)));
                build::binary(*op, a?, b?).at(self.span(expr.span))
            }
            _ => return Ok(build::convert(self.scalar(expr)?, Scalar::I64)),
        };
        Ok(if build::depth(&wide) > DEEPEST { self.hold("part", wide, Role::User) } else { wide })
    }

    fn conversion(
        &mut self,
        operand: &tree::Expr,
        to: &Type,
        explicit: bool,
        span: Span,
    ) -> Result<Value> {
        if *to == Type::Void {
            return self.effect(operand).map(|()| Value::Void);
        }
        Ok(match (self.value(operand)?, to) {
            // C leaves open what becomes of a float that does not fit. Compilers cut a wider integer
            // down, and programs have come to rely on that.
            (Value::Scalar(value), &Type::Scalar(to))
                if self.settings.dialect.is_some() && value.ty.is_float() && to.is_integer() =>
            {
                let wide = if to == Scalar::U32 { Scalar::I64 } else { types::promoted(to) };
                Value::Scalar(build::convert(build::convert(value, wide), to))
            }
            (Value::Scalar(value), &Type::Scalar(to)) => Value::Scalar(build::convert(value, to)),
            (pointer, Type::Pointer(to)) => {
                Value::Pointer(self.recast(pointer.into_pointer(), to, explicit, span)?)
            }
            (pointer, _) => Value::Scalar(build::not(self.is_null(&pointer.into_pointer(), span)?)),
        })
    }

    fn comparison(&mut self, op: CmpOp, pair: &[tree::Expr; 2], span: Span) -> Result<Expr> {
        let [a, b] = match (self.value(&pair[0])?, self.value(&pair[1])?) {
            (Value::Pointer(a), Value::Pointer(b)) if a == Pointer::Null || b == Pointer::Null => {
                [self.is_null(&a, span)?, self.is_null(&b, span)?]
                    .map(|is_null| build::convert(build::not(is_null), Scalar::I32))
            }
            (Value::Pointer(a), Value::Pointer(b)) => {
                [&a, &b].into_iter().try_for_each(|it| self.check_not_row(it, span))?;
                if matches!(op, CmpOp::Eq | CmpOp::Ne) {
                    self.nulls.note_equality(&a, self.span(span));
                }
                let is_descending = matches!(op, CmpOp::Gt | CmpOp::Ge);
                // Outside a loop, `a == b` is more likely to ask whether two arrays are one.
                if !matches!(op, CmpOp::Eq | CmpOp::Ne) || self.open.iter().any(|it| it.repeats) {
                    self.check_one_array(if is_descending { [&b, &a] } else { [&a, &b] }, span)?;
                }
                self.positions(&a, &b, span)?
            }
            (a, b) => [a.into_scalar(), b.into_scalar()],
        };
        Ok(build::compare(op, a, b))
    }

    fn conditional(
        &mut self,
        [condition, then, otherwise]: &[tree::Expr; 3],
        span: Span,
    ) -> Result<Value> {
        let condition = self.full_scalar(condition)?;
        if let Some(known) = condition.as_const() {
            return self.value(if known.is_true() { then } else { otherwise });
        }
        let mut arm = |arm| self.arm(span, |this| this.full_value(arm));
        let (ty, arms) = (&then.ty, [arm(then)?, arm(otherwise)?]);
        if let [(a, Value::Scalar(x)), (b, Value::Scalar(y))] = &arms
            && a.is_empty()
            && b.is_empty()
        {
            return Ok(Value::Scalar(build::select(condition, x.clone(), y.clone())));
        }

        let result = (*ty != Type::Void)
            .then(|| self.new_object("choice", ty, Role::User, span))
            .transpose()?;
        let mut complete = |(mut effects, value): (loops::Block, Value)| -> Result<loops::Block> {
            if let Some(result) = &result {
                effects.extend(self.arm(span, |this| this.store(result, ty, value, span))?.0);
            }
            Ok(effects)
        };
        let [then, otherwise] = arms;
        let (then, otherwise) = (complete(then)?, complete(otherwise)?);
        self.emit(StmtKind::If { condition, then, otherwise }, span);
        match result {
            Some(Object::Pointer(cell)) if self.cells[cell].has_changed_array => {
                self.refuse(span, "it chooses between pointers into two arrays")
            }
            Some(result) => self.load(&result, ty, span),
            None => Ok(Value::Void),
        }
    }

    fn assign(
        &mut self,
        [target, source]: &[tree::Expr; 2],
        span: Span,
        is_used: bool,
    ) -> Result<Value> {
        let object = self.object(target)?;
        let is_compound = is_update(source);
        if is_compound {
            let old = self.load(&object, &target.ty, target.span)?;
            self.current.push(old);
        }
        let earlier = self.deferred.len();
        let mut value = self.value(source)?;
        let changed = match object {
            Object::Pointer(cell) => self.cells[cell].position(),
            _ => object.as_var(),
        };
        if self.deferred[earlier..].iter().any(|&(var, ..)| Some(var) == changed) {
            let reason = "it assigns a variable that it also increments, which C leaves undefined";
            return self.refuse(span, reason);
        }
        self.current.truncate(self.current.len() - usize::from(is_compound));

        if let (ExprKind::Variable(id), Value::Scalar(sum), Some(var)) =
            (&target.kind, &mut value, object.as_var())
            && self.reductions.contains(id)
        {
            relax_updates(sum, var);
        }
        let is_local =
            matches!(target.kind, ExprKind::Variable(id) if !self.unit.variables[id].is_static);
        if is_used && !is_local {
            value = self.held(value);
        }
        let first = self.block.len();
        self.store(&object, &target.ty, value.clone(), target.span)?;
        let span = self.span(span);
        self.block[first..].iter_mut().for_each(|stmt| stmt.span = span);
        if !(is_used && is_local) {
            return Ok(value);
        }
        // A call beside the assignment may change the variable again.
        let assigned = self.load(&object, &target.ty, span)?;
        Ok(self.held(assigned))
    }

    /// `postfix` is `None` if the value is not used.
    fn increment(
        &mut self,
        target: &tree::Expr,
        op: BinOp,
        postfix: Option<bool>,
        span: Span,
    ) -> Result<Value> {
        let (object, ty, sign) =
            (self.object(target)?, &target.ty, if op == BinOp::Add { 1 } else { -1 });
        let old = self.load(&object, ty, target.span)?;
        let step = match (&object, &old) {
            (Object::Scalar(_), Value::Scalar(old)) if old.ty.is_integer() => {
                old.as_var().zip(Some(1))
            }
            (Object::Pointer(_), Value::Pointer(old)) => {
                self.pointer_step(old, pointee(target), span)
            }
            _ => None,
        };
        let old = if step.is_none() && postfix == Some(true) { self.held(old) } else { old };
        let new = match old.clone() {
            Value::Scalar(old) if old.ty == Scalar::Bool => {
                return self.refuse(span, "it increments a `bool`");
            }
            Value::Scalar(old) => Value::Scalar(build::stepped(old, sign)),
            Value::Pointer(old) => {
                Value::Pointer(self.offset(old, pointee(target), Expr::int(sign), span)?)
            }
            _ => return self.refuse_type(span, ty),
        };
        if let Some((var, amount)) = step {
            self.deferred.push((var, sign * amount, self.span(span)));
            return Ok(if postfix == Some(true) { old } else { new });
        }
        let new = if postfix == Some(false) { self.held(new) } else { new };
        self.store(&object, ty, new.clone(), target.span)?;
        Ok(if postfix == Some(true) { old } else { new })
    }
}

/// Whether this is the new value of a compound assignment.
fn is_update(source: &tree::Expr) -> bool {
    match &source.kind {
        ExprKind::Convert { operand, .. } => is_update(operand),
        ExprKind::Binary(_, pair) | ExprKind::Offset(_, pair) => is_update(&pair[0]),
        kind => matches!(kind, ExprKind::Current),
    }
}

/// Whether a sum or a product has an operand that is neither loaded nor a constant.
fn has_variable_term(expr: &tree::Expr) -> bool {
    match &expr.kind {
        ExprKind::Binary(_, pair) => pair.iter().any(has_variable_term),
        ExprKind::Convert { operand, .. } => has_variable_term(operand),
        kind => !matches!(kind, ExprKind::Const(_) | ExprKind::Deref(_)),
    }
}

fn pointee(expr: &tree::Expr) -> &Type {
    expr.ty.pointee().expect("the tree says that this is a pointer")
}

fn is_relaxable(expr: &Expr) -> bool {
    expr.ty.is_float()
        && matches!(expr.kind, loops::ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..))
}

/// Lets the operations between `var` and the top of `expr` be regrouped.
fn relax_updates(expr: &mut Expr, var: loops::VarId) {
    if is_relaxable(expr) && expr.reads_var(var) {
        expr.fast = true;
        expr.for_each_operand_mut(|operand| relax_updates(operand, var));
    }
}
