//! The first step of vectorizing a loop: whether it is legal, and the body that the lanes would run.

use stripmine_ir::loops::{Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId, walk_exprs};
use stripmine_ir::{BinOp, Id, Scalar};

use super::slice::Vars;
use super::syntax::{count_stmts, walk_places};
use super::{LaneBody, Refusal, jumps, stores};
use crate::Assumption;
use crate::analysis::{Effects, Facts};
use crate::transform::edit::{is_jump, size};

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
pub(super) struct Draft<'a> {
    pub kernel: &'a mut Kernel,
    pub source: &'a For,
    /// Those of the source loop.
    pub effects: Effects,
    pub has_inner_loops: bool,
    pub has_exits: bool,
    /// The variables from this one on were made for the draft, so `effects` knows nothing of them.
    pub first_new_var: VarId,
    /// What holds inside the loop.
    pub facts: Facts,
    pub body: LaneBody,
    /// The variables that outlive an iteration and have no way of being carried yet.
    pub outliving: Vars,
    pub most_lanes: u32,
}

/// `outside` is what holds before the loop.
pub(super) fn legal(
    kernel: &mut Kernel,
    outside: &Facts,
    stmt: &Stmt,
    source: &For,
) -> Result<Legal, Refusal> {
    let mut stmts = source.body.clone();
    jumps::unify_exits(&mut stmts, source.label);
    screen(source, &stmts)?;
    let mut draft = Draft::new(kernel, outside, stmt, source, stmts);
    stores::merge_arms(draft.kernel, &mut draft.body.stmts);
    if !draft.outliving.is_empty() || draft.has_exits {
        stores::forward(draft.kernel, &mut draft.body.stmts, &draft.effects);
        draft.spell_out_steps();
        draft.normalize_updates();
    }
    // Dependences are clearest while the loops are still counted, and no later step reorders accesses.
    let with_jumps = draft.has_inner_loops.then(|| draft.body.stmts.clone());
    jumps::into_flags(draft.kernel, &mut draft.body, source.label);
    for var in draft.outliving.clone() {
        if draft.find_cursor(var).is_none() {
            draft.find_bits(var);
        }
    }
    draft.find_serial_stores();
    let analysed = with_jumps.unwrap_or_else(|| draft.body.stmts.clone());
    if !draft.outliving.is_empty() {
        draft.find_contests();
    }
    draft.carry_variables()?;
    draft.extract_exits();
    let diverges = draft.find_varying();
    draft.find_speculable();
    draft.guard_look_aheads()?;
    draft.body.narrow_counter |= draft.uses_counter_as_data();
    let analysed = For { body: analysed, hints: source.hints.clone(), ..For::clone(source) };
    draft.check_order(outside, &Stmt::new(StmtKind::For(Box::new(analysed)), stmt.span), diverges)
}

/// Refuses what no plan can handle.
fn screen(source: &For, stmts: &[Stmt]) -> Result<(), Refusal> {
    let has = |test: fn(&Stmt) -> bool| count_stmts(stmts, test) > 0;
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
    } else if has(|stmt| matches!(stmt.kind, StmtKind::Alloc { .. })) {
        Refusal::new("each iteration has an array of its own")
            .with_help("declare the array outside the loop, or use scalars")
    } else if has(|stmt| stmt.as_for().is_some_and(|inner| inner.step.as_int().is_none())) {
        Refusal::new("a loop inside it has a step that is not a constant")
    } else if has_guard || has(|stmt| matches!(stmt.kind, StmtKind::Require(_))) {
        Refusal::new(
            "each iteration has a `require`, a test of overlap, or a call whose shapes are checked",
        )
    } else {
        return Ok(());
    };
    Err(refusal)
}

impl<'a> Draft<'a> {
    fn new(
        kernel: &'a mut Kernel,
        outside: &Facts,
        stmt: &Stmt,
        source: &'a For,
        stmts: Block,
    ) -> Draft<'a> {
        let (effects, inside) = (Effects::of_stmt(kernel, stmt), Effects::of(kernel, &stmts));
        let mut facts = outside.clone();
        facts.enter_loop(source);
        let body =
            LaneBody::new(stmts, inside.arrays_written.iter().copied().collect(), widths(source));
        Draft {
            first_new_var: VarId::new(kernel.vars.len()),
            kernel,
            source,
            effects,
            has_inner_loops: inside.has_loops,
            has_exits: inside.exits(),
            facts,
            body,
            outliving: inside.vars_assigned.difference(&inside.vars_declared).copied().collect(),
            most_lanes: MOST_LANES,
        }
    }

    pub fn limit_lanes(&mut self, lanes: u32) {
        self.most_lanes = self.most_lanes.min(lanes);
    }

    pub fn is_invariant(&self, expr: &Expr) -> bool {
        let is_new = |var| var >= self.first_new_var;
        self.effects.is_invariant(expr) && !expr.any(&mut |part| part.as_var().is_some_and(is_new))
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
    walk_places(&source.body, &mut |place, ty, _| {
        types.extend(place.indices().any(|index| index.as_const().is_none()).then_some(ty))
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
