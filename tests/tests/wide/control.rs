//! Calls, frames, branches and loops.

use stripmine_ir::target::Os;
use stripmine_ir::vector::{Address, Builder, Callee, Edge, FuncId, Op, TableId, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use crate::program::{Output, Program, finish};
use crate::{numbers, targets};

const I32: Type = Type::new(Scalar::I32, 1);

fn for_each_target(build: impl Fn(&mut Program)) {
    for (target, os) in targets().iter().flat_map(|it| [(it, Os::Linux), (it, Os::Windows)]) {
        let mut program = Program::new(&target.with_os(os), 0);
        build(&mut program);
        program.check(8);
    }
}

fn widest(p: &Program, scalar: Scalar) -> Type {
    Type::new(scalar, p.set.vector_bytes() / scalar.bytes())
}

/// Calls a function that writes each of its arguments to an output, after it has spilled vectors.
fn call_with(p: &mut Program, types: &[Type], spilled: usize) -> Val {
    let mut b = Builder::new("callee".to_owned(), &[&[Type::I64], types].concat());
    let params = b.function().params().to_vec();
    let mut values = params[1..].to_vec();
    for _ in 0..spilled {
        let address = Address { base: params[0], ..p.input_address(Scalar::U32) };
        values.push(b.load(widest(p, Scalar::U32), address, None));
    }
    for value in values {
        let output = Output { ty: b.ty(value), specified: u64::MAX, description: "passed".into() };
        b.store(Address { base: params[0], ..p.output_address(output) }, value, None);
    }
    p.callees.push(finish(b));
    let args = [p.data].into_iter().chain(types.iter().map(|&ty| p.input(ty))).collect();
    p.b.emit(Op::Call(Callee::Function(FuncId(p.callees.len() as u32)), args), I32)
}

#[test]
fn arguments_overflow_to_the_stack_and_values_survive_calls() {
    let floats = [Scalar::F32, Scalar::F64].repeat(4);
    let types: Vec<Type> = floats.into_iter().chain(numbers()).map(Type::from).collect();
    for spilled in [0, 40] {
        for_each_target(|p| {
            let mut live: Vec<Val> = types.iter().map(|&ty| p.input(ty)).collect();
            let bytes = widest(p, Scalar::I8);
            let (a, b) = (p.input(bytes), p.input(bytes));
            live.extend([a, p.b.emit(Op::Compare(CmpOp::Gt, a, b), p.set.mask_type(bytes))]);
            call_with(p, &types, spilled);
            live.into_iter().for_each(|value| p.output(value));
        });
    }
}

#[test]
fn a_call_whose_result_is_returned() {
    for count in [2, 9] {
        for_each_target(|p| {
            let status = call_with(p, &vec![Type::I64; count], 0);
            p.b.ret(status);
        });
    }
}

#[test]
fn a_function_that_passes_on_its_own_parameters() {
    for_each_target(|p| {
        let types = vec![Type::I64; 9];
        call_with(p, &types, 0);
        let mut b = Builder::new("between".to_owned(), &[&[Type::I64], &types[..]].concat());
        let mut args = b.function().params().to_vec();
        args.swap(1, 2);
        let status = b.emit(Op::Call(Callee::Function(FuncId(2)), args.into()), I32);
        b.ret(status);
        p.callees.insert(0, finish(b));
    });
}

#[test]
fn slots_and_tables() {
    for bytes in [80, 3000, 20_000] {
        for_each_target(|p| {
            let ty = widest(p, Scalar::U8);
            p.tables.push((0..128).collect());
            let table = p.b.emit(Op::TableAddress(TableId(0)), Type::I64);
            let index = p.input(Type::I64);
            let index = Some((p.b.binary_with(BinOp::And, index, 3), 4));
            let mut places = Vec::new();
            for size in [bytes, 81] {
                let slot = p.b.new_slot(size);
                let base = p.b.emit(Op::SlotAddress(slot), Type::I64);
                let address = Address { index, ..Address::new(base) }.advanced(size as i32 - 76);
                let source = Address::new(table).advanced(size as i32 % 64);
                let value = p.b.load(ty, source, None);
                p.b.store(address, value, None);
                places.push(address);
            }
            call_with(p, &[], 40);
            for address in places {
                let base = p.b.binary_with(BinOp::Add, address.base, address.offset);
                for address in [address, Address { base, offset: 0, ..address }] {
                    let value = p.b.load(ty, address, None);
                    p.output(value);
                }
            }
        });
    }
}

/// A tree of comparisons, `and`s, `or`s and `not`s.
fn condition(p: &mut Program, depth: u32) -> Val {
    match p.random.u8(..if depth == 0 { 2 } else { 6 }) {
        0 => {
            let ty = Scalar::ALL[p.random.usize(..10)].into();
            let (a, b) = (p.input(ty), p.input(ty));
            p.b.compare(CmpOp::ALL[p.random.usize(..6)], a, b)
        }
        1 => {
            let ty = Type::new(Scalar::I32, p.set.vector_bytes() >> p.random.u32(2..=3));
            let bound = p.b.integer(ty, [i32::MIN, 0, i32::MAX - 1][p.random.usize(..3)].into());
            let comparison = Op::Compare(CmpOp::Gt, p.input(ty), bound);
            let mask = p.b.emit(comparison, p.set.mask_type(ty));
            let bits = p.b.emit(Op::MaskToBits(mask), Scalar::U64.into());
            let expected = if p.random.bool() { 0 } else { (1 << ty.lanes) - 1 };
            p.b.compare_with(CmpOp::ALL[p.random.usize(..2)], bits, expected)
        }
        2 => {
            let opposite = condition(p, depth - 1);
            p.b.unary(UnOp::Not, opposite)
        }
        kind => {
            let (a, b) = (condition(p, depth - 1), condition(p, depth - 1));
            p.b.binary(if kind % 2 == 0 { BinOp::And } else { BinOp::Or }, a, b)
        }
    }
}

#[test]
fn branches_near_and_far() {
    for_each_target(|p| {
        for _ in 0..80 {
            let holds = condition(p, 3);
            let side = if p.random.bool() { p.b.new_cold_block(&[]) } else { p.b.new_block(&[]) };
            let join = p.b.new_block(&[Type::I64]);
            let (one, other) = (p.b.int(1), p.input(Type::I64));
            p.b.branch(holds, side, Edge::new(join, [one]));
            p.b.start(side);
            (0..p.random.usize(..30)).for_each(|_| p.output(other));
            p.b.jump(Edge::new(join, [other]));
            p.b.start(join);
            p.output(p.b.params(join)[0]);
        }
    });
}

#[test]
fn loops_that_rotate_more_values_than_there_are_registers() {
    for count in [3, 35] {
        for_each_target(|p| {
            let words = widest(p, Scalar::I16);
            let mut initial = Vec::new();
            for ty in [Type::I64, words, p.set.mask_type(words)] {
                initial.extend((0..count).map(|_| match ty.scalar {
                    Scalar::Bool => {
                        let bits = p.input(Scalar::U64.into());
                        p.b.emit(Op::MaskFromBits(bits), ty)
                    }
                    _ => p.input(ty),
                }));
            }
            let results = p.repeat(&initial, |p, outer| {
                p.repeat(outer, |p, inner| {
                    let mut next = inner.to_vec();
                    for values in next.chunks_mut(count) {
                        values[0] = p.b.binary(BinOp::Xor, values[0], values[1]);
                        values.rotate_left(1);
                    }
                    next
                })
            });
            results.into_iter().for_each(|value| p.output(value));
        });
    }
}

#[test]
fn updates_that_come_before_uses_of_what_they_replace() {
    for branches in [false, true] {
        for_each_target(|p| {
            let ty = widest(p, Scalar::U32);
            let initial = [(); 3].map(|_| p.input(ty));
            p.repeat(&initial, |p, present| {
                let first = p.b.binary(BinOp::Add, present[0], present[1]);
                let second = p.b.binary(BinOp::Mul, first, present[2]);
                let third = p.b.binary_with(BinOp::Xor, present[2], 5);
                if branches {
                    let (holds, join) = (condition(p, 0), p.b.new_block(&[]));
                    p.b.exit_if(holds, join);
                    p.output(second);
                    p.b.jump(join);
                    p.b.start(join);
                }
                present.iter().for_each(|&value| p.output(value));
                vec![first, second, third]
            });
        });
    }
}
