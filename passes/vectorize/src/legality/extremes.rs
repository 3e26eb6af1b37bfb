//! Spells a running minimum or maximum as `min(v, e)` or `max(v, e)`, which a scan can compute.
//!
//! For floats, `min(e, v)` and `if v <= e { v } else { e }` differ from that where a NaN or zeros of
//! both signs take part. The lanes then compute both, and leave it to scalar code if they disagree.

use stripmine_analysis::recurrence::{self, Form};
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::{Block, Expr, ExprKind, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::Legality;
use super::syntax::{assign, named, to_bits};

/// A value that is the lesser or the greater of a variable and `other`.
struct Choice {
    op: BinOp,
    other: Expr,
    /// Whether it has the bits of `op(variable, other)` in every case.
    is_exact: bool,
}

impl Choice {
    fn of(value: &Expr, own: &Expr) -> Option<Choice> {
        let is_integer = value.ty.is_integer();
        match &value.kind {
            ExprKind::Binary(op @ (BinOp::Min | BinOp::Max), a, b)
                if **b == *own && !is_integer =>
            {
                Some(Choice { op: *op, other: (**a).clone(), is_exact: false })
            }
            ExprKind::Select(parts) if is_integer || value.ty.is_float() => {
                Choice::between(&parts[0], &parts[1], &parts[2], own)
            }
            _ => None,
        }
    }

    fn between(test: &Expr, then: &Expr, otherwise: &Expr, own: &Expr) -> Option<Choice> {
        let order = match &test.kind {
            ExprKind::Unary(UnOp::Not, test) => return Choice::between(test, otherwise, then, own),
            ExprKind::Compare(order, a, b) if (&**a, &**b) == (then, otherwise) => *order,
            ExprKind::Compare(order, a, b) if (&**b, &**a) == (then, otherwise) => order.swapped(),
            _ => return None,
        };
        let op = match order {
            CmpOp::Lt | CmpOp::Le => BinOp::Min,
            CmpOp::Gt | CmpOp::Ge => BinOp::Max,
            CmpOp::Eq | CmpOp::Ne => return None,
        };
        let other = if otherwise == own { then } else { (then == own).then_some(otherwise)? };
        let is_strict = matches!(order, CmpOp::Lt | CmpOp::Gt);
        let is_exact = own.ty.is_integer() || (is_strict && otherwise == own);
        Some(Choice { op, other: other.clone(), is_exact })
    }
}

/// In `max(max(a, own), b)`, the operation that takes `own`.
fn first_operation<'a>(value: &'a mut Expr, own: &Expr) -> &'a mut Expr {
    let is_outer =
        matches!(&value.kind, ExprKind::Binary(BinOp::Min | BinOp::Max, _, b) if **b != *own);
    if !is_outer {
        return value;
    }
    let ExprKind::Binary(_, inner, _) = &mut value.kind else { unreachable!("it was matched") };
    first_operation(inner, own)
}

fn first_assignment(arm: &[Stmt]) -> Option<(VarId, &Expr)> {
    if let StmtKind::Assign(var, value) = &arm.first()?.kind { Some((*var, value)) } else { None }
}

impl Legality<'_> {
    /// Respells the choices that involve `var`, if that alone gives it a form that can be carried.
    pub fn respell_extremes(&mut self, var: VarId) {
        let (own, mut stmts) = (self.kernel.read(var), self.body.stmts.clone());
        let (mut found, mut is_exact) = (false, true);
        rewrite(&mut stmts, &mut |mut stmt, block| {
            let mut after = None;
            if let Some(choosing) = self.hoist_choice(&mut stmt, &own, block) {
                after = Some(std::mem::replace(&mut stmt, choosing));
            }
            if let StmtKind::Let(_, value) | StmtKind::Assign(_, value) = &mut stmt.kind
                && let value = first_operation(value, &own)
                && let Some(choice) = Choice::of(value, &own)
            {
                let usual = Expr::binary(choice.op, own.clone(), choice.other);
                let written = std::mem::replace(value, usual.clone());
                block.extend((!choice.is_exact).then(|| self.exit_if_different(written, usual)));
                (found, is_exact) = (true, is_exact && choice.is_exact);
            }
            block.push(stmt);
            block.extend(after);
        });
        let is_carried = |stmts: &[Stmt]| {
            recurrence::analyze(self.kernel, stmts, var, &self.live_out, false).form != Form::Other
        };
        let can_leave = is_exact || !self.has_inner_loops;
        if found && can_leave && !is_carried(&self.body.stmts) && is_carried(&stmts) {
            self.body.stmts = stmts;
            self.body.resumes |= !is_exact;
        }
    }

    /// Takes `t = if c { a } else { b }` out of `if c { t = a; … } else { t = b; … }`.
    fn hoist_choice(&mut self, stmt: &mut Stmt, own: &Expr, before: &mut Block) -> Option<Stmt> {
        let StmtKind::If { condition, then, otherwise } = &mut stmt.kind else { return None };
        let (target, taken) = first_assignment(then)?;
        let other = first_assignment(otherwise).filter(|(var, _)| *var == target);
        let kept = other.map_or(self.kernel.read(target), |(_, value)| value.clone());
        let value = Expr::select(condition.clone(), taken.clone(), kept);
        Choice::of(&value, own)?;
        otherwise.drain(..usize::from(other.is_some()));
        then.remove(0);
        *condition = named(self.kernel, before, condition.clone());
        Some(assign(target, value))
    }

    fn exit_if_different(&self, a: Expr, b: Expr) -> Stmt {
        self.exit_if(Expr::compare(CmpOp::Ne, to_bits(a), to_bits(b)))
    }
}
