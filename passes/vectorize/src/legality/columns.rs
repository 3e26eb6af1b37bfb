//! Finds the loads that read neighbouring columns in each lane, as `a[i, j]` to `a[i, j + 3]` do
//! when the lanes run along `i`. Together they are a block, which lowering transposes in registers.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::{Affine, Effects, certain_loads};
use stripmine_ir::loops::walk::{any_stmt, reads_only, walk_places};
use stripmine_ir::loops::{Expr, For, Place, Stmt, StmtKind, Vectorize, walk_stmts};

use super::Legality;
use crate::plan::BLOCK_BYTES;

/// Each load looks for its neighbours among all the others.
const MOST_LOADS: usize = 256;

impl Legality<'_> {
    /// The position of each such load in its block.
    pub fn find_columns(&self) -> FxHashMap<Place, u32> {
        // A block is loaded early, so no store may reach it meanwhile.
        let stores = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Store(..));
        let is_early = |stmt: &&Stmt| !any_stmt(std::slice::from_ref(stmt), &stores);
        let stmts = &self.body.stmts;
        let count = stmts.iter().take_while(is_early).count();
        let (early, rest) =
            stmts.split_at(count + usize::from(stmts.get(count).is_some_and(stores)));
        let mut loads: Vec<&Place> = early.iter().flat_map(certain_loads).collect();
        let mut later = FxHashSet::default();
        walk_places(rest, &mut |place, is_store| later.extend((!is_store).then_some(place)));
        loads.retain(|place| {
            self.body.speculable.contains(place)
                && !later.contains(place)
                && !self.body.interleaved.contains_key(place)
        });
        let mut columns = FxHashMap::from_iter(self.blocks_among(loads));
        // In an inner loop, only a pass has made sure of that.
        if matches!(self.source.hints.vectorize, Vectorize::Preferred { .. }) {
            walk_stmts(stmts, &mut |stmt| {
                columns.extend(stmt.as_for().into_iter().flat_map(|inner| self.columns_in(inner)))
            });
        }
        columns
    }

    fn columns_in(&self, inner: &For) -> Vec<(Place, u32)> {
        let written = Effects::of(self.kernel, &inner.body).arrays_written;
        let mut loads: Vec<&Place> = inner.body.iter().flat_map(certain_loads).collect();
        loads.retain(|place| {
            !written.contains(&place.array)
                && place.indices().last().is_some_and(|last| last.reads_var(inner.var))
        });
        self.blocks_among(loads)
    }

    fn blocks_among(&self, mut loads: Vec<&Place>) -> Vec<(Place, u32)> {
        let is_fixed = |index: &Expr| reads_only(index, |var| !self.kernel.vars[var].mutable);
        loads.retain(|place| {
            place.is_in_bounds()
                && place.fields.is_empty()
                && self.kernel.layout(place).is_contiguous()
                && !self.body.private.contains(&place.array)
                && place.indices().all(is_fixed)
        });
        loads.truncate(MOST_LOADS);
        // Each block then starts at the first column that is left.
        loads.sort_by_cached_key(|place| {
            place.indices().last().map(|it| self.facts.affine(it).constant)
        });
        let forms = |place: &Place| place.indices().map(|it| self.facts.affine(it)).collect();
        let forms: Vec<Vec<Affine>> = loads.iter().map(|place| forms(place)).collect();
        let mut columns: Vec<(Place, u32)> = Vec::new();
        for (first, form) in loads.iter().zip(&forms) {
            let count = BLOCK_BYTES / self.kernel.layout(first).element.size() as u32;
            let neighbour = |column: u32| {
                let mut wanted = form.clone();
                let last = wanted.last_mut()?;
                last.constant = last.constant.checked_add(column.into())?;
                let mut all = loads.iter().zip(&forms);
                let (place, _) = all.find(|it| it.0.array == first.array && *it.1 == wanted)?;
                columns.iter().all(|known| known.0 != **place).then(|| ((*place).clone(), column))
            };
            let block: Option<Vec<_>> = (0..count).map(neighbour).collect();
            columns.extend(block.into_iter().flatten());
        }
        columns
    }
}
