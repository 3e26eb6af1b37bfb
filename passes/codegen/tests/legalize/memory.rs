//! Accesses with masks and with indices.

use stripmine_ir::Scalar::*;
use stripmine_ir::vector::{Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp};

use crate::harness::{Case, check, vectors};

fn each_size() -> impl Iterator<Item = Type> {
    [U8, I16, F32, U64].into_iter().flat_map(|scalar| vectors(scalar).chain([scalar.into()]))
}

/// A mask with its first `count` lanes set, which legalizing cannot see through.
fn first_lanes(case: &mut Case, lanes: u32, count: u32) -> Val {
    let ty = Type::new(I32, lanes);
    let (any, numbers) = (case.input(ty), case.b.integers(ty, |k| i128::from(k) * 2));
    let noise = case.b.binary_with(BinOp::And, any, 1);
    let numbers = case.b.binary(BinOp::Add, numbers, noise);
    case.b.compare_with(CmpOp::Lt, numbers, 2 * count)
}

#[test]
fn masked_accesses_touch_only_their_lanes() {
    for ty in each_size() {
        check(|case| {
            let random = (case.mask(ty), ty.lanes);
            let counts = [0, ty.lanes / 2, ty.lanes - 1, ty.lanes];
            let prefixes = counts.map(|count| (first_lanes(case, ty.lanes, count), count));
            for (mask, count) in prefixes.into_iter().chain([random]) {
                let [from, to] = [(); 2].map(|_| case.memory(ty.with_lanes(count)));
                let (loaded, stored) = (case.b.load(ty, from, Some(mask)), case.input(ty));
                case.output(loaded);
                case.b.store(to, stored, Some(mask));
            }
        });
    }
}

#[test]
fn gathers_and_scatters() {
    for (ty, index) in each_size().flat_map(|ty| [(ty, I32), (ty, I64)]) {
        check(|case| {
            let scale = ty.scalar.bytes() as u8;
            // Indices from -8 to 7, and far off where the mask is clear.
            let table = case.memory(ty.with_lanes(16));
            let base =
                case.b.binary_with(BinOp::Add, table.base, table.offset + 8 * i32::from(scale));
            let any = case.input(ty.with_scalar(index));
            let near = case.b.binary_with(BinOp::Shr, any, index.bits() - 4);
            let mask = case.mask(ty.with_scalar(I16));
            let wild = case.b.select(mask, near, any);
            for (indices, mask) in [(near, None), (wild, Some(mask))] {
                let (found, value) =
                    (case.b.emit(Op::Gather { base, indices, scale, mask }, ty), case.input(ty));
                case.output(found);
                case.b.emit(Op::Scatter { base, indices, scale, value, mask }, ty);
            }
        });
    }
}

#[test]
fn a_value_is_not_loaded_again_after_a_store() {
    for overwritten in [false, true] {
        check(|case| {
            let ty = Type::new(U8, 32);
            let (table, address, other) =
                (case.memory(Type::new(I32, 256)), case.memory(ty), case.input(ty));
            let bytes = case.b.load(ty, address, None);
            if overwritten {
                case.b.store(address, other, None);
            }
            let (base, indices) =
                (case.b.binary_with(BinOp::Add, table.base, table.offset), case.b.cast(bytes, I32));
            let found = case
                .b
                .emit(Op::Gather { base, indices, scale: 4, mask: None }, ty.with_scalar(I32));
            case.output(found);
            case.output(indices);
        });
    }
}

#[test]
fn indices_are_read_straight_from_memory() {
    for (stored, index) in [(I32, I32), (I32, I64), (U32, I64), (I16, I32), (I64, I64)] {
        check(|case| {
            let ty = Type::new(stored, 8);
            let (table, address, any) =
                (case.memory(Type::new(F32, 32)), case.memory(ty), case.input(ty));
            let near = case.b.binary_with(BinOp::Shr, any, stored.bits() - 4);
            case.b.store(address, near, None);
            let (loaded, base) = (
                case.b.load(ty, address, None),
                case.b.binary_with(BinOp::Add, table.base, table.offset + 32),
            );
            let indices = case.b.cast(loaded, index);
            let found = case
                .b
                .emit(Op::Gather { base, indices, scale: 4, mask: None }, ty.with_scalar(F32));
            case.output(found);
        });
    }
}
