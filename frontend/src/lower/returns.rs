//! Turns the `return`s of an inlined function into values.
//!
//! Each first becomes an assignment and a `break` out of a block around the body. A jump would
//! stand in the way of vectorizing, so all that can be are then straightened out:
//!
//! ```text
//! 'f: { if x < 0 { r = 0; break 'f; } r = x; break 'f; }
//! if x < 0 { r = 0; } else { r = x; }
//! if x < 0 { 0 } else { x }
//! ```

use stripmine_ir::loops::{Block, Expr, Label, Stmt, StmtKind, VarId};
use stripmine_ir::{Scalar, Span, Value};

use super::exprs::{MAX_OPERAND_DEPTH, depth};
use super::stmts::reachable;
use super::{Lowering, Result};
use crate::check::Meaning;
use crate::syntax::ast::{self, ExprId};

/// Each early `return` that is straightened out nests the rest of the body one level deeper.
const MAX_STRAIGHTENED: usize = 32;

pub(super) struct Exit<'a> {
    function: &'a str,
    types: &'a [Scalar],
    /// The block to leave and the variables for the results, once a `return` has needed them.
    target: Option<(Label, Vec<VarId>)>,
    breaks: usize,
}

impl<'a> Exit<'a> {
    pub fn new(function: &'a str, types: &'a [Scalar]) -> Exit<'a> {
        Exit { function, types, target: None, breaks: 0 }
    }
}

impl<'a> Lowering<'a> {
    fn values(&mut self, values: &[ExprId]) -> Result<Vec<Expr>> {
        let unit = self.frame.unit;
        if let [call] = *values
            && let Meaning::Item(item) = unit.facts.meanings[call]
            && unit.file.function(item).is_some_and(|callee| callee.results.len() != 1)
        {
            return self.call(call);
        }
        values.iter().map(|&value| self.expr(value)).collect()
    }

    pub(super) fn return_stmt(&mut self, values: &[ExprId], span: Span) -> Result<()> {
        let values = self.values(values)?;
        let Some(exit) = &mut self.frame.exit else {
            self.emit(StmtKind::Return(values), span);
            return Ok(());
        };
        exit.breaks += 1;
        let (label, results) = self.exit_target(span);
        for (result, value) in results.into_iter().zip(values) {
            self.emit(StmtKind::Assign(result, value), span);
        }
        self.emit(StmtKind::Break(label), span);
        Ok(())
    }

    fn exit_target(&mut self, span: Span) -> (Label, Vec<VarId>) {
        let (exit, kernel) = (self.frame.exit.as_mut().expect("it is inlined"), &mut self.kernel);
        let target = exit.target.get_or_insert_with(|| {
            let name = if self.frame.site.is_some() { "result" } else { exit.function };
            let results =
                exit.types.iter().map(|&ty| kernel.new_var(name, ty, true, span)).collect();
            (kernel.labels.push(Some(exit.function.to_owned())), results)
        });
        target.clone()
    }

    fn breaks(&self) -> usize {
        self.frame.exit.as_ref().map_or(0, |exit| exit.breaks)
    }

    /// Emits the body of the current frame's function, and gives its results.
    pub(super) fn inline_body(&mut self, body: &'a [ast::Stmt], span: Span) -> Result<Vec<Expr>> {
        let start = self.block.len();
        match reachable(body) {
            [rest @ .., last] if let ast::StmtKind::Return { values, .. } = &last.kind => {
                self.stmts(rest)?;
                if self.breaks() == 0 {
                    return self.values(values);
                }
                self.return_stmt(values, self.locate(last.span))?;
            }
            body => self.stmts(body)?,
        }
        self.join_returns(start, span)
    }

    /// Makes the statements from `start` on continue, after any `return`, with what comes next.
    fn join_returns(&mut self, start: usize, span: Span) -> Result<Vec<Expr>> {
        let (label, results) = self.exit_target(span);
        let breaks = self.breaks();
        if breaks == 0 && results.is_empty() {
            return Ok(Vec::new());
        }
        let mut body = self.block.split_off(start);
        if breaks > MAX_STRAIGHTENED || straighten(&mut body, label) < breaks {
            body = vec![Stmt::new(StmtKind::Block(label, body), span)];
        } else if let ([result], [.., last]) = (&results[..], &body[..])
            && let Some(value) = as_value(last, *result)
            && depth(&value) <= MAX_OPERAND_DEPTH
        {
            body.pop();
            self.block.append(&mut body);
            return Ok(vec![value]);
        }
        self.check_depth(block_depth(&body), span)?;
        for &result in &results {
            let zero = Expr::constant(Value::zero(self.kernel.vars[result].ty)).at(span);
            self.emit(StmtKind::Let(result, zero), span);
        }
        self.block.append(&mut body);
        Ok(results.into_iter().map(|result| self.kernel.read(result)).collect())
    }
}

/// Removes the jumps to `label`, which is at the end of `block`, wherever moving what they skip
/// into the other arm of their `if` does as well. Returns how many it removed.
fn straighten(block: &mut Block, label: Label) -> usize {
    let skips_rest = |stmt: &Stmt| {
        matches!(stmt.kind, StmtKind::If { .. }) && stmt.blocks().any(|arm| exits(arm, label))
    };
    if let Some(position) = block.iter().position(skips_rest) {
        let mut rest = block.split_off(position + 1);
        if let Some(arm) = block[position].blocks_mut().find(|arm| !exits(arm, label)) {
            arm.append(&mut rest);
        }
    }
    match block.last_mut() {
        Some(Stmt { kind: StmtKind::Break(target), .. }) if *target == label => {
            block.pop();
            1
        }
        Some(Stmt { kind: StmtKind::If { then, otherwise, .. }, .. }) => {
            straighten(then, label) + straighten(otherwise, label)
        }
        _ => 0,
    }
}

/// Whether every path through `block` ends in a jump to `label`.
fn exits(block: &[Stmt], label: Label) -> bool {
    match block.last().map(|stmt| &stmt.kind) {
        Some(StmtKind::Break(target)) => *target == label,
        Some(StmtKind::If { then, otherwise, .. }) => exits(then, label) && exits(otherwise, label),
        _ => false,
    }
}

/// The value that `stmt` gives to `result`, if it does nothing else.
fn as_value(stmt: &Stmt, result: VarId) -> Option<Expr> {
    match &stmt.kind {
        StmtKind::Assign(var, value) if *var == result => Some(value.clone()),
        StmtKind::If { condition, then, otherwise } => {
            let ([then], [otherwise]) = (&then[..], &otherwise[..]) else { return None };
            let (then, otherwise) = (as_value(then, result)?, as_value(otherwise, result)?);
            Some(Expr::select(condition.clone(), then, otherwise).at(stmt.span))
        }
        _ => None,
    }
}

fn block_depth(block: &[Stmt]) -> usize {
    block.iter().flat_map(Stmt::blocks).map(|inner| 1 + block_depth(inner)).max().unwrap_or(0)
}
