//! From a place to an address, with its subscripts checked.
//!
//! An address is a sum of terms. Adding them from the outermost loop inwards lets the builder hoist
//! all but the last, which goes into the addressing mode: `u[i - 1, j + 1]` in a loop over `j` costs
//! no instruction of its own. All of it is exact modulo 2^64, so no order is wrong.

use super::range::fits;
use stripmine_ir::loops::{ArrayId, Place, Storage};
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar, UnOp};

use super::{Lowerer, Shape};

/// How many operations deep a subscript is taken apart.
const TERM_DEPTH: u32 = 6;
/// Leaves room in an `i32` for the offsets of lanes and registers.
const MAX_DISPLACEMENT: u64 = 1 << 29;

/// Where a place is in each lane: at `address`, plus the bytes that `lanes` gives.
pub(super) struct Location {
    pub address: Address,
    pub lanes: LaneOffsets,
    /// The type in memory.
    pub ty: Scalar,
}

pub(super) enum LaneOffsets {
    None,
    /// A spread or a stride from zero.
    Regular(Shape),
    /// A vector of `i64`s, and its factor.
    Scaled(Val, i64),
}

/// `constant + Σ value × factor`
#[derive(Default)]
struct Sum {
    terms: Vec<(Val, i64)>,
    constant: i64,
}

impl Sum {
    fn add(&mut self, value: Val, factor: i64) {
        match self.terms.iter_mut().find(|term| term.0 == value) {
            Some(term) => term.1 = term.1.wrapping_add(factor),
            None => self.terms.push((value, factor)),
        }
    }
}

