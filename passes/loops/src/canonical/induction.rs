//! Computes induction variables from the loop variable.
//!
//! [Scalar evolution](stripmine_analysis::ScalarEvolution) finds them. `k += 2` makes `k` linear:
//! `k0 + 2 * i`. `previous = i` makes it *wrap around*: it is `i - 1` in all but the first iteration.
//! Either way each iteration gets a variable of its own, and the loop carries no dependence on it.

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Affine, Effects, ScalarEvolution, Term, magnitude};
use stripmine_ir::loops::build::{self, plus};
use stripmine_ir::loops::{Block, Expr, For, Kernel, Stmt, StmtKind, VarId, edit, walk};
use stripmine_ir::{BinOp, CmpOp, Span};

use crate::Context;
use crate::rewriter::{Rewriter, rewrite_loops};

/// The largest body, and the most variables that it may carry.
const MAX_BODY_NODES: usize = 4000;
const MAX_VARIABLES: usize = 32;

/// How the value at the top of an iteration follows from the number of that iteration.
enum ClosedForm {
    /// With its step, an `i64`.
    Linear(Expr),
    /// With the value that an iteration leaves, in terms of the loop variable.
    WrapAround(Expr),
}

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, close_all)
}

fn close_all(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for()?;
    Counted::of(&rewriter.facts, original)?;
    (walk::size(&original.body) <= MAX_BODY_NODES).then_some(())?;

    // Closing one variable may give the form of another.
    let (mut block, mut latest, mut closed) = (Vec::new(), None, Vec::new());
    loop {
        let current = latest.as_ref().unwrap_or(stmt);
        let mut forms = find(rewriter, current, &closed);
        // A field of a record is an invariant only if no store reaches it.
        let effects = Effects::of_stmt(rewriter.kernel, current);
        forms.retain(|(_, ClosedForm::Linear(part) | ClosedForm::WrapAround(part))| {
            let mut arrays = walk::arrays_read(part).into_iter();
            arrays.all(|array| rewriter.ensure_unwritten(array, &effects).is_some())
        });
        if forms.is_empty() {
            block.push(latest?);
            return Some(block);
        }
        let mut for_loop = current.as_for()?.clone();
        let renumbers = forms.iter().any(|(_, form)| needs_trip_number(&for_loop, form));
        if !(renumbers && number_trips(rewriter, &mut for_loop, stmt.span)) {
            for (var, form) in forms {
                close(rewriter, &mut block, &mut for_loop, var, form, stmt.span);
                closed.push(var);
            }
        }
        latest = Some(build::for_stmt(for_loop, stmt.span));
    }
}

/// The variables that have a closed form and gain by it, other than those that are `closed` already.
fn find(rewriter: &Rewriter, stmt: &Stmt, closed: &[VarId]) -> Vec<(VarId, ClosedForm)> {
    let effects = Effects::of_stmt(rewriter.kernel, stmt);
    let mut open = Vec::from_iter(effects.outer_vars_assigned());
    open.retain(|var| !closed.contains(var));
    if open.is_empty() || open.len() > MAX_VARIABLES {
        return Vec::new();
    }
    let mut evolution = ScalarEvolution::of(rewriter.kernel, stmt);
    let mut closed_form = |var: VarId| {
        let (header, next) = (evolution.iteration.header(var), evolution.next(var));
        let Some(step) = evolution.inductions.get(&var) else {
            let left = evolution.iteration.in_terms_of_counter(rewriter.kernel, next)?;
            let gains = !left.ty.is_float() && evolution.iteration.is_read(header);
            return gains.then_some(ClosedForm::WrapAround(left));
        };
        // One that is assigned only on the way out of the loop is not carried at all.
        (evolution.iteration.next[&var] != header).then_some(())?;
        let step =
            step.terms().try_fold(Affine::constant(step.constant), |sum, (&term, factor)| {
                let term = evolution.iteration.in_terms_of_counter(rewriter.kernel, term)?;
                Some(sum + &(Affine::term(Term::new(term)) * factor))
            });
        Some(ClosedForm::Linear(step?.to_expr()))
    };
    open.into_iter().filter_map(|var| Some((var, closed_form(var)?))).collect()
}

