//! Takes the jumps out of a loop body, since lanes cannot go separate ways.
//!
//! Jumps out of the loop all become one `break`, which means "leave this group to the scalar loop".
//! Jumps within it become flags: `if c { continue; } rest` is `if c { next = true; } if !next { rest }`.

use rustc_hash::FxHashSet;
use stripmine_ir::loops::build::not;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::walk::{any_stmt, is_jump};
use stripmine_ir::loops::{
    Block, Expr, For, Kernel, Label, Stmt, StmtKind, VarId, While, walk_stmts,
};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::syntax::{assign, declare, named, temporary, when};
use crate::plan::LaneBody;

/// Turns every way out of the loop `own` into `break`, and drops what runs only on the way there:
/// the scalar loop will run that iteration again. A requirement that fails is such a way.
pub(super) fn unify_exits(body: &mut Block, own: Label) {
    rewrite(body, &mut |stmt, block| {
        block.push(match stmt.kind {
            StmtKind::Require(it) => {
                when(not(it.condition), vec![Stmt::new(StmtKind::Break(own), stmt.span)])
            }
            _ => stmt,
        })
    });
    let mut inner = Vec::new();
    walk_stmts(body, &mut |stmt| inner.extend(stmt.label()));
    let stays = |stmt: &Stmt| match stmt.kind {
        StmtKind::Break(label) => inner.contains(&label),
        StmtKind::Continue(label) => label == own || inner.contains(&label),
        _ => false,
    };
    unify(body, own, &stays);
}

fn unify(block: &mut Block, own: Label, stays: &impl Fn(&Stmt) -> bool) {
    let leaves = |stmt: &Stmt| is_jump(stmt) && !stays(stmt);
    if let Some(at) = block.iter().position(leaves) {
        block.truncate(at + 1);
        block[at].kind = StmtKind::Break(own);
        if !any_stmt(block, stays) {
            block.drain(..at);
        }
    }
    block.iter_mut().flat_map(Stmt::blocks_mut).for_each(|inner| unify(inner, own, stays));
}

/// Replaces every jump but the `break` out of `own` by a flag.
pub(super) fn into_flags(kernel: &mut Kernel, body: &mut LaneBody, own: Label) {
    let stmts = std::mem::take(&mut body.stmts);
    body.stmts = Flags { kernel, own, body, flags: Vec::new() }.iteration(stmts, own).0;
}

#[derive(Clone, Copy, PartialEq)]
enum Jump {
    Break(Label),
    Continue(Label),
}

struct Flags<'k> {
    kernel: &'k mut Kernel,
    own: Label,
    body: &'k mut LaneBody,
    flags: Vec<(Jump, VarId)>,
}

/// The flags that a piece of code may have set, and that are still to be acted on.
type Raised = Vec<VarId>;

