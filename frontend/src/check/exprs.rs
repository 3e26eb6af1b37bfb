//! Checks scalar expressions.

use std::cmp::Reverse;
use std::mem::take;

use stripmine_ir::{BinOp, Diagnostic, Scalar, Span, UnOp};

use super::infer::{TypeSet, TypeVar, known};
use super::{Checker, Element, Meaning, Ty};
use crate::stack::descend;
use crate::syntax::Literal;
use crate::syntax::ast::{ExprId, ExprKind, Operator};

/// An expression with its type.
pub type Typed = (ExprId, TypeVar);

/// What has to wait until every use in the item has been seen.
#[derive(Default)]
pub struct Pending {
    pub locals: Vec<(Span, TypeVar)>,
    literals: Vec<Typed>,
    /// Two integers may differ in type, so a comparison decides only what nothing else does.
    comparisons: Vec<(Typed, Typed)>,
    /// A call of `to_bits` or `from_bits`, its float, and its integer.
    pub bitcasts: Vec<(ExprId, TypeVar, TypeVar)>,
}

impl Checker<'_, '_> {
    pub(super) fn expr(&mut self, expr: ExprId) -> TypeVar {
        descend(|| {
            let (first, operations) = self.file.left_spine(expr);
            let first = self.primary(first);
            operations.fold(first, |left, operation| self.operation(operation, left))
        })
    }

    pub(super) fn expr_of(&mut self, expr: ExprId, expected: TypeVar) {
        let found = self.expr(expr);
        self.coerce((expr, found), expected);
    }

    /// Checks an expression that `user` needs to be one of the types in `set`.
    pub(super) fn expr_in(&mut self, expr: ExprId, set: TypeSet, user: &str) -> TypeVar {
        let found = self.expr(expr);
        self.require((expr, found), set, user);
        found
    }

    pub(super) fn integer(&mut self, expr: ExprId, user: &str) {
        self.expr_in(expr, TypeSet::INTEGER, user);
    }

    pub(super) fn condition(&mut self, expr: ExprId) {
        self.expr_of(expr, known(Scalar::Bool));
    }

    /// The type of an expression that has an error.
    pub(super) fn any(&mut self) -> TypeVar {
        self.types.fresh(TypeSet::ANY)
    }

    fn primary(&mut self, expr: ExprId) -> TypeVar {
        let message = match &self.file.exprs[expr].kind {
            ExprKind::Literal(literal) => return self.literal(expr, *literal),
            ExprKind::Bool(_) => return known(Scalar::Bool),
            ExprKind::Paren(inner) => return self.expr(*inner),
            ExprKind::Place(name, steps) => {
                let ty = self.place(expr, *name, steps);
                return self.scalar(expr, ty);
            }
            ExprKind::Call(name, args) => return self.value_call(expr, *name, args),
            ExprKind::Unary(op, operand) => {
                let user = if *op == UnOp::Neg { "`-`" } else { "`!`" };
                return self.expr_in(*operand, TypeSet::matching(|ty| op.accepts(ty)), user);
            }
            ExprKind::If(arms, otherwise) => {
                let result = self.any();
                for &(condition, value) in arms {
                    self.condition(condition);
                    self.expr_of(value, result);
                }
                self.expr_of(*otherwise, result);
                return result;
            }
            ExprKind::Tuple(_) => "a tuple can only be returned",
            ExprKind::List(_) | ExprKind::Bytes(_) => "only a `const` array takes a list of values",
            ExprKind::Binary(..) | ExprKind::Cast(..) => unreachable!("it is on the spine"),
        };
        self.error(self.span(expr), message);
        self.any()
    }

    fn literal(&mut self, expr: ExprId, literal: Literal) -> TypeVar {
        let ty =
            self.types.fresh(if literal.is_float() { TypeSet::FLOAT } else { TypeSet::NUMBER });
        if let Some(suffix) = literal.suffix
            && !self.types.narrow(ty, TypeSet::of(suffix))
        {
            self.error(self.span(expr), format!("a float cannot have the suffix `{suffix}`"));
        }
        self.pending.literals.push((expr, ty));
        ty
    }

