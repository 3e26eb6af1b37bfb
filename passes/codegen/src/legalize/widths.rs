//! Chooses, for each mask, the width of the lanes that it is held for.
//!
//! A comparison gives a mask as wide as its operands. One that is made of other masks takes the
//! width of the operand that is nearest to what its user wants, or else the narrowest, which needs
//! the fewest registers. A mask that a loop carries takes the width that the loop's body gives it.

use stripmine_ir::Arena;
use stripmine_ir::Scalar::{self, Bool};
use stripmine_ir::vector::{Function, Op, Type, Val};

/// A signed integer type for each mask, but for those that can be made at any width.
pub(super) type Widths = Arena<Val, Option<Scalar>>;

pub(super) fn is_mask(ty: Type) -> bool {
    ty.scalar == Bool && ty.is_vector()
}

/// Whether a mask is made from scalars, which can be done again for each width that is needed.
pub(super) fn suits_any_width(op: &Op) -> bool {
    matches!(op, Op::Const(_) | Op::ConstLanes(_) | Op::Splat(_) | Op::MaskFromBits(_))
}

/// The widest lanes with which a mask still fits one register, if any do.
pub(super) fn compact(lanes: u32, register_bytes: u32) -> Scalar {
    Scalar::integer(8 * (register_bytes / lanes).clamp(1, 8), true)
}

pub(super) fn choose(function: &Function, register_bytes: u32) -> Widths {
    let mut widths: Widths = function.insts.side_table(None);
    if !function.insts.values().any(|inst| is_mask(inst.ty)) {
        return widths;
    }
    let wanted = wanted_by_users(function);
    let fallback =
        |value: Val| wanted[value].or(Some(compact(function.ty(value).lanes, register_bytes)));
    // The first rounds only find out what flows into the parameters, also from each other.
    for is_final in [false, false, true] {
        for &block in &function.order {
            let block = &function.blocks[block];
            for &value in block.params.iter().chain(&block.insts) {
                if is_mask(function.ty(value)) && !suits_any_width(function.op(value)) {
                    let natural = natural(function, value, &widths, wanted[value]);
                    widths[value] = if is_final { natural.or(fallback(value)) } else { natural };
                }
            }
            for edge in block.terminator.edges().iter().filter(|_| !is_final) {
                for (&param, &argument) in
                    function.blocks[edge.target].params.iter().zip(&edge.args)
                {
                    widths[param] = widths[argument].or(widths[param]);
                }
            }
        }
    }
    widths
}

fn natural(
    function: &Function,
    value: Val,
    widths: &Widths,
    wanted: Option<Scalar>,
) -> Option<Scalar> {
    match *function.op(value) {
        Op::Param => widths[value],
        Op::Compare(_, x, _) if !is_mask(function.ty(x)) => Some(function.ty(x).scalar.signed()),
        ref op => {
            let mut best: Option<Scalar> = None;
            let aim = wanted.map_or(0, |wanted| wanted.bytes().ilog2());
            let rank = |width: &Scalar| (width.bytes().ilog2().abs_diff(aim), width.bits());
            op.for_each_operand(|mask| {
                best = best.into_iter().chain(widths[mask]).min_by_key(rank)
            });
            best
        }
    }
}

/// For each mask, the width of some lanes that it governs, perhaps through other masks.
fn wanted_by_users(function: &Function) -> Widths {
    let mut wanted: Widths = function.insts.side_table(None);
    for &block in function.order.iter().rev() {
        let block = &function.blocks[block];
        for edge in block.terminator.edges() {
            for (&param, &argument) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                wanted[argument] = wanted[param].or(wanted[argument]);
            }
        }
        for &user in block.insts.iter().rev() {
            let ty = function.ty(user);
            let width = if ty.scalar == Bool { wanted[user] } else { Some(ty.scalar.signed()) };
            if ty.is_vector() && width.is_some() {
                function.op(user).for_each_operand(|operand| {
                    if is_mask(function.ty(operand)) {
                        wanted[operand] = width;
                    }
                });
            }
        }
    }
    wanted
}
