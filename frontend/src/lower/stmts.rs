//! Lowers statements.

use stripmine_ir::loops::{Array, Expr, Requirement, StmtKind, Storage};
use stripmine_ir::{BinOp, Element, FaultKind, Span, Value};

use super::places::View;
use super::{Binding, Lowering, Result};
use crate::check::Meaning;
use crate::stack::descend;
use crate::syntax::ast::{self, ExprId, Name};

/// The statements up to and including the first that jumps away.
pub fn reachable<'b, 's>(block: &'b [ast::Stmt<'s>]) -> &'b [ast::Stmt<'s>] {
    use ast::StmtKind::{Break, Continue, Return};
    let jumps = |stmt: &ast::Stmt| matches!(stmt.kind, Break(_) | Continue(_) | Return { .. });
    block.split_inclusive(jumps).next().unwrap_or_default()
}

impl<'a> Lowering<'a> {
    pub(super) fn stmts(&mut self, block: &'a [ast::Stmt]) -> Result<()> {
        reachable(block).iter().try_for_each(|stmt| descend(|| self.stmt(stmt)))
    }

    fn stmt(&mut self, stmt: &'a ast::Stmt) -> Result<()> {
        let span = self.locate(stmt.span);
        self.check_size(span)?;
        match &stmt.kind {
            ast::StmtKind::Let(declaration) => self.let_stmt(declaration, span),
            ast::StmtKind::Destructure(names, call) => self.call(*call).map(|results| {
                names
                    .iter()
                    .zip(results)
                    .for_each(|(&name, value)| self.bind(name, false, value, span))
            }),
            ast::StmtKind::Assign { target, op, value } => self.assign(*target, *op, *value, span),
            ast::StmtKind::Call(call) => self.call_stmt(*call, span),
            ast::StmtKind::If(arms, otherwise) => self.if_stmt(arms, otherwise, span),
            ast::StmtKind::Loop(source) => self.loop_stmt(source, span),
            ast::StmtKind::Labelled(label, body) => self.labelled_block(*label, body, span),
            ast::StmtKind::Break(label) => self.jump(StmtKind::Break, *label, span),
            ast::StmtKind::Continue(label) => self.jump(StmtKind::Continue, *label, span),
            ast::StmtKind::Return { values, .. } => self.return_stmt(values, span),
        }
    }

    fn let_stmt(&mut self, declaration: &ast::Let, span: Span) -> Result<()> {
        let ast::Let { name, mutable, ref ty, value } = *declaration;
        let unit = self.frame.unit;
        match (unit.facts.local_types.get(&name.span), value, ty) {
            (Some(_), Some(value), _) => {
                let value = self.expr(value)?;
                self.bind(name, mutable, value, span);
            }
            (Some(&ty), None, _) => {
                self.bind(name, mutable, Expr::constant(Value::zero(ty)).at(span), span)
            }
            (None, Some(record), _) => {
                let from = self.view(record)?;
                let to = self.allocate(name, from.element.clone(), Vec::new(), span);
                self.copy_record(to, from, span)?;
            }
            (None, None, Some(ty)) => {
                let shape = ty
                    .shape
                    .iter()
                    .map(|&extent| self.index(extent).map(|extent| self.steady("extent", extent)));
                let shape = shape.collect::<Result<_>>()?;
                self.allocate(name, unit.element(ty), shape, span);
            }
            (None, None, None) => unreachable!("with neither a type nor a value it is a scalar"),
        }
        Ok(())
    }

    /// Declares a variable of the source. The kernel's own all stay, as they were written, but an
    /// inlined function has its constants folded.
    pub(super) fn bind(&mut self, name: Name, mutable: bool, mut value: Expr, span: Span) {
        if mutable || self.frame.exit.is_none() || value.as_const().is_none() {
            let var = self.declare(name.text, mutable, value, span);
            self.kernel.vars[var].span = self.locate(name.span);
            value = self.kernel.read(var);
        }
        self.frame.bindings.insert(name.span, Binding::Value(value));
    }

    fn allocate(&mut self, name: Name, element: Element, shape: Vec<Expr>, span: Span) -> View {
        let array = self.kernel.arrays.push(Array {
            name: name.text.to_owned(),
            element,
            shape,
            strides: None,
            storage: Storage::Local,
            span: self.locate(name.span),
        });
        self.emit(StmtKind::Alloc { array, zeroed: true }, span);
        self.bind_array(name, array)
    }

    fn assign(
        &mut self,
        target: ExprId,
        op: Option<BinOp>,
        value: ExprId,
        span: Span,
    ) -> Result<()> {
        let target = match self.operand(target)? {
            Binding::Memory(to) if to.scalar().is_none() => {
                let from = self.view(value)?;
                return self.copy_record(to, from, span);
            }
            scalar => scalar,
        };
        let mut value = self.expr(value)?;
        if let Some(op) = op {
            let old = self.read(target.clone())?;
            value = self.binary(op, old, value, span);
        }
        let kind = match target {
            Binding::Memory(view) => StmtKind::Store(view.place, value),
            Binding::Value(var) => StmtKind::Assign(var.as_var().expect("it is mutable"), value),
        };
        self.emit(kind, span);
        Ok(())
    }

    fn call_stmt(&mut self, call: ExprId, span: Span) -> Result<()> {
        let results = match (self.frame.unit.facts.meanings[call], self.syntax(call)) {
            (Meaning::Require(kind), ast::ExprKind::Call(_, args)) => {
                return self.requirement(kind, args, span);
            }
            (Meaning::Item(_), _) => self.call(call)?,
            _ => vec![self.expr(call)?],
        };
        // A fault counts even if its value is unused.
        for result in results.into_iter().filter(Expr::can_fail) {
            self.named("unused", result);
        }
        Ok(())
    }

    fn requirement(&mut self, kind: FaultKind, args: &[ExprId], span: Span) -> Result<()> {
        let condition = self.expr(args[0])?;
        let subject = args.get(2).and_then(|&arg| self.frame.unit.file.bare_name(arg));
        let subject = subject.map_or("", |name| name.text).to_owned();
        let mut values = [Expr::int(0), Expr::int(0)];
        for (slot, &arg) in values.iter_mut().zip(args.iter().skip(3)) {
            let value = self.index(arg)?;
            *slot = if value.can_fail() { self.named("value", value) } else { value };
        }
        self.require(Requirement { condition, kind, subject, values }, span);
        Ok(())
    }
}
