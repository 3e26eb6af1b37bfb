//! The recurrence descriptor: what one iteration does to a loop-carried variable.
//!
//! It is found on [values](crate::values), so it does not depend on how the update is spelled. Each
//! of these is the fold `max(v, x[i])`:
//!
//! ```text
//! v = max(x[i], v);        if x[i] > v { v = x[i]; }        let keep = v >= x[i]; if keep { continue; } v = x[i];
//! ```
//!
//! | File | Its job |
//! |---|---|
//! | `flow` | Follows a header value through the iteration, and gives the [`Kind`] of all that it reaches |
//! | `clamp` | Finds the two terms of a clamped sum |
//! | `update` | Sees a value as a conditional update, and a comparison with its result as an extremum |
//! | `selection` | Variables that change together with an extremum, as in an argmin |

mod clamp;
mod flow;
mod selection;
mod update;

use stripmine_ir::BinOp;
use stripmine_ir::loops::{Kernel, Stmt, StmtKind, VarId, walk};

pub use self::clamp::infinity;
use self::flow::Flow;
pub use self::selection::Selection;
pub use self::update::{Extremum, Update};
use crate::values::{Aliasing, Def, Iteration, ValueId};

/// How a value depends on the header value `v`. In each kind, `e` and `a` do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// `e`
    Free,
    /// `v op e`, or just `v` without an operation. If it `resets`, on some paths it is `e`.
    Fold {
        op: Option<BinOp>,
        resets: bool,
    },
    /// `a * v + e`
    Linear,
    /// `min(v + a, e)` or `max(v + a, e)` of integers, as long as no sum wraps.
    Clamped(BinOp),
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Recurrence {
    /// That of the next value, if floats could be reassociated.
    pub kind: Kind,
    /// Whether they may not be, because the recurrence rounds and is not `@fast`.
    pub is_ordered: bool,
    /// Whether it is a float minimum or maximum only until it meets a NaN, or zeros of both signs.
    pub is_inexact: bool,
    /// Whether `v` matters to anything but the variable's own next value.
    pub is_observed: bool,
    /// Whether `v` decides a subscript, or whether an operation fails. That is one way to observe it.
    pub steers_faults: bool,
}

impl Recurrence {
    /// The operation, if the variable only folds values in by it, and may do so in any order.
    pub fn as_reduction(&self) -> Option<BinOp> {
        let Kind::Fold { op, resets: false } = self.kind else { return None };
        op.filter(|_| !self.is_observed && !self.is_ordered && !self.is_inexact)
    }
}

impl Iteration<'_> {
    pub fn recurrence(&mut self, var: VarId) -> Recurrence {
        let (header, next) = (self.header(var), self.next[&var]);
        let mut flow = Flow::of(self, header);
        let steers_faults = self.steers_faults(&flow);
        let is_observed = steers_faults || self.is_observed(&flow, &[var]);
        let cycle: Vec<ValueId> =
            self.sources(vec![next]).into_iter().filter(|&it| flow.reaches(self, it)).collect();
        let kind = flow.kind_of_next(self, next);
        // As `-1 * v + 0`, a negation would lose the sign of a zero.
        let is_fast = |&it: &ValueId| matches!(self.values.operation(it), Def::Binary(_, _, true));
        let loses_signs =
            kind == Kind::Linear && self.values.ty(header).is_float() && !cycle.iter().any(is_fast);
        Recurrence {
            kind,
            is_ordered: loses_signs || cycle.iter().any(|&it| self.values.rounds(it)),
            is_inexact: cycle.iter().any(|it| flow.inexact.contains(it)),
            is_observed,
            steers_faults,
        }
    }

    /// The condition that the next value of `var`, a [`Kind::Fold`], was not reset.
    pub fn keeps(&mut self, var: VarId) -> Option<ValueId> {
        Flow::of(self, self.header(var)).keeps(self, self.next[&var])
    }

    /// The `a` of a [`Kind::Linear`].
    pub fn factor(&mut self, var: VarId) -> Option<ValueId> {
        Flow::of(self, self.header(var)).factor(self, self.next[&var])
    }

    /// Whether `flow` reaches an effect, or the next value of a variable that is not among `own`.
    fn is_observed(&self, flow: &Flow, own: &[VarId]) -> bool {
        let others = self.next.iter().filter(|(var, _)| !own.contains(var)).map(|it| *it.1);
        self.effects().chain(others).any(|value| flow.reaches(self, value))
    }

    fn steers_faults(&self, flow: &Flow) -> bool {
        let reaches = |value| flow.reaches(self, value);
        let steers_subscript =
            self.accesses.iter().flat_map(|it| &it.indices).any(|&it| reaches(it));
        let failing = || self.evaluations.iter().filter(|it| it.expr.may_fail_itself());
        // In `if x[i] > v { v = x[i]; }` the second load fails only if the first has.
        let is_repeated = |value, reach| {
            let mut independent = failing().filter(|it| it.value == value && !reaches(it.reach));
            independent.any(|other| self.values.implies(reach, other.reach))
        };
        steers_subscript
            || failing().any(|it| {
                reaches(it.value) || (reaches(it.reach) && !is_repeated(it.value, it.reach))
            })
    }
}

/// Whether each statement of `block` that touches `var` is a reduction by itself, all by one
/// operation, so that those statements may run in any order.
pub fn is_commutative(kernel: &Kernel, block: &[Stmt], var: VarId) -> bool {
    let mut operation = None;
    updates_commute(kernel, block, var, &mut operation)
}

fn updates_commute(kernel: &Kernel, block: &[Stmt], var: VarId, all: &mut Option<BinOp>) -> bool {
    block.chunks(1).all(|whole| {
        let stmt = &whole[0];
        let is_update = match stmt.kind {
            StmtKind::Assign(own, _) if own == var => true,
            _ => walk::any_own_expr(stmt, |part| part.as_var() == Some(var)),
        };
        if !is_update {
            return stmt.blocks().all(|inner| updates_commute(kernel, inner, var, all));
        }
        let is_alone = walk::outer_assigned_vars(whole) == [var]
            && !walk::any_stmt(whole, &|it| it.is_loop() || walk::is_jump(it));
        let reduction = || {
            let mut iteration =
                Iteration::of_body(kernel, kernel.unused_label(), None, whole, Aliasing::Possible);
            iteration.recurrence(var).as_reduction()
        };
        // The order decides between float zeros of both signs.
        let commutes = |op| !kernel.vars[var].ty.is_float() || op == BinOp::Add;
        is_alone && reduction().is_some_and(|op| commutes(op) && *all.get_or_insert(op) == op)
    })
}
