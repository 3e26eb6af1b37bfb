//! The second step of vectorizing a loop: which of the legal plans is cheapest.
//!
//! A plan is priced by lowering and legalizing it, so the price is that of the code it really gives.

use rustc_hash::FxHashMap;
use stripmine_analysis::{Assumptions, Options};
use stripmine_codegen::legalize::{FORWARDING_STALL, LoopCost, cost, straight_cost};
use stripmine_ir::BinOp;
use stripmine_ir::loops::walk::{has_loops, reads_only, size, walk_places};
use stripmine_ir::loops::{
    ExprKind, For, Kernel, Label, Place, Stmt, StmtKind, Vectorize, walk_exprs,
};

use crate::legality::Legal;
use crate::lower::{Job, Pace, Rounds, trial};
use crate::plan::copies::constant_trips;
use crate::plan::{
    Carried, LaneBody, Plans, Refusal, SMALL_BODY, Scan, ScanStep, Tail, VectorPlan,
    WORTHWHILE_RUN, reads_a_token,
};

/// The iterations of a loop whose count is unknown.
const USUAL_ITERATIONS: f32 = 64.0;
/// Where each lane leaves a loop in its own time, the last takes this many times the mean.
pub(super) const LONGEST_LANE: f32 = 2.0;
/// Small scalar loops take about this many times what their busiest port would allow.
const SCALAR_SHORTFALL: f32 = 1.9;
/// A step of fewer cycles than this is unrolled, to spread the cost of the loop itself.
const SHORT_STEP: f32 = 6.0;
/// Favours code in the order of memory where the busiest port is the same, as it is shorter.
const FEWER_INSTRUCTIONS: f32 = 0.95;
/// How much longer than its price a loop takes that waits for a chain, and spills.
const SPILLED_CHAIN: f32 = 1.25;
const MOST_UNROLL: u32 = 8;
/// The more lanes wait for the last of them, the more of them are idle.
const MOST_RAGGED_UNROLL: u32 = 2;
/// The iterations that repay a vector loop with some twenty cycles of work at its ends.
const SLOW_START: u32 = 16;
/// A vector that takes more cycles than this hides the cost of a store that splits a cache line.
const MEMORY_BOUND: f32 = 5.0;
/// A larger body gets no narrower copy for its tail.
const LARGE_BODY: usize = 1000;
/// A large body with fewer lanes leaves so few iterations to scalar code that it needs none.
const MANY_LANES: u32 = 32;
/// The most groups of a row of known length that are one step, and the most operations in them all.
const SHORT_ROW: u64 = 8;
const ROW_SIZE: u64 = 4 * SMALL_BODY as u64;

/// The estimate for a loop.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Price {
    /// For one of its iterations, with all the loops inside it.
    pub cycles: f32,
    /// The part of them that is lost to branches on data.
    pub mispredicted: f32,
    /// The part that is spent once for a whole chunk of iterations, and so fades in a long run.
    pub per_chunk: f32,
    /// For one step of the loop in which most time is spent, the limits that the ports and the chains
    /// from step to step set.
    pub throughput: f32,
    pub latency: f32,
    /// Whether that step branches on data.
    pub has_branches: bool,
    pub spills: bool,
    /// Whether its lanes wait for the last of them.
    pub is_ragged: bool,
    pub registers: u32,
    /// Whether straight-line vectorizing has packed some of it.
    pub is_packed: bool,
}

/// The costs of the code that some plans give for one loop.
pub(super) struct Costs {
    loops: Vec<(LoopCost, Option<Label>, Rounds)>,
    /// The cycles outside them, where those count.
    straight: f32,
    /// The iterations of the loop itself.
    own: Option<u64>,
    is_packed: bool,
}

/// Prices `stmt` as `plans` would have it run.
pub(super) fn price(kernel: &Kernel, options: &Options, plans: &Plans, stmt: &Stmt) -> Price {
    Costs::of(kernel, options, plans, stmt).price(&[], 0)
}

