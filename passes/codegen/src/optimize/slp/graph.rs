//! Bundles: scalars or short vectors that one vector operation can compute.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::vector::{BlockId, Function, Op, Type, Val};
use stripmine_ir::{Arena, BinOp, Scalar, Span, UnOp, define_id};

use super::memory::Memory;
use crate::optimize::Hints;
use crate::optimize::trees::{Tree, trees};

define_id!(BundleId);

/// A bundle has at most this many lanes.
const MOST_LANES: usize = 64;
/// Fewer terms are added as quickly one by one.
const FEWEST_TERMS: usize = 4;

pub(super) struct Bundle {
    /// They are in one block, and none depends on another.
    pub lanes: Vec<Val>,
    /// The lanes of each operand. For parameters, those of the argument on each edge to their block.
    pub operands: Vec<Vec<Val>>,
}

/// A tree, some of whose leaves are combined as vectors.
pub(super) struct Reduction {
    pub tree: Tree,
    /// They are all equally long.
    pub groups: Vec<Vec<Val>>,
    pub others: Vec<Val>,
}

pub(super) struct Graph<'a> {
    pub memory: &'a Memory<'a>,
    hints: &'a Hints,
    register_bytes: u32,
    pub bundles: Arena<BundleId, Bundle>,
    /// The bundle and the lane of each scalar that has one.
    pub covered: FxHashMap<Val, (BundleId, u32)>,
    /// The sums to make of vectors.
    pub reductions: Vec<Reduction>,
    /// The operands that have yet to be looked at. Those nearest to the seeds choose first.
    wanted: VecDeque<Vec<Val>>,
    runs_of_loads: FxHashMap<BlockId, Vec<Vec<Val>>>,
}

impl<'a> Graph<'a> {
    pub fn new(memory: &'a Memory<'a>, hints: &'a Hints, register_bytes: u32) -> Graph<'a> {
        let (bundles, covered, reductions, wanted, runs_of_loads) = Default::default();
        Graph { memory, hints, register_bytes, bundles, covered, reductions, wanted, runs_of_loads }
    }

    pub fn function(&self) -> &'a Function {
        self.memory.function
    }

    pub fn grow(&mut self) {
        while let Some(lanes) = self.wanted.pop_front() {
            self.cover(&unsplatted(self.function(), lanes));
        }
    }

    /// Whether it is worth pricing: the bundles save more instructions than filling them takes.
    pub fn is_promising(&self) -> bool {
        let (function, mut balance) = (self.function(), 0);
        for Bundle { lanes, operands } in self.bundles.values() {
            let is_slow = matches!(
                function.op(lanes[0]),
                Op::Binary(BinOp::Div, ..) | Op::Unary(UnOp::Sqrt, _)
            );
            balance += (lanes.len() as i64 - 1) * if is_slow { 8 } else { 1 };
            for operand in operands.iter().filter(|lanes| lanes.iter().any(|it| *it != lanes[0])) {
                let is_inserted = |&&lane: &&Val| {
                    !self.covered.contains_key(&lane)
                        && self.memory.block(lane) == self.memory.block(lanes[0])
                        && !matches!(
                            function.op(lane),
                            Op::Const(_) | Op::Splat(_) | Op::Shuffle(..)
                        )
                };
                balance -= operand.iter().filter(is_inserted).count() as i64;
            }
        }
        balance > 0
    }

    /// The origin of each scalar in a bundle, with the number of lanes.
    pub fn origins(&self) -> impl Iterator<Item = (Span, u32)> {
        let lanes = |id: BundleId| self.bundles[id].lanes.len() as u32;
        self.covered
            .iter()
            .filter_map(move |(&value, &(id, _))| Some((self.origin(value)?, lanes(id))))
    }

