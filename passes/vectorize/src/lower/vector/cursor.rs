//! Compress and expand.
//!
//! A compressed register has unspecified lanes after its elements, which must not reach the array,
//! and masked stores are slow or missing on many targets. So groups append whole registers to a
//! buffer on the stack, each over the spare lanes of the one before, and a chunk copies out exactly
//! what was appended.

use stripmine_ir::loops::{Place, VarId};
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use crate::AccessMode;
use crate::lower::{Lowerer, Shape};
use crate::plan::Cursor;

const BUFFER_BYTES: u32 = 4 << 10;
/// Without an instruction for it, compressing looks its shuffle up in a table of 2^lanes entries.
const TABLE_LANES: u32 = 8;

impl Lowerer<'_> {
    /// The iterations that the buffers of `cursor` have room for.
    pub(super) fn buffered_iterations(&self, cursor: &Cursor) -> Option<u32> {
        cursor.writes.iter().map(|(_, slots)| BUFFER_BYTES / self.slot_bytes(slots)).min()
    }

    fn slot_bytes(&self, slots: &[VarId]) -> u32 {
        slots.len() as u32 * self.kernel.vars[slots[0]].ty.bytes()
    }

    /// How far the cursor has advanced, then the address of each buffer. Other cursors have `taken` some.
    pub(super) fn open_cursor(&mut self, cursor: &Cursor, taken: &mut usize) -> Vec<Val> {
        let bytes = BUFFER_BYTES + self.job.target.vector_bits / 8;
        let mut state = vec![self.b.int(0)];
        state.extend((*taken..).take(cursor.writes.len()).map(|it| self.scratch(it, bytes)));
        *taken += cursor.writes.len();
        state
    }

    /// The values with which the body starts the cursor's variables, the elements read among them.
    pub(super) fn cursor_starts(&mut self, cursor: &Cursor, advanced: Val) -> Vec<(VarId, Shape)> {
        let slots = cursor.writes.iter().flat_map(|(_, slots)| slots.iter().copied());
        let mut starts: Vec<(VarId, Shape)> = (slots.chain([cursor.advance]))
            .map(|var| {
                (var, Shape::Uniform(self.b.constant(Value::zero(self.kernel.vars[var].ty), 1)))
            })
            .collect();
        let most = self.b.binary_with(BinOp::Add, advanced, self.lanes() * cursor.width());
        let (at, step) = (self.scalar_var(cursor.var), self.b.int(cursor.direction));
        starts.push((cursor.reach, Shape::Uniform(self.advanced(at, most, step))));
        if !cursor.reads.is_empty() {
            self.vars.extend(starts.iter().cloned());
            self.block(&cursor.slice);
            let advance = self.vars[&cursor.advance].clone();
            let mask = self.slots_in_use(&advance, 1);
            for (place, var) in &cursor.reads {
                let elements = self.expand(cursor, place, advanced, mask);
                starts.push((
                    *var,
                    Shape::Varying(self.as_loaded(elements, self.kernel.vars[*var].ty)),
                ));
            }
        }
        starts
    }

    /// The next elements of `place`, one for each lane of `mask`.
    fn expand(&mut self, cursor: &Cursor, place: &Place, advanced: Val, mask: Val) -> Val {
        let bits = self.mask_bits(mask);
        let count = self.count_bits(bits);
        let (mut address, ty) =
            self.with_mask(mask, |this| this.locate_run(cursor, place, advanced, count));
        let ty = Type::new(ty, self.piece_lanes(ty, self.lanes()));
        let mut pieces = Vec::new();
        for first in (0..self.lanes()).step_by(ty.lanes as usize) {
            let (mask, count) = self.piece_of(mask, bits, first, ty.lanes);
            let wanted = self.first_lanes(count, ty.lanes, ty.scalar);
            let value = self.b.load(ty, address, Some(wanted));
            pieces.push(self.b.emit(Op::Expand { value, mask }, ty));
            address = Address::new(self.element_address(address, count, ty.scalar));
        }
        self.emitted.access(place, false, AccessMode::Expand, None);
        self.b.concat(&pieces)
    }

    /// Appends what the body left in the slots, and returns how far the cursor has advanced now.
    pub(super) fn advance_cursor(&mut self, cursor: &Cursor, state: &[Val]) -> Val {
        let advance = self.vars[&cursor.advance].clone();
        let mask = self.slots_in_use(&advance, cursor.width());
        let (lanes, bits) = (self.b.ty(mask).lanes, self.mask_bits(mask));
        for ((place, slots), &buffer) in cursor.writes.iter().zip(&state[1..]) {
            let values: Vec<Val> = slots.iter().map(|&slot| self.vector_var(slot)).collect();
            let values: Vec<Val> = values.into_iter().map(|value| self.as_stored(value)).collect();
            let values = self.interleaved(&values);
            let ty = self.b.ty(values).scalar;
            let (piece, mut filled) = (self.piece_lanes(ty, lanes), state[0]);
            for first in (0..lanes).step_by(piece as usize) {
                let (mask, count) = self.piece_of(mask, bits, first, piece);
                let value = self.b.slice(values, first, piece);
                let packed = self.b.emit(Op::Compress { value, mask }, Type::new(ty, piece));
                self.b.store(element(buffer, filled, ty), packed, None);
                filled = self.b.binary(BinOp::Add, filled, count);
            }
            self.emitted.access(place, true, AccessMode::Compress, Some("by way of a buffer"));
        }
        let count = self.count_bits(bits);
        self.b.binary(BinOp::Add, state[0], count)
    }

    /// Copies the buffers out, and moves the cursor.
    pub(super) fn close_cursor(&mut self, cursor: &Cursor, state: &[Val]) {
        let (zero, count) = (self.b.int(0), state[0]);
        let (empty, after) = (self.b.compare(CmpOp::Eq, count, zero), self.b.new_block(&[]));
        self.b.exit_if(empty, after);
        for ((place, _), &buffer) in cursor.writes.iter().zip(&state[1..]) {
            let (address, ty) = self.locate_run(cursor, place, zero, count);
            let target = self.flattened(address);
            let axis = place.indices().position(|index| index.reads_var(cursor.var));
            let dimension = &self.kernel.layout(place).dimensions[axis.expect("it has the cursor")];
            let stride = dimension.stride.as_int().expect("a stream has a constant stride");
            self.copy_out(buffer, target, count, ty, stride * cursor.direction);
            self.forget_contents(place.array);
        }
        self.b.jump(after);
        self.b.start(after);
        for (var, direction) in cursor.follower.into_iter().chain([(cursor.var, cursor.direction)])
        {
            let moved = self.moved(var, direction, count);
            self.vars.insert(var, moved);
        }
    }

    /// Copies `count` elements to places that are `stride` bytes apart.
    fn copy_out(&mut self, buffer: Val, target: Val, count: Val, ty: Scalar, stride: i64) {
        let (zero, size) = (self.b.int(0), i64::from(ty.bytes()));
        let lanes = if stride.abs() == size { self.register_lanes(ty) } else { 1 };
        let whole = self.b.binary_with(BinOp::And, count, -i64::from(lanes));
        let parts = [(zero, whole, lanes), (whole, count, 1)];
        for &(from, to, lanes) in &parts[..if lanes > 1 { 2 } else { 1 }] {
            self.repeat(from, to, lanes, |this, at| {
                let mut value = this.b.load(Type::new(ty, lanes), element(buffer, at, ty), None);
                let mut address = element(target, at, ty);
                if stride != size {
                    let offset = this.b.binary_with(BinOp::Mul, at, stride);
                    address = element(target, offset, Scalar::U8);
                }
                if stride < 0 && lanes > 1 {
                    value = this.b.shuffle(&[value], (0..lanes).rev());
                    address = address.advanced((stride * i64::from(lanes - 1)) as i32);
                }
                this.b.store(address, value, None);
            });
        }
    }

    fn moved(&mut self, var: VarId, direction: i64, by: Val) -> Shape {
        let at = self.scalar_var(var);
        let by = self.b.cast(by, self.b.ty(at).scalar);
        let op = if direction > 0 { BinOp::Add } else { BinOp::Sub };
        Shape::Uniform(self.b.binary(op, at, by))
    }

    /// Checks the `count` elements of `place` that start `ahead` of the cursor, and finds the first.
    fn locate_run(
        &mut self,
        cursor: &Cursor,
        place: &Place,
        ahead: Val,
        count: Val,
    ) -> (Address, Scalar) {
        let end = self.b.binary(BinOp::Add, ahead, count);
        let last = self.b.binary_with(BinOp::Sub, end, 1);
        let at = self.vars[&cursor.var].clone();
        let [first, _] = [ahead, last].map(|by| {
            let moved = self.moved(cursor.var, cursor.direction, by);
            self.vars.insert(cursor.var, moved);
            let location = self.locate(place);
            self.vars.insert(cursor.var, at.clone());
            location
        });
        (first.address, first.ty)
    }

    fn element_address(&mut self, start: Address, index: Val, ty: Scalar) -> Val {
        let start = self.flattened(start);
        self.flattened(element(start, index, ty))
    }

    /// For each lane in turn, `width` lanes that say which of its slots it has filled.
    fn slots_in_use(&mut self, advance: &Shape, width: u32) -> Val {
        let advance = self.vector(advance);
        // A cursor that moves by one under a condition has that condition for its mask.
        if let Op::Select(mask, then, otherwise) = *self.b.op(advance) {
            match [then, otherwise].map(|arm| self.b.as_const(arm).map(Value::bits)) {
                [Some(1), Some(0)] if width == 1 => return mask,
                [Some(0), Some(1)] if width == 1 => return self.b.unary(UnOp::Not, mask),
                _ => {}
            }
        }
        let advance = self.b.cast(advance, Scalar::I8);
        let advances = self.interleaved(&vec![advance; width as usize]);
        let slots = self.b.integers(self.b.ty(advances), |lane| (lane % width).into());
        self.b.compare(CmpOp::Gt, advances, slots)
    }

    fn interleaved(&mut self, vectors: &[Val]) -> Val {
        let (count, lanes) = (vectors.len() as u32, self.lanes());
        self.b.shuffle(vectors, (0..count * lanes).map(|lane| lane % count * lanes + lane / count))
    }

    fn piece_lanes(&self, ty: Scalar, lanes: u32) -> u32 {
        let most = if self.job.target.has_mask_registers() { 2 * TABLE_LANES } else { TABLE_LANES };
        lanes.min(most).min(self.register_lanes(ty))
    }

    /// `lanes` lanes of a mask that has these `bits`, and how many of them are set.
    fn piece_of(&mut self, mask: Val, bits: Val, first: u32, lanes: u32) -> (Val, Val) {
        if self.b.ty(mask).lanes == lanes {
            return (mask, self.count_bits(bits));
        }
        let shifted = self.b.binary_with(BinOp::Shr, bits, first);
        let bits = self.b.binary_with(BinOp::And, shifted, (1u32 << lanes) - 1);
        (self.b.emit(Op::MaskFromBits(bits), Type::new(Scalar::Bool, lanes)), self.count_bits(bits))
    }

    pub(super) fn mask_bits(&mut self, mask: Val) -> Val {
        self.b.emit(Op::MaskToBits(mask), Scalar::U64.into())
    }

    fn count_bits(&mut self, bits: Val) -> Val {
        let count = self.b.unary(UnOp::Popcount, bits);
        self.b.cast(count, Scalar::I64)
    }
}

fn element(start: Val, index: Val, ty: Scalar) -> Address {
    Address { index: Some((index, ty.bytes() as u8)), ..Address::new(start) }
}
