//! Estimates the cycles that an iteration of each loop of a legal function takes.
//!
//! A core that runs out of order is held back by its busiest resource or by the longest chain of
//! operations that leads from one iteration to the next, whichever is slower. Data is taken to be in
//! the first level of cache.

mod cores;
mod prices;
mod usage;

use stripmine_ir::target::{InstructionSet, Target};
use stripmine_ir::vector::{Block, BlockId, Function, Op, Terminator, Val};
use stripmine_ir::{Arena, BinOp, UnOp};

use cores::Table;
use usage::{Price, Usage};

/// What a branch that depends on data loses, on average, to wrong predictions.
const DATA_BRANCH: f32 = 2.0;
/// The fraction of the iterations that run a block which some path skips.
const SOMETIMES: f32 = 0.5;
/// The same in a vector loop, for [`expected_cost`].
const ANY_LANE: f32 = 0.8;
/// The fraction of the cycles in which the busiest port of a loop really works, as `bench/explain.py` finds.
const PORT_OCCUPANCY: f32 = 0.9;
/// So many values can be spilled off the chains that a loop carries.
const HARMLESS_SPILLS: u32 = 2;
/// Those that can govern an instruction.
const MASK_REGISTERS: u32 = 7;
const LINE_BYTES: f32 = 64.0;
/// From a store to a load of the same place.
pub const FORWARDING: f32 = 6.0;
/// The cycles lost when a load partly overlaps a store that has not reached the cache.
pub const FORWARDING_STALL: f32 = 14.0;

/// One iteration of a loop, without the loops inside it.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopCost {
    pub header: BlockId,
    pub depth: u32,
    /// The greater of the next two, plus the cost of branches.
    pub cycles: f32,
    /// The cycles of the busiest resource. Values that do not fit the registers are priced in.
    pub throughput: f32,
    /// The cycles that chains of dependent operations take: the longest that the loop carries, or
    /// the longest of one iteration as far as the core cannot overlap it with the next ones.
    pub latency: f32,
    /// The most values that are needed at once, apart from constants.
    pub vector_registers: u32,
    pub scalar_registers: u32,
    /// Whether the vectors or the masks that it computes outnumber their registers. Its invariants only
    /// become operands in memory.
    pub spills: bool,
    pub bottleneck: Bottleneck,
}

/// What keeps a loop from running faster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    Loads,
    Stores,
    Arithmetic,
    Shuffles,
    Divider,
    /// The number of instructions that the core can start in a cycle.
    Instructions,
    Latency,
    Branches,
    /// The last two depend on the sizes, so no [`LoopCost`] has them.
    ShortLoops,
    Memory,
}

/// Whether a masked store takes much longer than a plain one.
pub(super) fn has_slow_masked_stores(target: &Target, set: InstructionSet) -> bool {
    cores::table(target.core, set).masked_store_lane > 0.0
}

/// The cost of each loop that is not cold, in the order of their headers.
pub fn cost(function: &Function, target: &Target) -> Vec<LoopCost> {
    loops(function, target).map(|it| it.cost(&Usage::default())).collect()
}

/// Like [`cost`], but as a stopwatch would find it. It adds what makes no difference to a choice between
/// plans: accesses that straddle cache lines, and the cycles in which a port idles.
pub fn expected_cost(function: &Function, target: &Target) -> Vec<LoopCost> {
    let expected = |mut own: Loop| {
        // A block that runs if any lane needs it nearly always does.
        if own.hot_blocks().flat_map(|block| &block.insts).any(|&it| function.ty(it).is_vector()) {
            own.hot.iter_mut().for_each(|hot| hot.share = hot.share.max(ANY_LANE));
        }
        let cost = own.cost(&own.straddling());
        let busy = (cost.throughput / PORT_OCCUPANCY).max(cost.latency);
        LoopCost { cycles: cost.cycles - cost.throughput.max(cost.latency) + busy, ..cost }
    };
    loops(function, target).map(expected).collect()
}

/// The cycles of the code outside the loops.
pub fn straight_cost(function: &Function, target: &Target) -> f32 {
    let set = target.instruction_set(function.backend);
    let all = Loop::new(function, function.order.clone(), set, cores::table(target.core, set));
    all.usage().0.cycles(&all.core.rates).0
}

