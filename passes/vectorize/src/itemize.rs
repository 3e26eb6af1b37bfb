//! The price of each loop of a planned nest, for those who ask where its time goes.

use stripmine_codegen::legalize::{Bottleneck, expected_cost};
use stripmine_ir::Span;
use stripmine_ir::loops::{ExprKind, Label, Stmt, walk_exprs};
use stripmine_ir::vector::Op;

use crate::cost_model::LONGEST_LANE;
use crate::lower::{Job, Pace, trial};

/// A loop of the machine code. A loop of the IR has none if its iterations fit one step.
#[derive(Clone, Copy, Debug)]
pub struct MachineLoop {
    pub label: Label,
    /// The iterations that one step takes.
    pub per_step: u32,
    /// Those of one step, without the loops inside it.
    pub cycles: f32,
    pub bottleneck: Bottleneck,
}

/// The main loops of `nest`, without their prologues and epilogues.
pub fn itemize(job: Job, nest: &Stmt) -> Vec<MachineLoop> {
    let (function, emitted) = trial(job, nest);
    let loops = expected_cost(&function, job.target).into_iter().zip(emitted.rounds);
    let machine_loops = loops.filter(|(_, (.., rounds))| rounds.iterations != Some(1));
    machine_loops
        .filter_map(|(cost, (_, label, rounds))| {
            let waiting = if matches!(rounds.pace, Pace::Ragged) { LONGEST_LANE } else { 1.0 };
            let (per_step, cycles) = (rounds.per_round, cost.cycles * waiting);
            Some(MachineLoop { label: label?, per_step, cycles, bottleneck: cost.bottleneck })
        })
        .collect()
}

/// The most lanes into which neighbouring statements of a scalar loop are packed, if any are.
pub fn packed_lanes(job: Job, scalar_loop: &Stmt) -> Option<u32> {
    trial(job, scalar_loop).1.packed.into_values().max()
}

/// The origins of the accesses and divisions in a vector loop that take an instruction for each lane.
pub fn work_by_lane(job: Job, vector_loop: &Stmt) -> Vec<Span> {
    let (function, emitted) = trial(job, vector_loop);
    let accesses = emitted.accesses.values().filter(|access| access.goes_by_lane());
    let mut origins: Vec<Span> = accesses.map(|access| access.origin).collect();
    let in_loops = function.blocks.values().filter(|block| block.depth > 0 && !block.cold);
    let values = in_loops.flat_map(|block| &block.insts);
    if values.filter(|&&value| matches!(function.op(value), Op::Divide(..))).count() > 1 {
        walk_exprs(std::slice::from_ref(vector_loop), &mut |expr| {
            if let ExprKind::Binary(op, _, divisor) = &expr.kind
                && op.divides_integers(expr.ty)
                && divisor.as_const().is_none()
            {
                origins.push(expr.span);
            }
        });
    }
    origins.sort_unstable();
    origins.dedup();
    origins
}
