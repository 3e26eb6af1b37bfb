//! How many instructions the expansions that matter most take.

use stripmine_ir::Scalar::{self, *};
use stripmine_ir::target::{Resize, Target, X86Level};
use stripmine_ir::vector::{Backend, Function, Module, Op, Type, print};
use stripmine_ir::{BinOp, UnOp};

use crate::harness::{Case, legalized, module};

fn for_avx2(build: impl FnOnce(&mut Case)) -> Function {
    legalized(&module(build), &Target::x86(X86Level::Avx2)).functions[Module::ENTRY].clone()
}

/// Asserts the number of vector operations, apart from accesses and what costs nothing.
#[track_caller]
fn assert_work(expected: usize, build: impl FnOnce(&mut Case)) {
    let function = for_avx2(build);
    let works = |&value: &_| match function.op(value) {
        Op::Const(_) | Op::ConstLanes(_) | Op::Bitcast(_) => false,
        Op::Shuffle(sources, pattern) => {
            let resize = Resize::of(sources.len(), function.ty(sources[0]).lanes, pattern);
            !matches!(resize, Some(Resize::Grow | Resize::Piece(0)))
        }
        op => op.is_pure() && function.ty(value).is_vector(),
    };
    let found = function.live_insts().filter(works).count();
    assert_eq!(found, expected, "{}", print::function(&function));
}

fn register(lane: Scalar) -> Type {
    Type::new(lane, 32 / lane.bytes())
}

#[test]
fn the_fields_of_a_group_share_their_shuffles() {
    for (lane, group, expected) in
        [(F32, 2, 4), (F32, 3, 12), (F32, 4, 12), (U8, 3, 12), (U8, 4, 16)]
    {
        let ty = register(lane);
        assert_work(expected, |case| {
            let sources: Vec<_> = (0..group).map(|_| case.input(ty)).collect();
            let field = |field| case.b.shuffle(&sources, (0..ty.lanes).map(|k| field + k * group));
            (0..group)
                .map(field)
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|field| case.output(field));
        });
    }
}

#[test]
fn shuffles_across_blocks_cancel() {
    for (lane, group, network) in [(F32, 2, 2 + 2), (F64, 2, 2 + 2), (U8, 4, 12 + 8)] {
        let ty = register(lane);
        assert_work(network + group as usize, |case| {
            let sources: Vec<_> = (0..group).map(|_| case.input(ty)).collect();
            let fields: Vec<_> = (0..group)
                .map(|field| {
                    let taken = case.b.shuffle(&sources, (0..ty.lanes).map(|k| field + k * group));
                    case.b.binary(BinOp::Add, taken, taken)
                })
                .collect();
            let joined = case
                .b
                .shuffle(&fields, (0..group * ty.lanes).map(|k| k % group * ty.lanes + k / group));
            case.output(joined);
        });
    }
    assert_work(4, |case| {
        let x = case.input(Type::new(F32, 32));
        let reversed = case.b.shuffle(&[x], (0..32).rev());
        let roots = case.b.unary(UnOp::Sqrt, reversed);
        let restored = case.b.shuffle(&[roots], (0..32).rev());
        case.output(restored);
    });
    // An addition, two zips, two products, two shifts and a pack.
    assert_work(8, |case| {
        let x = case.input(register(U8));
        let x = case.b.binary(BinOp::Add, x, x);
        let wide = case.b.cast(x, U16);
        let product = case.b.binary_with(BinOp::Mul, wide, 77);
        let high = case.b.binary_with(BinOp::Shr, product, 8);
        let narrow = case.b.cast(high, U8);
        case.output(narrow);
    });
}

#[test]
fn casts_take_one_instruction_for_each_register() {
    for (from, to, expected) in [(U8, I32, 4), (I16, F32, 8), (F32, F64, 8), (U32, U8, 4 + 3 + 1)] {
        assert_work(expected, |case| {
            let x = case.input(Type::new(from, 32));
            let result = case.b.cast(x, to);
            case.output(result);
        });
    }
}

#[test]
fn counting_with_a_mask_is_a_subtraction() {
    assert_work(2, |case| {
        let (count, mask) = (case.input(register(U32)), case.mask(register(F32)));
        let ones = case.b.cast(mask, U32);
        let result = case.b.binary(BinOp::Add, count, ones);
        case.output(result);
    });
}

#[test]
fn a_complement_is_absorbed_across_a_change_of_width() {
    assert_work(1 + 4 + 2, |case| {
        let (x, mask) = (case.input(Type::new(F64, 8)), case.mask(register(F32)));
        let clear = case.b.unary(UnOp::Not, mask);
        case.output_where(clear, x);
    });
}

#[test]
fn only_straight_scalar_code_is_left_to_cranelift_with_avx2() {
    for (lanes, backend) in [(1, Backend::Cranelift), (4, Backend::Wide), (8, Backend::Wide)] {
        let function = for_avx2(|case| {
            let x = case.input(Type::new(F32, lanes));
            case.output(x);
        });
        assert_eq!(function.backend, backend);
    }
}
