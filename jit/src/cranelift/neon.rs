//! What NEON does in another way than SSE, spelt so that Cranelift finds the instruction.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{InstBuilder, Value, types};
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::translate::{Translator, vector_type};

/// For each byte of a shuffle's result, the byte of its two sources that goes there.
type Picks = [u8; 16];

/// The shuffles that are one instruction.
fn permutations() -> impl Iterator<Item = Picks> {
    fn of_lanes(size: usize, lane: impl Fn(usize) -> usize) -> Picks {
        std::array::from_fn(|k| (lane(k / size) * size + k % size) as u8)
    }
    let in_pairs = [8, 4, 2, 1].into_iter().flat_map(|size| [(size, 0), (size, 1)]);
    let in_pairs = in_pairs.flat_map(|(size, half)| {
        let lanes = 16 / size;
        let zip = of_lanes(size, |k| k % 2 * lanes + half * lanes / 2 + k / 2);
        let unzip = of_lanes(size, |k| 2 * k + half);
        let transpose = of_lanes(size, |k| k % 2 * lanes + k / 2 * 2 + half);
        [zip, unzip, transpose]
    });
    let lanes = [8, 4, 2, 1].into_iter().flat_map(|size| (0..16 / size).map(move |k| (size, k)));
    let duplicates = lanes.map(|(size, lane)| of_lanes(size, |_| lane));
    let extracts = (1..16).map(|first| of_lanes(1, |k| first + k));
    let reversals = [(1, 2), (1, 4), (2, 2), (1, 8), (2, 4), (4, 2)]
        .map(|(size, group)| of_lanes(size, |k| k ^ (group - 1)));
    in_pairs.chain(duplicates).chain(extracts).chain(reversals)
}

