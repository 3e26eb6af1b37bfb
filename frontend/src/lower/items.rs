//! Evaluates constants and lays out records.

use std::sync::Arc;

use stripmine_ir::loops::{Array, Expr, MAX_EXTENT, StmtKind, Storage, interpret, walk_stmts};
use stripmine_ir::{Arena, Diagnostic, Element, Record, Scalar, Span, Value};

use super::{Lowering, Result, error};
use crate::check::Facts;
use crate::limits::MAX_NESTING;
use crate::suggest::counted;
use crate::syntax::ast::{self, ExprId, ExprKind, File, Item, ItemId, ItemKind, Name};
use crate::syntax::parse_value;

/// A checked file, with the values of its items.
pub struct Unit<'s> {
    pub file: File<'s>,
    pub(super) facts: Facts<'s>,
    pub(super) values: Arena<ItemId, ItemValue>,
}

#[derive(Clone)]
pub(super) enum ItemValue {
    /// A function, or an item whose turn has not come.
    None,
    Scalar(Value),
    Array(Array),
    /// With the number of records that nest in it, itself included.
    Record(Arc<Record>, usize),
}

impl<'s> Unit<'s> {
    /// Evaluates the items in order. `overrides` gives other literals for some of the constants.
    pub fn new(file: File<'s>, facts: Facts<'s>, overrides: &[(String, String)]) -> Result<Self> {
        let values = file.items.side_table(ItemValue::None);
        let mut unit = Unit { file, facts, values };
        for position in 0..unit.facts.order.len() {
            let item = unit.facts.order[position];
            unit.values[item] = unit.item_value(&unit.file.items[item], overrides)?;
        }
        Ok(unit)
    }

    fn item_value(&self, item: &Item, overrides: &[(String, String)]) -> Result<ItemValue> {
        let (ty, value) = match &item.kind {
            ItemKind::Const { ty, value } => (ty, *value),
            ItemKind::Record { packed, fields } => return self.record(item.name, *packed, fields),
            ItemKind::Function(_) => return Ok(ItemValue::None),
        };
        match (ty.as_scalar(), overrides.iter().rfind(|(name, _)| name == item.name.text)) {
            (Some(_), None) => self.evaluate(value).map(ItemValue::Scalar),
            (Some(ty), Some((_, text))) => given(item.name, text, ty).map(ItemValue::Scalar),
            (None, None) => self.array(item.name, ty, value).map(ItemValue::Array),
            (None, Some(_)) => {
                error(item.name.span, format!("cannot set `{}`: it is an array", item.name.text))
            }
        }
    }

    /// The value of an expression that uses no variable.
    pub(super) fn evaluate(&self, expr: ExprId) -> Result<Value> {
        let span = self.file.exprs[expr].span;
        let mut lowering = Lowering::new(self);
        let value = lowering.expr(expr)?;
        if let (Some(value), []) = (value.as_const(), &lowering.block[..]) {
            return Ok(value);
        }
        let mut open_ended = false;
        walk_stmts(&lowering.block, &mut |stmt| {
            open_ended |= stmt.is_loop() || matches!(stmt.kind, StmtKind::Alloc { .. })
        });
        if open_ended {
            return error(span, "a constant cannot call a function with a loop or a local array");
        }
        lowering.kernel.results = vec![value.ty];
        lowering.emit(StmtKind::Return(vec![value]), span);
        lowering.kernel.body = lowering.block;
        match interpret::run(&lowering.kernel, &[], &mut []) {
            Ok(results) => Ok(results[0]),
            Err(fault) => error(span, format!("this constant has no value: {fault}")),
        }
    }

    pub(super) fn element(&self, ty: &ast::Type) -> Element {
        match ty.element {
            ast::Element::Scalar(scalar) => Element::Scalar(scalar),
            ast::Element::Record(name) => Element::Record(self.named_record(name).0.clone()),
        }
    }

    fn named_record(&self, name: Name) -> (&Arc<Record>, usize) {
        match &self.values[self.facts.records[name.text]] {
            ItemValue::Record(record, depth) => (record, *depth),
            _ => unreachable!("a record is laid out before its users"),
        }
    }

    fn shape(&self, ty: &ast::Type) -> Result<Vec<u64>> {
        let extent = |&expr: &ExprId| match self.evaluate(expr)?.as_i64() {
            extent @ 0..=MAX_EXTENT => Ok(extent as u64),
            extent => {
                let message = format!("an extent lies in 0..=2^48, but this is {extent}");
                error(self.file.exprs[expr].span, message)
            }
        };
        ty.shape.iter().map(extent).collect()
    }

    fn record(&self, name: Name, packed: bool, fields: &[(Name, ast::Type)]) -> Result<ItemValue> {
        let (mut members, mut depth) = (Vec::with_capacity(fields.len()), 1);
        for (field, ty) in fields {
            members.push((field.text.to_owned(), self.element(ty), self.shape(ty)?));
            if let ast::Element::Record(inner) = ty.element {
                depth = depth.max(self.named_record(inner).1 + 1);
            }
        }
        if depth > MAX_NESTING {
            return error(
                name.span,
                format!("records nest deeper than the limit of {MAX_NESTING}"),
            );
        }
        match Record::new(name.text.to_owned(), packed, members) {
            Some(record) => Ok(ItemValue::Record(Arc::new(record), depth)),
            None => error(name.span, format!("`{}` passes the limit of 2^48 bytes", name.text)),
        }
    }

    fn array(&self, name: Name, ty: &ast::Type, value: ExprId) -> Result<Array> {
        let (shape, mut bytes) = (self.shape(ty)?, Vec::new());
        self.append_elements(value, &shape, &mut bytes)?;
        Ok(Array {
            name: name.text.to_owned(),
            element: self.element(ty),
            shape: shape.iter().map(|&extent| Expr::int(extent as i64)).collect(),
            strides: None,
            storage: Storage::Constant(bytes.into()),
            span: name.span,
        })
    }

    fn append_elements(&self, value: ExprId, shape: &[u64], bytes: &mut Vec<u8>) -> Result<()> {
        let syntax = &self.file.exprs[value];
        let expect = |found: usize| match shape[0] as usize {
            expected if expected == found => Ok(()),
            expected => error(
                syntax.span,
                format!("expected {}, found {found}", counted(expected, "element")),
            ),
        };
        match &syntax.kind {
            ExprKind::List(items) => {
                expect(items.len())?;
                items
                    .iter()
                    .try_for_each(|&item| self.append_elements(item, &shape[1..], bytes))?;
            }
            ExprKind::Bytes(string) => {
                expect(string.len())?;
                bytes.extend(string);
            }
            _ => {
                let value = self.evaluate(value)?;
                bytes.extend(&value.bits().to_le_bytes()[..value.ty().bytes() as usize]);
            }
        }
        Ok(())
    }
}

/// The value that the options give to a constant, a size or a parameter.
pub(super) fn given(name: Name, text: &str, ty: Scalar) -> Result<Value> {
    parse_value(text, ty).map_err(|problem| bad_value(name.text, name.span, &problem))
}

pub(super) fn bad_value(name: &str, span: Span, problem: &str) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(span, format!("cannot set `{name}`: {problem}")))
}
