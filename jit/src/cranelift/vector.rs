//! Operations on 128-bit vectors.
//!
//! Cranelift has no name for several of the machines' instructions, and instead recognises the
//! sequence that WebAssembly's equivalent stands for. Those sequences are spelt out here.

use cranelift_codegen::ir::{InstBuilder, Value, types};
use stripmine_ir::target::InstructionSet::{Sse4, Sse4Fma};
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::translate::{Translator, register_type, vector_type};

impl Translator<'_> {
    /// Gives `None` for an operation that is not legal.
    pub fn vector_op(&mut self, op: &Op, ty: Type) -> Option<Value> {
        if self.set.is_neon()
            && let Some(value) = self.neon_op(op, ty)
        {
            return Some(value);
        }
        let (values, lane) = (&self.values, ty.scalar);
        Some(match *op {
            Op::ConstLanes(ref bits) => self.constant_lanes(lane, |k| bits[k]),
            Op::Unary(op, a) => self.unary(op, lane, values[a]),
            Op::Binary(op, a, b) => self.binary(op, lane, values[a], values[b])?,
            Op::Compare(op, a, b) => {
                self.compare(op, self.function.ty(a).scalar, values[a], values[b])
            }
            Op::Fma(a, b, c) => self.at.ins().fma(values[a], values[b], values[c]),
            Op::AndNot(a, b) => self.at.ins().band_not(values[a], values[b]),
            Op::Select(mask, a, b) => self.blend(values[mask], values[a], values[b]),
            Op::Cast(a) => self.convert(a, lane),

            Op::Saturating(op, a, b) => match (op == BinOp::Add, lane.is_signed()) {
                (true, true) => self.at.ins().sadd_sat(values[a], values[b]),
                (true, false) => self.at.ins().uadd_sat(values[a], values[b]),
                (false, true) => self.at.ins().ssub_sat(values[a], values[b]),
                (false, false) => self.at.ins().usub_sat(values[a], values[b]),
            },
            Op::Average(a, b) => self.at.ins().avg_round(values[a], values[b]),
            Op::MulAddPairs(a, b) => self.multiply_add_pairs(values[a], values[b]),
            Op::Pack(a, b) if lane.is_signed() => self.at.ins().snarrow(values[a], values[b]),
            Op::Pack(a, b) => self.at.ins().unarrow(values[a], values[b]),

            Op::Splat(a) => self.at.ins().splat(register_type(ty), values[a]),
            Op::Extract(a, k) => self.at.ins().extractlane(values[a], k as u8),
            Op::Insert(a, k, b) => self.at.ins().insertlane(values[a], values[b], k as u8),
            Op::Shuffle(ref sources, ref pattern) => self.shuffle(sources, pattern, lane),
            Op::LookupBytes { table, indices } => {
                self.at.ins().x86_pshufb(values[table], values[indices])
            }
            Op::Any(mask) => self.at.ins().vany_true(values[mask]),
            Op::MaskToBits(mask) => {
                let bits = self.at.ins().vhigh_bits(types::I32, values[mask]);
                self.ins().uextend(types::I64, bits)
            }
            _ => return None,
        })
    }

    pub fn constant_lanes(&mut self, lane: Scalar, bits: impl Fn(usize) -> u64) -> Value {
        let size = lane.bytes() as usize;
        let bytes: Vec<u8> = (0..16).map(|k| bits(k / size).to_le_bytes()[k % size]).collect();
        let constant = self.at.func.dfg.constants.insert(bytes.into());
        self.ins().vconst(vector_type(lane), constant)
    }

    fn blend(&mut self, mask: Value, then: Value, otherwise: Value) -> Value {
        let ty = self.type_of(then);
        if !matches!(self.set, Sse4 | Sse4Fma) {
            let mask = self.bitcast(mask, ty);
            return self.ins().bitselect(mask, then, otherwise);
        }
        let lanes = if ty.lane_bits() < 32 { types::I8X16 } else { ty.as_int() };
        let [mask, then, otherwise] = [mask, then, otherwise].map(|v| self.bitcast(v, lanes));
        let blended = self.ins().blendv(mask, then, otherwise);
        self.bitcast(blended, ty)
    }

    fn convert(&mut self, source: Val, to: Scalar) -> Value {
        let (a, from) = (self.values[source], self.function.ty(source).scalar);
        let result = vector_type(to);
        match (from, to) {
            (Scalar::F32, Scalar::F64) => self.ins().fvpromote_low(a),
            (Scalar::F64, Scalar::F32) => self.ins().fvdemote(a),
            (Scalar::I32, Scalar::F64) => {
                let wide = self.ins().swiden_low(a);
                self.ins().fcvt_from_sint(result, wide)
            }
            (Scalar::F64, Scalar::I32) => {
                let wide = self.ins().fcvt_to_sint_sat(types::I64X2, a);
                let zero = self.constant_lanes(Scalar::I64, |_| 0);
                self.ins().snarrow(wide, zero)
            }
            _ if to.is_float() && from.is_signed() => self.ins().fcvt_from_sint(result, a),
            _ if to.is_float() => self.ins().fcvt_from_uint(result, a),
            _ if from.is_float() && to.is_signed() => self.ins().fcvt_to_sint_sat(result, a),
            _ if from.is_float() => self.ins().fcvt_to_uint_sat(result, a),
            _ => {
                let whole = self.upper_half(source);
                self.widen(whole.unwrap_or(a), from.is_signed(), whole.is_some())
            }
        }
    }

    /// The low or the high lanes, twice as wide.
    pub fn widen(&mut self, a: Value, signed: bool, high: bool) -> Value {
        match (signed, high) {
            (true, true) => self.ins().swiden_high(a),
            (true, false) => self.ins().swiden_low(a),
            (false, true) => self.ins().uwiden_high(a),
            (false, false) => self.ins().uwiden_low(a),
        }
    }

    /// The vector whose upper half is the lower half of `value`, if a shuffle put it there.
    pub fn upper_half(&self, value: Val) -> Option<Value> {
        let Op::Shuffle(sources, pattern) = self.function.op(value) else { return None };
        let half = pattern.len() as u32 / 2;
        let moves_down = pattern.iter().zip(half..2 * half).all(|(&lane, upper)| lane == upper);
        moves_down.then(|| self.values[sources[0]])
    }

    /// `pmaddwd`
    fn multiply_add_pairs(&mut self, a: Value, b: Value) -> Value {
        let [a_low, b_low] = [a, b].map(|factor| self.ins().swiden_low(factor));
        let [a_high, b_high] = [a, b].map(|factor| self.ins().swiden_high(factor));
        let low = self.ins().imul(a_low, b_low);
        let high = self.ins().imul(a_high, b_high);
        self.ins().iadd_pairwise(low, high)
    }

    fn shuffle(&mut self, sources: &[Val], pattern: &[u32], lane: Scalar) -> Value {
        let mut picks = byte_pattern(pattern, lane.bytes() as usize);
        let first = self.bitcast(self.values[sources[0]], types::I8X16);
        let is_zero = |value| self.function.constant(value).is_some_and(|zero| zero.bits() == 0);
        let shuffled = match *sources {
            [_, second] if is_zero(second) && matches!(self.set, Sse4 | Sse4Fma) => {
                picks.iter_mut().filter(|pick| **pick >= 16).for_each(|pick| *pick = 0x80);
                let indices = self.constant_lanes(Scalar::U8, |k| picks[k].into());
                self.ins().x86_pshufb(first, indices)
            }
            _ => {
                let second = match sources.get(1) {
                    Some(&second) => self.bitcast(self.values[second], types::I8X16),
                    None => first,
                };
                let picks = self.at.func.dfg.immediates.push(picks[..].into());
                self.ins().shuffle(first, second, picks)
            }
        };
        self.bitcast(shuffled, vector_type(lane))
    }
}

/// The source of each byte. Unspecified lanes are chosen so that the shuffle moves pieces that are
/// as large as possible, and otherwise leaves them in place, since more instructions can do that.
fn byte_pattern(pattern: &[u32], lane_bytes: usize) -> [u8; 16] {
    let wanted = |k: usize| {
        let lane = pattern[k / lane_bytes];
        (lane != Op::ANY_LANE).then(|| lane as usize * lane_bytes + k % lane_bytes)
    };
    let home = (0..16).find_map(wanted).unwrap_or(0) & 16;
    let in_pieces = |size: usize| {
        std::array::from_fn(|k| {
            let start = k - k % size;
            let source = (start..start + size).find_map(wanted).unwrap_or(home + k);
            (source - source % size + k % size) as u8
        })
    };
    let agrees = |picks: &[u8; 16]| (0..16).all(|k| wanted(k).is_none_or(|w| w == picks[k].into()));
    [8, 4, 2].into_iter().map(in_pieces).find(agrees).unwrap_or_else(|| in_pieces(1))
}
