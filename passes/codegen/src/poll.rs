//! Makes a legal module interruptible: every loop polls a flag now and then.
//!
//! A counted innermost loop is strip-mined, and polls between its strips, so its body stays as it
//! is. Any other loop polls at its header. This runs after legalizing, so it changes no plan.

use stripmine_ir::vector::{
    Address, Block, BlockId, Callee, Edge, Function, Inst, Loop, Module, Op, Terminator, Type, Val,
};
use stripmine_ir::{Arena, BinOp, CmpOp, Scalar};

/// The instructions of one strip. They take some milliseconds at worst, if each misses the cache.
const STRIP_INSTRUCTIONS: usize = 1 << 17;

/// Two addresses in the process that runs the code.
#[derive(Clone, Copy, Debug)]
pub struct Poll {
    /// A `u32`. While it is not 0, each poll calls `handler`.
    pub flag: usize,
    /// A function for [`Callee::Host`]. If it gives anything but 0, the code frees its local arrays
    /// and returns [`Module::INTERRUPTED`].
    pub handler: usize,
}

pub fn insert(module: &mut Module, poll: Poll) {
    for function in module.functions.values_mut() {
        let loops = function.loops();
        let (allocations, homes) = (live_allocations(function), function.homes());
        let order = function.order.clone();
        let mut inserter =
            Inserter { added: function.blocks.side_table(Vec::new()), function, poll };
        for (index, each) in loops.iter().enumerate() {
            let header = order[each.header];
            let is_innermost =
                loops.get(index + 1).is_none_or(|next| !each.span().contains(&next.header));
            let counted = is_innermost.then(|| Counted::of(inserter.function, each, &homes));
            match counted.flatten() {
                Some(counted) => inserter.strip_mine(header, counted, &allocations[header]),
                None => inserter.poll_at_header(header, &allocations[header]),
            }
        }
        let Inserter { added, function, .. } = inserter;
        let with_added = |&block: &BlockId| [block].into_iter().chain(added[block].clone());
        function.order = order.iter().flat_map(with_added).collect();
    }
}

/// The memory to free on leaving from the start of each block. Lowering frees the latest first, and
/// all paths to a block agree.
fn live_allocations(function: &Function) -> Arena<BlockId, Vec<Val>> {
    let mut on_entry = function.blocks.side_table(Vec::new());
    for &block in &function.order {
        let mut live = on_entry[block].clone();
        for &inst in &function.blocks[block].insts {
            match function.op(inst) {
                Op::Call(Callee::Malloc | Callee::Calloc, _) => live.push(inst),
                Op::Call(Callee::Free, _) => _ = live.pop(),
                _ => {}
            }
        }
        for edge in function.blocks[block].terminator.edges() {
            on_entry[edge.target].clone_from(&live);
        }
    }
    on_entry
}

/// A loop that goes round while `counter + step op limit`.
struct Counted {
    latch: BlockId,
    /// Among the parameters of the header.
    counter: usize,
    op: CmpOp,
    next: Val,
    limit: Val,
    /// How far the counter moves in one strip.
    reach: i64,
}

impl Counted {
    fn of(function: &Function, each: &Loop, homes: &Arena<Val, usize>) -> Option<Counted> {
        let [latch] = each.latches[..] else { return None };
        let blocks = &function.order[each.header..=latch];
        let (header, latch) = (blocks[0], function.order[latch]);
        let Terminator::Branch(again, [back, _]) = &function.blocks[latch].terminator else {
            return None;
        };
        let Op::Compare(op, next, limit) = *function.op(*again) else { return None };
        let Op::Binary(BinOp::Add, old, step) = *function.op(next) else { return None };
        let counter = function.blocks[header].params.iter().position(|&param| param == old)?;
        let size: usize = blocks.iter().map(|&block| function.blocks[block].insts.len()).sum();
        let rounds = STRIP_INSTRUCTIONS.div_ceil(size) as i64;
        let reach = function.constant(step)?.as_i64().checked_mul(rounds)?;
        let is_counted =
            matches!((op, reach), (CmpOp::Lt, 1..) | (CmpOp::Gt, ..0) | (CmpOp::Ne, _))
                && function.ty(next) == Type::I64
                && back.target == header
                && back.args[counter] == next
                && homes[limit] < each.header;
        is_counted.then_some(Counted { latch, counter, op, next, limit, reach })
    }
}

struct Inserter<'a> {
    function: &'a mut Function,
    poll: Poll,
    /// The new blocks that follow each old one in the order.
    added: Arena<BlockId, Vec<BlockId>>,
}

