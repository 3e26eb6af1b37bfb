//! The condition on the inputs under which a subscript stays in bounds.
//!
//! The iterations in which it does not are a system of inequalities. For `x[i + 2]` of `x: f32[m]`
//! in `for i in 0..n` they are `i >= 0`, `n - 1 - i >= 0` and `i + 2 - m >= 0`. Fourier-Motzkin
//! elimination of the loop variables leaves `n >= 1` and `n + 1 >= m`, and the guard is that one of
//! these is false. It is no stronger than it must be, so an empty loop always passes it.

use stripmine_analysis::{Affine, Facts, Interval, Term, avoid_zero_divisor, eliminate, magnitude};
use stripmine_ir::loops::{Expr, ExprKind, For, Kernel, VarId, build, interpret};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::polynomial::Polynomial;

/// A system that grows beyond this is given up.
const MAX_INEQUALITIES: usize = 32;
const MAX_CASES: usize = 6;

/// One of the things that decide whether a statement runs.
pub enum Frame {
    /// Only the header.
    Loop(For),
    Condition(Expr, bool),
    /// A jump may have skipped it.
    Chance,
}

/// Conditions on the inputs that keep a value in its range.
#[derive(Default)]
pub struct Conditions {
    pub all: Vec<Expr>,
    /// Whether one may be false although the value stays there.
    pub is_guess: bool,
}

/// How well the inequalities describe the iterations that run. The less they do, the likelier a
/// condition has to be.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Precision {
    Exact,
    /// The data decide which of them run.
    UpToData,
    /// A test of the indices was not understood, and may be what keeps the subscript in bounds.
    Rough,
}

pub struct Domain<'a> {
    kernel: &'a Kernel,
    entry: &'a Facts,
    facts: &'a Facts,
    /// Forms over the inputs and the loop variables that are not negative.
    inequalities: Vec<Affine>,
    /// The first value and the step of each loop variable that skips values.
    lattices: Vec<(VarId, Affine, Expr)>,
    /// Other conditions on the inputs, under each of which the statement does not run.
    excuses: Vec<Expr>,
    precision: Precision,
}

impl<'a> Domain<'a> {
    pub fn new(kernel: &'a Kernel, entry: &'a Facts, facts: &'a Facts, frames: &[Frame]) -> Self {
        let ((inequalities, lattices, excuses), precision) = (Default::default(), Precision::Exact);
        let mut domain =
            Domain { kernel, entry, facts, inequalities, lattices, excuses, precision };
        for frame in frames {
            match frame {
                Frame::Loop(for_loop) => domain.add_loop(for_loop),
                Frame::Condition(test, holds) => domain.add_condition(&facts.inline(test), *holds),
                Frame::Chance => domain.blur(Precision::UpToData),
            }
        }
        domain
    }

    /// What to assume so that `0 <= index < extent`, if there is something worth assuming.
    pub fn conditions_for(&self, index: &Expr, extent: &Expr) -> Option<Conditions> {
        let (index, extent) = (self.facts.affine(index), self.facts.exact(extent));
        let is_bare = index.constant == 0
            && index.terms().all(|(term, n)| n == 1 && matches!(term, Term::Var(_)));
        if self.precision == Precision::Rough && !(is_bare && index.terms().len() <= 1) {
            return None;
        }
        let mut conditions = self.confine(index, &extent)?;
        conditions.is_guess |= self.precision != Precision::Exact && !conditions.all.is_empty();
        let is_usual = |condition| self.holds_at(condition, 1001, 1);
        (self.precision == Precision::Exact || conditions.all.iter().all(is_usual))
            .then_some(conditions)
    }

    /// What to assume so that the `i64` `value` lies in `range`, if calls of ordinary sizes meet that.
    pub fn conditions_against_wrapping(&self, value: &Expr, range: Interval) -> Option<Vec<Expr>> {
        let (least, greatest) = (range.least as i64, range.greatest as i64);
        let extent = Affine::constant(greatest - least + 1);
        let conditions = self.confine(self.facts.affine(value) - least, &extent)?.all;
        conditions.iter().all(|condition| self.holds_at(condition, 101, 101)).then_some(conditions)
    }

