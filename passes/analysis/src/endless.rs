//! Whether another order could get stuck in a loop before it meets a fault.
//!
//! A kernel fails whenever the interpreter does, and may report any of its faults. So a pass need
//! not keep faults in order, but it must get to one:
//!
//! ```text
//! for i in 0..n {
//!     while left[i] != 0 { left[i] >>= 1; }      never ends for i = 1
//!     y[i] = x[at[i]];                           fails for i = 0
//! }
//! ```
//!
//! The source fails. Lanes, threads, tiles or two separate loops would all wait in the `while`.
//!
//! Every `while` counts as *endless*. So does a `for` with a bound that is a huge constant, or that
//! data could make huge, unless it walks along an array, whose end stops it. Any other bound follows
//! from the sizes, the parameters and what was loaded before the block. It is the same whichever
//! iteration runs first, and counts as work that the caller asked for.
//!
//! | What a pass does | What it asks |
//! |---|---|
//! | Runs iterations that the source may not reach | [`may_never_end`] |
//! | Runs iterations in another order, or on threads | [`may_hide_fault`] |
//! | Runs iterations in lockstep | [`lanes_may_hide_fault`] |
//! | Distributes a loop, or puts a store off until after it | [`parts_may_hide_fault`] |

use rustc_hash::FxHashSet;
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Label, MAX_EXTENT, Stmt, StmtKind, VarId, walk_stmts,
};

use crate::{Effects, Facts, Interval, certain_loads};

/// A bound from data does no harm if its type or a mask keeps it in this range.
const SHORT: Interval = Interval { least: -(1 << 16), greatest: 1 << 16 };

/// A loop that may have more iterations than this is bounded by something other than its arrays.
const LONGEST_RUN: i128 = 16 * MAX_EXTENT as i128;

/// Whether `block` has an endless loop.
pub fn may_never_end(kernel: &Kernel, block: &[Stmt]) -> bool {
    !Endless::of(kernel, block).0.is_empty()
}

/// Whether one run of `block` could be stuck while another has yet to fail.
pub fn may_hide_fault(kernel: &Kernel, block: &[Stmt]) -> bool {
    may_never_end(kernel, block) && Effects::of(kernel, block).may_fail
}

/// Whether a lane could wait for ever for another to leave a loop, and so miss its own fault. One in
/// that very loop or before it is not missed, as all lanes go round together.
pub fn lanes_may_hide_fault(kernel: &Kernel, block: &[Stmt]) -> bool {
    Endless::of(kernel, block).is_before_fault(kernel, block)
}

/// Whether one part of a loop could be stuck while another has yet to fail. Here the loop's own
/// bound matters too, even if it is a parameter: the part that walks an array may come last.
pub fn parts_may_hide_fault(kernel: &Kernel, facts: &Facts, for_loop: &For) -> bool {
    let [first, limit] = facts.loop_bounds(for_loop);
    let span = if for_loop.counts_down() { first - &limit } else { limit - &first };
    (facts.form_range(&span).greatest > LONGEST_RUN || may_never_end(kernel, &for_loop.body))
        && Effects::of(kernel, &for_loop.body).may_fail
}

/// The endless loops of a block.
struct Endless(Vec<Label>);

impl Endless {
    fn of(kernel: &Kernel, block: &[Stmt]) -> Endless {
        let (mut endless, mut huge) = (Vec::new(), FxHashSet::default());
        walk_stmts(block, &mut |stmt| match &stmt.kind {
            StmtKind::Let(var, value) if may_be_huge(kernel, value, &huge) => _ = huge.insert(*var),
            StmtKind::While(_) => endless.extend(stmt.label()),
            StmtKind::For(it) => {
                let is_loose = [&it.start, &it.end].iter().any(|it| may_be_huge(kernel, it, &huge));
                endless.extend((is_loose && !walks_an_array(kernel, it)).then_some(it.label));
            }
            _ => {}
        });
        Endless(endless)
    }

    fn is_in(&self, block: &[Stmt]) -> bool {
        let is_one = |stmt: &Stmt| stmt.label().is_some_and(|label| self.0.contains(&label));
        block.iter().any(|stmt| is_one(stmt) || stmt.blocks().any(|inner| self.is_in(inner)))
    }

    /// Whether something in `block` may fail once one of these loops has been left.
    fn is_before_fault(&self, kernel: &Kernel, block: &[Stmt]) -> bool {
        let Some(at) = block.chunks(1).position(|stmt| self.is_in(stmt)) else { return false };
        let (first, rest) = (&block[at], &block[at + 1..]);
        let inner: Vec<&Block> = first.blocks().filter(|inner| !inner.is_empty()).collect();
        let fails_inside = match inner[..] {
            [only] if !first.is_loop() => self.is_before_fault(kernel, only),
            _ => inner.iter().any(|it| self.is_in(it)) && Effects::of_stmt(kernel, first).may_fail,
        };
        fails_inside || Effects::of(kernel, rest).may_fail
    }
}

/// Whether `value` is a huge constant, or data could make it huge, as it could these variables.
fn may_be_huge(kernel: &Kernel, value: &Expr, huge: &FxHashSet<VarId>) -> bool {
    if let Some(constant) = value.as_int() {
        return constant.saturating_abs() > MAX_EXTENT;
    }
    let is_data = value.any(&mut |part| match part.kind {
        ExprKind::Var(var) => kernel.vars[var].mutable || huge.contains(&var),
        ExprKind::Load(_) => true,
        _ => false,
    });
    is_data && (value.ty.is_float() || !Facts::default().range(value).is_within(SHORT))
}

/// Whether each iteration touches an element further along some array.
fn walks_an_array(kernel: &Kernel, for_loop: &For) -> bool {
    let effects = Effects::of(kernel, &for_loop.body);
    let advances = |index: &Expr| {
        let split = Facts::default().affine(index).split(for_loop.var);
        split.is_some_and(|(slope, rest)| slope != 0 && effects.is_invariant_form(&rest))
    };
    for stmt in &for_loop.body {
        let store = if let StmtKind::Store(place, _) = &stmt.kind { Some(place) } else { None };
        let mut places = store.into_iter().chain(certain_loads(stmt));
        let found = places.any(|place| place.indices().any(advances));
        if found || Effects::of_stmt(kernel, stmt).continues.contains(&for_loop.label) {
            return found;
        }
    }
    false
}