    /// Finds bundles from which `lanes` can be had with few shuffles.
    fn cover(&mut self, lanes: &[Val]) {
        let function = self.function();
        let mut open = Vec::new();
        for &lane in lanes {
            let is_open = !self.covered.contains_key(&lane) && function.constant(lane).is_none();
            open.extend((is_open && !open.contains(&lane)).then_some(lane));
        }
        if open.len() < 2 {
            return;
        }
        if open.iter().all(|&lane| matches!(function.op(lane), Op::Shuffle(..))) {
            let elements =
                open.iter().flat_map(|&lane| (0..function.ty(lane).lanes).map(move |k| (lane, k)));
            let mut sources: Vec<Val> =
                elements.filter_map(|it| Some(unshuffled(function, it)?.0)).collect();
            sources.sort();
            sources.dedup();
            if sources.iter().all(|&source| self.memory.address(source).is_some()) {
                return self.cover_loads(&sources);
            }
        }
        if open.iter().any(|&lane| self.memory.address(lane).is_some()) {
            return self.cover_loads(&open);
        }
        if open.len().is_power_of_two() && self.can_bundle(&open) && self.have_alike_origins(&open)
        {
            return self.add(open);
        }
        let copies: Option<Vec<Vec<Val>>> = open.iter().map(|&lane| self.copies(lane)).collect();
        match copies {
            Some(copies) => copies.into_iter().for_each(|it| self.add_unless_covered(it)),
            None if open.len().is_power_of_two() && self.can_bundle(&open) => self.add(open),
            None => lanes.chunks(lanes.len() / 2).for_each(|half| self.cover(half)),
        }
    }

    /// A run is worth loading if it has two of the lanes, or is one of several that have one each.
    fn cover_loads(&mut self, lanes: &[Val]) {
        for &lane in lanes {
            let Some(block) = self.memory.block(lane) else { continue };
            let find = || self.memory.runs(block, false, self.register_bytes);
            let runs = self.runs_of_loads.entry(block).or_insert_with(find);
            let Some(run) = runs.iter().find(|run| run.contains(&lane)) else { continue };
            // No shuffle is needed to cut up what can be loaded in pieces.
            let mut pieces = run.chunks(lanes.len().next_power_of_two());
            let piece = pieces.find(|piece| *piece == lanes).unwrap_or(run).to_vec();
            self.add_unless_covered(piece);
        }
    }

    fn add_unless_covered(&mut self, lanes: Vec<Val>) {
        if lanes.iter().all(|lane| !self.covered.contains_key(lane)) {
            self.add(lanes);
        }
    }

    /// The copies of the source expression of `value`, if they can be a bundle.
    fn copies(&self, value: Val) -> Option<Vec<Val>> {
        let (origin, block) = (self.origin(value)?, self.memory.block(value)?);
        let mut copies = self.function().blocks[block].insts.clone();
        copies.retain(|&it| self.origin(it) == Some(origin) && self.are_alike(it, value));
        let is_whole = (2..=MOST_LANES).contains(&copies.len()) && copies.len().is_power_of_two();
        (is_whole && copies.contains(&value) && self.can_bundle(&copies)).then_some(copies)
    }

    fn origin(&self, value: Val) -> Option<Span> {
        self.hints.origins.get(&value).copied()
    }

    /// Whether the lanes do just the same, and are copies of one expression if they are copies at all.
    fn have_alike_origins(&self, lanes: &[Val]) -> bool {
        let function = self.function();
        let is_same = |&lane: &Val| binary_op(function, lane) == binary_op(function, lanes[0]);
        // A shuffle may as well come before an operation with one input, which then fills its registers.
        let inputs = |lane: Val| {
            operands(function, lane).into_iter().filter(|&it| function.constant(it).is_none())
        };
        lanes.iter().all(is_same)
            && (lanes.iter().all(|&lane| inputs(lane).count() == 1)
                || lanes.iter().all(|&lane| self.origin(lane) == self.origin(lanes[0]))
                || lanes.iter().all(|&lane| self.have_alike_operands(lane, lanes[0], 4)))
    }

    fn have_alike_operands(&self, a: Val, b: Val, depth: u32) -> bool {
        let function = self.function();
        if a == b || depth == 0 || !function.op(a).is_pure() {
            return true;
        }
        let pairs = operands(function, a).into_iter().zip(self.operands_like(b, a));
        self.are_alike(a, b)
            && binary_op(function, a) == binary_op(function, b)
            && pairs.into_iter().all(|(x, y)| self.have_alike_operands(x, y, depth - 1))
    }

    /// Whether one vector operation can do both. Sums and differences take two, and a blend.
    fn are_alike(&self, a: Val, b: Val) -> bool {
        use {BinOp::*, Op::*};
        let function = self.function();
        let ty = function.ty(a);
        let types = |value| operands(function, value).into_iter().map(|it| function.ty(it));
        ty == function.ty(b)
            && types(a).eq(types(b))
            && match (function.op(a), function.op(b)) {
                (Param, Param)
                | (Fma(..), Fma(..))
                | (Select(..), Select(..))
                | (Const(_), Const(_)) => true,
                (Unary(x, _), Unary(y, _)) => x == y,
                (Binary(Add | Sub, ..), Binary(Add | Sub, ..)) => true,
                (&Binary(x, _, count), &Binary(y, ..)) => {
                    x == y && !x.divides_integers(ty.scalar) && function.ty(count) == ty
                }
                (Compare(x, ..), Compare(y, ..)) => x == y,
                (Saturating(x, ..), Saturating(y, ..)) => x == y,
                (
                    x @ (Cast(_) | Bitcast(_) | SaturatingCast(_) | Average(..) | MulAddPairs(..)
                    | SumAbsDiff(..)),
                    y,
                ) => std::mem::discriminant(x) == std::mem::discriminant(y),
                _ => false,
            }
    }