fn loops<'a>(function: &'a Function, target: &Target) -> impl Iterator<Item = Loop<'a>> {
    let (set, core) = (target.instruction_set(function.backend), target.core);
    let loops = function.loops().into_iter().map(|each| each.blocks(function));
    let hot = loops.filter(|blocks| !function.blocks[blocks[0]].cold);
    hot.map(move |blocks| Loop::new(function, blocks, set, cores::table(core, set)))
}

struct Loop<'a> {
    function: &'a Function,
    set: InstructionSet,
    core: &'static Table,
    header: BlockId,
    /// The blocks that lead back to the header, with those of inner loops.
    blocks: Vec<BlockId>,
    hot: Vec<HotBlock>,
}

struct HotBlock {
    block: BlockId,
    /// The fraction of the iterations that run it.
    share: f32,
    /// If it branches to two hot blocks of the loop, the furthest one that any branch so far goes to.
    fork: Option<usize>,
}

/// The most values of each kind that are alive at once.
#[derive(Clone, Copy, Default)]
struct Pressure {
    invariant: u32,
    varying: u32,
    constants: u32,
}

impl<'a> Loop<'a> {
    fn new(
        function: &'a Function,
        blocks: Vec<BlockId>,
        set: InstructionSet,
        core: &'static Table,
    ) -> Self {
        let hot = blocks.iter().copied().filter(|&block| !function.blocks[block].cold);
        let mut positions = function.blocks.side_table(None);
        hot.clone().enumerate().for_each(|(position, block)| positions[block] = Some(position));
        let mut furthest = 0;
        let describe = |(position, block): (usize, BlockId)| {
            let share = if furthest > position { SOMETIMES } else { 1.0 };
            let onward = function.blocks[block]
                .terminator
                .edges()
                .iter()
                .filter_map(|edge| positions[edge.target]);
            furthest = onward.clone().fold(furthest, usize::max);
            HotBlock { block, share, fork: (onward.count() == 2).then_some(furthest) }
        };
        let hot = hot.enumerate().map(describe).collect();
        Loop { function, set, core, header: blocks[0], blocks, hot }
    }

    fn depth(&self) -> u32 {
        self.function.blocks[self.header].depth
    }

