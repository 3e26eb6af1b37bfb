//! Checks calls.

use stripmine_ir::loops::Access;
use stripmine_ir::{Diagnostic, FaultKind, Scalar};

use super::infer::{TypeSet, TypeVar, known};
use super::{Checker, Element, Meaning, Ty};
use crate::builtin::Builtin;
use crate::suggest::{counted, did_you_mean, listed};
use crate::syntax::ast::{ExprId, ExprKind, Function, ItemId, Name};

/// The types of the results of a call, unless it has an error.
type Results = Option<Vec<TypeVar>>;

impl<'f, 's> Checker<'f, 's> {
    /// A call inside an expression.
    pub(super) fn value_call(&mut self, expr: ExprId, name: Name, args: &[ExprId]) -> TypeVar {
        let results = match (self.callee(name), Builtin::from_name(name.text)) {
            (Some((item, function)), _) if !function.is_kernel => self.call(expr, item, args),
            (_, Some(builtin)) => return self.builtin_call(expr, name, builtin, args),
            (Some(_), None) => {
                let message = format!("kernel `{}` cannot be called in an expression", name.text);
                let help = format!("call it on its own first: `let result = {}(…);`", name.text);
                self.bad_call(Diagnostic::error(self.span(expr), message).with_help(help), args)
            }
            (None, None) if self.has_given_up() => None,
            (None, None) => self.bad_call(self.unknown_function(name), args),
        };
        self.single_result(expr, results)
    }

    /// The right side of a `let`, or a statement, if it is a call of a `fn` or a kernel. A kernel
    /// that has the name of a built-in function hides it only where the kernel could be meant.
    pub(super) fn whole_call(&mut self, expr: ExprId, needs_results: bool) -> Option<Results> {
        let ExprKind::Call(name, args) = &self.file.exprs[expr].kind else { return None };
        let (item, function) = self.callee(*name)?;
        let could_be_meant = item != self.item
            && function.params.len() == args.len()
            && std::iter::zip(&function.params, args)
                .all(|(param, &arg)| param.ty.as_scalar().is_some() || self.may_be_memory(arg))
            && !(needs_results && function.results.is_empty());
        let is_builtin = || name.text == "require" || Builtin::from_name(name.text).is_some();
        if function.is_kernel && !could_be_meant && is_builtin() {
            return None;
        }
        if function.is_kernel && self.file.function(self.item).is_some_and(|f| !f.is_kernel) {
            let message = format!("a `fn` cannot call the kernel `{}`", name.text);
            self.report(Diagnostic::error(name.span, message).with_help("make both the same kind"));
        }
        Some(self.call(expr, item, args))
    }

    /// Whether `expr` could be an array or a record, judged without checking it.
    fn may_be_memory(&self, expr: ExprId) -> bool {
        let ExprKind::Place(name, steps) = &self.file.exprs[expr].kind else { return false };
        match self.scope.get(name.text).map(|local| local.ty) {
            Some(Ty::Scalar(_)) => false,
            Some(Ty::Memory(Element::Scalar(_), rank)) => steps.len() < rank,
            _ => true,
        }
    }

    pub(super) fn call_stmt(&mut self, expr: ExprId) {
        match &self.file.exprs[expr].kind {
            _ if self.whole_call(expr, false).is_some() => {}
            ExprKind::Call(name, args) if name.text == "require" => self.requirement(expr, args),
            _ => _ = self.expr(expr),
        }
    }

    pub(super) fn single_result(&mut self, expr: ExprId, results: Results) -> TypeVar {
        match results.as_deref() {
            Some(&[result]) => return result,
            Some([]) => self.error(self.span(expr), "this call has no result"),
            Some(results) => {
                let message = format!("this call has {} results", results.len());
                let error = Diagnostic::error(self.span(expr), message);
                self.report(error.with_help("name them all: `let (a, b) = …;`"));
            }
            None => {}
        }
        self.any()
    }

    fn callee(&self, name: Name) -> Option<(ItemId, &'f Function<'s>)> {
        let item = *self.functions.get(name.text)?;
        Some((item, self.file.function(item)?))
    }

    fn unknown_function(&self, name: Name) -> Diagnostic {
        let error = Diagnostic::error(name.span, format!("unknown function `{}`", name.text));
        let meant = match name.text {
            "len" | "size" => return error.with_help("use the size that the array's type names"),
            "require" => return error.with_help("`require(…);` is a statement"),
            "ln" => "log",
            "fabs" | "fabsf" => "abs",
            "powi" => "pow",
            other if self.scope.get(other).is_some() => {
                return error.with_help(format!("a subscript goes in brackets: `{other}[i]`"));
            }
            other => other,
        };
        let builtins = Builtin::all().map(|(name, _)| name);
        did_you_mean(error, meant, self.functions.keys().copied().chain(builtins))
    }

