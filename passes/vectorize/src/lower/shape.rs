//! How a value differs between the lanes, and arithmetic that keeps track of it.
//!
//! Knowing the shape of a subscript is what turns a gather into a plain load: for `i` at
//! `base + [0, 1, 2, 3]`, `2 * i + 1` is at `2 * base + 1 + [0, 2, 4, 6]` and `i / 2` is at
//! `base / 2 + [0, 0, 1, 1]`.

use std::rc::Rc;

use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use super::Lowerer;
use super::range::{LOOK_BACK, fits};

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Shape {
    /// One scalar for all lanes.
    Uniform(Val),
    /// Lane `k` is the integer `base + offsets[k]`, wrapping.
    Spread { base: Val, offsets: Rc<[i64]> },
    /// Lane `k` is the integer `base + k * stride`, wrapping.
    Strided { base: Val, stride: Val },
    /// A vector.
    Varying(Val),
}

impl Shape {
    pub fn spread(base: Val, offsets: impl IntoIterator<Item = i64>) -> Shape {
        Shape::Spread { base, offsets: offsets.into_iter().collect() }
    }

    pub fn as_uniform(&self) -> Option<Val> {
        if let Shape::Uniform(value) = *self { Some(value) } else { None }
    }

    /// Whether this is a spread whose offsets are small enough to be displacements in an address.
    pub fn is_compact(&self) -> bool {
        let small = |offset: &i64| offset.unsigned_abs() < 1 << 28;
        matches!(self, Shape::Spread { offsets, .. } if offsets.iter().all(small))
    }

    /// The scalar that the lanes are measured from, or the vector.
    fn anchor(&self) -> Val {
        match *self {
            Shape::Uniform(value) | Shape::Varying(value) => value,
            Shape::Spread { base, .. } | Shape::Strided { base, .. } => base,
        }
    }

    /// The constant difference between each lane and the next, if there is one.
    pub fn step(&self) -> Option<i64> {
        let Shape::Spread { offsets, .. } = self else { return self.as_uniform().map(|_| 0) };
        let step = offsets[1].wrapping_sub(offsets[0]);
        offsets.windows(2).all(|pair| pair[1].wrapping_sub(pair[0]) == step).then_some(step)
    }
}

