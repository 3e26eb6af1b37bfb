//! Statements.

use std::mem::replace;

use stripmine_ir::loops::{self, Block, Expr, StmtKind as Emitted, While};
use stripmine_ir::{CmpOp, Span, Value as Constant};

use super::objects::Value;
use super::{Exit, Translator};
use crate::c::tidy::Role;
use crate::c::tree::{self, ExprKind, Loop, Node, Stmt, StmtKind};
use crate::c::{Result, build};
use crate::limits::MAX_LOOP_NESTING;

impl Translator<'_> {
    /// A label ends a block that `goto` can leave, and all those blocks start where the list does.
    pub(super) fn statements(&mut self, stmts: &[Stmt]) -> Result<()> {
        let is_label = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Label(_));
        let Some(last) = stmts.iter().rposition(is_label) else {
            let (stmts, end) = without_last_words(stmts);
            return stmts
                .iter()
                .chain(end)
                .try_for_each(|stmt| self.step(stmt.span, |this| this.statement(stmt)));
        };
        let jumps = |stmt: &Stmt| {
            Node::Stmt(stmt)
                .any(&mut |node| matches!(node, Node::Stmt(Stmt { kind: StmtKind::Goto(_), .. })))
        };
        let first =
            stmts[..last].iter().position(|stmt| is_label(stmt) || jumps(stmt)).unwrap_or(last);
        let (StmtKind::Label(name), span) = (&stmts[last].kind, stmts[last].span) else {
            unreachable!("a label was found")
        };
        self.statements(&stmts[..first])?;
        let label = self.kernel.labels.push(Some(name.clone()));
        self.frame.labels.push((name.clone(), label));
        let (body, ()) = self.nested(false, span, |this| this.statements(&stmts[first..last]))?;
        self.frame.labels.pop();
        self.emit(Emitted::Block(label, body), span);
        self.statements(&stmts[last + 1..])
    }

    fn statement(&mut self, stmt: &Stmt) -> Result<()> {
        let span = stmt.span;
        let jump = match &stmt.kind {
            StmtKind::Declare(id, parts) => {
                let object = self.declare(*id, parts.as_deref(), Role::User)?;
                self.frame.variables.insert(*id, object);
                return Ok(());
            }
            StmtKind::Expr(expr) => return self.full(|this| this.effect(expr)),
            StmtKind::Block(stmts) | StmtKind::Scop(stmts) => return self.statements(stmts),
            StmtKind::If(condition, arms) => return self.choice(condition, arms, span),
            StmtKind::Loop(repeat) => return self.repetition(repeat, span),
            StmtKind::Switch(value, body) => return self.switch(value, body, span),
            StmtKind::Return(value) => return self.leave(value.as_ref(), span),
            StmtKind::Ordering => {
                self.orderings += 1;
                return Ok(());
            }
            StmtKind::Case(_) => {
                return self.refuse(span, "it has a `case` inside another statement");
            }
            StmtKind::Label(_) => unreachable!("a list of statements is cut at its labels"),
            StmtKind::Goto(name) => {
                let Some(&(_, label)) = self.frame.labels.iter().rfind(|(known, _)| known == name)
                else {
                    return self.jump_away(name, span);
                };
                Some(Emitted::Break(label))
            }
            StmtKind::Break => self.frame.break_to.map(Emitted::Break),
            StmtKind::Continue => self.frame.continue_with.clone(),
        };
        let Some(jump) = jump else { return self.refuse(span, "it jumps out of the region") };
        self.emit(jump, span);
        Ok(())
    }

    fn choice(&mut self, condition: &tree::Expr, arms: &[Vec<Stmt>; 2], span: Span) -> Result<()> {
        let condition = self.full_scalar(condition)?;
        // What cannot run need not have a translation, as in `if (DEBUG) printf(…)`.
        if let Some(known) = condition.as_const() {
            return self.statements(&arms[usize::from(!known.is_true())]);
        }
        let mut arm = |arm| self.arm(span, |this| this.statements(arm)).map(|(block, ())| block);
        let (then, otherwise) = (arm(&arms[0])?, arm(&arms[1])?);
        self.emit(Emitted::If { condition, then, otherwise }, span);
        Ok(())
    }

    fn leave(&mut self, value: Option<&tree::Expr>, span: Span) -> Result<()> {
        if matches!(self.frame.exit, Exit::Region) {
            return self.return_from_region(value, span);
        }
        let given = value.map(|value| Ok((self.full_value(value)?, &value.ty))).transpose()?;
        let jump = match (self.frame.exit.clone(), given) {
            (Exit::Inlined(label, result), given) => {
                if let (Some(result), Some((value, ty))) = (result, given) {
                    self.store(&result, ty, value, span)?;
                }
                Emitted::Break(label)
            }
            (_, Some((Value::Scalar(value), _))) => Emitted::Return(vec![value]),
            (_, Some((Value::Struct(object), ty))) => {
                let leaves = self.leaves(&object, ty, span)?;
                let load = |(leaf, ty)| self.load(&leaf, &ty, span).map(Value::into_scalar);
                Emitted::Return(leaves.into_iter().map(load).collect::<Result<_>>()?)
            }
            _ => self.return_zeros(),
        };
        self.emit(jump, span);
        Ok(())
    }

    /// `init; 'done: { while test { increments; 'next: { body } step } increments }`, where the
    /// increments are those of the test, as in `while (n--)`.
    fn repetition(&mut self, repeat: &Loop, span: Span) -> Result<()> {
        if self.open.iter().filter(|block| block.repeats).count() >= MAX_LOOP_NESTING {
            return self.refuse(span, format!("its loops nest more than {MAX_LOOP_NESTING} deep"));
        }
        self.statements(&repeat.init)?;
        let [done, label, next] = [(); 3].map(|()| self.kernel.new_label());
        let has_epilogue = !repeat.step.is_empty() || !repeat.tests_first;
        let continue_with =
            if has_epilogue { Emitted::Break(next) } else { Emitted::Continue(label) };
        let outer =
            (self.frame.break_to.replace(done), self.frame.continue_with.replace(continue_with));
        let (reductions, orderings) = (self.reductions.clone(), self.orderings);
        self.reductions.extend(&repeat.reductions);

        let runs_once =
            !repeat.tests_first && repeat.condition.evaluate(self.unit) == Some(false.into());
        let (mut condition, mut last_increments) = (Expr::constant(true), Block::new());
        let (body, ()) = self.nested(!runs_once, span, |this| {
            if repeat.tests_first {
                let earlier = this.deferred.len();
                let test = this.scalar(&repeat.condition)?;
                last_increments = this.increments(earlier);
                match this.block.is_empty() {
                    true => condition = test,
                    false => this.exit_unless(test, label, span),
                }
                this.block.extend(last_increments.iter().cloned());
                this.reach.loops.push(this.span(span));
            }
            let (body, ()) = this.nested(false, span, |this| this.statements(&repeat.body))?;
            this.emit(Emitted::Block(next, body), span);
            this.statements(&repeat.step)?;
            if !repeat.tests_first && !runs_once {
                let test = this.test_after_increments(&repeat.condition)?;
                this.exit_unless(test, label, span);
            }
            Ok(())
        })?;
        self.reach.loops.pop_if(|_| repeat.tests_first);
        self.reach.land(label);
        (self.frame.break_to, self.frame.continue_with) = outer;
        self.reductions = reductions;

        let whole = match runs_once {
            true => body,
            false => {
                let mut hints = repeat.hints.clone();
                hints.ivdep &= self.orderings == orderings;
                let kind = Emitted::While(Box::new(While { label, condition, hints, body }));
                [loops::Stmt::new(kind, self.span(span))]
                    .into_iter()
                    .chain(last_increments)
                    .collect()
            }
        };
        self.emit(Emitted::Block(done, whole), span);
        Ok(())
    }

    /// Runs the increments of a test first, and rewrites the test to allow for that.
    fn test_after_increments(&mut self, test: &tree::Expr) -> Result<Expr> {
        let earlier = self.deferred.len();
        let mut test = self.scalar(test)?;
        for &(var, amount, _) in &self.deferred[earlier..] {
            let before = build::stepped(self.kernel.read(var), -amount);
            build::rewrite(&mut test, &mut |part| {
                (part.as_var() == Some(var)).then(|| before.clone())
            });
        }
        let increments = self.increments(earlier);
        self.block.extend(increments);
        Ok(test)
    }

    fn exit_unless(&mut self, test: Expr, label: loops::Label, span: Span) {
        let then = vec![loops::Stmt::new(Emitted::Break(label), self.span(span))];
        self.emit(Emitted::If { condition: build::not(test), then, otherwise: Block::new() }, span);
    }

    /// A chain of `if`s. An arm that falls through repeats the statements that it falls into.
    fn switch(&mut self, value: &tree::Expr, body: &[Stmt], span: Span) -> Result<()> {
        let value = self.full_scalar(value)?;
        let value = self.hold("selector", value, Role::Copy);
        let is_case = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Case(_));
        let first = body.iter().position(is_case).unwrap_or(body.len());
        for stmt in &body[..first] {
            if let StmtKind::Declare(id, _) = stmt.kind {
                self.declare(id, None, Role::User)?;
            }
        }

        let label = self.kernel.new_label();
        let outer = self.frame.break_to.replace(label);
        let (mut arms, mut chain) = (Vec::new(), Block::new());
        for start in (first..body.len())
            .filter(|&at| is_case(&body[at]) && (at == first || !is_case(&body[at - 1])))
        {
            let ranges = body[start..].iter().map_while(|stmt| {
                if let StmtKind::Case(range) = stmt.kind { Some(range) } else { None }
            });
            let tests: Option<Vec<Expr>> =
                ranges.map(|range| Some(is_within(&value, range?))).collect();
            let end = body[start..]
                .iter()
                .position(never_finishes)
                .map_or(body.len(), |at| start + at + 1);
            let stmts: Vec<Stmt> =
                body[start..end].iter().filter(|stmt| !is_case(stmt)).cloned().collect();
            let (block, ()) = self.arm(span, |this| this.statements(&stmts))?;
            match tests {
                Some(tests) => arms.push((any(&tests), block, body[start].span)),
                None => chain = block,
            }
        }
        self.frame.break_to = outer;

        // Each arm ends by leaving, so the chain can be flat. Tidying nests the short ones.
        let leave = loops::Stmt::new(Emitted::Break(label), self.span(span));
        let test = |(condition, mut then, span): (Expr, Block, Span)| {
            then.push(leave.clone());
            loops::Stmt::new(
                Emitted::If { condition, then, otherwise: Block::new() },
                self.span(span),
            )
        };
        let default = replace(&mut chain, arms.into_iter().map(test).collect());
        chain.extend(default);
        self.emit(Emitted::Block(label, chain), span);
        Ok(())
    }
}

