//! Finds the loads that read neighbouring columns in each lane, as `a[i, j]` to `a[i, j + 3]` do
//! when the lanes run along `i`. Together they are a block, which lowering transposes in registers.

use rustc_hash::FxHashMap;
use stripmine_analysis::{Affine, Effects, certain_loads};
use stripmine_ir::loops::walk::reads_only;
use stripmine_ir::loops::{Expr, For, Place, Vectorize, walk_stmts};

use super::Legality;
use crate::plan::BLOCK_BYTES;

impl Legality<'_> {
    /// The position of each such load in its block.
    pub fn find_columns(&self) -> FxHashMap<Place, u32> {
        let mut columns = FxHashMap::default();
        // A block is loaded early, and only a pass has made sure that no store reaches it meanwhile.
        if matches!(self.source.hints.vectorize, Vectorize::Preferred { .. }) {
            walk_stmts(&self.body.stmts, &mut |stmt| {
                columns.extend(stmt.as_for().into_iter().flat_map(|inner| self.columns_in(inner)))
            });
        }
        columns
    }

    fn columns_in(&self, inner: &For) -> Vec<(Place, u32)> {
        let written = Effects::of(self.kernel, &inner.body).arrays_written;
        let mut loads: Vec<&Place> = inner.body.iter().flat_map(certain_loads).collect();
        let is_fixed = |index: &Expr| reads_only(index, |var| !self.kernel.vars[var].mutable);
        loads.retain(|place| {
            place.is_in_bounds()
                && place.fields.is_empty()
                && self.kernel.layout(place).is_contiguous()
                && !written.contains(&place.array)
                && place.indices().all(is_fixed)
                && place.indices().last().is_some_and(|last| last.reads_var(inner.var))
        });
        let forms = |place: &Place| place.indices().map(|it| self.facts.affine(it)).collect();
        let forms: Vec<Vec<Affine>> = loads.iter().map(|place| forms(place)).collect();
        let mut columns: Vec<(Place, u32)> = Vec::new();
        for (first, form) in loads.iter().zip(&forms) {
            let count = BLOCK_BYTES / self.kernel.layout(first).element.size() as u32;
            let neighbour = |column: u32| {
                let mut wanted = form.clone();
                wanted.last_mut()?.constant += i64::from(column);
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
