//! Register promotion: a loop carries what it stores to a fixed address, and does not load it again.
//!
//! The loop IR has no vectors, so `for i { for k in 0..16 { sum[k] += row[i, k]; } }` reaches here with `sum`
//! in memory, and each iteration would wait for the store of the one before. The stores stay, which makes
//! every exit right as it is.

use rustc_hash::FxHashSet;
use stripmine_ir::vector::{Function, Loop, Op, Val};

use super::Aliases;
use super::aliases::distance;

/// Each load is compared with each store.
const MOST_STORES: usize = 64;
/// More would not stay in registers.
const MOST_CARRIED: usize = 8;

/// `harmless` are the loads that could not trap anywhere.
pub(super) fn promote(function: &mut Function, aliases: Aliases, harmless: &FxHashSet<Val>) {
    let is_vector_load =
        |it: Val| function.ty(it).is_vector() && matches!(function.op(it), Op::Load { .. });
    if !function.live_insts().any(is_vector_load) {
        return;
    }
    let mut homes = None;
    for each in function.loops() {
        let blocks = function.order[each.span()].to_vec();
        let insts = blocks.iter().flat_map(|&block| &function.blocks[block].insts).copied();
        let (stores, mut loads): (Vec<Val>, Vec<Val>) = insts
            .filter(|&it| !function.op(it).is_pure())
            .partition(|&it| function.op(it).has_effect());
        loads.retain(|&load| {
            let mut is_fixed = function.ty(load).is_vector()
                && matches!(function.op(load), Op::Load { mask: None, .. })
                && stores.len() <= MOST_STORES
                && stores.iter().any(|&store| distance(function, load, store) == Some(0));
            if is_fixed {
                let homes = homes.get_or_insert_with(|| function.homes());
                function.op(load).for_each_operand(|it| is_fixed &= homes[it] < each.header);
            }
            is_fixed
                && (harmless.contains(&load) || function.blocks[blocks[0]].insts.contains(&load))
        });
        if !loads.is_empty() && each.has_one_path(function) {
            loads.truncate(MOST_CARRIED);
            loads.into_iter().for_each(|load| _ = carry(function, aliases, &each, load));
            homes = None;
        }
    }
}

/// Makes `load` a parameter of the header, if it reads just what the iteration before stored last.
fn carry(function: &mut Function, aliases: Aliases, each: &Loop, load: Val) -> Option<()> {
    let (preheader, blocks) = (each.preheader(function)?, each.blocks(function));
    let insts = blocks.iter().flat_map(|&block| &function.blocks[block].insts).copied();
    let mut rivals = insts.filter(|&it| it == load || aliases.conflict(function, load, it));
    (rivals.next() == Some(load)).then_some(())?;
    let last = rivals.next_back().filter(|&it| distance(function, load, it) == Some(0))?;
    let (&Op::Store { value, mask: None, .. }, ty) = (function.op(last), function.ty(load)) else {
        return None;
    };
    (function.ty(value) == ty).then_some(())?;

    let op = std::mem::replace(&mut function.insts[load].op, Op::Param);
    let first = function.append(preheader, op, ty);
    blocks.iter().for_each(|&block| function.blocks[block].insts.retain(|&it| it != load));
    function.blocks[blocks[0]].params.push(load);
    function.edge_mut(preheader, blocks[0]).args.push(first);
    function.edge_mut(blocks[blocks.len() - 1], blocks[0]).args.push(value);
    Some(())
}
