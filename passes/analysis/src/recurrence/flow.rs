//! An abstract interpretation of an iteration, in which each value is known only by its [`Kind`].

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::{BinOp, Scalar, UnOp, Value};

use super::Kind;
use crate::values::{Def, Iteration, ValueId, Values};

const SAME: Kind = Kind::Fold { op: None, resets: false };

/// Where one header value flows.
pub(super) struct Flow {
    header: ValueId,
    ty: Scalar,
    kinds: FxHashMap<ValueId, Kind>,
    /// What is assumed of the headers, counters and results of inner loops, by their inputs.
    inner: FxHashMap<ValueId, Kind>,
    /// The float extrema that differ from `min` or `max` for a NaN or a zero.
    pub inexact: FxHashSet<ValueId>,
}

impl Flow {
    pub fn of(iteration: &mut Iteration, header: ValueId) -> Flow {
        let (kinds, inner, inexact) = Default::default();
        let mut flow = Flow { header, ty: iteration.values.ty(header), kinds, inner, inexact };
        loop {
            // In the order of their numbers, so that the recursion stays shallow.
            for value in iteration.values.ids() {
                flow.kind(iteration, value);
            }
            if !flow.widen_inner_loops(iteration) {
                return flow;
            }
            flow.kinds.clear();
        }
    }

    /// Joins what comes round the back edges of inner loops. Tells whether that was anything new.
    fn widen_inner_loops(&mut self, iteration: &Iteration) -> bool {
        let mut changed = false;
        for (&header, &[_, next]) in &iteration.inner_headers {
            let old = self.kinds[&header];
            let new = self.join(old, self.kinds[&next]);
            changed |= new != old;
            self.inner.insert(header, new);
        }
        changed
    }

    /// Whether `value` depends on the header value.
    pub fn reaches(&self, iteration: &Iteration, value: ValueId) -> bool {
        match self.kinds.get(&value) {
            Some(&kind) => kind != Kind::Free,
            None => {
                iteration.values.def(value).operands().iter().any(|&it| self.reaches(iteration, it))
            }
        }
    }

    pub fn kind(&mut self, iteration: &mut Iteration, value: ValueId) -> Kind {
        if let Some(&known) = self.kinds.get(&value) {
            return known;
        }
        let kind = self.find_kind(iteration, value);
        self.kinds.insert(value, kind);
        kind
    }

    fn find_kind(&mut self, iteration: &mut Iteration, value: ValueId) -> Kind {
        use Kind::{Free, Linear, Other};
        if value == self.header {
            return SAME;
        }
        if let Some(&[entry, _]) = iteration.inner_headers.get(&value) {
            let entry = self.kind(iteration, entry);
            return self.inner.get(&value).map_or(entry, |&assumed| self.join(entry, assumed));
        }
        let (def, ty) = (iteration.values.operation(value).clone(), iteration.values.ty(value));
        if iteration.control_of(value).iter().any(|&it| self.kind(iteration, it) != Free) {
            return Other;
        }
        let kinds: Vec<Kind> = def.operands().iter().map(|&it| self.kind(iteration, it)).collect();
        match (def, &kinds[..]) {
            _ if kinds.iter().all(|&kind| kind == Free) => Free,
            (Def::Final(..), &[inside]) => inside,
            (Def::Binary(op @ (BinOp::Min | BinOp::Max), ..), &[Free, x]) if ty.is_float() => {
                self.inexact.insert(value);
                self.applied(ty, op, x, true)
            }
            (Def::Binary(op, ..), &[x, Free]) => self.applied(ty, op, x, true),
            (Def::Binary(op, ..), &[Free, x]) => self.applied(ty, op, x, false),
            (Def::Binary(BinOp::Add | BinOp::Sub, ..), &[x, y])
                if self.is_linear(x) && self.is_linear(y) =>
            {
                Linear
            }
            (Def::Binary(op @ (BinOp::Min | BinOp::Max), ..), &[x, y]) => self.clamped(op, [x, y]),
            (Def::Fma(_), &[Free, Free, x]) => self.applied(ty, BinOp::Add, x, true),
            (Def::Unary(UnOp::Not, _), _) if let Some(pair) = iteration.values.as_or(value) => {
                match pair.map(|side| self.kind(iteration, side)) {
                    [x, Free] | [Free, x] => self.applied(ty, BinOp::Or, x, true),
                    _ => Other,
                }
            }
            (Def::Unary(UnOp::Not, _), &[x]) => self.applied(ty, BinOp::Xor, x, true),
            (Def::Unary(UnOp::Neg, _), &[x]) => self.applied(ty, BinOp::Sub, x, false),
            // The low bits of the operations that may follow do not depend on the high ones.
            (Def::Cast(from, _), &[x])
                if iteration.values.ty(from).is_integer()
                    && ty.is_integer()
                    && ty.bits() >= self.ty.bits() =>
            {
                x
            }
            (Def::Select(_), &[Free, then, otherwise]) => self.join(then, otherwise),
            (Def::Select(_), _) if let Some((old, op)) = self.as_extremum(iteration, value) => {
                let old = self.kind(iteration, old);
                self.applied(ty, op, old, true)
            }
            _ => Other,
        }
    }

