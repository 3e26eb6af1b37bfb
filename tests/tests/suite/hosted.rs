//! What only a host language asks for: arrays with strides, and loops that poll.

use std::sync::atomic::AtomicU32;

use stripmine_ir::loops::interpret::{Argument, evaluate};
use stripmine_ir::loops::{Expr, Kernel, Param};
use stripmine_ir::{Scalar, Value, vector};
use stripmine_jit::Code;
use stripmine_passes::poll::{self, Poll};
use stripmine_tests::case::{self, Case};
use stripmine_tests::{Call, Machine, Reference, Subject, Trial, run, test_each};

/// Gives each array parameter strides that are further parameters, but for the last dimension of
/// those that keep it `contiguous`. Tells how many each has.
fn with_strides(kernel: &Kernel, contiguous: bool) -> (Kernel, Vec<usize>) {
    let (mut strided, mut counts) = (kernel.clone(), Vec::new());
    for id in kernel.array_params() {
        let array = &kernel.arrays[id];
        let count = array.shape.len().saturating_sub(contiguous.into());
        let mut strides = vec![Expr::int(array.element.size() as i64); array.shape.len()];
        for stride in &mut strides[..count] {
            let var = strided.new_var("stride", Scalar::I64, false, array.span);
            strided.params.push(Param::Scalar(var));
            *stride = strided.read(var);
        }
        strided.arrays[id].strides = Some(strides);
        counts.push(count);
    }
    (strided, counts)
}

/// The call in which the first `counts` dimensions of the same arrays run backwards through memory.
fn reversed(kernel: &Kernel, counts: &[usize], call: &Call) -> Call {
    let scalars = kernel.inputs().zip(&call.arguments).filter_map(|pair| match pair {
        (Param::Scalar(var), &Argument::Scalar(value)) => Some((var, value)),
        _ => None,
    });
    let scalars: Vec<_> = scalars.collect();
    let value = |expr: &Expr| {
        evaluate(kernel, expr, &scalars).and_then(Result::ok).map_or(0, Value::as_i64)
    };
    let (mut call, mut added) = (call.clone(), Vec::new());
    let starts = call.arguments.iter_mut().filter_map(|argument| match argument {
        Argument::Array(start) => Some(start),
        Argument::Scalar(_) => None,
    });
    for (((id, start), array), &count) in
        kernel.array_params().zip(starts).zip(&call.arrays).zip(counts)
    {
        for (extent, stride) in kernel.arrays[id].shape.iter().zip(kernel.strides(id)).take(count) {
            if !array.bytes.is_empty() {
                *start += ((value(extent) - 1) * value(&stride)) as usize;
            }
            added.push(Argument::Scalar(value(&stride).wrapping_neg().into()));
        }
    }
    call.arguments.splice(kernel.params.len()..kernel.params.len(), added);
    call
}

#[test]
fn strides_and_polls_change_no_result() {
    static ALWAYS: AtomicU32 = AtomicU32::new(1);
    extern "C" fn go_on(_: i64, _: i64, _: i64) -> i64 {
        0
    }
    let poll = Poll {
        flag: ALWAYS.as_ptr().expose_provenance(),
        handler: (go_on as *const ()).expose_provenance(),
    };
    let widest = Machine::ALL.into_iter().rfind(|machine| machine.is_native()).unwrap();
    let trial = Trial::new(widest);
    test_each(case::files(), |path| {
        let case = Case::read(&path).map_err(|failure| failure.to_string())?;
        for (index, (kernel, settings)) in case.kernels.iter().enumerate() {
            let dense = case.subject(kernel, settings).map_err(|failure| failure.to_string())?;
            let (strided, counts) = with_strides(kernel, index % 3 != 0);
            let mut subject = Subject::new(dense.title, &strided);
            for old in dense.references.iter().filter(|_| !settings.doubts_ivdep) {
                let new = Reference::new(&strided, reversed(kernel, &counts, &old.call), 100_000);
                subject.references.extend(new.filter(|new| !new.has_rounded()));
            }
            let optimized = subject.optimize(&trial).map_err(|failure| failure.to_string())?;
            // A directive may ask for what strides rule out.
            let Ok(optimized) = optimized else { continue };
            let mut module = stripmine_passes::lower(&optimized, vector::Convention::Frame).module;
            poll::insert(&mut module, poll);
            let check = || {
                vector::verify::verify(&module, Some(&trial.target()))?;
                let code =
                    Code::new(&module, &trial.target()).map_err(|error| error.to_string())?;
                subject.references.iter().try_for_each(|reference| {
                    let outcome = run::native(&strided, &module, &code, &reference.call)?;
                    reference.check(&outcome).map_err(|why| format!("{}: {why}", reference.call))
                })
            };
            check().map_err(|problem| format!("{}: {problem}", subject.title))?;
        }
        Ok::<(), String>(())
    });
}
