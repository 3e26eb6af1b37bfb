//! Computes the next value of a loop's parameter after the last use of the present one.
//!
//! The two can then share a register. In `next = i + 1; use(i); jump loop(next)` both are live at
//! once, and every iteration would end with a move.

use stripmine_ir::Arena;
use stripmine_ir::vector::{BlockId, Function, Val};

use super::facts::Facts;

/// The function in a better order, if there is one.
pub fn delay_updates(function: &Function, facts: &Facts) -> Option<Function> {
    let early = early_updates(function, facts);
    if early.is_empty() {
        return None;
    }
    let mut reordered = function.clone();
    let mut is_waiting = function.insts.side_table(false);
    for updates in early.chunk_by(|a, b| a.1 == b.1) {
        let latch = updates[0].1;
        let home = |value: Val| facts.values[value].definition.block;
        for &(update, _) in updates {
            if home(update) == latch {
                let holder = facts.holder(update);
                is_waiting[update] = true;
                is_waiting[holder] = home(holder) == latch && function.op(holder).is_pure();
            } else if facts.values[update].uses == 1 {
                reordered.blocks[home(update)].insts.retain(|&value| value != update);
                reordered.blocks[latch].insts.push(update);
            }
        }
        // What waits is placed when something needs it, or else at the end.
        let (waiting, others): (Vec<Val>, Vec<Val>) =
            reordered.blocks[latch].insts.iter().partition(|&&value| is_waiting[value]);
        let mut order = Order { function, is_waiting: &mut is_waiting, insts: Vec::new() };
        others.into_iter().for_each(|value| order.place(value));
        waiting.into_iter().for_each(|value| order.place_if_waiting(value));
        reordered.blocks[latch].insts = order.insts;
    }
    Some(reordered)
}

/// Each value that goes round a loop but is computed too soon, with the block that passes it.
fn early_updates(function: &Function, facts: &Facts) -> Vec<(Val, BlockId)> {
    let mut early = Vec::new();
    for &latch in &function.order {
        let end = facts.blocks[latch].end.position;
        let edges = function.blocks[latch].terminator.edges().iter();
        for edge in edges.filter(|edge| facts.blocks[edge.target].end.position <= end) {
            for (&param, &update) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                let computed = facts.values[facts.holder(update)].definition.position;
                if (computed + 1..end).contains(&facts.values[param].last_use)
                    && facts.loop_of(update) == Some(edge.target)
                    && facts.blocks[latch].header == Some(edge.target)
                    && function.op(update).is_pure()
                {
                    early.push((update, latch));
                }
            }
        }
    }
    early
}

struct Order<'a> {
    function: &'a Function,
    is_waiting: &'a mut Arena<Val, bool>,
    insts: Vec<Val>,
}

impl Order<'_> {
    fn place(&mut self, value: Val) {
        self.function.op(value).for_each_operand(|operand| self.place_if_waiting(operand));
        self.insts.push(value);
    }

    fn place_if_waiting(&mut self, value: Val) {
        if std::mem::take(&mut self.is_waiting[value]) {
            self.place(value);
        }
    }
}
