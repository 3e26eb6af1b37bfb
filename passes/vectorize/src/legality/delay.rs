//! Finds the loads that can take their elements from a recent store's registers.

use stripmine_ir::loops::{Place, Stmt, StmtKind};

use super::Legality;
use super::syntax::{count_stmts, named};
use crate::plan::{Carried, Delay};

/// The bytes of history that are worth their registers.
const LONGEST_DELAY: u64 = 128;

/// A load that reads what a store wrote a constant number of iterations before.
pub(crate) struct RecentStore {
    pub store: Place,
    pub load: Place,
    pub distance: i64,
}

impl Legality<'_> {
    /// Gives a delay line to those that can have one, and notes the distances of the others.
    pub fn find_delays(&mut self, recent: Vec<RecentStore>) {
        for recent in recent {
            match self.delay(&recent) {
                Some(delay) => self.body.carried.push(Carried::Delay(delay)),
                None => self.body.recent_stores.push(recent.distance),
            }
        }
    }

    fn delay(&mut self, RecentStore { store, load, distance }: &RecentStore) -> Option<Delay> {
        // The dependence may be only assumed, as between two rows that could be the same.
        let gaps: Vec<_> = store
            .indices()
            .zip(load.indices())
            .map(|(stored, loaded)| {
                (self.facts.affine(stored) - &self.facts.affine(loaded)).as_constant()
            })
            .collect();
        let direction = self.body.direction(self.kernel, self.source, store)?;
        let (last, rows) = gaps.split_last()?;
        if rows.iter().any(|&gap| gap != Some(0))
            || *last != Some(distance * direction)
            || !store.has_fields_of(load)
        {
            return None;
        }
        let body = &mut self.body;
        let is_plain = |place| {
            body.speculable.contains(place)
                && body.direction(self.kernel, self.source, place).is_some()
        };
        let may_change_it = |stmt: &Stmt| match &stmt.kind {
            StmtKind::Store(place, _) => place.array == store.array,
            _ => false,
        };
        let bytes = self.kernel.layout(load).element.size() * distance.unsigned_abs();
        // The first elements are loaded before the body, where only the loop variable is known.
        let is_known_early =
            load.indices().all(|index| body.is_known_early(index, self.source.var));
        let looks_ahead = body.look_aheads().any(|slice| !slice.is_empty());
        if self.has_inner_loops
            || looks_ahead
            || bytes > LONGEST_DELAY
            || !is_known_early
            || !is_plain(store)
            || !is_plain(load)
            || count_stmts(&body.stmts, may_change_it) != 1
        {
            return None;
        }
        let at = body.stmts.iter().position(may_change_it)?;
        let StmtKind::Store(_, value) = &mut body.stmts[at].kind else { return None };
        let mut naming = Vec::new();
        *value = named(self.kernel, &mut naming, value.clone());
        let stored = value.as_var()?;
        body.varying.insert(stored);
        body.stmts.splice(at..at, naming);
        Some(Delay {
            load: load.clone(),
            distance: *distance as u32,
            descends: direction < 0,
            stored,
        })
    }
}
