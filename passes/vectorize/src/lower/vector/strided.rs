//! Accesses whose lanes are evenly spaced but not adjacent.
//!
//! Lanes that are close, like the channels of `rgb[i, c]`, come from a *window* of wide loads that
//! the neighbouring accesses share. The window runs from the first element that one of them touches
//! to the last and no further, so it cannot leave the array. Other lanes are moved one by one.

use stripmine_ir::BinOp;
use stripmine_ir::loops::Place;
use stripmine_ir::target::WIDEST_INTERLEAVING;
use stripmine_ir::vector::{Address, Op, Type, Val};

use super::access::lane_address;
use super::regroup::regrouped;
use super::transpose::Column;
use super::{Group, StageKind};
use crate::lower::known::Cell;
use crate::lower::{Lowerer, Shape};
use crate::plan::Window;

/// A masked store with fewer elements than this is slower than storing each.
const FEWEST_PER_MASKED_STORE: i64 = 4;
/// Up to this many lanes at an unknown stride each get a register for their row. More share one
/// for each four.
const HOISTED_ROWS: u32 = 4;
/// Scalars are inserted into registers of this many bytes, which are then joined.
const INSERTION_BYTES: u32 = 16;

/// The stores of a region that wait for their neighbours.
#[derive(Default)]
pub(super) struct Waiting {
    windows: Vec<WaitingStore>,
    /// The value and the mask of each store that has waited in a window.
    fields: Vec<(Place, Val, Option<Val>)>,
    pub columns: Vec<Column>,
}

/// A store that waits for the others of its window.
struct WaitingStore {
    positions: Positions,
    value: Val,
    cell: Cell,
    offsets: Shape,
}

/// The elements of a window that the lanes of one access touch.
struct Positions {
    /// Where the window starts, and how many elements it has.
    start: Address,
    length: i64,
    /// The element of each lane.
    elements: Vec<i64>,
}

impl Positions {
    fn window(&self) -> (Address, i64) {
        (self.start, self.length)
    }
}

