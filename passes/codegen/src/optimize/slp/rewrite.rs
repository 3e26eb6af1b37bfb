//! Makes a vector of each bundle. Its scalars become extractions, most of which are then dead.

use crate::optimize::trees::Tree;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{BlockId, Function, Op, Type, Val};
use stripmine_ir::{Arena, BinOp};

use super::graph::{Bundle, BundleId, Graph, Reduction, binary_op, unshuffled, unsplatted};

/// A lane of a vector, or any.
type Pick = Option<(Val, u32)>;

struct Rewriter<'a> {
    graph: &'a Graph<'a>,
    function: Function,
    vectors: Arena<BundleId, Val>,
    /// What has been put together in each block.
    packs: FxHashMap<(BlockId, Vec<Val>), Val>,
    /// For a new instruction, the position in its block near which it belongs.
    positions: FxHashMap<Val, usize>,
}

/// Gives `None` if the bundles depend on each other in a circle.
pub(super) fn rewrite(graph: &Graph) -> Option<Function> {
    let (source, mut function) = (graph.function(), graph.function().clone());
    let placeholder = |bundle: &Bundle| function.add(Op::Param, packed_type(source, &bundle.lanes));
    let vectors = graph.bundles.values().map(placeholder).collect();
    let (packs, positions) = Default::default();
    let mut rewriter = Rewriter { graph, function, vectors, packs, positions };
    graph.bundles.ids().for_each(|id| rewriter.define(id));
    graph.bundles.ids().for_each(|id| rewriter.replace_scalars(id));
    graph.reductions.iter().for_each(|reduction| rewriter.reduce(reduction));
    for &block in &source.order {
        if rewriter.function.blocks[block].insts != source.blocks[block].insts {
            rewriter.function.blocks[block].insts = rewriter.schedule(block)?;
        }
    }
    rewriter.function.remove_dead_code();
    Some(rewriter.function)
}

fn packed_type(function: &Function, lanes: &[Val]) -> Type {
    let ty = function.ty(lanes[0]);
    ty.with_lanes(ty.lanes * lanes.len() as u32)
}

