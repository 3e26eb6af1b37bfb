//! The terms `a` and `e` of a clamped sum `min(v + a, e)`, or of the same with `max`.
//!
//! Addition distributes over a minimum, so any mix of the two has that form:
//!
//! ```text
//! min(min(up, v) + 1, diagonal)      is      min(v + 1, min(up + 1, diagonal))
//! ```
//!
//! That is true only where nothing wraps, and where a large number can stand for a missing term. So
//! whoever uses the terms must compare their result with the real one.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::VarId;
use stripmine_ir::{BinOp, Scalar, Value};

use super::Kind;
use super::flow::{Flow, MOST_DERIVED};
use crate::values::{Def, Iteration, ValueId};

/// `[a, e]`, each of which may be missing.
type Terms = [Option<ValueId>; 2];

/// What stands for a missing term of a signed type. The sum of two does not wrap.
pub fn infinity(op: BinOp, ty: Scalar) -> Value {
    let half = ty.range().1 / 2;
    Value::integer(ty, if op == BinOp::Min { half } else { -half })
}

struct Splitter<'a, 's> {
    iteration: &'a mut Iteration<'s>,
    flow: Flow,
    header: ValueId,
    op: BinOp,
    ty: Scalar,
    known: FxHashMap<ValueId, Option<Terms>>,
}

impl Iteration<'_> {
    /// `a` and `e` of a [`Kind::Clamped`], as signed integers that are as wide as `var`.
    pub fn clamp_terms(&mut self, var: VarId, op: BinOp) -> Option<[ValueId; 2]> {
        let (header, next) = (self.header(var), self.next[&var]);
        let (flow, ty) = (Flow::of(self, header), self.values.ty(header).signed());
        let known = FxHashMap::default();
        let mut splitter = Splitter { iteration: self, flow, header, op, ty, known };
        let [offset, bound] = splitter.terms(next)?;
        Some([offset?, bound?])
    }
}

impl Splitter<'_, '_> {
    fn terms(&mut self, value: ValueId) -> Option<Terms> {
        if value == self.header {
            return Some([Some(self.iteration.values.constant(Value::zero(self.ty))), None]);
        } else if self.is_free(value) {
            return Some([None, Some(self.make(Def::Cast(value, self.ty)))]);
        } else if let Some(&terms) = self.known.get(&value) {
            return terms;
        }
        (self.known.len() <= MOST_DERIVED).then_some(())?;
        self.known.insert(value, None);
        let terms = self.split(value);
        self.known.insert(value, terms);
        terms
    }

    fn split(&mut self, value: ValueId) -> Option<Terms> {
        match self.iteration.values.operation(value).clone() {
            Def::Cast(operand, _) => self.terms(operand),
            Def::Binary(op @ (BinOp::Add | BinOp::Sub), [a, b], _) => {
                let [old, step] = if self.is_free(b) { [a, b] } else { [b, a] };
                let (terms, step) = (self.terms(old)?, self.terms(step)?[1]?);
                Some(terms.map(|term| Some(self.make(Def::Binary(op, [term?, step], false)))))
            }
            Def::Binary(_, [a, b], _) => self.extremum(a, b),
            Def::Select([test, then, otherwise]) if self.is_free(test) => {
                let (then, otherwise) = (self.terms(then)?, self.terms(otherwise)?);
                Some(self.select(test, then, otherwise))
            }
            Def::Select(_) => {
                let (old, _) = self.flow.as_extremum(self.iteration, value)?;
                let update = self.iteration.values.as_update(value, old);
                let found = self.iteration.values.as_extremum(update, old)?;
                let (clamped, kept) = (self.extremum(old, found.candidate)?, self.terms(old)?);
                Some(self.select(found.guard, clamped, kept))
            }
            _ => None,
        }
    }

    fn extremum(&mut self, a: ValueId, b: ValueId) -> Option<Terms> {
        let (a, b) = (self.terms(a)?, self.terms(b)?);
        Some([0, 1].map(|at| match (a[at], b[at]) {
            (Some(a), Some(b)) => Some(self.make(Def::Binary(self.op, [a, b], false))),
            (a, b) => a.or(b),
        }))
    }

    fn select(&mut self, test: ValueId, then: Terms, otherwise: Terms) -> Terms {
        let values = &mut self.iteration.values;
        let missing = values.constant(infinity(self.op, self.ty));
        [0, 1].map(|at| {
            then[at].or(otherwise[at])?;
            Some(values.select(test, then[at].unwrap_or(missing), otherwise[at].unwrap_or(missing)))
        })
    }

    fn is_free(&mut self, value: ValueId) -> bool {
        self.flow.kind(self.iteration, value) == Kind::Free
    }

    fn make(&mut self, def: Def) -> ValueId {
        self.iteration.values.make(def, self.ty)
    }
}