    fn hot_blocks(&self) -> impl Iterator<Item = &'a Block> {
        self.hot.iter().map(|hot| &self.function.blocks[hot.block])
    }

    fn price(&self, value: Val) -> Price {
        prices::price(self.function, value, self.set, self.core)
    }

    /// The second turns of the vector accesses that straddle a cache line. The first store counts as aligned,
    /// and so does any access at a whole number of vectors from it.
    fn straddling(&self) -> Usage {
        let own = self.hot_blocks().filter(|block| block.depth == self.depth());
        let accesses =
            own.flat_map(|block| &block.insts).filter_map(|&it| match *self.function.op(it) {
                Op::Load { address, .. } => Some((address.offset, self.function.ty(it), false)),
                Op::Store { address, value, .. } => {
                    Some((address.offset, self.function.ty(value), true))
                }
                _ => None,
            });
        let accesses: Vec<_> = accesses.filter(|access| access.1.is_vector()).collect();
        let aligned =
            accesses.iter().find(|access| access.2).or(accesses.first()).map_or(0, |it| it.0);
        let mut usage = Usage::default();
        for &(offset, ty, stores) in &accesses {
            if offset.wrapping_sub(aligned) % ty.bytes() as i32 != 0 {
                usage.add(
                    &prices::access(self.core, true, stores).usage,
                    ty.bytes() as f32 / LINE_BYTES,
                );
            }
        }
        usage.instructions = 0.0;
        usage
    }

    /// With `extra` work in each iteration.
    fn cost(&self, extra: &Usage) -> LoopCost {
        let (mut usage, branches) = self.usage();
        usage.add(extra, 1.0);
        let [scalars, vectors, masks] = self.pressure();
        self.add_spills(&mut usage, scalars, false);
        self.add_spills(&mut usage, vectors, true);
        let ((throughput, busiest), (mut latency, longest)) =
            (usage.cycles(&self.core.rates), self.chains());
        // Some of what the loop carries then goes through memory.
        let carries_vectors = self.function.blocks[self.header]
            .params
            .iter()
            .any(|&param| self.function.ty(param).is_vector());
        let is_crowded = vectors.varying > self.core.vector_registers + HARMLESS_SPILLS;
        if carries_vectors && is_crowded {
            latency += 2.0 * FORWARDING;
        }
        let in_flight = 1.0 + self.core.window / usage.instructions.max(1.0);
        let latency = latency.max(longest / in_flight);
        let bottleneck = match busiest {
            _ if branches > throughput.max(latency) => Bottleneck::Branches,
            _ if latency > throughput => Bottleneck::Latency,
            Bottleneck::Divider => self.serial_user(),
            other => other,
        };
        LoopCost {
            bottleneck,
            header: self.header,
            depth: self.depth(),
            cycles: throughput.max(latency) + branches,
            throughput,
            latency,
            spills: is_crowded || masks.varying > MASK_REGISTERS,
            vector_registers: vectors.invariant + vectors.varying,
            scalar_registers: scalars.invariant + scalars.varying,
        }
    }

    /// Gathers, scatters, masked stores and moves of single lanes are priced as turns of a serial unit, like
    /// divisions.
    fn serial_user(&self) -> Bottleneck {
        let values = self.hot_blocks().flat_map(|block| &block.insts);
        let dearest = values.max_by(|&&a, &&b| {
            self.price(a).usage.serial_turns().total_cmp(&self.price(b).usage.serial_turns())
        });
        match dearest.map(|&value| self.function.op(value)) {
            Some(Op::Gather { .. }) => Bottleneck::Loads,
            Some(Op::Store { .. } | Op::Scatter { .. }) => Bottleneck::Stores,
            Some(Op::Divide(..) | Op::Binary(BinOp::Div, ..) | Op::Unary(UnOp::Sqrt, _)) => {
                Bottleneck::Divider
            }
            Some(Op::Binary(..) | Op::Unary(..)) => Bottleneck::Arithmetic,
            _ => Bottleneck::Shuffles,
        }
    }

    /// Adds the accesses to what does not fit the registers. A value that the loop does not change
    /// is only loaded, and a scalar constant is part of its instruction.
    fn add_spills(&self, usage: &mut Usage, pressure: Pressure, vectors: bool) {
        let registers =
            if vectors { self.core.vector_registers } else { self.core.scalar_registers };
        let unchanged = pressure.invariant + if vectors { pressure.constants } else { 0 };
        let loads = (pressure.varying + unchanged).saturating_sub(registers) as f32;
        let stores = pressure.varying.saturating_sub(registers) as f32;
        usage.add(&prices::access(self.core, vectors, false).usage, 1.5 * loads);
        usage.add(&prices::access(self.core, vectors, true).usage, 1.5 * stores);
    }

    /// What the loop's own blocks use, and the cycles lost to branches.
    fn usage(&self) -> (Usage, f32) {
        let function = self.function;
        let is_inner = |id: BlockId| function.blocks[id].depth > self.depth();
        let (mut usage, mut lost) = (Usage::default(), 0.0);
        for (position, hot) in self.hot.iter().enumerate().filter(|(_, hot)| !is_inner(hot.block)) {
            let block = &function.blocks[hot.block];
            block.insts.iter().for_each(|&value| usage.add(&self.price(value).usage, hot.share));
            if let Terminator::Branch(..) = block.terminator {
                usage.branches += hot.share;
            }
            // A branch around an inner loop tests its count, not data.
            let between = |join: usize| self.hot.get(position..join).unwrap_or_default();
            if hot
                .fork
                .is_some_and(|join| !between(join).iter().any(|skipped| is_inner(skipped.block)))
            {
                lost += hot.share * DATA_BRANCH;
            }
        }
        (usage, lost)
    }

    /// Runs a few iterations with unlimited resources. Gives how much later each one ends than the
    /// one before, and how long the first takes.
    fn chains(&self) -> (f32, f32) {
        let function = self.function;
        let mut ready: Arena<Val, f32> = function.insts.side_table(0.0);
        let mut varies = function.insts.side_table(false);
        let mut latencies = ready.clone();
        for (block, hot) in self.hot_blocks().zip(&self.hot) {
            for &value in block.params.iter().chain(&block.insts) {
                (varies[value], latencies[value]) = (true, self.price(value).latency * hot.share);
            }
        }
        // The last store to each address that the loop does not change.
        let mut cells = Vec::new();
        let mut ends = [0.0f32; 4];
        let mut first = None;
        for end in &mut ends {
            for block in self.hot_blocks() {
                for &value in &block.insts {
                    let mut start = 0.0f32;
                    function
                        .op(value)
                        .for_each_operand(|operand| start = start.max(ready[operand]));
                    match *function.op(value) {
                        Op::Store { address, .. }
                            if !varies[address.base]
                                && address.index.is_none_or(|(index, _)| !varies[index]) =>
                        {
                            cells.retain(|&(cell, _)| cell != address);
                            cells.push((address, start));
                        }
                        Op::Load { address, .. } => {
                            let stored = cells.iter().find(|&&(cell, _)| cell == address);
                            start = stored
                                .map_or(start, |(_, time)| time + FORWARDING - latencies[value]);
                        }
                        _ => {}
                    }
                    ready[value] = start + latencies[value];
                }
                for edge in block.terminator.edges() {
                    let times: Vec<f32> =
                        edge.args.iter().map(|&argument| ready[argument]).collect();
                    for (&param, time) in function.blocks[edge.target].params.iter().zip(times) {
                        ready[param] = ready[param].max(time);
                    }
                }
            }
            first.get_or_insert_with(|| ready.values().copied().fold(0.0, f32::max));
            let carried = function.blocks[self.header].params.iter().map(|&param| ready[param]);
            *end = carried.chain(cells.iter().map(|&(_, time)| time)).fold(0.0, f32::max);
        }
        ((ends[3] - ends[1]) / 2.0, first.unwrap_or(0.0))
    }

    /// For the registers of scalars, of vectors and of masks, by a backward scan of the blocks in order.
    fn pressure(&self) -> [Pressure; 3] {
        let function = self.function;
        let class = |value: Val| {
            let ty = function.ty(value);
            prices::register_class(ty).map(usize::from).or(ty.is_vector().then_some(2))
        };
        // A change of type is no new value.
        let original = |mut value: Val| {
            while let (&Op::Bitcast(inner), true) =
                (function.op(value), function.ty(value).is_vector())
            {
                value = inner;
            }
            value
        };
        let (mut inside, mut alive) =
            (function.insts.side_table(false), function.insts.side_table(false));
        for block in self.hot_blocks() {
            block.params.iter().chain(&block.insts).for_each(|&value| inside[value] = true);
        }
        let (mut pressure, mut now) = ([Pressure::default(); 3], [0; 3]);
        let mut step = |defined: Option<Val>, used: &[Val]| {
            if let Some((value, class)) = defined.and_then(|value| Some((value, class(value)?))) {
                now[class] -= u32::from(std::mem::take(&mut alive[value]));
            }
            for value in used.iter().map(|&value| original(value)) {
                let Some(class) =
                    class(value).filter(|_| !std::mem::replace(&mut alive[value], true))
                else {
                    continue;
                };
                match function.op(value) {
                    _ if inside[value] => now[class] += 1,
                    Op::Const(_) | Op::ConstLanes(_) => pressure[class].constants += 1,
                    _ => pressure[class].invariant += 1,
                }
                pressure[class].varying = pressure[class].varying.max(now[class]);
            }
        };
        let mut used = Vec::new();
        for block in self.hot_blocks().collect::<Vec<_>>().into_iter().rev() {
            let onward =
                block.terminator.edges().iter().filter(|edge| self.blocks.contains(&edge.target));
            onward.for_each(|edge| step(None, &edge.args));
            for &value in block.insts.iter().rev() {
                used.clear();
                function.op(value).for_each_operand(|operand| used.push(operand));
                step(Some(value), &used);
            }
            block.params.iter().for_each(|&param| step(Some(param), &[]));
        }
        pressure
    }
}
