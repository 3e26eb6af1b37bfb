//! From the loop IR to the vector IR.
//!
//! There is one lowering for scalar and vector code. It runs the statements for a *group* of
//! iterations in lockstep, and each value has a [`Shape`] that says how it differs between them.
//! Scalar code is the case in which everything is uniform. Vectorizing an innermost loop, an outer
//! loop or a register tile differ only in which loops turn out to be inside the group.

mod address;
mod alloc;
mod bytes;
mod condition;
mod control;
mod entry;
mod expr;
mod fault;
mod known;
mod loops;
mod memory;
mod narrow;
mod parallel;
mod range;
mod reports;
mod restrict;
mod shape;
mod trial;
mod vector;

use std::sync::Arc;

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ArrayId, Kernel, VarId};
use stripmine_ir::target::Target;
use stripmine_ir::vector::{
    BlockId, Builder, Convention, FuncId, Function, Module, SlotId, TableId, Type, Val,
};
use stripmine_ir::{Arena, FaultSite, Id};

use self::control::Exit;
use self::entry::Interface;
use self::known::Known;
use self::range::Ranges;
use self::reports::Emitted;
pub(crate) use self::reports::{Pace, Rounds};
use self::shape::Shape;
pub(crate) use self::trial::trial;
use self::vector::Group;
use crate::legalize::{legalize, legalize_for};
use crate::vectorize::Plans;
use crate::{Assumptions, LoopReport, Optimized};

/// The code of a kernel, and the account of it.
#[derive(Clone, Debug)]
pub struct Lowered {
    /// In the legal form.
    pub module: Module,
    /// One for each source loop, in source order.
    pub loops: Vec<LoopReport>,
}

/// Emits the plan of `optimized`. Its versions follow each other in the module, and each calls the
/// next if its guard fails: one for tiny calls, the fast one, and the checked one.
pub fn lower(optimized: &Optimized, convention: Convention) -> Lowered {
    let Optimized { fast, checked, assumptions, tiny, plans, target, .. } = optimized;
    let (no_plans, no_assumptions) = (&Plans::default(), &Assumptions::default());
    let as_written = Job { kernel: checked, target, plans: no_plans, assumptions: no_assumptions };
    let fast_id = FuncId(u32::from(!tiny.is_empty()));
    let first_piece = fast_id.index() + 1 + usize::from(!assumptions.is_empty());
    let mut data = Data { first_piece, ..Data::default() };

    let job = Job { kernel: fast, target, plans, assumptions };
    let name = if tiny.is_empty() { fast.name.clone() } else { format!("{}.fast", fast.name) };
    let (function, emitted) = entry::function(job, &mut data, convention, fast_id, name);
    let function = legalize(&function, target, &mut data.tables);
    let (mut functions, backend) = (Arena::default(), function.backend);
    if !tiny.is_empty() {
        let job = Job { assumptions: tiny, ..as_written };
        let (entry, _) =
            entry::function(job, &mut data, convention, Module::ENTRY, fast.name.clone());
        // The wide back end reaches its own functions by a jump.
        functions.push(legalize_for(backend, &entry, target, &mut data.tables));
    }
    functions.push(function);
    if !assumptions.is_empty() {
        let (id, name) = (FuncId::new(functions.len()), format!("{}.checked", checked.name));
        let (mut function, _) = entry::function(as_written, &mut data, convention, id, name);
        function.cold = true;
        functions.push(legalize(&function, target, &mut data.tables));
    }
    let Data { mut tables, faults, pieces, .. } = data;
    pieces.iter().for_each(|piece| _ = functions.push(legalize(piece, target, &mut tables)));
    let module = Module { name: fast.name.clone(), convention, functions, tables, faults };
    Lowered { module, loops: reports::loop_reports(optimized, &emitted, backend) }
}

/// What is to be lowered.
#[derive(Clone, Copy)]
pub(crate) struct Job<'a> {
    pub kernel: &'a Kernel,
    pub target: &'a Target,
    pub plans: &'a Plans,
    pub assumptions: &'a Assumptions,
}

/// What the functions of a module share.
#[derive(Default)]
struct Data {
    tables: Arena<TableId, Arc<[u8]>>,
    constant_arrays: FxHashMap<ArrayId, TableId>,
    faults: Vec<FaultSite>,
    /// The bodies of the parallel loops.
    pieces: Vec<Function>,
    /// The index in the module that the first of them will have.
    first_piece: usize,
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
    /// In a copy of a loop for short rows, the lanes of the two groups that cover each.
    row_lanes: Option<u32>,
    /// The stack memory that vector loops take turns to use, by its number and its bytes.
    scratch: FxHashMap<(usize, u32), SlotId>,
    known: Known,
    ranges: Ranges,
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
            emitted: Emitted::default(),
            is_trial: false,
        }
    }

    /// The number of iterations in lockstep.
    fn lanes(&self) -> u32 {
        self.group.as_ref().map_or(1, |group| group.lanes)
    }

    /// The lanes that really run this point, if not all do.
    fn mask(&self) -> Option<Val> {
        self.group.as_ref().and_then(|group| group.mask)
    }
}
