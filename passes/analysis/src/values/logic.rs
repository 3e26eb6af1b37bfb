//! Conditions in a normal form: conjunctions, and a `!` only on what has no opposite of its own.

use rustc_hash::FxHashMap;
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::{Def, ValueId, Values};

/// A condition that is taken to hold, with what it has been found to make of other values.
pub struct Premise(FxHashMap<ValueId, ValueId>);

impl Values {
    pub fn not(&mut self, condition: ValueId) -> ValueId {
        match *self.def(condition) {
            Def::Const(known) => self.constant((!known.is_true()).into()),
            Def::Unary(UnOp::Not, opposite) => opposite,
            Def::Compare(op, [a, b]) if let Some(op) = op.negated(self.ty(a)) => {
                self.compare(op, a, b)
            }
            _ => self.number(Def::Unary(UnOp::Not, condition), Scalar::Bool),
        }
    }

    pub fn and(&mut self, a: ValueId, b: ValueId) -> ValueId {
        match (a.min(b), a.max(b)) {
            (Values::TRUE, other) => other,
            (Values::FALSE, _) => Values::FALSE,
            _ if a == b => a,
            _ if self.not(a) == b => Values::FALSE,
            _ if let Some(both) = self.intersect_orders(a, b) => both,
            (a, b) => self.number(Def::Binary(BinOp::And, [a, b], false), Scalar::Bool),
        }
    }

    /// `x <= y && x != y` is `x < y`.
    fn intersect_orders(&mut self, a: ValueId, b: ValueId) -> Option<ValueId> {
        match (self.def(a), self.def(b)) {
            (&Def::Compare(CmpOp::Le, [x, y]), &Def::Compare(CmpOp::Ne, pair))
            | (&Def::Compare(CmpOp::Ne, pair), &Def::Compare(CmpOp::Le, [x, y]))
                if pair == [x.min(y), x.max(y)] =>
            {
                Some(self.compare(CmpOp::Lt, x, y))
            }
            _ => None,
        }
    }

    /// The two sides of an `||`.
    pub fn as_or(&mut self, value: ValueId) -> Option<[ValueId; 2]> {
        let &Def::Unary(UnOp::Not, neither) = self.def(value) else { return None };
        let &Def::Binary(BinOp::And, sides, _) = self.def(neither) else { return None };
        (self.ty(value) == Scalar::Bool).then(|| sides.map(|side| self.not(side)))
    }

    /// `a || b` is `!(!a && !b)`, so that there is only one connective to reason about.
    pub fn or(&mut self, a: ValueId, b: ValueId) -> ValueId {
        let [a, b] = [a, b].map(|side| self.not(side));
        let neither = self.and(a, b);
        self.not(neither)
    }

    pub fn compare(&mut self, op: CmpOp, a: ValueId, b: ValueId) -> ValueId {
        let is_reversed = match op {
            CmpOp::Gt | CmpOp::Ge => true,
            CmpOp::Eq | CmpOp::Ne => a > b,
            CmpOp::Lt | CmpOp::Le => false,
        };
        if is_reversed {
            return self.compare(op.swapped(), b, a);
        }
        match [a, b].map(|side| self.as_const(side)) {
            [Some(a), Some(b)] => self.constant(op.eval(a, b).into()),
            [None, Some(_)] if let Some(test) = self.compare_choice(op, a, b) => test,
            [Some(_), None] if let Some(test) = self.compare_choice(op.swapped(), b, a) => test,
            _ if a == b && (op == CmpOp::Lt || !self.ty(a).is_float()) => {
                self.constant(matches!(op, CmpOp::Eq | CmpOp::Le).into())
            }
            _ if let Some(test) = self.compare_with_arm(op, a, b) => test,
            _ if let Some(test) = self.compare_with_arm(op.swapped(), b, a) => test,
            _ if let Some(test) = self.compare_update(op, a, b) => test,
            _ if let Some(test) = self.compare_update(op.swapped(), b, a) => test,
            _ => self.number(Def::Compare(op, [a, b]), Scalar::Bool),
        }
    }

