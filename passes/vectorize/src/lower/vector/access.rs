//! Chooses how a group loads or stores a place, from the shape of its address.

use stripmine_ir::loops::walk::walk_places;
use stripmine_ir::loops::{Expr, ExprKind, Place, Subscript};
use stripmine_ir::target::Target;
use stripmine_ir::vector::{Address, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::StageKind;
use super::edges::DeferredStore;
use super::transpose::TRANSPOSED;
use crate::lower::address::{LaneOffsets, Location};
use crate::lower::known::Cell;
use crate::lower::{Lowerer, Shape};
use crate::{AccessMode, AccessReport};

/// The size of the largest table of `ty` that shuffles look up more quickly than a gather does.
fn table_bytes(target: &Target, ty: Scalar) -> i64 {
    match ty.bits() {
        _ if target.has_mask_registers() => 256,
        8 if target.is_wide() => 256,
        16 if target.is_wide() => 128,
        _ => 64,
    }
}

const LINE_BYTES: u32 = 64;
const BY_LANE: Option<&str> = Some(AccessReport::BY_LANE);

/// Whether a gather or a scatter of `cell` is an instruction, on a target that `may_have` one.
fn has_instruction(may_have: bool, target: &Target, cell: Cell) -> bool {
    may_have && cell.ty.scalar.bytes() >= 4 && (target.fast_gather || cell.mask.is_some())
}

impl Lowerer<'_> {
    /// Gives a scalar if the place is the same in all lanes.
    pub(in crate::lower) fn load_lanes(&mut self, place: &Place) -> Val {
        if let Some(value) = self.delayed(place) {
            let note = "the elements are still in registers from their store";
            self.report_access(place, false, AccessMode::Unaligned, Some(note));
            return value;
        }
        let location = self.locate(place);
        let is_hoistable = self.is_hoistable(place, &location.lanes);
        let value =
            self.speculating(place.array, is_hoistable, |this| this.load_from(place, location));
        self.after_waiting_stores(place, value)
    }

    fn load_from(&mut self, place: &Place, location: Location) -> Val {
        let Location { address, lanes: offsets, ty } = location;
        // Even a masked step has a lane that runs, and so vouches for what all lanes share.
        let is_safe = match offsets {
            LaneOffsets::None => self.group().body.speculable.contains(place),
            _ => self.is_speculable(place),
        };
        let mask = self.mask().filter(|_| !is_safe);
        let cell = Cell { array: place.array, address, ty: Type::new(ty, self.lanes()), mask };
        let size = i64::from(ty.bytes());
        let (value, mode, note) = match offsets {
            LaneOffsets::None => (self.load_uniform(cell), AccessMode::Invariant, None),
            LaneOffsets::Regular(offsets)
                if offsets.is_compact() && offsets.step() == Some(size) =>
            {
                let (address, mode, note) = self.consecutive(place, address, &offsets);
                (self.load_cell(Cell { address, ..cell }), mode, Some(note))
            }
            LaneOffsets::Regular(offsets)
                if offsets.is_compact() && offsets.step() == Some(-size) =>
            {
                let address = last_lane(address, &offsets);
                let mask = mask.map(|mask| self.reversed(mask));
                let backwards = self.load_cell(Cell { address, mask, ..cell });
                (self.reversed(backwards), AccessMode::Reversed, None)
            }
            LaneOffsets::Regular(offsets)
                if let Some(value) = self.load_column(place, cell, &offsets) =>
            {
                (value, AccessMode::Interleaved, Some(TRANSPOSED))
            }
            LaneOffsets::Regular(offsets) => match self.load_window(place, cell, &offsets) {
                Some(value) => (value, AccessMode::Interleaved, Some("wide loads and shuffles")),
                None => (self.load_apart(cell, &offsets), AccessMode::Strided, BY_LANE),
            },
            LaneOffsets::Scaled(indices, scale) => {
                match self.look_up(place, cell, indices, scale) {
                    Some(value) => {
                        (value, AccessMode::Gather, Some("a shuffle of the whole table"))
                    }
                    None => {
                        let target = self.job.target;
                        let note =
                            BY_LANE.filter(|_| !has_instruction(target.is_wide(), target, cell));
                        (self.gather(cell, indices, scale), AccessMode::Gather, note)
                    }
                }
            }
        };
        self.report_access(place, false, mode, note);
        value
    }

    pub(in crate::lower) fn store_lanes(&mut self, place: &Place, value: &Expr) {
        if self.group().body.serial.contains(place) {
            self.report_access(place, true, AccessMode::Scalar, BY_LANE);
            return self.store_serially(place, value);
        }
        let Location { address, lanes: offsets, ty } = self.locate(place);
        let value = self.expr(value);
        let value = self.vector(&value);
        let (value, mask) = (self.as_stored(value), self.mask());
        let cell = Cell { array: place.array, address, ty: self.b.ty(value), mask };
        let size = i64::from(ty.bytes());
        let (mode, note) = match offsets {
            LaneOffsets::Regular(offsets)
                if offsets.is_compact() && offsets.step() == Some(size) =>
            {
                let (address, mode, note) = self.consecutive(place, address, &offsets);
                let (group, array) = (self.group(), place.array);
                match group.kind {
                    StageKind::Deferred => {
                        group.deferred.push(DeferredStore { array, address, value })
                    }
                    _ => self.store_unless_idle(Cell { address, ..cell }, value),
                }
                let target = self.job.target;
                let can_mask = target.has_mask_registers() || (target.is_wide() && size >= 4);
                (mode, if mask.is_some() && !can_mask { BY_LANE } else { Some(note) })
            }
            LaneOffsets::Regular(offsets)
                if offsets.is_compact() && offsets.step() == Some(-size) =>
            {
                let (value, mask) = (self.reversed(value), mask.map(|mask| self.reversed(mask)));
                self.store_cell(place.array, last_lane(address, &offsets), value, mask);
                (AccessMode::Reversed, None)
            }
            LaneOffsets::Regular(offsets) if self.store_window(place, cell, &offsets, value) => {
                (AccessMode::Interleaved, Some("shuffles and wide stores"))
            }
            // It is reported when it is made.
            LaneOffsets::Regular(offsets) if self.store_column(place, cell, &offsets, value) => {
                return;
            }
            LaneOffsets::Regular(offsets) => {
                self.store_apart(cell, &offsets, value);
                (AccessMode::Strided, BY_LANE)
            }
            LaneOffsets::Scaled(indices, scale) => {
                self.scatter(cell, indices, scale, value);
                let target = self.job.target;
                let has_scatter = has_instruction(target.has_mask_registers(), target, cell);
                (AccessMode::Scatter, BY_LANE.filter(|_| !has_scatter))
            }
            LaneOffsets::None => {
                let zeros = self.b.constant(0i64, self.lanes());
                self.scatter(cell, zeros, 1, value);
                (AccessMode::Scatter, Some("every lane stores to the same element"))
            }
        };
        self.report_access(place, true, mode, note);
    }

    /// A masked store fetches its cache lines even if no lane wants it. So a long one is skipped then, unless
    /// the loop has other uses for them. The test costs a sixth of a short loop, so the loop's only store is
    /// spared it. Without mask registers, legalizing skips all.
    fn store_unless_idle(&mut self, cell: Cell, value: Val) {
        let (mut accesses, mut stores) = (0, 0);
        let may_skip = self.job.target.has_mask_registers() && cell.ty.bytes() > 2 * LINE_BYTES;
        let mask = cell.mask.filter(|_| may_skip).filter(|_| {
            walk_places(&self.group().body.stmts, &mut |place, is_store| {
                accesses += usize::from(place.array == cell.array);
                stores += usize::from(is_store);
            });
            accesses == 1 && stores > 1
        });
        let after = mask.map(|mask| {
            let (idle, after) = (self.no_lane(mask), self.b.new_block(&[]));
            self.b.exit_if(idle, after);
            after
        });
        self.store_cell(cell.array, cell.address, value, cell.mask);
        if let Some(after) = after {
            self.b.jump(after);
            self.b.start(after);
        }
    }

    /// An overlapping group is emitted before the main stage, but does not speak for the loop.
    pub(super) fn report_access(
        &mut self,
        place: &Place,
        store: bool,
        mode: AccessMode,
        note: Option<&str>,
    ) {
        if self.group().kind != StageKind::Deferred {
            self.emitted.access(place, store, mode, note);
        }
    }

    /// Whether `place` is in bounds even in the lanes that do not run this point.
    pub(super) fn is_speculable(&mut self, place: &Place) -> bool {
        let group = self.group();
        group.kind != StageKind::Masked && group.body.speculable.contains(place)
    }

    /// Whether a load from `place` can be made before the innermost loop, if its address is known by then.
    fn is_hoistable(&mut self, place: &Place, offsets: &LaneOffsets) -> bool {
        let is_nested = self.b.loop_depth() > self.group().depth;
        let is_safe = match offsets {
            LaneOffsets::None => {
                self.group().kind == StageKind::Repeated
                    && self.group().body.speculable.contains(place)
            }
            _ => is_nested && self.is_speculable(place),
        };
        is_safe && self.group().body.is_unchanged(place.array)
    }

    /// The address of consecutive lanes, with what is known of its alignment.
    fn consecutive(
        &mut self,
        place: &Place,
        address: Address,
        offsets: &Shape,
    ) -> (Address, AccessMode, &'static str) {
        let address = lane_address(address, offsets, 0);
        match self.group().aligned {
            Some((aligned, align)) if aligned == place => {
                let note = "tested before the main loop, and reached by peeling";
                (
                    Address { align, streams: self.group().streams, ..address },
                    AccessMode::Aligned,
                    note,
                )
            }
            Some(_) => (address, AccessMode::Unaligned, "peeling aligns another access"),
            None => (address, AccessMode::Unaligned, "the array may start at any address"),
        }
    }

    pub(super) fn reversed(&mut self, vector: Val) -> Val {
        self.b.shuffle(&[vector], (0..self.lanes()).rev())
    }

    fn load_uniform(&mut self, cell: Cell) -> Val {
        let ty = cell.ty.with_lanes(1);
        let Some(mask) = cell.mask else {
            return self.load_cell(Cell { ty, ..cell });
        };
        // When no lane runs, the subscripts may be anything.
        let (wanted, harmless) = (self.flattened(cell.address), self.stack_memory(ty.bytes()));
        let runs = self.b.reduce(BinOp::Or, mask);
        let address = self.b.select(runs, wanted, harmless);
        self.b.load(ty, Address::new(address), None)
    }

    /// An element of a small table or row that the loop does not change, by shuffling the table.
    fn look_up(&mut self, place: &Place, cell: Cell, indices: Val, scale: i64) -> Option<Val> {
        let (array, ty) = (&self.kernel.arrays[place.array], cell.ty.scalar);
        let (extent, (_, rows)) = (array.shape.last()?, place.subscripts.split_last()?);
        let extent = self.uniform(extent);
        let extent = self.b.as_const(extent)?.as_i64();
        let body = self.group().body;
        // A row must exist whatever the lanes do.
        let is_fixed = |row: &Subscript| row.is_in_bounds() && !body.varies(&row.index);
        let is_table = place.fields.is_empty()
            && array.strides.is_none()
            && scale == i64::from(ty.bytes())
            && (rows.is_empty() || self.kernel.is_sized(place.array))
            && rows.iter().all(is_fixed)
            && (rows.is_empty() || self.mask().is_none())
            && (2..=table_bytes(self.job.target, ty) / scale).contains(&extent);
        if !is_table || !body.is_unchanged(place.array) {
            return None;
        }
        let row = Place { subscripts: rows.to_vec(), ..place.clone() };
        // Two pieces that overlap cover any length without reading past the end.
        let (base, extent) = (Address::new(self.start_of(&row)), extent as u32);
        let piece = Type::new(ty, 1 << extent.ilog2());
        let second = extent - piece.lanes;
        let pieces = [0, second].map(|first| {
            let address = base.advanced((first * ty.bytes()) as i32);
            let is_repeated = self.group().kind == StageKind::Repeated && rows.is_empty();
            let cell = Cell { address, ty: piece, mask: None, ..cell };
            self.speculating(place.array, is_repeated, |this| this.load_cell(cell))
        });
        let source = |lane: u32| {
            if lane < piece.lanes { lane } else { piece.lanes + lane.min(extent - 1) - second }
        };
        let table = self.b.shuffle(&pieces, (0..extent.next_power_of_two()).map(source));
        // The part of the subscript that all lanes share has gone into the address.
        let shared = self.flattened(cell.address);
        let shared = self.b.binary(BinOp::Sub, shared, base.base);
        let shared = self.b.binary_with(BinOp::Shr, shared, ty.bytes().ilog2());
        let shared = self.b.splat(shared, cell.ty.lanes);
        let indices = self.b.binary(BinOp::Add, indices, shared);
        let indices = self.cast(indices, ty.unsigned());
        Some(self.b.emit(Op::Lookup { table, indices }, cell.ty))
    }

    pub(super) fn gather(&mut self, cell: Cell, indices: Val, scale: i64) -> Val {
        let (base, indices, scale) = self.indexed(cell.address, indices, scale);
        self.access(cell.array, Op::Gather { base, indices, scale, mask: cell.mask }, cell.ty)
    }

    pub(super) fn scatter(&mut self, cell: Cell, indices: Val, scale: i64, value: Val) {
        let (base, indices, scale) = self.indexed(cell.address, indices, scale);
        self.access(
            cell.array,
            Op::Scatter { base, indices, scale, value, mask: cell.mask },
            cell.ty,
        );
        self.forget_contents(cell.array);
    }

    /// The operands of a gather or a scatter, with 32-bit indices where they suffice.
    fn indexed(&mut self, address: Address, indices: Val, factor: i64) -> (Val, Val, u8) {
        let scale = 1 << factor.trailing_zeros().min(3);
        let mut indices = self.b.binary_with(BinOp::Mul, indices, factor / scale);
        if self.fits(indices, Scalar::I32) {
            indices = self.cast(indices, Scalar::I32);
        }
        // With the offset last, the gathers of neighbouring fields show their common base.
        let base = self.flattened(Address { offset: 0, ..address });
        (self.b.binary_with(BinOp::Add, base, address.offset), indices, scale as u8)
    }

    /// Runs a statement such as `bins[j] += w` as scalar code for each lane in turn, so that lanes
    /// with the same subscript see each other's stores.
    fn store_serially(&mut self, place: &Place, value: &Expr) {
        self.locate(place);
        let mut operands = Vec::new();
        for expr in place.indices().chain([value]) {
            expr.walk(&mut |part| operands.extend(part.as_var()));
        }
        let shapes = self.shapes(&operands);
        let (mut place, mut value) = (place.clone(), value.clone());
        let checked = |place: &mut Place| {
            #[expect(clippy::disallowed_methods, reason = "the caller has emitted the checks")]
            place.subscripts.iter_mut().for_each(|subscript| subscript.vouch());
        };
        checked(&mut place);
        value.walk_mut(&mut |part| {
            if let ExprKind::Load(place) = &mut part.kind {
                checked(place);
            }
        });
        let (lanes, mask) = (self.lanes(), self.mask());
        let group = self.group.take();
        for lane in 0..lanes {
            let next = mask.map(|mask| {
                let (next, runs) = (self.b.new_block(&[]), self.b.extract(mask, lane));
                let idle = self.not(runs);
                self.b.exit_if(idle, next);
                next
            });
            for (&var, shape) in operands.iter().zip(&shapes) {
                let value = self.lane(shape, lane);
                self.vars.insert(var, Shape::Uniform(value));
            }
            self.store(&place, &value);
            if let Some(next) = next {
                self.b.jump(next);
                self.b.start(next);
            }
        }
        self.group = group;
        self.set_shapes(&operands, &shapes);
    }
}

/// The address in one lane of a compact spread of byte offsets.
pub(super) fn lane_address(address: Address, offsets: &Shape, lane: usize) -> Address {
    let Shape::Spread { offsets, .. } = offsets else {
        unreachable!("a compact shape is a spread")
    };
    address.advanced(offsets[lane.min(offsets.len() - 1)] as i32)
}

fn last_lane(address: Address, offsets: &Shape) -> Address {
    lane_address(address, offsets, usize::MAX)
}
