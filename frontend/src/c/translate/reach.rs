//! Which of the objects behind pointers a kernel is certain to use.
//!
//! The caller of `for (i = 0; i < n; i++) y[i] *= s->gain` loads `s->gain` ahead of the loop. But `s` may
//! point nowhere unless the loop runs, so the caller has to test that first.

use rustc_hash::FxHashMap;
use stripmine_ir::Span;
use stripmine_ir::loops::{Label, StmtKind};

use super::inputs::Outsider;

#[derive(Default)]
pub struct Reach {
    /// The origins of the loops around the current statement that might not run at all.
    pub loops: Vec<Span>,
    /// The number of conditions around it.
    pub conditions: usize,
    /// The targets of the jumps that may pass it by. `None` is the end of the kernel.
    jumps: Vec<Option<Label>>,
    /// For each object that is used whenever certain loops run, the fewest such loops.
    used: FxHashMap<String, Vec<Span>>,
}

impl Reach {
    /// Takes note of a statement that has been emitted.
    pub fn pass(&mut self, stmt: &StmtKind) {
        match *stmt {
            StmtKind::Break(label) | StmtKind::Continue(label) => self.jumps.push(Some(label)),
            StmtKind::Return(_) => self.jumps.push(None),
            StmtKind::Block(label, _) => self.land(label),
            _ => {}
        }
    }

    pub fn land(&mut self, label: Label) {
        self.jumps.retain(|&target| target != Some(label));
    }

    /// Takes note that the current statement uses `outsider`.
    pub fn note(&mut self, outsider: &Outsider) {
        if self.conditions > 0 || !self.jumps.is_empty() {
            return;
        }
        for object in &outsider.path.behind {
            if self.used.get(object).is_none_or(|known| known.len() > self.loops.len()) {
                self.used.insert(object.clone(), self.loops.clone());
            }
        }
    }

    /// The loops whose running shows that `outsider` exists.
    pub fn loops_for(&self, outsider: &Outsider) -> Option<Vec<Span>> {
        let each = outsider.path.behind.iter().map(|object| self.used.get(object).cloned());
        Some(each.collect::<Option<Vec<_>>>()?.concat())
    }
}
