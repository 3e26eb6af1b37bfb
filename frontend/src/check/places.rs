//! Checks names, subscripts and fields.

use stripmine_ir::Diagnostic;

use super::infer::known;
use super::scope::Role;
use super::{Checker, Element, Meaning, Ty};
use crate::suggest::{counted, did_you_mean, listed};
use crate::syntax::ast::{ExprId, ExprKind, ItemKind, Name, Step};

impl Ty {
    pub(super) fn new(element: Element, rank: usize) -> Ty {
        match element {
            Element::Scalar(scalar) if rank == 0 => Ty::Scalar(known(scalar)),
            _ => Ty::Memory(element, rank),
        }
    }
}

impl<'s> Checker<'_, 's> {
    pub(super) fn place(&mut self, expr: ExprId, name: Name<'s>, steps: &[Step<'s>]) -> Ty {
        let whole = self.resolve(expr, name);
        let mut rank = if let Ty::Memory(_, rank) = whole { rank } else { 0 };
        let (mut ty, mut owner) = (whole, name);
        for step in steps {
            ty = match *step {
                Step::Subscript(index) => self.subscript(ty, index, owner, rank),
                Step::Field(field) => {
                    let ty = self.field(ty, field, owner);
                    (owner, rank) = (field, if let Ty::Memory(_, rank) = ty { rank } else { 0 });
                    ty
                }
            };
        }
        ty
    }

    fn resolve(&mut self, expr: ExprId, name: Name<'s>) -> Ty {
        if let Some(local) = self.scope.get(name.text) {
            self.facts.meanings[expr] = Meaning::Local(local.declared);
            self.variable_uses.push(name);
            return local.ty;
        }
        if let Some(&item) = self.constants.get(name.text)
            && let ItemKind::Const { ty, .. } = &self.file.items[item].kind
        {
            self.facts.meanings[expr] = Meaning::Item(item);
            self.uses[self.item].push((item, name.span));
            return self.type_of(ty);
        }
        if !self.has_given_up() {
            self.report(self.unknown_name(name));
        }
        Ty::Unknown
    }

    fn unknown_name(&self, name: Name) -> Diagnostic {
        let error = Diagnostic::error(name.span, format!("unknown name `{}`", name.text));
        let mut params = self.file.function(self.item).into_iter().flat_map(|f| &f.params);
        let in_signature = params.clone().any(|param| name.span.start < param.ty.span.end);
        if in_signature && params.any(|param| param.name.text == name.text) {
            error.with_help("an extent may use sizes, integer parameters and constants, not arrays")
        } else if in_signature {
            let help = "a size must stand alone as an extent somewhere, or be an integer parameter";
            did_you_mean(error.with_help(help), name.text, self.visible_names())
        } else if self.functions.contains_key(name.text) {
            error.with_help(format!("call it: `{}(…)`", name.text))
        } else {
            did_you_mean(error, name.text, self.visible_names().chain(["true", "false", "inf"]))
        }
    }

    fn visible_names(&self) -> impl Iterator<Item = &'s str> {
        self.scope.names().chain(self.constants.keys().copied())
    }

    /// `owner` is the array or field, of `rank` dimensions, that `index` subscripts.
    fn subscript(&mut self, ty: Ty, index: ExprId, owner: Name, rank: usize) -> Ty {
        self.integer(index, "a subscript");
        let message = match ty {
            Ty::Memory(element, left @ 1..) => return Ty::new(element, left - 1),
            Ty::Unknown => return ty,
            _ if rank == 0 => format!("`{}` is not an array", owner.text),
            _ => format!("too many subscripts: `{}` takes {rank}", owner.text),
        };
        self.error(self.span(index), message);
        Ty::Unknown
    }

    fn field(&mut self, ty: Ty, field: Name, owner: Name) -> Ty {
        let record = match ty {
            Ty::Memory(Element::Record(record), 0) => &self.file.items[record],
            Ty::Unknown => return ty,
            _ => {
                let message = format!("{} has no fields", self.describe(ty));
                let mut error = Diagnostic::error(field.span, message);
                if let Ty::Memory(Element::Record(_), _) = ty {
                    let help = format!("pick an element first: `{}[i].{}`", owner.text, field.text);
                    error = error.with_help(help);
                }
                self.report(error);
                return Ty::Unknown;
            }
        };
        let ItemKind::Record { fields, .. } = &record.kind else { unreachable!("it is a record") };
        if let Some(&index) = self.facts.fields.get(&(record.name.text, field.text)) {
            return self.type_of(&fields[index].1);
        }
        if !self.has_given_up() {
            let names = || fields.iter().map(|(name, _)| name.text);
            let message = format!("record `{}` has no field `{}`", record.name.text, field.text);
            let error = Diagnostic::error(field.span, message)
                .with_help(format!("its fields are {}", listed(names())));
            self.report(did_you_mean(error, field.text, names()));
        }
        Ty::Unknown
    }

    /// Reports why the place `expr` cannot be written, if it cannot.
    pub(super) fn require_writable(&mut self, expr: ExprId) {
        let ExprKind::Place(name, _) = self.file.exprs[expr].kind else { return };
        let (role, declared) = match (self.scope.get(name.text), self.facts.meanings[expr]) {
            (Some(local), _) => (local.role, local.declared),
            (None, Meaning::Item(item)) => (Role::Constant, self.file.items[item].name.span),
            _ => return,
        };
        let name = name.text;
        let copy = || format!("copy it first: `let mut {name} = {name};`");
        let (reason, help) = match role {
            Role::Writable => return,
            Role::Let => ("is not `mut`", format!("declare it with `let mut {name}`")),
            Role::LoopVariable => ("is a loop variable", "use `while`, or a `step`".to_owned()),
            Role::Size => ("is a size", copy()),
            Role::ScalarParam => ("is a scalar parameter", copy()),
            Role::KernelArray => ("is read-only", format!("declare it as `{name}: mut …`")),
            Role::FnArray => ("belongs to a `fn`", "only a `kernel` writes to arrays".to_owned()),
            Role::Constant => ("is a constant", "use a `let mut` variable".to_owned()),
        };
        let message = format!("cannot write to `{name}`, which {reason}");
        let error = Diagnostic::error(self.span(expr), message).with_help(help);
        self.report(error.with_related(declared, "declared here"));
    }

    pub(super) fn describe(&mut self, ty: Ty) -> String {
        let name = |element| match element {
            Element::Scalar(scalar) => scalar.name(),
            Element::Record(record) => self.file.items[record].name.text,
        };
        match ty {
            Ty::Memory(element, 0) => format!("record `{}`", name(element)),
            Ty::Memory(element, rank) => {
                format!("an array of {} with {}", name(element), counted(rank, "dimension"))
            }
            Ty::Scalar(var) => self.types.set(var).to_string(),
            Ty::Unknown => "a value".to_owned(),
        }
    }

    /// Checks that `expr` is a place of the array or record type `expected`.
    pub(super) fn memory_of(&mut self, expr: ExprId, expected: Ty) {
        match (expected, self.operand(expr)) {
            (Ty::Unknown, _) | (_, Ty::Unknown) => {}
            (Ty::Memory(a, a_rank), Ty::Memory(b, b_rank)) if (a, a_rank) == (b, b_rank) => {}
            (_, found) => {
                let (expected, found) = (self.describe(expected), self.describe(found));
                self.error(self.span(expr), format!("expected {expected}, found {found}"));
            }
        }
    }

    /// The type of an expression that need not be a scalar.
    pub(super) fn operand(&mut self, expr: ExprId) -> Ty {
        match &self.file.exprs[expr].kind {
            ExprKind::Place(name, steps) => self.place(expr, *name, steps),
            _ => Ty::Scalar(self.expr(expr)),
        }
    }

    /// The first variable that is used in what `check` checks.
    pub(super) fn first_variable(&mut self, check: impl FnOnce(&mut Self)) -> Option<Name<'s>> {
        let before = self.variable_uses.len();
        check(self);
        self.variable_uses.get(before).copied()
    }
}
