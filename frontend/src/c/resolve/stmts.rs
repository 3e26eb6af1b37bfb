//! Statements.

use lang_c::ast::{self, BlockItem, Statement};
use lang_c::span::Node;
use stripmine_ir::loops::{Hints, Vectorize};
use stripmine_ir::{Span, Value};

use super::exprs::sequence;
use super::{Meaning, Resolver};
use crate::c::syntax::{Mark, Pragma};
use crate::c::tree::{Expr, ExprKind, Loop, Stmt, StmtKind};
use crate::c::types::Type;
use crate::c::{Refusal, Result};

impl Resolver<'_> {
    /// A statement that another governs, as a list.
    pub fn body(&mut self, syntax: &Node<Statement>) -> Vec<Stmt> {
        self.scoped(|this| {
            let mut block = Vec::new();
            match &syntax.node {
                Statement::Compound(items) => {
                    this.items(items, this.text.range(syntax.span).end - 1, &mut block)
                }
                _ => this.statement(syntax, &mut block),
            }
            block
        })
    }

    /// `end` is the index of the token that follows the items.
    fn items(&mut self, items: &[Node<BlockItem>], end: usize, block: &mut Vec<Stmt>) {
        let mut scop = None;
        for item in items.iter().map(Some).chain([None]) {
            let next = item.map_or(end, |item| self.text.range(item.span).start);
            for mark in self.text.marks(next..next + 1) {
                match (mark, scop) {
                    (Mark::Pragma(Pragma::Scop), None) => scop = Some(block.len()),
                    (Mark::Pragma(Pragma::EndScop), Some(start)) if start < block.len() => {
                        let span = block[start].span;
                        let kind = StmtKind::Scop(block.split_off(start));
                        block.push(Stmt { kind, span });
                        scop = None;
                    }
                    _ => {}
                }
            }
            match item.map(|item| &item.node) {
                Some(BlockItem::Declaration(declaration)) => self.declaration(declaration, block),
                Some(BlockItem::Statement(statement)) => self.statement(statement, block),
                Some(BlockItem::StaticAssert(_)) | None => {}
            }
        }
    }

    /// `({ …; value; })`
    pub fn statement_expression(&mut self, syntax: &Node<Statement>, span: Span) -> Result<Expr> {
        let mut block = self.body(syntax);
        let last = match block.pop_if(|last| matches!(last.kind, StmtKind::Expr(_))) {
            Some(Stmt { kind: StmtKind::Expr(last), .. }) => match last.kind {
                ExprKind::Convert { operand, .. } => *operand,
                ExprKind::Refused(refusal, _) => return Err(refusal),
                _ => last,
            },
            _ => self.convert(Expr::constant(0, span), &Type::Void)?,
        };
        Ok(sequence(block, last, span))
    }

    fn statement(&mut self, syntax: &Node<Statement>, block: &mut Vec<Stmt>) {
        let mut span = self.span(syntax);
        let first = self.text.range(syntax.span).start;
        if self.text.marks(first..first + 1).any(|mark| *mark == Mark::Pragma(Pragma::Ordering)) {
            block.push(Stmt { kind: StmtKind::Ordering, span });
        }
        let kind = match &syntax.node {
            Statement::Labeled(labeled) => {
                let ast::LabeledStatement { label, statement } = &labeled.node;
                block.push(Stmt { kind: self.label(label), span: self.span(label) });
                return self.statement(statement, block);
            }
            Statement::Compound(_) => StmtKind::Block(self.body(syntax)),
            Statement::Expression(None) => return,
            Statement::Expression(Some(expr)) => return block.push(self.effect(expr)),
            Statement::If(Node { node: choice, .. }) => {
                span = self.header(syntax, &choice.then_statement);
                let condition = self.converted(&choice.condition, &Type::BOOL);
                let then = self.body(&choice.then_statement);
                let otherwise = choice.else_statement.as_ref().map(|arm| self.body(arm));
                StmtKind::If(condition, Box::new([then, otherwise.unwrap_or_default()]))
            }
            Statement::Switch(Node { node: switch, .. }) => {
                span = self.header(syntax, &switch.statement);
                let value = self.value(&switch.expression).and_then(|value| self.promote(value));
                let at = switch.expression.span;
                let value = value.unwrap_or_else(|refusal| self.refused(at, refusal, Type::INT));
                StmtKind::Switch(value, self.body(&switch.statement))
            }
            Statement::While(Node { node: repeat, .. }) => {
                span = self.header(syntax, &repeat.statement);
                StmtKind::Loop(self.repetition(syntax, Some(&repeat.expression), &repeat.statement))
            }
            Statement::DoWhile(Node { node: repeat, .. }) => {
                span = self.header(syntax, &repeat.statement);
                let mut repeat =
                    self.repetition(syntax, Some(&repeat.expression), &repeat.statement);
                repeat.tests_first = false;
                StmtKind::Loop(repeat)
            }
            Statement::For(Node { node: repeat, .. }) => {
                span = self.header(syntax, &repeat.statement);
                StmtKind::Loop(self.scoped(|this| this.for_loop(syntax, repeat)))
            }
            Statement::Goto(label) => StmtKind::Goto(label.node.name.clone()),
            Statement::Continue => StmtKind::Continue,
            Statement::Break => StmtKind::Break,
            Statement::Return(value) => {
                let ty = self.result.clone();
                StmtKind::Return(value.as_ref().map(|value| self.converted(value, &ty)))
            }
            Statement::Asm(_) => self.refused_statement(syntax.span, "it contains assembly"),
        };
        block.push(Stmt { kind, span });
    }

    fn refused_statement(&mut self, syntax: lang_c::span::Span, reason: &str) -> StmtKind {
        let refusal = Refusal::new(self.text.span(syntax), reason);
        StmtKind::Expr(self.refused(syntax, refusal, Type::Void))
    }

    /// The part of a statement before its body.
    fn header(&self, whole: &Node<Statement>, body: &Node<Statement>) -> Span {
        self.text.span(lang_c::span::Span::span(whole.span.start, body.span.start))
    }

    fn label(&mut self, label: &Node<ast::Label>) -> StmtKind {
        let mut value = |syntax| -> Option<Value> {
            self.converted(syntax, &Type::PTRDIFF).evaluate(self.unit)
        };
        let range = match &label.node {
            ast::Label::Identifier(name) => return StmtKind::Label(name.node.name.clone()),
            ast::Label::Default => return StmtKind::Case(None),
            ast::Label::Case(only) => value(only).map(|only| [only; 2]),
            ast::Label::CaseRange(Node { node: range, .. }) => {
                value(&range.low).zip(value(&range.high)).map(Into::into)
            }
        };
        match range {
            Some(range) => StmtKind::Case(Some(range)),
            None => self.refused_statement(label.span, "the value of a `case` is not known"),
        }
    }

    fn for_loop(&mut self, whole: &Node<Statement>, syntax: &ast::ForStatement) -> Box<Loop> {
        let mut init = Vec::new();
        match &syntax.initializer.node {
            ast::ForInitializer::Expression(expr) => self.effects(expr, &mut init),
            ast::ForInitializer::Declaration(declaration) => {
                self.declaration(declaration, &mut init)
            }
            ast::ForInitializer::Empty | ast::ForInitializer::StaticAssert(_) => {}
        }
        let mut repeat = self.repetition(whole, syntax.condition.as_deref(), &syntax.statement);
        repeat.init = init;
        syntax.step.iter().for_each(|step| self.effects(step, &mut repeat.step));
        repeat
    }

    /// One statement for each operand of a comma.
    fn effects(&mut self, syntax: &Node<ast::Expression>, block: &mut Vec<Stmt>) {
        match &syntax.node {
            ast::Expression::Comma(operands) => {
                block.extend(operands.iter().map(|e| self.effect(e)))
            }
            _ => block.push(self.effect(syntax)),
        }
    }

    /// Whether `name` is a number or a pointer, whose dependences need no promise.
    fn is_plain_variable(&self, name: &str) -> bool {
        matches!(self.lookup(name), Some(Meaning::Variable(id))
            if matches!(self.unit.variables[*id].ty, Type::Scalar(_) | Type::Pointer(_)))
    }

    fn repetition(
        &mut self,
        whole: &Node<Statement>,
        condition: Option<&Node<ast::Expression>>,
        body: &Node<Statement>,
    ) -> Box<Loop> {
        let (mut hints, mut reductions) = (Hints::default(), Vec::new());
        let first = self.text.range(whole.span).start;
        for mark in self.text.marks(first..first + 1) {
            match mark {
                Mark::Pragma(Pragma::Ivdep) => hints.ivdep = true,
                Mark::Pragma(Pragma::Simd { private }) => {
                    hints.ivdep |= private.iter().all(|name| self.is_plain_variable(name))
                }
                Mark::Pragma(Pragma::NoVector) => hints.vectorize = Vectorize::Never,
                Mark::Pragma(Pragma::Unroll(factor)) => hints.unroll = Some(*factor),
                Mark::Pragma(Pragma::Reduction(name)) => {
                    if let Some(Meaning::Variable(id)) = self.lookup(name) {
                        reductions.push(*id);
                    }
                }
                _ => {}
            }
        }
        let condition = match condition {
            Some(condition) => self.converted(condition, &Type::BOOL),
            None => Expr::constant(true, self.span(whole)),
        };
        let (init, step, body) = (Vec::new(), Vec::new(), self.body(body));
        let has = |tokens, pragma| self.text.marks(tokens).any(|it| *it == pragma);
        Box::new(Loop {
            init,
            condition,
            step,
            body,
            tests_first: true,
            hints,
            reductions,
            whole: self.span(whole),
            has_threads: has(self.text.range(whole.span), Mark::Pragma(Pragma::Threads)),
            binds_inner_loops: has(first..first + 1, Mark::Pragma(Pragma::BindsInnerLoops)),
        })
    }
}
