//! Finds the accesses that can be made more cheaply than one masked lane at a time.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_analysis::access::is_proven;
use stripmine_analysis::{Affine, Effects, Facts};
use stripmine_ir::Scalar;
use stripmine_ir::loops::walk::{any_stmt, has_loops, walk_places};
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId};
use stripmine_ir::target::WIDEST_INTERLEAVING;

use super::Legality;
use crate::plan::{Carried, Window};

struct Speculation<'a> {
    kernel: &'a Kernel,
    /// What holds in every lane: the bounds of the loops, but no condition.
    facts: Facts,
    /// Variables that can change within an iteration, or are unspecified in a lane that is masked off.
    unreliable: FxHashSet<VarId>,
    safe: FxHashSet<Place>,
    /// The variable of the innermost inner loop at this point.
    inner: Option<VarId>,
    /// The places in that loop that are to be judged outside it.
    postponed: Vec<Place>,
}

impl Speculation<'_> {
    fn is_reliable(&self, expr: &Expr) -> bool {
        !expr.any(&mut |part| match &part.kind {
            ExprKind::Var(var) => self.unreliable.contains(var),
            ExprKind::Load(_) => true,
            ExprKind::Binary(op, _, divisor) if op.divides_integers(part.ty) => {
                self.facts.range(divisor).least <= 0
            }
            _ => false,
        })
    }

    /// `always` says that every lane runs the block.
    fn block(&mut self, block: &[Stmt], always: bool) {
        for stmt in block {
            stmt.for_each_expr(|expr| self.expr(expr, always));
            match &stmt.kind {
                StmtKind::Store(place, _) => self.place(place, always),
                StmtKind::Let(var, value) => {
                    if !(always && !self.kernel.vars[*var].mutable || self.is_reliable(value)) {
                        self.unreliable.insert(*var);
                    }
                    self.facts.pass(self.kernel, stmt);
                }
                StmtKind::For(for_loop) => {
                    let mark = self.facts.enter_loop(for_loop);
                    let outer = self.inner.replace(for_loop.var);
                    self.block(&for_loop.body, always);
                    self.inner = outer;
                    self.facts.rewind(mark);
                    std::mem::take(&mut self.postponed)
                        .iter()
                        .for_each(|place| self.place(place, false));
                }
                _ => stmt.blocks().for_each(|inner| self.block(inner, false)),
            }
        }
    }

    fn expr(&mut self, expr: &Expr, always: bool) {
        if let ExprKind::Select(parts) = &expr.kind {
            return parts
                .iter()
                .enumerate()
                .for_each(|(at, part)| self.expr(part, always && at == 0));
        }
        expr.for_each_operand(|operand| self.expr(operand, always));
        if let ExprKind::Load(place) = &expr.kind {
            self.place(place, always);
        }
    }

    fn place(&mut self, place: &Place, always: bool) {
        if self.safe.contains(place) || !place.indices().all(|index| self.is_reliable(index)) {
            return;
        }
        // An inner loop may be empty, so it vouches only for the places that cannot occur outside it.
        if self.inner.is_some_and(|var| !place.indices().any(|index| index.reads_var(var))) {
            return self.postponed.push(place.clone());
        }
        if (always && place.is_in_bounds()) || is_proven(self.kernel, &self.facts, place) {
            self.safe.insert(place.clone());
        }
    }
}

/// A strided access, as `stride × iteration + offset` bytes from a start that others may share.
struct Member<'a> {
    place: &'a Place,
    offset: i64,
    is_store: bool,
}

/// The array, the subscripts of rows whose length is unknown, the start, the stride, and the size.
type Family = (ArrayId, Vec<Affine>, Affine, i64, i64);

