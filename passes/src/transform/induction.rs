//! Computes secondary induction variables from the loop variable.
//!
//! One iteration is executed symbolically. A variable that ends as its own first value plus an
//! invariant is *linear*: `k += 2` makes it `k0 + 2 * i`. One that ends as a function of the loop
//! variable *wraps around*: `previous = i` makes it `i - 1`, in all but the first iteration. Either
//! way each iteration gets a variable of its own, and the loop no longer carries a dependence on it.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Block, Expr, ExprKind, For, Kernel, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Span, UnOp, Value};

use super::counted::Counted;
use super::edit::{self, plus};
use super::rewriter::{Rewriter, rewrite_loops};
use crate::Context;
use crate::analysis::Effects;

/// The largest body, the most variables in it, and the largest closed form.
const MAX_BODY_NODES: usize = 4000;
const MAX_VARIABLES: usize = 16;
const MAX_NODES: usize = 48;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, |rewriter, stmt| {
        let original = stmt.as_for()?;
        let mut candidates = edit::assigned_vars(&original.body);
        candidates.retain(|&var| !rewriter.kernel.vars[var].ty.is_float());
        (1..=MAX_VARIABLES).contains(&candidates.len()).then_some(())?;
        (edit::size(&original.body) <= MAX_BODY_NODES).then_some(())?;
        let range = Counted::of(&rewriter.facts, original)?;

        // Closing one variable may give the form of another.
        let (mut block, mut closed) = (Vec::new(), None::<For>);
        while let Some((var, form)) =
            find(rewriter, closed.as_ref().unwrap_or(original), &candidates)
        {
            candidates.retain(|&other| other != var);
            let for_loop = closed.get_or_insert_with(|| original.clone());
            close(rewriter, &mut block, for_loop, &range, var, form, stmt.span);
        }
        block.push(edit::for_stmt(closed?, stmt.span));
        Some(block)
    })
}

/// `base + offset`, where `base` is the value of a variable at the top of the iteration.
#[derive(Clone, PartialEq)]
struct Form {
    base: Option<VarId>,
    /// It reads only the loop variable and invariants, and cannot fail.
    offset: Expr,
}

/// One of `candidates` that has a closed form, with its value at the end of an iteration.
fn find(rewriter: &Rewriter, for_loop: &For, candidates: &[VarId]) -> Option<(VarId, Form)> {
    let effects = Effects::of(rewriter.kernel, &for_loop.body);
    if effects.continues.contains(&for_loop.label) {
        return None;
    }
    let start = |&var: &VarId| {
        let offset = Expr::constant(Value::zero(rewriter.kernel.vars[var].ty));
        (var, Form { base: Some(var), offset })
    };
    let carried = || candidates.iter().filter(|var| !effects.vars_declared.contains(var));
    let mut state = State { effects: &effects, forms: carried().map(start).collect() };
    state.block(&for_loop.body);
    carried().find_map(|&var| {
        let form = state.forms.get(&var)?;
        let is_closed = match form.base {
            Some(base) => {
                base == var && form.offset.ty.is_integer() && !form.offset.reads_var(for_loop.var)
            }
            None => is_read_first(&for_loop.body, var),
        };
        is_closed.then(|| (var, form.clone()))
    })
}

fn is_read_first(body: &[Stmt], var: VarId) -> bool {
    let first = body.iter().position(|it| edit::assigns(it, var)).map_or(body.len(), |at| at + 1);
    edit::uses_of(&body[..first], var).0 > 0
}

