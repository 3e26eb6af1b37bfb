//! Finds whether a run keeps the promise of each `@ivdep`.

use std::collections::HashMap;

use stripmine_ir::loops::interpret::{Event, Location, Region};
use stripmine_ir::loops::{Kernel, Label, walk_stmts};

/// A promise counts as broken if any iteration touches a byte that another one writes.
pub struct Promises {
    pub broken: bool,
    loops: Vec<Promise>,
}

struct Promise {
    label: Label,
    /// The iterations of the loops around it, which tell one run of the loop from the next.
    outer: Vec<u64>,
    /// For each byte, the first iteration to touch it and whether any has written it.
    touched: HashMap<(Region, usize), (u64, bool)>,
}

impl Promises {
    pub fn of(kernel: &Kernel) -> Promises {
        let mut loops = Vec::new();
        walk_stmts(&kernel.body, &mut |stmt| {
            let label = stmt.label().filter(|_| stmt.hints().is_some_and(|hints| hints.ivdep));
            let (outer, touched) = Default::default();
            loops.extend(label.map(|label| Promise { label, outer, touched }));
        });
        Promises { broken: false, loops }
    }

    pub fn access(&mut self, event: &Event) {
        let (Location::Memory(region, start), false) = (event.location, self.broken) else {
            return;
        };
        for promise in &mut self.loops {
            let depth = event.iterations.iter().position(|it| it.label == promise.label);
            let Some(depth) = depth else { continue };
            let outer = event.iterations[..depth].iter().map(|iteration| iteration.count);
            if !outer.clone().eq(promise.outer.iter().copied()) {
                promise.outer = outer.collect();
                promise.touched.clear();
            }
            let now = event.iterations[depth].count;
            for byte in start..start + event.value.ty().bytes() as usize {
                let (first, written) =
                    promise.touched.entry((region, byte)).or_insert((now, false));
                *written |= event.write;
                self.broken |= *written && *first != now;
            }
        }
    }
}
