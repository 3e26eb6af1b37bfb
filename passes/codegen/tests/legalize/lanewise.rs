//! Operations in which each lane of the result depends on the same lane of the operands.

use fastrand::Rng;
use stripmine_ir::Scalar::{self, *};
use stripmine_ir::vector::{Edge, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp, Value};

use crate::harness::{Case, check, corner_value, integers, numbers, shapes, vectors};

fn all_shapes() -> impl Iterator<Item = Type> {
    Scalar::ALL.into_iter().flat_map(shapes)
}

/// Outputs `x op y`, but for the lanes that divide by zero.
fn binary(case: &mut Case, op: BinOp, x: Val, y: Val) {
    let result = case.b.binary(op, x, y);
    if op.divides_integers(case.b.ty(x).scalar) {
        let is_defined = case.b.compare_with(CmpOp::Ne, y, 0);
        case.output_where(is_defined, result);
    } else if matches!(op, BinOp::Min | BinOp::Max | BinOp::CopySign) {
        case.output(result);
    } else {
        case.computed(result);
    }
}

fn operations(ty: Type) -> impl Iterator<Item = BinOp> {
    BinOp::ALL.into_iter().filter(move |op| op.accepts(ty.scalar))
}

#[test]
fn unary_operations() {
    for ty in all_shapes() {
        check(|case| {
            let x = case.input(ty);
            for op in UnOp::ALL.into_iter().filter(|op| op.accepts(ty.scalar)) {
                let result = case.b.unary(op, x);
                case.computed(result);
            }
        });
    }
}

#[test]
fn binary_operations() {
    for ty in all_shapes() {
        check(|case| {
            let (x, y) = (case.input(ty), case.input(ty));
            operations(ty).for_each(|op| binary(case, op, x, y));
        });
    }
}

#[test]
fn a_second_operand_that_a_loop_does_not_change() {
    for ty in integers().flat_map(shapes) {
        check(|case| {
            let (scalar, first) = (case.input(ty.scalar.into()), case.b.constant(true, 1));
            let header = case.b.start_loop(&[first]);
            let (x, y) = (case.input(ty), case.b.splat(scalar, ty.lanes));
            for op in
                operations(ty).filter(|op| op.divides_integers(ty.scalar) || *op == BinOp::MulHi)
            {
                binary(case, op, x, y);
            }
            operations(ty).filter(|op| op.is_shift()).for_each(|op| binary(case, op, x, scalar));
            let (done, again) = (case.b.new_block(&[]), case.b.constant(false, 1));
            case.b.branch(case.b.params(header)[0], Edge::new(header, [again]), done);
            case.b.end_loop();
            case.b.start(done);
        });
    }
}

#[test]
fn a_constant_second_operand() {
    let mut rng = Rng::with_seed(1);
    for scalar in integers() {
        let (least, greatest) = scalar.range();
        let random = corner_value(&mut rng, scalar).as_i128();
        for (k, constant) in
            [-7, -1, 2, 3, 7, 8, 10, 63, least, greatest, random].into_iter().enumerate()
        {
            let ty = shapes(scalar)[k % 3];
            check(|case| {
                let (x, y) = (case.input(ty), case.b.integer(ty, constant));
                operations(ty)
                    .filter(|op| !op.is_commutative(scalar) || *op == BinOp::Mul)
                    .for_each(|op| binary(case, op, x, y));
                for op in CmpOp::ALL {
                    let result = case.b.compare(op, x, y);
                    case.output(result);
                }
            });
        }
    }
}

#[test]
fn a_constant_float_divisor() {
    for ty in [F32, F64].into_iter().flat_map(shapes) {
        check(|case| {
            let x = case.input(ty);
            for divisor in
                [2.0, -0.25, 3.0, 0.0, f64::INFINITY, 2f64.powi(127), 2f64.powi(-140), 5e-324]
            {
                let y = case.b.constant(Value::float(ty.scalar, divisor), ty.lanes);
                binary(case, BinOp::Div, x, y);
            }
        });
    }
}

