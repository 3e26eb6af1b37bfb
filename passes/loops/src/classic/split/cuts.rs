//! The values of a loop variable at which it pays to end one loop and start another.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Effects, Facts, access, magnitude};
use stripmine_ir::loops::{
    Expr, ExprKind, For, Kernel, Place, Stmt, StmtKind, VarId, print, walk, walk_exprs,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::canonical::simplify::Division;
use crate::rewriter::Rewriter;

/// A cut this close to an end of the loop leaves a border.
const NEAR: i64 = 16;

/// The most references that are compared in pairs.
const MAX_REFERENCES: usize = 64;

/// With a step, the piece after a cut has the old start twice in its own, so this would soon be huge.
const MAX_START_NODES: usize = 16;

pub struct Cut {
    pub range: Counted,
    /// The least value of the variable on the upper side.
    pub at: Affine,
    pub reason: String,
    /// Whether the upper or the lower side is a border in which nothing becomes simpler.
    pub border: Option<bool>,
}

struct Candidate<'a> {
    at: Affine,
    zone: Zone,
    border: Option<bool>,
    cause: Cause<'a>,
}

#[derive(Clone, Copy)]
enum Cause<'a> {
    Changes(&'a Expr),
    Meet(&'a Place, &'a Place),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Zone {
    Low,
    High,
    Middle,
}

/// The next cut to make in a loop, other than those that were `made`. The borders go first, each
/// in one piece.
pub fn choose(rewriter: &mut Rewriter, for_loop: &For, made: &[Affine]) -> Option<Cut> {
    let range = Counted::of(&rewriter.facts, for_loop).filter(|range| !range.can_fail())?;
    let (eager, is_innermost) = (rewriter.is_eager(), !walk::has_loops(&for_loop.body));
    (range.step.abs() == 1 || walk::expr_size(&range.first) <= MAX_START_NODES).then_some(())?;
    (may_turn(for_loop) && (eager || !rewriter.is_border(for_loop))).then_some(())?;

    let (kernel, facts) = (&*rewriter.kernel, &mut rewriter.facts);
    let mut ends = [&range.first, &range.end].map(|bound| facts.exact(bound));
    ends.rotate_left(usize::from(range.step < 0));
    let mut search = Search {
        for_loop,
        effects: Effects::of(kernel, &for_loop.body),
        outer_vars: facts.loops().iter().map(|each| each.var).collect(),
        ends,
        cuts_alone: eager || is_innermost,
        found: Vec::new(),
    };
    let mark = facts.enter_loop(for_loop);
    facts.assume(&range.runs(), true);
    facts.walk(kernel, &for_loop.body, &mut |stmt, facts| {
        stmt.for_each_expr(|expr| expr.walk(&mut |part| search.operation(facts, part)));
    });
    if is_innermost {
        search.meetings(facts);
    }
    facts.rewind(mark);

    let Search { mut found, outer_vars, .. } = search;
    found.retain(|each| !made.contains(&each.at));
    // A sum that must stay in order is vectorized across the outer loop, if its bounds allow.
    if !eager && walk::any_stmt(&for_loop.body, &rounds_in_order) {
        found.retain(|each| !outer_vars.iter().any(|&var| each.at.reads_var(var)));
    }
    found.sort_by_key(|each| {
        (each.zone, each.at.constant * if each.zone == Zone::Low { -1 } else { 1 })
    });
    let Candidate { at, border, cause, .. } =
        found.into_iter().find(|Candidate { at, .. }| {
            let is_bare =
                at.terms().next().is_some_and(|(term, _)| *at == Affine::term(term.clone()));
            match range.step {
                1 => is_bare || rewriter.ensure_cannot_wrap(at),
                -1 => rewriter.ensure_cannot_wrap(at),
                _ => rewriter.ensure_cannot_wrap(at) && rewriter.ensure_bounds_cannot_wrap(&range),
            }
        })?;
    Some(Cut { range, at, reason: cause.describe(rewriter.kernel), border })
}

struct Search<'a> {
    for_loop: &'a For,
    effects: Effects,
    outer_vars: Vec<VarId>,
    /// The lower and the upper bound.
    ends: [Affine; 2],
    /// Whether to cut for what depends on no inner loop.
    cuts_alone: bool,
    found: Vec<Candidate<'a>>,
}