    /// The conditions on the inputs under which `0 <= index < extent` in every iteration.
    fn confine(&self, index: Affine, extent: &Affine) -> Option<Conditions> {
        let is_geometric = index.terms().all(|(term, _)| self.is_geometric(&term.to_expr()));
        if !is_geometric || !self.is_input_form(extent) {
            return None;
        }
        // Both ends must be shown for the same true integer, which products may keep from the facts.
        let expanded = Polynomial::expand(self.facts, &index, &|expr| self.is_input(expr));
        let mut conditions = Conditions::default();
        for excess in [-index.clone() - 1, index - extent] {
            if expanded.as_affine().is_none() || !self.facts.proves(&(-excess.clone() - 1)) {
                let excess = Polynomial::expand(self.facts, &excess, &|expr| self.is_input(expr));
                self.rule_out(excess, &mut conditions)?;
            }
        }
        Some(conditions)
    }

    /// Whether `expr` depends only on the sizes and the scalar parameters.
    pub fn is_input(&self, expr: &Expr) -> bool {
        magnitude::reads_only_inputs(self.kernel, expr)
    }

    fn is_input_form(&self, form: &Affine) -> bool {
        form.terms().all(|(term, _)| self.is_input(&term.to_expr()))
    }

    pub fn is_geometric(&self, expr: &Expr) -> bool {
        magnitude::is_geometric(self.kernel, self.facts, expr)
    }

    /// `expr` with the value of each variable that has a geometric one.
    pub fn inline(&self, expr: &Expr) -> Expr {
        let mut expr = expr.clone();
        expr.walk_mut(&mut |part| {
            let value = part.as_var().map(|_| self.facts.inline(part));
            if let Some(value) = value.filter(|value| self.is_geometric(value)) {
                *part = value;
            }
        });
        expr
    }

    pub fn follows_a_loop(&self, expr: &Expr) -> bool {
        magnitude::follows_a_loop(self.kernel, self.facts, expr)
    }

    fn blur(&mut self, precision: Precision) {
        if precision > self.precision {
            self.precision = precision;
        }
    }

    fn add_loop(&mut self, for_loop: &For) {
        let direction = if for_loop.counts_down() { -1 } else { 1 };
        let (var, first) = (Affine::var(for_loop.var), self.facts.exact(&for_loop.start));
        let last = self.facts.exact(&for_loop.end) - if for_loop.inclusive { 0 } else { direction };
        if for_loop.step.as_int() != Some(direction) {
            self.lattices.push((for_loop.var, first.clone(), for_loop.step.clone()));
            if self.shortfall((last.clone() - &first) * direction, &for_loop.step).is_none() {
                self.blur(Precision::UpToData);
            }
        }
        self.add_inequality((var.clone() - &first) * direction);
        self.add_inequality((last - &var) * direction);
    }

    /// By how much whole steps fall short of `span`.
    fn shortfall(&self, span: Affine, step: &Expr) -> Option<Affine> {
        let stride = match step.as_int() {
            Some(step) => Expr::int(step.checked_abs()?),
            None => Expr::binary(BinOp::Max, self.facts.inline(step), Expr::int(1)),
        };
        if let Some(stride) = stride.as_int().filter(|n| span.terms().all(|(_, c)| c % n == 0)) {
            return Some(Affine::constant(span.constant.rem_euclid(stride)));
        }
        (self.is_input_form(&span) && self.is_input(&stride)).then_some(())?;
        let remainder = |of: Expr| Term::new(Expr::binary(BinOp::FloorRem, of, stride.clone()));
        let fits = |form: &Affine| self.entry.form_range(form).fits(Scalar::I64);
        // Where the sum might wrap, the remainder of each large term stands in for it.
        let is_small =
            |term: &Term| magnitude::cannot_wrap(self.entry, &Affine::term(term.clone()));
        let (mut reduced, large) = span.partition(|term| fits(&span) || is_small(term));
        for (term, factor) in large.terms() {
            reduced =
                reduced.checked_add_scaled(&Affine::term(remainder(term.to_expr())), factor)?;
        }
        fits(&reduced).then(|| Affine::term(remainder(reduced.to_expr())))
    }

