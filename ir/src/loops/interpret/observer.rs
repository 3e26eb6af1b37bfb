//! Watching a run. Nothing here affects what a kernel means.

use super::{Halt, Machine, Step};
use crate::loops::{ArrayId, Expr, Label, Place, Stmt, VarId};
use crate::{Span, Value};

pub trait Observer {
    /// Asked before each statement and each iteration. `false` stops the run.
    fn may_continue(&mut self) -> bool {
        true
    }

    /// A variable or an element was read or written.
    fn access(&mut self, _event: &Event) {}

    /// An arithmetic operation, a cast or a bitcast was carried out.
    fn operation(&mut self, _expr: &Expr, _operands: &[Value], _result: Value) {}

    /// Any expression was evaluated, after those of its operands that it needed.
    fn evaluated(&mut self, _expr: &Expr, _value: Value) {}

    /// A local array got this many bytes.
    fn allocated(&mut self, _bytes: usize) {}

    /// A subscript of `place` that is marked as in bounds is not. The fault follows.
    fn false_proof(&mut self, _place: &Place) {}
}

#[derive(Clone, Copy, Debug)]
pub struct Event<'a> {
    pub location: Location,
    /// A `let` writes its variable, and so does each iteration of a `for`.
    pub write: bool,
    pub value: Value,
    /// The reference, if the location is in memory.
    pub place: Option<&'a Place>,
    /// The span of the reference, or of the statement that writes a variable.
    pub span: Span,
    /// The innermost statement. For bounds and conditions it is the loop or the `if`.
    pub stmt: &'a Stmt,
    /// Those of the loops around the access, outermost first. The bounds of a `for` are outside it,
    /// and the condition of a `while` is inside.
    pub iterations: &'a [Iteration],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    Var(VarId),
    /// The first byte of an element.
    Memory(Region, usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Region {
    /// The slice that holds all array arguments.
    Arguments,
    Constant(ArrayId),
    /// A local array, and how often its declaration has run.
    Local(ArrayId, u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Iteration {
    pub label: Label,
    /// How many iterations came before it since the loop was entered.
    pub count: u64,
    /// The loop variable, or `count` in a `while`.
    pub value: i64,
}

impl Machine<'_> {
    pub(super) fn ask_to_continue(&mut self) -> Step<()> {
        let stopped = self.observer.as_mut().is_some_and(|observer| !observer.may_continue());
        if stopped { Err(Halt::Stopped) } else { Ok(()) }
    }

    pub(super) fn observe_operation(
        &mut self,
        expr: &Expr,
        operands: &[Value],
        result: Value,
    ) -> Value {
        if let Some(observer) = &mut self.observer {
            observer.operation(expr, operands, result);
        }
        result
    }

    pub(super) fn observe_var(&mut self, var: VarId, write: bool, span: Span) {
        if let (Some(observer), Some(stmt)) = (&mut self.observer, self.stmt) {
            let (location, value) = (Location::Var(var), self.vars[var]);
            let iterations = &self.iterations;
            observer.access(&Event { location, write, value, place: None, span, stmt, iterations });
        }
    }

    pub(super) fn observe_memory(&mut self, place: &Place, at: usize, write: bool, value: Value) {
        let location = Location::Memory(self.region(place.array), at);
        if let (Some(observer), Some(stmt)) = (&mut self.observer, self.stmt) {
            let (place, span, iterations) = (Some(place), place.span, &self.iterations);
            observer.access(&Event { location, write, value, place, span, stmt, iterations });
        }
    }
}
