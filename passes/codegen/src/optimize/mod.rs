//! The optimizer of the abstract vector IR.
//!
//! The builder has already folded, shared and hoisted the pure operations. What is left needs a whole
//! loop or block in view, or alias information. Each pass changes the function in place, so a value keeps
//! its name, and what lowering has said of it stays true.

mod aliases;
mod branches;
mod checks;
mod gathers;
mod hoist;
mod inequalities;
mod loads;
mod promote;
mod reassociate;
mod reductions;
mod saturation;
mod sink;
mod slp;
mod stores;
mod trees;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::Span;
use stripmine_ir::target::Target;
use stripmine_ir::vector::{BlockId, Function, Val};

pub use self::aliases::Aliases;
pub use self::inequalities::Inequality;

/// What lowering knows, and the vector IR does not say.
#[derive(Default)]
pub struct Hints {
    /// The loads that may run before their innermost loop: they cannot trap there, and the loop does not
    /// change what they read.
    pub speculable: FxHashSet<Val>,
    /// The loads that would trap nowhere, since their array always has those elements.
    pub harmless: FxHashSet<Val>,
    /// What the bounds of a loop say of its variable, from this block on.
    pub bounds: Vec<(BlockId, Inequality)>,
    /// The blocks in which straight-line vectorizing may start.
    pub packable: FxHashSet<BlockId>,
    /// The source expression of a scalar. The copies that unrolling makes of one are likely lanes.
    pub origins: FxHashMap<Val, Span>,
}

/// Returns the origins of the scalars that were packed into vectors, each with the number of lanes.
pub fn optimize(
    function: &mut Function,
    aliases: Aliases,
    hints: &Hints,
    target: &Target,
) -> FxHashMap<Span, u32> {
    branches::simplify(function, &hints.bounds);
    stores::merge(function, aliases);
    hoist::hoist(function, aliases, &hints.speculable);
    checks::run_first(function);
    gathers::pair(function, aliases);
    loads::combine(function, aliases);
    let packed = slp::vectorize(function, aliases, hints, target);
    // After packing, which makes reductions and wants all lanes to keep one shape.
    reductions::merge(function);
    reassociate::shorten_recurrences(function);
    promote::promote(function, aliases, &hints.harmless);
    function.remove_dead_code();
    sink::sink(function);
    saturation::branch_on_clamps(function);
    packed
}

/// The blocks that usually run.
fn hot_blocks(function: &Function) -> Vec<BlockId> {
    function.order.iter().copied().filter(|&block| !function.blocks[block].cold).collect()
}