    /// The `old` and the operation, if the `select` is a minimum or maximum of `old` and a free value.
    pub fn as_extremum(
        &mut self,
        iteration: &mut Iteration,
        value: ValueId,
    ) -> Option<(ValueId, BinOp)> {
        let &Def::Select([_, then, otherwise]) = iteration.values.operation(value) else {
            return None;
        };
        [otherwise, then].into_iter().find_map(|old| {
            let update = iteration.values.as_update(value, old);
            let extremum = iteration.values.as_extremum(update, old)?;
            let is_free = [extremum.candidate, extremum.guard]
                .into_iter()
                .all(|part| self.kind(iteration, part) == Kind::Free);
            is_free.then_some(())?;
            self.inexact.extend((!extremum.is_exact(self.ty)).then_some(value));
            Some((old, extremum.op))
        })
    }

    /// The kind of `x op e`, or of `e op x` unless `x` is `on_left`.
    fn applied(&self, ty: Scalar, op: BinOp, x: Kind, on_left: bool) -> Kind {
        use BinOp::*;
        let op = match op {
            Add | Mul | And | Or | Xor => op,
            Sub if on_left => Add,
            Sub if self.is_linear(x) => return Kind::Linear,
            Shl if on_left && self.is_linear(x) => return Kind::Linear,
            Min | Max if ty == self.ty => op,
            Min | Max => return self.clamped(op, [x]),
            _ => return Kind::Other,
        };
        match x {
            Kind::Fold { op: earlier, resets } if earlier.is_none_or(|earlier| earlier == op) => {
                Kind::Fold { op: Some(op), resets }
            }
            _ if matches!(op, Add | Mul) && self.is_linear(x) => Kind::Linear,
            _ if matches!(op, Min | Max) => self.clamped(op, [x]),
            _ if op == Add
                && let Some(clamp) = clamp_of(x) =>
            {
                self.clamped(clamp, [x])
            }
            _ => Kind::Other,
        }
    }

    /// The kind of a sum that is clamped by `op`, if each of the `parts` is a case of that.
    fn clamped<const N: usize>(&self, op: BinOp, parts: [Kind; N]) -> Kind {
        let is_case = |kind: Kind| match kind {
            Kind::Free | Kind::Fold { op: None | Some(BinOp::Add), .. } => true,
            _ => clamp_of(kind) == Some(op),
        };
        // Bytes leave no room for a number that stands for infinity.
        let has_room = self.ty.is_integer() && self.ty.bits() >= 16;
        if has_room && parts.into_iter().all(is_case) { Kind::Clamped(op) } else { Kind::Other }
    }

    fn join(&self, a: Kind, b: Kind) -> Kind {
        use Kind::*;
        match (a, b) {
            _ if a == b => a,
            (Free, Fold { op, .. }) | (Fold { op, .. }, Free) => Fold { op, resets: true },
            (Fold { op: x, resets: r }, Fold { op: y, resets: s })
                if x.is_none() || y.is_none() || x == y =>
            {
                Fold { op: x.or(y), resets: r || s }
            }
            _ if self.is_linear(a) && self.is_linear(b) => Linear,
            _ if let Some(op) = clamp_of(a).or(clamp_of(b)) => self.clamped(op, [a, b]),
            _ => Other,
        }
    }

    /// A reset is a factor of zero, except for floats: zero times a NaN would not clear it.
    fn is_linear(&self, kind: Kind) -> bool {
        match kind {
            Kind::Linear => true,
            Kind::Free => self.ty.is_integer(),
            Kind::Fold { op: None | Some(BinOp::Add | BinOp::Mul), resets } => {
                !resets || self.ty.is_integer()
            }
            _ => false,
        }
    }

    /// Like [`Flow::kind`], but a flag has only two values, and so is always some fold.
    pub fn kind_of_next(&mut self, iteration: &mut Iteration, next: ValueId) -> Kind {
        let kind = self.kind(iteration, next);
        let Some([if_set, if_clear]) = self.cofactors(iteration, next) else { return kind };
        let (op, resets) = match (if_set, if_clear) {
            _ if if_set == if_clear => return Kind::Free,
            (Values::TRUE, _) => (BinOp::Or, false),
            (_, Values::FALSE) => (BinOp::And, false),
            _ => (BinOp::Xor, iteration.values.not(if_set) != if_clear),
        };
        Kind::Fold { op: Some(op), resets }
    }

