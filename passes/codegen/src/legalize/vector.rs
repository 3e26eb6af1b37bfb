//! Values of any length, as lists of registers.

use smallvec::{SmallVec, smallvec};
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::emitter::Emitter;

pub(super) type Parts = SmallVec<[Val; 4]>;

/// Each part is the shortest register that holds `step` lanes, and any lanes past those are
/// garbage. In the *standard* layout the parts are as few as they can be. A scalar is one part.
///
/// A mask has the type of the signed integers that it can govern, even if its parts are `bool`s.
#[derive(Clone, Debug)]
pub(super) struct Vector {
    pub ty: Type,
    pub step: u32,
    pub parts: Parts,
}

impl Vector {
    pub fn new(ty: Type, parts: Parts) -> Vector {
        Vector { ty, step: ty.lanes / parts.len() as u32, parts }
    }
}

impl Emitter<'_> {
    /// The lanes in each part of the standard layout.
    pub fn standard_step(&self, ty: Type) -> u32 {
        ty.lanes.min(self.set.vector_bytes() / ty.scalar.bytes())
    }

    /// The type of the parts of the standard layout.
    pub fn register(&self, ty: Type) -> Type {
        match ty.is_vector() {
            true => ty.with_lanes(self.standard_step(ty).max(16 / ty.scalar.bytes())),
            false => ty,
        }
    }

    /// All the lanes of a legal value.
    pub fn single(&self, value: Val) -> Vector {
        Vector::new(self.ty(value), smallvec![value])
    }

    /// A vector in the standard layout, from the type and the first lane of each part.
    pub fn generate(
        &mut self,
        ty: Type,
        mut part: impl FnMut(&mut Self, Type, u32) -> Val,
    ) -> Vector {
        let (register, step) = (self.register(ty), self.standard_step(ty));
        Vector::new(ty, (0..ty.lanes / step).map(|k| part(self, register, k * step)).collect())
    }

    /// Applies an operation that keeps the size of the lanes, but perhaps not their type.
    pub fn map(&mut self, x: &Vector, mut operation: impl FnMut(&mut Self, Val) -> Val) -> Vector {
        self.zip(x, x, |e, part, _| operation(e, part))
    }

    /// Like [`Emitter::map`], for two vectors with lanes of one size.
    pub fn zip(
        &mut self,
        x: &Vector,
        y: &Vector,
        mut operation: impl FnMut(&mut Self, Val, Val) -> Val,
    ) -> Vector {
        let (x, y) = (self.standard(x), self.standard(y));
        let parts: Parts =
            x.parts.iter().zip(&y.parts).map(|(&x, &y)| operation(self, x, y)).collect();
        let scalar = match self.ty(parts[0]).scalar {
            Scalar::Bool if x.ty.is_vector() => x.ty.scalar.signed(),
            scalar => scalar,
        };
        Vector::new(x.ty.with_scalar(scalar), parts)
    }

    /// The same bytes as lanes of type `to`.
    pub fn reinterpret(&mut self, x: &Vector, to: Scalar) -> Vector {
        let parts = x.parts.iter().map(|&part| self.bitcast(part, to)).collect();
        Vector::new(Type::new(to, x.ty.bytes() / to.bytes()), parts)
    }

    pub fn standard(&mut self, x: &Vector) -> Vector {
        self.recut(x, self.standard_step(x.ty))
    }

    /// The same lanes, `step` to a part.
    pub fn recut(&mut self, x: &Vector, step: u32) -> Vector {
        if x.step < step {
            let parts = x.parts.chunks(2).map(|pair| self.join(pair[0], pair[1], x.step)).collect();
            return self.recut(&Vector::new(x.ty, parts), step);
        }
        if x.step == step {
            return x.clone();
        }
        let piece =
            |k: u32| self.piece(x.parts[(k * step / x.step) as usize], k * step % x.step, step);
        Vector::new(x.ty, (0..x.ty.lanes / step).map(piece).collect())
    }

    /// A register that starts with `count` lanes of `part`, from `first` on.
    fn piece(&mut self, part: Val, first: u32, count: u32) -> Val {
        let lane = self.ty(part).scalar;
        let lanes = if lane == Scalar::Bool { count } else { count.max(16 / lane.bytes()) };
        let block = self.aligned_piece(part, first / lanes, lanes);
        match first % lanes {
            0 => block,
            first => self.permute(&[block], |k| if k < count { first + k } else { Op::ANY_LANE }),
        }
    }

    /// Piece number `index` of a register cut into legal pieces of `lanes` lanes.
    pub fn aligned_piece(&mut self, part: Val, index: u32, lanes: u32) -> Val {
        let (ty, first) = (self.ty(part).with_lanes(lanes), index * lanes);
        match self.b.op(part) {
            _ if self.ty(part) == ty => part,
            op @ (Op::Const(_) | Op::Splat(_)) => self.b.emit(op.clone(), ty),
            Op::ConstLanes(bits) => {
                self.b.emit(Op::ConstLanes(bits[first as usize..][..lanes as usize].into()), ty)
            }
            _ => self.b.shuffle(&[part], first..first + lanes),
        }
    }

    /// A register of `lanes` lanes that starts as `part` does.
    pub fn resize(&mut self, part: Val, lanes: u32) -> Val {
        match self.ty(part).lanes {
            held if held >= lanes => self.aligned_piece(part, 0, lanes),
            held => {
                self.b.shuffle(&[part], (0..lanes).map(|k| if k < held { k } else { Op::ANY_LANE }))
            }
        }
    }

    /// The first `count` lanes of `low`, then those of `high`.
    pub fn join(&mut self, low: Val, high: Val, count: u32) -> Val {
        let lanes = self.ty(low).lanes;
        if count == lanes {
            return self.b.shuffle(&[low, high], 0..2 * lanes);
        }
        self.permute(&[low, high], |k| match k / count {
            0 => k,
            1 => lanes + k - count,
            _ => Op::ANY_LANE,
        })
    }

    /// Lanes `first..first + count` of a vector in the standard layout. They fill whole parts.
    pub fn slice(&self, x: &Vector, first: u32, count: u32) -> Vector {
        let parts = &x.parts[(first / x.step) as usize..][..(count / x.step) as usize];
        Vector::new(x.ty.with_lanes(count), parts.into())
    }

    /// A lane of a register.
    pub fn extract(&mut self, part: Val, lane: u32) -> Val {
        let lanes = 16 / self.ty(part).scalar.bytes();
        let block = self.aligned_piece(part, lane / lanes, lanes);
        self.b.extract(block, lane % lanes)
    }

    /// A lane of a vector.
    pub fn lane(&mut self, x: &Vector, lane: u32) -> Val {
        self.extract(x.parts[(lane / x.step) as usize], lane % x.step)
    }

    /// A vector with one lane replaced.
    pub fn insert(&mut self, x: &Vector, lane: u32, scalar: Val) -> Vector {
        let mut result = x.clone();
        let (part, lane) = (&mut result.parts[(lane / x.step) as usize], lane % x.step);
        let ty = self.ty(*part);
        *part = if ty.bytes() == 16 {
            self.b.emit(Op::Insert(*part, lane, scalar), ty)
        } else {
            let everywhere = self.b.splat(scalar, ty.lanes);
            self.blend([*part, everywhere], |k| Some(k == lane))
        };
        result
    }

    /// A register of type `ty` whose first `count` lanes come from `lane`, which is called in order.
    pub fn assemble(
        &mut self,
        ty: Type,
        count: u32,
        lane: &mut dyn FnMut(&mut Self, u32) -> Val,
    ) -> Val {
        if ty.bytes() > 16 {
            let half = ty.with_lanes(ty.lanes / 2);
            let low = self.assemble(half, half.lanes, lane);
            let high = self.assemble(half, half.lanes, &mut |e, k| lane(e, half.lanes + k));
            return self.join(low, high, half.lanes);
        }
        let first = lane(self, 0);
        let start = self.b.splat(first, ty.lanes);
        (1..count).fold(start, |block, k| {
            let scalar = lane(self, k);
            self.b.emit(Op::Insert(block, k, scalar), ty)
        })
    }

    /// Combines the two halves until one lane is left, so the order is the same on every target.
    pub fn reduce(&mut self, op: BinOp, x: &Vector) -> Val {
        let x = self.standard(x);
        let (mut part, mut lanes) = (self.combine(op, &x.parts), x.step);
        while lanes > 1 {
            lanes /= 2;
            let (low, high) = (self.piece(part, 0, lanes), self.piece(part, lanes, lanes));
            part = self.binary(op, low, high);
        }
        self.extract(part, 0)
    }

    /// Combines a power of two of registers, lane by lane.
    pub fn combine(&mut self, op: BinOp, parts: &[Val]) -> Val {
        if let [only] = parts {
            return *only;
        }
        let (low, high) = parts.split_at(parts.len() / 2);
        let halved: Parts = low.iter().zip(high).map(|(&x, &y)| self.binary(op, x, y)).collect();
        self.combine(op, &halved)
    }
}
