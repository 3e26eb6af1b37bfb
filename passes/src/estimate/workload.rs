//! The call that an estimate is for.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{
    Expr, ExprKind, Kernel, Param, StmtKind, VarId, walk, walk_exprs, walk_stmts,
};
use stripmine_ir::{BinOp, Value};

/// What a size or a count is taken to be. It is far beyond every threshold for small nests.
pub(super) const LARGE: i64 = 960;
/// What an offset, a radius or a stride is taken to be. It is no special case of any pass.
const SMALL: i64 = 5;
/// What an input is taken to be that only the passes made a bound of, such as a period.
const MEDIUM: i64 = 64;

/// The values of the inputs that decide how often each loop runs.
#[derive(Clone, Debug)]
pub struct Workload {
    pub(super) values: Vec<(VarId, Value)>,
    /// Whether they are those of a real call, so that the size of its data is known.
    pub is_real: bool,
    /// Those of the call, if one was given. They also tell where its arrays lie.
    pub(super) arguments: Option<Vec<Argument>>,
}

impl Workload {
    /// The `arguments` are the parameters of `kernel`, then its sizes.
    pub fn of_call(kernel: &Kernel, arguments: &[Argument]) -> Workload {
        let values = kernel.inputs().zip(arguments).filter_map(|pair| match pair {
            (Param::Scalar(var), &Argument::Scalar(value)) => Some((var, value)),
            _ => None,
        });
        Workload { values: values.collect(), is_real: true, arguments: Some(arguments.to_vec()) }
    }

    /// A call with long loops. The first size is `shrinking` times the second, and so on.
    pub(super) fn typical(kernel: &Kernel, shrinking: i64) -> Workload {
        let [starts, limits] = bounds(kernel);
        let strides = strides(kernel);
        let (mut values, mut is_real, mut large) = (Vec::new(), true, LARGE);
        for input in kernel.scalar_inputs() {
            let (var, is_size) = (&kernel.vars[input], kernel.sizes.contains(&input));
            let number = if is_size || (limits.contains(&input) && !starts.contains(&input)) {
                let next = (large / shrinking).max(SMALL);
                Some(std::mem::replace(&mut large, next))
            } else {
                (starts.contains(&input) || strides.contains(&input)).then_some(SMALL)
            };
            let guess = number.filter(|_| var.ty.is_integer());
            let guess =
                guess.map(|it| Value::integer(var.ty, i128::from(it).min(var.ty.range().1)));
            is_real &= var.fixed.is_some() || guess.is_none();
            values.extend(var.fixed.or(guess).map(|value| (input, value)));
        }
        Workload { values, is_real, arguments: None }
    }

    /// Gives a value to each further input that a loop of the `optimized` kernel is bounded by.
    pub(super) fn cover(&mut self, optimized: &Kernel) {
        let [starts, limits] = bounds(optimized);
        for input in optimized.scalar_inputs() {
            let ty = optimized.vars[input].ty;
            let is_bound = starts.contains(&input) || limits.contains(&input);
            if is_bound && ty.is_integer() && self.value(input).is_none() {
                self.values.push((input, Value::integer(ty, MEDIUM.into())));
                self.is_real = false;
            }
        }
    }

    /// The value of an expression of the inputs and their addresses, if a call was given.
    pub(super) fn on_entry(&self, kernel: &Kernel, expr: &Expr) -> Option<Value> {
        evaluate_on_entry(kernel, expr, self.arguments.as_ref()?)
    }

    pub fn value(&self, input: VarId) -> Option<Value> {
        self.values.iter().find(|own| own.0 == input).map(|own| own.1)
    }

    pub(crate) fn with(&self, input: VarId, value: Value) -> Workload {
        let others = self.values.iter().copied().filter(|own| own.0 != input);
        Workload { values: others.chain([(input, value)]).collect(), ..self.clone() }
    }
}

/// The variables from which loops get their lower bounds, and their upper bounds.
fn bounds(kernel: &Kernel) -> [FxHashSet<VarId>; 2] {
    let (mut starts, mut limits) = (Vec::new(), Vec::new());
    walk_stmts(&kernel.body, &mut |stmt| {
        if let Some(it) = stmt.as_for() {
            let (low, high) =
                if it.counts_down() { (&it.end, &it.start) } else { (&it.start, &it.end) };
            starts.push(low);
            limits.push(high);
        }
    });
    [starts, limits].map(|exprs| sources(kernel, exprs))
}

/// The integer parameters that scale a subscript, or that a loop or a counter steps by.
pub(crate) fn strides(kernel: &Kernel) -> Vec<VarId> {
    let mut factors = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| match &stmt.kind {
        StmtKind::For(for_loop) => factors.push(&for_loop.step),
        StmtKind::Assign(var, value) if value.ty.is_integer() => factors
            .extend(walk::as_increment(*var, value).map(|it| it.1).filter(|it| !it.reads_memory())),
        _ => {}
    });
    walk_exprs(&kernel.body, &mut |expr| match &expr.kind {
        ExprKind::Binary(BinOp::Mul, a, b) if expr.ty.is_integer() && !expr.reads_memory() => {
            factors.extend(
                [(a, b), (b, a)].iter().filter(|it| it.1.as_const().is_none()).map(|it| &**it.0),
            )
        }
        _ => {}
    });
    factors.retain(|factor| walk::uncast(factor).as_var().is_some());
    let (read, [_, limits]) = (sources(kernel, factors), bounds(kernel));
    let is_stride =
        |var: &VarId| read.contains(var) && !limits.contains(var) && !kernel.sizes.contains(var);
    kernel.scalar_inputs().filter(is_stride).collect()
}

/// The variables that `exprs` read, also by way of `let`s.
fn sources<'a>(kernel: &'a Kernel, mut exprs: Vec<&'a Expr>) -> FxHashSet<VarId> {
    let mut values = kernel.vars.side_table(None);
    walk_stmts(&kernel.body, &mut |stmt| {
        if let StmtKind::Let(var, value) = &stmt.kind {
            values[*var] = Some(value);
        }
    });
    let mut vars = FxHashSet::default();
    while let Some(expr) = exprs.pop() {
        expr.walk(&mut |part| {
            exprs.extend(part.as_var().filter(|&var| vars.insert(var)).and_then(|var| values[var]))
        });
    }
    vars
}