impl Translator<'_> {
    /// Gives `None` for what needs no special form.
    pub fn neon_op(&mut self, op: &Op, ty: Type) -> Option<Value> {
        let values = &self.values;
        Some(match *op {
            Op::Shuffle(ref sources, ref pattern) => self.permute(sources, pattern, ty.scalar),
            Op::LookupBytes { table, indices } => {
                self.at.ins().swizzle(values[table], values[indices])
            }
            Op::Any(mask) => self.any(values[mask]),
            Op::MaskToBits(mask) => self.mask_to_bits(values[mask], self.function.ty(mask)),
            Op::AddPairs(a) => self.add_pairs(values[a], false),
            Op::MulAddPairs(a, b) if self.function.constant(b).is_some_and(|it| it.bits() == 1) => {
                self.add_pairs(values[a], true)
            }
            Op::MulAddQuads(..) => {
                // The optimizer would drop the addition of a constant zero, and the pattern with it.
                let zero = self.constant(Scalar::I32.into(), 0);
                let zero = self.ins().scalar_to_vector(types::I32X4, zero);
                self.dot_product(op, zero)?
            }
            Op::Binary(BinOp::Add, a, b) => {
                [(a, b), (b, a)].into_iter().find_map(|(sum, term)| {
                    self.dot_product(self.function.op(term), self.values[sum])
                })?
            }
            Op::Binary(BinOp::Mul, a, b) => self.widening_multiply(a, b)?,
            Op::MulLowHalves(a, b) => {
                let [a, b] = [a, b].map(|factor| {
                    let halves =
                        self.permute_bytes([self.values[factor]; 2], |k| Some(k / 4 * 8 + k % 4));
                    let halves = self.bitcast(halves, types::I32X4);
                    self.widen(halves, ty.scalar.is_signed(), false)
                });
                self.ins().imul(a, b)
            }
            _ => return None,
        })
    }

    fn permute(&mut self, sources: &[Val], pattern: &[u32], lane: Scalar) -> Value {
        let size = lane.bytes() as usize;
        let wanted = |k: usize| {
            let lane = pattern[k / size];
            (lane != Op::ANY_LANE).then(|| lane as usize * size + k % size)
        };
        let pair = [sources[0], sources[sources.len() - 1]];
        let is_zero = pair.map(|it| self.function.constant(it).is_some_and(|it| it.bits() == 0));
        let pair = pair.map(|source| self.values[source]);
        let bytes = self.in_one_instruction(pair, wanted).unwrap_or_else(|| {
            // `tbl` gives zero for an index that is out of range.
            self.look_up(pair, |k| wanted(k).filter(|byte| !is_zero[byte / 16]))
        });
        self.bitcast(bytes, vector_type(lane))
    }

    fn permute_bytes(
        &mut self,
        pair: [Value; 2],
        wanted: impl Fn(usize) -> Option<usize>,
    ) -> Value {
        self.in_one_instruction(pair, &wanted).unwrap_or_else(|| self.look_up(pair, wanted))
    }

    fn in_one_instruction(
        &mut self,
        pair: [Value; 2],
        wanted: impl Fn(usize) -> Option<usize>,
    ) -> Option<Value> {
        let byte_of = |operands: [Value; 2], byte: usize| (operands[byte / 16], byte % 16);
        let [a, b] = pair;
        let (picks, operands) = permutations().find_map(|picks| {
            let agrees = |operands: &[Value; 2]| {
                (0..16).all(|k| {
                    wanted(k)
                        .is_none_or(|it| byte_of(pair, it) == byte_of(*operands, picks[k].into()))
                })
            };
            Some((picks, [[a, b], [b, a], [a, a], [b, b]].into_iter().find(agrees)?))
        })?;
        let [first, second] = operands.map(|operand| self.bitcast(operand, types::I8X16));
        let picks = self.at.func.dfg.immediates.push(picks[..].into());
        Some(self.ins().shuffle(first, second, picks))
    }

    /// One `tbl` for each source. Cranelift's own shuffle would copy both to fixed registers, and load
    /// its indices again in every iteration.
    fn look_up(&mut self, pair: [Value; 2], wanted: impl Fn(usize) -> Option<usize>) -> Value {
        let mut result = None;
        for (number, source) in pair.into_iter().enumerate() {
            let own = |k: usize| wanted(k).filter(|byte| byte / 16 == number);
            if (0..16).any(|k| own(k).is_some()) {
                let indices =
                    self.constant_lanes(Scalar::U8, |k| own(k).map_or(0xff, |it| it as u64 % 16));
                let table = self.bitcast(source, types::I8X16);
                let found = self.ins().swizzle(table, indices);
                result = Some(result.map_or(found, |earlier| self.ins().bor(earlier, found)));
            }
        }
        result.unwrap_or_else(|| self.constant_lanes(Scalar::U8, |_| 0))
    }

    /// Two words of a mask add up to zero only if both are zero: the lowest set byte of one is 0xff,
    /// and the other would need 0x01 there. Cranelift's own test takes twice the instructions.
    fn any(&mut self, mask: Value) -> Value {
        let words = self.bitcast(mask, types::I32X4);
        let sums = self.ins().iadd_pairwise(words, words);
        let halves = self.bitcast(sums, types::I64X2);
        let both = self.ins().extractlane(halves, 0);
        self.ins().icmp_imm_u(IntCC::NotEqual, both, 0)
    }

    /// Keeps each lane's own bit, and adds up words of at most 32 bits. Bytes add up to two bytes.
    fn mask_to_bits(&mut self, mask: Value, ty: Type) -> Value {
        let weights = self.constant_lanes(ty.scalar, |k| 1 << (k % 8));
        let own_bits = self.ins().band(mask, weights);
        let [term, sum] =
            [8, 16].map(|least| Scalar::integer(ty.scalar.bits().clamp(least, 32), false));
        let mut sums = self.bitcast(own_bits, vector_type(term));
        for _ in 0..ty.lanes.clamp(4, 8).ilog2() {
            sums = self.ins().iadd_pairwise(sums, sums);
        }
        let sums = self.bitcast(sums, vector_type(sum));
        let bits = self.ins().extractlane(sums, 0);
        self.cast(bits, sum, Scalar::U64)
    }

    /// `saddlp` or `uaddlp`
    fn add_pairs(&mut self, a: Value, signed: bool) -> Value {
        let [low, high] = [false, true].map(|high| self.widen(a, signed, high));
        self.ins().iadd_pairwise(low, high)
    }

    /// `sdot` or `usdot`, if `quads` is a [`Op::MulAddQuads`], which those add to `sum`.
    fn dot_product(&mut self, quads: &Op, sum: Value) -> Option<Value> {
        let &Op::MulAddQuads(a, b) = quads else { return None };
        let signed = self.function.ty(a).scalar.is_signed();
        let [low, high] = [false, true].map(|high| {
            let (a, b) =
                (self.widen(self.values[a], signed, high), self.widen(self.values[b], true, high));
            let products = self.ins().imul(a, b);
            self.add_pairs(products, true)
        });
        let terms = self.ins().iadd_pairwise(low, high);
        Some(self.ins().iadd(terms, sum))
    }

    /// `smull` or `umull`, for a widened factor and a constant that fits the narrow lanes. Cranelift finds
    /// those only if both factors are widened.
    fn widening_multiply(&mut self, a: Val, b: Val) -> Option<Value> {
        let (factor, mut wide) = (self.function.constant(b)?, a);
        if let &Op::Bitcast(original) = self.function.op(a) {
            wide = original;
        }
        let &Op::Cast(source) = self.function.op(wide) else { return None };
        let narrow = self.function.ty(source).scalar;
        let (least, greatest) = narrow.range();
        let doubles = narrow.is_integer()
            && self.function.ty(wide).lanes == self.function.ty(a).lanes
            && self.function.ty(wide).scalar.is_integer()
            && factor.ty().is_integer();
        (doubles && (least..=greatest).contains(&factor.as_i128())).then(|| {
            let factor = self.constant_lanes(narrow, |_| factor.bits());
            let factor = self.widen(factor, narrow.is_signed(), self.upper_half(source).is_some());
            self.at.ins().imul(self.values[a], factor)
        })
    }
}
