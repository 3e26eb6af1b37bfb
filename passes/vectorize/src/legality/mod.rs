//! The first step of vectorizing a loop: whether it is legal, and the body that the lanes would run.

mod accesses;
mod bits;
mod carried;
mod columns;
mod cursor;
mod delay;
mod dependences;
mod divergence;
mod events;
mod exact;
mod exit_stores;
mod jumps;
mod materialize;
mod no_wrap;
mod overlap;
mod private;
mod selection;
mod serial;
mod slice;
mod stores;
mod syntax;

use rustc_hash::FxHashSet;
use stripmine_analysis::values::{Aliasing, Iteration, ValueId};
use stripmine_analysis::{Assumption, Effects, Facts, Written, endless};
use stripmine_ir::loops::build::for_stmt;
use stripmine_ir::loops::walk::{any_stmt, is_jump, own_places, size};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId, walk_exprs, walk_stmts,
};
use stripmine_ir::{BinOp, Id, Scalar, Span};

use self::events::Events;
use self::slice::Vars;
use self::syntax::{count_stmts, when};
use crate::Overlap;
use crate::plan::{Carried, LaneBody, Refusal, ScanStep, WORTHWHILE_RUN};

/// The budget of the vectorizer, for one loop.
const MOST_OPERATIONS: usize = 4000;
const MOST_JUMPS: usize = 64;
const LONGEST_STEP: u64 = 1 << 16;
pub(super) const MOST_LANES: u32 = 256;

/// A loop that can run in lanes.
pub(super) struct Legal {
    pub body: LaneBody,
    pub assumptions: Vec<Assumption>,
    pub most_lanes: u32,
    /// The dependence that sets that limit, if one does and a directive asks for more.
    pub limit: Option<Refusal>,
    /// What holds in every lane.
    pub facts: Facts,
}

/// A [`LaneBody`] in the making. The steps that fill it in have files of their own.
pub(super) struct Legality<'a> {
    pub kernel: &'a mut Kernel,
    pub written: &'a Written<'a>,
    pub overlap: Overlap,
    pub source: &'a For,
    /// Those of the source loop.
    pub effects: Effects,
    pub has_inner_loops: bool,
    pub has_exits: bool,
    first_new_var: VarId,
    /// What holds inside the loop.
    pub facts: Facts,
    pub body: LaneBody,
    /// The variables that outlive an iteration and have no way of being carried yet.
    pub live_out: Vars,
    pub most_lanes: u32,
}

/// `outside` is what holds before the loop, and `speculable` are known to exist in every iteration.
pub(super) fn legal(
    kernel: &mut Kernel,
    written: &Written,
    overlap: Overlap,
    outside: &Facts,
    stmt: &Stmt,
    speculable: &FxHashSet<Place>,
) -> Result<Legal, Refusal> {
    let source = stmt.as_for().expect("it is a `for` loop");
    let mut stmts = source.body.clone();
    jumps::unify_exits(&mut stmts, source.label);
    screen(kernel, source, &stmts)?;
    let events = events::find(outside, source, &stmts);
    let plain = Legality::new(kernel, written, overlap, outside, stmt, source, stmts)
        .finish(outside, stmt.span, speculable);
    let Some(mut events) = events.filter(|events| are_better(events, &plain)) else { return plain };
    jumps::unify_exits(&mut events.stmts, source.label);
    let mut legality = Legality::new(kernel, written, overlap, outside, stmt, source, events.stmts);
    let counts = legality.facts.range(&legality.kernel.read(source.var));
    if counts.greatest.saturating_sub(counts.least) < WORTHWHILE_RUN.into() {
        return plain;
    }
    (legality.body.has_events, legality.body.resumes) = (true, true);
    legality.body.notes.push(format!(
        "an iteration that changes {} is taken to be rare, and is left to scalar code",
        events
            .settled
            .iter()
            .map(|it| format!("`{}`", it.name(legality.kernel)))
            .collect::<Vec<_>>()
            .join(" or ")
    ));
    legality.finish(outside, stmt.span, speculable).or(plain)
}

