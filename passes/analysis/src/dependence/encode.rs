//! From loops, conditions and subscripts to integer sets.
//!
//! `min`, `max`, `abs`, `if`, and division by a constant get a variable of their own, with
//! constraints that define it. Any other term is an unknown, and any other condition may go either
//! way, so the set holds at least the real executions.

use stripmine_ir::loops::{Expr, ExprKind, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::equation::is_overwritten;
use super::region::{Control, Loop, LoopId, Region, ScopeId, branches_away};
use crate::facts::jumps;
use crate::prove::constant_divisor;
use crate::sets::{Answer, Linear, Set, Unknown};
use crate::{Affine, Term};

/// Wider ranges are left out, as they say nothing useful and overflow soon.
const MAX_BOUND: u64 = 1 << 29;

/// A set with more variables than this is not worth solving.
const MAX_VARIABLES: usize = 160;

/// Enough for both sides of the deepest blocks. Only a long series of early exits makes more.
const MAX_SCOPES: usize = 640;

/// The unions that may be multiplied out.
const MAX_UNIONS: usize = 16;

/// Builds the set of pairs of executions, at side 0 and side 1, that agree outside one loop.
#[derive(Clone)]
pub struct Encoder<'r, 'a> {
    region: &'r Region<'a>,
    /// Without one, there is only side 0.
    carrier: Option<&'r Loop<'a>>,
    /// The constraints so far. Unions wait, as each multiplies the pieces of the set.
    convex: Set,
    unions: Vec<Set>,
    pub variables: usize,
    terms: Vec<(Term, usize, Linear)>,
    counters: Vec<(LoopId, usize, Linear)>,
    entered: Vec<(ScopeId, usize)>,
    /// The terms about which nothing is known but their range, each with its variable.
    pub unknowns: Vec<(Term, usize)>,
    /// A condition was not understood.
    pub skipped_condition: bool,
}

impl<'r, 'a> Encoder<'r, 'a> {
    pub fn new(region: &'r Region<'a>, carrier: Option<&'r Loop<'a>>) -> Self {
        Encoder {
            region,
            carrier,
            convex: Set::universe(),
            unions: Vec::new(),
            variables: 0,
            terms: Vec::new(),
            counters: Vec::new(),
            entered: Vec::new(),
            unknowns: Vec::new(),
            skipped_condition: false,
        }
    }

    pub fn set(&self) -> Answer<Set> {
        if self.unions.len() > MAX_UNIONS {
            return Err(Unknown);
        }
        self.unions.iter().try_fold(self.convex.clone(), Set::intersect)
    }

    /// A point of the set, for much less than it costs to build that.
    pub fn sample(&self) -> Answer<Option<Vec<i64>>> {
        self.convex.sample_within(&self.unions)
    }

    pub fn require(&mut self, set: Set) -> Answer<()> {
        if set.is_convex() {
            self.convex = std::mem::replace(&mut self.convex, Set::empty()).intersect(&set)?;
        } else {
            self.unions.push(set);
        }
        Ok(())
    }

    /// Requires that a guard holds.
    pub fn assume(&mut self, guard: &Expr) -> Answer<()> {
        let set = self.condition(guard, true, 0)?;
        self.require(set)
    }

    /// The unknowns such as `i * n`, which follow from loop variables and inputs, each with its
    /// variable and its side.
    pub fn nonlinear_unknowns(&self) -> Vec<(Expr, usize, usize)> {
        let nonlinear = self.unknowns.iter().filter_map(|(term, variable)| {
            let Term::Opaque(expr) = term else { return None };
            let (_, side, _) = self.terms.iter().find(|t| t.2 == Linear::variable(*variable))?;
            (expr.as_var().is_none() && self.region.is_given(term))
                .then(|| (Expr::clone(expr), *variable, *side))
        });
        nonlinear.collect()
    }

    /// Requires that control is in `scope` at one side.
    pub fn enter(&mut self, scope: ScopeId, side: usize) -> Answer<()> {
        let region = self.region;
        for scope in region.enclosing(scope) {
            let side = self.side_at(region.scopes[scope].depth, side);
            if self.entered.contains(&(scope, side)) {
                break;
            }
            self.entered.push((scope, side));
            if self.entered.len() > MAX_SCOPES {
                return Err(Unknown);
            }
            match region.scopes[scope].control {
                Control::Entry => self.enter_region()?,
                Control::Loop(id) => self.enter_loop(id, side)?,
                Control::Condition(condition, holds) => {
                    let set = self.condition(condition, holds, side)?;
                    self.require(set)?
                }
                Control::Passed(stmt) => {
                    let set = self.passing(std::slice::from_ref(stmt), side)?;
                    self.require(set)?
                }
            }
        }
        Ok(())
    }

    /// The variable of a `for`, or the number of iterations that a `while` has done.
    pub fn counter(&mut self, id: LoopId, side: usize) -> Answer<Linear> {
        let side = self.side_at(self.region.loops[id].nest.len(), side);
        if let Some((.., known)) = self.counters.iter().find(|own| (own.0, own.1) == (id, side)) {
            return Ok(known.clone());
        }
        let counter = self.fresh()?;
        self.counters.push((id, side, counter.clone()));
        Ok(counter)
    }

    /// The loop variables that have a counter so far, each with its side.
    pub fn loop_variables(&self) -> Vec<(VarId, usize, Linear)> {
        let named = self.counters.iter().filter_map(|(id, side, counter)| {
            Some((self.region.loops[*id].var()?, *side, counter.clone()))
        });
        named.collect()
    }

    pub fn form(&mut self, form: &Affine, side: usize) -> Answer<Linear> {
        form.terms().try_fold(Linear::constant(form.constant), |sum, (term, coefficient)| {
            sum.combine(1, &self.term(term, side)?, coefficient)
        })
    }

    pub fn expr(&mut self, expr: &Expr, side: usize) -> Answer<Linear> {
        self.form(&self.region.facts.exact(expr), side)
    }

    fn side_at(&self, depth: usize, side: usize) -> usize {
        if self.carrier.is_some_and(|carrier| depth >= carrier.nest.len()) { side } else { 0 }
    }

    fn fresh(&mut self) -> Answer<Linear> {
        self.variables += 1;
        let within_budget = self.variables <= MAX_VARIABLES;
        within_budget.then(|| Linear::variable(self.variables - 1)).ok_or(Unknown)
    }

    fn enter_region(&mut self) -> Answer<()> {
        let known = self.region.facts.constraints.iter();
        for form in known.filter(|form| form.constant.unsigned_abs() <= MAX_BOUND) {
            let set = self.not_negative(form, 0)?;
            self.require(set)?;
        }
        Ok(())
    }

    fn enter_loop(&mut self, id: LoopId, side: usize) -> Answer<()> {
        let entered = &self.region.loops[id];
        let counter = self.counter(id, side)?;
        let (Some(var), Some([first, limit])) = (entered.var(), &entered.bounds) else {
            return self.require(Set::not_negative(counter));
        };
        let before_limit = (limit.clone() - &Affine::var(var)) * entered.sign();
        let set = self.not_negative(&before_limit, side)?;
        self.require(set)?;
        let set = match entered.step() {
            Some(step) if step.unsigned_abs() > 1 => {
                let steps = self.fresh()?;
                let value = self.form(first, side)?.combine(1, &steps, step)?;
                Set::zero(value.minus(&counter)?).intersect(&Set::not_negative(steps))?
            }
            _ => self.not_negative(&((Affine::var(var) - first) * entered.sign()), side)?,
        };
        self.require(set)
    }

    /// Where `form >= 0`. `i < min(a, b)` is two inequalities, which is cheaper than defining `min`.
    fn not_negative(&mut self, form: &Affine, side: usize) -> Answer<Set> {
        for (term, coefficient) in form.terms() {
            if let Some(Piecewise::Extreme(op, operands)) = Piecewise::of(self.region, term)
                && (op == BinOp::Min) == (coefficient > 0)
                && form.terms().filter(|(term, _)| matches!(term, Term::Opaque(_))).count() <= 2
                && let [Some(a), Some(b)] = operands.map(|operand| form.substitute(term, &operand))
            {
                return self.not_negative(&a, side)?.intersect(&self.not_negative(&b, side)?);
            }
        }
        Ok(Set::not_negative(self.form(form, side)?))
    }

    fn condition(&mut self, condition: &Expr, holds: bool, side: usize) -> Answer<Set> {
        let facts = &self.region.facts;
        let (both, either) = match &condition.kind {
            ExprKind::Binary(BinOp::And, a, b) => (Some((&**a, &**b)), None),
            ExprKind::Binary(BinOp::Or, a, b) => (None, Some((&**a, &**b))),
            _ => (condition.as_and(), condition.as_or()),
        };
        if let Some((a, b)) = both.or(either) {
            let (a, b) = (self.condition(a, holds, side)?, self.condition(b, holds, side)?);
            return if both.is_some() == holds { a.intersect(&b) } else { Ok(a.union(b)) };
        }
        match &condition.kind {
            ExprKind::Const(value) if value.is_true() == holds => return Ok(Set::universe()),
            ExprKind::Const(_) => return Ok(Set::empty()),
            ExprKind::Unary(UnOp::Not, inner) => return self.condition(inner, !holds, side),
            ExprKind::Var(var) if let Some(value) = facts.value(*var) => {
                return self.condition(value, holds, side);
            }
            ExprKind::Compare(op, a, b)
                if facts.is_stable(condition)
                    && let Some(difference) = facts.difference(a, b)
                    && let Some(op) = if holds { Some(*op) } else { op.negated(a.ty) } =>
            {
                return self.sign(op, difference, side);
            }
            _ => {}
        }
        self.skipped_condition = true;
        Ok(Set::universe())
    }

    /// Where control comes out of the end of `block`.
    fn passing(&mut self, block: &[Stmt], side: usize) -> Answer<Set> {
        if jumps(block) {
            return Ok(Set::empty());
        }
        let mut set = Set::universe();
        for stmt in block.iter().filter(|stmt| branches_away(stmt)) {
            let StmtKind::If { condition, then, otherwise } = &stmt.kind else { continue };
            let mut either = Set::empty();
            for (branch, holds) in [(then, true), (otherwise, false)] {
                let taken = self.condition(condition, holds, side)?;
                either = either.union(taken.intersect(&self.passing(branch, side)?)?);
            }
            set = set.intersect(&either)?;
        }
        Ok(set)
    }

    /// Where `form op 0`.
    fn sign(&mut self, op: CmpOp, form: Affine, side: usize) -> Answer<Set> {
        match op {
            CmpOp::Ge => self.not_negative(&form, side),
            CmpOp::Gt => self.not_negative(&(form - 1), side),
            CmpOp::Le | CmpOp::Lt => self.sign(op.swapped(), -form, side),
            CmpOp::Eq => Ok(Set::zero(self.form(&form, side)?)),
            CmpOp::Ne => {
                let above = self.sign(CmpOp::Gt, form.clone(), side)?;
                Ok(above.union(self.sign(CmpOp::Lt, form, side)?))
            }
        }
    }

    fn term(&mut self, term: &Term, side: usize) -> Answer<Linear> {
        let region = self.region;
        if let Term::Var(var) = term
            && let Some(&id) = region.loop_of.get(var)
        {
            return self.counter(id, side);
        }
        let varies = self.carrier.is_some_and(|carrier| !carrier.effects.is_invariant_term(term));
        let own_side = if varies { side } else { 0 };
        if let Some((.., known)) = self.terms.iter().find(|t| t.1 == own_side && t.0 == *term) {
            return Ok(known.clone());
        }
        let value = match Piecewise::of(region, term) {
            Some(piecewise) => self.define(piecewise, side)?,
            None => self.unknown(term)?,
        };
        // What can be overwritten may differ each time that it is read.
        if !is_overwritten(term, &region.effects) {
            self.terms.push((term.clone(), own_side, value.clone()));
        }
        Ok(value)
    }

    fn unknown(&mut self, term: &Term) -> Answer<Linear> {
        let value = self.fresh()?;
        self.unknowns.push((term.clone(), self.variables - 1));
        let range = self.region.facts.term_range(term);
        for (sign, bound) in [(1, -range.least), (-1, range.greatest)] {
            if bound.unsigned_abs() <= MAX_BOUND.into() {
                self.require(Set::not_negative(value.scaled(sign, bound as i64)?))?;
            }
        }
        Ok(value)
    }

    fn define(&mut self, piecewise: Piecewise, side: usize) -> Answer<Linear> {
        let value = self.fresh()?;
        let equals = |when: Set, other: &Linear| when.intersect(&Set::zero(value.minus(other)?));
        let cases = match piecewise {
            Piecewise::Extreme(op, [a, b]) => {
                let (a, b) = (self.form(&a, side)?, self.form(&b, side)?);
                let lead = if op == BinOp::Max { a.minus(&b)? } else { b.minus(&a)? };
                let second = equals(Set::not_negative(lead.scaled(-1, -1)?), &b)?;
                equals(Set::not_negative(lead), &a)?.union(second)
            }
            Piecewise::Select([condition, then, otherwise]) => {
                let (then, otherwise) = (self.expr(then, side)?, self.expr(otherwise, side)?);
                let second = equals(self.condition(condition, false, side)?, &otherwise)?;
                equals(self.condition(condition, true, side)?, &then)?.union(second)
            }
            Piecewise::Division { dividend, divisor, truncates, remainder } => {
                let dividend = self.form(&dividend, side)?;
                let rest = dividend.combine(1, &value, -divisor)?;
                let small = |sign: i64| {
                    Set::not_negative(rest.scaled(sign, 0)?)
                        .intersect(&Set::not_negative(rest.scaled(-sign, divisor.abs() - 1)?))
                };
                let mut cases = small(1)?;
                if truncates {
                    let negative =
                        small(-1)?.intersect(&Set::not_negative(dividend.scaled(-1, -1)?));
                    cases = cases.intersect(&Set::not_negative(dividend))?.union(negative?);
                }
                self.require(cases)?;
                return Ok(if remainder { rest } else { value });
            }
        };
        self.require(cases)?;
        Ok(value)
    }
}

/// An operation that is affine on each of a few convex pieces.
pub enum Piecewise<'e> {
    /// `min` or `max`.
    Extreme(BinOp, [Affine; 2]),
    Select(&'e [Expr; 3]),
    Division {
        dividend: Affine,
        divisor: i64,
        truncates: bool,
        remainder: bool,
    },
}

impl<'e> Piecewise<'e> {
    pub fn of(region: &Region, term: &'e Term) -> Option<Piecewise<'e>> {
        let (Term::Opaque(expr), facts) = (term, &region.facts) else { return None };
        let fits = |e: &Expr| e.ty.is_integer() && facts.range(e).fits(Scalar::I64);
        let (op, a, b) = match &expr.kind {
            ExprKind::Select(parts) if fits(expr) => return Some(Piecewise::Select(parts)),
            ExprKind::Unary(UnOp::Abs, a) if fits(a) && facts.range(expr).least >= 0 => {
                return Some(Piecewise::Extreme(BinOp::Max, [facts.exact(a), -facts.exact(a)]));
            }
            ExprKind::Binary(BinOp::And, mask, a) if mask.as_int().is_some() && fits(a) => {
                (BinOp::And, a, mask)
            }
            ExprKind::Binary(op, a, b) if fits(a) && fits(b) => (*op, a, b),
            _ => return None,
        };
        let constant = || b.as_int().filter(|n| (2..=MAX_BOUND).contains(&n.unsigned_abs()));
        let divisor = match op {
            BinOp::Min | BinOp::Max => {
                return Some(Piecewise::Extreme(op, [facts.exact(a), facts.exact(b)]));
            }
            BinOp::Div | BinOp::Rem => constant().or(b.as_int().filter(|&n| n == 1))?,
            BinOp::FloorRem => constant_divisor(BinOp::FloorDiv, b)?,
            BinOp::And => b.as_int()?.checked_add(1).filter(|&n| n > 0 && n & (n - 1) == 0)?,
            _ => constant_divisor(op, b)?,
        };
        let truncates = matches!(op, BinOp::Div | BinOp::Rem) && facts.range(a).least < 0;
        let remainder = matches!(op, BinOp::Rem | BinOp::FloorRem | BinOp::And);
        Some(Piecewise::Division { dividend: facts.exact(a), divisor, truncates, remainder })
    }
}
