//! From the abstract vector IR to the legal one, and what the legal one costs.
//!
//! The function is rebuilt through a [`Builder`](stripmine_ir::vector::Builder), which shares the
//! pieces that several expansions have in common and hoists those that a loop does not change.
//! There are three layers, and each calls only the ones below it:
//!
//! 1. `rebuild` and `translate` walk the abstract function, `widths` plans its masks, and
//!    `lane_order` puts shuffles off.
//! 2. A [`Vector`](vector::Vector) is a value of any length as a list of registers. `convert`,
//!    `masks`, `shuffle`, `memory` and the like move lanes between registers.
//! 3. `arithmetic`, `bits`, `multiply` and `divide` work on one register or one scalar. Each of
//!    their functions emits the instruction if there is one, and else calls the others.

mod arithmetic;
mod bits;
mod compress;
mod convert;
mod cost;
mod divide;
mod emitter;
mod fields;
mod gather;
mod inductions;
mod interleave;
mod lane_order;
mod lookup;
mod masks;
mod memory;
mod multiply;
mod narrow;
mod range;
mod rebuild;
mod schedule;
mod shuffle;
mod translate;
mod truncate;
mod vector;
mod widths;

use std::sync::Arc;

use stripmine_ir::Arena;
use stripmine_ir::target::Target;
use stripmine_ir::vector::{Backend, BlockId, Function, TableId};

pub use cost::{
    Bottleneck, FORWARDING, FORWARDING_STALL, LoopCost, cost, expected_cost, straight_cost,
};

type Tables = Arena<TableId, Arc<[u8]>>;

/// Rewrites `function` with the types and operations that `target` has, and picks its back end.
/// Constant tables that the new code reads are added to `tables`.
pub fn legalize(function: &Function, target: &Target, tables: &mut Tables) -> Function {
    // Cranelift neither aligns a loop nor keeps cheap invariants out of it, and lacks some vector operations.
    // In long straight code it makes all loads first, and spills them.
    const LONG_BLOCK: usize = 64;
    let is_long = |&block: &BlockId| function.blocks[block].insts.len() > LONG_BLOCK;
    let has_loop = || function.order.iter().any(|&block| function.blocks[block].depth > 0);
    let wide = target.is_wide()
        && (has_loop() || function.order.iter().any(is_long) || widest_vector(function).is_some());
    legalize_for(if wide { Backend::Wide } else { Backend::Cranelift }, function, target, tables)
}

/// The same for a given back end, which `target` has.
pub fn legalize_for(
    backend: Backend,
    function: &Function,
    target: &Target,
    tables: &mut Tables,
) -> Function {
    let set = target.instruction_set(backend);
    let is_legal = |value| set.has(function, function.op(value), function.ty(value));
    let mut legal = match widest_vector(function).is_none() && function.live_insts().all(is_legal) {
        true => function.clone(),
        false => rebuild::rebuild(function, target, set, tables),
    };
    if set.is_wide() || set.is_neon() {
        inductions::carry_counters_in_vectors(&mut legal);
    }
    if set.is_neon() {
        inductions::carry_pointers(&mut legal);
    }
    // Cranelift orders instructions by itself. A quarter of the registers are left for invariants.
    if backend == Backend::Wide {
        schedule::schedule(&mut legal, target.vector_registers() * 3 / 4);
    }
    Function { backend, ..legal }
}

/// In bytes.
fn widest_vector(function: &Function) -> Option<u32> {
    let params = function.order.iter().flat_map(|&block| &function.blocks[block].params);
    let types = params.copied().chain(function.live_insts()).map(|value| function.ty(value));
    types.filter(|ty| ty.is_vector()).map(|ty| ty.bytes()).max()
}
