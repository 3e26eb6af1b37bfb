//! Checks constants, records and signatures.

use stripmine_ir::loops::Access;
use stripmine_ir::{Diagnostic, Scalar, Span};

use super::infer::known;
use super::scope::{Local, Role};
use super::{Checker, Element, Ty};
use crate::limits::{MAX_OPERATIONS, MAX_RANK, too_many_operations};
use crate::suggest::{did_you_mean, foreign_type};
use crate::syntax::ast::{self, ExprId, ExprKind, Function, ItemId, ItemKind, Name, Param};

impl<'s> Checker<'_, 's> {
    /// Constants, records and functions have a namespace each.
    pub(super) fn declare_items(&mut self) {
        for (id, item) in self.file.items.iter() {
            let namespace = match &item.kind {
                ItemKind::Const { .. } => &mut self.constants,
                ItemKind::Record { .. } => &mut self.facts.records,
                ItemKind::Function(_) => &mut self.functions,
            };
            let first = *namespace.entry(item.name.text).or_insert(id);
            if first != id {
                self.duplicate(item.name, self.file.items[first].name.span);
            } else if let ItemKind::Record { fields, .. } = &item.kind {
                for (index, (field, _)) in fields.iter().enumerate() {
                    let key = (item.name.text, field.text);
                    if let Some(first) = self.facts.fields.insert(key, index) {
                        self.duplicate(*field, fields[first].0.span);
                    }
                }
            }
        }
    }

    fn duplicate(&mut self, name: Name, first: Span) {
        let error = Diagnostic::error(name.span, format!("`{}` is defined twice", name.text));
        self.report(error.with_related(first, "first here"));
    }

    pub(super) fn check_item(&mut self, item: ItemId) {
        self.item = item;
        let errors = self.errors.len();
        match &self.file.items[item].kind {
            ItemKind::Const { ty, value } => self.constant(ty, *value),
            ItemKind::Record { fields, .. } => {
                for (_, ty) in fields {
                    self.written_type(ty);
                    self.extents(ty);
                }
            }
            ItemKind::Function(function) => self.function(function),
        }
        self.settle_types(errors);
        self.scope.rewind(0);
        self.variable_uses.clear();
    }

    /// Refuses what inlining would make too large, without taking the time to inline it.
    pub(super) fn check_inlined_sizes(&mut self) {
        let mut inlined = self.operations.clone();
        for item in self.facts.order.clone() {
            let callees =
                self.uses[item].iter().filter(|&&(used, _)| self.file.function(used).is_some());
            let calls = callees.map(|&(callee, _)| inlined[callee].saturating_add(1));
            inlined[item] = calls.fold(inlined[item], usize::saturating_add);
            if inlined[item] > MAX_OPERATIONS
                && self.file.function(item).is_some_and(|f| f.is_kernel)
            {
                self.report(too_many_operations(self.file.items[item].name.span));
            }
        }
    }

    fn constant(&mut self, ty: &ast::Type<'s>, value: ExprId) {
        self.written_type(ty);
        self.extents(ty);
        match ty.element {
            ast::Element::Scalar(scalar) => self.constant_value(value, scalar, ty.shape.len()),
            ast::Element::Record(name) if self.facts.records.contains_key(name.text) => {
                self.error(ty.span, "a constant cannot be a record")
            }
            ast::Element::Record(_) => {}
        }
    }

    fn constant_value(&mut self, value: ExprId, ty: Scalar, rank: usize) {
        match &self.file.exprs[value].kind {
            _ if rank == 0 => self.expr_of(value, known(ty)),
            _ if rank > MAX_RANK => {}
            ExprKind::List(items) => {
                items.iter().for_each(|&item| self.constant_value(item, ty, rank - 1))
            }
            ExprKind::Bytes(_) if rank == 1 && ty == Scalar::U8 => {}
            ExprKind::Bytes(_) => self.error(self.span(value), "a byte string is one row of u8"),
            _ => self.error(self.span(value), "expected a list of values in `[ ]`"),
        }
    }

    fn function(&mut self, function: &Function<'s>) {
        // The extents may use any scalar parameter and any size, but no array.
        let (scalars, arrays): (Vec<_>, Vec<_>) =
            function.params.iter().partition(|param| param.ty.as_scalar().is_some());
        scalars.iter().for_each(|param| self.param(function, param));
        for &extent in arrays.iter().flat_map(|param| &param.ty.shape) {
            if let Some(name) = self.file.bare_name(extent)
                && self.scope.get(name.text).is_none()
                && !self.constants.contains_key(name.text)
            {
                self.declare(name, Ty::Scalar(known(Scalar::I64)), Role::Size);
                self.facts.sizes[self.item].push(name);
            }
        }
        arrays.iter().for_each(|param| self.extents(&param.ty));
        self.kernel_directives(&function.directives);
        arrays.iter().for_each(|param| self.param(function, param));
        self.body(function);
    }

    fn param(&mut self, function: &Function, param: &Param<'s>) {
        let ty = self.written_type(&param.ty);
        let (name, qualified) = (param.name, param.access != Access::Read || param.restrict);
        let role = match ty {
            Ty::Scalar(_) => Role::ScalarParam,
            _ if param.access != Access::Read => Role::Writable,
            _ if function.is_kernel => Role::KernelArray,
            _ => Role::FnArray,
        };
        if qualified && role == Role::ScalarParam {
            let message = format!("`{}` is a scalar, and so it is passed by value", name.text);
            let help = "`mut`, `out` and `restrict` are for arrays and records; return the value";
            self.report(Diagnostic::error(name.span, message).with_help(help));
        } else if qualified && !function.is_kernel {
            let message = "the parameters of a `fn` cannot be `mut`, `out` or `restrict`";
            self.report(Diagnostic::error(name.span, message).with_help("make it a `kernel`"));
        }
        if let Some(first) = self.declare(name, ty, role) {
            self.duplicate(name, first.declared);
        }
    }

    /// Returns the local that the new one hides.
    pub(super) fn declare(&mut self, name: Name<'s>, ty: Ty, role: Role) -> Option<Local> {
        if let Ty::Scalar(var) = ty {
            self.pending.locals.push((name.span, var));
        }
        self.scope.declare(name.text, Local { declared: name.span, ty, role })
    }

    pub(super) fn extents(&mut self, ty: &ast::Type<'s>) {
        ty.shape.iter().for_each(|&extent| self.integer(extent, "an extent"));
    }

    /// The type of a declaration in another item, which reports its errors itself.
    pub(super) fn type_of(&self, ty: &ast::Type) -> Ty {
        let element = match ty.element {
            ast::Element::Scalar(scalar) => Some(Element::Scalar(scalar)),
            ast::Element::Record(name) => {
                self.facts.records.get(name.text).map(|&record| Element::Record(record))
            }
        };
        element.map_or(Ty::Unknown, |element| Ty::new(element, ty.shape.len()))
    }

    /// The type of a declaration in this item.
    pub(super) fn written_type(&mut self, ty: &ast::Type<'s>) -> Ty {
        if ty.shape.len() > MAX_RANK {
            let rank = ty.shape.len();
            self.error(ty.span, format!("this array has rank {rank}, and the limit is {MAX_RANK}"));
        }
        if let ast::Element::Record(name) = ty.element {
            match self.facts.records.get(name.text) {
                Some(&record) => self.uses[self.item].push((record, name.span)),
                None if self.has_given_up() => {}
                None => self.report(self.unknown_type(name)),
            }
        }
        self.type_of(ty)
    }

    fn unknown_type(&self, name: Name) -> Diagnostic {
        let error = Diagnostic::error(name.span, format!("unknown type `{}`", name.text));
        if let Some(scalar) = foreign_type(name.text) {
            return error.with_help(format!("write `{scalar}`"));
        }
        let known = self.facts.records.keys().copied().chain(Scalar::ALL.map(Scalar::name));
        did_you_mean(error, name.text, known)
    }
}
