//! Builds a function, simplifying it on the way.
//!
//! Every pure operation is folded if it can be, placed outside as many loops as its operands allow,
//! and shared with an equal one that dominates it. Whoever builds can therefore emit the obvious
//! code at the obvious place.
//!
//! Blocks must be started in an order in which every edge goes forwards, but those back to the
//! header of a loop. The dominator of a block is then known when it starts.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::spill::REACH;
use super::{
    Address, Backend, Block, BlockId, Edge, Function, Inst, Op, SlotId, Terminator, Type, Val,
};
use crate::{Arena, BinOp, CmpOp, Scalar, UnOp, Value};

pub struct Builder {
    function: Function,
    /// `None` after a terminator and in blocks that nothing reaches, where instructions are dropped.
    current: Option<BlockId>,
    places: Arena<BlockId, Place>,
    /// The block that defines each value.
    homes: Arena<Val, BlockId>,
    /// The latest value of each pure operation, and for each value the one before it.
    available: FxHashMap<(Op, Type), Val>,
    earlier: Arena<Val, Option<Val>>,
    /// For each loop around the current block, the block from which it was entered.
    preheaders: Vec<BlockId>,
}

/// The place of a block in the dominator tree.
#[derive(Clone, Copy, Default)]
struct Place {
    /// `None` until an edge reaches the block. The entry is its own dominator.
    dominator: Option<BlockId>,
    /// An ancestor further up, chosen so that any ancestor is a logarithmic number of hops away
    /// (Myers, "An applicative random-access stack", 1983).
    shortcut: Option<BlockId>,
    height: u32,
    /// Its place in the order of the function, once it has started.
    position: Option<u32>,
}

impl Builder {
    /// Starts a function in its entry block.
    pub fn new(name: String, params: &[Type]) -> Builder {
        let function = Function {
            name,
            backend: Backend::Cranelift,
            insts: Arena::default(),
            blocks: Arena::default(),
            order: Vec::new(),
            slots: Arena::default(),
        };
        let mut builder = Builder {
            function,
            current: None,
            places: Arena::default(),
            homes: Arena::default(),
            available: FxHashMap::with_capacity_and_hasher(128, Default::default()),
            earlier: Arena::default(),
            preheaders: Vec::new(),
        };
        let entry = builder.new_block(params);
        builder.places[entry] =
            Place { dominator: Some(entry), shortcut: Some(entry), height: 0, position: Some(0) };
        builder.function.order.push(entry);
        builder.current = Some(entry);
        builder
    }

    /// Removes what is dead, and returns the function.
    pub fn finish(mut self) -> Function {
        self.function.remove_dead_code();
        self.function
    }

    /// The function so far.
    pub fn function(&self) -> &Function {
        &self.function
    }

    pub fn ty(&self, value: Val) -> Type {
        self.function.ty(value)
    }

    pub fn op(&self, value: Val) -> &Op {
        self.function.op(value)
    }

    pub fn as_const(&self, value: Val) -> Option<Value> {
        self.function.constant(value)
    }

    /// How many of the loops around the current block `value` can change in.
    pub fn depth(&self, value: Val) -> u32 {
        self.function.blocks[self.homes[value]].depth
    }

    pub fn new_slot(&mut self, bytes: u32) -> SlotId {
        self.function.slots.push(bytes)
    }

    // Blocks and edges.

    pub fn new_block(&mut self, params: &[Type]) -> BlockId {
        let block = self.function.blocks.push(Block::default());
        self.places.push(Place::default());
        let params = params.iter().map(|&ty| self.define(Op::Param, ty, block)).collect();
        self.function.blocks[block].params = params;
        block
    }

    pub fn new_cold_block(&mut self, params: &[Type]) -> BlockId {
        let block = self.new_block(params);
        self.function.blocks[block].cold = true;
        block
    }

    pub fn params(&self, block: BlockId) -> &[Val] {
        &self.function.blocks[block].params
    }

    pub fn is_reachable(&self) -> bool {
        self.current.is_some()
    }

