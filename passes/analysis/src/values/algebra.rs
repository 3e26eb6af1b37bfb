//! The rules for integers, each under the identity that it uses.
//!
//! They find the `select` in branch-free code such as `w * new + (1 - w) * old`.

use stripmine_ir::{BinOp, Scalar};

use super::{Def, ValueId, Values};

impl Values {
    pub(super) fn integer_rules(
        &mut self,
        op: BinOp,
        [a, b]: [ValueId; 2],
        ty: Scalar,
    ) -> Option<ValueId> {
        use BinOp::{Add, And, Mul, Or, Sub, Xor};
        let is_zero = |this: &Values, value| this.as_const(value).is_some_and(|it| it.bits() == 0);
        let orders = &[[a, b], [b, a]][..if op.is_commutative(ty) { 2 } else { 1 }];
        for &[x, y] in orders {
            match (op, self.def(x)) {
                // x * 0 = x & 0 = 0
                (Mul | And, _) if is_zero(self, y) => return Some(y),
                // (p - y) + y = p
                (Add, &Def::Binary(Sub, [p, q], _)) if q == y => return Some(p),
                // (p + y) - y = (p ^ y) ^ y = p
                (Sub, &Def::Binary(Add, [p, q], _)) | (Xor, &Def::Binary(Xor, [p, q], _))
                    if p == y || q == y =>
                {
                    return Some(if p == y { q } else { p });
                }
                _ => {}
            }
        }
        // a - (a - q) = q
        if let (Sub, &Def::Binary(Sub, [p, q], _)) = (op, self.def(b))
            && p == a
        {
            return Some(q);
        }
        matches!(op, Add | Sub | Mul | And | Or | Xor).then_some(())?;

        // (if c { p } else { q }) op y = if c { p op y } else { q op y }, where an arm then folds.
        let (test, arms) = [[a, b], [b, a]].into_iter().find_map(|[x, y]| {
            let [test, then, otherwise] = match *self.def(x) {
                _ if matches!(op, Mul | And) || self.as_const(y).is_some() => {
                    self.as_constant_choice(x)?
                }
                Def::Select(parts)
                    if !self.is_invariant(x) && parts[1..].iter().any(|&it| is_zero(self, it)) =>
                {
                    parts
                }
                _ => return None,
            };
            let others = match *self.def(y) {
                Def::Select([same, then, otherwise]) if same == test => [then, otherwise],
                _ => [y, y],
            };
            let pairs = [[then, others[0]], [otherwise, others[1]]];
            Some((test, pairs.map(|[own, other]| if x == a { [own, other] } else { [other, own] })))
        })?;
        let [then, otherwise] = arms.map(|pair| self.make(Def::Binary(op, pair, false), ty));
        Some(self.select(test, then, otherwise))
    }

    /// A choice between two integer constants that varies, such as a `bool` made a number.
    pub(super) fn as_constant_choice(&mut self, value: ValueId) -> Option<[ValueId; 3]> {
        (self.ty(value).is_integer() && !self.is_invariant(value)).then_some(())?;
        self.as_choice(value)
            .filter(|parts| parts[1..].iter().all(|&arm| self.as_const(arm).is_some()))
    }
}
