//! Masks: changing their width, testing them, and moving them to and from bits and numbers.

use stripmine_ir::Scalar::{self, Bool, I8, I16, U8, U32, U64};
use stripmine_ir::target::Resize;
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp, Value};

use super::emitter::Emitter;
use super::range::Range;
use super::vector::Vector;

impl Emitter<'_> {
    /// A mask for vectors of type `ty` that has the lanes set for which `is_set` holds.
    pub fn constant_mask(&mut self, ty: Type, is_set: impl Fn(u32) -> bool) -> Vector {
        self.generate(ty.with_scalar(ty.scalar.signed()), |e, register, first| {
            let lane = |k| -i128::from(first + k < ty.lanes && is_set(first + k));
            e.b.integers(e.set.mask_type(register), lane)
        })
    }

    /// The same mask, for lanes as wide as `lane`.
    pub fn mask_for(&mut self, mask: &Vector, lane: Scalar) -> Vector {
        let ty = mask.ty.with_scalar(lane.signed());
        if mask.ty == ty {
            return mask.clone();
        }
        if self.set.has_mask_registers() {
            let (cut, lanes) = (self.recut(mask, self.standard_step(ty)), self.register(ty).lanes);
            return Vector::new(
                ty,
                cut.parts.iter().map(|&part| self.resize(part, lanes)).collect(),
            );
        }
        // The user of the mask may absorb a complement, so that comes last.
        if let Some(opposite) = self.opposite(mask) {
            let converted = self.mask_for(&opposite, lane);
            return self.map(&converted, Self::not);
        }
        let converted = self.cast(mask, ty.scalar, Range::new(-1, 0));
        self.standard(&converted)
    }

    /// The mask of which `mask` is the complement, if that is how it is computed.
    fn opposite(&self, mask: &Vector) -> Option<Vector> {
        let parts = mask.parts.iter().map(|&part| self.complemented(part));
        Some(Vector::new(mask.ty, parts.collect::<Option<_>>()?))
    }

    /// The parts of a mask, with the garbage lanes of a short one cleared.
    pub fn exact_mask(&mut self, mask: &Vector) -> Vector {
        if mask.ty.bytes() >= 16 {
            return mask.clone();
        }
        let real = self.constant_mask(mask.ty, |_| true);
        self.zip(mask, &real, |e, mask, real| e.binary(BinOp::And, mask, real))
    }

    /// `set` where the mask is, and zero elsewhere.
    pub fn mask_to_number(&mut self, mask: &Vector, set: Value) -> Vector {
        let register = self.register(mask.ty.with_scalar(set.ty()));
        self.map(mask, |e, part| {
            let (set, clear) = (e.b.constant(set, register.lanes), e.zero(register));
            e.select(part, set, clear)
        })
    }

    /// Applies an operation on data, which moves lanes about, to masks.
    pub fn as_data(
        &mut self,
        masks: &[Vector],
        operation: impl FnOnce(&mut Self, &[Vector]) -> Vector,
    ) -> Vector {
        if !self.set.has_mask_registers() {
            let result = operation(self, masks);
            return self.standard(&result);
        }
        let all_ones = Value::integer(masks[0].ty.scalar, -1);
        let data: Vec<Vector> =
            masks.iter().map(|mask| self.mask_to_number(mask, all_ones)).collect();
        let result = operation(self, &data);
        self.map(&result, |e, part| e.compare_with(CmpOp::Lt, part, 0))
    }

    pub fn shuffle_masks(&mut self, sources: &[Vector], pattern: &[u32]) -> Vector {
        // Taking or joining whole parts moves nothing.
        let (ty, step) = (sources[0].ty.with_lanes(pattern.len() as u32), sources[0].step);
        let is_part = |run: &[u32]| {
            run[0].is_multiple_of(step) && run.iter().copied().eq(run[0]..run[0] + step)
        };
        if step == self.standard_step(ty) && pattern.chunks(step as usize).all(is_part) {
            let all: Vec<Val> = sources.iter().flat_map(|source| source.parts.clone()).collect();
            let parts = pattern.chunks(step as usize).map(|run| all[(run[0] / step) as usize]);
            return Vector::new(ty, parts.collect());
        }
        // A mask register is cut by a shift.
        if let Some(Resize::Piece(index)) = Resize::of(sources.len(), sources[0].ty.lanes, pattern)
            && self.set.has_mask_registers()
            && ty.is_vector()
            && ty.lanes < step
        {
            let piece = self.recut(&sources[0], ty.lanes).parts[index as usize];
            return Vector::new(
                ty,
                [self.resize(piece, self.register(ty).lanes)].into_iter().collect(),
            );
        }
        self.as_data(sources, |e, data| e.shuffle(data, pattern))
    }

    /// Compares parts of masks, with `false` less than `true`.
    pub fn compare_masks(&mut self, op: CmpOp, x: Val, y: Val) -> Val {
        match op {
            CmpOp::Ne => self.binary(BinOp::Xor, x, y),
            CmpOp::Lt => self.compare_masks(CmpOp::Gt, y, x),
            CmpOp::Gt => {
                let clear = self.not(y);
                self.binary(BinOp::And, x, clear)
            }
            _ => {
                let opposite = op.negated(Bool).expect("truth values are totally ordered");
                let opposite = self.compare_masks(opposite, x, y);
                self.not(opposite)
            }
        }
    }

    /// Selects between parts of masks.
    pub fn select_masks(&mut self, mask: Val, then: Val, otherwise: Val) -> Val {
        if !self.set.has_mask_registers() {
            return self.select(mask, then, otherwise);
        }
        let clear = self.not(mask);
        let then = self.binary(BinOp::And, then, mask);
        let otherwise = self.binary(BinOp::And, otherwise, clear);
        self.binary(BinOp::Or, then, otherwise)
    }

    /// -1 or 0, from a scalar `bool`.
    pub fn all_or_nothing(&mut self, condition: Val, ty: Scalar) -> Val {
        let bit = self.b.cast(condition, ty);
        self.unary(UnOp::Neg, bit)
    }

    pub fn splat_mask(&mut self, condition: Val, ty: Type) -> Vector {
        self.generate(ty, |e, register, _| match e.set.mask_type(register) {
            mask @ Type { scalar: Bool, .. } => {
                let bits = e.all_or_nothing(condition, U64);
                e.b.emit(Op::MaskFromBits(bits), mask)
            }
            mask => {
                let lane = e.all_or_nothing(condition, mask.scalar);
                e.b.splat(lane, mask.lanes)
            }
        })
    }

    /// A `u64` with a bit for each of up to 64 lanes.
    pub fn mask_to_bits(&mut self, mask: &Vector) -> Val {
        let lanes = low_bits(mask.ty.lanes);
        if let [only] = mask.parts[..]
            && let Some(&bits) = self.mask_bits.get(&only)
        {
            let is_exact = self.range(bits).within(0, lanes.into());
            return if is_exact { bits } else { self.binary_with(BinOp::And, bits, lanes) };
        }
        // Packing is cheaper than moving many parts to scalars and joining them there.
        let many = if self.set.is_neon() { 2 } else { 4 };
        let packs = mask.parts.len() >= many || (mask.ty.scalar == I16 && self.set.is_wide());
        let mask = if packs { self.mask_for(mask, I8) } else { mask.clone() };
        let mut bits = self.zero(U64.into());
        for (first, &part) in (0..).step_by(mask.step as usize).zip(&mask.parts) {
            let piece = self.b.emit(Op::MaskToBits(part), U64.into());
            let piece = self.binary_with(BinOp::Shl, piece, first);
            bits = self.binary(BinOp::Or, bits, piece);
        }
        match mask.ty.bytes() < 16 {
            true => self.binary_with(BinOp::And, bits, lanes),
            false => bits,
        }
    }

    pub fn mask_from_bits(&mut self, bits: Val, ty: Type) -> Vector {
        let mask = self.spread_bits(bits, ty);
        // A constant is shared with masks that have nothing to do with these bits.
        if self.constant_lane(mask.parts[0], 0).is_none() {
            self.mask_bits.insert(mask.parts[0], bits);
        }
        mask
    }

    fn spread_bits(&mut self, bits: Val, ty: Type) -> Vector {
        let width = ty.scalar.bits();
        self.generate(ty, |e, register, first| {
            if e.set.has_mask_registers() {
                let own = e.binary_with(BinOp::Shr, bits, first);
                return e.b.emit(Op::MaskFromBits(own), e.set.mask_type(register));
            }
            // Each lane gets a copy of the word that has its bit, and tests that bit.
            let word = if width == 8 { U32 } else { ty.scalar };
            let skipped = first / word.bits() * word.bits();
            let own = e.binary_with(BinOp::Shr, bits, skipped);
            let own = e.b.cast(own, word);
            let mut copies = e.b.splat(own, register.bytes() / word.bytes());
            if width == 8 {
                let bytes = e.bitcast(copies, U8);
                let spread = e.permute(&[bytes], |k| k / 16 * 16 + (first - skipped + k) / 8);
                copies = e.bitcast(spread, I8);
            }
            let weights = e.b.integers(register, |k| 1 << ((first + k) % width));
            let own_bit = e.binary(BinOp::And, copies, weights);
            e.compare(CmpOp::Eq, own_bit, weights)
        })
    }

    /// `Or`, `And` or `Xor` of all lanes, as a scalar `bool`.
    pub fn reduce_mask(&mut self, op: BinOp, mask: &Vector) -> Val {
        let mut part = self.combine(op, &mask.parts);
        let mut one = Vector::new(mask.ty.with_lanes(mask.step), [part][..].into());
        if op == BinOp::Xor {
            let count = self.count_lanes(&one);
            let parity = self.binary_with(BinOp::And, count, 1);
            return self.compare_with(CmpOp::Ne, parity, 0);
        }
        // Is any lane set, or any lane clear? "All are set" is "none is clear".
        let mut seeks_set = op == BinOp::Or;
        if let Some(opposite) = self.opposite(&one) {
            (part, one, seeks_set) = (opposite.parts[0], opposite, !seeks_set);
        }
        if !self.set.is_wide() && one.ty.bytes() == 16 {
            let sought = if seeks_set { part } else { self.not(part) };
            let found = self.b.emit(Op::Any(sought), Type::BOOL);
            return if op == BinOp::Or { found } else { self.not(found) };
        }
        if self.ty(part).scalar == I16 {
            one = self.reinterpret(&one, I8);
        }
        let bits = self.mask_to_bits(&one);
        // A constant of 32 bits fits into the instruction, and a mask register has a test of its own.
        let is_tested = self.set.has_mask_registers() && one.ty.lanes >= 8;
        let bits = if one.ty.lanes <= 32 && !is_tested { self.b.cast(bits, U32) } else { bits };
        let none_found = if seeks_set { 0 } else { low_bits(one.ty.lanes) };
        self.compare_with(if op == BinOp::Or { CmpOp::Ne } else { CmpOp::Eq }, bits, none_found)
    }

    /// The number of lanes that are set, as a `u64`.
    pub fn count_lanes(&mut self, mask: &Vector) -> Val {
        let lanes = mask.ty.lanes.min(64);
        (0..mask.ty.lanes / lanes).fold(self.zero(U64.into()), |total, k| {
            let bits = self.mask_to_bits(&self.slice(mask, k * lanes, lanes));
            let count = self.unary(UnOp::Popcount, bits);
            self.binary(BinOp::Add, total, count)
        })
    }
}

/// A number with its lowest `count` bits set, for a count from 1 to 64.
pub(super) fn low_bits(count: u32) -> u64 {
    u64::MAX >> (64 - count)
}