    fn can_bundle(&self, lanes: &[Val]) -> bool {
        let (function, block) = (self.function(), self.memory.block(lanes[0]));
        let is_like_first =
            |&lane: &Val| self.memory.block(lane) == block && self.are_alike(lane, lanes[0]);
        let is_argument = *function.op(lanes[0]) == Op::Param && block == Some(function.order[0]);
        lanes.len() * function.ty(lanes[0]).lanes as usize <= MOST_LANES
            && lanes.iter().all(is_like_first)
            && !is_argument
            && self.are_independent(lanes)
    }

    fn are_independent(&self, lanes: &[Val]) -> bool {
        let (memory, block) = (self.memory, self.memory.block(lanes[0]));
        let first = lanes.iter().map(|&lane| memory.position(lane)).min().unwrap_or(0);
        let (mut pending, mut seen) = (lanes.to_vec(), FxHashSet::default());
        while let Some(value) = pending.pop() {
            for operand in operands(self.function(), value) {
                if lanes.contains(&operand) {
                    return false;
                }
                let is_between = memory.block(operand) == block && memory.position(operand) > first;
                pending.extend((is_between && seen.insert(operand)).then_some(operand));
            }
        }
        true
    }

    fn add(&mut self, lanes: Vec<Val>) {
        assert!(lanes.len().is_power_of_two(), "no vector has {} lanes", lanes.len());
        let function = self.function();
        let rows: Vec<Vec<Val>> = match *function.op(lanes[0]) {
            Op::Param => {
                let block = self.memory.block(lanes[0]).expect("it is live");
                let params = &function.blocks[block].params;
                let arguments = |lane: &Val| {
                    let at = params.iter().position(|it| it == lane).expect("it is a parameter");
                    incoming(function, block).map(|arguments| arguments[at]).collect()
                };
                lanes.iter().map(arguments).collect()
            }
            _ => {
                let mut rows = vec![operands(function, lanes[0])];
                for &lane in &lanes[1..] {
                    rows.push(self.oriented(lane, &rows[rows.len() - 1]));
                }
                rows
            }
        };
        let operands: Vec<Vec<Val>> =
            (0..rows[0].len()).map(|at| rows.iter().map(|row| row[at]).collect()).collect();
        self.wanted.extend(operands.iter().cloned());
        let id = self.bundles.push(Bundle { lanes: lanes.clone(), operands });
        self.covered.extend(lanes.into_iter().zip(0..).map(|(lane, at)| (lane, (id, at))));
    }

    fn operands_like(&self, value: Val, model: Val) -> Vec<Val> {
        self.oriented(value, &operands(self.function(), model))
    }

    /// The operands of `value`, swapped if that is allowed and makes them more like `previous`.
    fn oriented(&self, value: Val, previous: &[Val]) -> Vec<Val> {
        let (function, mut own) = (self.function(), operands(self.function(), value));
        let commutes = match *function.op(value) {
            Op::Binary(op, ..) => op.is_commutative(function.ty(value).scalar),
            _ => false,
        };
        let likeness = |own: &[Val]| {
            own.iter().zip(previous).map(|(&it, &other)| self.likeness(other, it)).sum::<u32>()
        };
        if commutes && likeness(&[own[1], own[0]]) > likeness(&own) {
            own.swap(0, 1);
        }
        own
    }

    fn likeness(&self, first: Val, second: Val) -> u32 {
        match () {
            _ if first == second || self.memory.are_adjacent(first, second) => 4,
            _ if self.origin(first).is_some() && self.origin(first) == self.origin(second) => 3,
            _ => u32::from(
                self.are_alike(first, second) || self.memory.distance(first, second).is_some(),
            ),
        }
    }
}

pub(super) fn seed_stores(graph: &mut Graph, block: BlockId) {
    graph.memory.runs(block, true, graph.register_bytes).into_iter().for_each(|run| graph.add(run));
}

