//! The operations on scalars, and their one definition.
//!
//! Both interpreters and all constant folding evaluate through here. The operands of an operation
//! have one type, shift counts included.

use std::cmp::Ordering;

use crate::{Scalar, Value};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnOp {
    Neg,
    /// Bitwise on integers, logical on `bool`.
    Not,
    Abs,
    Sqrt,
    Floor,
    Ceil,
    Trunc,
    /// Ties go to even.
    Round,
    Popcount,
    Clz,
    Ctz,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinOp {
    Add,
    Sub,
    Mul,
    /// Truncates integers towards zero.
    Div,
    Rem,
    /// Rounds the quotient of two integers down, as Python's `//`.
    FloorDiv,
    /// The remainder of `FloorDiv`, which has the sign of the divisor.
    FloorRem,
    /// `if b < a { b } else { a }`
    Min,
    /// `if b > a { b } else { a }`
    Max,
    And,
    Or,
    Xor,
    /// The count of a shift or a rotation is taken modulo the width.
    Shl,
    Shr,
    Rotl,
    Rotr,
    MulHi,
    CopySign,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CmpOp {
    Eq,
    Ne,
    Lt,
    Le,
    Gt,
    Ge,
}

impl UnOp {
    pub const ALL: [UnOp; 11] = {
        use UnOp::*;
        [Neg, Not, Abs, Sqrt, Floor, Ceil, Trunc, Round, Popcount, Clz, Ctz]
    };

    /// The name of the operation, which is also that of its built-in function if it has one.
    pub fn name(self) -> &'static str {
        ["neg", "not", "abs", "sqrt", "floor", "ceil", "trunc", "round", "popcount", "clz", "ctz"]
            [self as usize]
    }

    pub fn accepts(self, ty: Scalar) -> bool {
        match self {
            UnOp::Neg | UnOp::Abs => ty != Scalar::Bool,
            UnOp::Not => !ty.is_float(),
            UnOp::Sqrt | UnOp::Floor | UnOp::Ceil | UnOp::Trunc | UnOp::Round => ty.is_float(),
            UnOp::Popcount | UnOp::Clz | UnOp::Ctz => ty.is_integer(),
        }
    }

    pub fn eval(self, a: Value) -> Value {
        let (ty, bits) = (a.ty(), a.bits());
        // An `f32` result that is computed in `f64` and rounded again is still correctly rounded.
        let float = |function: fn(f64) -> f64| Value::float(ty, function(a.as_f64()));
        match self {
            UnOp::Neg if ty.is_float() => Value::from_bits(ty, bits ^ sign_bit(ty)),
            UnOp::Abs if ty.is_float() => Value::from_bits(ty, bits & !sign_bit(ty)),
            UnOp::Neg => Value::integer(ty, -a.as_i128()),
            UnOp::Abs => Value::integer(ty, a.as_i128().abs()),
            UnOp::Not => Value::from_bits(ty, !bits),
            UnOp::Sqrt => float(f64::sqrt),
            UnOp::Floor => float(f64::floor),
            UnOp::Ceil => float(f64::ceil),
            UnOp::Trunc => float(f64::trunc),
            UnOp::Round => float(f64::round_ties_even),
            UnOp::Popcount => Value::integer(ty, bits.count_ones().into()),
            UnOp::Clz => Value::integer(ty, (bits.leading_zeros() - (64 - ty.bits())).into()),
            UnOp::Ctz => Value::integer(ty, bits.trailing_zeros().min(ty.bits()).into()),
        }
    }
}

impl BinOp {
    pub const ALL: [BinOp; 18] = {
        use BinOp::*;
        [
            Add, Sub, Mul, Div, Rem, FloorDiv, FloorRem, Min, Max, And, Or, Xor, Shl, Shr, Rotl,
            Rotr, MulHi, CopySign,
        ]
    };

    /// The name of the operation, which is also that of its built-in function if it has one.
    pub fn name(self) -> &'static str {
        [
            "add",
            "sub",
            "mul",
            "div",
            "rem",
            "floor_div",
            "floor_rem",
            "min",
            "max",
            "and",
            "or",
            "xor",
            "shl",
            "shr",
            "rotl",
            "rotr",
            "mulhi",
            "copysign",
        ][self as usize]
    }

    pub fn accepts(self, ty: Scalar) -> bool {
        use BinOp::*;
        match self {
            Add | Sub | Mul | Div | Min | Max => ty != Scalar::Bool,
            And | Or | Xor => !ty.is_float(),
            Rem | FloorDiv | FloorRem | Shl | Shr | Rotl | Rotr | MulHi => ty.is_integer(),
            CopySign => ty.is_float(),
        }
    }

    /// Whether a second operand of zero is a fault.
    pub fn divides_integers(self, ty: Scalar) -> bool {
        use BinOp::*;
        matches!(self, Div | Rem | FloorDiv | FloorRem) && ty.is_integer()
    }

    pub fn is_shift(self) -> bool {
        matches!(self, BinOp::Shl | BinOp::Shr | BinOp::Rotl | BinOp::Rotr)
    }

    /// Float `min` and `max` are not commutative: they prefer the first operand on a NaN or a tie.
    pub fn is_commutative(self, ty: Scalar) -> bool {
        use BinOp::*;
        matches!(self, Add | Mul | And | Or | Xor | MulHi)
            || (matches!(self, Min | Max) && !ty.is_float())
    }

    /// The `e` for which `x op e` is `x`, if the operation can reduce a sequence.
    pub fn identity(self, ty: Scalar) -> Option<Value> {
        Some(match (self, ty.is_float()) {
            (BinOp::Add, true) => Value::float(ty, -0.0),
            (BinOp::Mul, true) => Value::float(ty, 1.0),
            (BinOp::Min, true) => Value::float(ty, f64::INFINITY),
            (BinOp::Max, true) => Value::float(ty, f64::NEG_INFINITY),
            (BinOp::Add | BinOp::Or | BinOp::Xor, false) => Value::zero(ty),
            (BinOp::Mul, false) => Value::integer(ty, 1),
            (BinOp::And, false) => Value::integer(ty, -1),
            (BinOp::Min, false) => Value::integer(ty, ty.range().1),
            (BinOp::Max, false) => Value::integer(ty, ty.range().0),
            _ => return None,
        })
    }

    /// Whether `x op known` is `x` for every integer or `bool` `x`.
    pub fn is_right_identity(self, known: Value) -> bool {
        match self {
            BinOp::Div | BinOp::FloorDiv => known.as_i128() == 1,
            _ if self == BinOp::Sub || self.is_shift() => known.bits() == 0,
            _ => self.identity(known.ty()) == Some(known),
        }
    }

    /// Gives `None` for an integer division by zero.
    pub fn eval(self, a: Value, b: Value) -> Option<Value> {
        let ty = a.ty();
        match self {
            BinOp::Min => Some(if CmpOp::Lt.eval(b, a) { b } else { a }),
            BinOp::Max => Some(if CmpOp::Gt.eval(b, a) { b } else { a }),
            _ if ty.is_float() => Some(self.eval_float(a, b)),
            _ if self.divides_integers(ty) && b.bits() == 0 => None,
            _ => Some(Value::integer(ty, self.eval_integer(a, b))),
        }
    }

    fn eval_float(self, a: Value, b: Value) -> Value {
        let (ty, x, y) = (a.ty(), a.as_f64(), b.as_f64());
        match self {
            BinOp::Add => Value::float(ty, x + y),
            BinOp::Sub => Value::float(ty, x - y),
            BinOp::Mul => Value::float(ty, x * y),
            BinOp::Div => Value::float(ty, x / y),
            BinOp::CopySign => {
                Value::from_bits(ty, (a.bits() & !sign_bit(ty)) | (b.bits() & sign_bit(ty)))
            }
            _ => unreachable!("{self:?} is not an operation on floats"),
        }
    }

    /// The result before it is wrapped to the type.
    fn eval_integer(self, a: Value, b: Value) -> i128 {
        let (x, y) = (a.as_i128(), b.as_i128());
        let width = a.ty().bits();
        let count = b.bits() as u32 % width;
        let unsigned = i128::from(a.bits());
        let rounds_up = || x % y != 0 && (x < 0) != (y < 0);
        match self {
            BinOp::Add => x + y,
            BinOp::Sub => x - y,
            BinOp::Mul => x.wrapping_mul(y),
            BinOp::Div => x / y,
            BinOp::Rem => x % y,
            BinOp::FloorDiv => x / y - i128::from(rounds_up()),
            BinOp::FloorRem => x % y + y * i128::from(rounds_up()),
            BinOp::And => x & y,
            BinOp::Or => x | y,
            BinOp::Xor => x ^ y,
            BinOp::Shl => x << count,
            BinOp::Shr => x >> count,
            BinOp::Rotl => (unsigned << count) | (unsigned >> (width - count)),
            BinOp::Rotr => (unsigned >> count) | (unsigned << (width - count)),
            BinOp::MulHi => x.wrapping_mul(y) >> width,
            _ => unreachable!("{self:?} is not an operation on integers"),
        }
    }
}

