//! The builder of the legal function, with the shorthands that all expansions use.

use rustc_hash::FxHashMap;
use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Builder, Edge, Op, TableId, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, Value};

use super::Tables;
use super::compress::Permutations;
use super::range::Range;
use super::vector::Vector;
use crate::ranges::Ranges;

/// Its methods take legal values, accept any operation on them, and emit only legal ones.
pub(super) struct Emitter<'a> {
    pub b: Builder,
    pub set: InstructionSet,
    pub fast_gather: bool,
    pub slow_masked_stores: bool,
    pub ranges: Ranges,
    pub tables: &'a mut Tables,
    pub permutations: FxHashMap<Permutations, TableId>,
    /// The number of loops that work can be hoisted out of, which is none in cold code.
    pub hot_loops: u32,
    /// For the first part of each mask that this block made from bits, those bits.
    pub mask_bits: FxHashMap<Val, Val>,
}

impl Emitter<'_> {
    pub fn ty(&self, value: Val) -> Type {
        self.b.ty(value)
    }

    pub fn range(&self, value: Val) -> Range {
        self.ranges.of(self.b.function(), value).into()
    }

    /// Whether what is computed from `value` would stay in a loop, since it cannot be hoisted.
    pub fn varies_in_loop(&self, value: Val) -> bool {
        self.hot_loops > 0 && self.b.depth(value) >= self.hot_loops
    }

    /// An integer constant of the type of `like`.
    pub fn int_like(&mut self, like: Val, value: impl Into<i128>) -> Val {
        self.b.integer(self.ty(like), value.into())
    }

    /// A float constant of the type of `like`.
    pub fn float_like(&mut self, like: Val, value: f64) -> Val {
        let ty = self.ty(like);
        self.b.constant(Value::float(ty.scalar, value), ty.lanes)
    }

    pub fn zero(&mut self, ty: Type) -> Val {
        self.b.constant(Value::zero(ty.scalar), ty.lanes)
    }

    /// Whether every lane holds the low bits of `bits`.
    pub fn is_const(&self, value: Val, bits: i64) -> bool {
        self.b.as_const(value) == Some(Value::from_bits(self.ty(value).scalar, bits as u64))
    }

    /// The bits of a lane of a constant.
    pub fn constant_lane(&self, value: Val, lane: u32) -> Option<u64> {
        match self.b.op(value) {
            Op::Const(bits) => Some(*bits),
            Op::ConstLanes(lanes) => Some(lanes[lane as usize]),
            _ => None,
        }
    }

    /// The scalar that is in every lane, if that is evident.
    pub fn uniform(&mut self, value: Val) -> Option<Val> {
        let scalar = self.ty(value).scalar;
        match *self.b.op(value) {
            _ if !self.ty(value).is_vector() => Some(value),
            Op::Const(bits) => Some(self.b.emit(Op::Const(bits), scalar.into())),
            Op::Splat(lane) => Some(lane),
            Op::Bitcast(original) if self.ty(original).lanes == self.ty(value).lanes => {
                self.uniform(original).map(|lane| self.bitcast(lane, scalar))
            }
            _ => None,
        }
    }

    /// The same bytes as lanes of type `to`. A constant stays one.
    pub fn bitcast(&mut self, value: Val, to: Scalar) -> Val {
        let from = self.ty(value);
        if from.scalar == to {
            return value;
        }
        if self.constant_lane(value, 0).is_none() || from.scalar.bytes() == to.bytes() {
            if let Op::ConstLanes(lanes) = self.b.op(value) {
                return self.b.emit(Op::ConstLanes(lanes.clone()), from.with_scalar(to));
            }
            return self.b.bitcast(value, to);
        }
        let (size, mut bytes) = (from.scalar.bytes() as usize, [0; 64]);
        for lane in 0..from.lanes {
            let bits = self.constant_lane(value, lane).unwrap_or(0).to_le_bytes();
            bytes[lane as usize * size..][..size].copy_from_slice(&bits[..size]);
        }
        let lanes = bytes[..from.bytes() as usize].chunks(to.bytes() as usize);
        let lanes = lanes.map(|lane| Value::read(to, lane).bits()).collect();
        self.b.emit(Op::ConstLanes(lanes), Type::new(to, from.bytes() / to.bytes()))
    }

    /// The bytes of `value` as the type of `like`.
    pub fn bitcast_like(&mut self, value: Val, like: Val) -> Val {
        self.bitcast(value, self.ty(like).scalar)
    }

    pub fn unsigned(&mut self, value: Val) -> Val {
        self.bitcast(value, self.ty(value).scalar.unsigned())
    }

    pub fn signed(&mut self, value: Val) -> Val {
        self.bitcast(value, self.ty(value).scalar.signed())
    }

    /// `x op y` for an integer constant `y`.
    pub fn binary_with(&mut self, op: BinOp, x: Val, y: impl Into<i128>) -> Val {
        let y = self.int_like(x, y);
        self.binary(op, x, y)
    }

    /// `x op y` for an integer constant `y`.
    pub fn compare_with(&mut self, op: CmpOp, x: Val, y: impl Into<i128>) -> Val {
        let y = self.int_like(x, y);
        self.compare(op, x, y)
    }

    /// `x op y` on the bytes of both as lanes of type `lane`, with a result of the type of `x`.
    pub fn binary_as(&mut self, lane: Scalar, op: BinOp, x: Val, y: Val) -> Val {
        let (left, right) = (self.bitcast(x, lane), self.bitcast(y, lane));
        let result = self.binary(op, left, right);
        self.bitcast_like(result, x)
    }

    /// Shifts the bytes of `x` by a constant as lanes of type `lane`, and keeps its type.
    pub fn shift_as(&mut self, lane: Scalar, op: BinOp, x: Val, count: u32) -> Val {
        let lanes = self.bitcast(x, lane);
        let result = self.binary_with(op, lanes, count);
        self.bitcast_like(result, x)
    }

    /// -1 in the lanes whose top bit is set, and 0 in the others.
    pub fn sign_fill(&mut self, x: Val) -> Val {
        let lane = self.ty(x).scalar;
        self.shift_as(lane.signed(), BinOp::Shr, x, lane.bits() - 1)
    }

    /// `usual`, or in the rare case that `is_unusual` holds, what `otherwise` computes out of line.
    pub fn unless(
        &mut self,
        is_unusual: Val,
        usual: &Vector,
        otherwise: impl FnOnce(&mut Self) -> Vector,
    ) -> Vector {
        let usual = self.standard(usual);
        let types: Vec<Type> = usual.parts.iter().map(|&part| self.ty(part)).collect();
        let (rare, done) = (self.b.new_cold_block(&[]), self.b.new_block(&types));
        self.b.branch(is_unusual, rare, Edge::new(done, &usual.parts[..]));
        self.b.start(rare);
        let unusual = otherwise(self);
        let unusual = self.standard(&unusual);
        self.b.jump(Edge::new(done, &unusual.parts[..]));
        self.b.start(done);
        Vector::new(usual.ty, self.b.params(done).into())
    }

    /// The last resort: applies a scalar operation to each lane of registers of one type.
    pub fn scalarize<const N: usize>(
        &mut self,
        operands: [Val; N],
        operation: impl Fn(&mut Self, [Val; N]) -> Val,
    ) -> Val {
        let ty = self.ty(operands[0]);
        self.assemble(ty, ty.lanes, &mut |e, lane| {
            let lanes = operands.map(|operand| e.extract(operand, lane));
            operation(e, lanes)
        })
    }
}

/// The integer type that is twice as wide, with the same signedness.
pub(super) fn doubled(lane: Scalar) -> Scalar {
    Scalar::integer(2 * lane.bits(), lane.is_signed())
}
