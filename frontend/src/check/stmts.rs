//! Checks statements, and that a function with results returns on every path.

use stripmine_ir::{BinOp, Diagnostic, Scalar, Span};

use super::exprs::Typed;
use super::infer::known;
use super::scope::Role;
use super::{Checker, Element, Meaning, Ty};
use crate::builtin::Builtin;
use crate::limits::MAX_LOOP_NESTING;
use crate::stack::descend;
use crate::suggest::{counted, did_you_mean};
use crate::syntax::ast::{ExprId, ExprKind, Function, Header, Let, Loop, Name, Stmt, StmtKind};

/// A loop or a labelled block that `break` could leave.
pub struct Target<'s> {
    label: Option<&'s str>,
    is_loop: bool,
    is_left: bool,
}

/// Whether control can reach the end of a statement.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Flow {
    Ends,
    Continues,
}

impl<'s> Checker<'_, 's> {
    pub(super) fn body(&mut self, function: &Function<'s>) {
        if self.block(&function.body, true) == Flow::Continues && !function.results.is_empty() {
            let name = self.file.items[self.item].name.text;
            let message = format!("`{name}` can reach its end without returning a value");
            self.report(Diagnostic::error(function.end, message).with_help("add a `return`"));
        }
    }

    /// It is `last` if nothing in the function runs after it, so that it may end in a bare value.
    fn block(&mut self, block: &[Stmt<'s>], last: bool) -> Flow {
        let mark = self.scope.mark();
        let mut flow = Flow::Continues;
        for (index, stmt) in block.iter().enumerate() {
            flow = flow.min(descend(|| self.stmt(stmt, last && index + 1 == block.len())));
        }
        self.scope.rewind(mark);
        flow
    }

    fn stmt(&mut self, stmt: &Stmt<'s>, last: bool) -> Flow {
        match &stmt.kind {
            StmtKind::Let(declaration) => self.let_stmt(declaration),
            StmtKind::Destructure(names, call) => self.destructure(names, *call),
            StmtKind::Assign { target, op, value } => self.assignment(*target, *op, *value),
            StmtKind::Call(call) => {
                self.call_stmt(*call);
                if let Meaning::Require(_) = self.facts.meanings[*call]
                    && let ExprKind::Call(_, args) = &self.file.exprs[*call].kind
                    && let ExprKind::Bool(false) = self.file.exprs[args[0]].kind
                {
                    return Flow::Ends;
                }
            }
            StmtKind::Loop(source) => return self.loop_stmt(source, stmt.span),
            StmtKind::If(arms, otherwise) => {
                let mut flow = Flow::Ends;
                for arm in arms {
                    self.condition(arm.condition);
                    flow = flow.max(self.block(&arm.body, last));
                }
                return flow.max(self.block(otherwise, last));
            }
            StmtKind::Labelled(label, body) => {
                let (flow, is_left) = self.breakable(Some(*label), false, body);
                return if is_left { Flow::Continues } else { flow };
            }
            StmtKind::Break(label) => return self.jump(*label, true, stmt.span),
            StmtKind::Continue(label) => return self.jump(*label, false, stmt.span),
            StmtKind::Return { values, bare } => {
                self.return_stmt(values, *bare, last, stmt.span);
                return Flow::Ends;
            }
        }
        Flow::Continues
    }

    fn let_stmt(&mut self, declaration: &Let<'s>) {
        let written = declaration.ty.as_ref().map(|ty| {
            self.extents(ty);
            self.written_type(ty)
        });
        let ty = match (written, declaration.value) {
            (None, None) => Ty::Scalar(self.any()),
            (Some(ty), None) => ty,
            (written, Some(value)) => self.initialised(written, value),
        };
        self.declare(
            declaration.name,
            ty,
            if declaration.mutable { Role::Writable } else { Role::Let },
        );
    }

    fn initialised(&mut self, written: Option<Ty>, value: ExprId) -> Ty {
        let ty = match written {
            Some(ty @ Ty::Memory(_, 1..)) => ty,
            Some(ty @ (Ty::Memory(..) | Ty::Unknown)) => {
                self.memory_of(value, ty);
                ty
            }
            Some(Ty::Scalar(_)) | None => {
                let found = match self.whole_call(value, true) {
                    Some(results) => Ty::Scalar(self.single_result(value, results)),
                    None => self.operand(value),
                };
                if let Some(Ty::Scalar(expected)) = written {
                    let found = self.scalar(value, found);
                    self.coerce((value, found), expected);
                }
                written.unwrap_or(found)
            }
        };
        if let Ty::Memory(_, 1..) = ty {
            let error = Diagnostic::error(self.span(value), "a local array cannot have a value");
            self.report(error.with_help("it starts as zeros: fill it in a loop, or use a `const`"));
        }
        ty
    }

    fn destructure(&mut self, names: &[Name<'s>], call: ExprId) {
        let results = self.whole_call(call, true).unwrap_or_else(|| {
            match self.file.exprs[call].kind {
                ExprKind::Call(..) if names.len() > 1 => {
                    let errors = self.errors.len();
                    let result = self.expr(call);
                    return (self.errors.len() == errors).then(|| vec![result]);
                }
                _ => self.error(self.span(call), "expected a call of a `fn` or a kernel"),
            }
            None
        });
        if let Some(results) = &results
            && results.len() != names.len()
        {
            let (found, wanted) = (counted(results.len(), "result"), counted(names.len(), "name"));
            self.error(self.span(call), format!("this call has {found}, but there are {wanted}"));
        }
        for (index, &name) in names.iter().enumerate() {
            let result = results.as_ref().and_then(|results| results.get(index));
            self.declare(name, result.map_or(Ty::Unknown, |&ty| Ty::Scalar(ty)), Role::Let);
        }
    }

    fn assignment(&mut self, target: ExprId, op: Option<BinOp>, value: ExprId) {
        let ty = self.operand(target);
        self.require_writable(target);
        match (ty, op) {
            (Ty::Memory(Element::Record(_), 0) | Ty::Unknown, None) => self.memory_of(value, ty),
            (Ty::Memory(_, 1..), _) => {
                let error = Diagnostic::error(self.span(target), "cannot assign to a whole array");
                self.report(error.with_help("assign to each element in a loop"));
            }
            _ => {
                let ty = self.scalar(target, ty);
                let value = (value, self.expr(value));
                // It is the value that must give way, whichever type is wider.
                if (op.is_some_and(BinOp::is_shift) || self.coerce(value, ty))
                    && let Some(op) = op
                {
                    self.arithmetic(op, (target, ty), value);
                }
            }
        }
    }

    fn loop_stmt(&mut self, source: &Loop<'s>, header: Span) -> Flow {
        if self.targets.iter().filter(|target| target.is_loop).count() == MAX_LOOP_NESTING {
            self.error(header, format!("loops nest deeper than the limit of {MAX_LOOP_NESTING}"));
        }
        self.loop_directives(&source.directives);
        let mark = self.scope.mark();
        let endless = match &source.header {
            Header::For(range) => {
                self.integer(range.start, "a loop bound");
                self.integer(range.end, "a loop bound");
                if let Some(step) = range.step
                    && self.first_variable(|checker| checker.integer(step, "a step")).is_none()
                {
                    self.facts.constant_steps.insert(step);
                }
                self.declare(range.var, Ty::Scalar(known(Scalar::I64)), Role::LoopVariable);
                false
            }
            Header::While(condition) => {
                self.condition(*condition);
                matches!(self.file.exprs[*condition].kind, ExprKind::Bool(true))
            }
        };
        let (_, is_left) = self.breakable(source.label, true, &source.body);
        self.scope.rewind(mark);
        if endless && !is_left { Flow::Ends } else { Flow::Continues }
    }

    /// Also tells whether any `break` leaves it.
    fn breakable(
        &mut self,
        label: Option<Name<'s>>,
        is_loop: bool,
        body: &[Stmt<'s>],
    ) -> (Flow, bool) {
        self.targets.push(Target { label: label.map(|name| name.text), is_loop, is_left: false });
        let flow = self.block(body, false);
        (flow, self.targets.pop().is_some_and(|target| target.is_left))
    }

    fn jump(&mut self, label: Option<Name>, is_break: bool, span: Span) -> Flow {
        let target = self.targets.iter_mut().rfind(|target| match label {
            Some(label) => target.label == Some(label.text),
            None => target.is_loop,
        });
        match (target, label) {
            (Some(target), _) if is_break => target.is_left = true,
            (Some(target), _) if target.is_loop => {}
            (Some(_), _) => {
                self.error(span, "`continue` needs a loop, and this label is a block's")
            }
            (None, Some(label)) => {
                let error =
                    Diagnostic::error(label.span, format!("unknown label `{}`", label.text));
                let labels = self.targets.iter().filter_map(|target| target.label);
                self.report(did_you_mean(error, label.text, labels));
            }
            (None, None) => {
                let keyword = if is_break { "break" } else { "continue" };
                self.error(span, format!("`{keyword}` outside a loop"));
            }
        }
        Flow::Ends
    }

    fn return_stmt(&mut self, values: &[ExprId], bare: bool, last: bool, span: Span) {
        let results = self.file.function(self.item).map_or(&[][..], |function| &function.results);
        let name = self.file.items[self.item].name.text;
        if bare && (!last || results.is_empty()) {
            let error =
                Diagnostic::error(span, "a bare value can only end a function with results");
            return self.report(error.with_help("add `;` after a call, or `return` a value"));
        }
        let Some(found) = self.returned(values) else { return };
        if found.len() != results.len() {
            let (declared, given) = (counted(results.len(), "result"), found.len());
            let message = format!("`{name}` has {declared}, but this returns {given}");
            let help = "the types of the results follow the parameters: `-> f32`, `-> (i64, f32)`";
            return self.report(Diagnostic::error(span, message).with_help(help));
        }
        found.into_iter().zip(results).for_each(|(value, &ty)| _ = self.coerce(value, known(ty)));
    }

    /// `return f(x);` passes on all the results of `f`.
    fn returned(&mut self, values: &[ExprId]) -> Option<Vec<Typed>> {
        if let [call] = *values
            && let ExprKind::Call(name, _) = self.file.exprs[call].kind
            && Builtin::from_name(name.text).is_none()
            && let Some(results) = self.whole_call(call, true)
        {
            return Some(results?.into_iter().map(|ty| (call, ty)).collect());
        }
        Some(values.iter().map(|&value| (value, self.expr(value))).collect())
    }
}