impl CmpOp {
    pub const ALL: [CmpOp; 6] = [CmpOp::Eq, CmpOp::Ne, CmpOp::Lt, CmpOp::Le, CmpOp::Gt, CmpOp::Ge];

    pub fn symbol(self) -> &'static str {
        ["==", "!=", "<", "<=", ">", ">="][self as usize]
    }

    /// The comparison that gives the same answer with its operands exchanged.
    pub fn swapped(self) -> CmpOp {
        [CmpOp::Eq, CmpOp::Ne, CmpOp::Gt, CmpOp::Ge, CmpOp::Lt, CmpOp::Le][self as usize]
    }

    /// The comparison that gives the opposite answer. Ordering floats has none, because of NaN.
    pub fn negated(self, ty: Scalar) -> Option<CmpOp> {
        let opposites = [CmpOp::Ne, CmpOp::Eq, CmpOp::Ge, CmpOp::Gt, CmpOp::Le, CmpOp::Lt];
        (!ty.is_float() || matches!(self, CmpOp::Eq | CmpOp::Ne)).then(|| opposites[self as usize])
    }

    pub fn eval(self, a: Value, b: Value) -> bool {
        let order = match a.ty().is_float() {
            true => a.as_f64().partial_cmp(&b.as_f64()),
            false => Some(a.as_i128().cmp(&b.as_i128())),
        };
        match self {
            CmpOp::Eq => order == Some(Ordering::Equal),
            CmpOp::Ne => order != Some(Ordering::Equal),
            CmpOp::Lt => order.is_some_and(Ordering::is_lt),
            CmpOp::Le => order.is_some_and(Ordering::is_le),
            CmpOp::Gt => order.is_some_and(Ordering::is_gt),
            CmpOp::Ge => order.is_some_and(Ordering::is_ge),
        }
    }
}

/// `a * b + c`, rounded once. `mul_add` may call the C library, and that of MinGW rounds twice.
pub fn fma(a: Value, b: Value, c: Value) -> Value {
    match a.ty() {
        Scalar::F32 => Value::from(libm::fmaf(a.as_f32(), b.as_f32(), c.as_f32())),
        _ => Value::from(libm::fma(a.as_f64(), b.as_f64(), c.as_f64())),
    }
}

fn sign_bit(ty: Scalar) -> u64 {
    1 << (ty.bits() - 1)
}