    /// `(if c { max(v, x) } else { v }) > v` is `c && x > v`.
    fn compare_update(&mut self, op: CmpOp, update: ValueId, old: ValueId) -> Option<ValueId> {
        let &Def::Select([test, then, otherwise]) = self.def(update) else { return None };
        let new = if then == old { otherwise } else { Some(then).filter(|_| otherwise == old)? };
        let (changed, same) = (self.compare_with_arm(op, new, old)?, self.compare(op, old, old));
        Some(if then == old {
            self.select(test, same, changed)
        } else {
            self.select(test, changed, same)
        })
    }

    /// `min(v, x) == x` is `x <= v`. This sees through a test of which way a choice went.
    fn compare_with_arm(&mut self, op: CmpOp, choice: ValueId, arm: ValueId) -> Option<ValueId> {
        (self.ty(arm) != Scalar::Bool && self.def(choice).operands().contains(&arm))
            .then_some(())?;
        let [test, then, otherwise] = self.as_select(choice)?;
        let &Def::Compare(CmpOp::Lt, [low, high]) = self.def(test) else { return None };
        let other = if then == arm { otherwise } else { then };
        // Whether the choice is the lesser of the two, and so at most `arm`.
        let is_least = match [then, otherwise] {
            arms if arms == [low, high] => true,
            arms if arms == [high, low] => false,
            _ => return None,
        };
        let op = if is_least { op } else { op.swapped() };
        if self.ty(arm).is_float() {
            // Only this holds for a NaN too.
            return (op == CmpOp::Lt && arm == otherwise).then_some(test);
        }
        let [near, far] = if is_least { [other, arm] } else { [arm, other] };
        Some(match op {
            CmpOp::Le => Values::TRUE,
            CmpOp::Gt => Values::FALSE,
            CmpOp::Lt | CmpOp::Ne => self.compare(CmpOp::Lt, near, far),
            CmpOp::Ge | CmpOp::Eq => self.compare(CmpOp::Ge, near, far),
        })
    }

    /// The condition and the arms of a `select`, or of the one that defines a `min` or a `max`.
    pub fn as_select(&mut self, value: ValueId) -> Option<[ValueId; 3]> {
        match *self.def(value) {
            Def::Select(parts) => Some(parts),
            Def::Binary(op @ (BinOp::Min | BinOp::Max), [a, b], _) => {
                let order = if op == BinOp::Min { CmpOp::Lt } else { CmpOp::Gt };
                Some([self.compare(order, b, a), b, a])
            }
            _ => None,
        }
    }

    /// `(if c { 1 } else { x }) == 0` is `!c && x == 0`. This sees through flags that are numbers.
    fn compare_choice(&mut self, op: CmpOp, choice: ValueId, known: ValueId) -> Option<ValueId> {
        let [condition, then, otherwise] = self.as_choice(choice)?;
        [then, otherwise].iter().any(|&arm| self.as_const(arm).is_some()).then(|| {
            let [then, otherwise] = [then, otherwise].map(|arm| self.compare(op, arm, known));
            self.select(condition, then, otherwise)
        })
    }

    /// The condition and the arms of a `select`, or of a `bool` that was made a number.
    pub fn as_choice(&mut self, value: ValueId) -> Option<[ValueId; 3]> {
        match *self.def(value) {
            Def::Select(parts) => Some(parts),
            Def::Cast(test, ty) if self.ty(test) == Scalar::Bool => {
                let number = |truth: bool| Value::from(truth).cast(ty);
                Some([test, self.constant(number(true)), self.constant(number(false))])
            }
            _ => None,
        }
    }