    /// The type of a place that must be a scalar.
    pub(super) fn scalar(&mut self, expr: ExprId, ty: Ty) -> TypeVar {
        let help = match ty {
            Ty::Scalar(var) => return var,
            Ty::Unknown => return self.any(),
            Ty::Memory(Element::Record(_), 0) => "pick one of its fields",
            Ty::Memory(..) => "pick an element, with one subscript for each dimension",
        };
        let message = format!("expected a scalar, found {}", self.describe(ty));
        self.report(Diagnostic::error(self.span(expr), message).with_help(help));
        self.any()
    }

    fn operation(&mut self, expr: ExprId, left_ty: TypeVar) -> TypeVar {
        self.operations[self.item] += 1;
        match self.file.exprs[expr].kind {
            ExprKind::Cast(operand, ty) => {
                if ty == Scalar::Bool {
                    self.coerce((operand, left_ty), known(ty));
                }
                known(ty)
            }
            ExprKind::Binary(Operator::Arithmetic(op), left, right) => {
                let right = (right, self.expr(right));
                self.arithmetic(op, (left, left_ty), right)
            }
            ExprKind::Binary(Operator::Compare(_), left, right) => {
                let (left, right) = ((left, left_ty), (right, self.expr(right)));
                if [left.1, right.1].iter().all(|&ty| self.types.set(ty).meets(TypeSet::INTEGER)) {
                    self.pending.comparisons.push((left, right));
                } else {
                    self.agree(left, right);
                }
                known(Scalar::Bool)
            }
            ExprKind::Binary(Operator::And | Operator::Or, left, right) => {
                self.coerce((left, left_ty), known(Scalar::Bool));
                self.condition(right);
                known(Scalar::Bool)
            }
            _ => unreachable!("it is not on the spine"),
        }
    }

    pub(super) fn arithmetic(&mut self, op: BinOp, left: Typed, right: Typed) -> TypeVar {
        let accepted = TypeSet::matching(|ty| op.accepts(ty));
        let valid = self.require(left, accepted, operator_name(op))
            && match op.is_shift() {
                true => self.require(right, TypeSet::INTEGER, "a shift count"),
                false => self.agree(left, right),
            };
        if valid { left.1 } else { self.any() }
    }

    /// Gives two operands one type. If they differ, it is the narrower that should be converted.
    pub(super) fn agree(&mut self, left: Typed, right: Typed) -> bool {
        if self.types.unify(left.1, right.1) {
            return true;
        }
        let [left_rank, right_rank] = [left.1, right.1].map(|var| {
            let set = self.types.set(var);
            let ty = set.last_resort();
            (ty != Scalar::Bool, ty.is_float(), set.only().is_some(), ty.bits())
        });
        if left_rank < right_rank { self.coerce(left, right.1) } else { self.coerce(right, left.1) }
    }

    pub(super) fn coerce(&mut self, (expr, found): Typed, expected: TypeVar) -> bool {
        let equal = self.types.unify(found, expected);
        if !equal {
            let (expected, found) = (self.types.set(expected), self.types.set(found));
            self.mismatch(expr, format!("expected {expected}, found {found}"), expected);
        }
        equal
    }

    fn require(&mut self, (expr, found): Typed, set: TypeSet, user: &str) -> bool {
        let possible = self.types.narrow(found, set);
        if !possible {
            let found = self.types.set(found);
            self.mismatch(expr, format!("{user} needs {set}, found {found}"), set);
        }
        possible
    }

    fn mismatch(&mut self, expr: ExprId, message: String, wanted: TypeSet) {
        let text = match self.text(expr) {
            text if text.len() > 60 || text.contains('\n') => "(…)".to_owned(),
            text if matches!(self.file.exprs[expr].kind, ExprKind::Binary(..)) => {
                format!("({text})")
            }
            text => text.to_owned(),
        };
        let help = match wanted.last_resort() {
            Scalar::Bool => format!("nothing converts to bool; compare: `{text} != 0`"),
            ty => format!("write `{text} as {ty}`"),
        };
        self.report(Diagnostic::error(self.span(expr), message).with_help(help));
    }

