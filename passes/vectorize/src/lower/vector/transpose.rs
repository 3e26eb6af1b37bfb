//! Loads or stores a block of neighbouring columns by its rows, and transposes it in registers.
//!
//! Each lane moves 16 bytes of its row. Zipping the first half of the rows with the second, once for
//! each doubling of their number, turns rows into columns:
//!
//! ```text
//! a0 a1 a2 a3      a0 c0 a1 c1      a0 b0 c0 d0
//! b0 b1 b2 b3      a2 c2 a3 c3      a1 b1 c1 d1
//! c0 c1 c2 c3      b0 d0 b1 d1      a2 b2 c2 d2
//! d0 d1 d2 d3      b2 d2 b3 d3      a3 b3 c3 d3
//! ```
//!
//! A wider register holds several such squares side by side, so no shuffle leaves its 128 bits.

use stripmine_ir::loops::Place;
use stripmine_ir::vector::{Address, Val};

use crate::lower::known::Cell;
use crate::lower::{Lowerer, Shape};
use crate::plan::BLOCK_BYTES;
use crate::{AccessMode, AccessReport};

pub(super) const TRANSPOSED: &str = "a block, transposed in registers";

/// A store that waits for the other columns of its block.
pub(super) struct Column {
    place: Place,
    cell: Cell,
    offsets: Shape,
    value: Val,
}

/// The columns of a block that has been loaded.
pub(super) struct Transposed {
    start: Address,
    offsets: Shape,
    columns: Vec<Val>,
}

impl Lowerer<'_> {
    /// The lanes of `place`, if the plan says that it is a column of a block.
    pub(super) fn load_column(
        &mut self,
        place: &Place,
        cell: Cell,
        offsets: &Shape,
    ) -> Option<Val> {
        let column = *self.group().body.columns.get(place)?;
        let bytes = cell.ty.scalar.bytes();
        (self.mask().is_none() && cell.ty.lanes * bytes >= BLOCK_BYTES).then_some(())?;
        let start = cell.address.advanced(-((column * bytes) as i32));
        let mut known = self.group().transposed.iter().rev();
        let known = known.find(|block| block.start == start && block.offsets == *offsets);
        let known = known.map(|block| block.columns[column as usize]);
        if let Some(value) = known.filter(|&it| self.b.ty(it) == cell.ty && self.b.is_available(it))
        {
            return Some(value);
        }
        let columns = self.transposed(Cell { address: start, ..cell }, offsets);
        let value = columns[column as usize];
        self.group().transposed.push(Transposed { start, offsets: offsets.clone(), columns });
        Some(value)
    }

    fn transposed(&mut self, cell: Cell, offsets: &Shape) -> Vec<Val> {
        let side = BLOCK_BYTES / cell.ty.scalar.bytes();
        let lanes = cell.ty.lanes.min(self.register_lanes(cell.ty.scalar));
        let mut columns = vec![Vec::new(); side as usize];
        for first in (0..cell.ty.lanes).step_by(lanes as usize) {
            let mut rows = Vec::new();
            for row in first..first + side {
                let mut load = |lane: u32| {
                    let address = self.address_in_lane(cell.address, offsets, lane);
                    self.b.load(cell.ty.with_lanes(side), address, None)
                };
                let squares: Vec<Val> =
                    (row..first + lanes).step_by(side as usize).map(&mut load).collect();
                rows.push(self.b.concat(&squares));
            }
            let rows = self.transposed_squares(rows);
            columns.iter_mut().zip(rows).for_each(|(column, piece)| column.push(piece));
        }
        columns.iter().map(|pieces| self.b.concat(pieces)).collect()
    }

    /// Makes `value` wait for the other columns of its block, if nothing depends on the store.
    pub(super) fn store_column(
        &mut self,
        place: &Place,
        cell: Cell,
        offsets: &Shape,
        value: Val,
    ) -> bool {
        let fills_block = cell.mask.is_none() && cell.ty.bytes() >= BLOCK_BYTES;
        if !fills_block || !self.group().body.independent.contains(place) {
            return false;
        }
        let (bytes, waiting) = (cell.ty.scalar.bytes() as i32, &mut self.group().waiting.columns);
        let side = BLOCK_BYTES as i32 / bytes;
        waiting.push(Column { place: place.clone(), cell, offsets: offsets.clone(), value });
        let position = |column: i32| {
            waiting.iter().position(|it| {
                let distance = cell.address.distance_to(it.cell.address);
                (distance, it.cell.ty, &it.offsets)
                    == (Some((column * bytes).into()), cell.ty, offsets)
            })
        };
        let block = |first: i32| (first..first + side).map(position).collect::<Option<Vec<_>>>();
        if let Some(positions) = (1 - side..=0).find_map(block) {
            let mut all: Vec<Option<Column>> = waiting.drain(..).map(Some).collect();
            let columns: Vec<Column> = positions.iter().filter_map(|&at| all[at].take()).collect();
            waiting.extend(all.into_iter().flatten());
            self.store_block(&columns);
        }
        true
    }

    /// Makes the stores whose blocks stayed incomplete.
    pub(super) fn flush_columns(&mut self) {
        for Column { place, cell, offsets, value } in
            std::mem::take(&mut self.group().waiting.columns)
        {
            self.store_apart(cell, &offsets, value);
            self.report_access(&place, true, AccessMode::Strided, Some(AccessReport::BY_LANE));
        }
    }

    fn store_block(&mut self, columns: &[Column]) {
        let (Column { cell, offsets, .. }, side) = (&columns[0], columns.len() as u32);
        let lanes = cell.ty.lanes.min(self.register_lanes(cell.ty.scalar));
        for first in (0..cell.ty.lanes).step_by(lanes as usize) {
            let pieces = columns.iter().map(|it| self.b.slice(it.value, first, lanes)).collect();
            let rows = self.transposed_squares(pieces);
            for lane in 0..lanes {
                let row = self.b.slice(rows[(lane % side) as usize], lane / side * side, side);
                let address = self.address_in_lane(cell.address, offsets, first + lane);
                self.store_cell(cell.array, address, row, None);
            }
        }
        for column in columns {
            self.report_access(&column.place, true, AccessMode::Interleaved, Some(TRANSPOSED));
        }
    }

    /// Transposes each square that has a 16-byte piece of all the `rows`.
    fn transposed_squares(&mut self, mut rows: Vec<Val>) -> Vec<Val> {
        let (side, lanes) = (rows.len() as u32, self.b.ty(rows[0]).lanes);
        for _ in 0..side.ilog2() {
            let zip = |at: u32| {
                let pair = [at / 2, (at + side) / 2].map(|row| rows[row as usize]);
                let from =
                    |k: u32| k % 2 * lanes + k / side * side + (at % 2 * side + k % side) / 2;
                self.b.shuffle(&pair, (0..lanes).map(from))
            };
            rows = (0..side).map(zip).collect();
        }
        rows
    }
}
