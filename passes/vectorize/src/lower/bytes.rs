//! Finds shifts and masks that only move whole bytes within each lane, as in a change of byte order,
//! and makes them one shuffle.

use stripmine_ir::target::InstructionSet;
use stripmine_ir::vector::{Backend, Op, Val};
use stripmine_ir::{BinOp, Scalar};

use super::Lowerer;

/// How many operations back the bytes are followed.
const DEPTH: u32 = 10;

/// For each byte of a lane, the value and the byte of it that it is a copy of, or `None` for a zero.
type Origins = Vec<Option<(Val, u32)>>;

impl Lowerer<'_> {
    /// A shuffle that equals the vector `value`, if it is a permutation of the bytes of another.
    pub(super) fn as_byte_shuffle(&mut self, value: Val) -> Option<Val> {
        let ty = self.b.ty(value);
        let has_shuffle =
            self.job.target.instruction_set(Backend::Cranelift) != InstructionSet::Sse2;
        if !has_shuffle || !ty.scalar.is_integer() || ty.scalar.bytes() == 1 {
            return None;
        }
        let origins: Vec<(Val, u32)> =
            self.origins(value, DEPTH).into_iter().collect::<Option<_>>()?;
        let source = origins[0].0;
        (source != value && origins.iter().all(|origin| origin.0 == source)).then(|| {
            let (size, bytes) = (ty.scalar.bytes(), self.b.bitcast(source, Scalar::U8));
            let pattern = (0..ty.bytes()).map(|k| k / size * size + origins[(k % size) as usize].1);
            let moved = self.b.shuffle(&[bytes], pattern);
            self.b.bitcast(moved, ty.scalar)
        })
    }

    fn origins(&self, value: Val, depth: u32) -> Origins {
        let size = self.b.ty(value).scalar.bytes();
        let moved = (depth > 0).then(|| self.moved_bytes(value, depth - 1)).flatten();
        moved.unwrap_or_else(|| (0..size).map(|byte| Some((value, byte))).collect())
    }

    fn moved_bytes(&self, value: Val, depth: u32) -> Option<Origins> {
        let &Op::Binary(op, x, y) = self.b.op(value) else { return None };
        if op == BinOp::Or {
            let either = |pair: (Option<_>, Option<_>)| match pair {
                (Some(_), Some(_)) => None,
                (a, b) => Some(a.or(b)),
            };
            return self
                .origins(x, depth)
                .into_iter()
                .zip(self.origins(y, depth))
                .map(either)
                .collect();
        }
        let (ty, constant) = (self.b.ty(value).scalar, self.b.as_const(y)?.bits());
        let (size, count) = (ty.bytes() as usize, constant as usize % ty.bits() as usize);
        let places = (count % 8 == 0).then_some(count / 8);
        let mut bytes = self.origins(x, depth);
        match op {
            BinOp::Shl => bytes = [vec![None; places?], bytes].concat()[..size].to_vec(),
            BinOp::Shr if !ty.is_signed() => {
                bytes = [bytes, vec![None; places?]].concat()[places?..].to_vec()
            }
            BinOp::Rotl => bytes.rotate_right(places?),
            BinOp::Rotr => bytes.rotate_left(places?),
            BinOp::And => {
                for (byte, mask) in bytes.iter_mut().zip(constant.to_le_bytes()) {
                    match mask {
                        0 => *byte = None,
                        0xff => {}
                        _ => return None,
                    }
                }
            }
            _ => return None,
        }
        Some(bytes)
    }
}
