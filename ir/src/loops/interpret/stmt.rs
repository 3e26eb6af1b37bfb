//! The meaning of statements.

use super::{Iteration, Machine, Step, fault};
use crate::loops::{For, Label, Requirement, Stmt, StmtKind, While};
use crate::{FaultKind, Span, Value};

/// Where control goes after a statement.
pub(super) enum Flow {
    Next,
    Break(Label),
    Continue(Label),
    Return(Vec<Value>),
}

impl Flow {
    /// How the loop `label` ends if its body ends this way, or `None` if it goes on.
    fn leaving(self, label: Label) -> Option<Flow> {
        match self {
            Flow::Next => None,
            Flow::Continue(target) if target == label => None,
            Flow::Break(target) if target == label => Some(Flow::Next),
            further => Some(further),
        }
    }
}

impl<'a> Machine<'a> {
    pub(super) fn block(&mut self, block: &'a [Stmt]) -> Step<Flow> {
        for stmt in block {
            match self.stmt(stmt)? {
                Flow::Next => {}
                jump => return Ok(jump),
            }
        }
        Ok(Flow::Next)
    }

    fn stmt(&mut self, stmt: &'a Stmt) -> Step<Flow> {
        self.enter(stmt)?;
        match &stmt.kind {
            StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                self.vars[*var] = self.eval(value)?;
                self.observe_var(*var, true, stmt.span);
            }
            StmtKind::Store(place, value) => {
                let value = self.eval(value)?;
                self.store(place, value)?;
            }
            StmtKind::Alloc { array, zeroed } => {
                for check in self.kernel.extent_checks(*array) {
                    let StmtKind::Require(requirement) = &check.kind else { unreachable!() };
                    self.require(requirement, check.span)?;
                }
                self.allocate(*array, *zeroed)?;
            }
            StmtKind::Require(requirement) => self.require(requirement, stmt.span)?,
            StmtKind::Call(..) => panic!("the interpreter has no host to call"),
            StmtKind::If { condition, then, otherwise } => {
                let chosen = if self.holds(condition)? { then } else { otherwise };
                return self.block(chosen);
            }
            StmtKind::For(for_loop) => return self.for_loop(stmt, for_loop),
            StmtKind::While(while_loop) => return self.while_loop(stmt, while_loop),
            StmtKind::Block(label, body) => {
                return Ok(self.block(body)?.leaving(*label).unwrap_or(Flow::Next));
            }
            StmtKind::Break(label) => return Ok(Flow::Break(*label)),
            StmtKind::Continue(label) => return Ok(Flow::Continue(*label)),
            StmtKind::Return(results) => {
                let results = results.iter().map(|result| self.eval(result));
                return Ok(Flow::Return(results.collect::<Step<_>>()?));
            }
        }
        Ok(Flow::Next)
    }

    fn for_loop(&mut self, stmt: &'a Stmt, for_loop: &'a For) -> Step<Flow> {
        let (start, end) = (self.int(&for_loop.start)?, self.int(&for_loop.end)?);
        let (step, down) = (self.int(&for_loop.step)?, for_loop.counts_down());
        if step <= 0 && !down {
            return Err(fault(FaultKind::BadStep, for_loop.step.span, "", [step, 0]));
        }
        let in_range = |&i: &i64| if i == end { for_loop.inclusive } else { (i > end) == down };
        // The variable never wraps: the loop ends instead.
        let values = std::iter::successors(Some(start), |i| i.checked_add(step));
        for (count, value) in (0..).zip(values.take_while(in_range)) {
            self.iterations.push(Iteration { label: for_loop.label, count, value });
            self.enter(stmt)?;
            self.vars[for_loop.var] = value.into();
            self.observe_var(for_loop.var, true, stmt.span);
            let flow = self.block(&for_loop.body)?;
            self.iterations.pop();
            if let Some(exit) = flow.leaving(for_loop.label) {
                return Ok(exit);
            }
        }
        Ok(Flow::Next)
    }

    fn while_loop(&mut self, stmt: &'a Stmt, while_loop: &'a While) -> Step<Flow> {
        let (label, mut count) = (while_loop.label, 0);
        loop {
            self.iterations.push(Iteration { label, count, value: count as i64 });
            self.enter(stmt)?;
            let flow = match self.holds(&while_loop.condition)? {
                true => self.block(&while_loop.body)?,
                false => Flow::Break(label),
            };
            self.iterations.pop();
            if let Some(exit) = flow.leaving(label) {
                return Ok(exit);
            }
            count += 1;
        }
    }

    fn require(&mut self, requirement: &Requirement, span: Span) -> Step<()> {
        if self.holds(&requirement.condition)? {
            return Ok(());
        }
        let values = [self.int(&requirement.values[0])?, self.int(&requirement.values[1])?];
        Err(fault(requirement.kind, span, &requirement.subject, values))
    }

    fn enter(&mut self, stmt: &'a Stmt) -> Step<()> {
        self.stmt = Some(stmt);
        self.ask_to_continue()
    }
}