impl Inserter<'_> {
    fn poll_at_header(&mut self, header: BlockId, allocations: &[Val]) {
        let insts = std::mem::take(&mut self.function.blocks[header].insts);
        let terminator = std::mem::take(&mut self.function.blocks[header].terminator);
        let rest =
            self.function.blocks.push(Block { insts, terminator, ..self.block_like(header) });
        let blocks = self.poll(header, rest.into(), allocations);
        self.added[header].extend(blocks.into_iter().chain([rest]));
    }

    /// The header becomes that of the loop over the strips, and a new block takes its contents.
    fn strip_mine(&mut self, header: BlockId, counted: Counted, allocations: &[Val]) {
        let Counted { latch, counter, op, next, limit, reach } = counted;
        let outer = self.block_like(header);
        let inner = std::mem::replace(&mut self.function.blocks[header], outer);
        let types: Vec<Type> = inner.params.iter().map(|&it| self.function.ty(it)).collect();
        let params =
            types.into_iter().map(|ty| self.function.insts.push(Inst { op: Op::Param, ty }));
        let params: Vec<Val> = params.collect();
        let inner = self.function.blocks.push(inner);
        self.added[header].push(inner);

        let end = self.end_of_strip(header, params[counter], op, limit, reach);
        self.function.blocks[header].params.clone_from(&params);
        self.function.blocks[header].terminator = Terminator::Jump(Edge::new(inner, params));

        let last = if latch == header { inner } else { latch };
        let Terminator::Branch(_, [back, exit]) = self.function.blocks[last].terminator.clone()
        else {
            unreachable!("the loop is counted")
        };
        let after_strip = self.function.blocks.push(self.block_like(header));
        let between = self.function.blocks.push(Block { cold: true, ..self.block_like(header) });
        let again = self.push(last, Op::Compare(op, next, end), Type::BOOL);
        self.branch(last, again, Edge::new(inner, back.args.clone()), after_strip.into());
        let remains = self.push(after_strip, Op::Compare(op, next, limit), Type::BOOL);
        self.branch(after_strip, remains, between.into(), exit);
        let blocks = self.poll(between, back, allocations);
        self.added[latch].extend([after_strip, between].into_iter().chain(blocks));
    }

    /// `first + reach`, or `limit` if the counter gets there before.
    fn end_of_strip(
        &mut self,
        block: BlockId,
        first: Val,
        op: CmpOp,
        limit: Val,
        reach: i64,
    ) -> Val {
        let offset = self.push(block, Op::Const(reach as u64), Type::I64);
        let ahead = self.push(block, Op::Binary(BinOp::Add, first, offset), Type::I64);
        let comes_first = if op == CmpOp::Ne {
            let (from, to) = if reach > 0 { (first, limit) } else { (limit, first) };
            let distance = self.push(block, Op::Binary(BinOp::Sub, to, from), Type::I64);
            let distance = self.push(block, Op::Cast(distance), Scalar::U64.into());
            let strip = self.push(block, Op::Const(reach.unsigned_abs()), Scalar::U64.into());
            Op::Compare(CmpOp::Lt, strip, distance)
        } else {
            Op::Compare(op, ahead, limit)
        };
        let comes_first = self.push(block, comes_first, Type::BOOL);
        self.push(block, Op::Select(comes_first, ahead, limit), Type::I64)
    }

    /// Ends `block` with a poll that goes on along `resume`. Gives the blocks that this adds.
    fn poll(&mut self, block: BlockId, resume: Edge, allocations: &[Val]) -> [BlockId; 2] {
        let [ask, stop] = [(); 2]
            .map(|()| self.function.blocks.push(Block { cold: true, ..self.block_like(block) }));
        let address = Address::new(self.push(block, Op::Const(self.poll.flag as u64), Type::I64));
        let flag = self.push(block, Op::Load { address, mask: None }, Scalar::U32.into());
        self.branch_unless_zero(block, flag, ask.into(), resume.clone());

        let handler = self.push(ask, Op::Const(self.poll.handler as u64), Type::I64);
        let answer = self.push(ask, Op::Call(Callee::Host, [handler; 4].into()), Type::I64);
        self.branch_unless_zero(ask, answer, stop.into(), resume);

        let status = Function::RESULT.into();
        for &memory in allocations.iter().rev() {
            self.push(stop, Op::Call(Callee::Free, [memory].into()), status);
        }
        let interrupted = self.push(stop, Op::Const((Module::INTERRUPTED as u32).into()), status);
        self.function.blocks[stop].terminator = Terminator::Return(interrupted);
        [ask, stop]
    }

    fn block_like(&self, other: BlockId) -> Block {
        let Block { depth, cold, .. } = self.function.blocks[other];
        Block { depth, cold, ..Block::default() }
    }

    fn push(&mut self, block: BlockId, op: Op, ty: Type) -> Val {
        let value = self.function.insts.push(Inst { op, ty });
        self.function.blocks[block].insts.push(value);
        value
    }

    fn branch(&mut self, block: BlockId, condition: Val, then: Edge, otherwise: Edge) {
        self.function.blocks[block].terminator = Terminator::Branch(condition, [then, otherwise]);
    }

    fn branch_unless_zero(&mut self, block: BlockId, value: Val, then: Edge, otherwise: Edge) {
        let zero = self.push(block, Op::Const(0), self.function.ty(value));
        let is_set = self.push(block, Op::Compare(CmpOp::Ne, value, zero), Type::BOOL);
        self.branch(block, is_set, then, otherwise);
    }
}
