//! Collects blocks and virtual registers as selection makes them, last to first.

use regalloc2::{Operand, VReg};
use stripmine_ir::Id;
use stripmine_ir::target::X86Abi;
use stripmine_ir::vector::BlockId;

use crate::wide::machine::{Action, Block, Class, Function, Inst, Label};
use crate::wide::pool::Pool;

/// Names a block before it has its place. The first names are those of the IR's blocks.
#[derive(Clone, Copy)]
pub struct Name(usize);

impl From<BlockId> for Name {
    fn from(block: BlockId) -> Name {
        Name(block.index())
    }
}

#[derive(Default)]
pub struct Draft {
    pub params: Vec<VReg>,
    pub insts: Vec<Inst>,
    pub successors: Vec<Name>,
    pub args: Vec<VReg>,
    pub cold: bool,
    pub is_edge: bool,
}

pub struct Graph {
    pub operands: Vec<Operand>,
    /// For each register, the one that turned out to hold its value.
    aliases: Vec<Option<VReg>>,
    names: usize,
    /// From the last block to the first.
    drafts: Vec<(Name, Draft)>,
}

impl Graph {
    pub fn new(ir_blocks: usize) -> Graph {
        Graph { operands: Vec::new(), aliases: Vec::new(), names: ir_blocks, drafts: Vec::new() }
    }

    pub fn new_register(&mut self, class: Class) -> VReg {
        self.aliases.push(None);
        VReg::new(self.aliases.len() - 1, class)
    }

    pub fn alias(&mut self, asked: VReg, actual: VReg) {
        self.aliases[asked.vreg()] = Some(actual);
    }

    pub fn new_name(&mut self) -> Name {
        self.names += 1;
        Name(self.names - 1)
    }

    /// Puts a block in front of all that are placed.
    pub fn place(&mut self, name: Name, draft: Draft) {
        self.drafts.push((name, draft));
    }

    pub fn finish(
        mut self,
        pool: Pool,
        vector_bytes: u32,
        slot_bytes: u32,
        outgoing_bytes: u32,
        abi: &'static X86Abi,
    ) -> Function {
        let drafts = self.split_critical_edges();
        let mut labels = vec![Label::invalid(); self.names];
        for (position, (name, _)) in drafts.iter().enumerate() {
            labels[name.0] = Label::new(position);
        }
        // Numbering the registers again leaves no gaps for the allocator to pay for.
        let mut numbers = vec![None; self.aliases.len()];
        let mut registers = 0;
        let mut resolve = |mut register: VReg| {
            while let Some(actual) = self.aliases[register.vreg()] {
                register = actual;
            }
            *numbers[register.vreg()].get_or_insert_with(|| {
                registers += 1;
                VReg::new(registers - 1, register.class())
            })
        };
        let mut operands = self.operands;
        for operand in operands.iter_mut().filter(|o| o.as_fixed_nonallocatable().is_none()) {
            let register = resolve(operand.vreg());
            *operand = Operand::new(register, operand.constraint(), operand.kind(), operand.pos());
        }
        let mut insts = Vec::new();
        let mut blocks = Vec::with_capacity(drafts.len());
        for (_, Draft { mut params, insts: own, successors, mut args, cold, is_edge }) in drafts {
            params.iter_mut().chain(&mut args).for_each(|register| *register = resolve(*register));
            let successors = successors.into_iter().map(|name| labels[name.0]).collect();
            let range = insts.len()..insts.len() + own.len();
            insts.extend(own);
            let predecessors = Vec::new();
            blocks.push(Block {
                params,
                insts: range,
                predecessors,
                successors,
                args,
                cold,
                is_edge,
            });
        }
        for from in 0..blocks.len() {
            for edge in 0..blocks[from].successors.len() {
                let to = blocks[from].successors[edge].index();
                blocks[to].predecessors.push(Label::new(from));
            }
        }
        Function {
            blocks,
            insts,
            operands,
            registers,
            pool,
            vector_bytes,
            slot_bytes,
            outgoing_bytes,
            abi,
        }
    }

    /// The allocator needs a block for the moves on each edge from a branch to a join. This gives
    /// all the blocks, from the first to the last.
    fn split_critical_edges(&mut self) -> Vec<(Name, Draft)> {
        let mut arrivals = vec![0; self.names];
        let mut is_cold = vec![false; self.names];
        for (name, draft) in &self.drafts {
            is_cold[name.0] = draft.cold;
            draft.successors.iter().for_each(|target| arrivals[target.0] += 1);
        }
        let mut ordered = Vec::with_capacity(2 * self.drafts.len());
        while let Some((name, draft)) = self.drafts.pop() {
            let (position, cold) = (ordered.len(), draft.cold);
            ordered.push((name, draft));
            if let [first, second] = ordered[position].1.successors[..] {
                for (edge, target) in [first, second].into_iter().enumerate() {
                    if arrivals[target.0] > 1 {
                        let name = self.new_name();
                        ordered[position].1.successors[edge] = name;
                        let cold = cold || is_cold[target.0];
                        ordered.push((name, Draft::edge(Vec::new(), target, Vec::new(), cold)));
                    }
                }
            }
        }
        ordered
    }
}

impl Draft {
    /// A block that runs `insts` on the way to `target`.
    pub fn edge(mut insts: Vec<Inst>, target: Name, args: Vec<VReg>, cold: bool) -> Draft {
        insts.push(Inst { action: Action::Jump, operands: 0..0 });
        Draft { params: Vec::new(), insts, successors: vec![target], args, cold, is_edge: true }
    }
}