impl Rewriter<'_> {
    fn emit(&mut self, (block, position): (BlockId, usize), op: Op, ty: Type) -> Val {
        let value = self.function.add(op, ty);
        self.place((block, position), value);
        value
    }

    fn place(&mut self, (block, position): (BlockId, usize), value: Val) {
        self.function.blocks[block].insts.push(value);
        self.positions.insert(value, position);
    }

    fn define(&mut self, id: BundleId) {
        let (graph, source, vector) = (self.graph, self.graph.function(), self.vectors[id]);
        let Bundle { lanes, operands } = &graph.bundles[id];
        let block = graph.memory.block(lanes[0]).expect("it is live");
        let mut op = source.op(lanes[0]).clone();
        if op == Op::Param {
            self.function.blocks[block].params.push(vector);
            let mut arguments = operands.iter();
            for &from in &source.order {
                for (at, edge) in source.blocks[from].terminator.edges().iter().enumerate() {
                    if let Some(lanes) = (edge.target == block).then(|| arguments.next()).flatten()
                    {
                        let argument = self.pack((from, usize::MAX), lanes);
                        self.function.blocks[from].terminator.edges_mut()[at].args.push(argument);
                    }
                }
            }
            return;
        }
        let at = (block, lanes.iter().map(|&lane| graph.memory.position(lane)).max().unwrap_or(0));
        let operands: Vec<Val> = operands.iter().map(|lanes| self.pack(at, lanes)).collect();
        let (ty, mut packed) = (self.function.ty(vector), operands.iter());
        match &mut op {
            Op::Load { .. } => {}
            Op::Store { value, .. } => *value = operands[0],
            _ if lanes
                .iter()
                .any(|&lane| binary_op(source, lane) != binary_op(source, lanes[0])) =>
            {
                let both = [BinOp::Add, BinOp::Sub]
                    .map(|op| self.emit(at, Op::Binary(op, operands[0], operands[1]), ty));
                let side =
                    |lane| if binary_op(source, lane) == Some(BinOp::Sub) { ty.lanes } else { 0 };
                let each = source.ty(lanes[0]).lanes;
                let pattern = (0..ty.lanes).map(|k| k + side(lanes[(k / each) as usize]));
                op = Op::Shuffle(both.into(), pattern.collect());
            }
            op => op.for_each_operand_mut(|operand| *operand = *packed.next().expect("one each")),
        }
        self.function.insts[vector].op = op;
        self.place(at, vector);
    }

    fn reduce(&mut self, Reduction { tree, groups, others }: &Reduction) {
        let (memory, &Tree { root, op, .. }) = (self.graph.memory, tree);
        // A root that is a lane itself has been taken care of.
        if self.graph.covered.contains_key(&root) {
            return;
        }
        let at = (memory.block(root).expect("it is live"), memory.position(root));
        let (scalar, ty) = (memory.function.ty(root), packed_type(memory.function, &groups[0]));
        let vectors: Vec<Val> = groups.iter().map(|lanes| self.pack(at, lanes)).collect();
        let all =
            vectors[1..].iter().fold(vectors[0], |a, &b| self.emit(at, Op::Binary(op, a, b), ty));
        let mut total = Op::Reduce(op, all);
        for &other in others {
            total = Op::Binary(op, other, self.emit(at, total, scalar));
        }
        self.function.insts[root].op = total;
    }

    /// A vector of `lanes`, from the bundles that have them and from single scalars.
    fn pack(&mut self, at: (BlockId, usize), lanes: &[Val]) -> Val {
        if let Some(&known) = self.packs.get(&(at.0, lanes.to_vec())) {
            return known;
        }
        let lanes = unsplatted(self.graph.function(), lanes.to_vec());
        let (mut vector, has_lane) = self.begin_pack(at, &lanes);
        for (k, &lane) in (0..).zip(&lanes).filter(|it| !has_lane[it.0 as usize]) {
            vector = self.emit(at, Op::Insert(vector, k, lane), self.function.ty(vector));
        }
        self.packs.insert((at.0, lanes), vector);
        vector
    }

    /// One instruction that yields many of `lanes`, and for each whether it is among them.
    fn begin_pack(&mut self, at: (BlockId, usize), lanes: &[Val]) -> (Val, Vec<bool>) {
        let (graph, source) = (self.graph, self.graph.function());
        let (ty, each) = (packed_type(source, lanes), source.ty(lanes[0]).lanes);
        let those = |has: &dyn Fn(&Val) -> bool| lanes.iter().map(has).collect::<Vec<_>>();
        let constant = |lane: &Val| source.constant(*lane).map(|it| it.bits());
        let constants = lanes.iter().map(|&lane| match source.op(lane) {
            Op::ConstLanes(bits) => Some(bits.to_vec()),
            _ => Some(vec![constant(&lane)?; each as usize]),
        });
        if let Some(bits) = constants.collect::<Option<Vec<_>>>() {
            return (self.emit(at, Op::ConstLanes(bits.concat().into()), ty), those(&|_| true));
        }
        if let Some((picks, length)) = self.through_shuffles(lanes) {
            return (self.shuffle(at, &picks, length, ty), those(&|_| true));
        }
        let is_splat = lanes.iter().all(|&lane| lane == lanes[0]);
        // A broadcast from memory takes no shuffle.
        let is_broadcast = is_splat && graph.memory.address(lanes[0]).is_some();
        let covered = |lane: &Val| graph.covered.get(lane).copied().filter(|_| !is_broadcast);
        // One shuffle takes the lanes of all the bundles that are as long as the first.
        let length = lanes.iter().find_map(covered).map(|(id, _)| graph.bundles[id].lanes.len());
        let shuffled =
            |lane: &Val| covered(lane).filter(|it| Some(graph.bundles[it.0].lanes.len()) == length);

        if each > 1 && lanes.iter().any(|lane| shuffled(lane).is_none()) {
            let joined = Op::Shuffle(lanes.into(), (0..ty.lanes).collect());
            (self.emit(at, joined, ty), those(&|_| true))
        } else if let Some(length) = length {
            let pick = |k: u32| {
                let (id, at) = shuffled(&lanes[(k / each) as usize])?;
                Some((self.vectors[id], at * each + k % each))
            };
            let picks: Vec<_> = (0..ty.lanes).map(pick).collect();
            (
                self.shuffle(at, &picks, length as u32 * each, ty),
                those(&|it| shuffled(it).is_some()),
            )
        } else if lanes.iter().any(|lane| constant(lane).is_some()) {
            let bits = lanes.iter().map(|lane| constant(lane).unwrap_or(0)).collect();
            (self.emit(at, Op::ConstLanes(bits), ty), those(&|it| constant(it).is_some()))
        } else {
            (self.emit(at, Op::Splat(lanes[0]), ty), those(&|it| *it == lanes[0]))
        }
    }

    /// If `lanes` are shuffles of values that bundles of one length have, where each element is in those, and
    /// that length. A whole network of shuffles then becomes one.
    fn through_shuffles(&self, lanes: &[Val]) -> Option<(Vec<Pick>, u32)> {
        let (graph, source) = (self.graph, self.graph.function());
        lanes.iter().all(|&lane| matches!(source.op(lane), Op::Shuffle(..))).then_some(())?;
        let (mut picks, mut length) = (Vec::new(), None);
        for element in lanes.iter().flat_map(|&it| (0..source.ty(it).lanes).map(move |k| (it, k))) {
            let (value, lane) = unshuffled(source, element)?;
            let &(id, at) = graph.covered.get(&value)?;
            let own = self.function.ty(self.vectors[id]).lanes;
            (*length.get_or_insert(own) == own).then_some(())?;
            picks.push(Some((self.vectors[id], at * source.ty(value).lanes + lane)));
        }
        Some((picks, length?))
    }

    /// The vector whose lanes are these lanes of vectors of some `length`.
    fn shuffle(&mut self, at: (BlockId, usize), picks: &[Pick], length: u32, ty: Type) -> Val {
        let mut sources: Vec<Val> = Vec::new();
        let mut number = |(source, lane): (Val, u32)| {
            sources.extend((!sources.contains(&source)).then_some(source));
            sources.iter().position(|&it| it == source).map_or(0, |at| at as u32) * length + lane
        };
        let pattern: Vec<u32> =
            picks.iter().map(|pick| pick.map_or(Op::ANY_LANE, &mut number)).collect();
        match sources[..] {
            [only] if pattern.iter().copied().eq(0..length) => only,
            _ => self.emit(at, Op::Shuffle(sources.into(), pattern.into()), ty),
        }
    }

    fn replace_scalars(&mut self, id: BundleId) {
        let (graph, source, vector) = (self.graph, self.graph.function(), self.vectors[id]);
        for (k, &lane) in (0..).zip(&graph.bundles[id].lanes) {
            let block = graph.memory.block(lane).expect("it is live");
            match source.op(lane) {
                // Loading it again is cheaper than extracting it.
                Op::Load { .. } => continue,
                Op::Store { .. } => self.function.blocks[block].insts.retain(|&it| it != lane),
                Op::Param => {
                    // Its place is taken by a parameter that nothing reads, and so is dead.
                    let unused = self.function.insts.push(source.insts[lane].clone());
                    let params = self.function.blocks[block].params.iter_mut();
                    params.filter(|it| **it == lane).for_each(|it| *it = unused);
                    self.place((block, 0), lane);
                }
                _ => {}
            }
            self.function.insts[lane].op = match source.ty(lane).lanes {
                1 => Op::Extract(vector, k),
                each => Op::Shuffle([vector].into(), (k * each..(k + 1) * each).collect()),
            };
        }
    }

    /// The instructions of `block`, each after its operands and after the accesses that it must follow.
    fn schedule(&self, block: BlockId) -> Option<Vec<Val>> {
        let (memory, source) = (self.graph.memory, self.graph.function());
        let insts = &self.function.blocks[block].insts;
        let mut edges: Vec<(Val, Val)> = Vec::new();
        for &value in insts {
            self.function.op(value).for_each_operand(|operand| edges.push((operand, value)));
        }
        // The instructions that now make each access of the source.
        let makers = |access: Val| {
            let vector = self.graph.covered.get(&access).map(|it| self.vectors[it.0]);
            let stays = vector.is_none() || !source.op(access).has_effect();
            vector.into_iter().chain(stays.then_some(access))
        };
        let mut accesses = source.blocks[block].insts.clone();
        accesses.retain(|&it| !source.op(it).is_pure());
        for (at, &later) in accesses.iter().enumerate() {
            for &earlier in
                accesses[..at].iter().filter(|&&it| memory.aliases.conflict(source, it, later))
            {
                edges.extend(
                    makers(earlier).flat_map(|from| makers(later).map(move |to| (from, to))),
                );
            }
        }

        let mut waits: FxHashMap<Val, (usize, Vec<Val>)> =
            insts.iter().map(|&it| (it, Default::default())).collect();
        for (from, to) in edges {
            if let Some((_, followers)) = waits.get_mut(&from) {
                followers.push(to);
                waits.get_mut(&to)?.0 += 1;
            }
        }
        let rank = |value: Val| {
            Reverse((
                self.positions.get(&value).copied().unwrap_or_else(|| memory.position(value)),
                value,
            ))
        };
        let mut ready: BinaryHeap<_> =
            insts.iter().filter(|it| waits[it].0 == 0).map(|&it| rank(it)).collect();
        let mut order = Vec::new();
        while let Some(Reverse((_, value))) = ready.pop() {
            order.push(value);
            for follower in std::mem::take(&mut waits.get_mut(&value)?.1) {
                let (count, _) = waits.get_mut(&follower)?;
                *count -= 1;
                ready.extend((*count == 0).then(|| rank(follower)));
            }
        }
        (order.len() == insts.len()).then_some(order)
    }
}
