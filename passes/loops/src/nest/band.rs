//! A band: perfectly nested loops that count up by one, between affine bounds.

use stripmine_analysis::{Affine, Effects, Facts, Interval, Term, access};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, For, Hints, Kernel, Stmt, StmtKind, VarId, build, walk,
};
use stripmine_ir::{BinOp, Scalar, Span};

use super::domain;
use super::domain::Range;
use crate::Obstacle;
use crate::rewriter::Rewriter;

/// Why a loop is the start of no band.
pub const IRREGULAR: Obstacle = Obstacle::Unsupported(
    "it may be left early, or does not count up by one between affine bounds",
);

const MAX_DEPTH: usize = 8;

/// With bounds in this range, no sum that a new bound takes can wrap.
const SAFE_BOUNDS: Interval = Interval { least: -(1 << 54), greatest: 1 << 54 };

/// The header of one loop.
#[derive(Clone, Debug)]
pub struct Axis {
    pub var: VarId,
    pub range: Range,
    pub step: i64,
    pub hints: Hints,
    pub origin: Span,
}

#[derive(Clone, Debug)]
pub struct Band {
    /// Outermost first.
    pub axes: Vec<Axis>,
    /// It is left only by its end.
    pub body: Block,
}

impl Axis {
    /// That of a loop that counts up or down by one, if the variables of `outer` are plain terms of
    /// its bounds.
    pub fn of(facts: &Facts, stmt: &Stmt, outer: &[Axis]) -> Option<Axis> {
        let For { var, start, end, inclusive, step, hints, .. } = stmt.as_for()?;
        let is_plain = |bound: &Expr| facts.is_stable(bound) && !bound.can_fail();
        let step = step.as_int().filter(|step| matches!(step, 1 | -1) && !inclusive)?;
        (is_plain(start) && is_plain(end)).then_some(())?;
        let (lower, upper, offset) = if step == 1 { (start, end, 0) } else { (end, start, 1) };
        let side =
            |op, bound| operands(facts, op, bound).into_iter().map(|it| it + offset).collect();
        let range = Range { starts: side(BinOp::Max, lower), ends: side(BinOp::Min, upper) };
        let is_affine = |form: &Affine| {
            outer.iter().all(|axis| form.split(axis.var).is_some_and(|(slope, _)| slope.abs() <= 2))
        };
        let all_affine = range.forms().all(is_affine);
        all_affine.then(|| Axis { var: *var, range, step, hints: hints.clone(), origin: stmt.span })
    }

    /// A form that rises by one with each iteration, if the step is 1 or -1.
    pub fn position(&self) -> Affine {
        Affine::var(self.var) * self.step
    }

    /// A loop that stands for none of the source, with a new variable named after that of `self`.
    pub fn helper(&self, kernel: &mut Kernel, suffix: &str, range: Range, step: i64) -> Axis {
        let name = format!("{}_{suffix}", kernel.vars[self.var].name);
        let var = kernel.new_var(&name, Scalar::I64, false, self.origin);
        Axis { var, range, step, hints: Hints::default(), origin: Span::default() }
    }

    /// The loop over the first values of the tiles of this one.
    pub fn tiles(&self, kernel: &mut Kernel, size: i64) -> Axis {
        self.helper(kernel, "tile", self.range.clone(), size)
    }

    /// The part of this loop in the current one of `tiles`.
    pub fn within(&self, tiles: &Axis) -> Axis {
        self.over(self.range.clip(tiles.var, tiles.step))
    }

    pub fn over(&self, range: Range) -> Axis {
        Axis { range, ..self.clone() }
    }

    pub fn with_hints(&self, hints: Hints) -> Axis {
        Axis { hints, ..self.clone() }
    }

    /// The iterations that fill groups of `size`, by their first values, and then the others.
    pub fn groups(&self, size: i64) -> [Axis; 2] {
        let trips = Expr::binary(BinOp::Max, self.range.trips(), Expr::int(0));
        let spare = Affine::term(Term::new(Expr::binary(BinOp::Rem, trips, Expr::int(size))));
        let ends = self.range.ends.iter().map(|end| end.clone() - &spare).collect();
        let whole = Range { starts: self.range.starts.clone(), ends };
        let middle = Affine::term(Term::new(self.range.end())) - &spare;
        let rest = Range { starts: vec![middle], ends: self.range.ends.clone() };
        [Axis { step: size, ..self.over(whole) }, self.over(rest)]
    }

    pub fn around(&self, kernel: &mut Kernel, body: Block) -> Stmt {
        let (start, end) = match self.step {
            1.. => (self.range.start(), self.range.end()),
            _ => (build::plus(self.range.end(), -1), build::plus(self.range.start(), -1)),
        };
        let mut for_loop = For::new(kernel.new_label(), self.var, start, end, body);
        (for_loop.step, for_loop.hints) = (Expr::int(self.step), self.hints.clone());
        build::for_stmt(for_loop, self.origin)
    }
}

/// `body` inside all of `axes`, of which the first is outermost.
pub fn nest(kernel: &mut Kernel, axes: &[Axis], body: Block) -> Block {
    axes.iter().rev().fold(body, |body, axis| vec![axis.around(kernel, body)])
}

/// The forms that are not negative exactly in the iterations of `axes`.
pub fn constraints(axes: &[Axis]) -> Vec<Affine> {
    axes.iter().flat_map(|axis| axis.range.constraints(axis.var)).collect()
}

