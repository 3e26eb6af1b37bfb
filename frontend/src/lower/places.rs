//! Lowers places, and copies records.

use std::sync::Arc;

use stripmine_ir::loops::{
    Array, ArrayId, Expr, For, Place, Requirement, StmtKind, Storage, Subscript,
};
use stripmine_ir::{CmpOp, Element, FaultKind, Scalar, Span, Value};

use super::items::ItemValue;
use super::{Binding, Lowering, Result};
use crate::check::Meaning;
use crate::stack::descend;
use crate::syntax::ast::{ExprId, ExprKind, Name, Step};

/// An array field of a record with up to this many elements is copied without a loop.
const MAX_UNROLLED_COPY: i64 = 16;

/// An array or a record, or the part of one that some subscripts and fields lead to.
#[derive(Clone)]
pub(super) struct View {
    pub place: Place,
    pub element: Element,
    /// The extents that have no subscript yet.
    pub shape: Vec<Expr>,
    /// The extents of the last subscripts, which nothing has checked so far.
    unchecked: Vec<Expr>,
}

impl View {
    pub fn scalar(&self) -> Option<Scalar> {
        self.element.as_scalar().filter(|_| self.shape.is_empty())
    }

    fn subscript(mut self, index: Expr) -> View {
        self.unchecked.push(self.shape.remove(0));
        self.place.subscripts.push(Subscript::new(index));
        self
    }

    fn field(mut self, index: usize) -> View {
        let Element::Record(record) = self.element else { unreachable!("it has a field") };
        let field = &record.fields[index];
        self.place.fields.push(index);
        self.shape = field.shape.iter().map(|&extent| Expr::int(extent as i64)).collect();
        View { element: field.element.clone(), ..self }
    }
}

