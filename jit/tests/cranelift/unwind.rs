//! Backtraces through code in memory.

use std::backtrace::Backtrace;

use stripmine_ir::vector::Backend;

use super::*;

/// Has the signature of a piece of a parallel loop, which is how generated code can call a test.
extern "C" fn capture(trace: &mut String, _: u64, _: usize) -> i32 {
    *trace = Backtrace::force_capture().to_string();
    0
}

#[inline(never)]
fn caller_of_the_kernel(module: &Module) -> String {
    let mut trace = String::new();
    let mut frame = [0; 200];
    frame[..2].copy_from_slice(&[capture as *const () as u64, &raw mut trace as u64]);
    assert_eq!(run(module, &host(), &mut frame), 0);
    trace
}

/// Makes a call while enough values are alive to need every callee-saved register, and some stack.
fn busy(backend: Backend, call: impl FnOnce(&mut Builder, Val) -> Op) -> Function {
    let vector = Type::new(Scalar::F32, if backend == Backend::Wide { 8 } else { 4 });
    let function = function(&[Type::I64], |b, params| {
        let places =
            (0..40).map(|k| (slot(params[0], 2 + 4 * k), [Type::I64, vector][k as usize % 2]));
        let alive: Vec<_> = places.map(|(place, ty)| (place, b.load(ty, place, None))).collect();
        let large = Op::SlotAddress(b.new_slot(10_000));
        let large = b.emit(large, Type::I64);
        b.store(Address::new(large), large, None);
        let call = call(b, params[0]);
        b.emit(call, I32);
        alive.into_iter().for_each(|(place, value)| b.store(place, value, None));
    });
    Function { backend, ..function }
}

#[test]
fn a_backtrace_leads_through_both_back_ends_to_the_caller() {
    let widest = if host().is_wide() { Backend::Wide } else { Backend::Cranelift };
    for [outer, inner] in [[widest, Backend::Cranelift], [Backend::Cranelift, widest]] {
        let outer = busy(outer, |_, frame| Op::Call(Callee::Function(FuncId(1)), [frame].into()));
        let inner = busy(inner, |b, frame| {
            let [piece, closure] = [0, 1].map(|index| b.load(Type::I64, slot(frame, index), None));
            let one = b.int(1);
            Op::Call(Callee::Parallel, [piece, closure, one, one, frame].into())
        });
        let trace = caller_of_the_kernel(&module("kernel", [outer, inner]));
        assert!(trace.contains("caller_of_the_kernel"), "{trace}");
    }
}
