//! Scalar evolution: which values move by the same amount in each iteration.
//!
//! Such a value is a chain of recurrences `{start, +, step}`, as in Bachmann, Wang and Zima, "Chains
//! of recurrences" (1994). Steps are found on [values](super::values), and under the premise that
//! the loop goes on, so all of these are the induction `{0, +, 1}`:
//!
//! ```text
//! i += 1;        if c { i += 1; } else { f(); i = 1 + i; }        i += more as i64; if !more { break; }
//! ```
//!
//! Sums and products commute with wrapping, so a recurrence is always right modulo 2 to the width of
//! its type. Only widening a value needs it not to wrap, and each answer lists those values.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{Kernel, Place, Stmt, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use crate::Form;
use crate::values::{Def, Iteration, Premise, ValueId, Values};

/// A longer sum is not opened up.
const MAX_TERMS: usize = 16;

/// `{start, +, step}`, where the start is what `value` is in the first iteration.
#[derive(Clone, Debug)]
pub struct AddRecurrence {
    pub value: ValueId,
    /// Over invariants.
    pub step: Form<ValueId>,
}

#[derive(Clone, Debug)]
pub struct Evolution {
    pub own: AddRecurrence,
    /// The narrower values that it is computed from. It holds only while none of them wraps.
    pub no_wrap: Vec<AddRecurrence>,
}

/// An integer as a sum of true integers.
#[derive(Clone, Debug)]
pub struct Widened {
    pub form: Form<ValueId>,
    /// The parts of it that are computed in narrower types. It is right, modulo 2 to the 64, while
    /// they fit those.
    pub narrow: Vec<(Form<ValueId>, Scalar)>,
}

/// A comparison of two recurrences which must hold for the loop to go on.
pub struct ExitTest {
    /// As it stands in [`Iteration::repeats`].
    pub conjunct: ValueId,
    /// What that comes to while the other tests pass.
    pub condition: ValueId,
    /// `<`, `<=` or `!=`
    pub op: CmpOp,
    pub sides: [Evolution; 2],
}

pub struct ScalarEvolution<'a> {
    pub iteration: Iteration<'a>,
    /// The step of each induction variable. One of zero marks a variable of any type that changes
    /// only in an iteration which is the last.
    pub inductions: BTreeMap<VarId, Form<ValueId>>,
    goes_on: Premise,
    sums: FxHashMap<(ValueId, u32), Form<ValueId>>,
}

