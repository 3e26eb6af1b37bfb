//! Expressions. They have no effects, but a load or an integer division can fail.

use std::hash::{Hash, Hasher};

use super::{ArrayId, VarId};
use crate::{BinOp, CmpOp, Scalar, Span, UnOp, Value};

/// Two expressions are equal when they compute the same thing, wherever they were written.
#[derive(Clone, Debug)]
pub struct Expr {
    pub kind: ExprKind,
    pub ty: Scalar,
    /// Whether this float `+`, `-` or `*` may be reassociated, distributed and fused.
    pub fast: bool,
    pub span: Span,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ExprKind {
    Const(Value),
    Var(VarId),
    Load(Box<Place>),
    Unary(UnOp, Box<Expr>),
    Binary(BinOp, Box<Expr>, Box<Expr>),
    Compare(CmpOp, Box<Expr>, Box<Expr>),
    Fma(Box<[Expr; 3]>),
    /// `as`, to the type of this expression.
    Cast(Box<Expr>),
    /// `to_bits` or `from_bits`.
    Bitcast(Box<Expr>),
    /// A condition and two arms, of which only the chosen one is evaluated. `a && b` is
    /// `if a { b } else { false }`, and `a || b` is `if a { true } else { b }`.
    Select(Box<[Expr; 3]>),
    /// A test of the memory of two arrays, or of parts of them with leading subscripts fixed.
    Relation(Relation, Box<[Place; 2]>),
    /// `exact(condition)`: the condition holds, and no `i64` `+`, `-`, `*` or negation that was
    /// evaluated in it wrapped. This is how a guard reasons about true integers.
    Exact(Box<Expr>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Relation {
    /// `disjoint(a, b)`: they share no byte.
    Disjoint,
    /// `identical(a, b)`: they start at the same byte.
    Identical,
    /// `bytes_between(a, b)`, an `i64`: from the start of one parameter to that of another.
    Offset,
}

impl Relation {
    pub fn name(self) -> &'static str {
        ["disjoint", "identical", "bytes_between"][self as usize]
    }

    pub fn ty(self) -> Scalar {
        if self == Relation::Offset { Scalar::I64 } else { Scalar::Bool }
    }
}

/// A scalar in memory. `p[i].pos[2]` has the subscripts `i` and `2`, and the field `pos`.
///
/// The types say how subscripts and fields interleave; [`Kernel::layout`](super::Kernel::layout)
/// works it out. Only in a [`Relation`] does a place stop short of a scalar.
#[derive(Clone, Debug)]
pub struct Place {
    pub array: ArrayId,
    pub subscripts: Vec<Subscript>,
    /// Indices into [`Record::fields`](crate::Record::fields), outermost first.
    pub fields: Vec<usize>,
    pub span: Span,
}

#[derive(Clone, Debug)]
pub struct Subscript {
    /// An `i64`.
    pub index: Expr,
    in_bounds: bool,
}

impl Subscript {
    /// One that is checked.
    pub fn new(index: Expr) -> Subscript {
        Subscript { index, in_bounds: false }
    }

    /// Whether it is proven to be in bounds whenever it is evaluated here, and so needs no check.
    pub fn is_in_bounds(&self) -> bool {
        self.in_bounds
    }

    /// Takes its check away. `clippy.toml` makes each caller state its proof.
    pub fn vouch(&mut self) {
        self.in_bounds = true;
    }

    /// For a pass that makes an access run where the source would not have.
    pub fn forget_proof(&mut self) {
        self.in_bounds = false;
    }

    /// For a pass that lets this stand for `twin` as well.
    pub fn keep_common_proof(&mut self, twin: &Subscript) {
        self.in_bounds &= twin.in_bounds;
    }
}

impl Place {
    /// `==` would call `memcmp`, whose AVX-512 form takes hundreds of cycles over two empty vectors.
    pub fn has_fields_of(&self, other: &Place) -> bool {
        self.fields.iter().eq(&other.fields)
    }

    pub fn new(array: ArrayId, indices: impl IntoIterator<Item = Expr>, span: Span) -> Place {
        let subscripts = indices.into_iter().map(Subscript::new).collect();
        Place { array, subscripts, fields: Vec::new(), span }
    }

    pub fn indices(&self) -> impl ExactSizeIterator<Item = &Expr> {
        self.subscripts.iter().map(|subscript| &subscript.index)
    }

    pub fn indices_mut(&mut self) -> impl Iterator<Item = &mut Expr> {
        self.subscripts.iter_mut().map(|subscript| &mut subscript.index)
    }

    pub fn is_in_bounds(&self) -> bool {
        self.subscripts.iter().all(Subscript::is_in_bounds)
    }
}

/// The constructors take their span from their operands; [`Expr::at`] sets another.
impl Expr {
    pub fn new(kind: ExprKind, ty: Scalar, span: Span) -> Expr {
        Expr { kind, ty, fast: false, span }
    }

    pub fn at(self, span: Span) -> Expr {
        Expr { span, ..self }
    }

    pub fn constant(value: impl Into<Value>) -> Expr {
        let value = value.into();
        Expr::new(ExprKind::Const(value), value.ty(), Span::default())
    }

    /// An `i64` constant.
    pub fn int(value: i64) -> Expr {
        Expr::constant(value)
    }

    pub fn load(place: Place, ty: Scalar) -> Expr {
        let span = place.span;
        Expr::new(ExprKind::Load(Box::new(place)), ty, span)
    }

    pub fn unary(op: UnOp, a: Expr) -> Expr {
        let (ty, span) = (a.ty, a.span);
        Expr::new(ExprKind::Unary(op, Box::new(a)), ty, span)
    }

    pub fn binary(op: BinOp, a: Expr, b: Expr) -> Expr {
        let (ty, span) = (a.ty, a.span);
        Expr::new(ExprKind::Binary(op, Box::new(a), Box::new(b)), ty, span)
    }

    pub fn compare(op: CmpOp, a: Expr, b: Expr) -> Expr {
        let span = a.span;
        Expr::new(ExprKind::Compare(op, Box::new(a), Box::new(b)), Scalar::Bool, span)
    }

    pub fn select(condition: Expr, then: Expr, otherwise: Expr) -> Expr {
        let (ty, span) = (then.ty, condition.span);
        Expr::new(ExprKind::Select(Box::new([condition, then, otherwise])), ty, span)
    }

    pub fn relation(relation: Relation, a: Place, b: Place) -> Expr {
        let span = a.span;
        Expr::new(ExprKind::Relation(relation, Box::new([a, b])), relation.ty(), span)
    }

    pub fn exact(condition: Expr) -> Expr {
        let span = condition.span;
        Expr::new(ExprKind::Exact(Box::new(condition)), Scalar::Bool, span)
    }

    /// `self as ty`, or `self` if it has that type already.
    pub fn cast(self, ty: Scalar) -> Expr {
        let span = self.span;
        if self.ty == ty { self } else { Expr::new(ExprKind::Cast(Box::new(self)), ty, span) }
    }

    /// `self && other`
    pub fn and(self, other: Expr) -> Expr {
        Expr::select(self, other, Expr::constant(false))
    }

    /// `self || other`
    pub fn or(self, other: Expr) -> Expr {
        Expr::select(self, Expr::constant(true), other)
    }

    pub fn as_const(&self) -> Option<Value> {
        if let ExprKind::Const(value) = self.kind { Some(value) } else { None }
    }

    /// The value of an integer constant, converted as by `as i64`.
    pub fn as_int(&self) -> Option<i64> {
        self.as_const().filter(|value| value.ty().is_integer()).map(Value::as_i64)
    }

    pub fn as_var(&self) -> Option<VarId> {
        if let ExprKind::Var(var) = self.kind { Some(var) } else { None }
    }

    /// The two sides of an `&&`.
    pub fn as_and(&self) -> Option<(&Expr, &Expr)> {
        let ExprKind::Select(parts) = &self.kind else { return None };
        (parts[2].as_const() == Some(false.into())).then_some((&parts[0], &parts[1]))
    }

    /// The bits that a shift by this moves, if it is a constant. A count is taken modulo the width.
    pub fn as_shift_count(&self) -> Option<u32> {
        self.as_const().map(|count| count.bits() as u32 % self.ty.bits())
    }

    /// The two sides of an `||`.
    pub fn as_or(&self) -> Option<(&Expr, &Expr)> {
        let ExprKind::Select(parts) = &self.kind else { return None };
        (parts[1].as_const() == Some(true.into())).then_some((&parts[0], &parts[2]))
    }

    /// Whether evaluating this might be a run-time error.
    pub fn can_fail(&self) -> bool {
        self.any(&mut Expr::may_fail_itself)
    }

    /// Whether this operation might be a run-time error once its operands are evaluated.
    pub fn may_fail_itself(&self) -> bool {
        match &self.kind {
            ExprKind::Load(place) => !place.is_in_bounds(),
            ExprKind::Relation(_, places) => !places.iter().all(Place::is_in_bounds),
            ExprKind::Binary(op, _, divisor) if op.divides_integers(self.ty) => {
                match &divisor.kind {
                    ExprKind::Binary(BinOp::Max, _, least) => {
                        least.as_int().is_none_or(|it| it < 1)
                    }
                    _ => divisor.as_int().is_none_or(|divisor| divisor == 0),
                }
            }
            _ => false,
        }
    }
}

impl PartialEq for Expr {
    fn eq(&self, other: &Expr) -> bool {
        self.ty == other.ty && self.fast == other.fast && self.kind == other.kind
    }
}

impl Eq for Expr {}

impl Hash for Expr {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.kind.hash(state);
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Place) -> bool {
        self.array == other.array && self.has_fields_of(other) && self.indices().eq(other.indices())
    }
}

impl Eq for Place {}

impl Hash for Place {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.array, &self.fields).hash(state);
        self.indices().for_each(|index| index.hash(state));
    }
}