impl Lowerer<'_> {
    pub(super) fn locate(&mut self, place: &Place) -> Location {
        let layout = self.kernel.layout(place);
        let (copies, mut varying) = (i64::from(self.copies_of(place.array)), Vec::new());
        let mut sum = Sum { terms: Vec::new(), constant: layout.offset as i64 * copies };
        if copies > 1 {
            let own = Shape::spread(self.b.int(0), 0..copies);
            varying.push((own, self.b.int(layout.element.size() as i64)));
        }
        for (subscript, dimension) in place.subscripts.iter().zip(&layout.dimensions) {
            let index = self.expr(&subscript.index);
            let on_wrap = self.on_wrap.take();
            if !subscript.is_in_bounds() {
                let extent = self.uniform(&dimension.extent);
                self.check_subscript(place, &index, extent);
            }
            let stride = self.uniform(&dimension.stride);
            let stride = self.b.binary_with(BinOp::Mul, stride, copies);
            self.on_wrap = on_wrap;
            let (shared, own) = self.split_off_uniform(index);
            match self.b.as_const(stride) {
                // A check has added the terms up already.
                Some(stride)
                    if !subscript.is_in_bounds()
                        && own.is_none()
                        && self.has_several_terms(shared) =>
                {
                    sum.add(shared, stride.as_i64())
                }
                _ => self.add_product(&mut sum, shared, stride),
            }
            varying.extend(own.map(|own| (own, stride)));
        }
        let base = self.base(place.array);
        let ty = layout.element.as_scalar().filter(|&ty| ty != Scalar::Bool).unwrap_or(Scalar::U8);
        Location { address: self.address(base, sum), lanes: self.lane_offsets(varying), ty }
    }

    /// The address of a place that is the same in all lanes.
    pub(super) fn start_of(&mut self, place: &Place) -> Val {
        let address = self.locate(place).address;
        self.flattened(address)
    }

    /// The first byte of a place that is the same in all lanes, and how many bytes it spans.
    pub(super) fn footprint(&mut self, place: &Place) -> [Val; 2] {
        let (first_element, footprint) = (self.start_of(place), self.kernel.footprint(place));
        let on_wrap = self.on_wrap.take();
        let [start, bytes] = [&footprint.start, &footprint.bytes].map(|it| self.uniform(it));
        self.on_wrap = on_wrap;
        [self.b.binary(BinOp::Add, first_element, start), bytes]
    }

    /// `a - b`, as a constant if they differ by one.
    pub(super) fn difference(&mut self, a: Val, b: Val) -> Val {
        let mut sum = Sum::default();
        self.add_terms(&mut sum, a, 1, TERM_DEPTH);
        self.add_terms(&mut sum, b, -1, TERM_DEPTH);
        match sum.terms.iter().all(|&(_, factor)| factor == 0) {
            true => self.b.int(sum.constant),
            false => self.b.binary(BinOp::Sub, a, b),
        }
    }

    /// An address as one value.
    pub(super) fn flattened(&mut self, address: Address) -> Val {
        let base = self.b.binary_with(BinOp::Add, address.base, address.offset);
        let Some((index, scale)) = address.index else { return base };
        let scaled = self.b.binary_with(BinOp::Mul, index, scale);
        self.b.binary(BinOp::Add, base, scaled)
    }

    pub(super) fn base(&mut self, array: ArrayId) -> Val {
        let Storage::Constant(bytes) = &self.kernel.arrays[array].storage else {
            return self.bases[&array];
        };
        let tables = &mut self.data.tables;
        let table =
            self.data.constant_arrays.entry(array).or_insert_with(|| tables.push(bytes.clone()));
        self.b.emit(Op::TableAddress(*table), Type::I64)
    }

    /// A scalar, and what each lane adds to it.
    fn split_off_uniform(&mut self, index: Shape) -> (Val, Option<Shape>) {
        let zero = self.b.int(0);
        match index {
            Shape::Uniform(index) => (index, None),
            Shape::Spread { base, offsets } => (base, Some(Shape::Spread { base: zero, offsets })),
            Shape::Strided { base, stride } => (base, Some(Shape::Strided { base: zero, stride })),
            Shape::Varying(vector) => match *self.b.op(vector) {
                Op::Binary(BinOp::Add, a, b) => match (self.as_splat(a), self.as_splat(b)) {
                    (Some(shared), _) if !self.fits(vector, Scalar::I32) => {
                        (shared, Some(Shape::Varying(b)))
                    }
                    (_, Some(shared)) => (shared, Some(Shape::Varying(a))),
                    _ => (zero, Some(index)),
                },
                Op::Cast(sum) if let Some((term, amount)) = self.plus_constant(sum) => {
                    (self.b.int(amount), Some(Shape::Varying(self.b.cast(term, Scalar::I64))))
                }
                _ => (zero, Some(index)),
            },
        }
    }

    /// The parts of a narrow `x + constant` that does not wrap.
    fn plus_constant(&self, sum: Val) -> Option<(Val, i64)> {
        let (&Op::Binary(BinOp::Add, x, amount), ty) = (self.b.op(sum), self.b.ty(sum).scalar)
        else {
            return None;
        };
        let amount =
            self.b.as_const(amount).filter(|_| ty.is_integer() && ty.bits() < 64)?.as_i128();
        let (least, greatest) = self.range(x);
        fits((least + amount, greatest + amount), ty).then_some((x, amount as i64))
    }

    fn as_splat(&mut self, vector: Val) -> Option<Val> {
        match *self.b.op(vector) {
            Op::Splat(scalar) => Some(scalar),
            _ => self.b.as_const(vector).map(|value| self.b.constant(value, 1)),
        }
    }

    /// The sum of `index × stride` over the subscripts that differ between the lanes.
    fn lane_offsets(&mut self, varying: Vec<(Shape, Val)>) -> LaneOffsets {
        if let [(Shape::Varying(indices), stride)] = varying[..]
            && let Some(stride) = self.b.as_const(stride)
        {
            return LaneOffsets::Scaled(indices, stride.as_i64());
        }
        let mut total = None;
        for (index, stride) in varying {
            let bytes = self.binary(BinOp::Mul, &index, &Shape::Uniform(stride));
            total = Some(match total {
                Some(total) => self.binary(BinOp::Add, &total, &bytes),
                None => bytes,
            });
        }
        match total {
            None => LaneOffsets::None,
            Some(Shape::Varying(bytes)) => LaneOffsets::Scaled(bytes, 1),
            Some(regular) => LaneOffsets::Regular(regular),
        }
    }

    /// Whether more than one term of `index` changes in the innermost loop that it depends on.
    fn has_several_terms(&mut self, index: Val) -> bool {
        let mut parts = Sum::default();
        self.add_terms(&mut parts, index, 1, TERM_DEPTH);
        parts.terms.iter().filter(|term| self.b.depth(term.0) == self.b.depth(index)).count() > 1
    }

    /// Adds `index × stride`, multiplied out, so that `a[p + 1, j]` shares the product in `a[p, j]`.
    fn add_product(&mut self, sum: &mut Sum, index: Val, stride: Val) {
        if let Some(stride) = self.b.as_const(stride) {
            return self.add_terms(sum, index, stride.as_i64(), TERM_DEPTH);
        }
        let mut parts = Sum::default();
        self.add_terms(&mut parts, index, 1, TERM_DEPTH);
        sum.add(stride, parts.constant);
        for (value, factor) in parts.terms {
            sum.add(self.b.binary(BinOp::Mul, value, stride), factor);
        }
    }

    fn add_terms(&mut self, sum: &mut Sum, value: Val, factor: i64, depth: u32) {
        let known = |value| self.b.as_const(value).map(|value| value.as_i64());
        let shifted = |index: Val, width: Val| match *self.b.op(index) {
            Op::Binary(BinOp::Add, row, rows) => Some((row, known(rows)?, width)),
            _ => None,
        };
        match *self.b.op(value) {
            Op::Const(bits) => {
                sum.constant = sum.constant.wrapping_add(factor.wrapping_mul(bits as i64))
            }
            Op::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if depth > 0 => {
                let signed = if op == BinOp::Add { factor } else { factor.wrapping_neg() };
                self.add_terms(sum, a, factor, depth - 1);
                self.add_terms(sum, b, signed, depth - 1);
            }
            Op::Binary(BinOp::Mul, a, b)
                if depth > 0
                    && let Some(scale) = known(b) =>
            {
                self.add_terms(sum, a, factor.wrapping_mul(scale), depth - 1)
            }
            // `(i + 1) * w` shares its product with `i * w`.
            Op::Binary(BinOp::Mul, a, b)
                if depth > 0
                    && let Some((row, rows, width)) = shifted(a, b).or_else(|| shifted(b, a)) =>
            {
                let (first, second) = if width == b { (row, b) } else { (a, row) };
                sum.add(self.b.binary(BinOp::Mul, first, second), factor);
                self.add_terms(sum, width, factor.wrapping_mul(rows), depth - 1)
            }
            Op::Unary(UnOp::Neg, a) if depth > 0 => {
                self.add_terms(sum, a, factor.wrapping_neg(), depth - 1)
            }
            _ => sum.add(value, factor),
        }
    }

    fn address(&mut self, mut base: Val, mut sum: Sum) -> Address {
        let mut offset = sum.constant;
        if offset.unsigned_abs() > MAX_DISPLACEMENT {
            base = self.b.binary_with(BinOp::Add, base, std::mem::take(&mut offset));
        }
        sum.terms.retain(|&(_, factor)| factor != 0);
        sum.terms.sort_by_key(|&(value, _)| (self.b.depth(value), value));
        let index = sum.terms.pop().map(|(value, factor)| {
            let scale = 1 << factor.trailing_zeros().min(3);
            (self.b.binary_with(BinOp::Mul, value, factor / scale), scale as u8)
        });
        for (value, factor) in sum.terms {
            let term = self.b.binary_with(BinOp::Mul, value, factor);
            base = self.b.binary(BinOp::Add, base, term);
        }
        Address { index, offset: offset as i32, ..Address::new(base) }
    }
}
