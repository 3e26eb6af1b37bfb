//! Operations that move data between lanes, and masks that move between widths.

use fastrand::Rng;
use stripmine_ir::Scalar::{self, *};
use stripmine_ir::vector::{Edge, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use crate::harness::{Case, check, vectors};

const SIZES: [Scalar; 4] = [U8, I16, F32, U64];

fn each_size() -> impl Iterator<Item = Type> {
    SIZES.into_iter().flat_map(vectors)
}

fn inputs(case: &mut Case, ty: Type, count: u32) -> Vec<Val> {
    (0..count).map(|_| case.input(ty)).collect()
}

#[test]
fn arbitrary_shuffles() {
    for (seed, ty) in (0..).zip(each_size().chain(vectors(Bool)).chain([I32, Bool].map(Type::from)))
    {
        check(|case| {
            let mut rng = Rng::with_seed(seed);
            for (count, lanes) in
                [(1, ty.lanes), (2, 1), (2, 4), (2, 2 * ty.lanes), (3, ty.lanes), (5, 16)]
            {
                let sources = inputs(case, ty, count);
                let total = count * ty.lanes;
                let random: Vec<u32> = (0..lanes).map(|_| rng.u32(0..total)).collect();
                let shifted = (0..lanes).map(|k| (k + total - lanes / 2 % total) % total).collect();
                for pattern in [random, shifted] {
                    let result = case.b.shuffle(&sources, pattern);
                    case.output(result);
                }
            }
        });
    }
}

#[test]
fn groups_of_fields() {
    for (ty, group) in each_size()
        .filter(|ty| ty.bytes() >= 8)
        .flat_map(|ty| (2..=8).map(move |group| (ty, group)))
    {
        check(|case| {
            let sources = inputs(case, ty, group);
            // The first field reloads its sources in pieces, and a store keeps the others from it.
            for field in 0..group {
                let taken = case.b.shuffle(&sources, (0..ty.lanes).map(|k| field + k * group));
                case.output(taken);
                let places = field * ty.lanes..(field + 1) * ty.lanes;
                let joined =
                    case.b.shuffle(&sources, places.map(|k| k % group * ty.lanes + k / group));
                case.output(joined);
            }
            let computed: Vec<Val> =
                inputs(case, ty, group).into_iter().map(|x| case.b.unary(UnOp::Neg, x)).collect();
            let taken = case.b.shuffle(&computed, (0..ty.lanes).map(|k| 1 + k * group));
            case.output(taken);
        });
    }
}

#[test]
fn groups_with_a_gap_at_the_end_or_with_fields_out_of_order() {
    for (ty, group) in each_size().flat_map(|ty| [2, 3, 4].map(|group| (ty, group))) {
        check(|case| {
            let sources = inputs(case, ty, group);
            let moved_back = |lane: u32| lane + u32::from(lane >= (group - 1) * ty.lanes);
            let taken =
                case.b.shuffle(&sources, (0..ty.lanes).map(|k| moved_back(group - 2 + k * group)));
            case.output(taken);
            let reversed = |k: u32| (group - 1 - k % group) * ty.lanes + k / group;
            let joined = case.b.shuffle(&sources, (ty.lanes..2 * ty.lanes).map(reversed));
            case.output(joined);
        });
    }
}

#[test]
fn random_chains_of_shuffles_casts_and_arithmetic() {
    const LANES: [Scalar; 5] = [U8, U16, I16, U32, I64];
    for seed in 0..60 {
        check(|case| {
            let mut rng = Rng::with_seed(seed);
            let (lanes, group) = (8 << rng.u32(0..3), rng.u32(2..=4));
            let sources = inputs(case, Type::new(LANES[rng.usize(0..5)], lanes), group);
            let field = |field| case.b.shuffle(&sources, (0..lanes).map(|k| field + k * group));
            let mut fields: Vec<Val> = (0..group).map(field).collect();
            for _ in 0..rng.u32(0..5) {
                let (step, to, first) = (rng.u32(0..7), LANES[rng.usize(0..5)], fields[0]);
                let ty = case.b.ty(first);
                let other = if rng.u32(0..4) == 0 { case.input(ty) } else { first };
                for x in &mut fields {
                    *x = match step {
                        0 | 1 => case.b.cast(*x, to),
                        2 => case.b.shuffle(&[*x], (0..lanes).rev()),
                        3 => case.b.binary(BinOp::Add, *x, other),
                        5 => {
                            let (table, low) = (
                                case.input(ty.with_lanes(32)),
                                case.b.binary_with(BinOp::And, *x, 31),
                            );
                            let indices = case.b.cast(low, ty.scalar.unsigned());
                            case.b.emit(Op::Lookup { table, indices }, ty)
                        }
                        4 => case.b.binary_with(BinOp::Shr, *x, 3),
                        _ => {
                            let mask = case.b.compare_with(CmpOp::Gt, other, 1);
                            let ones = case.b.cast(mask, ty.scalar);
                            let counted = case.b.binary(BinOp::Add, other, ones);
                            case.b.select(mask, counted, *x)
                        }
                    };
                }
            }
            let joined =
                case.b.shuffle(&fields, (0..2 * lanes).map(|k| k % group * lanes + k / group));
            let total = case.b.reduce(BinOp::Add, fields[1]);
            [joined, total, fields[0]].into_iter().for_each(|value| case.output(value));
        });
    }
}

#[test]
fn single_lanes() {
    for ty in each_size().chain(vectors(Bool)) {
        check(|case| {
            let (x, scalar) = (case.input(ty), case.input(ty.scalar.into()));
            let everywhere = case.b.splat(scalar, ty.lanes);
            case.output(everywhere);
            for lane in [0, ty.lanes / 2, ty.lanes - 1] {
                let (taken, replaced) =
                    (case.b.extract(x, lane), case.b.emit(Op::Insert(x, lane, scalar), ty));
                case.output(taken);
                case.output(replaced);
            }
        });
    }
}

#[test]
fn reductions() {
    for ty in [I8, U16, I32, I64, F32, F64, Bool].into_iter().flat_map(vectors) {
        check(|case| {
            let x = case.input(ty);
            for op in BinOp::ALL
                .into_iter()
                .filter(|op| op.accepts(ty.scalar) && op.identity(ty.scalar).is_some())
            {
                let result = case.b.reduce(op, x);
                case.computed(result);
            }
        });
    }
}

#[test]
fn masks_with_one_lane_that_differs() {
    for ty in [I8, I16, I32, I64].into_iter().flat_map(vectors) {
        check(|case| {
            // The lane lies past the end half of the time.
            let (any, lanes) = (case.input(ty.scalar.into()), case.b.integers(ty, i128::from));
            let lane = case.b.binary_with(BinOp::And, any, 2 * ty.lanes - 1);
            let lane = case.b.splat(lane, ty.lanes);
            for comparison in [CmpOp::Eq, CmpOp::Ne] {
                let mask = case.b.compare(comparison, lanes, lane);
                let ones = case.b.cast(mask, I32);
                for (op, value) in [(BinOp::Or, mask), (BinOp::And, mask), (BinOp::Add, ones)] {
                    let result = case.b.reduce(op, value);
                    case.output(result);
                }
            }
        });
    }
}

#[test]
fn masks_at_other_widths() {
    for ty in SIZES
        .into_iter()
        .flat_map(|lane| [1, 2, 4, 8, 16, 32, 64].map(|lanes| Type::new(lane, lanes)))
    {
        check(|case| {
            let (mask, bits) = (case.mask(ty), case.input(U64.into()));
            let from_bits = case.b.emit(Op::MaskFromBits(bits), ty.with_scalar(Bool));
            let to_bits = case.b.emit(Op::MaskToBits(mask), U64.into());
            case.output(to_bits);
            let x = case.input(ty);
            case.output_where(from_bits, x);
            for other in [I8, U16, I32, I64].map(|lane| ty.with_scalar(lane)) {
                let (x, second) = (case.input(other), case.mask(other));
                let clear = case.b.unary(UnOp::Not, mask);
                let (both, ones) =
                    (case.b.binary(BinOp::And, clear, second), case.b.cast(mask, other.scalar));
                let counted = case.b.binary(BinOp::Add, ones, x);
                case.output_where(both, counted);
            }
        });
    }
}

#[test]
fn masks_and_vectors_that_a_loop_carries() {
    for ty in each_size() {
        check(|case| {
            let (all, start, count) =
                (case.b.constant(true, ty.lanes), case.input(ty), case.b.int(3));
            let header = case.b.start_loop(&[all, start, count]);
            let &[active, x, count] = case.b.params(header) else { unreachable!() };
            let (goes_on, step) = (case.mask(ty.with_scalar(I32)), case.input(ty));
            let active = case.b.binary(BinOp::Xor, active, goes_on);
            let larger = case.b.binary(BinOp::Max, x, step);
            let x = case.b.select(active, larger, x);
            let count = case.b.binary_with(BinOp::Sub, count, 1);
            let (more, done) =
                (case.b.compare_with(CmpOp::Gt, count, 0), case.b.new_block(&[case.b.ty(active)]));
            case.b.branch(more, Edge::new(header, [active, x, count]), Edge::new(done, [active]));
            case.b.end_loop();
            case.b.start(done);
            case.output(case.b.params(done)[0]);
            case.output(x);
        });
    }
}

#[test]
fn reordering_a_loop_keeps_loads_and_stores_in_order() {
    check(|case| {
        let (ty, count) = (Type::new(I32, 128), case.b.int(2));
        let (cell, header) = (case.memory(ty), case.b.start_loop(&[count]));
        let [before, x, y] = [case.b.load(ty, cell, None), case.input(ty), case.input(ty)];
        let product = case.b.binary(BinOp::Mul, x, y);
        case.b.store(cell, product, None);
        let after = case.b.load(ty, cell, None);
        let change = case.b.binary(BinOp::Sub, after, before);
        case.b.store(cell, change, None);
        let count = case.b.binary_with(BinOp::Sub, case.b.params(header)[0], 1);
        let (more, done) = (case.b.compare_with(CmpOp::Gt, count, 0), case.b.new_block(&[]));
        case.b.branch(more, Edge::new(header, [count]), done);
        case.b.end_loop();
        case.b.start(done);
    });
}

#[test]
fn lookups() {
    for ty in each_size() {
        check(|case| {
            for length in [2, 8, 16, 64, 256] {
                let (table, any) = (
                    case.input(ty.with_lanes(length)),
                    case.input(ty.with_scalar(ty.scalar.unsigned())),
                );
                let indices = case.b.binary_with(BinOp::And, any, length - 1);
                let found = case.b.emit(Op::Lookup { table, indices }, ty);
                case.output(found);
            }
        });
    }
}

#[test]
fn compression_and_expansion() {
    for ty in each_size().chain([Type::new(Bool, 16)]) {
        check(|case| {
            let (value, mask) = (case.input(ty), case.mask(ty.with_scalar(I32)));
            let expanded = case.b.emit(Op::Expand { value, mask }, ty);
            case.output_where(mask, expanded);
            let (ones, lanes) =
                (case.b.cast(mask, I32), case.b.integers(ty.with_scalar(I32), i128::from));
            let count = case.b.reduce(BinOp::Add, ones);
            let count = case.b.splat(count, ty.lanes);
            let front = case.b.compare(CmpOp::Lt, lanes, count);
            let compressed = case.b.emit(Op::Compress { value, mask }, ty);
            case.output_where(front, compressed);
        });
    }
}