/// Leaves out the calls, of `fprintf` for one, that come just before a last call which never returns.
/// Gives the statements before them, and that call.
fn without_last_words(stmts: &[Stmt]) -> (&[Stmt], Option<&Stmt>) {
    fn expr(stmt: &Stmt) -> Option<&ExprKind> {
        if let StmtKind::Expr(expr) = &stmt.kind { Some(&expr.kind) } else { None }
    }
    match stmts.split_last() {
        Some((last, rest)) if matches!(expr(last), Some(ExprKind::NoReturn(_))) => {
            let kept = rest.iter().rposition(|it| !matches!(expr(it), Some(ExprKind::Refused(..))));
            (&rest[..kept.map_or(0, |at| at + 1)], Some(last))
        }
        _ => (stmts, None),
    }
}

fn is_within(value: &Expr, range: [Constant; 2]) -> Expr {
    let [low, high] = range.map(|bound| Expr::constant(bound.cast(value.ty)));
    if low == high {
        return build::compare(CmpOp::Eq, value.clone(), low);
    }
    build::compare(CmpOp::Ge, value.clone(), low).and(build::compare(
        CmpOp::Le,
        value.clone(),
        high,
    ))
}

/// A balanced tree, so that many `case`s make no deep expression.
fn any(tests: &[Expr]) -> Expr {
    let (left, right) = tests.split_at(tests.len() / 2);
    if left.is_empty() { right[0].clone() } else { any(left).or(any(right)) }
}

fn never_finishes(stmt: &Stmt) -> bool {
    let has_label =
        |block: &[Stmt]| block.iter().any(|stmt| matches!(stmt.kind, StmtKind::Label(_)));
    match &stmt.kind {
        StmtKind::Break | StmtKind::Continue | StmtKind::Return(_) | StmtKind::Goto(_) => true,
        StmtKind::Block(block) => !has_label(block) && block.iter().any(never_finishes),
        _ => false,
    }
}