    /// What a flag of no simpler kind becomes if it was set, and if it was clear.
    fn cofactors(&mut self, iteration: &mut Iteration, next: ValueId) -> Option<[ValueId; 2]> {
        (self.ty == Scalar::Bool && self.kind(iteration, next) == Kind::Other).then_some(())?;
        let cofactors = [self.header, iteration.values.not(self.header)].map(|condition| {
            let mut premise = iteration.values.premise(condition);
            iteration.values.given(next, &mut premise)
        });
        cofactors.iter().all(|&it| self.kind(iteration, it) == Kind::Free).then_some(cofactors)
    }

    /// The condition that `value`, a fold, has not been reset.
    pub fn keeps(&mut self, iteration: &mut Iteration, value: ValueId) -> Option<ValueId> {
        self.survival(iteration, value, &mut FxHashMap::default())
    }

    fn survival(
        &mut self,
        iteration: &mut Iteration,
        value: ValueId,
        known: &mut Derived,
    ) -> Option<ValueId> {
        match self.kind(iteration, value) {
            Kind::Free => return Some(Values::FALSE),
            Kind::Fold { resets: false, .. } => return Some(Values::TRUE),
            Kind::Linear | Kind::Clamped(_) | Kind::Other => return None,
            _ if known.len() > MOST_DERIVED => return None,
            _ if let Some(&keeps) = known.get(&value) => return keeps,
            _ => _ = known.insert(value, None),
        }
        let def = iteration.values.operation(value).clone();
        let keeps = match def {
            Def::Select([test, then, otherwise]) if !self.reaches(iteration, test) => {
                let then = self.survival(iteration, then, known)?;
                let otherwise = self.survival(iteration, otherwise, known)?;
                iteration.values.select(test, then, otherwise)
            }
            Def::Final(..) | Def::Header(..) => return None,
            _ => {
                let operands = match iteration.values.as_or(value) {
                    Some(pair) => pair.to_vec(),
                    None if let Some((old, _)) = self.as_extremum(iteration, value) => vec![old],
                    None => def.operands().to_vec(),
                };
                let old = operands.into_iter().find(|&it| self.reaches(iteration, it))?;
                self.survival(iteration, old, known)?
            }
        };
        known.insert(value, Some(keeps));
        Some(keeps)
    }

    /// The derivative of `value` by the header value.
    pub fn factor(&mut self, iteration: &mut Iteration, value: ValueId) -> Option<ValueId> {
        self.derivative(iteration, value, &mut FxHashMap::default())
    }

    fn derivative(
        &mut self,
        iteration: &mut Iteration,
        value: ValueId,
        known: &mut Derived,
    ) -> Option<ValueId> {
        let ty = iteration.values.ty(value);
        match self.kind(iteration, value) {
            Kind::Free => return Some(iteration.values.constant(Value::zero(ty))),
            Kind::Fold { op: None | Some(BinOp::Add), resets: false } => {
                return Some(iteration.values.constant(BinOp::Mul.identity(ty)?));
            }
            _ if known.len() > MOST_DERIVED => return None,
            _ if let Some(&derivative) = known.get(&value) => return derivative,
            _ => _ = known.insert(value, None),
        }
        let def = iteration.values.operation(value).clone();
        let depends: Vec<bool> =
            def.operands().iter().map(|&it| self.reaches(iteration, it)).collect();
        let mut of = |operand| self.derivative(iteration, operand, known);
        let def = match (def, &depends[..]) {
            (Def::Select([test, a, b]), _) => Def::Select([test, of(a)?, of(b)?]),
            (Def::Binary(BinOp::Add | BinOp::Sub, [a, _], _), [true, false])
            | (Def::Binary(BinOp::Add, [_, a], _), [false, true]) => Def::Cast(of(a)?, ty),
            (Def::Binary(op @ (BinOp::Add | BinOp::Sub), [a, b], _), _) => {
                Def::Binary(op, [of(a)?, of(b)?], false)
            }
            (Def::Binary(op, [a, b], _), [true, false]) => Def::Binary(op, [of(a)?, b], false),
            (Def::Binary(op, [a, b], _), _) => Def::Binary(op, [a, of(b)?], false),
            (Def::Unary(op, a), _) => Def::Unary(op, of(a)?),
            (Def::Cast(a, _), _) => Def::Cast(of(a)?, ty),
            _ => return None,
        };
        let derivative = iteration.values.make(def, ty);
        known.insert(value, Some(derivative));
        Some(derivative)
    }
}

/// The minimum or the maximum that a kind takes.
fn clamp_of(kind: Kind) -> Option<BinOp> {
    match kind {
        Kind::Fold { op: Some(op @ (BinOp::Min | BinOp::Max)), .. } | Kind::Clamped(op) => Some(op),
        _ => None,
    }
}

/// What has been derived from each value so far.
type Derived = FxHashMap<ValueId, Option<ValueId>>;

/// This bounds the depth of the recursion.
pub(super) const MOST_DERIVED: usize = 512;
