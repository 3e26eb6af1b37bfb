//! Conditional updates, and those among them that keep a minimum or a maximum.

use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::values::{Def, ValueId, Values};

/// `if condition { new } else { old }`
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Update {
    pub condition: ValueId,
    pub new: ValueId,
}

/// `if guard && candidate < old { candidate } else { old }`, or the same with another order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Extremum {
    /// `Min` or `Max`.
    pub op: BinOp,
    pub candidate: ValueId,
    pub guard: ValueId,
    /// Whether the candidate also wins a tie.
    pub wins_ties: bool,
    /// Whether it also wins where either side is a NaN.
    pub wins_unordered: bool,
}

impl Extremum {
    /// Whether a winner of type `ty` has the bits of `op(old, candidate)` in every case.
    pub fn is_exact(&self, ty: Scalar) -> bool {
        !ty.is_float() || !(self.wins_ties || self.wins_unordered)
    }
}

impl Values {
    /// `value` as an update of `old`. Any value is one that always happens.
    pub fn as_update(&mut self, value: ValueId, old: ValueId) -> Update {
        let (condition, arm) = match self.as_select(value) {
            Some([test, then, otherwise]) if otherwise == old => (test, then),
            Some([test, then, otherwise]) if then == old => (self.not(test), otherwise),
            _ => return Update { condition: Values::TRUE, new: value },
        };
        let inner = self.as_update(arm, old);
        Update { condition: self.and(condition, inner.condition), new: inner.new }
    }

    /// The extremum that `update` keeps in `old`, if it compares the two.
    pub fn as_extremum(&mut self, update: Update, old: ValueId) -> Option<Extremum> {
        let tests = self.conjuncts(update.condition);
        let (at, extremum) = tests
            .iter()
            .enumerate()
            .find_map(|(at, &test)| Some((at, self.as_order(test, update.new, old)?)))?;
        let others = tests.iter().enumerate().filter(|other| other.0 != at);
        let guard = others.fold(Values::TRUE, |guard, (_, &test)| self.and(guard, test));
        Some(Extremum { guard, ..extremum })
    }

    fn as_order(&self, test: ValueId, candidate: ValueId, old: ValueId) -> Option<Extremum> {
        // Only a comparison of floats has no opposite of its own.
        let (test, is_negated) = match *self.def(test) {
            Def::Unary(UnOp::Not, opposite) => (opposite, true),
            _ => (test, false),
        };
        let &Def::Compare(order @ (CmpOp::Lt | CmpOp::Le), [low, high]) = self.def(test) else {
            return None;
        };
        let sides = [low, high].map(|side| self.before_widening(side));
        let [candidate_low, old_low] = [[candidate, old], [old, candidate]]
            .map(|pair| pair.map(|side| self.before_widening(side)) == sides);
        (candidate_low != old_low && self.ty(old) != Scalar::Bool).then(|| Extremum {
            op: if candidate_low != is_negated { BinOp::Min } else { BinOp::Max },
            candidate,
            guard: Values::TRUE,
            wins_ties: (order == CmpOp::Le) != is_negated,
            wins_unordered: is_negated,
        })
    }
}