/// Whether to leave `events` to scalar code. A record is broken so seldom that a scan of it cannot
/// compete, unless it is the only scan and every iteration has something to store.
fn are_better(events: &Events, plain: &Result<Legal, Refusal>) -> bool {
    let Ok(Legal { body, .. }) = plain else { return true };
    let mut scanned = body.carried.iter().filter_map(|carried| match carried {
        Carried::Scan(scan) if !matches!(scan.step, ScanStep::Replace) => Some(scan.var),
        _ => None,
    });
    let is_worth_it = body.written.is_empty() || scanned.clone().count() > 1;
    is_worth_it && scanned.any(|var| events.records.contains(&var))
}

/// Refuses what no plan can handle.
fn screen(kernel: &Kernel, source: &For, stmts: &[Stmt]) -> Result<(), Refusal> {
    let has = |test: fn(&Stmt) -> bool| any_stmt(stmts, &test);
    let mut has_guard = false;
    walk_exprs(stmts, &mut |expr| {
        has_guard |= matches!(expr.kind, ExprKind::Relation(..) | ExprKind::Exact(_))
    });
    let refusal = if source.step.as_int().is_none_or(|step| step.unsigned_abs() > LONGEST_STEP) {
        Refusal::new("its step is not a small constant")
            .with_help("fix the step with `--const`, or count in ones and multiply")
    } else if size(stmts) > MOST_OPERATIONS || count_stmts(stmts, is_jump) > MOST_JUMPS {
        Refusal::new(format!(
            "it is beyond the vectorizer's budget of {MOST_OPERATIONS} operations and {MOST_JUMPS} jumps"
        ))
    } else if matches!(stmts.last(), Some(Stmt { kind: StmtKind::Break(_), .. })) {
        Refusal::new("it never gets past its first iteration")
    } else if has(|stmt| stmt.as_for().is_some_and(|inner| inner.step.as_int().is_none())) {
        Refusal::new("a loop inside it has a step that is not a constant")
    } else if has_guard {
        Refusal::new("each iteration has a test of overlap or of overflow")
    } else if endless::lanes_may_hide_fault(kernel, stmts) {
        Refusal::new(
            "an iteration may fail after an inner loop, which might never end in a later lane",
        )
        .with_help(
            "bound the inner loop by a size or a parameter, or move what may fail into a loop of its own",
        )
    } else {
        return Ok(());
    };
    Err(refusal)
}

