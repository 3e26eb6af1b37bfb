//! Removes the instructions and block parameters that nothing observable depends on.

use super::{BlockId, Function, Val};
use crate::Arena;

impl Function {
    pub fn remove_dead_code(&mut self) {
        let live = live_values(self);
        let kept_params: Arena<BlockId, Vec<bool>> = (self.blocks.values())
            .map(|block| block.params.iter().map(|&param| live[param]).collect())
            .collect();
        for block in self.blocks.values_mut() {
            block.params.retain(|&param| live[param]);
            block.insts.retain(|&inst| live[inst]);
            for edge in block.terminator.edges_mut() {
                let mut kept = kept_params[edge.target].iter();
                edge.args.retain(|_| kept.next() == Some(&true));
            }
        }
    }
}

fn live_values(function: &Function) -> Arena<Val, bool> {
    let mut arguments = function.insts.side_table(Vec::new());
    let mut pending = function.params().to_vec();
    for &block in &function.order {
        let block = &function.blocks[block];
        pending.extend(block.insts.iter().filter(|&&inst| function.op(inst).has_effect()));
        pending.extend(block.terminator.operand());
        for edge in block.terminator.edges() {
            for (&param, &argument) in function.blocks[edge.target].params.iter().zip(&edge.args) {
                arguments[param].push(argument);
            }
        }
    }
    let mut live = function.insts.side_table(false);
    while let Some(value) = pending.pop() {
        if !std::mem::replace(&mut live[value], true) {
            function.op(value).for_each_operand(|operand| pending.push(operand));
            pending.extend(&arguments[value]);
        }
    }
    live
}
