//! Inlines calls: binds the parameters, and checks what the callee's signature promises.

use std::mem::{replace, take};

use stripmine_ir::loops::{Access, Block, Expr, Kernel, Relation, Requirement};
use stripmine_ir::{CmpOp, FaultKind, Span};

use super::places::View;
use super::returns::Exit;
use super::{Binding, Frame, Lowering, Result};
use crate::check::Meaning;
use crate::math::MathFunction;
use crate::syntax::ast::{ExprId, ExprKind, Function, ItemId, Param};

/// Inlines a math function into a kernel that another front end is building. Gives the statements
/// to run first, and the result.
pub fn inline_math(
    kernel: &mut Kernel,
    function: MathFunction,
    args: Vec<Expr>,
    span: Span,
) -> (Block, Expr) {
    let mut lowering = Lowering::new(function.definition(args[0].ty).0);
    lowering.kernel = take(kernel);
    let result = lowering.math_call(function, args, span).expect("one call passes no limit");
    *kernel = lowering.kernel;
    (lowering.block, result)
}

impl<'a> Lowering<'a> {
    /// The results of a call of a `fn` or a kernel, to be evaluated before any other effect.
    pub(super) fn call(&mut self, call: ExprId) -> Result<Vec<Expr>> {
        let (unit, span) = (self.frame.unit, self.span(call));
        let (Meaning::Item(item), ExprKind::Call(_, args)) =
            (unit.facts.meanings[call], self.syntax(call))
        else {
            unreachable!("the checker found the callee")
        };
        self.spend(span)?;
        let args = args.iter().map(|&arg| self.operand(arg)).collect::<Result<_>>()?;
        let Frame { fast, exact, site, .. } = self.frame;
        self.inline(Frame { fast, exact, site, ..Frame::new(unit) }, item, args, span)
    }

    pub(super) fn math_call(
        &mut self,
        function: MathFunction,
        args: Vec<Expr>,
        span: Span,
    ) -> Result<Expr> {
        if self.for_printing {
            return Ok(function.printed_call(&mut self.kernel, args, span));
        }
        let (unit, item) = function.definition(args[0].ty);
        let frame = Frame { site: Some(span), ..Frame::new(unit) };
        let args = args.into_iter().map(Binding::Value).collect();
        Ok(self.inline(frame, item, args, span)?.remove(0))
    }

    fn inline(
        &mut self,
        mut frame: Frame<'a>,
        item: ItemId,
        args: Vec<Binding>,
        span: Span,
    ) -> Result<Vec<Expr>> {
        let file = &frame.unit.file;
        let function = file.function(item).expect("only functions are called");
        frame.fast |= function.is_fast();
        frame.exit = Some(Exit::new(file.items[item].name.text, &function.results));
        let caller = replace(&mut self.frame, frame);
        self.bind_params(item, function, args, span)?;
        let results = self.inline_body(&function.body, span);
        self.frame = caller;
        results
    }

    fn bind_params(
        &mut self,
        item: ItemId,
        function: &'a Function,
        args: Vec<Binding>,
        span: Span,
    ) -> Result<()> {
        let mut arrays = Vec::new();
        for (param, arg) in function.params.iter().zip(args) {
            match arg {
                Binding::Memory(mut view) if view.scalar().is_none() => {
                    self.pin(&mut view);
                    self.check_subscripts(&mut view);
                    for extent in &mut view.shape {
                        *extent = self.steady("extent", replace(extent, Expr::int(0)));
                    }
                    self.frame.bindings.insert(param.name.span, Binding::Memory(view.clone()));
                    arrays.push((param, view));
                }
                scalar => {
                    let value = self.read(scalar)?;
                    let value = self.steady(param.name.text, value);
                    self.frame.bindings.insert(param.name.span, Binding::Value(value));
                }
            }
        }
        self.match_shapes(item, &arrays)?;
        self.check_fixed_values(function, span)?;
        self.check_restrict(&arrays, span)
    }

    /// Takes the sizes from the arguments, and requires the other extents to agree.
    fn match_shapes(&mut self, item: ItemId, arrays: &[(&Param, View)]) -> Result<()> {
        let unit = self.frame.unit;
        let extents = || {
            arrays.iter().flat_map(|(param, view)| {
                let extents = param.ty.shape.iter().zip(&view.shape);
                extents.map(|(&declared, actual)| (param.name, view.place.span, declared, actual))
            })
        };
        let mut sizes = unit.facts.sizes[item].iter().peekable();
        for (_, _, declared, actual) in extents() {
            if let Some(size) = sizes.next_if(|size| size.span == unit.file.exprs[declared].span) {
                self.frame.bindings.insert(size.span, Binding::Value(actual.clone()));
            }
        }
        for (name, span, declared, actual) in extents() {
            let expected = self.index(declared)?;
            if expected != *actual {
                let expected = self.steady("extent", expected);
                let condition = self.compare(CmpOp::Eq, actual.clone(), expected.clone(), span);
                let (kind, values) = (FaultKind::ShapeMismatch, [actual.clone(), expected]);
                let subject = name.text.to_owned();
                self.require(Requirement { condition, kind, subject, values }, span);
            }
        }
        Ok(())
    }

    fn check_fixed_values(&mut self, function: &Function, span: Span) -> Result<()> {
        let unit = self.frame.unit;
        for directive in &function.directives {
            let [input, value] = directive.args[..] else { continue };
            let (given, fixed) = (self.expr(input)?, Expr::constant(unit.evaluate(value)?));
            let (given, fixed) = (self.bits(given), self.bits(fixed));
            let condition = self.compare(CmpOp::Eq, given, fixed, span);
            let name = unit.file.bare_name(input).map_or("", |name| name.text);
            self.require(valueless(condition, FaultKind::FixedValue, name), span);
        }
        Ok(())
    }

    fn check_restrict(&mut self, arrays: &[(&Param, View)], span: Span) -> Result<()> {
        for (position, (a, a_view)) in arrays.iter().enumerate().filter(|(_, (a, _))| a.restrict) {
            for (other, (b, b_view)) in arrays.iter().enumerate() {
                let (a_place, b_place) = (&a_view.place, &b_view.place);
                let could_overlap = a_place.array == b_place.array
                    || self.kernel.may_overlap(a_place.array, b_place.array);
                let either_writes = a.access != Access::Read || b.access != Access::Read;
                if (position < other || !b.restrict) && either_writes && could_overlap {
                    self.spend(span)?;
                    let apart =
                        Expr::relation(Relation::Disjoint, a_place.clone(), b_place.clone());
                    self.require(valueless(apart, FaultKind::Overlap, a.name.text), a_place.span);
                }
            }
        }
        Ok(())
    }
}

fn valueless(condition: Expr, kind: FaultKind, subject: &str) -> Requirement {
    let values = [Expr::int(0), Expr::int(0)];
    Requirement { condition, kind, subject: subject.to_owned(), values }
}
