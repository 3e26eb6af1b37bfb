//! Reorders the instructions of a block if that lets it get by with fewer vector registers.
//!
//! Splitting emits an operation for all the parts of a value before the next operation, which keeps
//! every part of every intermediate value alive. Here each value is instead computed just before its
//! first use, depth first, so that one part is finished before the next begins. The core overlaps
//! the parts again by itself. No load moves past a store, and the stores keep their order.

use rustc_hash::FxHashMap;
use stripmine_ir::Arena;
use stripmine_ir::vector::{Block, Function, Op, Val};

/// Blocks that need no more than `affordable` registers for their own values stay as they are.
pub(super) fn schedule(function: &mut Function, affordable: u32) {
    let mut needed_later = function.insts.side_table(false);
    let mut states = function.insts.side_table(State::Placed);
    let mut dead = function.insts.side_table(false);
    for id in function.order.clone().into_iter().rev() {
        let block = &function.blocks[id];
        let passed = block.terminator.edges().iter().flat_map(|edge| edge.args.iter().copied());
        passed.chain(block.terminator.operand()).for_each(|value| needed_later[value] = true);

        let mut peak = |order: &[Val]| peak(function, block, order, &needed_later, &mut dead);
        let calls = block.insts.iter().any(|&value| matches!(function.op(value), Op::Call(..)));
        let before = if block.depth == 0 || calls { 0 } else { peak(&block.insts) };
        let (mut least, mut better) = (before, None);
        for roots in [Roots::InOrder, Roots::ByLastLoad] {
            if least > affordable {
                let order =
                    Scheduler::run(function, &block.insts, roots, &needed_later, &mut states);
                let own = peak(&order);
                if own < least {
                    (least, better) = (own, Some(order));
                }
            }
        }

        for &value in &block.insts {
            function.op(value).for_each_operand(|operand| needed_later[operand] = true);
        }
        if let Some(order) = better {
            function.blocks[id].insts = order;
        }
    }
}

/// The most vectors that a block has defined and still needs at any point of `order`.
fn peak(
    function: &Function,
    block: &Block,
    order: &[Val],
    needed_later: &Arena<Val, bool>,
    dead: &mut Arena<Val, bool>,
) -> u32 {
    // Going backwards, each of the block's own vectors is dead until a use of it is seen.
    let own =
        block.params.iter().chain(order).copied().filter(|&value| function.ty(value).is_vector());
    own.clone().for_each(|value| dead[value] = !needed_later[value]);
    let mut now = own.clone().filter(|&value| needed_later[value]).count() as u32;
    let mut most = now;
    for &value in order.iter().rev() {
        now -= u32::from(function.ty(value).is_vector() && !dead[value]);
        function
            .op(value)
            .for_each_operand(|operand| now += u32::from(std::mem::take(&mut dead[operand])));
        most = most.max(now);
    }
    own.for_each(|value| dead[value] = false);
    most
}

/// The order in which the results of a block are computed.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Roots {
    InOrder,
    /// Those that come from one load are neighbours, so that it need not wait for the second.
    ByLastLoad,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Waiting,
    /// Its operands are being placed.
    Open,
    Placed,
}

struct Scheduler<'a> {
    function: &'a Function,
    needed_later: &'a Arena<Val, bool>,
    states: &'a mut Arena<Val, State>,
    order: Vec<Val>,
    pending: Vec<Val>,
}

impl Scheduler<'_> {
    fn run(
        function: &Function,
        original: &[Val],
        roots: Roots,
        needed_later: &Arena<Val, bool>,
        states: &mut Arena<Val, State>,
    ) -> Vec<Val> {
        original.iter().for_each(|&value| states[value] = State::Waiting);
        let mut scheduler =
            Scheduler { function, needed_later, states, order: Vec::new(), pending: Vec::new() };
        // A stretch ends before the first load that follows a store.
        let (mut start, mut has_stored) = (0, false);
        for (end, op) in original.iter().map(|&value| function.op(value)).enumerate() {
            if op.has_effect() {
                has_stored = true;
            } else if !op.is_pure() && std::mem::take(&mut has_stored) {
                scheduler.stretch(&original[start..end], roots);
                start = end;
            }
        }
        scheduler.stretch(&original[start..], roots);
        original.iter().for_each(|&value| scheduler.place(value));
        scheduler.order
    }

    /// Places loads and then stores. Computing the results first takes most loads along.
    fn stretch(&mut self, values: &[Val], roots: Roots) {
        let function = self.function;
        let stores = values.iter().any(|&value| function.op(value).has_effect());
        let result = |&value: &Val| match *function.op(value) {
            Op::Store { value, .. } | Op::StoreLow { value, .. } => Some(value),
            // A scalar is better off last: the next index must not overlap the current one.
            _ if stores && !function.ty(value).is_vector() => None,
            _ => self.needed_later[value].then_some(value),
        };
        let mut results: Vec<Val> = values.iter().filter_map(result).collect();
        if roots == Roots::ByLastLoad {
            let last_loads = last_loads(function, values);
            results.sort_by_key(|result| last_loads.get(result).map_or(usize::MAX, |&at| at));
        }
        results.into_iter().for_each(|result| self.place(result));
        values
            .iter()
            .filter(|&&value| !function.op(value).is_pure())
            .for_each(|&value| self.place(value));
    }

    /// Places a value after all that it depends on. Chains can be too long to recurse on.
    fn place(&mut self, root: Val) {
        self.pending.push(root);
        while let Some(&value) = self.pending.last() {
            if self.states[value] == State::Waiting {
                self.states[value] = State::Open;
                let first = self.pending.len();
                self.function.op(value).for_each_operand(|operand| {
                    if self.states[operand] == State::Waiting {
                        self.pending.push(operand);
                    }
                });
                // The operand that was computed first is placed first.
                self.pending[first..].sort_unstable_by(|a, b| b.cmp(a));
                continue;
            }
            self.pending.pop();
            if std::mem::replace(&mut self.states[value], State::Placed) == State::Open {
                self.order.push(value);
            }
        }
    }
}

/// For each of `values` that depends on a load among them, the position of the last such load.
fn last_loads(function: &Function, values: &[Val]) -> FxHashMap<Val, usize> {
    let mut last_loads = FxHashMap::default();
    for (at, &value) in values.iter().enumerate() {
        let mut last = (!function.op(value).is_pure()).then_some(at);
        function.op(value).for_each_operand(|it| last = last.max(last_loads.get(&it).copied()));
        last_loads.extend(last.map(|last| (value, last)));
    }
    last_loads
}
