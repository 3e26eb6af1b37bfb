//! Lowers loops with their directives, labelled blocks, and the jumps out of both.

use std::ops::RangeInclusive;

use stripmine_ir::loops::{Block, Expr, For, Hints, Label, Stmt, StmtKind, Vectorize, While};
use stripmine_ir::{Scalar, Span, UnOp};

use super::{Binding, Lowering, Result, error};
use crate::limits::MAX_LOOP_NESTING;
use crate::syntax::ast::{self, Directive, ExprId, Header, Name};

const LANES: RangeInclusive<i64> = 2..=1024;
const UNROLL_FACTORS: RangeInclusive<i64> = 1..=1024;
const TILE_SIZES: RangeInclusive<i64> = 1..=1 << 32;

/// A loop or a labelled block of the source.
pub(super) struct Target<'a> {
    name: Option<&'a str>,
    is_loop: bool,
    label: Label,
}

impl<'a> Lowering<'a> {
    pub(super) fn loop_stmt(&mut self, source: &'a ast::Loop, span: Span) -> Result<()> {
        let hints = self.hints(&source.directives)?;
        let outer_fast = self.frame.fast;
        let fast = outer_fast || source.directives.iter().any(|directive| directive.name == "fast");
        let label = self.enter(source.label, true);
        let kind = match &source.header {
            Header::For(range) => {
                let header = Box::new(For { hints, ..self.for_header(label, range)? });
                self.frame.fast = fast;
                self.for_loop(header, &source.body, span)?
            }
            Header::While(condition) => {
                self.frame.fast = fast;
                self.while_loop(label, *condition, hints, &source.body, span)?
            }
        };
        self.frame.targets.pop();
        self.frame.fast = outer_fast;
        self.emit(kind, span);
        Ok(())
    }

    fn enter(&mut self, name: Option<Name<'a>>, is_loop: bool) -> Label {
        let name = name.map(|name| name.text);
        let label = self.kernel.labels.push(name.map(|name| name[1..].to_owned()));
        self.frame.targets.push(Target { name, is_loop, label });
        label
    }

    pub(super) fn loop_body<T>(
        &mut self,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Block, T)> {
        if self.loop_depth == MAX_LOOP_NESTING {
            let limit = MAX_LOOP_NESTING;
            return error(
                span,
                format!("after inlining, loops nest deeper than the limit of {limit}"),
            );
        }
        self.loop_depth += 1;
        self.nested(1, span, lower).inspect(|_| self.loop_depth -= 1)
    }

    fn for_header(&mut self, label: Label, range: &ast::Range) -> Result<For> {
        let (start, end) = (self.index(range.start)?, self.index(range.end)?);
        let step = range.step.map_or(Ok(Expr::int(1)), |step| self.step(step))?;
        let name = range.var;
        let var = self.kernel.new_var(name.text, Scalar::I64, false, self.locate(name.span));
        self.frame.bindings.insert(name.span, Binding::Value(self.kernel.read(var)));
        Ok(For {
            inclusive: range.inclusive,
            step,
            ..For::new(label, var, start, end, Block::new())
        })
    }

    fn step(&mut self, source: ExprId) -> Result<Expr> {
        let (unit, span) = (self.frame.unit, self.span(source));
        if unit.facts.constant_steps.contains(&source) {
            match unit.evaluate(source).map(|step| step.as_i64()) {
                Ok(0) => return error(span, "the step cannot be zero"),
                Ok(step) => return Ok(Expr::int(step).at(span)),
                // It fails or it runs a loop, and either can wait until the kernel runs.
                Err(_) => {}
            }
        }
        // A variable that inlining turned into a constant still may not count down.
        let step = self.index(source)?;
        Ok(if step.as_int().is_some_and(|step| step <= 0) {
            self.named("step", step)
        } else {
            step
        })
    }

    fn for_loop(
        &mut self,
        mut ir: Box<For>,
        body: &'a [ast::Stmt],
        span: Span,
    ) -> Result<StmtKind> {
        let outer_counters = self.counters.len();
        if ir.start.as_int().is_some_and(|start| start >= 0) && !ir.inclusive && !ir.counts_down() {
            self.counters.push((ir.var, ir.end.clone()));
        }
        ir.body = self.loop_body(span, |this| this.stmts(body))?.0;
        self.counters.truncate(outer_counters);
        Ok(StmtKind::For(ir))
    }

    fn while_loop(
        &mut self,
        label: Label,
        condition: ExprId,
        hints: Hints,
        body: &'a [ast::Stmt],
        span: Span,
    ) -> Result<StmtKind> {
        let (body, condition) = self.loop_body(span, |this| {
            let mut condition = this.expr(condition)?;
            // The statements that the condition needs must run before every test.
            if !this.block.is_empty() {
                let holds = std::mem::replace(&mut condition, Expr::constant(true).at(span));
                let (condition, otherwise) = (Expr::unary(UnOp::Not, holds), Block::new());
                let then = vec![Stmt::new(StmtKind::Break(label), span)];
                this.emit(StmtKind::If { condition, then, otherwise }, span);
            }
            this.stmts(body).map(|()| condition)
        })?;
        Ok(StmtKind::While(Box::new(While { label, condition, hints, body })))
    }

    pub(super) fn labelled_block(
        &mut self,
        name: Name<'a>,
        body: &'a [ast::Stmt],
        span: Span,
    ) -> Result<()> {
        let label = self.enter(Some(name), false);
        let (body, ()) = self.nested(1, span, |this| this.stmts(body))?;
        self.frame.targets.pop();
        self.emit(StmtKind::Block(label, body), span);
        Ok(())
    }

    pub(super) fn jump(
        &mut self,
        kind: fn(Label) -> StmtKind,
        name: Option<Name>,
        span: Span,
    ) -> Result<()> {
        let target = self.frame.targets.iter().rfind(|target| match name {
            Some(name) => target.name == Some(name.text),
            None => target.is_loop,
        });
        self.emit(kind(target.expect("the checker found the target").label), span);
        Ok(())
    }

    fn hints(&self, directives: &[Directive]) -> Result<Hints> {
        let mut hints = Hints::default();
        for directive in directives {
            match (directive.name, &directive.args[..]) {
                ("ivdep", _) => hints.ivdep = true,
                ("scalar", _) => hints.vectorize = Vectorize::Never,
                ("vectorize", []) => hints.vectorize = Vectorize::Always { lanes: None },
                ("vectorize", &[arg]) => {
                    let lanes = self.count(arg, LANES, "the number of lanes")? as u32;
                    if !lanes.is_power_of_two() {
                        let message = format!("the number of lanes is a power of two, not {lanes}");
                        return error(self.span(arg), message);
                    }
                    hints.vectorize = Vectorize::Always { lanes: Some(lanes) };
                }
                ("unroll", &[arg]) => {
                    hints.unroll =
                        Some(self.count(arg, UNROLL_FACTORS, "the unroll factor")? as u32)
                }
                ("tile", sizes) => {
                    let sizes = sizes.iter().map(|&arg| self.count(arg, TILE_SIZES, "a tile size"));
                    hints.tile = sizes.collect::<Result<_>>()?;
                }
                _ => {}
            }
        }
        Ok(hints)
    }

    fn count(&self, arg: ExprId, range: RangeInclusive<i64>, what: &str) -> Result<i64> {
        let value = self.frame.unit.evaluate(arg)?;
        match value.as_i64() {
            count if range.contains(&count) => Ok(count),
            _ => error(self.span(arg), format!("{what} lies in {range:?}, and {value} does not")),
        }
    }
}
