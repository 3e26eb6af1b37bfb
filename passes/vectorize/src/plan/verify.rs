//! The rules that lowering relies on a plan to keep.

use stripmine_ir::loops::walk::{any_stmt, assigns, is_jump, outer_assigned_vars};
use stripmine_ir::loops::{Kernel, Stmt, StmtKind, VarId, walk_stmts};

use super::{Carried, Plans, Tail, VectorPlan};

pub fn verify(kernel: &Kernel, plans: &Plans) -> Result<(), String> {
    plans.vector.values().try_for_each(|plan| verify_plan(kernel, plan))
}

fn verify_plan(kernel: &Kernel, plan: &VectorPlan) -> Result<(), String> {
    let body = &plan.body;
    let require = |holds: bool, problem: &str| if holds { Ok(()) } else { Err(problem.to_owned()) };
    let require_none = |mut vars: Vec<VarId>, problem: &str| match vars.pop() {
        Some(var) => Err(format!("`{}` {problem}", kernel.vars[var].name)),
        None => Ok(()),
    };

    let is_power = plan.lanes >= 2 && plan.lanes.is_power_of_two() && plan.unroll.is_power_of_two();
    require(is_power, "the lanes and the unrolling must be powers of two")?;
    let only_reduces = body.carried.iter().all(|it| matches!(it, Carried::Reduction { .. }));
    match plan.tail {
        Tail::Masked => {
            require(only_reduces && body.exit.is_none(), "a masked tail carries only reductions")?
        }
        Tail::Overlapping { .. } => {
            require(body.repeatable, "an overlapping tail runs iterations twice")?
        }
        Tail::Narrowing { .. } => {}
    }

    let jumps = |stmt: &Stmt| is_jump(stmt) || matches!(stmt.kind, StmtKind::Block(..));
    let slices = body.carried.iter().filter_map(Carried::slice);
    require(!slices.chain([&body.stmts]).any(|it| any_stmt(it, &jumps)), "only the exit may jump")?;
    let stores = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Store(..));
    require(!body.look_aheads().any(|it| any_stmt(it, &stores)), "a look ahead must not store")?;

    let mut carried: Vec<VarId> = body.carried.iter().flat_map(Carried::vars).collect();
    carried.sort_unstable();
    let twice = carried.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
    require_none(twice.collect(), "is carried in two ways")?;
    let mut lost = outer_assigned_vars(&body.stmts);
    lost.retain(|var| !carried.contains(var));
    require_none(lost, "outlives an iteration, and nothing carries it")?;

    let (mut uniform, mut merged, mut assigned) = (Vec::new(), Vec::new(), Vec::new());
    walk_stmts(&body.stmts, &mut |stmt| {
        if let StmtKind::Let(var, value) | StmtKind::Assign(var, value) = &stmt.kind {
            uniform.extend((body.varies(value) && !body.varying.contains(var)).then_some(*var));
            if assigns(stmt, *var)
                && body.unmerged.contains(var)
                && !body.dead_on_exit.contains(var)
            {
                if assigned.contains(var) { &mut merged } else { &mut assigned }.push(*var);
            }
        }
    });
    require_none(uniform, "differs between the lanes, and is not marked so")?;
    require_none(merged, "has two assignments, which must be merged")
}
