//! Uniform conditions, as branches.

use stripmine_ir::loops::{Expr, ExprKind, Place, Relation, VarId};
use stripmine_ir::vector::{BlockId, Edge, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::{Lowerer, Shape};

impl Lowerer<'_> {
    /// Goes on if `condition` holds, and otherwise to `otherwise`.
    pub(super) fn continue_if(&mut self, condition: &Expr, otherwise: BlockId) {
        let then = self.b.new_block(&[]);
        self.branch_on(condition, then, otherwise);
        self.b.start(then);
    }

    /// Ends the current block.
    pub(super) fn branch_on(&mut self, condition: &Expr, then: BlockId, otherwise: BlockId) {
        if let Some((first, second)) = condition.as_and() {
            self.continue_if(first, otherwise);
            return self.branch_on(second, then, otherwise);
        }
        if let Some((first, second)) = condition.as_or() {
            let is_rare = matches!(first.kind, ExprKind::Relation(Relation::Disjoint, _));
            let rest = if is_rare { self.b.new_cold_block(&[]) } else { self.b.new_block(&[]) };
            self.branch_on(first, then, rest);
            self.b.start(rest);
            return self.branch_on(second, then, otherwise);
        }
        match &condition.kind {
            ExprKind::Unary(UnOp::Not, opposite) => self.branch_on(opposite, otherwise, then),
            ExprKind::Relation(relation, places) => {
                self.branch_on_relation(*relation, places, then, otherwise)
            }
            ExprKind::Exact(condition) => {
                let outer = self.on_wrap;
                // A wrap leaves at once, but the faults that come after it count too.
                if outer.is_none() && condition.can_fail() {
                    self.uniform(condition);
                }
                self.on_wrap = outer.or(Some(otherwise));
                self.branch_if_small(condition, then, otherwise);
                self.branch_on(condition, then, otherwise);
                self.on_wrap = outer;
            }
            _ => {
                let holds = self.uniform(condition);
                self.branch_unless_known(holds, then, otherwise);
            }
        }
    }

    /// Testing a product for overflow takes several instructions. If its factors fit 32 bits, as they nearly
    /// always do, it needs none. This branches on `condition` then, and goes on only for larger ones.
    fn branch_if_small(&mut self, condition: &Expr, then: BlockId, otherwise: BlockId) {
        let mut factors = Vec::new();
        condition.walk(&mut |part| {
            if let ExprKind::Binary(BinOp::Mul, a, b) = &part.kind
                && self.is_exact(part)
            {
                let is_scaled = a.as_const().is_some() || b.as_const().is_some();
                let room = if is_scaled { 1 << 56 } else { 1 << 32 };
                let is_large = |var: &VarId| {
                    self.vars[var].as_uniform().is_some_and(|it| self.range(it).1 >= room)
                };
                part.walk(&mut |it| {
                    factors.extend(it.as_var().filter(|_| it.ty == Scalar::I64).filter(is_large))
                });
            }
        });
        let is_hot = self.b.current().is_some_and(|block| !self.b.function().blocks[block].cold);
        if factors.is_empty() || !is_hot || condition.can_fail() {
            return;
        }
        let (before, large) = (self.shapes(&factors), self.b.new_cold_block(&[]));
        for (&var, shape) in factors.iter().zip(&before) {
            let value = self.value(shape);
            let small = self.b.cast(value, Scalar::I32);
            let small = self.b.cast(small, Scalar::I64);
            let differs = self.b.compare(CmpOp::Ne, small, value);
            if !self.known.is_false(&self.b, differs) {
                self.b.exit_if(differs, large);
                self.known.set_false(&self.b, differs);
            }
            self.vars.insert(var, Shape::Uniform(small));
        }
        self.branch_on(condition, then, otherwise);
        self.set_shapes(&factors, &before);
        self.b.start(large);
    }

    /// Arrays often share an extent, so the entry checks ask the same question many times.
    fn branch_unless_known(&mut self, holds: Val, then: BlockId, otherwise: BlockId) {
        let fails = self.not(holds);
        if !self.known.is_false(&self.b, fails) {
            self.b.exit_if(fails, otherwise);
            self.known.set_false(&self.b, fails);
        }
        self.b.jump(then);
    }

    /// A condition that is best lowered as branches, as a `bool`.
    pub(super) fn truth_value(&mut self, condition: &Expr) -> Val {
        let arms = [(); 2].map(|()| self.b.new_block(&[]));
        let join = self.b.new_block(&[Type::BOOL]);
        self.branch_on(condition, arms[0], arms[1]);
        for (arm, truth) in arms.into_iter().zip([true, false]) {
            self.b.start(arm);
            let truth = self.b.constant(truth, 1);
            self.b.jump(Edge::new(join, [truth]));
        }
        self.b.start(join);
        self.b.params(join)[0]
    }

    fn branch_on_relation(
        &mut self,
        relation: Relation,
        places: &[Place; 2],
        then: BlockId,
        otherwise: BlockId,
    ) {
        if relation == Relation::Identical {
            let [a, b] = places.each_ref().map(|place| self.start_of(place));
            let identical = self.b.compare(CmpOp::Eq, a, b);
            return self.b.branch(identical, then, otherwise);
        }
        let [[a, a_bytes], [b, b_bytes]] = places.each_ref().map(|place| self.footprint(place));
        // Neither starts inside the other. As unsigned, the distance to an earlier start is huge.
        let starts_inside = self.b.new_cold_block(&[]);
        for (from, to, bytes) in [(a, b, a_bytes), (b, a, b_bytes)] {
            let distance = self.b.binary(BinOp::Sub, to, from);
            let [distance, bytes] = [distance, bytes].map(|value| self.b.cast(value, Scalar::U64));
            let inside = self.b.compare(CmpOp::Lt, distance, bytes);
            self.b.exit_if(inside, starts_inside);
        }
        self.b.jump(then);
        self.b.start(starts_inside);
        let smaller = self.b.binary(BinOp::Min, a_bytes, b_bytes);
        let one_is_empty = self.b.compare_with(CmpOp::Eq, smaller, 0);
        self.b.branch(one_is_empty, then, otherwise);
    }
}