/// The variables of `axes`, as in `(i, j)`.
pub fn names<'a>(kernel: &Kernel, axes: impl IntoIterator<Item = &'a Axis>) -> String {
    let names: Vec<_> = axes.into_iter().map(|axis| kernel.axis_name(axis.var)).collect();
    format!("({})", names.join(", "))
}

impl Band {
    /// The deepest band that starts with `stmt`. A `let` between two of its loops moves inwards.
    pub fn of(kernel: &Kernel, facts: &Facts, stmt: &Stmt) -> Option<Band> {
        let mut facts = facts.clone();
        let (mut axes, mut lets, mut body) = (Vec::new(), Vec::new(), std::slice::from_ref(stmt));
        while let Some((inner, before)) = body.split_last()
            && let Some(for_loop) = inner.as_for().filter(|_| axes.len() < MAX_DEPTH)
            && can_sink(kernel, lets.iter().copied().chain(before), inner)
            && let Some(axis) = Axis::of(&facts, inner, &axes).filter(|axis| axis.step == 1)
        {
            axes.push(axis);
            facts.enter_loop(for_loop);
            lets.extend(before);
            body = &for_loop.body;
        }
        let is_band = !axes.is_empty() && !Effects::of(kernel, body).exits();
        is_band.then(|| Band { axes, body: lets.into_iter().chain(body).cloned().collect() })
    }

    pub fn to_stmt(&self, kernel: &mut Kernel) -> Stmt {
        nest(kernel, &self.axes, self.body.clone()).remove(0)
    }
}

/// The variables of the loops at these `positions`.
pub fn vars(axes: &[Axis], positions: &[usize]) -> Vec<VarId> {
    positions.iter().map(|&at| axes[at].var).collect()
}

/// The same iterations, with the loops of `vars` next after the first `fixed`, which stay as they are.
pub fn permuted(axes: &[Axis], fixed: usize, vars: &[VarId]) -> Option<Vec<Axis>> {
    let is_in_order = axes[fixed..].iter().zip(vars).all(|(axis, &var)| axis.var == var);
    if is_in_order { Some(axes.to_vec()) } else { scanned(axes, fixed, vars) }
}

/// Like [`permuted`], but even in the present order a loop loses the iterations in which those inside
/// it are empty.
pub fn scanned(axes: &[Axis], fixed: usize, vars: &[VarId]) -> Option<Vec<Axis>> {
    let mut new = axes.to_vec();
    new[fixed..].sort_by_key(|it| vars.iter().position(|&var| var == it.var).unwrap_or(vars.len()));
    let order: Vec<VarId> = new[fixed..].iter().map(|axis| axis.var).collect();
    let ranges = domain::scan(constraints(&axes[fixed..]), &order, constraints(&axes[..fixed]))?;
    new[fixed..].iter_mut().zip(ranges).for_each(|(axis, range)| axis.range = range);
    Some(new)
}

/// Whether each statement of `block` runs whatever those before it do, and so may be moved.
pub fn runs_through(block: &[Stmt]) -> bool {
    !walk::any_stmt(block, &access::may_stop)
}

/// Whether nothing leaves the loop early.
pub fn runs_to_its_end(kernel: &Kernel, for_loop: &For) -> bool {
    let mut effects = Effects::of(kernel, &for_loop.body);
    effects.continues.remove(&for_loop.label);
    !effects.exits()
}

/// Whether `block` has no loop, and may be copied and moved.
pub fn is_flat(block: &[Stmt]) -> bool {
    !walk::any_stmt(block, &|stmt| stmt.is_loop() || access::may_stop(stmt))
}

/// Makes sure that arithmetic on the bounds of `axes` cannot wrap, if need be by an assumption.
pub fn ensure_safe_bounds(rewriter: &mut Rewriter, axes: &[Axis]) -> bool {
    let is_axis = |term: &Term| axes.iter().any(|axis| *term == Term::Var(axis.var));
    axes.iter().flat_map(|axis| axis.range.forms()).all(|form| {
        let (fixed, _) = form.partition(|term| !is_axis(term));
        rewriter.ensure_cannot_wrap(&fixed)
            && rewriter.facts.form_range(&fixed).is_within(SAFE_BOUNDS)
    })
}

/// Whether these are `let`s that give the same in each iteration of `inner`, and may be left out.
fn can_sink<'a>(kernel: &Kernel, lets: impl Iterator<Item = &'a Stmt>, inner: &Stmt) -> bool {
    let mut effects = None;
    lets.into_iter().all(|stmt| match &stmt.kind {
        StmtKind::Let(var, value) if !kernel.vars[*var].mutable && !value.can_fail() => {
            let mut bounds_read_it = false;
            inner.for_each_expr(|bound| bounds_read_it |= bound.reads_var(*var));
            let effects = effects.get_or_insert_with(|| Effects::of_stmt(kernel, inner));
            !bounds_read_it && effects.is_invariant(value) && access::weight(value) < 8
        }
        _ => false,
    })
}

/// The operands of a tree of `min`s or of `max`es.
fn operands(facts: &Facts, op: BinOp, bound: &Expr) -> Vec<Affine> {
    match &bound.kind {
        ExprKind::Binary(own, a, b) if *own == op => {
            [operands(facts, op, a), operands(facts, op, b)].concat()
        }
        _ => vec![facts.exact(bound)],
    }
}