/// Starts from the terms of the integer sums that have enough of one kind.
pub(super) fn seed_trees(graph: &mut Graph, block: BlockId) {
    let function = graph.function();
    let is_term =
        |&&it: &&Val| binary_op(function, it).is_some() && function.ty(it).scalar != Scalar::I64;
    if function.blocks[block].insts.iter().filter(is_term).nth(2 * FEWEST_TERMS).is_none() {
        return;
    }
    for tree in trees(function, &function.use_counts(), block) {
        let (ty, mut others) = (function.ty(tree.root), tree.operands().collect::<Vec<_>>());
        let model = others[others.len() / 2];
        let is_alike = |&mut it: &mut Val| {
            graph.are_alike(it, model) || graph.memory.distance(it, model).is_some()
        };
        let terms: Vec<Val> = others.extract_if(.., is_alike).collect();
        let lanes = terms.len().min((graph.register_bytes / ty.bytes()) as usize);
        if lanes < FEWEST_TERMS || ty.is_vector() {
            continue;
        }
        let groups = terms.chunks_exact(1 << lanes.ilog2());
        others.extend(groups.remainder());
        let groups: Vec<Vec<Val>> = groups.map(<[Val]>::to_vec).collect();
        graph.wanted.extend(groups.iter().cloned());
        graph.reductions.push(Reduction { tree, groups, others });
    }
}

/// Starts from the parameters of a loop's header that go round by the same operation.
pub(super) fn seed_parameters(graph: &mut Graph, block: BlockId) {
    let function = graph.function();
    let (own, is_data) = (&function.blocks[block], |ty: Type| !ty.is_vector() && ty != Type::I64);
    let Some(back) = own.terminator.edges().iter().find(|edge| edge.target == block) else {
        return;
    };
    let mut params: Vec<(Val, Val)> =
        own.params.iter().copied().zip(back.args.iter().copied()).collect();
    params.retain(|&(param, _)| is_data(function.ty(param)));
    while let Some(&(_, first)) = params.first() {
        let alike = params.extract_if(.., |it| it.1 == first || graph.are_alike(it.1, first));
        let alike: Vec<Val> = alike.map(|it| it.0).collect();
        let (mut rest, most) =
            (&alike[..], (graph.register_bytes / function.ty(first).bytes()) as usize);
        while rest.len() > 1 {
            let (lanes, later) = rest.split_at(1 << rest.len().min(most).ilog2());
            graph.add(lanes.to_vec());
            rest = later;
        }
    }
}

/// Short vectors that each repeat a scalar are wanted as those scalars, lane by lane.
pub(super) fn unsplatted(function: &Function, lanes: Vec<Val>) -> Vec<Val> {
    let scalars = lanes.iter().map(|&lane| match *function.op(lane) {
        Op::Splat(scalar) => Some(vec![scalar; function.ty(lane).lanes as usize]),
        _ => None,
    });
    scalars.collect::<Option<Vec<_>>>().map_or(lanes, |scalars| scalars.concat())
}

/// The vector and the lane from which shuffles have taken this lane of a vector, if it is specified.
pub(super) fn unshuffled(
    function: &Function,
    (mut vector, mut lane): (Val, u32),
) -> Option<(Val, u32)> {
    while let Op::Shuffle(sources, pattern) = function.op(vector) {
        let (from, each) = (pattern[lane as usize], function.ty(sources[0]).lanes);
        (vector, lane) = (*sources.get((from / each) as usize)?, from % each);
    }
    Some((vector, lane))
}

/// The operands of a value that become vectors with it, which those of an address do not.
pub(super) fn operands(function: &Function, value: Val) -> Vec<Val> {
    let mut operands = Vec::new();
    match *function.op(value) {
        Op::Load { .. } => {}
        Op::Store { value, .. } => operands.push(value),
        ref op => op.for_each_operand(|operand| operands.push(operand)),
    }
    operands
}

pub(super) fn binary_op(function: &Function, value: Val) -> Option<BinOp> {
    if let Op::Binary(op, ..) = *function.op(value) { Some(op) } else { None }
}

/// The arguments of each edge to `block`, in the order of the function.
fn incoming(function: &Function, block: BlockId) -> impl Iterator<Item = &[Val]> {
    let edges = function.order.iter().flat_map(|&from| function.blocks[from].terminator.edges());
    edges.filter(move |edge| edge.target == block).map(|edge| &edge.args[..])
}