impl<'a> Search<'a> {
    fn operation(&mut self, facts: &Facts, expr: &'a Expr) {
        let is_index = |operand: &Expr| {
            matches!(operand.ty, Scalar::I64 | Scalar::I32) && facts.is_stable(operand)
        };
        let cause = Cause::Changes(expr);
        match &expr.kind {
            ExprKind::Compare(op, a, b) if is_index(a) && is_index(b) => {
                let excess = facts.exact(a) - &facts.exact(b);
                if !matches!(op, CmpOp::Gt | CmpOp::Le) {
                    self.turn(facts, &excess, cause);
                }
                if !matches!(op, CmpOp::Ge | CmpOp::Lt) {
                    self.turn(facts, &(excess - 1), cause);
                }
            }
            ExprKind::Binary(BinOp::Min | BinOp::Max, a, b) if is_index(a) && is_index(b) => {
                self.tie(facts, facts.exact(a) - &facts.exact(b), cause)
            }
            ExprKind::Unary(UnOp::Abs, a) if is_index(a) => self.tie(facts, facts.exact(a), cause),
            ExprKind::Binary(op, a, b) if is_index(a) && is_index(b) => {
                let Some(division) = Division::of(*op, b).filter(|each| each.gives_remainder)
                else {
                    return;
                };
                let period = division.divisor.map_or_else(|| facts.exact(b), Affine::constant);
                let mut value = facts.exact(a);
                // A period that was only added to keep it positive, as in `(i + 1 + n) % n`.
                if facts.proves(&(value.clone() - &period)) {
                    value = value - &period;
                }
                let least = period.clone() * i64::from(!division.truncates);
                if facts.proves(&(period.clone() * 2 - &value - 1))
                    && facts.proves(&(least + &value))
                {
                    self.turn(facts, &value, cause);
                    self.turn(facts, &(value - &period), cause);
                }
            }
            _ => {}
        }
    }

    /// Finds the iterations in which a store crosses another reference to its array.
    fn meetings(&mut self, facts: &Facts) {
        let var = self.for_loop.var;
        let mut places = walk::references(&self.for_loop.body);
        places.truncate(MAX_REFERENCES);
        for &(store, _) in places.iter().filter(|(_, stores)| *stores) {
            let rivals = places.iter().map(|(place, _)| *place);
            for other in
                rivals.filter(|other| (other.array, &other.fields) == (store.array, &store.fields))
            {
                let Some([own, rival]) = only_moving_subscripts(facts, store, other, var) else {
                    continue;
                };
                let (cause, gap) = (Cause::Meet(store, other), own.clone() - &rival);
                match [own, rival].map(|form| form.coefficient(var)) {
                    [0, _] | [_, 0] => {
                        self.turn(facts, &gap, cause);
                        self.turn(facts, &(gap - 1), cause);
                    }
                    [a, b] if a == -b => self.tie(facts, gap, cause),
                    _ => {}
                }
            }
        }
    }

    /// Like [`Search::turn`], where an iteration in which `form` is zero may go to either side.
    fn tie(&mut self, facts: &Facts, form: Affine, cause: Cause<'a>) {
        let form = if form.coefficient(self.for_loop.var) < 0 { -form } else { form };
        if facts.proves(&form) || facts.proves(&-form.clone()) {
            return;
        }
        // The border gets as few iterations as it can.
        let low = self.candidate(facts, &form, cause).filter(|each| each.zone == Zone::Low);
        self.found.extend(low.or_else(|| self.candidate(facts, &(form - 1), cause)));
    }

    /// Notes the cut that separates `form >= 0` from `form < 0`.
    fn turn(&mut self, facts: &Facts, form: &Affine, cause: Cause<'a>) {
        self.found.extend(self.candidate(facts, form, cause));
    }