#[test]
fn every_byte_by_every_divisor() {
    for scalar in [I8, U8] {
        for divisors in (0..256).collect::<Vec<i128>>().chunks(64) {
            check(|case| {
                // Extremes and multiples are where a reciprocal that is too short goes wrong.
                let ty = Type::new(scalar, 16);
                let zero = case.input(ty);
                let (high, zero) = (case.b.binary_with(BinOp::Or, zero, 1), case.b.integer(ty, 0));
                let never = case.b.compare(CmpOp::Eq, high, zero);
                for &divisor in divisors.iter().filter(|&&divisor| divisor != 0) {
                    let size = Value::integer(scalar, divisor).as_i128().abs();
                    let ends = [scalar.range().0, scalar.range().1];
                    let near = |k: u32| {
                        [ends[k as usize % 2], ends[k as usize % 2] / size * size]
                            [k as usize / 2 % 2]
                            + i128::from(k / 4)
                            - 2
                    };
                    let dividends = case.b.integers(ty, near);
                    let dividends = case.b.select(never, high, dividends);
                    let quotient = case.b.binary_with(BinOp::Div, dividends, divisor);
                    case.output(quotient);
                }
            });
        }
    }
}

#[test]
fn operands_that_were_narrower() {
    for (narrow, wide) in [(U8, I16), (I16, I32), (U16, U32), (I32, I64), (U32, U64), (U16, I64)] {
        let ty = shapes(wide)[2];
        check(|case| {
            let [x, y] = [(); 2].map(|_| {
                let input = case.input(ty.with_scalar(narrow));
                case.b.cast(input, wide)
            });
            let seven = case.b.integer(ty, 7);
            for op in [BinOp::Mul, BinOp::Shr, BinOp::Div, BinOp::FloorRem, BinOp::Max] {
                binary(case, op, x, y);
                binary(case, op, x, seven);
            }
            let sum = case.b.binary(BinOp::Add, x, y);
            for (value, to) in
                [x, sum].into_iter().flat_map(|value| numbers().map(move |to| (value, to)))
            {
                let result = case.b.cast(value, to);
                case.output(result);
            }
        });
    }
}

#[test]
fn comparisons_and_selections() {
    for ty in all_shapes() {
        check(|case| {
            let (x, y) = (case.input(ty), case.input(ty));
            let [zero, ones] =
                [0, u64::MAX].map(|bits| case.b.emit(Op::Const(bits & ty.scalar.mask()), ty));
            let sum = if ty.scalar.is_integer() { case.b.binary(BinOp::Add, x, y) } else { y };
            let choices = [(x, y), (x, zero), (zero, y), (ones, x), (sum, x), (y, x)];
            for (op, (then, otherwise)) in CmpOp::ALL.into_iter().zip(choices) {
                let mask = case.b.compare(op, x, y);
                let chosen = case.b.select(mask, then, otherwise);
                case.output(mask);
                case.output(chosen);
            }
        });
    }
}

#[test]
fn casts() {
    for ty in Scalar::ALL
        .into_iter()
        .flat_map(|scalar| [1, 2, 4, 8, 16, 64].map(|lanes| Type::new(scalar, lanes)))
    {
        check(|case| {
            let x = case.input(ty);
            for to in numbers() {
                let result = case.b.cast(x, to);
                case.computed(result);
                if ty.scalar.is_integer() && to.is_integer() && to.bits() < ty.scalar.bits() {
                    let result = case.b.emit(Op::SaturatingCast(x), ty.with_scalar(to));
                    case.output(result);
                }
            }
        });
    }
}

#[test]
fn special_arithmetic() {
    for ty in [I8, U8, I16, U16, F32, F64]
        .into_iter()
        .flat_map(|scalar| vectors(scalar).chain([scalar.into()]))
    {
        check(|case| {
            let [x, y, z] = [(); 3].map(|_| case.input(ty));
            let mut ops = match ty.scalar.is_float() {
                true => vec![(Op::Fma(x, y, z), ty)],
                false => [BinOp::Add, BinOp::Sub].map(|op| (Op::Saturating(op, x, y), ty)).to_vec(),
            };
            if matches!(ty.scalar, U8 | U16) {
                ops.push((Op::Average(x, y), ty));
            }
            if ty.scalar == I16 && ty.is_vector() {
                ops.push((Op::MulAddPairs(x, y), Type::new(I32, ty.lanes / 2)));
            }
            if ty.scalar == U8 && ty.lanes >= 16 {
                ops.push((Op::SumAbsDiff(x, y), Type::new(U64, ty.lanes / 8)));
            }
            if ty.bytes() >= 8 && ty.is_vector() {
                ops.push((Op::Bitcast(x), Type::new(U32, ty.bytes() / 4)));
            }
            for (op, ty) in ops {
                let result = case.b.emit(op, ty);
                case.computed(result);
            }
        });
    }
}
