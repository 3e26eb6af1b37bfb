//! Makes a subscript that is computed in 32 bits affine, where only the loop's own entry can tell
//! that it does not wrap. In `a[(base + j as u32) as i64]`, the `base` may have just been loaded.

use stripmine_analysis::{Affine, Interval, Term, magnitude};
use stripmine_ir::loops::{Expr, ExprKind, StmtKind, walk_exprs_mut, walk_stmts_mut};
use stripmine_ir::{CmpOp, Scalar};

use super::Legality;

/// A subscript that moves further in one iteration is as good as random.
const LONGEST_STRIDE: u64 = 1 << 10;
const MOST_TESTS: usize = 16;

impl Legality<'_> {
    pub fn widen_subscripts(&mut self) {
        let mut stmts = std::mem::take(&mut self.body.stmts);
        walk_exprs_mut(&mut stmts, &mut |expr| {
            if let ExprKind::Load(place) = &mut expr.kind {
                place.indices_mut().for_each(|index| self.widen(index));
            }
        });
        walk_stmts_mut(&mut stmts, &mut |stmt| {
            if let StmtKind::Store(place, _) = &mut stmt.kind {
                place.indices_mut().for_each(|index| self.widen(index));
            }
        });
        self.body.stmts = stmts;
    }

    fn widen(&mut self, index: &mut Expr) {
        match &index.kind {
            ExprKind::Cast(narrow) if narrow.ty.is_integer() && narrow.ty.bits() == 32 => {
                if let Some(wide) = self.without_wrapping(narrow) {
                    *index = wide.to_expr().at(index.span);
                }
            }
            ExprKind::Binary(..) => index.for_each_operand_mut(|operand| self.widen(operand)),
            _ => {}
        }
    }

    /// The form that `narrow` equals if the entry tests, to which this adds, hold.
    fn without_wrapping(&mut self, narrow: &Expr) -> Option<Affine> {
        let mut form = self.facts.modular(narrow);
        form.constant = (form.constant as i32).into();
        let (slope, rest) = form.split(self.source.var)?;
        let is_modest = |(term, factor): (&Term, i64)| {
            factor.unsigned_abs() <= LONGEST_STRIDE
                && self.facts.term_range(term).is_within(Interval::new(i32::MIN, u32::MAX))
        };
        let ends = self.facts.loop_bounds(self.source);
        let applies = (1..=LONGEST_STRIDE).contains(&slope.unsigned_abs())
            && self.effects.is_invariant_form(&rest)
            && !narrow.can_fail()
            && !narrow.reads_memory()
            && rest.terms().all(is_modest)
            && ends.iter().all(|end| self.facts.is_stable_form(end) && !end.to_expr().can_fail())
            && self.body.entry_tests.len() < MOST_TESTS;
        applies.then_some(())?;
        let ends = ends.map(|end| rest.clone().checked_add_scaled(&end, slope));
        let [Some(first), Some(last)] = ends else { return None };
        [&first, &last].iter().all(|end| magnitude::cannot_wrap(&self.facts, end)).then_some(())?;
        for end in [first, last].map(|end| end.to_expr()) {
            let fits = Expr::compare(CmpOp::Eq, end.clone().cast(narrow.ty).cast(Scalar::I64), end);
            if !self.body.entry_tests.contains(&fits) {
                self.body.entry_tests.push(fits);
            }
        }
        Some(form)
    }
}
