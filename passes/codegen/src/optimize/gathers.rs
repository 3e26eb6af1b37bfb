//! Gathers each field once, and two neighbouring fields together, as lanes that are twice as wide.

use stripmine_ir::vector::{BlockId, Function, Op, Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::{Aliases, hot_blocks};

/// Each gather of a block is compared with each other.
const MOST_GATHERS: usize = 64;

pub(super) fn pair(function: &mut Function, aliases: Aliases) {
    for block in hot_blocks(function) {
        while let Some([first, second]) = find_pair(function, aliases, block, Partner::Same) {
            let insts = &function.blocks[block].insts;
            function.insts[insts[second]].op = Op::Bitcast(insts[first]);
        }
        while let Some(pair) = find_pair(function, aliases, block, Partner::Next) {
            merge(function, block, pair);
        }
    }
}

/// An unmasked gather, in parts that its neighbours share but for the offset.
#[derive(Clone, Copy, PartialEq)]
struct Field {
    base: Val,
    indices: Val,
    scale: u8,
    offset: i64,
}

impl Field {
    fn of(function: &Function, gather: Val) -> Option<Field> {
        let &Op::Gather { base, indices, scale, mask: None } = function.op(gather) else {
            return None;
        };
        let (base, offset) = match *function.op(base) {
            Op::Binary(BinOp::Add, base, offset)
                if let Some(offset) = function.constant(offset) =>
            {
                (base, offset.as_i64())
            }
            _ => (base, 0),
        };
        Some(Field { base, indices, scale, offset })
    }
}

/// Which element the second gather of a pair reads.
#[derive(Clone, Copy)]
enum Partner {
    Same = 0,
    Next = 1,
}

/// The positions in `block` of a gather and of its partner.
fn find_pair(
    function: &Function,
    aliases: Aliases,
    block: BlockId,
    partner: Partner,
) -> Option<[usize; 2]> {
    let insts = &function.blocks[block].insts;
    let fields = (0..).zip(insts).filter_map(|(at, &it)| Some((at, Field::of(function, it)?)));
    let mut fields: Vec<(usize, Field)> = fields.take(MOST_GATHERS).collect();
    let bytes = |at: usize| function.ty(insts[at]).scalar.bytes();
    fields.sort_by_key(|&(at, field)| (bytes(at), field.offset));
    (0..).zip(&fields).find_map(|(rank, &(low, field))| {
        let distance = Some(partner as u32 * bytes(low)).filter(|&distance| distance < 8)?;
        let next = Field { offset: field.offset.wrapping_add(distance.into()), ..field };
        let &(high, _) =
            fields[rank + 1..].iter().find(|it| it.1 == next && bytes(it.0) == bytes(low))?;
        let (first, last) = (low.min(high), low.max(high));
        aliases.can_pass(function, insts[last], &insts[first..last]).then_some([low, high])
    })
}

fn merge(function: &mut Function, block: BlockId, [low, high]: [usize; 2]) {
    let gathers = [low, high].map(|at| function.blocks[block].insts[at]);
    let Field { base, indices, scale, offset } = Field::of(function, gathers[0]).expect("a field");
    let Type { scalar, lanes } = function.ty(gathers[0]);
    let later = function.blocks[block].insts.split_off(low.min(high));
    let offset = function.append(block, Op::Const(offset as u64), Type::I64);
    let base = function.append(block, Op::Binary(BinOp::Add, base, offset), Type::I64);
    let wide = Type::new(Scalar::integer(2 * scalar.bits(), false), lanes);
    let both = function.append(block, Op::Gather { base, indices, scale, mask: None }, wide);
    for (field, gather) in (0..).zip(gathers) {
        let zipped =
            function.append(block, Op::Bitcast(both), function.ty(gather).with_lanes(2 * lanes));
        let pattern = (0..lanes).map(|lane| 2 * lane + field).collect();
        function.insts[gather].op = Op::Shuffle([zipped].into(), pattern);
    }
    function.blocks[block].insts.extend(later);
}