/// Gives each iteration its own copy of `var`. What must run first goes to the end of `before`.
fn close(
    rewriter: &mut Rewriter,
    before: &mut Block,
    for_loop: &mut For,
    range: &Counted,
    var: VarId,
    form: Form,
    origin: Span,
) {
    let (kernel, facts) = (&mut *rewriter.kernel, &rewriter.facts);
    let (name, ty) = (kernel.vars[var].name.clone(), kernel.vars[var].ty);
    let initial = edit::declare(kernel, before, &name, false, kernel.read(var));
    let (initial, index) = (kernel.read(initial), kernel.read(for_loop.var));
    let after = |start: Expr, trips: Expr| {
        let advance = Expr::binary(BinOp::Mul, form.offset.clone(), trips.cast(ty));
        Expr::binary(BinOp::Add, start, advance)
    };
    let value = match form.base {
        Some(_) => {
            before.push(edit::assign(var, after(kernel.read(var), range.trips(facts)), origin));
            after(initial, range.trips_before(facts, index))
        }
        None => {
            let earlier =
                edit::substituted(&form.offset, for_loop.var, &plus(index.clone(), -range.step));
            let is_first = Expr::compare(CmpOp::Eq, index, range.first.clone());
            Expr::select(is_first, initial, earlier)
        }
    };

    let mut body = Vec::new();
    let own = edit::declare(kernel, &mut body, &name, true, value);
    edit::rename(kernel, &mut for_loop.body, var, own);
    body.append(&mut for_loop.body);
    let (effects, save) = (Effects::of(kernel, &body), edit::assign(var, kernel.read(own), origin));
    edit::before_exits(&mut body, &effects, &save);
    body.extend(form.base.is_none().then_some(save));
    for_loop.body = body;
    let text = format!("`{name}` is computed from `{}`", kernel.vars[for_loop.var].name);
    rewriter.remark(origin, "induction", text);
}

/// The forms of the variables at one point of an iteration. Those that are missing are unknown.
#[derive(Clone)]
struct State<'a> {
    effects: &'a Effects,
    forms: FxHashMap<VarId, Form>,
}

impl State<'_> {
    fn block(&mut self, block: &[Stmt]) {
        for stmt in block {
            match &stmt.kind {
                StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                    match self.form(value).filter(|form| edit::expr_size(&form.offset) <= MAX_NODES)
                    {
                        Some(form) => self.forms.insert(*var, form),
                        None => self.forms.remove(var),
                    };
                }
                StmtKind::If { condition, then, otherwise } => {
                    let mut other = self.clone();
                    self.learn(condition, true);
                    other.learn(condition, false);
                    self.block(then);
                    other.block(otherwise);
                    self.forms.retain(|var, form| other.forms.get(var) == Some(form));
                }
                _ => {
                    for var in edit::assigned_vars(std::slice::from_ref(stmt)) {
                        self.forms.remove(&var);
                    }
                }
            }
        }
    }

    /// This is how `if first { first = false; }` is seen to leave the flag false.
    fn learn(&mut self, condition: &Expr, holds: bool) {
        match &condition.kind {
            ExprKind::Unary(UnOp::Not, inner) => self.learn(inner, !holds),
            ExprKind::Var(var) if self.effects.changes_var(*var) => {
                self.forms.insert(*var, Form { base: None, offset: Expr::constant(holds) });
            }
            _ => {}
        }
    }

    fn form(&self, expr: &Expr) -> Option<Form> {
        match &expr.kind {
            _ if expr.ty.is_float() => None,
            ExprKind::Var(var) if self.effects.changes_var(*var) => self.forms.get(var).cloned(),
            ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) => {
                let (a, b) = (self.form(a)?, self.form(b)?);
                let base = match (a.base, b.base, op) {
                    (base, None, _) | (None, base, BinOp::Add) => base,
                    _ => return None,
                };
                let offset = Expr::binary(*op, a.offset, b.offset);
                Some(Form { base, offset: super::simplify::fold(&offset).unwrap_or(offset) })
            }
            _ => {
                let mut offset = expr.clone();
                offset.walk_mut(&mut |part| {
                    if let Some(form) = part.as_var().and_then(|var| self.forms.get(&var))
                        && form.base.is_none()
                    {
                        *part = form.offset.clone();
                    }
                });
                let is_known = self.effects.is_invariant(&offset) && !offset.reads_memory();
                (is_known && !offset.can_fail()).then_some(Form { base: None, offset })
            }
        }
    }
}
