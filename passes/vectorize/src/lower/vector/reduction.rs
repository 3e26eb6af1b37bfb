//! Reductions. Their accumulators last through all stages, and become scalars once, at the end.
//!
//! An integer sum is special. Its additions are so quick that one register of accumulators is enough,
//! so each group's terms are *condensed* into it, by instructions that widen as they add.

use stripmine_ir::loops::VarId;
use stripmine_ir::vector::{Backend, Builder, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use crate::lower::range::{self, fits};
use crate::lower::{Lowerer, Shape};
use crate::plan::{Carried, LaneBody};

fn reductions(body: &LaneBody) -> impl Iterator<Item = (VarId, BinOp)> {
    body.carried.iter().filter_map(|carried| match *carried {
        Carried::Reduction { var, op } => Some((var, op)),
        _ => None,
    })
}

fn is_condensed(op: BinOp, ty: Scalar) -> bool {
    op == BinOp::Add && ty.is_integer()
}

impl Lowerer<'_> {
    pub(super) fn identity(&mut self, op: BinOp, ty: Type) -> Val {
        self.b.constant(op.identity(ty.scalar).expect("the operation reduces"), ty.lanes)
    }

    pub(super) fn new_accumulators(&mut self, body: &LaneBody, lanes: u32) -> Vec<Val> {
        let accumulator = |(var, op): (VarId, BinOp)| {
            let ty = self.kernel.vars[var].ty;
            let lanes =
                if is_condensed(op, ty) { lanes.min(self.register_lanes(ty)) } else { lanes };
            self.identity(op, Type::new(ty, lanes))
        };
        reductions(body).map(accumulator).collect()
    }

    /// Folds the accumulators down for a stage of fewer lanes, as the end would have to anyway.
    pub(super) fn shrink_accumulators(
        &mut self,
        body: &LaneBody,
        accumulators: &mut [Val],
        lanes: u32,
    ) {
        for ((_, op), accumulator) in reductions(body).zip(accumulators) {
            *accumulator = self.resized(op, *accumulator, lanes.min(self.b.ty(*accumulator).lanes));
        }
    }

    pub(super) fn finish_reductions(&mut self, body: &LaneBody, accumulators: &[Val]) {
        for ((var, op), &accumulator) in reductions(body).zip(accumulators) {
            let total = self.b.reduce(op, accumulator);
            let result = self.b.binary(op, self.scalar_var(var), total);
            self.vars.insert(var, Shape::Uniform(result));
        }
    }

    pub(super) fn open_reduction(&mut self, op: BinOp, accumulator: Val, lanes: u32) -> Val {
        match is_condensed(op, self.b.ty(accumulator).scalar) {
            true => accumulator,
            false => self.resized(op, accumulator, lanes),
        }
    }

    /// The value with which each lane starts its iteration.
    pub(super) fn reduction_start(&mut self, op: BinOp, accumulator: Val) -> Shape {
        let ty = self.b.ty(accumulator).scalar;
        match is_condensed(op, ty) {
            true => Shape::Uniform(self.b.constant(Value::zero(ty), 1)),
            false => Shape::Varying(accumulator),
        }
    }

    /// The accumulator after a group that has left its result in `var`.
    pub(super) fn accumulate(&mut self, var: VarId, op: BinOp, accumulator: Val) -> Val {
        let mut result = self.vars[&var].clone();
        if let Some(mask) = self.mask() {
            let start = self.reduction_start(op, accumulator);
            result = self.select(&Shape::Varying(mask), &result, &start);
        }
        let (result, ty) = (self.vector(&result), self.b.ty(accumulator));
        if !is_condensed(op, ty.scalar) {
            return self.with_selected_term(result, accumulator).unwrap_or(result);
        }
        let (result, combine) = match *self.b.op(result) {
            Op::Binary(BinOp::Sub, zero, terms)
                if self.b.as_const(zero) == Some(Value::zero(ty.scalar)) =>
            {
                (terms, BinOp::Sub)
            }
            _ => (result, op),
        };
        let multiples = self.as_multiples(result, ty).filter(|_| op == BinOp::Add);
        let result = multiples.map_or(result, |(ones, _)| ones);
        let sums = self.counts(result).or_else(|| self.partial_sums(result)).unwrap_or(result);
        let sums = match self.b.ty(sums).scalar.bits() > ty.scalar.bits() {
            // The sums are small, so the upper halves of their lanes add nothing.
            true => self.b.bitcast(sums, ty.scalar),
            false => self.b.cast(sums, ty.scalar),
        };
        let sums = self.resized(op, sums, ty.lanes);
        let sums = multiples.map_or(sums, |(_, factor)| self.b.binary(BinOp::Mul, sums, factor));
        self.b.binary(combine, accumulator, sums)
    }

    /// `if c { k } else { 0 }` as ones and a factor of the type of the `sums`, if counting is quicker.
    fn as_multiples(&mut self, terms: Val, sums: Type) -> Option<(Val, Val)> {
        let (&Op::Select(mask, then, otherwise), ty) = (self.b.op(terms), self.b.ty(terms)) else {
            return None;
        };
        let is_zero = |arm| self.b.as_const(arm) == Some(Value::zero(ty.scalar));
        let (arm, is_negated) = if is_zero(otherwise) { (then, false) } else { (otherwise, true) };
        let &Op::Splat(factor) = self.b.op(arm) else { return None };
        ((is_zero(then) || !is_negated) && ty.scalar == sums.scalar && ty.lanes > 2 * sums.lanes)
            .then(|| {
                let mask = if is_negated { self.not(mask) } else { mask };
                (self.b.cast(mask, ty.scalar), self.b.splat(factor, sums.lanes))
            })
    }

    /// `if c { sum + x } else { sum }` as `sum + if c { x } else { 0 }`, which takes the selection out
    /// of the chain.
    fn with_selected_term(&mut self, result: Val, sum: Val) -> Option<Val> {
        let &Op::Select(mask, added, kept) = self.b.op(result) else { return None };
        let &Op::Binary(op @ (BinOp::Add | BinOp::Sub), old, term) = self.b.op(added) else {
            return None;
        };
        // With mask registers the selection is part of the addition.
        (kept == sum && old == sum && !self.job.target.has_mask_registers()).then(|| {
            // Adding -0 or subtracting +0 leaves even a zero as it is.
            let ty = self.b.ty(sum);
            let zero = match op {
                BinOp::Add => self.identity(op, ty),
                _ => self.b.constant(Value::zero(ty.scalar), ty.lanes),
            };
            let term = self.b.select(mask, term, zero);
            self.b.binary(op, sum, term)
        })
    }

    /// A vector of `lanes` lanes that reduces to the same as `vector`.
    pub(super) fn resized(&mut self, op: BinOp, mut vector: Val, lanes: u32) -> Val {
        while self.b.ty(vector).lanes > lanes {
            vector = self.halved(op, vector);
        }
        let ty = self.b.ty(vector);
        let mut parts = vec![self.identity(op, ty); (lanes / ty.lanes) as usize];
        parts[0] = vector;
        self.b.concat(&parts)
    }

    fn halved(&mut self, op: BinOp, vector: Val) -> Val {
        let half = self.b.ty(vector).lanes / 2;
        let [low, high] = [0, half].map(|first| self.b.slice(vector, first, half));
        self.b.binary(op, low, high)
    }

    /// Fewer lanes with the same sum as `terms`, if those are the zeros and ones of a mask for wide
    /// lanes. Adding them at that width spares packing them.
    fn counts(&mut self, terms: Val) -> Option<Val> {
        let (ty, data) = (self.b.ty(terms), self.group().body.widths.0);
        let is_count = self.range(terms) == (0, 1) && self.is_born_within(terms, Scalar::U8);
        if !is_count || data.bits() < 32 || self.job.target.has_mask_registers() {
            return None;
        }
        if ty.scalar.bits() <= data.bits() {
            return Some(terms);
        }
        let lanes = ty.lanes.min(self.register_lanes(data));
        let narrow = self.cast(terms, Scalar::U32);
        let narrow = self.resized(BinOp::Add, narrow, lanes);
        // No count exceeds a byte, so the sum of the bytes widens each pair.
        (lanes >= 4).then(|| {
            let bytes = self.b.bitcast(narrow, Scalar::U8);
            let zeros = self.b.integer(self.b.ty(bytes), 0);
            self.b.emit(Op::SumAbsDiff(bytes, zeros), Type::new(Scalar::U64, lanes / 2))
        })
    }

    /// Fewer lanes with the same sum as `terms`, if the terms are narrower than their type.
    fn partial_sums(&mut self, terms: Val) -> Option<Val> {
        let ty = self.b.ty(terms);
        if ty.scalar.bits() < 32 || !self.is_born_within(terms, Scalar::I16) {
            return None;
        }
        let mut core = terms;
        while let Op::Cast(inner) = *self.b.op(core)
            && self.b.ty(inner).scalar.is_integer()
            && self.range(inner) == self.range(core)
            && self.fits(inner, ty.scalar)
        {
            core = inner;
        }
        if ty.lanes >= 8
            && let Some(bytes) = self.sums_of_bytes(core)
        {
            let lanes = self.b.ty(bytes[0]).lanes.max(16);
            let [x, y] = bytes.map(|bytes| self.resized(BinOp::Add, bytes, lanes));
            let sums = Type::new(Scalar::U64, self.b.ty(x).lanes / 8);
            return Some(self.b.emit(Op::SumAbsDiff(x, y), sums));
        }
        if let Some(sums) = self.products_of_bytes(core) {
            return Some(sums);
        }
        let (factors, product) = self.short_factors(core).filter(|_| ty.lanes >= 4)?;
        let [x, y] = factors.map(|factor| self.cast(factor, Scalar::I16));
        let pairs = self.b.emit(Op::MulAddPairs(x, y), Type::new(Scalar::I32, ty.lanes / 2));
        match ty.scalar.bits() {
            32 => Some(pairs),
            _ => (ty.lanes >= 8).then(|| self.long_sums(pairs, 2 * product.0)),
        }
    }

    /// The 64-bit sums of neighbours, for 32-bit lanes that stand for `least` or up to 2^32 more.
    /// Once they are unsigned, a mask and a shift widen them where they lie.
    fn long_sums(&mut self, lanes: Val, least: i128) -> Val {
        let raised = self.b.binary_with(BinOp::Sub, lanes, least);
        let both = self.b.bitcast(raised, Scalar::U64);
        let low = self.b.binary_with(BinOp::And, both, u32::MAX);
        let high = self.b.binary_with(BinOp::Shr, both, 32);
        let sums = self.b.binary(BinOp::Add, low, high);
        self.b.binary_with(BinOp::Add, sums, 2 * least)
    }

    /// Two vectors of bytes whose absolute differences have the same sum as `terms`.
    fn sums_of_bytes(&mut self, terms: Val) -> Option<[Val; 2]> {
        if let Op::Unary(UnOp::Abs, difference) = *self.b.op(terms)
            && let Some((x, y, Scalar::U8)) = self.as_difference(difference, Scalar::U8)
        {
            return Some([x, y].map(|operand| self.cast(operand, Scalar::U8)));
        }
        let (least, mut greatest) = self.range(terms);
        if !fits((least, greatest), Scalar::U8) {
            return None;
        }
        // Small terms, such as the ones of a count, are added as bytes for as long as they fit.
        let mut bytes = self.cast(terms, Scalar::U8);
        while self.b.ty(bytes).lanes > self.register_lanes(Scalar::U8)
            && 2 * greatest <= u8::MAX.into()
        {
            (bytes, greatest) = (self.halved(BinOp::Add, bytes), 2 * greatest);
        }
        Some([bytes, self.b.integer(self.b.ty(bytes), 0)])
    }

    /// The sums of each four `terms`, if those are products of bytes and the target has dot products.
    /// VNNI wants one factor unsigned and one signed, so another kind is moved by 128 and corrected for.
    fn products_of_bytes(&mut self, terms: Val) -> Option<Val> {
        use Scalar::{I8, I32, U8};
        let &Op::Binary(BinOp::Mul, x, y) = self.b.op(terms) else { return None };
        let (ty, set) = (self.b.ty(terms), self.job.target.instruction_set(Backend::Wide));
        let product = range::binary(BinOp::Mul, self.range(x), self.range(y), ty.scalar)?;
        if !set.has_dot_products() || ty.lanes < 32 || !fits(product, ty.scalar) {
            return None;
        }
        let kind = |factor| [U8, I8].into_iter().find(|&byte| self.fits(factor, byte));
        let kinds = (kind(x)?, kind(y)?);
        let (x, y) = if kinds == (I8, U8) { (y, x) } else { (x, y) };
        let is_direct = kinds.0 != kinds.1 || (kinds.0 == I8 && set.is_neon());
        let (x, y) =
            (self.cast(x, if is_direct && kinds.0 == kinds.1 { I8 } else { U8 }), self.cast(y, I8));
        let quads =
            |b: &mut Builder, x, y| b.emit(Op::MulAddQuads(x, y), Type::new(I32, ty.lanes / 4));
        if is_direct {
            return Some(quads(&mut self.b, x, y));
        }
        let moved = if kinds.0 == I8 { x } else { y };
        let bias = self.b.integer(self.b.ty(moved), 128);
        let [sums, excess] = [self.b.binary(BinOp::Xor, moved, bias), bias].map(|factor| {
            if kinds.0 == I8 {
                quads(&mut self.b, factor, y)
            } else {
                quads(&mut self.b, x, factor)
            }
        });
        Some(self.b.binary(BinOp::Sub, sums, excess))
    }

    /// Two vectors that fit `i16` and whose products are `terms`, and the range of those.
    fn short_factors(&mut self, terms: Val) -> Option<([Val; 2], range::Range)> {
        let ty = self.b.ty(terms);
        let factors = match self.b.op(terms).clone() {
            Op::Binary(BinOp::Mul, x, y)
                if self.fits(x, Scalar::I16) && self.fits(y, Scalar::I16) =>
            {
                [x, y]
            }
            _ if self.fits(terms, Scalar::I16) => [terms, self.b.integer(ty, 1)],
            _ => return None,
        };
        let (x, y) = (self.range(factors[0]), self.range(factors[1]));
        let product = range::binary(BinOp::Mul, x, y, ty.scalar)?;
        fits(product, ty.scalar).then_some((factors, product))
    }
}