    fn add_condition(&mut self, condition: &Expr, holds: bool) {
        if let Some((a, b)) = if holds { condition.as_and() } else { condition.as_or() } {
            self.add_condition(a, holds);
            return self.add_condition(b, holds);
        }
        if let ExprKind::Unary(UnOp::Not, inner) = &condition.kind {
            return self.add_condition(inner, !holds);
        }
        if let ExprKind::Compare(op, a, b) = &condition.kind
            && self.is_geometric(condition)
            && let Some(op) = if holds { Some(*op) } else { op.negated(a.ty) }
            && let Some(excess) = self.facts.difference(a, b).filter(|_| op != CmpOp::Ne)
        {
            if matches!(op, CmpOp::Ge | CmpOp::Gt | CmpOp::Eq) {
                self.add_inequality(excess.clone() - i64::from(op == CmpOp::Gt));
            }
            if matches!(op, CmpOp::Le | CmpOp::Lt | CmpOp::Eq) {
                self.add_inequality(-excess - i64::from(op == CmpOp::Lt));
            }
        } else if self.is_input(condition) {
            self.excuses.push(if holds {
                build::not(condition.clone())
            } else {
                condition.clone()
            });
        } else {
            let tests_indices = condition.any(&mut |part| {
                matches!(part.kind, ExprKind::Compare(..)) && self.is_geometric(part)
            });
            self.blur(if tests_indices { Precision::Rough } else { Precision::UpToData });
        }
    }

    fn add_inequality(&mut self, form: Affine) {
        let is_understood = |term: &Term| {
            matches!(term, Term::Var(var) if self.facts.is_loop_var(*var))
                || self.is_input(&term.to_expr())
        };
        let Some((term, coefficient)) = form.terms().find(|(term, _)| !is_understood(term)) else {
            return self.inequalities.push(form);
        };
        let expr = term.to_expr();
        match &expr.kind {
            // `i < min(a, b)` is two inequalities.
            ExprKind::Binary(op, a, b)
                if *op == if coefficient > 0 { BinOp::Min } else { BinOp::Max }
                    && self.inequalities.len() < MAX_INEQUALITIES =>
            {
                let both = [a, b].map(|operand| form.substitute(term, &self.facts.exact(operand)));
                both.into_iter().flatten().for_each(|form| self.add_inequality(form));
            }
            _ if self.is_geometric(&expr) => self.blur(Precision::Rough),
            _ => self.blur(Precision::UpToData),
        }
    }

    /// Adds the conditions under which `excess` is negative in every iteration.
    fn rule_out(&self, excess: Polynomial, conditions: &mut Conditions) -> Option<()> {
        let is_operation =
            |term: &&Term| matches!(term, Term::Opaque(expr) if !self.is_input(expr));
        let operations: Vec<Term> = excess.terms().filter(is_operation).cloned().collect();
        // An operation need not reach its bounds.
        let is_guess = !operations.is_empty();
        let mut cases = vec![Case { excesses: vec![excess], otherwise: Vec::new(), is_guess }];
        for term in &operations {
            let [least, greatest] = [false, true].map(|upper| self.extreme(term, upper));
            cases = self.maximize(cases, term, [least.as_slice(), greatest.as_slice()])?;
        }
        let mut inequalities = self.inequalities.clone();
        for each in self.facts.loops().iter().rev() {
            let is_tight = self.tighten(&mut inequalities, each.var)?;
            cases.iter_mut().for_each(|case| case.is_guess |= !is_tight);
            let [least, greatest] = take_bounds(&mut inequalities, each.var)?;
            cases = self.maximize(cases, &Term::Var(each.var), [&least, &greatest])?;
        }
        for case in cases {
            let is_guess = case.is_guess;
            if let Some(condition) = self.negate(case, &inequalities)? {
                conditions.all.push(condition);
                conditions.is_guess |= is_guess;
            }
        }
        Some(())
    }

