//! The reference interpreter: a kernel means what this does with it.
//!
//! It runs one statement at a time, checks every subscript whatever a pass has proven about it, and
//! knows nothing of `@fast` or any other directive. All array arguments lie in one slice of bytes,
//! so they may start anywhere and overlap in any way.

mod expr;
mod memory;
mod observer;
mod stmt;

pub use observer::{Event, Iteration, Location, Observer, Region};

use super::{ArrayId, Expr, ExprKind, Kernel, Param, Stmt, Storage, VarId};
use crate::{Arena, Fault, FaultKind, FaultSite, Span, Value};
use memory::Binding;
use stmt::Flow;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    /// A scalar parameter or a size.
    Scalar(Value),
    /// The offset in the memory at which an array starts.
    Array(usize),
}

/// Calls `kernel`. The arguments are its parameters, then its sizes.
///
/// # Panics
///
/// If the arguments do not match the signature, an array reaches past the end of `memory`, or the
/// kernel calls its host. The address of a view is an offset in `memory`.
pub fn run(
    kernel: &Kernel,
    arguments: &[Argument],
    memory: &mut [u8],
) -> Result<Vec<Value>, Fault> {
    let checks = kernel.entry_checks();
    finished(Machine::new(kernel, memory).call(arguments, &checks))
        .expect("only an observer stops a run")
}

/// Like [`run`], and tells `observer` what happens. Gives `None` if the observer stopped the run.
pub fn run_observed(
    kernel: &Kernel,
    arguments: &[Argument],
    memory: &mut [u8],
    observer: &mut dyn Observer,
) -> Option<Result<Vec<Value>, Fault>> {
    let checks = kernel.entry_checks();
    let mut machine = Machine::new(kernel, memory);
    machine.observer = Some(observer);
    finished(machine.call(arguments, &checks))
}

/// The value of `expr`, an extent for instance, given some of the kernel's variables.
///
/// Gives `None` if it mentions any other variable, or an array that is not a constant.
pub fn evaluate(
    kernel: &Kernel,
    expr: &Expr,
    known: &[(VarId, Value)],
) -> Option<Result<Value, Fault>> {
    let is_unknown = &mut |part: &Expr| match &part.kind {
        ExprKind::Var(var) => known.iter().all(|(given, _)| given != var),
        ExprKind::Load(place) => {
            !matches!(kernel.arrays[place.array].storage, Storage::Constant(_))
        }
        ExprKind::Relation(..) => true,
        _ => false,
    };
    if expr.any(is_unknown) {
        return None;
    }
    let mut machine = Machine::new(kernel, &mut []);
    for &(var, value) in known {
        machine.vars[var] = value;
    }
    finished(machine.eval(expr))
}

/// The value of a guard, or of a part of one, for a call with these `arguments`. The offset of an
/// array may be its address, as no memory is read. Gives `None` if it needs more than the inputs.
pub fn evaluate_on_entry(kernel: &Kernel, expr: &Expr, arguments: &[Argument]) -> Option<Value> {
    let is_unknown = &mut |part: &Expr| match &part.kind {
        ExprKind::Var(var) => kernel.scalar_inputs().all(|input| input != *var),
        _ => matches!(part.kind, ExprKind::Load(_)),
    };
    let mut machine = Machine::new(kernel, &mut []);
    machine.bind(arguments);
    (!expr.any(is_unknown)).then(|| machine.eval(expr).ok())?
}

/// Why a run ends before the kernel does.
enum Halt {
    Fault(Box<Fault>),
    Stopped,
}

type Step<T> = Result<T, Halt>;

fn fault(kind: FaultKind, span: Span, subject: &str, values: [i64; 2]) -> Halt {
    let site = FaultSite { kind, span, subject: subject.to_owned() };
    Halt::Fault(Box::new(Fault { site, values }))
}

fn finished<T>(outcome: Step<T>) -> Option<Result<T, Fault>> {
    match outcome {
        Ok(value) => Some(Ok(value)),
        Err(Halt::Fault(fault)) => Some(Err(*fault)),
        Err(Halt::Stopped) => None,
    }
}

/// The state of one call.
struct Machine<'a> {
    kernel: &'a Kernel,
    /// The bytes of the array arguments.
    memory: &'a mut [u8],
    vars: Arena<VarId, Value>,
    arrays: Arena<ArrayId, Binding>,
    /// Whether `i64` arithmetic has wrapped since the innermost `exact` began.
    wrapped: bool,

    // The rest is only for the observer.
    observer: Option<&'a mut dyn Observer>,
    stmt: Option<&'a Stmt>,
    iterations: Vec<Iteration>,
}

impl<'a> Machine<'a> {
    fn new(kernel: &'a Kernel, memory: &'a mut [u8]) -> Machine<'a> {
        Machine {
            kernel,
            memory,
            vars: kernel.vars.values().map(|var| Value::zero(var.ty)).collect(),
            arrays: kernel.arrays.side_table(Binding::default()),
            wrapped: false,
            observer: None,
            stmt: None,
            iterations: Vec::new(),
        }
    }

    fn call(mut self, arguments: &[Argument], checks: &'a [Stmt]) -> Step<Vec<Value>> {
        self.bind(arguments);
        // The observer hears only of the body.
        let observer = self.observer.take();
        self.block(checks)?;
        self.observer = observer;
        Ok(match self.block(&self.kernel.body)? {
            Flow::Return(results) => results,
            _ => Vec::new(),
        })
    }

    fn bind(&mut self, arguments: &[Argument]) {
        let kernel = self.kernel;
        assert_eq!(arguments.len(), kernel.params.len() + kernel.sizes.len(), "argument count");
        let sizes = kernel.sizes.iter().map(|&size| Param::Scalar(size));
        for (param, &argument) in kernel.params.iter().copied().chain(sizes).zip(arguments) {
            match (param, argument) {
                (Param::Scalar(var), Argument::Scalar(value))
                    if value.ty() == kernel.vars[var].ty =>
                {
                    self.vars[var] = value
                }
                (Param::Array(array), Argument::Array(start)) => self.arrays[array].start = start,
                _ => panic!("{argument:?} does not suit {param:?} of `{}`", kernel.name),
            }
        }
    }
}
