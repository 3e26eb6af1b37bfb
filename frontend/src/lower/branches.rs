//! Lowers what is evaluated only sometimes: `if` in both its forms, `&&` and `||`.

use stripmine_ir::loops::{Block, Expr, MAX_EXPR_DEPTH, Stmt, StmtKind};
use stripmine_ir::{Span, UnOp};

use super::exprs::depth;
use super::{Lowering, Result};
use crate::syntax::ast::{self, ExprId};

/// A chain of `else if`s that would nest deeper than this becomes a flat block with exits.
const MAX_CHAIN_DEPTH: usize = 48;

/// One `if` or `else if`.
struct Arm {
    /// The statements that the condition needs.
    setup: Block,
    condition: Expr,
    body: Block,
    span: Span,
}

impl<'a> Lowering<'a> {
    /// `left && right`, or `left || right` if it is `true` that decides.
    pub(super) fn short_circuit(
        &mut self,
        left: Expr,
        decisive: bool,
        right: ExprId,
        span: Span,
    ) -> Result<Expr> {
        if let Some(known) = left.as_const() {
            return if known.is_true() == decisive { Ok(left.at(span)) } else { self.expr(right) };
        }
        let (mut then, right) = self.nested(1, span, |this| this.expr(right))?;
        if then.is_empty() {
            return Ok(if decisive { left.or(right) } else { left.and(right) }.at(span));
        }
        let result = self.declare("holds", true, left, span);
        then.push(Stmt::new(StmtKind::Assign(result, right), span));
        let so_far = self.kernel.read(result);
        let condition = if decisive { Expr::unary(UnOp::Not, so_far) } else { so_far };
        self.emit(StmtKind::If { condition, then, otherwise: Block::new() }, span);
        Ok(self.kernel.read(result))
    }

    pub(super) fn if_expr(
        &mut self,
        source: &[(ExprId, ExprId)],
        mut otherwise: ExprId,
        span: Span,
    ) -> Result<Expr> {
        let (mut arms, mut values) = (Vec::new(), Vec::new());
        for &(condition, value) in source {
            self.spend(span)?;
            let level = self.level(arms.len(), source.len());
            let (setup, condition) = self.nested(level, span, |this| this.expr(condition))?;
            match condition.as_const().filter(|_| setup.is_empty()) {
                Some(known) if known.is_true() => {
                    otherwise = value;
                    break;
                }
                Some(_) => continue,
                None => {}
            }
            let (body, value) = self.nested(level + 1, span, |this| this.expr(value))?;
            arms.push(Arm { setup, condition, body, span });
            values.push(value);
        }
        let Some(first) = arms.first_mut() else { return self.expr(otherwise) };
        self.block.append(&mut first.setup);
        let level = self.level(arms.len(), source.len());
        let (mut last, last_value) = self.nested(level, span, |this| this.expr(otherwise))?;

        let plain = |arm: &Arm| arm.setup.is_empty() && arm.body.is_empty();
        let parts = arms.iter().map(|arm| &arm.condition).chain(&values).chain([&last_value]);
        let shallow = parts.map(depth).all(|depth| depth + arms.len() <= MAX_EXPR_DEPTH);
        if last.is_empty() && arms.iter().all(plain) && (shallow || arms.len() == 1) {
            let select = |rest, (arm, value): (Arm, _)| Expr::select(arm.condition, value, rest);
            let choices = arms.into_iter().zip(values).rev();
            return Ok(choices.fold(last_value, |rest, choice| select(rest, choice).at(span)));
        }
        let result = self.result_var("chosen", last_value.ty, span);
        let assign = |value| Stmt::new(StmtKind::Assign(result, value), span);
        arms.iter_mut().zip(values).for_each(|(arm, value)| arm.body.push(assign(value)));
        last.push(assign(last_value));
        self.emit_chain(arms, last, self.is_flat(source.len()));
        Ok(self.kernel.read(result))
    }

    pub(super) fn if_stmt(
        &mut self,
        source: &'a [ast::Arm],
        otherwise: &'a [ast::Stmt],
        span: Span,
    ) -> Result<()> {
        let mut arms = Vec::with_capacity(source.len());
        for (position, arm) in source.iter().enumerate() {
            let (level, span) = (self.level(position, source.len()), self.locate(arm.header));
            let (setup, condition) = self.nested(level, span, |this| this.expr(arm.condition))?;
            let (body, ()) = self.nested(level + 1, span, |this| this.stmts(&arm.body))?;
            arms.push(Arm { setup, condition, body, span });
        }
        let level = self.level(source.len(), source.len());
        let (last, ()) = self.nested(level, span, |this| this.stmts(otherwise))?;
        self.emit_chain(arms, last, self.is_flat(source.len()));
        Ok(())
    }

    fn is_flat(&self, arms: usize) -> bool {
        arms > 2 && self.block_depth + arms > MAX_CHAIN_DEPTH
    }

    /// How far below the current block an arm of a chain will lie.
    fn level(&self, position: usize, arms: usize) -> usize {
        if self.is_flat(arms) { 1 } else { position }
    }

    fn emit_chain(&mut self, arms: Vec<Arm>, mut last: Block, flat: bool) {
        self.statements += arms.len();
        let branch = |condition, then, otherwise, span| {
            Stmt::new(StmtKind::If { condition, then, otherwise }, span)
        };
        if flat {
            self.has_flat_chain = true;
            let (label, span) = (self.kernel.new_label(), arms[0].span);
            let mut block = Block::new();
            for Arm { mut setup, condition, mut body, span } in arms {
                body.push(Stmt::new(StmtKind::Break(label), span));
                block.append(&mut setup);
                block.push(branch(condition, body, Block::new(), span));
            }
            block.append(&mut last);
            return self.emit(StmtKind::Block(label, block), span);
        }
        for Arm { mut setup, condition, body, span } in arms.into_iter().rev() {
            setup.push(branch(condition, body, last, span));
            last = setup;
        }
        self.block.append(&mut last);
    }
}