    /// A bound of an operation such as `i / 2` or `i % n`, in terms of the inputs.
    fn extreme(&self, term: &Term, upper: bool) -> Option<Affine> {
        let facts = self.facts;
        let (form, expr) = (Affine::term(term.clone()), term.to_expr());
        let bound = match &expr.kind {
            ExprKind::Binary(op @ (BinOp::Rem | BinOp::FloorRem | BinOp::And), a, b)
                if self.is_input(b) && facts.range(a).least >= 0 && facts.range(b).least >= 0 =>
            {
                let dividend = facts
                    .greatest(&facts.exact(a), 0)
                    .filter(|form| magnitude::cannot_wrap(facts, form))?;
                let limit = build::plus(Expr::clone(b), if *op == BinOp::And { 0 } else { -1 });
                let greatest = Expr::binary(BinOp::Min, dividend.to_expr(), limit);
                if upper { Affine::term(Term::new(greatest)) } else { Affine::default() }
            }
            _ if upper => facts.greatest(&form, 0)?,
            _ => facts.least(&form, 0)?,
        };
        self.is_input_form(&bound).then_some(bound)
    }

    /// Moves each bound of a loop variable inwards to the nearest value that the variable takes, so
    /// that eliminating it is exact. Tells whether all of them could be moved.
    fn tighten(&self, inequalities: &mut [Affine], var: VarId) -> Option<bool> {
        for form in inequalities.iter_mut().filter(|form| form.coefficient(var).abs() > 1) {
            let (factor, rest) = (form.coefficient(var), form.without(&Term::Var(var)));
            (self.is_input_form(&rest) && magnitude::cannot_wrap(self.entry, &rest))
                .then_some(())?;
            let whole = Expr::binary(BinOp::FloorDiv, rest.to_expr(), Expr::int(factor.abs()));
            *form = Affine::var(var) * factor.signum() + &self.entry.exact(&whole);
        }
        let mut is_tight = true;
        if let Some((_, first, step)) = self.lattices.iter().find(|it| it.0 == var) {
            for form in inequalities.iter_mut().filter(|form| form.coefficient(var) != 0) {
                let span = form.substitute(&Term::Var(var), first);
                match span.and_then(|span| self.shortfall(span, step)) {
                    Some(shortfall) => *form = form.clone() - &shortfall,
                    None => is_tight = false,
                }
            }
        }
        Some(is_tight)
    }

    /// Replaces `term` in each excess by those of its lower or its upper `bounds` at which that is
    /// largest. Where this depends on the sign of an input, a case becomes two.
    fn maximize(&self, cases: Vec<Case>, term: &Term, bounds: [&[Affine]; 2]) -> Option<Vec<Case>> {
        let mut all = Vec::new();
        for mut case in cases {
            let excesses = std::mem::take(&mut case.excesses);
            let is_alone = excesses.len() == 1;
            // Each with whether its excesses rise, once that is known.
            let mut parts = vec![(case, None)];
            for excess in excesses {
                let mut next = Vec::new();
                for (part, before) in parts {
                    for (mut part, choice) in
                        self.choices(part, excess.slope(term), bounds, is_alone)
                    {
                        let rises = choice.rises.or(before);
                        part.is_guess |= before.is_some_and(|before| Some(before) != rises);
                        choice.values.first()?;
                        for value in &choice.values {
                            part.excesses.push(excess.substitute(term, value)?);
                        }
                        next.push((part, rises));
                    }
                }
                parts = Some(next).filter(|next| next.len() <= MAX_CASES)?;
            }
            all.extend(parts.into_iter().map(|(part, _)| part));
        }
        let is_small = |case: &Case| case.excesses.len() <= MAX_INEQUALITIES;
        (all.len() <= MAX_CASES && all.iter().all(is_small)).then_some(all)
    }