impl<'a> ScalarEvolution<'a> {
    /// `stmt` is a `for` or a `while` loop.
    pub fn of(kernel: &Kernel, stmt: &'a Stmt) -> ScalarEvolution<'a> {
        ScalarEvolution::new(Iteration::of(kernel, stmt))
    }

    pub fn new(mut iteration: Iteration<'a>) -> ScalarEvolution<'a> {
        let goes_on = iteration.values.premise(iteration.repeats);
        let (inductions, sums) = Default::default();
        let mut evolution = ScalarEvolution { iteration, inductions, goes_on, sums };
        for var in Vec::from_iter(evolution.iteration.next.keys().copied()) {
            let step = evolution.find_step(var);
            evolution.inductions.extend(step.map(|step| (var, step)));
        }
        evolution
    }

    pub fn values(&self) -> &Values {
        &self.iteration.values
    }

    /// The value with which `var` starts the next iteration, if there is one.
    pub fn next(&mut self, var: VarId) -> ValueId {
        self.if_repeated(self.iteration.next[&var])
    }

    /// What `value` is in an iteration that is not the last.
    pub fn if_repeated(&mut self, value: ValueId) -> ValueId {
        self.iteration.values.given(value, &mut self.goes_on)
    }

    /// Whether the induction variable `var` takes its usual step even if the loop does not go on.
    pub fn steps_in_last_iteration(&mut self, var: VarId) -> bool {
        let [always, usually] = [self.iteration.next[&var], self.next(var)];
        let bits = self.values().ty(always).bits();
        self.sum(always, bits) == self.sum(usually, bits)
    }

    fn find_step(&mut self, var: VarId) -> Option<Form<ValueId>> {
        let (header, next) = (self.iteration.header(var), self.next(var));
        let ty = self.values().ty(header);
        if !ty.is_integer() {
            return (next == header).then(Form::default);
        }
        let step = reduced(self.sum(next, ty.bits()) - &Form::term(header), ty);
        Some(step).filter(|step| step.terms().all(|(&term, _)| self.values().is_invariant(term)))
    }

    /// The recurrence of an integer, if it has one.
    pub fn evolution(&mut self, value: ValueId) -> Option<Evolution> {
        let ty = Some(self.values().ty(value)).filter(|ty| ty.is_integer())?;
        let (mut step, mut no_wrap) = (Form::default(), Vec::new());
        for (&term, coefficient) in self.sum(value, ty.bits()).terms() {
            let own = match *self.values().def(term) {
                _ if self.values().is_invariant(term) => continue,
                Def::Cast(narrow, _) => {
                    let inner = self.evolution(narrow)?;
                    no_wrap.extend(inner.no_wrap.into_iter().chain([inner.own.clone()]));
                    inner.own.step
                }
                _ => self.inductions.get(&self.iteration.as_header(term)?)?.clone(),
            };
            step = step + &(own * coefficient);
        }
        Some(Evolution { own: AddRecurrence { value, step: reduced(step, ty) }, no_wrap })
    }

    /// The tests from which the number of iterations may follow.
    pub fn exit_tests(&mut self) -> Vec<ExitTest> {
        let conjuncts = self.iteration.conditions_to_repeat();
        let as_test = |conjunct| {
            let condition = self.iteration.values.given_in_operands(conjunct, &mut self.goes_on);
            let Def::Compare(op, [a, b]) = *self.values().def(condition) else { return None };
            let sides = [self.evolution(a)?, self.evolution(b)?];
            (op != CmpOp::Eq).then_some(ExitTest { conjunct, condition, op, sides })
        };
        conjuncts.into_iter().filter_map(as_test).collect()
    }

    /// A subscript that moves in constant steps and is evaluated in every iteration but the last, so
    /// that the end of its array bounds the loop. Gives its place and its dimension too.
    pub fn walk(&mut self) -> Option<(&'a Place, usize, Evolution)> {
        for access in self.iteration.accesses.clone() {
            if self.if_repeated(access.reach) != Values::TRUE {
                continue;
            }
            for (dimension, &index) in access.indices.iter().enumerate() {
                let index = self.if_repeated(index);
                let moves = |it: &Evolution| it.own.step.as_constant().is_some_and(|it| it != 0);
                if let Some(evolution) = self.evolution(index).filter(moves) {
                    return Some((access.place, dimension, evolution));
                }
            }
        }
        None
    }

    /// Opens the sums that `value` is made of, through the conversions that widen them.
    pub fn widened(&mut self, value: ValueId) -> Widened {
        let ty = self.values().ty(value);
        let own = reduced(self.sum(value, ty.bits()), ty);
        let mut widened = Widened { form: Form::constant(own.constant), narrow: Vec::new() };
        for (&term, coefficient) in own.terms() {
            let part = match *self.values().def(term) {
                Def::Cast(narrow, _)
                    if self.values().ty(narrow).is_integer()
                        && !self.values().is_invariant(term) =>
                {
                    let inner = self.widened(narrow);
                    widened.narrow.extend(inner.narrow);
                    inner.form
                }
                _ => Form::term(term),
            };
            widened.form = widened.form + &(part * coefficient);
        }
        if ty.bits() < 64 {
            widened.narrow.push((widened.form.clone(), ty));
        }
        widened
    }

    /// `value` as a sum of other values, modulo 2 to the `bits`.
    pub fn sum(&mut self, value: ValueId, bits: u32) -> Form<ValueId> {
        if let Some(known) = self.sums.get(&(value, bits)) {
            return known.clone();
        }
        let opened = self.open_sum(value, bits).filter(|sum| sum.terms().len() <= MAX_TERMS);
        let sum = opened.unwrap_or_else(|| Form::term(value));
        self.sums.insert((value, bits), sum.clone());
        sum
    }

    fn open_sum(&mut self, value: ValueId, bits: u32) -> Option<Form<ValueId>> {
        let ty = Some(self.values().ty(value)).filter(|ty| !ty.is_float())?;
        Some(match *self.values().def(value) {
            Def::Const(known) => Form::constant(known.as_i64()),
            Def::Cast(a, _) => {
                let from = self.values().ty(a);
                (from.is_integer() && from.bits() >= bits).then(|| self.sum(a, bits))?
            }
            Def::Unary(UnOp::Neg, a) => -self.sum(a, bits),
            Def::Unary(UnOp::Not, a) => -self.sum(a, bits) - 1,
            Def::Binary(BinOp::Shl, [a, count], _) => {
                let count = self.values().as_const(count)?.bits() as u32 % ty.bits();
                self.sum(a, bits) * (1 << count)
            }
            Def::Binary(op @ (BinOp::Add | BinOp::Sub | BinOp::Mul), pair, _) => {
                let [a, b] = pair.map(|operand| self.sum(operand, bits));
                match (op, a.as_constant(), b.as_constant()) {
                    (BinOp::Add, ..) => a + &b,
                    (BinOp::Sub, ..) => a - &b,
                    (_, Some(factor), _) => b * factor,
                    (_, _, factor) => a * factor?,
                }
            }
            Def::Select([_, then, otherwise]) => {
                Some(self.sum(then, bits)).filter(|then| *then == self.sum(otherwise, bits))?
            }
            _ => return None,
        })
    }
}

/// The form with the smallest numbers that equals `form` modulo 2 to the width of `ty`.
fn reduced(form: Form<ValueId>, ty: Scalar) -> Form<ValueId> {
    let signed = |number: i64| Value::integer(ty.signed(), number.into()).as_i64();
    form.terms().fold(Form::constant(signed(form.constant)), |sum, (&term, coefficient)| {
        sum + &(Form::term(term) * signed(coefficient))
    })
}