impl Lowerer<'_> {
    /// The shape of a scalar or a vector of which nothing more is known.
    pub(super) fn shape_of(&self, value: Val) -> Shape {
        if self.b.ty(value).is_vector() { Shape::Varying(value) } else { Shape::Uniform(value) }
    }

    pub(super) fn scalar_type(&self, shape: &Shape) -> Scalar {
        self.b.ty(shape.anchor()).scalar
    }

    /// A scalar if the shape is uniform, and otherwise a vector.
    pub(super) fn value(&mut self, shape: &Shape) -> Val {
        shape.as_uniform().unwrap_or_else(|| self.vector(shape))
    }

    /// One value for each lane.
    pub(super) fn vector(&mut self, shape: &Shape) -> Val {
        let ty = Type::new(self.scalar_type(shape), self.lanes());
        let offsets = match shape {
            Shape::Varying(vector) => return *vector,
            Shape::Uniform(scalar) => return self.b.splat(*scalar, ty.lanes),
            Shape::Spread { base, offsets } => {
                let known = self.b.as_const(*base).map(Value::as_i128);
                let lane = |lane: u32| i128::from(offsets[lane as usize]) + known.unwrap_or(0);
                let offsets = self.b.integers(ty, lane);
                if known.is_some() {
                    return offsets;
                }
                offsets
            }
            Shape::Strided { stride, .. } => {
                let (numbers, stride) = (self.lane_numbers(ty), self.b.splat(*stride, ty.lanes));
                self.b.binary(BinOp::Mul, numbers, stride)
            }
        };
        let base = self.b.splat(shape.anchor(), ty.lanes);
        self.b.binary(BinOp::Add, base, offsets)
    }

    /// Scalars if all the shapes are uniform, and otherwise vectors.
    pub(super) fn values<const N: usize>(&mut self, shapes: [&Shape; N]) -> [Val; N] {
        match shapes.iter().all(|shape| shape.as_uniform().is_some()) {
            true => shapes.map(Shape::anchor),
            false => shapes.map(|shape| self.vector(shape)),
        }
    }

    /// `[0, 1, 2, …]`
    pub(super) fn lane_numbers(&mut self, ty: Type) -> Val {
        self.b.integers(ty, i128::from)
    }

    /// The value in one lane.
    pub(super) fn lane(&mut self, shape: &Shape, lane: u32) -> Val {
        match *shape {
            Shape::Uniform(value) => value,
            Shape::Varying(vector) => self.b.extract(vector, lane),
            Shape::Spread { base, ref offsets } => {
                self.b.binary_with(BinOp::Add, base, offsets[lane as usize])
            }
            Shape::Strided { base, stride } => {
                let offset = self.b.binary_with(BinOp::Mul, stride, lane);
                self.b.binary(BinOp::Add, base, offset)
            }
        }
    }

    pub(super) fn unary(&mut self, op: UnOp, a: &Shape) -> Shape {
        if op == UnOp::Neg && matches!(a, Shape::Spread { .. } | Shape::Strided { .. }) {
            let minus_one = self.b.integer(self.scalar_type(a).into(), -1);
            return self.binary(BinOp::Mul, a, &Shape::Uniform(minus_one));
        }
        let a = self.value(a);
        let result = if op == UnOp::Not { self.not(a) } else { self.b.unary(op, a) };
        self.shape_of(result)
    }

    pub(super) fn binary(&mut self, op: BinOp, a: &Shape, b: &Shape) -> Shape {
        if let (Shape::Uniform(a), Shape::Uniform(b)) = (a, b) {
            return Shape::Uniform(self.scalar_binary(op, *a, *b));
        }
        self.regular_binary(op, a, b).unwrap_or_else(|| {
            let [a, b] = self.values([a, b]);
            Shape::Varying(self.narrowed_binary(op, a, b))
        })
    }

    /// Dividing a number that cannot be negative by a power of two needs no correction.
    fn scalar_binary(&mut self, op: BinOp, a: Val, b: Val) -> Val {
        match (op, self.power_of_two(b)) {
            (BinOp::Div, Some(power)) if self.range(a).0 >= 0 => {
                self.b.binary_with(BinOp::Shr, a, power.ilog2())
            }
            (BinOp::Rem, Some(power)) if self.range(a).0 >= 0 => {
                self.b.binary_with(BinOp::And, a, power - 1)
            }
            _ => self.b.binary(op, a, b),
        }
    }

    fn power_of_two(&self, value: Val) -> Option<i64> {
        let value = self.b.as_const(value).filter(|value| value.ty().is_integer())?.as_i128();
        i64::try_from(value).ok().filter(|value| *value > 0 && value.count_ones() == 1)
    }

    /// `a op b`, if the result is still a spread or a stride.
    fn regular_binary(&mut self, op: BinOp, a: &Shape, b: &Shape) -> Option<Shape> {
        use {BinOp::*, Shape::*};
        let ty = self.scalar_type(a);
        let constant = b.as_uniform().and_then(|b| self.b.as_const(b));
        match (op, a, b) {
            (_, Varying(_), _) | (_, _, Varying(_)) => None,
            (Add | Sub, _, _) => self.sum(op, a, b),
            (Mul, Uniform(_), _) => self.regular_binary(Mul, b, a),
            (Mul, Spread { base, offsets }, _) if constant.is_some() => {
                let (base, factor) = (self.b.binary(Mul, *base, b.anchor()), constant?.as_i64());
                Some(self.spread(base, offsets.iter().map(|offset| offset.wrapping_mul(factor))))
            }
            (Mul, _, Uniform(factor)) => {
                let (base, stride) = self.as_strided(a)?;
                let [base, stride] = [base, stride].map(|part| self.b.binary(Mul, part, *factor));
                Some(Strided { base, stride })
            }
            (Shl, _, Uniform(_)) => {
                let factor = self.b.integer(ty.into(), 1 << (constant?.bits() as u32 % ty.bits()));
                self.regular_binary(Mul, a, &Uniform(factor))
            }
            (Shr, _, Uniform(_)) => {
                let power = 1i64.checked_shl(constant?.bits() as u32 % ty.bits())?;
                self.divided(a, power).map(|(quotient, _)| quotient)
            }
            (And, _, Uniform(_)) => {
                self.divided(a, constant?.as_i64().checked_add(1)?).map(|(_, rest)| rest)
            }
            (Div | Rem | FloorDiv | FloorRem, _, Uniform(divisor)) => {
                let rounds_down = matches!(op, FloorDiv | FloorRem) || self.spread_range(a)?.0 >= 0;
                let power = self.power_of_two(*divisor).filter(|_| rounds_down)?;
                let (quotient, rest) = self.divided(a, power)?;
                Some(if matches!(op, Div | FloorDiv) { quotient } else { rest })
            }
            _ => None,
        }
    }

    /// A spread, or a uniform value if the offsets are all the same.
    fn spread(&mut self, base: Val, offsets: impl IntoIterator<Item = i64>) -> Shape {
        let spread = Shape::spread(base, offsets);
        if spread.step() == Some(0) { Shape::Uniform(self.lane(&spread, 0)) } else { spread }
    }

    fn sum(&mut self, op: BinOp, a: &Shape, b: &Shape) -> Option<Shape> {
        if matches!(a, Shape::Strided { .. }) || matches!(b, Shape::Strided { .. }) {
            let (a, b) = (self.as_strided(a)?, self.as_strided(b)?);
            let (base, stride) = (self.b.binary(op, a.0, b.0), self.b.binary(op, a.1, b.1));
            return Some(Shape::Strided { base, stride });
        }
        let offset = |shape: &Shape, lane: usize| match shape {
            Shape::Spread { offsets, .. } => offsets[lane],
            _ => 0,
        };
        let combine = if op == BinOp::Add { i64::wrapping_add } else { i64::wrapping_sub };
        let offsets =
            (0..self.lanes() as usize).map(|lane| combine(offset(a, lane), offset(b, lane)));
        let base = self.b.binary(op, a.anchor(), b.anchor());
        Some(self.spread(base, offsets))
    }

    /// The first lane, and the difference from each lane to the next.
    fn as_strided(&mut self, shape: &Shape) -> Option<(Val, Val)> {
        if let Shape::Strided { base, stride } = *shape {
            return Some((base, stride));
        }
        let stride = self.b.integer(self.scalar_type(shape).into(), shape.step()?.into());
        Some((self.lane(shape, 0), stride))
    }

    /// The range of the lanes of a spread, if none of them wraps.
    fn spread_range(&mut self, shape: &Shape) -> Option<(i128, i128)> {
        let Shape::Spread { base, offsets } = shape else { return None };
        let (least, greatest) = self.range(*base);
        let (first, last) = (offsets.iter().min()?, offsets.iter().max()?);
        let range = (least + i128::from(*first), greatest + i128::from(*last));
        fits(range, self.scalar_type(shape)).then_some(range)
    }

    /// The quotient, rounded down, and the remainder of a spread divided by a power of two.
    fn divided(&mut self, shape: &Shape, power: i64) -> Option<(Shape, Shape)> {
        let Shape::Spread { base, offsets } = shape else { return None };
        let (least, greatest) = self.spread_range(shape)?;
        if power <= 0 || power.count_ones() != 1 || !shape.is_compact() {
            return None;
        }
        let ty = self.b.ty(*base);
        let (modulus, residue) = self.residue(*base, LOOK_BACK);
        let (modulus, residue) = (modulus.min(power), residue & (modulus.min(power) - 1));
        let offsets = offsets.iter().map(|offset| offset + residue);
        let whole = self.b.binary_with(BinOp::Sub, *base, residue);
        let quotient = self.b.binary_with(BinOp::Shr, whole, power.ilog2());
        if !fits((least.min(self.range(*base).0) - i128::from(residue), greatest), ty.scalar) {
            return None;
        }
        if modulus == power {
            let zero = self.b.integer(ty, 0);
            let quotient = self.spread(quotient, offsets.clone().map(|at| at.div_euclid(power)));
            return Some((quotient, self.spread(zero, offsets.map(|at| at.rem_euclid(power)))));
        }
        // The lanes lie between two multiples of the modulus, so between two of the power as well.
        offsets.clone().all(|offset| (0..modulus).contains(&offset)).then(|| {
            let rest = self.b.binary_with(BinOp::And, whole, power - 1);
            (Shape::Uniform(quotient), self.spread(rest, offsets))
        })
    }

    /// A power of two, and the remainder of a scalar integer modulo it.
    fn residue(&self, value: Val, depth: u32) -> (i64, i64) {
        let greatest_modulus = 1 << (self.b.ty(value).scalar.bits() - 1).min(24);
        let operand = |value| self.residue(value, depth / 2);
        let (modulus, residue) = match *self.b.op(value) {
            Op::Const(bits) => (greatest_modulus, bits as i64),
            Op::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), a, b) if depth > 0 => {
                let ((m, x), (n, y)) = (operand(a), operand(b));
                let divisor =
                    |modulus: i64, residue: i64| 1 << (modulus | residue).trailing_zeros();
                match op {
                    BinOp::Add => (m.min(n), x + y),
                    BinOp::Sub => (m.min(n), x - y),
                    _ => ((m * divisor(n, y)).min(n * divisor(m, x)), x * y),
                }
            }
            _ => self.ranges.residues.get(&value).copied().unwrap_or((1, 0)),
        };
        let modulus = modulus.min(greatest_modulus);
        (modulus, residue & (modulus - 1))
    }

    /// Records that a loop variable which starts at `start` moves in multiples of `stride`.
    pub(super) fn assume_stride(&mut self, counter: Val, start: Val, stride: i64) {
        let (modulus, residue) = self.residue(start, LOOK_BACK);
        let modulus = modulus.min(1 << stride.trailing_zeros().min(24));
        self.ranges.residues.insert(counter, (modulus, residue & (modulus - 1)));
    }

    pub(super) fn cast_shape(&mut self, shape: &Shape, to: Scalar) -> Shape {
        let truncates = to.bits() <= self.scalar_type(shape).bits();
        match *shape {
            Shape::Spread { base, ref offsets }
                if to.is_integer() && (truncates || self.spread_range(shape).is_some()) =>
            {
                Shape::Spread { base: self.b.cast(base, to), offsets: offsets.clone() }
            }
            _ => {
                let value = self.value(shape);
                let result = self.cast(value, to);
                self.shape_of(result)
            }
        }
    }

    /// `if condition { then } else { otherwise }`, with both arms already evaluated.
    pub(super) fn select(&mut self, condition: &Shape, then: &Shape, otherwise: &Shape) -> Shape {
        if then == otherwise {
            return then.clone();
        }
        let [condition, then, otherwise] = self.values([condition, then, otherwise]);
        let known = |arm| self.b.as_const(arm).filter(|value| value.ty() == Scalar::Bool);
        let result = match (known(then).map(Value::is_true), known(otherwise).map(Value::is_true)) {
            (_, Some(false)) => self.b.binary(BinOp::And, condition, then),
            (Some(true), _) => self.b.binary(BinOp::Or, condition, otherwise),
            _ if self.b.ty(then).is_vector()
                && let Some(result) = self.as_one_operation(condition, then, otherwise) =>
            {
                result
            }
            _ => self.b.select(condition, then, otherwise),
        };
        self.shape_of(result)
    }
}