impl Flags<'_> {
    fn block(&mut self, stmts: Block) -> (Block, Raised) {
        let (mut block, mut stmts) = (Vec::new(), stmts.into_iter());
        while let Some(stmt) = stmts.next() {
            let mut raised = self.stmt(stmt, &mut block);
            if let Some(running) = self.none_of(&raised) {
                let (rest, later) = self.block(stmts.collect());
                block.extend((!rest.is_empty()).then(|| when(running, rest)));
                raised.extend(later);
                return (block, raised);
            }
        }
        (block, Vec::new())
    }

    fn stmt(&mut self, mut stmt: Stmt, block: &mut Block) -> Raised {
        let mut raised = Vec::new();
        match &mut stmt.kind {
            StmtKind::Break(label) if *label != self.own => {
                return self.raise(Jump::Break(*label), block);
            }
            StmtKind::Continue(label) => return self.raise(Jump::Continue(*label), block),
            StmtKind::Block(label, body) => {
                let (body, mut raised) = self.block(std::mem::take(body));
                self.settle(Jump::Break(*label), &mut raised, block);
                block.extend(body);
                return raised;
            }
            StmtKind::If { then, otherwise, .. } => {
                for arm in [then, otherwise] {
                    let (rewritten, flags) = self.block(std::mem::take(arm));
                    *arm = rewritten;
                    raised.extend(flags);
                }
            }
            StmtKind::For(_) | StmtKind::While(_) => return self.inner_loop(stmt, block),
            _ => {}
        }
        block.push(stmt);
        raised
    }

    fn inner_loop(&mut self, mut stmt: Stmt, block: &mut Block) -> Raised {
        let label = stmt.label().expect("a loop has a label");
        let body = stmt.blocks_mut().next().expect("a loop has a body");
        let (rewritten, mut raised) = self.iteration(std::mem::take(body), label);
        *body = rewritten;
        if let Some(running) = self.none_of(&raised) {
            self.body.leaving.extend(&raised);
            self.settle(Jump::Break(label), &mut raised, block);
            let mut while_loop = match stmt.kind {
                StmtKind::For(for_loop) => {
                    as_while(self.kernel, *for_loop, block, &mut self.body.dead_on_exit)
                }
                StmtKind::While(while_loop) => *while_loop,
                _ => unreachable!("it is a loop"),
            };
            while_loop.condition = running.and(while_loop.condition);
            stmt.kind = StmtKind::While(Box::new(while_loop));
        }
        block.push(stmt);
        raised
    }

    fn iteration(&mut self, body: Block, label: Label) -> (Block, Raised) {
        let (rest, mut raised) = self.block(body);
        let mut body = Vec::new();
        self.settle(Jump::Continue(label), &mut raised, &mut body);
        body.extend(rest);
        (body, raised)
    }

    fn flag(&self, jump: Jump) -> Option<VarId> {
        self.flags.iter().find(|known| known.0 == jump).map(|known| known.1)
    }

    fn raise(&mut self, jump: Jump, block: &mut Block) -> Raised {
        let flag =
            self.flag(jump).unwrap_or_else(|| temporary(self.kernel, "jumped", Scalar::Bool));
        self.flags.push((jump, flag));
        block.push(assign(flag, Expr::constant(true)));
        vec![flag]
    }

    /// Declares the flag of a jump whose target is here.
    fn settle(&mut self, jump: Jump, raised: &mut Raised, block: &mut Block) {
        if let Some(flag) = self.flag(jump) {
            raised.retain(|&other| other != flag);
            block.push(declare(flag, Expr::constant(false)));
        }
    }

    fn none_of(&self, flags: &[VarId]) -> Option<Expr> {
        let reads = flags.iter().map(|&flag| self.kernel.read(flag));
        reads.reduce(|a, b| Expr::binary(BinOp::Or, a, b)).map(not)
    }
}

/// A `for` loop with a constant step and no `continue`, as a `while` loop after some declarations.
/// The variables that count for it, which nothing reads after it, are added to `counters`.
pub(super) fn as_while(
    kernel: &mut Kernel,
    for_loop: For,
    before: &mut Block,
    counters: &mut FxHashSet<VarId>,
) -> While {
    let within = if for_loop.inclusive { CmpOp::Le } else { CmpOp::Lt };
    let counts_down = for_loop.counts_down();
    let For { label, var, start, end, inclusive, step, hints, body } = for_loop;
    let stride = step.as_int().expect("the step is constant").unsigned_abs();
    let counter = temporary(kernel, "counter", Scalar::I64);
    counters.insert(counter);
    before.push(declare(counter, start));
    let (at, end) = (kernel.read(counter), named(kernel, before, end));
    let (low, high) = if counts_down { (end, at.clone()) } else { (at.clone(), end) };
    let mut condition = Expr::compare(within, low.clone(), high.clone());
    let mut steps = vec![declare(var, at.clone())];
    // Only a single step towards an excluded end is sure not to wrap.
    if inclusive || stride != 1 {
        let more = temporary(kernel, "more", Scalar::Bool);
        before.push(declare(more, std::mem::replace(&mut condition, kernel.read(more))));
        counters.insert(more);
        let room = Expr::binary(BinOp::Sub, high, low).cast(Scalar::U64);
        steps.push(assign(more, Expr::compare(within, Expr::constant(stride), room)));
    }
    steps.push(assign(counter, Expr::binary(BinOp::Add, at, step)));
    steps.extend(body);
    While { label, condition, hints, body: steps }
}