impl Lowerer<'_> {
    fn positions(&mut self, place: &Place, cell: Cell, shape: &Shape) -> Option<Positions> {
        let Shape::Spread { offsets, .. } = shape else { return None };
        let group = self.group();
        let shared = group.body.interleaved.get(place).filter(|_| group.kind != StageKind::Masked);
        let Window { before, after, .. } = shared.copied().unwrap_or(Window::ALONE);
        let size = i64::from(cell.ty.scalar.bytes());
        if !shape.is_compact() {
            return None;
        }
        let (first, last) = (offsets.iter().min()? - before, offsets.iter().max()? + after);
        let length = (last - first) / size + 1;
        let whole = offsets.iter().chain([&last]).all(|offset| (offset - first) % size == 0);
        (whole && length <= WIDEST_INTERLEAVING * i64::from(cell.ty.lanes)).then(|| Positions {
            start: cell.address.advanced(first as i32),
            elements: offsets.iter().map(|offset| (offset - first) / size).collect(),
            length,
        })
    }

    pub(super) fn load_window(
        &mut self,
        place: &Place,
        cell: Cell,
        offsets: &Shape,
    ) -> Option<Val> {
        let Positions { start, elements, length } =
            self.positions(place, cell, offsets).filter(|_| cell.mask.is_none())?;
        let lanes = cell.ty.lanes.min(self.register_lanes(cell.ty.scalar)).min(1 << length.ilog2());
        let (ty, lanes) = (cell.ty.with_lanes(lanes), i64::from(lanes));
        // The last piece is moved back to end with the window.
        let first_of = |piece: i64| (piece * lanes).min(length - lanes);
        let pieces: Vec<Val> = (0..(length + lanes - 1) / lanes)
            .map(|piece| {
                let address = start.advanced(first_of(piece) as i32 * ty.scalar.bytes() as i32);
                self.load_cell(Cell { address, ty, ..cell })
            })
            .collect();
        let source = |&element: &i64| {
            let piece = element / lanes;
            (piece * lanes + element - first_of(piece)) as u32
        };
        Some(self.b.shuffle(&pieces, elements.iter().map(source)))
    }

    /// Makes `value` wait for the other stores of its window, if the plan allows that. Even stores
    /// that then go apart gain, as the wide loads of their neighbours would stall behind them.
    pub(super) fn store_window(
        &mut self,
        place: &Place,
        cell: Cell,
        offsets: &Shape,
        value: Val,
    ) -> bool {
        let group = self.group();
        let expected = group.body.interleaved.get(place).map_or(0, |it| it.waiting_stores);
        let can_wait = expected > 0 && group.kind != StageKind::Masked;
        let Some(positions) = self.positions(place, cell, offsets).filter(|_| can_wait) else {
            return false;
        };
        let (window, Group { waiting, .. }) = (positions.window(), self.group());
        waiting.fields.push((place.clone(), value, cell.mask));
        waiting.windows.push(WaitingStore { positions, value, cell, offsets: offsets.clone() });
        if waiting.windows.iter().filter(|it| it.positions.window() == window).count() == expected {
            self.flush_window(window);
        }
        true
    }

    /// Makes the stores that wait in one window.
    fn flush_window(&mut self, window: (Address, i64)) {
        let waiting = &mut self.group().waiting.windows;
        let stores = waiting.extract_if(.., |it| it.positions.window() == window).collect();
        let stores = self.one_per_field(stores);
        let is_masked = stores.iter().any(|store| store.cell.mask.is_some());
        if self.is_worth_joining(stores[0].cell.ty, is_masked, stores.len(), window.1) {
            return self.store_together(&stores);
        }
        for store in stores {
            self.store_apart(store.cell, &store.offsets, store.value);
        }
    }

    /// Merges the stores that several arms of an `if` make to the same elements.
    fn one_per_field(&mut self, stores: Vec<WaitingStore>) -> Vec<WaitingStore> {
        let mut fields: Vec<WaitingStore> = Vec::new();
        for mut store in stores {
            let same =
                fields.iter().position(|it| it.positions.elements == store.positions.elements);
            if let Some((earlier, mask)) = same.map(|at| fields.remove(at)).zip(store.cell.mask) {
                store.value = self.b.select(mask, store.value, earlier.value);
                store.cell.mask = earlier.cell.mask.map(|it| self.b.binary(BinOp::Or, it, mask));
            }
            fields.push(store);
        }
        fields
    }

    /// Whether wide stores over a window of `length` elements beat storing its lanes one by one.
    fn is_worth_joining(&self, ty: Type, is_masked: bool, stores: usize, length: i64) -> bool {
        if is_masked {
            return self.has_masked_stores(ty.scalar);
        }
        let stored = stores as i64 * i64::from(ty.lanes);
        let per_register = stored * i64::from(self.register_lanes(ty.scalar)) / length;
        let masks_gaps = self.job.target.has_mask_registers();
        stored == length || (masks_gaps && per_register >= FEWEST_PER_MASKED_STORE)
    }

    /// The elements that no store covers are masked off, like those whose condition fails.
    fn store_together(&mut self, stores: &[WaitingStore]) {
        let WaitingStore { positions: Positions { start, length, .. }, cell, .. } = stores[0];
        let lanes = cell.ty.lanes;
        let mut pattern = vec![Op::ANY_LANE; (length as usize).next_multiple_of(lanes as usize)];
        let elements = stores.iter().flat_map(|store| &store.positions.elements);
        for (source, &element) in elements.enumerate() {
            pattern[element as usize] = source as u32;
        }
        // Neighbouring fields may have different types of one size.
        let values: Vec<Val> =
            stores.iter().map(|store| self.b.bitcast(store.value, cell.ty.scalar)).collect();
        let always = self.b.constant(true, lanes);
        let masks: Vec<Val> =
            stores.iter().map(|store| store.cell.mask.unwrap_or(always)).collect();
        for (piece, pattern) in pattern.chunks(lanes as usize).enumerate() {
            let is_covered = |lane: u32| i128::from(pattern[lane as usize] != Op::ANY_LANE);
            let covered = self.b.integers(self.b.ty(always), is_covered);
            let wanted = self.in_memory_order(&masks, pattern);
            let mask = self.b.binary(BinOp::And, wanted, covered);
            if self.b.as_const(mask) != Some(false.into()) {
                let value = self.in_memory_order(&values, pattern);
                let address = start.advanced(piece as i32 * cell.ty.bytes() as i32);
                let mask = self.b.as_const(mask).is_none().then_some(mask);
                self.store_cell(cell.array, address, value, mask);
            }
        }
    }

    fn in_memory_order(&mut self, fields: &[Val], pattern: &[u32]) -> Val {
        match self.group().body.regroups {
            true => regrouped(&mut self.b, fields, pattern),
            false => self.b.shuffle(fields, pattern.iter().copied()),
        }
    }

    /// What a load of `place` gives if memory holds `loaded`, and stores to it may still wait.
    pub(super) fn after_waiting_stores(&mut self, place: &Place, loaded: Val) -> Val {
        let stored = self.group().waiting.fields.iter().filter(|(stored, ..)| stored == place);
        let stored: Vec<_> = stored.map(|&(_, value, mask)| (value, mask)).collect();
        stored.into_iter().fold(loaded, |earlier, (value, mask)| {
            mask.map_or(value, |mask| self.b.select(mask, value, earlier))
        })
    }

    /// Lowers code that runs as a whole or not at all, such as an arm or one step of a loop. Its stores wait
    /// only for each other, and are all made by its end.
    pub(in crate::lower) fn region<T>(&mut self, lower: impl FnOnce(&mut Self) -> T) -> T {
        let Some(group) = &mut self.group else { return lower(self) };
        let inner = Waiting { fields: group.waiting.fields.clone(), ..Waiting::default() };
        let outer = std::mem::replace(&mut group.waiting, inner);
        let result = lower(self);
        if self.b.is_reachable() {
            while let Some(first) = self.group().waiting.windows.first() {
                let window = first.positions.window();
                self.flush_window(window);
            }
            self.flush_columns();
        }
        self.group().waiting = outer;
        result
    }

    pub(super) fn load_apart(&mut self, cell: Cell, offsets: &Shape) -> Val {
        if cell.mask.is_some() {
            let offsets = self.vector(offsets);
            return self.gather(cell, offsets, 1);
        }
        let scalar = cell.ty.scalar;
        let piece = Type::new(scalar, cell.ty.lanes.min(INSERTION_BYTES / scalar.bytes()));
        let mut pieces = Vec::new();
        for lane in 0..cell.ty.lanes {
            let address = self.address_in_lane(cell.address, offsets, lane);
            let element = self.access(cell.array, Op::Load { address, mask: None }, scalar.into());
            let op = match lane % piece.lanes {
                0 => Op::Splat(element),
                at => Op::Insert(pieces.pop().expect("lane 0 began the piece"), at, element),
            };
            pieces.push(self.b.emit(op, piece));
        }
        self.b.concat(&pieces)
    }

    pub(super) fn store_apart(&mut self, cell: Cell, offsets: &Shape, value: Val) {
        if cell.mask.is_some() {
            let offsets = self.vector(offsets);
            return self.scatter(cell, offsets, 1, value);
        }
        for lane in 0..cell.ty.lanes {
            let address = self.address_in_lane(cell.address, offsets, lane);
            let element = self.b.extract(value, lane);
            self.store_cell(cell.array, address, element, None);
        }
    }

    pub(super) fn address_in_lane(
        &mut self,
        address: Address,
        offsets: &Shape,
        lane: u32,
    ) -> Address {
        if offsets.is_compact() {
            return lane_address(address, offsets, lane as usize);
        }
        if let Shape::Strided { base: first, stride } = *offsets
            && self.lanes() > HOISTED_ROWS
        {
            let start = self.flattened(Address { offset: 0, ..address });
            let start = self.b.binary(BinOp::Add, start, first);
            let leap = self.b.binary_with(BinOp::Mul, stride, 4);
            let base = (0..lane / 4).fold(start, |base, _| self.b.binary(BinOp::Add, base, leap));
            let index = match lane % 4 {
                0 => None,
                3 => Some((self.b.binary_with(BinOp::Mul, stride, 3), 1)),
                scale => Some((stride, scale as u8)),
            };
            return Address { base, index, ..address };
        }
        let offset = self.lane(offsets, lane);
        Address { base: self.b.binary(BinOp::Add, address.base, offset), ..address }
    }
}
