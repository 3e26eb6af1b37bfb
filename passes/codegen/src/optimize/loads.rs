//! Load combining: `p[0] | p[1] << 8 | p[2] << 16 | p[3] << 24` is one load of four bytes.

use stripmine_ir::vector::{BlockId, Function, Op, Val};
use stripmine_ir::{BinOp, Scalar};

use super::aliases::distance;
use super::trees::{Tree, trees};
use super::{Aliases, hot_blocks};

pub(super) fn combine(function: &mut Function, aliases: Aliases) {
    let mut uses = None;
    for block in hot_blocks(function) {
        let mut insts = function.blocks[block].insts.iter();
        if insts.any(|&it| Field::of(function, it).is_some_and(|field| field.shift > 0)) {
            // What was made in other blocks is in no tree of this one, so the counts last.
            let uses = uses.get_or_insert_with(|| function.use_counts());
            for tree in trees(function, uses, block) {
                combine_in(function, aliases, block, &tree);
            }
        }
    }
}

/// An unsigned load, widened and shifted left.
#[derive(Clone, Copy)]
struct Field {
    leaf: Val,
    load: Val,
    shift: u32,
}

impl Field {
    fn of(function: &Function, leaf: Val) -> Option<Field> {
        let (mut load, shift) = match *function.op(leaf) {
            Op::Binary(BinOp::Shl, field, count) => {
                (field, function.constant(count)?.bits() as u32)
            }
            _ => (leaf, 0),
        };
        let bits = |value| function.ty(value).bits();
        while let &Op::Cast(source) = function.op(load)
            && function.ty(source).scalar.is_integer()
            && (bits(source) < bits(load) || [bits(source), bits(load)] == [bits(leaf); 2])
        {
            load = source;
        }
        let ty = function.ty(load);
        let is_field = matches!(function.op(load), Op::Load { mask: None, .. }) && !ty.is_vector();
        (is_field && !ty.scalar.is_signed() && shift.checked_add(ty.bits())? <= bits(leaf))
            .then_some(Field { leaf, load, shift })
    }
}

fn combine_in(
    function: &mut Function,
    aliases: Aliases,
    block: BlockId,
    tree: &Tree,
) -> Option<()> {
    matches!(tree.op, BinOp::Or | BinOp::Add | BinOp::Xor).then_some(())?;
    let mut fields: Vec<Field> = tree.operands().filter_map(|it| Field::of(function, it)).collect();
    fields.sort_by_key(|field| field.shift);
    let lowest = *fields.first()?;
    let ty = function.ty(lowest.load);
    let is_in_place = |&(k, field): &(u32, &Field)| {
        function.ty(field.load) == ty
            && field.shift == lowest.shift + k * ty.bits()
            && distance(function, lowest.load, field.load) == Some((k * ty.bytes()).into())
    };
    let count = 1 << (0..).zip(&fields).take_while(is_in_place).count().ilog2();
    let fields = fields.get(..count).filter(|_| count > 1)?;

    let insts = &function.blocks[block].insts;
    let position = |value| insts.iter().position(|&it| it == value);
    for field in fields {
        let passed = &insts[position(field.load)?..position(tree.root)?];
        aliases.can_pass(function, field.load, passed).then_some(())?;
    }
    let mut others: Vec<Val> = tree.operands().collect();
    for field in fields {
        others.remove(others.iter().position(|&it| it == field.leaf)?);
    }
    tree.rebuild(function, block, |function| {
        let (word, result) =
            (Scalar::integer(count as u32 * ty.bits(), false), function.ty(tree.root));
        let mut value = function.append(block, function.op(lowest.load).clone(), word.into());
        value = function.append(block, Op::Cast(value), result);
        if lowest.shift > 0 {
            let shift = function.append(block, Op::Const(lowest.shift.into()), result);
            value = function.append(block, Op::Binary(BinOp::Shl, value, shift), result);
        }
        others.push(value);
        others
    });
    Some(())
}
