//! Copies the blocks and loops of the abstract function, and keeps track of its values.

use super::cost::has_slow_masked_stores;
use rustc_hash::FxHashMap;
use stripmine_ir::target::{InstructionSet, Target};
use stripmine_ir::vector::{Address, BlockId, Builder, Edge, Function, Op, Terminator, Type, Val};
use stripmine_ir::{Arena, Scalar};

use super::emitter::Emitter;
use super::lane_order::Order;
use super::range::Range;
use super::vector::{Parts, Vector};
use super::widths::{Widths, is_mask};
use super::{Tables, widths};
use crate::ranges::Ranges;

pub(super) struct Rebuilder<'a> {
    pub source: &'a Function,
    pub e: Emitter<'a>,
    pub widths: Widths,
    ranges: Ranges,
    values: Arena<Val, Option<Vector>>,
    blocks: Arena<BlockId, Option<BlockId>>,
    /// The depth of each open loop. A loop that never repeats has a depth, but is not opened.
    open_loops: Vec<u32>,
    /// The loads without a mask since which memory cannot have changed, and their blocks.
    repeatable: FxHashMap<Val, BlockId>,
    reloaded: FxHashMap<(Val, u32), Vector>,
    current: BlockId,
    /// For the values whose lanes are held out of order.
    pub orders: FxHashMap<Val, Order>,
    /// Whether the instruction being translated takes its operands as they are held.
    pub ignores_order: bool,
}

pub(super) fn rebuild(
    source: &Function,
    target: &Target,
    set: InstructionSet,
    tables: &mut Tables,
) -> Function {
    let params: Vec<Type> = source.params().iter().map(|&param| source.ty(param)).collect();
    let mut b = Builder::new(source.name.clone(), &params);
    for &bytes in source.slots.values() {
        b.new_slot(bytes);
    }
    let mut blocks = source.blocks.side_table(None);
    blocks[source.order[0]] = Some(b.function().order[0]);
    let mut rebuilder = Rebuilder {
        source,
        e: Emitter {
            b,
            set,
            fast_gather: target.fast_gather,
            slow_masked_stores: has_slow_masked_stores(target, set),
            ranges: Ranges::default(),
            tables,
            hot_loops: 0,
            permutations: FxHashMap::default(),
            mask_bits: FxHashMap::default(),
        },
        widths: widths::choose(source, set.vector_bytes()),
        ranges: Ranges::default(),
        values: source.insts.side_table(None),
        blocks,
        open_loops: Vec::new(),
        repeatable: FxHashMap::default(),
        reloaded: FxHashMap::default(),
        current: source.order[0],
        orders: FxHashMap::default(),
        ignores_order: false,
    };
    let mut headers = source.blocks.side_table(false);
    source.loops().iter().for_each(|each| headers[source.order[each.header]] = true);
    for (position, &block) in source.order.iter().enumerate() {
        if position > 0 && !headers[block] {
            rebuilder.start(block);
        }
        rebuilder.fill(block);
        rebuilder.terminate(&source.blocks[block].terminator, &headers);
    }
    rebuilder.e.b.finish()
}

