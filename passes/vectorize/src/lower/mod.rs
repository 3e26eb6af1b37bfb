//! From the loop IR to the vector IR.
//!
//! There is one lowering for scalar and vector code. It runs the statements for a *group* of
//! iterations in lockstep, and each value has a [`Shape`] that says how it differs between them.
//! Scalar code is the case in which everything is uniform. Vectorizing an innermost loop, an outer
//! loop or a register tile differ only in which loops turn out to be inside the group.

mod address;
mod alloc;
mod bytes;
mod choice;
mod condition;
mod control;
mod emitted;
mod entry;
mod expr;
mod fault;
mod finish;
mod known;
mod loops;
mod memory;
mod narrow;
mod parallel;
mod range;
mod restrict;
mod shape;
mod trial;
mod vector;
mod while_loops;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use stripmine_analysis::Assumptions;
use stripmine_ir::loops::{ArrayId, Kernel, VarId};
use stripmine_ir::target::Target;
use stripmine_ir::vector::{BlockId, Builder, Function, SlotId, TableId, Type, Val};
use stripmine_ir::{Arena, FaultSite};

use self::control::Exit;
use self::entry::Interface;
use self::known::Known;
use self::range::Ranges;
use self::shape::Shape;
use self::vector::Group;
use crate::plan::Plans;

pub use self::emitted::Emitted;
pub(crate) use self::emitted::{Pace, Rounds};
pub use self::entry::{DECLINED, function};
pub(crate) use self::trial::trial;

/// What is to be lowered.
#[derive(Clone, Copy)]
pub struct Job<'a> {
    pub kernel: &'a Kernel,
    pub target: &'a Target,
    pub plans: &'a Plans,
    pub assumptions: &'a Assumptions,
}

/// What the functions of a module share.
#[derive(Default)]
pub struct Data {
    pub tables: Arena<TableId, Arc<[u8]>>,
    pub constant_arrays: FxHashMap<ArrayId, TableId>,
    pub faults: Vec<FaultSite>,
    /// The bodies of the parallel loops.
    pub pieces: Vec<Function>,
    /// The index in the module that the first of them will have.
    pub first_piece: usize,
}

struct Lowerer<'a> {
    job: Job<'a>,
    kernel: &'a Kernel,
    data: &'a mut Data,
    b: Builder,
    interface: Interface,
    /// The current value of each variable in scope.
    vars: FxHashMap<VarId, Shape>,
    /// The address of each parameter and local array in scope.
    bases: FxHashMap<ArrayId, Val>,
    /// The loops and labelled blocks around this point.
    exits: Vec<Exit>,
    /// The allocations to free on the way out.
    heap: Vec<alloc::Allocation>,
    /// Inside `exact(…)`, where to go when arithmetic wraps.
    on_wrap: Option<BlockId>,
    /// The iterations that run in lockstep at this point, or `None` in scalar code.
    group: Option<Group<'a>>,
    /// In a copy of a loop for short rows, the lanes of the two groups that cover each, or 1 for none.
    row_lanes: Option<u32>,
    /// The stack memory that vector loops take turns to use, by its number and its bytes.
    scratch: FxHashMap<(usize, u32), SlotId>,
    known: Known,
    ranges: Ranges,
    notes: finish::Notes<'a>,
    emitted: Emitted,
    /// Whether this is only for pricing, which needs no more of a vector loop than its main stage.
    is_trial: bool,
}

impl<'a> Lowerer<'a> {
    fn new(job: Job<'a>, data: &'a mut Data, name: String, params: &[Type]) -> Lowerer<'a> {
        Lowerer {
            job,
            kernel: job.kernel,
            data,
            b: Builder::new(name, params),
            interface: Interface::default(),
            vars: FxHashMap::default(),
            bases: FxHashMap::default(),
            exits: Vec::new(),
            heap: Vec::new(),
            on_wrap: None,
            group: None,
            row_lanes: None,
            scratch: FxHashMap::default(),
            known: Known::default(),
            ranges: Ranges::default(),
            notes: Default::default(),
            emitted: Emitted::default(),
            is_trial: false,
        }
    }

    /// The number of iterations in lockstep.
    fn lanes(&self) -> u32 {
        self.group.as_ref().map_or(1, |group| group.lanes)
    }

    /// How many copies of `array` lie interleaved: one for each lane if the vector loop declares it.
    fn copies_of(&self, array: ArrayId) -> u32 {
        let group = self.group.as_ref().filter(|group| group.body.private.contains(&array));
        group.map_or(1, |group| group.lanes)
    }

    /// The lanes that really run this point, if not all do.
    fn mask(&self) -> Option<Val> {
        self.group.as_ref().and_then(|group| group.mask)
    }
}
