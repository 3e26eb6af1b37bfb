//! Modules, functions and their blocks.

use std::sync::Arc;

use super::{Op, Type};
use crate::{Arena, BinOp, FaultSite, Scalar, UnOp, Value, define_id};

define_id!(
    /// An instruction, and the value that it defines.
    Val
);
define_id!(BlockId);
define_id!(FuncId);
define_id!(SlotId);
define_id!(TableId);

/// All the code of one kernel.
#[derive(Clone, Debug)]
pub struct Module {
    pub name: String,
    pub convention: Convention,
    /// The first is the entry.
    pub functions: Arena<FuncId, Function>,
    /// Read-only data, each table aligned to 64 bytes.
    pub tables: Arena<TableId, Arc<[u8]>>,
    pub faults: Vec<FaultSite>,
}

/// How the entry of a module takes its arguments. Either way it returns an `i32`, 0 for success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Convention {
    /// The parameters, the sizes, then a pointer to each result. A fault returns the code of its
    /// [`FaultKind`](crate::FaultKind).
    C,
    /// One pointer to a frame of 8-byte slots, each with a value in its low bytes: the parameters,
    /// the sizes, the results, then the two values of a fault. A fault returns one more than its
    /// index in [`Module::faults`]. The slots of the parameters and sizes are never written.
    Frame,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    Cranelift,
    Wide,
}

#[derive(Clone, Debug)]
pub struct Function {
    pub name: String,
    pub backend: Backend,
    pub insts: Arena<Val, Inst>,
    pub blocks: Arena<BlockId, Block>,
    /// The reachable blocks. The first is the entry, whose parameters are the function's, and every
    /// edge goes forwards but those that close a loop.
    pub order: Vec<BlockId>,
    /// The size in bytes of each piece of stack memory. None is aligned to more than 16 bytes.
    pub slots: Arena<SlotId, u32>,
}

#[derive(Clone, Debug)]
pub struct Inst {
    pub op: Op,
    /// That of the result, or of the value stored. A call that gives nothing has `i32`.
    pub ty: Type,
}

#[derive(Clone, Debug, Default)]
pub struct Block {
    pub params: Vec<Val>,
    pub insts: Vec<Val>,
    pub terminator: Terminator,
    /// The number of loops around it. The target of a backward edge is the header of a loop.
    pub depth: u32,
    /// Whether it belongs out of the way of the code that usually runs.
    pub cold: bool,
}

#[derive(Clone, Debug, Default)]
pub enum Terminator {
    /// Only while the block is being built.
    #[default]
    Open,
    Jump(Edge),
    /// A scalar `bool`, the edge to take if it is true, and the other. An edge may be critical.
    Branch(Val, [Edge; 2]),
    /// Every function returns an `i32`.
    Return(Val),
}

#[derive(Clone, Debug)]
pub struct Edge {
    pub target: BlockId,
    pub args: Vec<Val>,
}

impl Module {
    pub const ENTRY: FuncId = FuncId(0);
    /// The status of interruptible code that was told to stop.
    pub const INTERRUPTED: i32 = -1;
}

impl Function {
    pub const RESULT: Scalar = Scalar::I32;

    pub fn params(&self) -> &[Val] {
        &self.blocks[self.order[0]].params
    }

    pub fn op(&self, value: Val) -> &Op {
        &self.insts[value].op
    }

    pub fn ty(&self, value: Val) -> Type {
        self.insts[value].ty
    }

    /// The constant that every lane of `value` holds, if there is one.
    pub fn constant(&self, value: Val) -> Option<Value> {
        let Op::Const(bits) = self.op(value) else { return None };
        Some(Value::from_bits(self.ty(value).scalar, *bits))
    }

    /// The integer constant by which `next` exceeds `old`, as in the step of an induction.
    pub fn increment(&self, old: Val, next: Val) -> Option<Value> {
        let &Op::Binary(op @ (BinOp::Add | BinOp::Sub), from, step) = self.op(next) else {
            return None;
        };
        let step = self.constant(step).filter(|step| from == old && step.ty().is_integer())?;
        Some(if op == BinOp::Add { step } else { UnOp::Neg.eval(step) })
    }

    /// The instructions of all reachable blocks, in order.
    pub fn live_insts(&self) -> impl Iterator<Item = Val> {
        self.order.iter().flat_map(|&block| self.blocks[block].insts.iter().copied())
    }
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges) => edges,
            Terminator::Open | Terminator::Return(_) => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch(_, edges) => edges,
            Terminator::Open | Terminator::Return(_) => &mut [],
        }
    }

    /// The condition or the result.
    pub fn operand(&self) -> Option<Val> {
        match self {
            Terminator::Branch(value, _) | Terminator::Return(value) => Some(*value),
            Terminator::Open | Terminator::Jump(_) => None,
        }
    }
}

impl Edge {
    pub fn new(target: BlockId, args: impl Into<Vec<Val>>) -> Edge {
        Edge { target, args: args.into() }
    }
}

impl From<BlockId> for Edge {
    fn from(target: BlockId) -> Edge {
        Edge::new(target, [])
    }
}