impl Costs {
    pub fn of(kernel: &Kernel, options: &Options, plans: &Plans, stmt: &Stmt) -> Costs {
        let job =
            Job { kernel, target: &options.target, plans, assumptions: &Assumptions::default() };
        let (function, emitted) = trial(job, stmt);
        let mut rounds = emitted.rounds.iter().map(|&(.., rounds)| rounds);
        let known = stmt.as_for().and_then(constant_trips);
        let own =
            known.or(rounds.find(|it| it.iterations != Some(1)).and_then(|own| own.iterations));
        // A short loop may be no loop at all, and has little to spread its set-up over.
        let is_short = known.is_some_and(|count| count as f32 <= USUAL_ITERATIONS);
        let straight = if is_short { straight_cost(&function, &options.target) } else { 0.0 };
        let loops = cost(&function, &options.target).into_iter().zip(emitted.rounds);
        let loops = loops.map(|(cost, (_, label, rounds))| (cost, label, rounds)).collect();
        Costs { loops, straight, own, is_packed: !emitted.packed.is_empty() }
    }

    /// The price if the `short` loops have `length` iterations.
    pub fn price(&self, short: &[Label], length: u32) -> Price {
        let mut price =
            Price { cycles: self.straight, is_packed: self.is_packed, ..Price::default() };
        let (mut frequencies, mut hottest): (Vec<f32>, f32) = (Vec::new(), 0.0);
        for (cost, label, rounds) in &self.loops {
            frequencies.truncate(cost.depth as usize - 1);
            let steps = match rounds.iterations {
                Some(count) => count as f32 / rounds.per_round as f32,
                None if label.is_some_and(|it| short.contains(&it)) => {
                    length.div_ceil(rounds.per_round) as f32
                }
                None => USUAL_ITERATIONS / rounds.per_round as f32,
            };
            let (steps, cycles) = match rounds.pace {
                Pace::Even => (steps, cost.cycles),
                Pace::Ragged => (steps * LONGEST_LANE, cost.cycles),
                Pace::Unrolled => {
                    let busy = (SCALAR_SHORTFALL * cost.throughput).max(cost.latency);
                    (steps, cost.cycles - cost.throughput.max(cost.latency) + busy)
                }
            };
            let frequency = frequencies.last().unwrap_or(&1.0) * steps;
            frequencies.push(frequency);
            price.cycles += cycles * frequency;
            price.mispredicted += (cost.cycles - cost.throughput.max(cost.latency)) * frequency;
            if rounds.iterations == Some(1) {
                price.per_chunk += cycles * frequency;
                continue;
            }
            price.registers = price.registers.max(cost.vector_registers);
            if cycles * frequency > hottest {
                (hottest, price.throughput, price.latency) =
                    (cycles * frequency, cost.throughput, cost.latency);
                (price.spills, price.is_ragged) =
                    (cost.spills, matches!(rounds.pace, Pace::Ragged));
                price.has_branches = cost.cycles > cost.throughput.max(cost.latency);
            }
        }
        let iterations = self.own.map_or(USUAL_ITERATIONS, |count| count as f32);
        price.cycles /= iterations;
        price.mispredicted /= iterations;
        price.per_chunk /= iterations;
        price
    }
}

/// The estimated cycles of a loop under `plans`, with all its iterations: usually, and if every branch is
/// predicted.
pub fn cycles(kernel: &Kernel, options: &Options, plans: &Plans, stmt: &Stmt) -> [f32; 2] {
    let trips = stmt.as_for().and_then(constant_trips).map_or(USUAL_ITERATIONS, |it| it as f32);
    let Price { cycles, mispredicted, .. } = price(kernel, options, plans, stmt);
    [cycles * trips, (cycles - mispredicted) * trips]
}

pub(super) struct Chooser<'a> {
    pub kernel: &'a Kernel,
    pub options: &'a Options,
    pub stmt: &'a Stmt,
    pub source: &'a For,
    /// Whether there is a loop around it.
    pub is_nested: bool,
    /// Whether it is nested, and data decide its length.
    pub is_ragged: bool,
}