    /// Whether an edge leads to `block` so far.
    pub fn is_targeted(&self, block: BlockId) -> bool {
        self.places[block].dominator.is_some()
    }

    /// The block being built, unless nothing reaches this point.
    pub fn current(&self) -> Option<BlockId> {
        self.current
    }

    /// Whether every path to this point passes through `block`.
    pub fn is_dominated_by(&self, block: BlockId) -> bool {
        self.current.is_some_and(|current| self.dominates(block, current))
    }

    /// Whether `value` can be used at this point.
    pub fn is_available(&self, value: Val) -> bool {
        self.is_dominated_by(self.homes[value])
    }

    /// Continues in `block`, all of whose forward edges must exist by now.
    pub fn start(&mut self, block: BlockId) {
        debug_assert!(self.current.is_none(), "the previous block has no terminator");
        let Some(dominator) = self.places[block].dominator else { return };
        let height = |block: BlockId| self.places[block].height;
        let near = self.shortcut(dominator);
        let far = self.shortcut(near);
        let balanced = height(dominator) - height(near) == height(near) - height(far);
        self.places[block] = Place {
            dominator: Some(dominator),
            shortcut: Some(if balanced { far } else { dominator }),
            height: height(dominator) + 1,
            position: Some(self.function.order.len() as u32),
        };
        self.function.blocks[block].depth = self.preheaders.len() as u32;
        self.function.blocks[block].cold |= self.function.blocks[dominator].cold;
        self.function.order.push(block);
        self.current = Some(block);
    }

    /// Jumps to the header of a new loop with `initial` as its parameters, and continues there.
    pub fn start_loop(&mut self, initial: &[Val]) -> BlockId {
        let types: Vec<Type> = initial.iter().map(|&value| self.ty(value)).collect();
        let header = self.new_block(&types);
        self.preheaders.push(self.current.unwrap_or(self.function.order[0]));
        self.jump(Edge::new(header, initial));
        self.start(header);
        header
    }

    /// Says that the blocks started from here on are outside the innermost loop.
    pub fn end_loop(&mut self) {
        self.preheaders.pop();
    }

    pub fn jump(&mut self, edge: impl Into<Edge>) {
        self.terminate(Terminator::Jump(edge.into()));
    }

    pub fn branch(&mut self, condition: Val, then: impl Into<Edge>, otherwise: impl Into<Edge>) {
        match (self.as_const(condition), self.op(condition)) {
            (Some(known), _) if known.is_true() => self.jump(then),
            (Some(_), _) => self.jump(otherwise),
            (None, &Op::Unary(UnOp::Not, opposite)) => {
                self.terminate(Terminator::Branch(opposite, [otherwise.into(), then.into()]))
            }
            _ => {
                let condition = self.beside_branch(condition);
                self.terminate(Terminator::Branch(condition, [then.into(), otherwise.into()]))
            }
        }
    }

    /// Comparing again costs no more than testing a saved result, and spares its register.
    fn beside_branch(&mut self, condition: Val) -> Val {
        match (self.current, self.op(condition)) {
            (Some(current), op @ Op::Compare(..)) if self.homes[condition] != current => {
                self.append(op.clone(), self.ty(condition), current)
            }
            _ => condition,
        }
    }

    /// Takes `edge` if the condition holds, and otherwise continues in a new block.
    pub fn exit_if(&mut self, condition: Val, edge: impl Into<Edge>) {
        if self.as_const(condition) != Some(false.into()) {
            let rest = self.new_block(&[]);
            self.branch(condition, edge, rest);
            self.start(rest);
        }
    }

    pub fn ret(&mut self, status: Val) {
        self.terminate(Terminator::Return(status));
    }

    fn terminate(&mut self, terminator: Terminator) {
        let Some(block) = self.current.take() else { return };
        for edge in terminator.edges() {
            let target = self.places[edge.target];
            if target.position.is_none() {
                let common = target.dominator.map_or(block, |other| self.meet(block, other));
                self.places[edge.target].dominator = Some(common);
            }
        }
        self.function.blocks[block].terminator = terminator;
    }