impl Rebuilder<'_> {
    /// The copy of a block, which is made when it is first needed.
    fn block(&mut self, block: BlockId) -> BlockId {
        if let Some(copy) = self.blocks[block] {
            return copy;
        }
        let original = &self.source.blocks[block];
        let mut types = Vec::new();
        for &param in &original.params {
            let ty = self.held_type(param);
            let register = self.e.register(ty);
            let part = if is_mask(self.source.ty(param)) {
                self.e.set.mask_type(register)
            } else {
                register
            };
            types.extend((0..ty.lanes / self.e.standard_step(ty)).map(|_| part));
        }
        let copy = if original.cold {
            self.e.b.new_cold_block(&types)
        } else {
            self.e.b.new_block(&types)
        };
        *self.blocks[block].insert(copy)
    }

    /// The type of the [`Vector`] that holds a value.
    pub fn held_type(&self, value: Val) -> Type {
        let ty = self.source.ty(value);
        self.widths[value].map_or(ty, |lane| ty.with_scalar(lane))
    }

    fn leave_loops(&mut self, depth: u32) {
        while self.open_loops.pop_if(|open| *open > depth).is_some() {
            self.e.b.end_loop();
        }
    }

    fn start(&mut self, block: BlockId) {
        self.leave_loops(self.source.blocks[block].depth);
        let copy = self.block(block);
        self.e.b.start(copy);
    }

    fn fill(&mut self, block: BlockId) {
        let (source, copy) = (self.source, self.block(block));
        let original = &source.blocks[block];
        self.current = block;
        self.e.mask_bits.clear();
        self.e.hot_loops = if original.cold { 0 } else { self.open_loops.len() as u32 };
        let mut parts = Parts::from(self.e.b.params(copy)).into_iter();
        for &param in &original.params {
            let ty = self.held_type(param);
            let count = ty.lanes / self.e.standard_step(ty);
            self.values[param] =
                Some(Vector::new(ty, parts.by_ref().take(count as usize).collect()));
        }
        // A fault stores its values and returns, which cannot change what a later block loads.
        let is_fault = original.cold && matches!(original.terminator, Terminator::Return(_));
        let set_aside = is_fault.then(|| std::mem::take(&mut self.repeatable));
        for &value in &original.insts {
            self.values[value] = self.translate_in_any_order(value);
            match source.op(value) {
                Op::Load { mask: None, .. } if source.ty(value).is_vector() => {
                    self.repeatable.insert(value, block);
                }
                op if op.has_effect() => self.repeatable.clear(),
                _ => {}
            }
        }
        if let Some(repeatable) = set_aside {
            self.repeatable = repeatable;
        }
    }

    fn terminate(&mut self, terminator: &Terminator, headers: &Arena<BlockId, bool>) {
        match terminator {
            Terminator::Jump(edge)
                if headers[edge.target] && self.blocks[edge.target].is_none() =>
            {
                let initial = self.arguments(edge);
                let depth = self.source.blocks[edge.target].depth;
                self.leave_loops(depth - 1);
                self.blocks[edge.target] = Some(self.e.b.start_loop(&initial));
                self.open_loops.push(depth);
                // A store further on in the loop comes before the next iteration.
                self.repeatable.clear();
            }
            Terminator::Jump(edge) => {
                let edge = self.edge(edge);
                self.e.b.jump(edge);
            }
            Terminator::Branch(condition, [then, otherwise]) => {
                let (then, otherwise) = (self.edge(then), self.edge(otherwise));
                self.e.b.branch(self.scalar(*condition), then, otherwise);
            }
            Terminator::Return(status) => self.e.b.ret(self.scalar(*status)),
            Terminator::Open => unreachable!("a finished function has no open block"),
        }
    }

    fn edge(&mut self, edge: &Edge) -> Edge {
        Edge { args: self.arguments(edge), target: self.block(edge.target) }
    }

    fn arguments(&mut self, edge: &Edge) -> Vec<Val> {
        let params = self.source.blocks[edge.target].params.iter().zip(&edge.args);
        let parts = |(&param, &argument): (&Val, &Val)| match self.widths[param] {
            Some(lane) => self.mask(argument, lane).parts,
            None => self.vector(argument).parts,
        };
        params.flat_map(parts).collect()
    }

    // The legal values that stand for an abstract one.

    /// In whatever layout and order it was made.
    pub fn as_held(&self, value: Val) -> &Vector {
        self.values[value].as_ref().expect("a value is defined before it is used")
    }

    pub fn scalar(&self, value: Val) -> Val {
        self.as_held(value).parts[0]
    }

    /// In the standard layout.
    pub fn vector(&mut self, value: Val) -> Vector {
        let made = self.as_made(value);
        self.e.standard(&made)
    }

    /// A mask for lanes as wide as `lane`, or a scalar `bool` as it is.
    pub fn mask(&mut self, value: Val, lane: Scalar) -> Vector {
        let source = self.source;
        let ty = source.ty(value).with_scalar(lane.signed());
        match *source.op(value) {
            _ if !ty.is_vector() => self.vector(value),
            Op::Const(bits) => self.e.generate(ty, |e, register, _| {
                e.b.integer(e.set.mask_type(register), -i128::from(bits))
            }),
            Op::ConstLanes(ref lanes) => self.e.constant_mask(ty, |k| lanes[k as usize] != 0),
            Op::Splat(condition) => self.e.splat_mask(self.scalar(condition), ty),
            Op::MaskFromBits(bits) => self.e.mask_from_bits(self.scalar(bits), ty),
            _ => {
                let made = self.as_made(value);
                self.e.mask_for(&made, lane)
            }
        }
    }

    /// A mask at whatever width it has.
    pub fn any_mask(&mut self, value: Val) -> Vector {
        let compact = widths::compact(self.source.ty(value).lanes, self.e.set.vector_bytes());
        self.mask(value, self.widths[value].unwrap_or(compact))
    }

    pub fn range(&self, value: Val) -> Range {
        self.ranges.of(self.source, value).into()
    }

    /// Hands the range of an integer on to its registers, where shuffles may have hidden it.
    pub fn pass_range_on(&mut self, value: Val) {
        let ty = self.source.ty(value);
        // The garbage lanes of a short vector may be real ones of another value.
        if ty.scalar.is_integer() && ty.is_vector() && ty.bytes() >= 16 {
            let range = self.ranges.of(self.source, value);
            for part in self.vector(value).parts {
                self.e.ranges.assume(self.e.b.function(), part, range);
            }
        }
    }

    pub fn address(&self, address: Address) -> Address {
        let index = address.index.map(|(index, scale)| (self.scalar(index), scale));
        Address { base: self.scalar(address.base), index, ..address }
    }

    /// The address that a value was loaded from, if loading it again now gives the same.
    pub fn still_at(&self, value: Val) -> Option<Address> {
        let &Op::Load { address, .. } = self.source.op(value) else { return None };
        self.repeatable.contains_key(&value).then(|| self.address(address))
    }

    /// A value for a user that wants `step` lanes in each part. Loading it again in such pieces, if
    /// that is possible, saves the shuffles that would cut it up.
    pub fn in_steps(&mut self, value: Val, step: u32) -> Vector {
        if let Some(earlier) = self.reloaded.get(&(value, step)) {
            return earlier.clone();
        }
        // In the block of the first load, the second one reaches all the users of the first.
        let in_reach = self.repeatable.get(&value) == Some(&self.current);
        match self.still_at(value) {
            Some(address) if in_reach && step < self.as_held(value).step => {
                let pieces = self.e.load(self.source.ty(value), address, step);
                self.reloaded.entry((value, step)).or_insert(pieces).clone()
            }
            _ => self.as_made(value),
        }
    }
}