impl<'a> Legality<'a> {
    fn new(
        kernel: &'a mut Kernel,
        written: &'a Written<'a>,
        overlap: Overlap,
        outside: &Facts,
        stmt: &Stmt,
        source: &'a For,
        stmts: Block,
    ) -> Legality<'a> {
        let (effects, inside) = (Effects::of_stmt(kernel, stmt), Effects::of(kernel, &stmts));
        let mut facts = outside.clone();
        facts.enter_loop(source);
        let body =
            LaneBody::new(stmts, inside.arrays_written.iter().copied().collect(), widths(source));
        Legality {
            first_new_var: VarId::new(kernel.vars.len()),
            kernel,
            written,
            overlap,
            source,
            effects,
            has_inner_loops: inside.has_loops,
            has_exits: inside.exits(),
            facts,
            body,
            live_out: inside.outer_vars_assigned().collect(),
            most_lanes: MOST_LANES,
        }
    }

    fn finish(
        mut self,
        outside: &Facts,
        origin: Span,
        speculable: &FxHashSet<Place>,
    ) -> Result<Legal, Refusal> {
        let source = self.source;
        self.find_private_arrays()?;
        self.widen_subscripts();
        if self.has_inner_loops {
            exit_stores::postpone(self.kernel, &mut self.body.stmts, source.label);
        }
        stores::merge_arms(self.kernel, &mut self.body.stmts);
        if !self.live_out.is_empty() || self.has_exits {
            stores::forward(self.kernel, &mut self.body.stmts, &self.effects);
        }
        // Dependences are clearest while the loops are still counted, and no later step reorders accesses.
        let with_jumps = self.has_inner_loops.then(|| self.body.stmts.clone());
        jumps::into_flags(self.kernel, &mut self.body, source.label);
        self.name_keys();
        self.find_cursors();
        for var in self.live_out.clone() {
            self.find_bits(var);
        }
        self.find_serial_stores();
        let analysed = with_jumps.unwrap_or_else(|| self.body.stmts.clone());
        self.carry_variables()?;
        self.extract_exits();
        self.check_private_arrays()?;
        let diverges = self.find_varying();
        self.find_speculable(speculable.clone(), &analysed);
        self.guard_look_aheads()?;
        self.body.narrow_counter |= self.uses_counter_as_data();
        let analysed = For { body: analysed, hints: source.hints.clone(), ..For::clone(source) };
        self.check_order(outside, &for_stmt(analysed, origin), diverges)
    }

    /// Leaves the group to scalar code if `test` holds in any lane.
    pub fn exit_if(&self, test: Expr) -> Stmt {
        let leave = Stmt::new(StmtKind::Break(self.source.label), test.span);
        when(test, vec![leave])
    }

    /// The values of one iteration of `stmts`, which is the body or some version of it.
    pub fn iteration<'s>(&self, stmts: &'s [Stmt], aliasing: Aliasing) -> Iteration<'s> {
        Iteration::of_body(self.kernel, self.source.label, Some(self.source.var), stmts, aliasing)
    }

    /// `value` as an expression that needs nothing but the loop variable, and so may run anywhere.
    pub fn in_terms_of_counter(&self, iteration: &Iteration, value: ValueId) -> Option<Expr> {
        let expr = iteration.in_terms_of_counter(self.kernel, value)?;
        (!expr.reads_memory() && !self.reads_new_var(&expr)).then_some(expr)
    }

    /// A quick test of whether a subscript may depend on the carried variable `var`.
    pub fn subscripts_read(&self, var: VarId) -> bool {
        let mut dependent = Vars::from([var]);
        let mut found = false;
        walk_stmts(&self.body.stmts, &mut |stmt| {
            let depends = |expr: &Expr| dependent.iter().any(|&var| expr.reads_var(var));
            own_places(stmt, &mut |place, _, _| found |= place.indices().any(depends));
            if let StmtKind::Let(own, value) | StmtKind::Assign(own, value) = &stmt.kind
                && depends(value)
            {
                dependent.insert(*own);
            }
        });
        found
    }

    pub fn limit_lanes(&mut self, lanes: u32) {
        self.most_lanes = self.most_lanes.min(lanes);
    }

    pub fn is_invariant(&self, expr: &Expr) -> bool {
        self.effects.is_invariant(expr) && !self.reads_new_var(expr)
    }

    /// Whether `expr` reads a variable that was made by this check, and that `effects` does not know.
    pub fn reads_new_var(&self, expr: &Expr) -> bool {
        expr.any(&mut |part| part.as_var().is_some_and(|var| var >= self.first_new_var))
    }

    /// Whether the loop variable is compared, divided or made a float, all slow in 64-bit lanes.
    fn uses_counter_as_data(&self) -> bool {
        let mut found = false;
        let blocks = self.body.look_aheads().chain([&self.body.stmts]);
        for block in blocks {
            walk_exprs(block, &mut |expr| {
                let is_slow = match expr.kind {
                    ExprKind::Compare(..) | ExprKind::Binary(BinOp::Min | BinOp::Max, ..) => true,
                    ExprKind::Binary(op, ..) => op.divides_integers(expr.ty),
                    ExprKind::Cast(_) => expr.ty.is_float(),
                    _ => false,
                };
                expr.for_each_operand(|operand| {
                    found |= is_slow
                        && operand.ty == Scalar::I64
                        && self.facts.inline(operand).reads_var(self.source.var)
                });
            });
        }
        found
    }
}

/// The narrowest and the widest type of data: that in memory and the floats, or else all of it.
fn widths(source: &For) -> (Scalar, Scalar) {
    let mut types = Vec::new();
    walk_stmts(&source.body, &mut |stmt| {
        own_places(stmt, &mut |place, ty, _| {
            types.extend(place.indices().any(|index| index.as_const().is_none()).then_some(ty))
        })
    });
    let in_memory = !types.is_empty();
    walk_exprs(&source.body, &mut |expr| {
        types.extend(
            (expr.ty.is_float() || (!in_memory && expr.ty != Scalar::Bool)).then_some(expr.ty),
        )
    });
    let by_size = |ty: &Scalar| ty.bytes();
    let types = types.into_iter();
    (
        types.clone().min_by_key(by_size).unwrap_or(Scalar::I64),
        types.max_by_key(by_size).unwrap_or(Scalar::I64),
    )
}