    // Dominance.

    fn shortcut(&self, block: BlockId) -> BlockId {
        self.places[block].shortcut.unwrap_or(block)
    }

    fn parent(&self, block: BlockId) -> BlockId {
        self.places[block].dominator.unwrap_or(block)
    }

    fn ancestor_at(&self, mut block: BlockId, height: u32) -> BlockId {
        while self.places[block].height > height {
            let far = self.shortcut(block);
            block = if self.places[far].height >= height { far } else { self.parent(block) };
        }
        block
    }

    fn dominates(&self, a: BlockId, b: BlockId) -> bool {
        self.ancestor_at(b, self.places[a].height) == a
    }

    /// The nearest block that dominates both.
    fn meet(&self, a: BlockId, mut b: BlockId) -> BlockId {
        while !self.dominates(b, a) {
            let far = self.shortcut(b);
            b = if self.dominates(far, a) { self.parent(b) } else { far };
        }
        b
    }

    // Instructions.

    /// Adds an instruction, or finds a simpler or an earlier value that equals it.
    pub fn emit(&mut self, op: Op, ty: Type) -> Val {
        match super::fold::simplify(self, &op, ty) {
            Some(simpler) => simpler,
            None => self.emit_as_is(op, ty),
        }
    }

    /// Like [`Builder::emit`], without rewriting the operation into others.
    pub fn emit_as_is(&mut self, op: Op, ty: Type) -> Val {
        let Some(current) = self.current else {
            return self.define(op, ty, self.function.order[0]);
        };
        if !op.is_pure() {
            return self.append(op, ty, current);
        }
        let key = (op, ty);
        // Older candidates are rarely in reach, and trying them all would be quadratic.
        let latest = self.available.get(&key).copied();
        let mut recent = std::iter::successors(latest, |&value| self.earlier[value]).take(4);
        let is_usable = |home: BlockId| self.is_in_reach(home) && self.dominates(home, current);
        if let Some(earlier) = recent.find(|&value| is_usable(self.homes[value])) {
            return earlier;
        }
        let value = self.append(key.0.clone(), ty, self.outermost_home(&key.0, current));
        self.earlier[value] = self.available.insert(key, value);
        value
    }

    /// The number of loops around this point.
    pub fn loop_depth(&self) -> usize {
        self.preheaders.len()
    }

    /// The block outside the most loops in which the operands of `op` are all defined.
    fn outermost_home(&self, op: &Op, current: BlockId) -> BlockId {
        if self.function.blocks[current].cold {
            return current;
        }
        let mut latest = 0;
        op.for_each_operand(|operand| {
            latest = latest.max(self.places[self.homes[operand]].height);
        });
        // The operands and the preheaders all dominate the current block, so heights order them.
        let mut preheaders =
            self.preheaders.iter().copied().filter(|&block| self.is_in_reach(block));
        preheaders.find(|&block| self.places[block].height >= latest).unwrap_or(current)
    }

    /// A value is neither hoisted nor shared so far that it would have to be spilled.
    fn is_in_reach(&self, block: BlockId) -> bool {
        self.places[block].position.is_some_and(|at| at + REACH >= self.function.order.len() as u32)
    }

    fn append(&mut self, op: Op, ty: Type, block: BlockId) -> Val {
        let value = self.define(op, ty, block);
        self.function.blocks[block].insts.push(value);
        value
    }

    fn define(&mut self, op: Op, ty: Type, block: BlockId) -> Val {
        self.homes.push(block);
        self.earlier.push(None);
        self.function.insts.push(Inst { op, ty })
    }
}

/// Shorthands for [`Builder::emit`] that work out the type.
impl Builder {
    /// `value` in each of `lanes` lanes.
    pub fn constant(&mut self, value: impl Into<Value>, lanes: u32) -> Val {
        let value = value.into();
        self.emit_as_is(Op::Const(value.bits()), Type::new(value.ty(), lanes))
    }

    /// A scalar `i64`.
    pub fn int(&mut self, value: i64) -> Val {
        self.constant(value, 1)
    }

