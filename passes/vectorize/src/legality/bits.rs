//! Recognises a word that gets one bit from each iteration, so that a mask can be copied into it.

use stripmine_analysis::{Affine, Interval};
use stripmine_ir::loops::build::not;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::walk::uncast;
use stripmine_ir::loops::{Block, Expr, ExprKind, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};

use super::Legality;
use super::syntax::{assign, count_reads, temporary, when};
use crate::plan::{Bits, Carried};

/// If `test` holds, the bit at `position` is set, or else it is cleared.
struct Change {
    sets: bool,
    test: Expr,
    position: Affine,
}

/// `expr` without the conversions that keep the bits of a `word`.
fn low_bits(expr: &Expr, word: Scalar) -> &Expr {
    let keeps = |ty: Scalar| ty.is_integer() && ty.bits() >= word.bits();
    match &expr.kind {
        ExprKind::Cast(inner) if keeps(inner.ty) && keeps(expr.ty) => low_bits(inner, word),
        _ => expr,
    }
}

impl Legality<'_> {
    /// Knows `word |= (test as T) << i`, `word |= 1 << i`, `word &= !(1 << i)` and `word |= 0x80 >> i`.
    pub fn find_bits(&mut self, word: VarId) -> Option<()> {
        let ty = self.kernel.vars[word].ty;
        (ty.is_integer() && !self.has_inner_loops).then_some(())?;
        let [set, cleared] = ["set", "cleared"].map(|it| temporary(self.kernel, it, Scalar::Bool));
        let (mut stmts, mut positions, mut clears) = (self.body.stmts.clone(), Vec::new(), false);
        let mut is_understood = true;
        rewrite(&mut stmts, &mut |stmt, block| match &stmt.kind {
            StmtKind::Assign(var, value) if *var == word => {
                let changes = self.changes(word, value);
                is_understood &= changes.is_some();
                for Change { sets, test, position } in changes.into_iter().flatten() {
                    let mut flags: Block = vec![assign(set, Expr::constant(sets))];
                    flags.extend((!sets).then(|| assign(cleared, Expr::constant(true))));
                    block.push(when(test, flags));
                    positions.push(position);
                    clears |= !sets;
                }
            }
            _ => block.push(stmt),
        });
        let position = positions.first().filter(|first| positions.iter().all(|it| it == *first))?;
        (is_understood && count_reads(&stmts, word) == 0).then_some(())?;
        let (slope, rest) = position.split(self.source.var)?;
        let slope =
            slope.checked_mul(self.source.step.as_int()?).filter(|it| matches!(it, 1 | -1))?;
        let rest = rest.to_expr();
        (self.is_invariant(&rest) && !rest.reads_memory() && !rest.can_fail()).then_some(())?;
        self.body.stmts = stmts;
        self.live_out.remove(&word);
        self.limit_lanes(ty.bits());
        self.body.carried.push(Carried::Bits(Bits {
            var: word,
            set,
            cleared: clears.then_some(cleared),
            position: position.to_expr().cast(ty),
            falls: slope < 0,
        }));
        Some(())
    }

    /// What `value` does to `word`, in order.
    fn changes(&self, word: VarId, value: &Expr) -> Option<Vec<Change>> {
        let ty = self.kernel.vars[word].ty;
        let (op, a, b) = match &low_bits(value, ty).kind {
            ExprKind::Var(var) if *var == word => return Some(Vec::new()),
            ExprKind::Binary(op @ (BinOp::Or | BinOp::And), a, b) => (*op, a, b),
            ExprKind::Select(parts) => {
                let mut changes = Vec::new();
                for (arm, test) in
                    [(&parts[1], parts[0].clone()), (&parts[2], not(parts[0].clone()))]
                {
                    let under = |it: Change| Change { test: test.clone().and(it.test), ..it };
                    changes.extend(self.changes(word, arm)?.into_iter().map(under));
                }
                return Some(changes).filter(|it| !it.is_empty() || !parts[0].can_fail());
            }
            _ => return None,
        };
        let (earlier, mask) = if a.reads_var(word) { (a, b) } else { (b, a) };
        let bit = match &low_bits(mask, ty).kind {
            _ if op == BinOp::Or => mask,
            ExprKind::Unary(UnOp::Not, bit) => bit,
            _ => return None,
        };
        let (test, position) = self.as_bit(bit, ty)?;
        let mut changes = self.changes(word, earlier)?;
        changes.push(Change { sets: op == BinOp::Or, test, position });
        Some(changes)
    }

    /// When `bit` is not zero, and where its one then is, modulo the width of the `word`.
    fn as_bit(&self, bit: &Expr, word: Scalar) -> Option<(Expr, Affine)> {
        let bit = low_bits(bit, word);
        let (op, one, count) = match &bit.kind {
            ExprKind::Select(parts) if parts[2].as_int() == Some(0) => {
                let (test, position) = self.as_bit(&parts[1], word)?;
                return Some((parts[0].clone().and(test), position));
            }
            ExprKind::Binary(op, one, count) if !count.can_fail() => (*op, one, count),
            _ => return None,
        };
        let top = i64::from(word.bits() - 1);
        let is_within = self.facts.range(count).is_within(Interval::new(0, top));
        (is_within || bit.ty == word).then_some(())?;
        let count = self.facts.affine(uncast(count));
        match (op, &one.kind) {
            (BinOp::Shl, ExprKind::Cast(test)) if test.ty == Scalar::Bool => {
                Some(((**test).clone(), count))
            }
            (BinOp::Shl, _) if self.facts.range(one).is_within(Interval::new(0, 1)) => {
                let zero = Expr::constant(Value::zero(one.ty));
                Some((Expr::compare(CmpOp::Ne, (**one).clone(), zero), count))
            }
            (BinOp::Shr, ExprKind::Const(one)) if one.as_i128() == 1 << top => {
                Some((Expr::constant(true), Affine::constant(top).checked_add_scaled(&count, -1)?))
            }
            _ => None,
        }
    }
}