impl Legality<'_> {
    /// Adds to the places that are known to be `safe`. `counted` is the body from before the inner loops
    /// that lanes may leave became `while` loops.
    pub fn find_speculable(&mut self, safe: FxHashSet<Place>, counted: &[Stmt]) {
        let unreliable = Effects::of(self.kernel, &self.body.stmts).vars_assigned;
        let mut unreliable: FxHashSet<VarId> = unreliable.into_iter().collect();
        unreliable.extend(self.body.carried.iter().flat_map(Carried::vars));
        let (kernel, facts) = (&*self.kernel, self.facts.clone());
        let mut speculation =
            Speculation { kernel, facts, unreliable, safe, inner: None, postponed: Vec::new() };
        // A lane that has left such a loop counts on with the others, and so stays within common bounds.
        let has_own_bounds = |stmt: &Stmt| {
            stmt.as_for()
                .is_some_and(|it| !self.is_invariant(&it.start) || !self.is_invariant(&it.end))
        };
        if !self.body.leaving.is_empty() && !any_stmt(counted, &has_own_bounds) {
            let (mark, before) = (speculation.facts.mark(), speculation.unreliable.clone());
            speculation.block(counted, false);
            speculation.facts.rewind(mark);
            speculation.unreliable = before;
        }
        speculation.block(&self.body.stmts, self.body.exit.is_none());
        (self.facts, self.body.speculable) = (speculation.facts, speculation.safe);
    }

    /// Groups the neighbouring strided accesses. `can_wait` tells whether a store may be delayed.
    pub fn find_windows(&self, can_wait: impl Fn(&Place) -> bool) -> FxHashMap<Place, Window> {
        let mut families: Vec<(Family, Vec<Member>)> = Vec::new();
        let mut add = |place, is_store| {
            let Some((family, offset)) = self.family(place) else { return };
            let member = Member { place, offset, is_store };
            match families.iter_mut().find(|known| known.0 == family) {
                Some((_, members)) => members.push(member),
                None => families.push((family, vec![member])),
            }
        };
        for stmt in self.body.stmts.chunks(1).filter(|stmt| !has_loops(stmt)) {
            walk_places(stmt, &mut add);
        }
        let mut windows = FxHashMap::default();
        for ((.., stride, _), mut members) in families {
            members.sort_by_key(|member| member.offset);
            let mut rest = &members[..];
            while let Some(first) = rest.first().map(|member| member.offset) {
                let near = rest.partition_point(|member| member.offset - first < stride.abs());
                let (group, later) = rest.split_at(near);
                let stores = group.iter().filter(|member| member.is_store);
                let all_wait = stores.clone().all(|member| can_wait(member.place));
                let last = group[near - 1].offset;
                windows.extend(group.iter().map(|member| {
                    let (before, after) = (member.offset - first, last - member.offset);
                    let waits = all_wait && stores.clone().any(|it| it.place == member.place);
                    let waiting_stores = if waits { stores.clone().count() } else { 0 };
                    (member.place.clone(), Window { before, after, waiting_stores })
                }));
                rest = later;
            }
        }
        windows
    }

    /// The type of the elements, if every access that moves is one of a pair, as of a complex number.
    pub fn find_pairs(&self) -> Option<Scalar> {
        let (body, (narrowest, widest)) = (&self.body, self.body.widths);
        let mut all_pairs = !body.interleaved.is_empty() && narrowest.bytes() == widest.bytes();
        walk_places(&body.stmts, &mut |place, store| {
            let is_paired = || {
                let found = self.family(place).zip(body.interleaved.get(place));
                found.is_some_and(|(((.., stride, size), _), window)| {
                    stride == 2 * size
                        && window.before + window.after == size
                        && (!store || window.waiting_stores == 2)
                })
            };
            let is_invariant = !store && !place.indices().any(|index| body.varies(index));
            all_pairs = all_pairs && (is_invariant || is_paired());
        });
        let is_unordered = body.carried.iter().all(|it| matches!(it, Carried::Reduction { .. }));
        (all_pairs && is_unordered).then_some(narrowest)
    }

    /// The family of a strided place that is in bounds in all lanes, and its offset in bytes.
    fn family(&self, place: &Place) -> Option<(Family, i64)> {
        if !self.body.speculable.contains(place) || self.body.private.contains(&place.array) {
            return None;
        }
        let layout = self.kernel.layout(place);
        let size = layout.element.size() as i64;
        let (mut rows, mut bytes) = (Vec::new(), Affine::constant(layout.offset as i64));
        for (index, dimension) in place.indices().zip(&layout.dimensions) {
            let form = self.facts.affine(index);
            match dimension.stride.as_int() {
                Some(stride) => bytes = bytes.checked_add_scaled(&form, stride)?,
                None => rows.push(Some(form).filter(|row| self.effects.is_invariant_form(row))?),
            }
        }
        let (coefficient, start) = bytes.split(self.source.var)?;
        let stride = coefficient.checked_mul(self.source.step.as_int()?)?;
        let offset = start.constant;
        let is_group = stride % size == 0
            && (2..=WIDEST_INTERLEAVING).contains(&(stride / size).checked_abs()?);
        (is_group && offset.unsigned_abs() < 1 << 48 && self.effects.is_invariant_form(&start))
            .then(|| ((place.array, rows, start - offset, stride, size), offset))
    }
}
