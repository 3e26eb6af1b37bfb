//! Calls, all of which are inlined.

use std::mem::replace;

use stripmine_ir::loops::{self, Expr, ExprKind, StmtKind, walk_stmts_mut};
use stripmine_ir::{BinOp, CmpOp, Span};

use super::objects::{Object, Value};
use super::pointers::Pointer;
use super::{Exit, Frame, Translator};
use crate::c::tidy::Role;
use crate::c::tree::{self, FunctionId, Intrinsic};
use crate::c::types::Type;
use crate::c::{Result, build};
use crate::math::MathFunction;

/// An argument of at most this many nodes is repeated wherever a formula uses it.
const LARGEST_TO_REPEAT: usize = 8;

/// The beginnings of the names in `library.c` of the functions that give the very bits of the C library,
/// and leave `errno` alone.
const EXACT_FUNCTIONS: [&str; 11] = [
    "assume_aligned",
    "bswap",
    "expect",
    "isfinite",
    "isinf",
    "isnan",
    "llrint",
    "llround",
    "lrint",
    "lround",
    "round",
];

impl Translator<'_> {
    pub(super) fn call(
        &mut self,
        id: FunctionId,
        args: &[tree::Expr],
        span: Span,
    ) -> Result<Value> {
        let callee = &self.unit.functions[id];
        if self.callers.contains(&id) {
            return self.refuse(span, format!("`{}` is recursive", callee.name));
        }
        self.check_inlinable(callee, span)?;
        let site = self.frame.site.or((!callee.is_own).then_some(span));
        let is_at_hand = callee.span.start as usize > self.settings.own_bytes;
        let mut frame = Frame { site, is_at_hand, ..Frame::default() };
        for (&param, arg) in callee.params.iter().zip(args) {
            let (variable, value) = (&self.unit.variables[param], self.full_value(arg)?);
            let is_small = match &value {
                Value::Scalar(value) => build::size(value) <= LARGEST_TO_REPEAT,
                Value::Pointer(Pointer::Element(cursor)) => {
                    cursor.positions().all(|at| build::size(at) <= LARGEST_TO_REPEAT)
                }
                _ => true,
            };
            let object = match value {
                _ if callee.formula.is_some() && is_small && !variable.is_modified => {
                    Object::Known(Box::new(value))
                }
                Value::Pointer(Pointer::Null) if !variable.is_modified => {
                    Object::Known(Box::new(value))
                }
                _ => {
                    let home = if site.is_some() && !is_at_hand { span } else { variable.span };
                    let object = self.new_object(&variable.name, &variable.ty, Role::Copy, home)?;
                    self.store(&object, &variable.ty, value, arg.span)?;
                    object
                }
            };
            frame.variables.insert(param, object);
        }

        let caller = replace(&mut self.frame, frame);
        self.callers.push(id);
        self.statements(&callee.prologue)?;
        let result = match &callee.formula {
            Some(formula) => self.value(formula)?,
            None => self.inline(callee, span)?,
        };
        self.callers.pop();
        self.frame = caller;
        Ok(result)
    }

    /// Inside a program, a call must do just what it would have done there.
    fn check_inlinable(&mut self, callee: &tree::Function, span: Span) -> Result<()> {
        let name = &callee.name;
        let plain = name.trim_start_matches("__builtin_");
        if callee.span == Span::default() {
            let is_exact = EXACT_FUNCTIONS.iter().any(|exact| plain.starts_with(exact));
            return if is_exact { Ok(()) } else { self.check_approximate(name, span) };
        }
        let Some(dialect) = self.settings.dialect else { return Ok(()) };
        let obstacle = match () {
            _ if self.unit.unusual.contains(name) => "has an attribute that changes its meaning",
            _ if callee.has_threads => "has a directive of OpenMP",
            _ if dialect.interposes && !callee.is_static => "another library may replace",
            _ => return Ok(()),
        };
        self.refuse(span, format!("it calls `{name}`, which {obstacle}"))
    }

    fn check_approximate(&mut self, function: &str, span: Span) -> Result<()> {
        self.is_approximate = true;
        match self.settings.dialect.is_some() && !self.settings.fast_math {
            true => self.refuse(span, format!("only `-ffast-math` lets it use our `{function}`")),
            false => Ok(()),
        }
    }

    fn inline(&mut self, callee: &tree::Function, span: Span) -> Result<Value> {
        let (label, ty) = (self.kernel.new_label(), &callee.result);
        let result = (*ty != Type::Void)
            .then(|| self.new_object(&callee.name, ty, Role::Copy, span))
            .transpose()?;
        self.frame.exit = Exit::Inlined(label, result.clone());
        let (body, ()) = self.nested(false, span, |this| this.statements(&callee.body))?;
        self.emit(StmtKind::Block(label, body), span);
        result.map_or(Ok(Value::Void), |result| self.load(&result, ty, span))
    }

    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        args: &[tree::Expr],
        span: Span,
    ) -> Result<Value> {
        let mut values =
            args.iter().map(|arg| self.value(arg)).collect::<Result<Vec<_>>>()?.into_iter();
        let mut next = || values.next().expect("the tree has all the arguments");
        let mut number = || next().into_scalar();
        Ok(Value::Scalar(match intrinsic {
            Intrinsic::Fma => {
                let parts = Box::new([number(), number(), number()]);
                let ty = parts[0].ty;
                Expr::new(ExprKind::Fma(parts), ty, self.span(span))
            }
            Intrinsic::Extremum(op) => self.extremum(op, number(), number()).at(self.span(span)),
            Intrinsic::Math(function) => {
                let args = (0..args.len()).map(|_| number()).collect();
                self.math(function, args, self.span(span))?
            }
            Intrinsic::Memcpy | Intrinsic::Memset => {
                let (to, from, bytes) = (next().into_pointer(), next(), next().into_scalar());
                return self.transfer(to, from, bytes, span).map(|()| Value::Void);
            }
        }))
    }

    /// `min` and `max` give their first operand if either is NaN, so that one must not be. The
    /// simpler operand goes first, as it is more likely to be known to be a number.
    fn extremum(&mut self, op: BinOp, a: Expr, b: Expr) -> Expr {
        let rank = |it: &Expr| (it.as_const().is_none(), it.as_var().is_none());
        let (a, b) = if rank(&b) < rank(&a) { (b, a) } else { (a, b) };
        if a.as_const().is_some_and(|known| !known.is_nan()) {
            return Expr::binary(op, a, b);
        }
        let [a, b] = [a, b].map(|it| {
            if build::size(&it) > LARGEST_TO_REPEAT {
                self.hold("value", it, Role::Copy)
            } else {
                it
            }
        });
        let is_nan = build::compare(CmpOp::Ne, a.clone(), a.clone());
        build::select(is_nan, b.clone(), Expr::binary(op, a, b))
    }

    fn math(&mut self, function: MathFunction, args: Vec<Expr>, span: Span) -> Result<Expr> {
        let ty = args[0].ty;
        // Compilers do this too, and a square is exact where `pow` is only close.
        if function.name() == "pow" && args[1] == build::number(ty, 2) {
            let base = self.hold("base", args[0].clone(), Role::Copy);
            return Ok(Expr::binary(BinOp::Mul, base.clone(), base).at(span));
        }
        self.check_approximate(function.name(), span)?;
        if self.settings.for_printing {
            return Ok(function.printed_call(&mut self.kernel, args, span));
        }
        let (mut body, result) = crate::lower::inline_math(&mut self.kernel, function, args, span);
        walk_stmts_mut(&mut body, &mut |stmt: &mut loops::Stmt| {
            if let StmtKind::Let(var, value) = &mut stmt.kind {
                self.roles.insert(*var, Role::Library);
                stmt.kind = StmtKind::Assign(*var, replace(value, Expr::int(0)));
            }
        });
        self.operations += body.len() * 8;
        self.block.extend(body);
        Ok(result)
    }
}
