//! Conversions, and moves between scalars and the lanes of vectors.

use regalloc2::VReg;
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{Scalar, UnOp};

use super::{Input, Selector, class_of};
use crate::wide::machine::{GENERAL, VECTOR};
use crate::wide::x86::{opcodes as op, tables};

impl Selector<'_> {
    pub(super) fn bitcast(&mut self, a: Val, to: Type) -> VReg {
        match (class_of(self.ty(a)), class_of(to)) {
            (GENERAL, VECTOR) => self.unary(op::vmov_to_vector(to.bytes()).sized(16), a),
            (VECTOR, GENERAL) => {
                self.unary_of_register(op::vmov_from_vector(to.bytes()).sized(16), a)
            }
            _ => self.reg(a),
        }
    }

    pub(super) fn convert(&mut self, a: Val, to: Type) -> VReg {
        let from = self.ty(a);
        let floats = (from.scalar.is_float(), to.scalar.is_float());
        if let &Op::Unary(UnOp::Round, unrounded) = self.op(a)
            && to.is_vector()
            && (from.scalar, to.scalar) == (Scalar::F32, Scalar::I32)
        {
            return self.unary(tables::nearest_i32().sized(to.bytes()), unrounded);
        }
        if to.is_vector() {
            let size = from.bytes().max(to.bytes());
            let form = tables::convert_lanes(from.scalar, to.scalar).sized(size);
            let narrows = floats == (false, false) && to.scalar.bytes() < from.scalar.bytes();
            return if narrows { self.unary_of_register(form, a) } else { self.unary(form, a) };
        }
        let form = || tables::convert_scalar(from.scalar, to.scalar).sized(16);
        match floats {
            (false, false) => self.extended(a, to.bytes()),
            (true, false) => self.unary(form(), a),
            (true, true) => {
                let instruction = self.with_only_source(form(), a);
                self.define(instruction)
            }
            (false, true) => {
                // The other lanes come from a register, and a zero is never waited for.
                let zero = self.constant(4, [0]);
                self.binary(form(), zero, a)
            }
        }
    }

    pub(super) fn splat(&mut self, scalar: Val, ty: Type) -> VReg {
        let (bytes, float) = (ty.scalar.bytes(), ty.scalar.is_float());
        let source: Input = match *self.op(scalar) {
            Op::Extract(vector, 0) => vector.into(),
            _ if float || self.foldable_load(scalar, bytes).is_some() => scalar.into(),
            _ if self.set.has_mask_registers() => {
                let broadcast = op::vpbroadcast_general(bytes).sized(ty.bytes());
                return self.unary_of_register(broadcast, scalar);
            }
            _ => self.unary(op::vmov_to_vector(bytes).sized(16), scalar).into(),
        };
        self.unary(op::vbroadcast(bytes, float, ty.bytes()), source)
    }

    pub(super) fn extract(&mut self, vector: Val, lane: u32) -> VReg {
        let scalar = self.ty(vector).scalar;
        let bytes = scalar.bytes();
        match (scalar.is_float(), lane as u8) {
            (true, 0) => self.reg(vector),
            (true, lane) => {
                let source = self.read(vector);
                let shuffle = if bytes == 4 { op::VSHUFPS } else { op::VSHUFPD };
                self.define(shuffle.sized(16).byte(lane).vvvv(source).rm(source))
            }
            (false, 0) => self.unary_of_register(op::vmov_from_vector(bytes).sized(16), vector),
            (false, lane) => self.unary_of_register(op::vpextr(bytes).sized(16).byte(lane), vector),
        }
    }

    pub(super) fn insert(&mut self, vector: Val, lane: u32, scalar: Val) -> VReg {
        let (bytes, lane) = (self.ty(scalar).bytes(), lane as u8);
        let is_in_vector =
            self.ty(scalar).scalar.is_float() && self.foldable_load(scalar, bytes).is_none();
        match (is_in_vector, bytes, lane) {
            (false, 4 | 8, 0) if self.is_zero(vector) => {
                self.unary(op::vmov_to_vector(bytes).sized(16), scalar)
            }
            (false, ..) => self.binary(op::vpinsr(bytes).sized(16).byte(lane), vector, scalar),
            (true, 4, _) => self.binary(op::VINSERTPS.sized(16).byte(lane << 4), vector, scalar),
            (true, _, 0) => self.binary(op::VSHUFPD.sized(16).byte(0b10), scalar, vector),
            (true, ..) => self.binary(op::vunpack(8, true, false).sized(16), vector, scalar),
        }
    }
}