    /// Reports a call that is wrong as a whole, and still looks for errors in its arguments.
    fn bad_call(&mut self, error: Diagnostic, args: &[ExprId]) -> Results {
        self.report(error);
        args.iter().for_each(|&arg| _ = self.operand(arg));
        None
    }

    fn wrong_arity(&self, expr: ExprId, name: &str, arity: usize, given: usize) -> Diagnostic {
        let message =
            format!("`{name}` takes {}, but has {given} here", counted(arity, "argument"));
        Diagnostic::error(self.span(expr), message)
    }

    fn call(&mut self, expr: ExprId, item: ItemId, args: &[ExprId]) -> Results {
        let (name, function) = (self.file.items[item].name, self.file.function(item)?);
        let span = self.span(expr);
        self.facts.meanings[expr] = Meaning::Item(item);
        self.uses[self.item].push((item, span));
        if args.len() != function.params.len() {
            let error = self.wrong_arity(expr, name.text, function.params.len(), args.len());
            return self.bad_call(error.with_related(name.span, "declared here"), args);
        }
        for (param, &arg) in function.params.iter().zip(args) {
            match self.type_of(&param.ty) {
                Ty::Scalar(ty) => self.expr_of(arg, ty),
                ty => {
                    self.memory_of(arg, ty);
                    if param.access != Access::Read {
                        self.require_writable(arg);
                    }
                }
            }
        }
        Some(function.results.iter().copied().map(known).collect())
    }

    fn builtin_call(
        &mut self,
        expr: ExprId,
        name: Name,
        builtin: Builtin,
        args: &[ExprId],
    ) -> TypeVar {
        if args.len() != builtin.arity() {
            self.bad_call(self.wrong_arity(expr, name.text, builtin.arity(), args.len()), args);
            return self.any();
        }
        self.facts.meanings[expr] = Meaning::Builtin(builtin);
        let accepted = match builtin {
            Builtin::Binary(op) => {
                let [left, right] = [args[0], args[1]].map(|arg| (arg, self.expr(arg)));
                return self.arithmetic(op, left, right);
            }
            Builtin::Relation(relation) => {
                for &arg in args {
                    if let Ty::Scalar(_) = self.operand(arg)
                        && !self.is_element(arg)
                    {
                        self.error(self.span(arg), "expected an array, a record or a part of one");
                    }
                }
                return known(relation.ty());
            }
            Builtin::Unary(op) => TypeSet::matching(|ty| op.accepts(ty)),
            Builtin::Clamp => TypeSet::NUMBER,
            Builtin::Fma | Builtin::Math(_) | Builtin::ToBits => TypeSet::FLOAT,
            Builtin::FromBits => TypeSet::BITS,
            Builtin::Exact => TypeSet::of(Scalar::Bool),
            Builtin::Fast(_) => TypeSet::ANY,
        };
        let first = (args[0], self.expr_in(args[0], accepted, name.text));
        let valid = self.types.set(first.1).meets(accepted);
        for &arg in &args[1..] {
            let other = (arg, self.expr(arg));
            self.agree(first, other);
        }
        match builtin {
            _ if !valid => self.any(),
            Builtin::ToBits => {
                let bits = self.types.fresh(TypeSet::BITS);
                self.bitcast(expr, first.1, bits);
                bits
            }
            Builtin::FromBits => {
                let float = self.types.fresh(TypeSet::FLOAT);
                self.bitcast(expr, float, first.1);
                float
            }
            _ => first.1,
        }
    }

    fn is_element(&self, expr: ExprId) -> bool {
        matches!(&self.file.exprs[expr].kind, ExprKind::Place(_, steps) if !steps.is_empty())
    }

    fn bitcast(&mut self, expr: ExprId, float: TypeVar, bits: TypeVar) {
        if !self.settle_bitcast(expr, float, bits) {
            self.pending.bitcasts.push((expr, float, bits));
        }
    }

    /// `require(condition, kind, subject, a, b)`, of which the last three are optional.
    fn requirement(&mut self, expr: ExprId, args: &[ExprId]) {
        let names = args.iter().skip(1).take(2).map(|&arg| self.file.bare_name(arg));
        let names: Option<Vec<_>> = names.collect();
        let named = |word: &str| FaultKind::ALL.into_iter().find(|kind| kind.name() == word);
        let kind = names.and_then(|names| named(names.first()?.text)).filter(|_| args.len() <= 5);
        let Some(kind) = kind else {
            let message =
                "expected `require(condition, kind)`, then perhaps a name and two integers";
            let help = format!("the kinds are {}", listed(FaultKind::ALL.map(FaultKind::name)));
            return self.report(Diagnostic::error(self.span(expr), message).with_help(help));
        };
        self.facts.meanings[expr] = Meaning::Require(kind);
        self.condition(args[0]);
        args.iter().skip(3).for_each(|&value| self.integer(value, "`require`"));
    }
}
