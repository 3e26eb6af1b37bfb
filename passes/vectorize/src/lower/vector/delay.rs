//! Keeps the last few elements that were stored in registers, for a load that follows at a distance.
//!
//! Reading them back from memory would wait for the store, and longer still if it only partly
//! overlaps the load.

use stripmine_ir::loops::Place;
use stripmine_ir::vector::{Op, Type, Val};

use crate::lower::Lowerer;
use crate::plan::Delay;

impl Lowerer<'_> {
    /// A vector that ends with the elements which the next `distance` iterations load.
    pub(super) fn open_delay(&mut self, delay: &Delay) -> Val {
        let location = self.locate(&delay.load);
        let (distance, lanes) = (delay.distance, delay.distance.next_power_of_two().max(2));
        // Two pieces that overlap cover any distance without reading beyond it.
        let piece = Type::new(location.ty, 1 << distance.ilog2());
        let second = distance - piece.lanes;
        let lowest = if delay.descends { 1 - distance as i32 } else { 0 };
        let pieces = [0, second].map(|first| {
            let bytes = (lowest + first as i32) * location.ty.bytes() as i32;
            self.b.load(piece, location.address.advanced(bytes), None)
        });
        if !piece.is_vector() {
            return self.b.splat(pieces[0], lanes);
        }
        let in_memory = |turn| if delay.descends { distance - 1 - turn } else { turn };
        let source = |lane: u32| match lane.checked_sub(lanes - distance).map(in_memory) {
            Some(element) if element < piece.lanes => element,
            Some(element) => piece.lanes + element - second,
            None => Op::ANY_LANE,
        };
        self.b.shuffle(&pieces, (0..lanes).map(source))
    }

    /// What `place` loads, if a delay line has it.
    pub(super) fn delayed(&mut self, place: &Place) -> Option<Val> {
        let &(delay, history) =
            self.group().delays.iter().find(|(delay, _)| delay.load == *place)?;
        let first = self.b.ty(history).lanes - delay.distance;
        Some(self.window_of(delay, history, first, self.lanes()))
    }

    pub(super) fn advance_delay(&mut self, delay: &Delay, history: Val) -> Val {
        self.window_of(delay, history, self.lanes(), self.b.ty(history).lanes)
    }

    /// `count` lanes from `first` on, of the history followed by what this group stores.
    fn window_of(&mut self, delay: &Delay, history: Val, first: u32, count: u32) -> Val {
        let mut parts = vec![history];
        if first + count > self.b.ty(history).lanes {
            let stored = self.vector_var(delay.stored);
            parts.push(self.as_stored(stored));
        }
        let lanes = self.lanes().min(self.b.ty(history).lanes);
        let mut pieces = Vec::new();
        for part in parts {
            let starts = (0..self.b.ty(part).lanes).step_by(lanes as usize);
            pieces.extend(starts.map(|start| self.b.slice(part, start, lanes)));
        }
        self.b.shuffle(&pieces, first..first + count)
    }
}