    /// An integer of type `ty`, wrapped to fit, in every lane.
    pub fn integer(&mut self, ty: Type, value: i128) -> Val {
        self.constant(Value::integer(ty.scalar, value), ty.lanes)
    }

    /// A vector whose lane `k` is `lane(k)`, wrapped to fit.
    pub fn integers(&mut self, ty: Type, lane: impl FnMut(u32) -> i128) -> Val {
        let bits = (0..ty.lanes).map(lane).map(|value| Value::integer(ty.scalar, value).bits());
        self.emit(Op::ConstLanes(bits.collect()), ty)
    }

    pub fn unary(&mut self, op: UnOp, a: Val) -> Val {
        self.emit(Op::Unary(op, a), self.ty(a))
    }

    pub fn binary(&mut self, op: BinOp, a: Val, b: Val) -> Val {
        self.emit(Op::Binary(op, a, b), self.ty(a))
    }

    /// `a op b` for an integer constant `b`.
    pub fn binary_with(&mut self, op: BinOp, a: Val, b: impl Into<i128>) -> Val {
        let b = self.integer(self.ty(a), b.into());
        self.binary(op, a, b)
    }

    /// A comparison that gives `bool`s.
    pub fn compare(&mut self, op: CmpOp, a: Val, b: Val) -> Val {
        self.emit(Op::Compare(op, a, b), self.ty(a).with_scalar(Scalar::Bool))
    }

    /// `a op b` for an integer constant `b`.
    pub fn compare_with(&mut self, op: CmpOp, a: Val, b: impl Into<i128>) -> Val {
        let b = self.integer(self.ty(a), b.into());
        self.compare(op, a, b)
    }

    pub fn select(&mut self, mask: Val, then: Val, otherwise: Val) -> Val {
        self.emit(Op::Select(mask, then, otherwise), self.ty(then))
    }

    pub fn cast(&mut self, a: Val, to: Scalar) -> Val {
        self.emit(Op::Cast(a), self.ty(a).with_scalar(to))
    }

    /// The same bytes as lanes of type `to`.
    pub fn bitcast(&mut self, a: Val, to: Scalar) -> Val {
        self.emit(Op::Bitcast(a), Type::new(to, self.ty(a).bytes() / to.bytes()))
    }

    pub fn splat(&mut self, scalar: Val, lanes: u32) -> Val {
        self.emit(Op::Splat(scalar), self.ty(scalar).with_lanes(lanes))
    }

    pub fn extract(&mut self, vector: Val, lane: u32) -> Val {
        self.emit(Op::Extract(vector, lane), self.ty(vector).scalar.into())
    }

    pub fn shuffle(&mut self, sources: &[Val], pattern: impl IntoIterator<Item = u32>) -> Val {
        let pattern: Arc<[u32]> = pattern.into_iter().collect();
        let ty = self.ty(sources[0]).with_lanes(pattern.len() as u32);
        self.emit(Op::Shuffle(sources.into(), pattern), ty)
    }

    /// The `count` lanes of `vector` from lane `first` on.
    pub fn slice(&mut self, vector: Val, first: u32, count: u32) -> Val {
        match count {
            1 => self.extract(vector, first),
            _ => self.shuffle(&[vector], first..first + count),
        }
    }

    /// Vectors of one type, laid end to end.
    pub fn concat(&mut self, parts: &[Val]) -> Val {
        self.shuffle(parts, 0..self.ty(parts[0]).lanes * parts.len() as u32)
    }

    pub fn reduce(&mut self, op: BinOp, vector: Val) -> Val {
        self.emit(Op::Reduce(op, vector), self.ty(vector).scalar.into())
    }

    pub fn load(&mut self, ty: Type, address: Address, mask: Option<Val>) -> Val {
        self.emit(Op::Load { address, mask }, ty)
    }

    pub fn store(&mut self, address: Address, value: Val, mask: Option<Val>) {
        self.emit(Op::Store { address, value, mask }, self.ty(value));
    }
}