impl Chooser<'_> {
    /// The cheapest plan, and its cycles per iteration.
    pub fn choose(&self, legal: Legal) -> Result<(VectorPlan, f32), Refusal> {
        let most_lanes = self.iterations().map_or(legal.most_lanes, |count| {
            legal.most_lanes.min(1 << count.max(2).ilog2().min(16))
        });
        let candidates = self.lane_candidates(&legal, most_lanes)?;
        let (aligned, widest) = (self.store_to_align(&legal), legal.body.widths.1);
        // Grouping the loads before the stores delays those that may depend on a store.
        let feeds_itself = !legal.body.distances.is_empty()
            && !legal.body.may_be_bypassed
            && self.source.hints.unroll.is_none();
        let (recent_stores, body) = (legal.body.recent_stores.clone(), legal.body);
        let can_regroup = body.interleaved.values().any(|window| window.waiting_stores > 1);
        let mut plans = Plans::default();
        let label = self.source.label;
        plans.vector.insert(
            label,
            VectorPlan {
                body,
                lanes: 0,
                unroll: 1,
                tail: Tail::Masked,
                aligned: None,
                streams_from: None,
                fewest: 2,
                starts_scalar: false,
            },
        );
        let mut price_of = |(lanes, regroups): (u32, bool), unroll: u32| {
            let plan = plans.vector.get_mut(&label).expect("it was just added");
            (plan.lanes, plan.unroll, plan.body.regroups) = (lanes, unroll, regroups);
            let mut price = price(self.kernel, self.options, &plans, self.stmt);
            let stalls = recent_stores.iter().any(|distance| distance % i64::from(lanes) != 0);
            price.cycles += if stalls { FORWARDING_STALL / lanes as f32 } else { 0.0 };
            price.cycles *= if regroups { FEWER_INSTRUCTIONS } else { 1.0 };
            price
        };
        let layouts = [false].into_iter().chain(can_regroup.then_some(true));
        let forms = layouts.flat_map(|regroups| candidates.iter().map(move |&it| (it, regroups)));
        let priced = forms.map(|form| (form, price_of(form, 1)));
        let ((mut lanes, regroups), mut best) =
            priced.min_by(|a, b| a.1.cycles.total_cmp(&b.1.cycles)).expect("there is a candidate");
        // What is spilled off a chain costs more than its accesses, so fewer lanes get another chance.
        let (is_free, spilling) = (self.source.hints.vectorize == Vectorize::Auto, best.cycles);
        let mut fewer = lanes;
        while is_free
            && best.spills
            && best.latency > best.throughput
            && fewer * widest.bits() > self.options.target.vector_bits
        {
            fewer /= 2;
            let price = price_of((fewer, regroups), 1);
            if !price.spills && price.cycles <= spilling * SPILLED_CHAIN {
                (lanes, best) = (fewer, price);
            }
        }

        let most_unroll = if feeds_itself { 1 } else { (most_lanes / lanes).max(1) };
        let mut unroll = self.wanted_unroll(best, lanes).min(most_unroll);
        while unroll > 1 && self.source.hints.unroll.is_none() {
            // Unrolling multiplies only some of the registers, so this bound spares most a trial.
            if best.registers * unroll <= self.options.target.vector_registers()
                && best.latency <= best.throughput
            {
                break;
            }
            let unrolled = price_of((lanes, regroups), unroll);
            let in_long_run = |price: Price| price.cycles - price.per_chunk;
            if in_long_run(unrolled) <= in_long_run(best) * if unrolled.spills { 0.5 } else { 1.02 }
            {
                best = unrolled;
                break;
            }
            unroll /= 2;
        }
        let body = plans.vector.remove(&label).expect("it was just added").body;
        let body = LaneBody { regroups, ..body };
        let tail = self.tail(&body, lanes);
        let is_long = self.iterations().is_none_or(|count| count > u64::from(8 * lanes * unroll));
        let waits_for_memory =
            best.cycles * lanes as f32 <= MEMORY_BOUND || self.options.passes.is_some();
        // A pass prefers lanes for the short loops of its tiles.
        let is_tile = matches!(self.source.hints.vectorize, Vectorize::Preferred { .. });
        let aligned = aligned.filter(|_| is_long && waits_for_memory && !is_tile);
        let fewest = self.fewest_iterations(&body, tail);
        let streams_from = aligned.as_ref().and_then(|_| self.iterations_beyond_caches(&body));
        let starts_scalar = reads_a_token(self.source);
        Ok((
            VectorPlan { body, lanes, unroll, tail, aligned, streams_from, fewest, starts_scalar },
            best.cycles,
        ))
    }

    fn iterations(&self) -> Option<u64> {
        constant_trips(self.source)
    }

    /// Lanes follow the narrowest data. Where much wider data would crowd the registers, fewer compete.
    fn lane_candidates(&self, legal: &Legal, most_lanes: u32) -> Result<Vec<u32>, Refusal> {
        if let Vectorize::Always { lanes: Some(lanes) } | Vectorize::Preferred { lanes } =
            self.source.hints.vectorize
        {
            if lanes < 2 || !lanes.is_power_of_two() {
                return Err(Refusal::new(format!("{lanes} is not a number of lanes"))
                    .with_help("use a power of two, from 2 up"));
            }
            if lanes > legal.most_lanes {
                let because = legal
                    .limit
                    .as_ref()
                    .map_or(String::new(), |limit| format!(": {}", limit.reason));
                return Err(Refusal::new(format!(
                    "at most {} iterations can run at once{because}",
                    legal.most_lanes
                )));
            }
            return Ok(vec![lanes]);
        }
        let (narrowest, widest) = legal.body.widths;
        let full = (self.options.target.vector_bits / narrowest.bits()).min(most_lanes);
        let fewer = (1..=2)
            .map(|halvings| full >> halvings)
            .filter(|lanes| lanes * widest.bits() > self.options.target.vector_bits);
        Ok([full].into_iter().chain(fewer).collect())
    }

    /// Enough to hide the latency of the carried chains, and to make a step long.
    fn wanted_unroll(&self, price: Price, lanes: u32) -> u32 {
        match self.source.hints.unroll {
            Some(factor) => 1 << factor.max(1).ilog2(),
            None if !self.options.enables("unroll") => 1,
            // Without a loop for each row, what the rows share can be hoisted.
            None if let Some(groups) = self.short_row(lanes) => groups,
            None => {
                let to_hide_latency = (price.latency / price.throughput).ceil() as u32;
                let to_lengthen = ((SHORT_STEP / price.throughput).ceil() as u32).min(4);
                // One test then serves for the masked stores of two vectors.
                let shares_test = price.has_branches && price.throughput < 2.0 * SHORT_STEP;
                let least = if shares_test { 2 } else { 1 };
                let most = if price.is_ragged { MOST_RAGGED_UNROLL } else { MOST_UNROLL };
                to_hide_latency.max(to_lengthen).clamp(least, most).next_power_of_two()
            }
        }
    }

    /// The groups of `lanes` iterations in an innermost loop of a nest, if they are few and fill it.
    fn short_row(&self, lanes: u32) -> Option<u32> {
        let count = self.iterations().filter(|it| it.is_power_of_two() && self.is_nested)?;
        let (groups, size) = (count / u64::from(lanes), size(&self.source.body));
        let is_light = !has_loops(&self.source.body) && size <= SMALL_BODY;
        let is_short = (1..=SHORT_ROW).contains(&groups) && groups * size as u64 <= ROW_SIZE;
        (is_light && is_short).then_some(groups as u32)
    }

    /// The first store of consecutive lanes that every iteration makes, unless peeling would do harm.
    fn store_to_align(&self, legal: &Legal) -> Option<Place> {
        let body = &legal.body;
        // Peeling moves the groups, which changes a fast sum and hides the low bits of the counter.
        let regroups = body.carried.iter().any(|carried| match carried {
            Carried::Reduction { var, .. } => self.kernel.vars[*var].ty.is_float(),
            Carried::Scan(scan) => self.kernel.vars[scan.var].ty.is_float(),
            _ => false,
        });
        let mut uses_low_bits = false;
        walk_exprs(&body.stmts, &mut |expr| {
            use BinOp::*;
            uses_low_bits |= matches!(&expr.kind, ExprKind::Binary(Shr | And | Div | Rem | FloorDiv | FloorRem, a, _)
                if a.reads_var(self.source.var) && !a.reads_memory())
        });
        let has_loops = has_loops(&body.stmts);
        let pays = self.options.target.is_wide() || self.options.passes.is_some();
        if regroups || uses_low_bits || has_loops || !pays || !self.options.enables("peel") {
            return None;
        }
        body.stmts.iter().find_map(|stmt| match &stmt.kind {
            StmtKind::Store(place, _)
                if body.speculable.contains(place)
                    && place.indices().all(|index| body.is_known_early(index, self.source.var))
                    && body.is_consecutive(self.kernel, self.source, place) =>
            {
                Some(place.clone())
            }
            _ => None,
        })
    }

    /// The iterations whose data is twice the last cache, if the loop only writes its results. An
    /// ordinary store would then read each line from memory first, to no purpose.
    fn iterations_beyond_caches(&self, body: &LaneBody) -> Option<u64> {
        let mut sizes = FxHashMap::default();
        walk_places(&body.stmts, &mut |place, _| {
            if place.indices().any(|index| body.varies(index)) {
                sizes.insert(place.array, self.kernel.layout(place).element.size());
            }
        });
        let (target, (_, is_in_place)) = (&self.options.target, self.access_pattern(body));
        let iterations = (2 * target.caches[2]).checked_div(sizes.values().sum())?;
        let may_be_long =
            !self.is_nested && self.iterations().is_none_or(|count| count >= iterations);
        (target.fast_streaming && body.repeatable && !is_in_place && may_be_long)
            .then_some(iterations)
    }

    /// The shortest run that repays the way into the lanes and out of them.
    fn fewest_iterations(&self, body: &LaneBody, tail: Tail) -> u32 {
        let is_asked_for =
            self.source.hints.vectorize != Vectorize::Auto || self.options.passes.is_some();
        if is_asked_for || self.iterations().is_some() {
            return 2;
        }
        let for_carried = body.carried.iter().map(|carried| match carried {
            Carried::Scan(Scan { step: ScanStep::Replace, .. }) => 0,
            Carried::Scan(scan) if self.kernel.vars[scan.var].ty.is_float() => 2 * SLOW_START,
            Carried::Scan(Scan { step: ScanStep::Clamped { .. }, .. }) => SLOW_START,
            Carried::Scan(_) => SLOW_START / 2,
            Carried::Selection(_) => SLOW_START,
            Carried::Cursor(_) => 2 * SLOW_START,
            _ => 0,
        });
        // Loads that are shuffled or shifted from what the previous call stored wait for those stores.
        let (is_plain, is_in_place) = self.access_pattern(body);
        let (mut loaded, mut stored) = (Vec::new(), Vec::new());
        walk_places(&body.stmts, &mut |place, store| {
            if store { &mut stored } else { &mut loaded }.push(place)
        });
        let is_shifted = |place: &&Place| {
            body.written.contains(&place.array)
                && !stored.contains(place)
                && place.indices().any(|index| body.varies(index))
        };
        let is_revisited = !self.is_nested || self.is_ragged;
        let stalls = (is_in_place && !is_plain) || (is_revisited && loaded.iter().any(is_shifted));
        let for_memory = if stalls { SLOW_START + SLOW_START / 2 } else { 0 };
        let for_tail = if tail == Tail::Masked { 3 } else { 2 };
        let for_events = if body.has_events { WORTHWHILE_RUN } else { 0 };
        for_carried.chain([for_memory, for_events]).fold(for_tail, u32::max)
    }

    /// Whether all accesses are consecutive or invariant, and whether an array is updated in place.
    fn access_pattern(&self, body: &LaneBody) -> (bool, bool) {
        let (mut is_plain, mut is_in_place) = (true, false);
        walk_places(&body.stmts, &mut |place, store| {
            let is_invariant = !place.indices().any(|index| body.varies(index));
            is_plain &= is_invariant || body.is_consecutive(self.kernel, self.source, place);
            is_in_place |= !store && body.written.contains(&place.array);
        });
        (is_plain, is_in_place)
    }

    /// Whether the next run of the loop may store to the same elements.
    fn comes_back(&self, body: &LaneBody) -> bool {
        let mut moves_on = false;
        walk_places(&body.stmts, &mut |place, store| {
            let is_fixed = |index| reads_only(index, |var| var == self.source.var);
            moves_on |= store && !place.indices().all(is_fixed);
        });
        !self.is_nested || !moves_on
    }

    /// An overlapping or a masked step takes any remainder at once. But a load cannot take its data from
    /// either kind of store until that reaches the cache, which hurts a short update in place that is
    /// called again and again. And without mask registers, masked stores are slow.
    fn tail(&self, body: &LaneBody, lanes: u32) -> Tail {
        let target = &self.options.target;
        let (is_plain, is_in_place) = self.access_pattern(body);
        let has_loops = has_loops(&body.stmts);
        // At a short distance, the masked store that ends a row covers the first load of the next.
        let stalls =
            (is_in_place && !has_loops && self.comes_back(body)) || !body.distances.is_empty();
        let can_mask = is_plain
            && body.exit.is_none()
            && body.carried.iter().all(|carried| matches!(carried, Carried::Reduction { .. }));
        let masks_loads = target.is_wide() && body.widths.0.bits() >= 32;
        let masks_well =
            target.has_mask_registers() || (masks_loads && (body.written.is_empty() || has_loops));
        // Each stage of a cursor empties its buffer, which takes longer than a few iterations.
        let has_cursor = body.cursors().next().is_some();
        let narrows = body.is_small() || (lanes >= MANY_LANES && size(&body.stmts) <= LARGE_BODY);
        let down_to = if narrows && !has_cursor { (lanes / 4).max(4).min(lanes) } else { lanes };
        if can_mask && masks_well && !stalls {
            Tail::Masked
        } else if body.repeatable && !stalls {
            Tail::Overlapping { down_to }
        } else {
            Tail::Narrowing { down_to }
        }
    }
}