    fn candidate(&self, facts: &Facts, form: &Affine, cause: Cause<'a>) -> Option<Candidate<'a>> {
        let slope = form.coefficient(self.for_loop.var);
        if slope == 0 || facts.proves(form) || facts.proves(&(-form.clone() - 1)) {
            return None;
        }
        if let Some(at) = self.position(facts, form) {
            return self.cuts_alone.then(|| Candidate {
                zone: self.zone(&at),
                at,
                border: None,
                cause,
            });
        }
        // It depends on inner loops too, so only the iterations that clear it in all of theirs gain.
        [Zone::Low, Zone::High].into_iter().find_map(|zone| {
            let extreme =
                if (zone == Zone::Low) == (slope > 0) { Facts::least } else { Facts::greatest };
            let at = self.position(facts, &extreme(facts, form, self.outer_vars.len() + 1)?)?;
            let border = Some(zone == Zone::High);
            (self.zone(&at) == zone).then_some(Candidate { zone, at, border, cause })
        })
    }

    /// The least value of the variable at which `form >= 0` differs from what it is further down.
    fn position(&self, facts: &Facts, form: &Affine) -> Option<Affine> {
        let (slope, rest) = form.split(self.for_loop.var).filter(|(slope, _)| *slope != 0)?;
        let can_fail = rest.terms().any(|(term, _)| term.to_expr().can_fail());
        (self.effects.is_invariant_form(&rest) && facts.is_stable_form(&rest) && !can_fail)
            .then_some(())?;
        let scaled = if slope > 0 { -rest + (slope - 1) } else { rest - slope };
        scaled.divided_exactly(slope.abs()).or_else(|| {
            let op = if facts.proves(&scaled) { BinOp::Div } else { BinOp::FloorDiv };
            let quotient = Expr::binary(op, scaled.to_expr(), Expr::int(slope.abs()));
            magnitude::cannot_wrap(facts, &scaled).then(|| facts.exact(&quotient))
        })
    }

    /// A cut is near an end if its distance from there does not grow with the loop.
    fn zone(&self, at: &Affine) -> Zone {
        let [low, high] = &self.ends;
        let is_near = |gap: Affine| match gap.as_constant() {
            Some(gap) => gap <= NEAR,
            None => gap.terms().all(|(term, _)| {
                let shares = |var| high.reads_var(var) || self.outer_vars.contains(&var);
                !term.to_expr().any(&mut |part| part.as_var().is_some_and(shares))
            }),
        };
        if is_near(at.clone() - low) {
            Zone::Low
        } else if is_near(high.clone() - at) {
            Zone::High
        } else {
            Zone::Middle
        }
    }
}

impl Cause<'_> {
    fn describe(self, kernel: &Kernel) -> String {
        match self {
            Cause::Changes(expr) => format!("where `{}` changes", print::as_written(kernel, expr)),
            Cause::Meet(a, b) => {
                format!("where `{}` passes `{}`", print::place(kernel, a), print::place(kernel, b))
            }
        }
    }
}

/// A quick test that spares most loops the search.
fn may_turn(for_loop: &For) -> bool {
    let mut found = false;
    walk_exprs(&for_loop.body, &mut |expr| match &expr.kind {
        ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..) => {}
        ExprKind::Compare(_, a, _) | ExprKind::Binary(_, a, _) | ExprKind::Unary(UnOp::Abs, a) => {
            found |= a.ty.is_integer() && !a.reads_memory()
        }
        _ => {}
    });
    found || access::revisits_an_array(&for_loop.body)
}

/// The one pair of subscripts in which two places move with `var`, if the others may agree.
fn only_moving_subscripts(facts: &Facts, a: &Place, b: &Place, var: VarId) -> Option<[Affine; 2]> {
    let mut moving = None;
    for (a, b) in a.indices().zip(b.indices()) {
        if !a.reads_var(var) && !b.reads_var(var) {
            let differ = Expr::compare(CmpOp::Ne, a.clone(), b.clone());
            (facts.decide(&differ) != Some(true)).then_some(())?;
        } else if moving.replace([a, b].map(|index| facts.exact(index))).is_some() {
            return None;
        }
    }
    moving
}

/// Whether this adds to a float in a way that may not be reordered.
fn rounds_in_order(stmt: &Stmt) -> bool {
    let (StmtKind::Assign(_, value) | StmtKind::Store(_, value)) = &stmt.kind else { return false };
    let ExprKind::Binary(BinOp::Add | BinOp::Sub, old, _) = &value.kind else { return false };
    let updates = match (&stmt.kind, &old.kind) {
        (StmtKind::Assign(var, _), ExprKind::Var(read)) => var == read,
        (StmtKind::Store(place, _), ExprKind::Load(read)) => *place == **read,
        _ => false,
    };
    updates && value.ty.is_float() && !value.fast
}
