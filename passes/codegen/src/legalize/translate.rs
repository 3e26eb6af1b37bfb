//! Hands each abstract instruction to the expansion for it.

use stripmine_ir::Scalar::{self, Bool, I32};
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Value};

use super::emitter::Emitter;
use super::gather::Places;
use super::rebuild::Rebuilder;
use super::vector::{Parts, Vector};
use super::widths::{is_mask, suits_any_width};

impl Rebuilder<'_> {
    /// Gives `None` for a store, and for a mask that is made only where it is used.
    pub fn translate(&mut self, value: Val) -> Option<Vector> {
        let (op, ty) = (self.source.op(value), self.source.ty(value));
        match op {
            Op::Store { .. } | Op::Scatter { .. } => {
                self.write(op, ty);
                None
            }
            // Cranelift ignores the hint to stream, so there is nothing to wait for.
            Op::Fence => {
                self.e.set.is_wide().then(|| self.e.b.emit(Op::Fence, ty));
                None
            }
            _ if is_mask(ty) => {
                (!suits_any_width(op)).then(|| self.make_mask(op, self.held_type(value)))
            }
            _ => Some(self.make_data(op, ty)),
        }
    }

    /// Applies an operation to the corresponding parts of operands that have as many as `ty`.
    fn lanewise<const N: usize>(
        &mut self,
        ty: Type,
        operands: [Val; N],
        operation: impl Fn(&mut Emitter, [Val; N]) -> Val,
    ) -> Vector {
        let operands = operands.map(|operand| match self.source.ty(operand).scalar {
            Bool => self.mask(operand, ty.scalar).parts,
            _ => self.vector(operand).parts,
        });
        // The count of a shift may be one scalar for all the parts.
        let part = |parts: &Parts, k: usize| parts[k.min(parts.len() - 1)];
        let result = |k| operation(&mut self.e, operands.each_ref().map(|parts| part(parts, k)));
        Vector::new(ty, (0..operands[0].len()).map(result).collect())
    }

    fn make_data(&mut self, op: &Op, ty: Type) -> Vector {
        let source = self.source;
        let register = self.e.register(ty);
        match *op {
            Op::Const(_)
            | Op::TableAddress(_)
            | Op::SlotAddress(_)
            | Op::FunctionAddress(_)
            | Op::Call(..) => {
                let mut op = op.clone();
                op.for_each_operand_mut(|operand| *operand = self.scalar(*operand));
                self.e.generate(ty, |e, register, _| e.b.emit(op.clone(), register))
            }
            Op::ConstLanes(ref lanes) => self.e.generate(ty, |e, register, first| {
                let bits = (first..first + register.lanes).map(|k| lanes[(k % ty.lanes) as usize]);
                e.b.emit(Op::ConstLanes(bits.collect()), register)
            }),
            Op::Splat(x) => {
                let scalar = self.scalar(x);
                self.e.generate(ty, |e, register, _| e.b.splat(scalar, register.lanes))
            }

            Op::Unary(op, x) => self.lanewise(ty, [x], |e, [x]| e.unary(op, x)),
            Op::Binary(op, x, y) => match self.counted_mask(op, x, y) {
                Some((count, mask)) => self.lanewise(ty, [count, mask], |e, [count, mask]| {
                    let next = e.binary_with(BinOp::Add, count, 1);
                    e.select(mask, next, count)
                }),
                None => {
                    if op == BinOp::Mul || op.divides_integers(ty.scalar) {
                        [x, y].into_iter().for_each(|operand| self.pass_range_on(operand));
                    }
                    self.lanewise(ty, [x, y], |e, [x, y]| e.binary(op, x, y))
                }
            },
            Op::Compare(op, x, y) => self.lanewise(ty, [x, y], |e, [x, y]| e.compare(op, x, y)),
            Op::Fma(x, y, z) => self.lanewise(ty, [x, y, z], |e, [x, y, z]| e.fma(x, y, z)),
            Op::Select(mask, x, y) => {
                self.lanewise(ty, [mask, x, y], |e, [mask, x, y]| e.select(mask, x, y))
            }
            Op::Cast(x) => self.cast(x, ty),
            Op::Bitcast(x) => self.lanewise(ty, [x], |e, [x]| e.bitcast(x, ty.scalar)),
            Op::Saturating(op, x, y) => {
                self.on_registers(ty, [x, y], |x, y| Op::Saturating(op, x, y))
            }
            Op::Average(x, y) => self.on_registers(ty, [x, y], Op::Average),
            Op::MulAddPairs(x, y) => self.on_registers(ty, [x, y], Op::MulAddPairs),
            Op::MulAddQuads(x, y) => self.lanewise(ty, [x, y], |e, [x, y]| e.dot_product(x, y)),
            Op::SumAbsDiff(x, y) => self.lanewise(ty, [x, y], |e, [x, y]| e.sum_abs_diff(x, y)),
            Op::SaturatingCast(x) => {
                let lanes = self.vector(x);
                self.e.saturate(&lanes, ty.scalar, self.range(x))
            }

            Op::Shuffle(ref sources, ref pattern) if ty.scalar != Bool => {
                let step = self.e.preferred_step(source.ty(sources[0]), sources.len(), pattern);
                let in_steps = |&x: &Val| self.in_steps(x, step.unwrap_or(u32::MAX));
                let sources: Vec<Vector> = sources.iter().map(in_steps).collect();
                self.e.shuffle(&sources, pattern)
            }
            Op::Insert(x, lane, scalar) => {
                let lanes = self.vector(x);
                self.e.insert(&lanes, lane, self.scalar(scalar))
            }
            Op::Lookup { table, indices } => {
                let (table, indices) = (self.vector(table), self.vector(indices));
                self.e.lookup(&table, &indices)
            }
            Op::Compress { value, mask } => {
                let (value, mask) = (self.vector(value), self.mask(mask, ty.scalar));
                self.e.compress(&value, &mask)
            }
            Op::Expand { value, mask } => {
                let (value, mask) = (self.vector(value), self.mask(mask, ty.scalar));
                self.e.expand(&value, &mask)
            }

            Op::Load { address, mask: None } => {
                self.e.load(ty, self.address(address), self.e.standard_step(ty))
            }
            Op::Load { address, mask: Some(mask) } => {
                let mask = self.mask(mask, ty.scalar);
                self.e.masked_load(ty, self.address(address), &mask)
            }
            Op::Gather { base, indices, scale, mask } => {
                let mut places = self.places(base, indices, scale, mask, ty.scalar);
                (places.origin, places.factor) = match *source.op(indices) {
                    Op::Binary(BinOp::Mul, rows, factor)
                        if source.ty(rows).scalar == Scalar::I64
                            && let Some(factor) = source.constant(factor)
                            && let Some(origin) = self.origin(rows) =>
                    {
                        (Some(origin), factor.as_i64())
                    }
                    _ => (self.origin(indices), 1),
                };
                self.e.gather(ty, &places)
            }
            _ => {
                let scalar = self.make_scalar(op, register.scalar);
                self.e.single(scalar)
            }
        }
    }

    /// The operations that take a vector to a scalar.
    fn make_scalar(&mut self, op: &Op, ty: Scalar) -> Val {
        let source = self.source;
        match *op {
            Op::Extract(x, lane) if ty == Bool => {
                let mask = self.any_mask(x);
                self.e.mask_lane(&mask, lane)
            }
            Op::Extract(x, lane) => {
                let lanes = self.as_made(x);
                self.e.lane(&lanes, lane)
            }
            Op::Shuffle(ref masks, ref pattern) => {
                let lanes = source.ty(masks[0]).lanes;
                self.make_scalar(
                    &Op::Extract(masks[(pattern[0] / lanes) as usize], pattern[0] % lanes),
                    ty,
                )
            }
            Op::Reduce(op, x) if ty == Bool => {
                let mask = self.any_mask(x);
                self.e.reduce_mask(op, &mask)
            }
            Op::Reduce(op, x) => {
                match self.cast_mask(x).filter(|_| op == BinOp::Add && ty.is_integer()) {
                    Some(mask) => {
                        let mask = self.any_mask(mask);
                        let count = self.e.count_lanes(&mask);
                        self.e.b.cast(count, ty)
                    }
                    None => {
                        let lanes = self.vector(x);
                        self.e.reduce(op, &lanes)
                    }
                }
            }
            Op::MaskToBits(x) if !source.ty(x).is_vector() => self.e.b.cast(self.scalar(x), ty),
            Op::MaskToBits(x) => {
                let mask = self.any_mask(x);
                self.e.mask_to_bits(&mask)
            }
            Op::MaskFromBits(bits) => {
                let bit = self.e.binary_with(BinOp::And, self.scalar(bits), 1);
                self.e.compare_with(CmpOp::Ne, bit, 0)
            }
            _ => unreachable!("{op:?} is not an instruction of the abstract form"),
        }
    }

    /// `ty` has the width that the mask is to be held at.
    fn make_mask(&mut self, op: &Op, ty: Type) -> Vector {
        match *op {
            Op::Unary(op, x) => self.lanewise(ty, [x], |e, [x]| e.unary(op, x)),
            Op::Binary(BinOp::And, x, y)
                if let Some((x, low, high)) = self.interval_test(x, y, ty) =>
            {
                self.lanewise(ty, [x], |e, [x]| {
                    let offset = e.binary_with(BinOp::Sub, x, low);
                    let offset = e.unsigned(offset);
                    e.compare_with(CmpOp::Le, offset, high - low)
                })
            }
            Op::Binary(op, x, y) => self.lanewise(ty, [x, y], |e, [x, y]| e.binary(op, x, y)),
            Op::Compare(op, x, y) if is_mask(self.source.ty(x)) => {
                self.lanewise(ty, [x, y], |e, [x, y]| e.compare_masks(op, x, y))
            }
            Op::Compare(op, x, y) => self.lanewise(ty, [x, y], |e, [x, y]| e.compare(op, x, y)),
            Op::Select(mask, x, y) => {
                self.lanewise(ty, [mask, x, y], |e, [mask, x, y]| e.select_masks(mask, x, y))
            }
            Op::Shuffle(ref sources, ref pattern) if !self.source.ty(sources[0]).is_vector() => {
                let splat = |&x: &Val| self.e.splat_mask(self.scalar(x), ty.with_lanes(2));
                let pairs: Vec<Vector> = sources.iter().map(splat).collect();
                let first = |&lane: &u32| if lane == Op::ANY_LANE { lane } else { 2 * lane };
                self.e.shuffle_masks(&pairs, &pattern.iter().map(first).collect::<Vec<_>>())
            }
            Op::Shuffle(ref sources, ref pattern) => {
                let sources: Vec<Vector> =
                    sources.iter().map(|&x| self.mask(x, ty.scalar)).collect();
                self.e.shuffle_masks(&sources, pattern)
            }
            Op::Insert(x, lane, condition) => {
                let (old, new) =
                    (self.mask(x, ty.scalar), self.e.splat_mask(self.scalar(condition), ty));
                let chosen = self.e.constant_mask(ty, |k| k == lane);
                let part =
                    |k: usize| self.e.select_masks(chosen.parts[k], new.parts[k], old.parts[k]);
                Vector::new(ty, (0..old.parts.len()).map(part).collect())
            }
            Op::Compress { value, mask } | Op::Expand { value, mask } => {
                let (value, mask) = (self.mask(value, ty.scalar), self.mask(mask, ty.scalar));
                self.e.as_data(&[value], |e, data| match op {
                    Op::Compress { .. } => e.compress(&data[0], &mask),
                    _ => e.expand(&data[0], &mask),
                })
            }
            _ => unreachable!("{op:?} does not give a mask"),
        }
    }

    /// The integers that two masks test against constants, and the least and greatest that pass both. A
    /// subtraction is cheaper than a second comparison into a mask register.
    fn interval_test(&self, a: Val, b: Val, mask: Type) -> Option<(Val, i128, i128)> {
        let test = |mask| match *self.source.op(mask) {
            Op::Compare(op, x, bound) if self.source.ty(x).scalar.is_integer() => {
                Some((x, op, self.source.constant(bound)?.as_i128()))
            }
            _ => None,
        };
        let (a, b) = (test(a)?, test(b)?);
        let is_wanted =
            self.e.set.has_mask_registers() && self.source.ty(a.0).bytes() == mask.bytes();
        let (mut low, mut high) = (None, None);
        for (_, op, bound) in [a, b] {
            match op {
                CmpOp::Ge | CmpOp::Gt => low = Some(bound + i128::from(op == CmpOp::Gt)),
                CmpOp::Le | CmpOp::Lt => high = Some(bound - i128::from(op == CmpOp::Lt)),
                _ => {}
            }
        }
        (is_wanted && a.0 == b.0 && low? <= high?).then_some((a.0, low?, high?))
    }

    fn write(&mut self, op: &Op, ty: Type) {
        match *op {
            Op::Store { address, value, mask } => {
                let (address, value) = (self.address(address), self.vector(value));
                match mask.map(|mask| self.mask(mask, ty.scalar)) {
                    Some(mask) => self.e.masked_store(address, &value, &mask),
                    None => self.e.store(address, &value),
                }
            }
            Op::Scatter { base, indices, scale, value, mask } => {
                let (places, value) =
                    (self.places(base, indices, scale, mask, ty.scalar), self.vector(value));
                self.e.scatter(&value, &places);
            }
            _ => unreachable!("{op:?} does not write to memory"),
        }
    }

    /// An operation that every target has for vectors, and none for scalars.
    fn on_registers(
        &mut self,
        ty: Type,
        operands: [Val; 2],
        op: impl Fn(Val, Val) -> Op,
    ) -> Vector {
        let register = self.e.register(ty.with_lanes(ty.lanes.max(2)));
        self.lanewise(ty, operands, |e, operands| {
            let [x, y] = operands
                .map(|x| if e.ty(x).is_vector() { x } else { e.b.splat(x, register.lanes) });
            let result = e.b.emit(op(x, y), register);
            if ty.is_vector() { result } else { e.extract(result, 0) }
        })
    }

    fn cast(&mut self, x: Val, ty: Type) -> Vector {
        let (from, to) = (self.source.ty(x), ty.scalar);
        if from.scalar == Bool && (ty.is_vector() || to.is_float()) {
            let mask = self.mask(x, to);
            return self.e.mask_to_number(&mask, Value::from(true).cast(to));
        }
        let first_stop = if to.is_float() && from.scalar.bits() < 32 { I32 } else { to };
        let widens = first_stop.bits() > from.scalar.bits() && self.e.has_cast(from, first_stop);
        // NEON widens the upper half of a register as cheaply as the lower.
        let step = if widens && !self.e.set.is_neon() {
            self.e.conversion_step(from, first_stop)
        } else {
            u32::MAX
        };
        let lanes = self.in_steps(x, step);
        self.e.cast(&lanes, to, self.range(x))
    }

    /// The mask that `value` is the zeros and ones of.
    fn cast_mask(&self, value: Val) -> Option<Val> {
        let &Op::Cast(mask) = self.source.op(value) else { return None };
        is_mask(self.source.ty(mask)).then_some(mask)
    }

    /// The count and the mask of `count + mask as int`.
    fn counted_mask(&self, op: BinOp, x: Val, y: Val) -> Option<(Val, Val)> {
        let adds_integers = op == BinOp::Add && self.source.ty(x).scalar.is_integer();
        let mut orders = [(x, y), (y, x)].into_iter().filter(|_| adds_integers);
        orders.find_map(|(count, ones)| Some((count, self.cast_mask(ones)?)))
    }

    fn places(
        &mut self,
        base: Val,
        indices: Val,
        scale: u8,
        mask: Option<Val>,
        lane: Scalar,
    ) -> Places {
        let (indices, mask) = (self.vector(indices), mask.map(|mask| self.mask(mask, lane)));
        Places { base: self.scalar(base), indices, scale, mask, origin: None, factor: 1 }
    }

    /// The memory that holds the same numbers as `indices`, and their type there.
    fn origin(&self, indices: Val) -> Option<(Address, Scalar)> {
        let scalar = self.source.ty(indices).scalar;
        match *self.source.op(indices) {
            Op::Cast(x) if self.source.ty(x).scalar.is_integer() && self.range(x).fits(scalar) => {
                self.origin(x)
            }
            _ => Some((self.still_at(indices)?, scalar)),
        }
    }
}