    /// The parts of `case`, each with the bounds at which an excess with this slope is largest.
    fn choices(
        &self,
        case: Case,
        slope: Expr,
        bounds: [&[Affine]; 2],
        is_alone: bool,
    ) -> Vec<(Case, Choice)> {
        let end = |rises: bool| Choice {
            rises: Some(rises),
            values: bounds[usize::from(rises)].to_vec(),
        };
        let sign = |rises| {
            Expr::compare(if rises { CmpOp::Ge } else { CmpOp::Lt }, slope.clone(), Expr::int(0))
        };
        let form =
            Some(self.facts.affine(&slope)).filter(|it| magnitude::cannot_wrap(self.facts, it));
        let is_known = |rises: bool| {
            let (slopes, sense) = (self.entry.range(&slope), if rises { 1 } else { -1 });
            (if rises { slopes.least >= 0 } else { slopes.greatest <= 0 })
                || form.clone().is_some_and(|form| self.facts.proves(&(form * sense)))
                || case.otherwise.contains(&Expr::exact(sign(!rises)))
        };
        if slope.as_int() == Some(0) {
            return vec![(case, Choice { rises: None, values: vec![Affine::default()] })];
        }
        if let Some(rises) = [true, false].into_iter().find(|&rises| is_known(rises)) {
            return vec![(case, end(rises))];
        }
        if let [[low], [high]] = bounds
            && self.is_input_form(low)
            && self.is_input_form(high)
            && is_alone
        {
            // A linear excess is largest at one end, and constant ends are cheap to try both.
            if low.as_constant().is_some() && high.as_constant().is_some() {
                let at = |end: &Affine| {
                    (case.clone(), Choice { rises: None, values: vec![end.clone()] })
                };
                return vec![at(low), at(high)];
            }
            let either = Term::new(Expr::select(sign(true), high.to_expr(), low.to_expr()));
            return vec![(case, Choice { rises: None, values: vec![Affine::term(either)] })];
        }
        let with_sign = |rises: bool| {
            let mut part = case.clone();
            part.otherwise.push(Expr::exact(sign(!rises)));
            (part, end(rises))
        };
        vec![with_sign(true), with_sign(false)]
    }

    /// The condition that no iteration is in this case, or none if that is certain.
    fn negate(&self, mut case: Case, inequalities: &[Affine]) -> Option<Option<Expr>> {
        let is_certain =
            |excess: &Polynomial| excess.as_affine().is_some_and(|form| self.facts.proves(form));
        if case.excesses.iter().all(is_certain) && case.otherwise.is_empty() {
            return None;
        }
        // Each inequality is left out if those before it imply it.
        case.excesses.sort_by_key(|excess| excess.as_affine().map(|form| form.constant));
        let mut known = self.entry.clone();
        let mut alternatives = Vec::new();
        for form in
            case.excesses.into_iter().chain(inequalities.iter().cloned().map(Polynomial::from))
        {
            if let Some(form) = form.as_affine() {
                if known.proves(&(-form.clone() - 1)) {
                    return Some(None);
                } else if known.proves(form) {
                    continue;
                }
                known.assume_not_negative(form.clone());
            }
            alternatives.push(form.is_negative(self.entry));
        }
        let alternatives = alternatives.into_iter().chain(case.otherwise);
        let mut condition = alternatives.chain(self.excuses.clone()).reduce(Expr::or)?;
        condition.walk_mut(&mut avoid_zero_divisor);
        Some(Some(condition))
    }

    /// Whether `condition` holds when all sizes have one value, and all parameters another.
    fn holds_at(&self, condition: &Expr, size: i64, parameter: i64) -> bool {
        let usual = |var: VarId| {
            let input = &self.kernel.vars[var];
            let value =
                Value::from(if self.kernel.sizes.contains(&var) { size } else { parameter });
            (var, input.fixed.unwrap_or(value.cast(input.ty)))
        };
        let inputs: Vec<_> = self.kernel.scalar_inputs().map(usual).collect();
        let outcome = interpret::evaluate(self.kernel, condition, &inputs);
        matches!(outcome, Some(Ok(holds)) if holds.is_true())
    }
}

/// Eliminates a loop variable from `inequalities`, and gives its lower and its upper bounds.
fn take_bounds(inequalities: &mut Vec<Affine>, var: VarId) -> Option<[Vec<Affine>; 2]> {
    let own = eliminate(inequalities, var, MAX_INEQUALITIES)?;
    Some([1, -1].map(|sign| {
        let forms = own.iter().filter(|form| form.coefficient(var) == sign);
        forms.map(|form| form.without(&Term::Var(var)) * -sign).collect()
    }))
}

/// Some of the iterations in which a subscript is out of bounds.
#[derive(Clone)]
struct Case {
    /// What has become of the amount by which it is. None of them is negative.
    excesses: Vec<Polynomial>,
    /// The conditions on the inputs under which another case applies.
    otherwise: Vec<Expr>,
    /// Whether it may also hold iterations that are in bounds.
    is_guess: bool,
}

/// What to put in the place of a loop variable.
struct Choice {
    /// Whether these are its upper bounds, unless that does not matter.
    rises: Option<bool>,
    values: Vec<Affine>,
}
