//! What earlier code has already found out: the contents of memory, and checks that passed.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::ArrayId;
use stripmine_ir::vector::{Address, BlockId, Builder, Type, Val};

/// More would not stay in registers, and looking them up would make lowering quadratic.
const REMEMBERED_LOADS: usize = 32;

#[derive(Default)]
pub(super) struct Known {
    contents: VecDeque<Content>,
    /// The latest stores without a mask, whatever has become of their values.
    stores: VecDeque<(Cell, BlockId)>,
    /// For each condition, a block in and after which it is false.
    false_after: FxHashMap<Val, BlockId>,
}

/// Consecutive lanes of an array.
#[derive(Clone, Copy)]
pub(super) struct Cell {
    pub array: ArrayId,
    pub address: Address,
    pub ty: Type,
    pub mask: Option<Val>,
}

struct Content {
    cell: Cell,
    value: Val,
    since: BlockId,
}

impl Cell {
    fn distance_to(&self, other: &Cell) -> Option<i64> {
        self.address.distance_to(other.address)
    }

    fn is_clear_of(&self, other: &Cell) -> bool {
        self.distance_to(other).is_some_and(|distance| {
            distance >= self.ty.bytes().into() || -distance >= other.ty.bytes().into()
        })
    }
}

impl Known {
    pub fn is_false(&self, b: &Builder, condition: Val) -> bool {
        self.false_after.get(&condition).is_some_and(|&block| b.is_dominated_by(block))
    }

    pub fn set_false(&mut self, b: &Builder, condition: Val) {
        self.false_after.extend(b.current().map(|block| (condition, block)));
    }

    /// What `cell` holds, if that has been loaded or stored on every path to here.
    pub fn content(&self, b: &Builder, cell: &Cell) -> Option<Val> {
        let covers = |known: &Cell| {
            known.ty == cell.ty
                && known.distance_to(cell) == Some(0)
                && (known.mask.is_none() || known.mask == cell.mask)
        };
        let mut newest_first = self.contents.iter().rev();
        let found =
            newest_first.find(|known| covers(&known.cell) && b.is_dominated_by(known.since));
        found.map(|known| known.value)
    }

    pub fn remember(&mut self, b: &Builder, cell: Cell, value: Val) {
        if self.contents.len() == REMEMBERED_LOADS {
            self.contents.pop_front();
        }
        self.contents.extend(b.current().map(|since| Content { cell, value, since }));
    }

    /// Whether every path to here has stored to all of `cell`.
    pub fn is_stored(&self, b: &Builder, cell: &Cell) -> bool {
        let is_same = |known: &Cell| known.ty == cell.ty && known.distance_to(cell) == Some(0);
        self.stores.iter().any(|(known, since)| is_same(known) && b.is_dominated_by(*since))
    }

    /// Records a store to `cell`, and forgets what it may change in its own array.
    pub fn overwrite(&mut self, b: &Builder, cell: &Cell) {
        if self.stores.len() == REMEMBERED_LOADS {
            self.stores.pop_front();
        }
        self.stores.extend(b.current().filter(|_| cell.mask.is_none()).map(|since| (*cell, since)));
        self.contents
            .retain(|known| known.cell.array != cell.array || known.cell.is_clear_of(cell));
    }

    pub fn forget_loads(&mut self, mut from: impl FnMut(ArrayId) -> bool) {
        self.contents.retain(|known| !from(known.cell.array));
    }
}
