//! Fuses neighbouring loops over one range, and contracts the local arrays that they shared.

mod contract;

use stripmine_analysis::range::Counted;
use stripmine_analysis::{Assumption, Effects, access, endless};
use stripmine_ir::loops::{
    ArrayId, Block, For, Kernel, Stmt, StmtKind, Storage, build, edit, walk,
};

pub(crate) use self::contract::only_place;
use super::components::{Object, Order};
use crate::Context;
use crate::Obstacle::{Illegal, Unprofitable, Unsupported};
use crate::rewriter::{Rewriter, rewrite};

/// A fused loop with more arrays than this would run out of registers for their addresses.
const MAX_ARRAYS: usize = 8;

/// Each fusion analyses the whole body again, so a long row of loops is fused in groups of this many.
const MAX_LOOPS: usize = 16;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite(kernel, context, |rewriter, body| {
        fuse_in(rewriter, body);
        contract::contract_in(rewriter, body);
    })
}

fn fuse_in(rewriter: &mut Rewriter, block: &mut Block) {
    let mut at = 0;
    while at < block.len() {
        for _ in 1..MAX_LOOPS {
            if fuse_with_next(rewriter, block, at).is_none() {
                break;
            }
            rewriter.changed = true;
            // The declarations between the loops now come first.
            while block[at].as_for().is_none() {
                rewriter.facts.pass(rewriter.kernel, &block[at]);
                at += 1;
            }
        }
        rewriter.descend(&mut block[at], fuse_in);
        rewriter.facts.pass(rewriter.kernel, &block[at]);
        at += 1;
    }
}

fn fuse_with_next(rewriter: &mut Rewriter, block: &mut Block, at: usize) -> Option<()> {
    let first = block[at].as_for()?;
    let is_declaration =
        |stmt: &Stmt| matches!(stmt.kind, StmtKind::Let(..) | StmtKind::Alloc { .. });
    let next = at + 1 + block[at + 1..].iter().position(|stmt| !is_declaration(stmt))?;
    let second = block[next].as_for()?;
    let header =
        |each: &For| (each.start.clone(), each.end.clone(), each.step.clone(), each.inclusive);
    let is_alike = header(first) == header(second) && first.hints == second.hints;
    if !is_alike || first.hints.ivdep || Counted::of(&rewriter.facts, first).is_none() {
        let why = "the next loop has other bounds or directives";
        return rewriter.decline(&block[at], "fuse", Unsupported(why));
    }

    let [earlier, later, between] = [&first.body[..], &second.body, &block[at + 1..next]]
        .map(|part| Effects::of(rewriter.kernel, part));
    let is_independent =
        between.arrays_read.is_empty() && between.vars_read.is_disjoint(&earlier.vars_assigned);
    if !is_independent {
        let why = "a declaration before the next loop reads memory or a result of this one";
        return rewriter.decline(&block[at], "fuse", Illegal(why));
    }
    if !rewriter.is_eager() && !shares_data(rewriter.kernel, &earlier, &later) {
        let why = "it shares too little data with the next loop";
        return rewriter.decline(&block[at], "fuse", Unprofitable(why));
    }

    let mut fused = first.clone();
    fused.body.extend_from_slice(&second.body);
    let seam = first.body.len();
    edit::substitute(&mut fused.body[seam..], second.var, &rewriter.kernel.read(first.var));
    (!endless::may_hide_fault(rewriter.kernel, &fused.body)).then_some(())?;
    let order = Order::of(rewriter, &fused)?;
    // An iteration of the second loop now runs before the later iterations of the first.
    if order.edges.iter().any(|edge| edge.from >= seam && edge.to < seam) {
        let why = "an iteration of the next loop depends on a later iteration of this one";
        return rewriter.decline(&block[at], "fuse", Illegal(why));
    }
    // A recurrence in one would keep the other scalar, and a load across two stores stalls.
    let is_streaming = || {
        order.edges.iter().all(|edge| !edge.carried || matches!(edge.on, Object::Var(_)))
            && super::distribute::recurrences(rewriter.kernel, &fused).is_empty()
    };
    if !rewriter.is_eager() && !is_streaming() {
        let why = "the fused loop would carry a dependence, which is bad for its vectors";
        return rewriter.decline(&block[at], "fuse", Unprofitable(why));
    }

    order.assume_guards(rewriter);
    for (a, b) in access::conflicts(rewriter.kernel, &earlier, &later) {
        let assumption = match move_in_step(rewriter.kernel, &fused, a, b) {
            true => Assumption::DisjointOrIdentical(a, b),
            false => Assumption::Disjoint(a, b),
        };
        rewriter.context.assumptions.add(assumption);
    }
    let origin = block[at].span;
    rewriter.remark(origin, "fuse", "fused with the loop after it".to_owned());
    rewriter.remark(block[next].span, "fuse", "fused with the loop before it".to_owned());
    block[next] = build::for_stmt(fused, origin);
    block.remove(at);
    Some(())
}

/// Whether one pass over the data instead of two is likely to pay.
fn shares_data(kernel: &Kernel, earlier: &Effects, later: &Effects) -> bool {
    let [first, second] = [earlier, later].map(|each| &each.arrays_read | &each.arrays_written);
    let is_innermost = !earlier.has_loops && !later.has_loops;
    let is_local = |array: ArrayId| kernel.arrays[array].storage == Storage::Local;
    first.intersection(&later.arrays_read).any(|&array| is_innermost || is_local(array))
        && first.union(&second).count() <= MAX_ARRAYS
        && earlier.has_loops == later.has_loops
}

/// Whether each iteration touches only its own row of both arrays, so that they may be one.
fn move_in_step(kernel: &Kernel, for_loop: &For, a: ArrayId, b: ArrayId) -> bool {
    let (first, second) = (&kernel.arrays[a], &kernel.arrays[b]);
    let mut in_step = first.element == second.element
        && first.shape.len() == second.shape.len()
        && !first.shape.is_empty();
    walk::walk_places(&for_loop.body, &mut |place, _| {
        let is_own_row =
            place.indices().next().is_some_and(|row| row.as_var() == Some(for_loop.var));
        in_step &= is_own_row || (place.array != a && place.array != b);
    });
    in_step
}
