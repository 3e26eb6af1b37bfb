//! Hand-built vector IR, compiled by Cranelift and run.
#![expect(unsafe_code)]

mod code;
mod listing;
mod object;
mod unwind;

use stripmine_ir::target::{Arch, Target, X86Level};
use stripmine_ir::vector::{Address, Builder, Callee, Convention, FuncId, Function, Module, Op};
use stripmine_ir::vector::{TableId, Type, Val};
use stripmine_ir::{BinOp, Scalar};
use stripmine_jit::{Code, host};

const I32: Type = Type::new(Scalar::I32, 1);

fn module(name: &str, functions: impl IntoIterator<Item = Function>) -> Module {
    Module {
        name: name.to_owned(),
        convention: Convention::Frame,
        functions: functions.into_iter().collect(),
        tables: Default::default(),
        faults: Vec::new(),
    }
}

/// A function that `body` fills, given the parameters, and that then returns 0.
fn function(params: &[Type], body: impl FnOnce(&mut Builder, &[Val])) -> Function {
    let mut builder = Builder::new("helper".to_owned(), params);
    let params = builder.function().params().to_vec();
    body(&mut builder, &params);
    let success = builder.integer(I32, 0);
    builder.ret(success);
    builder.finish()
}

fn slot(frame: Val, index: i32) -> Address {
    Address::new(frame).advanced(8 * index)
}

/// Each level that Cranelift treats differently and that this CPU runs.
fn runnable_targets() -> Vec<Target> {
    let host = host();
    let lower = [X86Level::Sse2, X86Level::Sse4].into_iter().filter(|&level| level < host.level);
    let lower = lower
        .filter(|_| host.arch == Arch::X86_64)
        .map(|level| Target::x86(level).with_os(host.os));
    lower.chain([host.with_vector_bits(128)]).collect()
}

fn run(module: &Module, target: &Target, frame: &mut [u64]) -> i32 {
    let code = Code::new(module, target).unwrap_or_else(|error| panic!("{error}"));
    // SAFETY: each test gives its module a frame that holds all the slots that it touches.
    unsafe { code.call(frame.as_mut_ptr()) }
}

/// Refers to every kind of symbol. With `x` in slot 0 of its frame, it sets slot 1 to `x + 1000`
/// and slot 2 to the `f64` `x * x + x`, and returns 0.
fn uses_every_symbol(name: &str) -> Module {
    let entry = function(&[Type::I64], |b, params| {
        let (one, eight) = (b.int(1), b.int(8));
        let memory = b.emit(Op::Call(Callee::Calloc, [one, eight].into()), Type::I64);
        b.emit(Op::Call(Callee::Function(FuncId(1)), [params[0], memory].into()), I32);
        b.emit(Op::Call(Callee::Free, [memory].into()), I32);
    });
    let helper = function(&[Type::I64; 2], |b, params| {
        let table = b.emit(Op::TableAddress(TableId(0)), Type::I64);
        let [x, zero, thousand] =
            [params[0], params[1], table].map(|base| b.load(Type::I64, Address::new(base), None));
        let sum = b.binary(BinOp::Add, x, zero);
        let sum = b.binary(BinOp::Add, sum, thousand);
        b.store(slot(params[0], 1), sum, None);
        let float = b.cast(x, Scalar::F64);
        let fused = b.emit(Op::Fma(float, float, float), Scalar::F64.into());
        b.store(slot(params[0], 2), fused, None);
    });
    let mut module = module(name, [entry, helper]);
    module.tables.push(1000u64.to_le_bytes().into());
    module
}