    /// Decides the types that are still open at the end of an item, and reads its literals.
    pub(super) fn settle_types(&mut self, earlier_errors: usize) {
        let Pending { locals, literals, mut comparisons, mut bitcasts } = take(&mut self.pending);
        self.settle_bitcasts(&mut bitcasts);
        // A counter that is compared with a `u8` and with an `i64` had better be an `i64`.
        comparisons.sort_by_cached_key(|(left, right)| {
            let bits = [left.1, right.1].map(|var| self.types.set(var).only().map(Scalar::bits));
            Reverse(bits[0].max(bits[1]))
        });
        for (left, right) in comparisons {
            self.settle_comparison(left, right);
        }
        self.settle_bitcasts(&mut bitcasts);
        for (expr, float, bits) in bitcasts {
            let ty = self.types.set(float).last_resort();
            self.types.narrow(float, TypeSet::of(ty));
            self.settle_bitcast(expr, float, bits);
        }
        for (declared, var) in locals {
            self.facts.local_types.insert(declared, self.types.set(var).last_resort());
        }
        // After a type error, the types of the literals are mere guesses.
        if self.errors.len() == earlier_errors {
            literals.into_iter().for_each(|literal| self.settle_literal(literal));
        }
    }

    fn settle_comparison(&mut self, left: Typed, right: Typed) {
        let integer =
            |checker: &mut Self, var| checker.types.set(var).only().filter(|ty| ty.is_integer());
        let by_value = match (integer(self, left.1), integer(self, right.1)) {
            (Some(_), Some(_)) => true,
            (Some(ty), None) => self.keeps_own_type(right, ty),
            (None, Some(ty)) => self.keeps_own_type(left, ty),
            (None, None) => false,
        };
        if !by_value {
            self.agree(left, right);
        }
    }

    /// In `byte < 256`, the literal does not fit the other side, and compares by value instead.
    fn keeps_own_type(&mut self, (expr, var): Typed, other: Scalar) -> bool {
        let ExprKind::Literal(literal) = self.file.exprs[expr].kind else { return false };
        let fits = |&ty: &Scalar| literal.value(ty).is_some();
        let own = [other, Scalar::I64, Scalar::U64].into_iter().find(fits);
        own.is_some_and(|ty| self.types.narrow(var, TypeSet::of(ty)))
    }

    /// Settles, and removes, those of which one side is known. Types flow both ways along a chain.
    fn settle_bitcasts(&mut self, bitcasts: &mut Vec<(ExprId, TypeVar, TypeVar)>) {
        for _ in 0..2 {
            bitcasts.retain(|&(expr, float, bits)| !self.settle_bitcast(expr, float, bits));
            bitcasts.reverse();
        }
    }

    pub(super) fn settle_bitcast(&mut self, expr: ExprId, float: TypeVar, bits: TypeVar) -> bool {
        let Some(ty) = self.types.set(float).only().or(self.types.set(bits).only()) else {
            return false;
        };
        let float_ty = if ty.bits() == 32 { Scalar::F32 } else { Scalar::F64 };
        if !(self.types.unify(float, known(float_ty))
            && self.types.unify(bits, known(float_ty.unsigned())))
        {
            self.error(self.span(expr), "the bits of an f32 are a u32, and those of an f64 a u64");
        }
        true
    }

    fn settle_literal(&mut self, (expr, var): Typed) {
        let ExprKind::Literal(literal) = self.file.exprs[expr].kind else { return };
        let set = self.types.set(var);
        if let Some(value) = literal.value(set.last_resort()) {
            self.facts.meanings[expr] = Meaning::Literal(value);
            return;
        }
        let text = self.text(expr);
        let mut error =
            Diagnostic::error(self.span(expr), Literal::misfit(text, set.last_resort()));
        if set.only().is_none() && literal.value(Scalar::U64).is_some() {
            error = error.with_help(format!("give it a type: `{text}u64`"));
        }
        self.report(error);
    }
}

fn operator_name(op: BinOp) -> &'static str {
    match op {
        BinOp::Rem => "`%`",
        BinOp::And | BinOp::Or | BinOp::Xor => "a bitwise operator",
        BinOp::Shl | BinOp::Shr => "a shift",
        BinOp::Add | BinOp::Sub | BinOp::Mul | BinOp::Div => "arithmetic",
        _ => op.name(),
    }
}