impl Lowering<'_> {
    fn whole(&self, array: ArrayId) -> View {
        let declared = &self.kernel.arrays[array];
        let (element, shape) = (declared.element.clone(), declared.shape.clone());
        View { place: Place::new(array, [], declared.span), element, shape, unchecked: Vec::new() }
    }

    pub(super) fn bind_array(&mut self, name: Name, array: ArrayId) -> View {
        let view = self.whole(array);
        self.frame.bindings.insert(name.span, Binding::Memory(view.clone()));
        view
    }

    /// What any expression stands for: a scalar that is in memory is still a [`View`].
    pub(super) fn operand(&mut self, expr: ExprId) -> Result<Binding> {
        let ExprKind::Place(_, steps) = self.syntax(expr) else {
            return self.expr(expr).map(Binding::Value);
        };
        let (unit, span) = (self.frame.unit, self.span(expr));
        let mut view = match self.root(expr) {
            Binding::Value(value) => return Ok(Binding::Value(value.at(span))),
            Binding::Memory(view) => view,
        };
        view.place.span = span;
        for step in steps {
            view = match *step {
                Step::Subscript(index) => view.subscript(self.index(index)?),
                Step::Field(field) => {
                    let index = unit.facts.fields[&(view.element.name(), field.text)];
                    view.field(index)
                }
            };
        }
        Ok(Binding::Memory(view))
    }

    fn root(&mut self, place: ExprId) -> Binding {
        let unit = self.frame.unit;
        let item = match unit.facts.meanings[place] {
            Meaning::Local(declared) => return self.frame.bindings[&declared].clone(),
            Meaning::Item(item) => item,
            _ => unreachable!("the checker resolves every name"),
        };
        match &unit.values[item] {
            ItemValue::Scalar(value) => Binding::Value(Expr::constant(*value)),
            ItemValue::Array(array) if let Storage::Constant(bytes) = &array.storage => {
                let span = self.locate(array.span);
                let array = *self
                    .tables
                    .entry(Arc::as_ptr(bytes).addr())
                    .or_insert_with(|| self.kernel.arrays.push(Array { span, ..array.clone() }));
                Binding::Memory(self.whole(array))
            }
            _ => unreachable!("a constant is evaluated before its users"),
        }
    }

    pub(super) fn view(&mut self, expr: ExprId) -> Result<View> {
        match self.operand(expr)? {
            Binding::Memory(view) => Ok(view),
            Binding::Value(_) => unreachable!("the checker found it to be in memory"),
        }
    }

    /// The scalar that an operand holds.
    pub(super) fn read(&mut self, operand: Binding) -> Result<Expr> {
        let mut view = match operand {
            Binding::Value(value) => return Ok(value),
            Binding::Memory(view) => view,
        };
        let (ty, span) = (view.scalar().expect("the checker found a scalar"), view.place.span);
        self.spend(span)?;
        // A math function must not look as if it could fail.
        if self.frame.site.is_some() {
            #[expect(
                clippy::disallowed_methods,
                reason = "a math function limits its subscripts itself"
            )]
            view.place.subscripts.iter_mut().for_each(Subscript::vouch);
        }
        Ok(match self.constant_element(&view.place, ty) {
            Some(value) => Expr::constant(value).at(span),
            None => Expr::load(view.place, ty),
        })
    }

    fn constant_element(&self, place: &Place, ty: Scalar) -> Option<Value> {
        let array = &self.kernel.arrays[place.array];
        let Storage::Constant(bytes) = &array.storage else { return None };
        let position =
            place.indices().zip(&array.shape).try_fold(0i64, |outer, (index, extent)| {
                let (index, extent) = (index.as_int()?, extent.as_int()?);
                (0..extent).contains(&index).then(|| outer * extent + index)
            })?;
        Some(Value::read(ty, &bytes[position as usize * ty.bytes() as usize..]))
    }

    /// Evaluates the subscripts of `view` here, so that it can stand in for a parameter.
    pub(super) fn pin(&mut self, view: &mut View) {
        for index in view.place.indices_mut() {
            *index = self.steady("index", std::mem::replace(index, Expr::int(0)));
        }
    }

    /// Checks the subscripts of a pinned view, which count even if it is never used.
    pub(super) fn check_subscripts(&mut self, view: &mut View) {
        let (place, span) = (&view.place, view.place.span);
        let unchecked = place.indices().skip(place.subscripts.len() - view.unchecked.len());
        for (index, extent) in unchecked.zip(view.unchecked.drain(..)) {
            let extent = self.steady("extent", extent);
            if self.counters.iter().any(|(var, end)| index.as_var() == Some(*var) && *end == extent)
            {
                continue;
            }
            let from_zero = self.compare(CmpOp::Ge, index.clone(), Expr::int(0), span);
            let below = self.compare(CmpOp::Lt, index.clone(), extent.clone(), span);
            let condition = match from_zero.as_const() {
                Some(known) if known.is_true() => below,
                _ => from_zero.and(below),
            };
            let subject = self.kernel.arrays[place.array].name.clone();
            let values = [index.clone(), extent];
            self.require(
                Requirement { condition, kind: FaultKind::OutOfBounds, subject, values },
                span,
            );
        }
    }

    pub(super) fn require(&mut self, requirement: Requirement, span: Span) {
        if requirement.condition.as_const() != Some(true.into()) {
            self.emit(StmtKind::Require(Box::new(requirement)), span);
        }
    }

    /// Assigns one record to another, field by field.
    pub(super) fn copy_record(&mut self, mut to: View, mut from: View, span: Span) -> Result<()> {
        for view in [&mut to, &mut from] {
            self.pin(view);
            // Otherwise the first field does the checking.
            if view.element.size() == 0 {
                self.check_subscripts(view);
            }
        }
        self.copy(to, from, span)
    }

    fn copy(&mut self, to: View, from: View, span: Span) -> Result<()> {
        self.spend(span)?;
        let count = to.shape.iter().filter_map(Expr::as_int).fold(1, i64::saturating_mul);
        let mut part = |select: &dyn Fn(View) -> View| {
            let (to, from) = (select(to.clone()), select(from.clone()));
            descend(|| self.copy(to, from, span))
        };
        match (to.shape.first().and_then(Expr::as_int), &to.element) {
            _ if count == 0 => Ok(()),
            (Some(extent), _) if count > MAX_UNROLLED_COPY => {
                self.copy_loop(to, from, extent, span)
            }
            (Some(extent), _) => (0..extent)
                .try_for_each(|index| part(&|view| view.subscript(Expr::int(index).at(span)))),
            (None, Element::Record(record)) => {
                (0..record.fields.len()).try_for_each(|index| part(&|view| view.field(index)))
            }
            (None, &Element::Scalar(ty)) => {
                self.emit(StmtKind::Store(to.place, Expr::load(from.place, ty)), span);
                Ok(())
            }
        }
    }

    fn copy_loop(&mut self, to: View, from: View, extent: i64, span: Span) -> Result<()> {
        let var = self.kernel.new_var("k", Scalar::I64, false, span);
        let [to, from] = [to, from].map(|view| view.subscript(self.kernel.read(var)));
        let (body, ()) = self.loop_body(span, |this| descend(|| this.copy(to, from, span)))?;
        let copy = For::new(self.kernel.new_label(), var, Expr::int(0), Expr::int(extent), body);
        self.emit(StmtKind::For(Box::new(copy)), span);
        Ok(())
    }
}