/// Whether `form` is simpler in terms of the number of the iteration than of the loop variable.
fn needs_trip_number(for_loop: &For, form: &ClosedForm) -> bool {
    let (ClosedForm::Linear(own), Some(step)) = (form, for_loop.step.as_int()) else {
        return false;
    };
    let only_counts = step != 1 && walk::uses_of(&for_loop.body, for_loop.var).0 == 0;
    own.as_int() != Some(0) && (only_counts || step.abs() > 1)
}

/// Makes the loop count its iterations from 0, unless it takes them in strips for a loop inside it.
fn number_trips(rewriter: &mut Rewriter, for_loop: &mut For, origin: Span) -> bool {
    let range = Counted::of(&rewriter.facts, for_loop).expect("it was checked");
    let is_read = walk::uses_of(&for_loop.body, for_loop.var).0 > 0;
    if (is_read && walk::has_loops(&for_loop.body))
        || !magnitude::cannot_wrap(&rewriter.facts, &range.span(&rewriter.facts))
    {
        return false;
    }
    let kernel = &mut *rewriter.kernel;
    let trip = kernel.new_var("trip", for_loop.start.ty, false, kernel.vars[for_loop.var].span);
    let value = StmtKind::Let(for_loop.var, range.after(kernel.read(trip)));
    for_loop.body.insert(0, Stmt::new(value, origin));
    (for_loop.var, for_loop.start, for_loop.step) = (trip, Expr::int(0), Expr::int(1));
    for_loop.end = range.trips_or_less();
    true
}

/// What must run before the loop goes to the end of `before`.
fn close(
    rewriter: &mut Rewriter,
    before: &mut Block,
    for_loop: &mut For,
    var: VarId,
    form: ClosedForm,
    origin: Span,
) {
    let (kernel, facts) = (&mut *rewriter.kernel, &rewriter.facts);
    let range = Counted::of(facts, for_loop).expect("it was checked");
    let name = kernel.vars[var].name.clone();
    let initial = build::declare(kernel, before, &name, false, kernel.read(var));
    let (initial, index) = (kernel.read(initial), kernel.read(for_loop.var));
    match form {
        ClosedForm::Linear(step) if step.as_int() == Some(0) => {
            privatize(kernel, for_loop, var, initial, origin);
            return;
        }
        ClosedForm::Linear(step) => {
            let last = advanced(initial.clone(), &step, range.trips(facts));
            before.push(build::assign(var, last, origin));
            let value = advanced(initial, &step, range.trips_before(facts, index));
            privatize(kernel, for_loop, var, value, origin);
        }
        ClosedForm::WrapAround(left) => {
            let earlier = edit::substituted(&left, for_loop.var, &plus(index.clone(), -range.step));
            let is_first = Expr::compare(CmpOp::Eq, index, range.first.clone());
            let value = Expr::select(is_first, initial, earlier);
            privatize(kernel, for_loop, var, value, origin);
            for_loop.body.insert(1, build::assign(var, left, origin));
        }
    }
    let text = format!("`{name}` is computed from the loop's counter");
    rewriter.remark(origin, "induction", text);
}

/// `start + step × trips`, in the type of `start`.
fn advanced(start: Expr, step: &Expr, trips: Expr) -> Expr {
    let (op, size) = match step.as_int() {
        Some(step @ ..0) => (BinOp::Sub, Expr::int(step.wrapping_neg())),
        _ => (BinOp::Add, step.clone()),
    };
    let advance = Expr::binary(BinOp::Mul, size.cast(start.ty), trips.cast(start.ty));
    Expr::binary(op, start, advance)
}

/// Gives each iteration a copy of `var` that starts as `value`. An iteration that leaves the loop
/// assigns the copy to `var`.
pub fn privatize(kernel: &mut Kernel, for_loop: &mut For, var: VarId, value: Expr, origin: Span) {
    let (mut body, name) = (Vec::new(), kernel.vars[var].name.clone());
    let own = build::declare(kernel, &mut body, &name, true, value);
    kernel.vars[own].span = kernel.vars[var].span;
    edit::rename(kernel, &mut for_loop.body, var, own);
    body.append(&mut for_loop.body);
    edit::before_exits(
        &mut body,
        Some(for_loop.label),
        &build::assign(var, kernel.read(own), origin),
    );
    for_loop.body = body;
}
