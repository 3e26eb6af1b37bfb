//! Random shuffles, shaped so that each kind of instruction gets its turn.

use fastrand::Rng;
use stripmine_ir::Scalar;
use stripmine_ir::vector::Op;

use crate::program::Program;
use crate::{recipes, targets};

/// A pattern of `count` elements, of which `per_block` fill 128 bits.
fn pattern(count: u32, per_block: u32, random: &mut Rng) -> Vec<u32> {
    let sources = random.u32(1..=2);
    let from_block =
        |k: u32, pick: u32| k - k % per_block + pick % per_block + pick / per_block * count;
    let block: Vec<u32> = (0..per_block).map(|_| random.u32(..sources * per_block)).collect();
    let (kind, shift, high) = (random.u8(..11), random.u32(..count), random.u32(..2));
    let picks = (0..count).map(|k| match kind {
        0 => random.u32(..sources * count),
        1 => k + count * random.u32(..2),
        2 => from_block(k, random.u32(..sources * per_block)),
        3 => from_block(k, block[(k % per_block) as usize]),
        4 => (k + shift) % (sources * count),
        5 => from_block(k, (k % per_block + shift % per_block) % (sources * per_block)),
        6 => from_block(k, k % 2 * per_block + (k % per_block + high * per_block) / 2),
        7 => 2 * k + high,
        8 => k % 2 * count + (k + high * count) / 2,
        9 => 2 * k / count * count + random.u32(..count),
        _ => [shift * high, count - 1 - k][sources as usize - 1],
    });
    picks.collect()
}

#[test]
fn random_patterns() {
    for target in targets() {
        let types = recipes::types(Program::new(&target, 0).set);
        let vectors = types.filter(|ty| ty.is_vector() && !ty.scalar.is_signed());
        for (seed, ty) in (0..).zip(vectors.filter(|ty| ty.scalar != Scalar::Bool)) {
            let mut p = Program::new(&target, seed);
            let per_block = 16 / ty.scalar.bytes();
            for _ in 0..120 {
                let group =
                    if p.random.bool() { 1 } else { 1 << p.random.u32(..=per_block.ilog2()) };
                let elements = pattern(ty.lanes / group, per_block / group, &mut p.random);
                let swap = ty.lanes * p.random.u32(..2);
                let has_gaps = p.random.u8(..4) == 0;
                let lanes = (0..ty.lanes).map(|k| match has_gaps && p.random.bool() {
                    true => Op::ANY_LANE,
                    false => (elements[(k / group) as usize] * group + k % group) ^ swap,
                });
                let lanes: Vec<u32> = lanes.collect();
                let specified =
                    lanes.iter().rfold(0, |bits, &l| bits << 1 | u64::from(l != Op::ANY_LANE));
                let mut sources = [p.input(ty), p.input(ty)];
                if let Some(source) = sources.get_mut(p.random.usize(..8)) {
                    *source = p.b.emit_as_is(Op::Const(0), ty);
                }
                let shuffled = p.b.emit_as_is(Op::Shuffle(sources.into(), lanes.into()), ty);
                p.output_lanes(shuffled, specified);
            }
            p.check(2);
        }
    }
}