    pub fn select(&mut self, condition: ValueId, then: ValueId, otherwise: ValueId) -> ValueId {
        if let Some(known) = self.as_const(condition) {
            return if known.is_true() { then } else { otherwise };
        }
        let opposite = self.not(condition);
        let within = |arm, holds, fails| match arm {
            _ if arm == holds => Values::TRUE,
            _ if arm == fails => Values::FALSE,
            _ => arm,
        };
        let (then, otherwise) =
            (within(then, condition, opposite), within(otherwise, opposite, condition));
        match (then, otherwise) {
            _ if then == otherwise => then,
            (Values::TRUE, other) => self.or(condition, other),
            (Values::FALSE, other) => self.and(opposite, other),
            (other, Values::TRUE) => self.or(opposite, other),
            (other, Values::FALSE) => self.and(condition, other),
            // After `if x != last { last = x; }`, an integer is `x` whichever arm has run.
            _ if self.ty(then).is_integer()
                && *self.def(condition)
                    == Def::Compare(CmpOp::Eq, [then.min(otherwise), then.max(otherwise)]) =>
            {
                otherwise
            }
            _ if self.is_negative(condition) => self.select(opposite, otherwise, then),
            _ => self.number(Def::Select([condition, then, otherwise]), self.ty(then)),
        }
    }

    /// Of a condition and its opposite, this holds for exactly one.
    fn is_negative(&self, condition: ValueId) -> bool {
        match *self.def(condition) {
            Def::Unary(UnOp::Not, _) | Def::Compare(CmpOp::Ne, _) => true,
            Def::Compare(CmpOp::Le, [a, _]) => !self.ty(a).is_float(),
            _ => false,
        }
    }

    /// The conditions whose conjunction `condition` is, the earliest first.
    pub fn conjuncts(&self, condition: ValueId) -> Vec<ValueId> {
        let (mut pending, mut conjuncts) = (vec![condition], Vec::new());
        while let Some(next) = pending.pop() {
            match *self.def(next) {
                Def::Binary(BinOp::And, pair, _) => {
                    // The highest number is taken next, so a shared operand is opened only once.
                    pending.extend(pair);
                    pending.sort_unstable();
                    pending.dedup();
                }
                _ => conjuncts.extend((next != Values::TRUE).then_some(next)),
            }
        }
        conjuncts.reverse();
        conjuncts
    }

    /// Whether `condition` has every conjunct of `consequence`.
    pub fn implies(&self, condition: ValueId, consequence: ValueId) -> bool {
        let known = self.conjuncts(condition);
        self.conjuncts(consequence).iter().all(|it| known.contains(it))
    }

    pub fn premise(&mut self, condition: ValueId) -> Premise {
        let mut known = FxHashMap::default();
        for holds in self.conjuncts(condition) {
            known.extend([(holds, Values::TRUE), (self.not(holds), Values::FALSE)]);
        }
        Premise(known)
    }

    /// `value`, with the second of each pair in the place of the first.
    pub fn substituted(&mut self, value: ValueId, pairs: &[(ValueId, ValueId)]) -> ValueId {
        self.given(value, &mut Premise(pairs.iter().copied().collect()))
    }

    /// What `value` is where `premise` holds.
    pub fn given(&mut self, value: ValueId, premise: &mut Premise) -> ValueId {
        if let Some(&known) = premise.0.get(&value) {
            return known;
        }
        let simpler = self.given_in_operands(value, premise);
        let simpler = premise.0.get(&simpler).copied().unwrap_or(simpler);
        premise.0.insert(value, simpler);
        simpler
    }

    /// Like [`Values::given`], but even if `value` is itself a part of the premise it stays.
    pub fn given_in_operands(&mut self, value: ValueId, premise: &mut Premise) -> ValueId {
        let def = self.def(value);
        if premise.0.is_empty() || matches!(def, Def::Opaque(..) | Def::Final(..)) {
            return value;
        }
        let old = def.operands().to_vec();
        let new: Vec<ValueId> = old.iter().map(|&it| self.given(it, premise)).collect();
        if new == old { value } else { self.remake(value, &new) }
    }

    /// What is left to ask of `condition` where `known` holds. Unlike [`Values::given`], this does
    /// not look into comparisons, so it takes little time however large their operands are.
    pub(super) fn remainder(&mut self, condition: ValueId, known: ValueId) -> ValueId {
        let known = self.conjuncts(known);
        let mut rest = Values::TRUE;
        for conjunct in self.conjuncts(condition) {
            if known.binary_search(&conjunct).is_err() {
                rest = self.and(rest, conjunct);
            }
        }
        rest
    }
}
