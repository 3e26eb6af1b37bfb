//! Trees of one associative operation on integers, whose leaves may be combined in any order.

use stripmine_ir::vector::{BlockId, Function, Op, Val};
use stripmine_ir::{Arena, BinOp};

pub(super) struct Tree {
    pub root: Val,
    pub op: BinOp,
    /// From left to right, each with the node that it is an operand of.
    pub leaves: Vec<(Val, Val)>,
}

fn associative(function: &Function, value: Val) -> Option<(BinOp, [Val; 2])> {
    let (&Op::Binary(op, a, b), ty) = (function.op(value), function.ty(value).scalar) else {
        return None;
    };
    (ty.is_integer() && op.identity(ty).is_some()).then_some((op, [a, b]))
}

/// The largest trees of `block`, in order. A node other than the root has no use but its parent.
pub(super) fn trees(function: &Function, uses: &Arena<Val, u32>, block: BlockId) -> Vec<Tree> {
    let insts = function.blocks[block].insts.iter().copied();
    let roots: Vec<Val> = insts.filter(|&it| associative(function, it).is_some()).collect();
    let mut is_free: rustc_hash::FxHashSet<Val> = roots.iter().copied().collect();
    let mut trees = Vec::new();
    for &root in roots.iter().rev() {
        let Some((op, [a, b])) = associative(function, root).filter(|_| is_free.remove(&root))
        else {
            continue;
        };
        let (mut pending, mut leaves) = (vec![(b, root), (a, root)], Vec::new());
        while let Some((value, parent)) = pending.pop() {
            match associative(function, value) {
                Some((own, [a, b])) if own == op && uses[value] == 1 && is_free.remove(&value) => {
                    pending.extend([(b, value), (a, value)])
                }
                _ => leaves.push((value, parent)),
            }
        }
        trees.push(Tree { root, op, leaves });
    }
    trees.reverse();
    trees
}

impl Tree {
    pub fn operands(&self) -> impl Iterator<Item = Val> {
        self.leaves.iter().map(|leaf| leaf.0)
    }

    /// Makes the root combine the values that `operands` appends to `block` just before it.
    pub fn rebuild(
        &self,
        function: &mut Function,
        block: BlockId,
        operands: impl FnOnce(&mut Function) -> Vec<Val>,
    ) {
        let (insts, ty) = (&mut function.blocks[block].insts, function.insts[self.root].ty);
        let at = insts.iter().position(|&it| it == self.root).expect("the root is in its block");
        let later = insts.split_off(at);
        let mut operands = operands(function);
        let last = operands.pop().expect("a tree has a leaf");
        let combine = |a, b| function.append(block, Op::Binary(self.op, a, b), ty);
        function.insts[self.root].op = match operands.into_iter().reduce(combine) {
            Some(others) => Op::Binary(self.op, others, last),
            None => Op::Cast(last),
        };
        function.blocks[block].insts.extend(later);
    }
}
