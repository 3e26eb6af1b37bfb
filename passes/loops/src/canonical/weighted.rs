//! Turns a sum of running sums, as in Fletcher's checksum, into two plain sums.
//!
//! ```text
//! for i in 0..n {              b += n * a;
//!     a += x[i];               for i in 0..n {
//!     b += a;                      a += x[i];
//! }                                b += (n - i) * x[i];
//!                              }
//! ```
//!
//! Each term is in as many of the running sums as iterations remain. That holds when they wrap, too.

use stripmine_analysis::range::Counted;
use stripmine_ir::BinOp;
use stripmine_ir::loops::{Block, Expr, Kernel, Stmt, StmtKind, VarId, build, walk};

use crate::Context;
use crate::rewriter::{Rewriter, rewrite_loops};

/// A statement `var += term`, and its position in the body.
#[derive(Clone, Copy)]
struct Addition<'a> {
    position: usize,
    var: VarId,
    term: &'a Expr,
}

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite_loops(kernel, context, weigh_terms)
}

fn weigh_terms(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|it| rewriter.is_eager() || rewriter.may_vectorize(it))?;
    let (running, total) = find_sums(&original.body)?;
    let range =
        Counted::of(&rewriter.facts, original).filter(|it| it.step == 1 && !it.can_fail())?;

    let (trips, origin, ty) = (range.trips(&rewriter.facts), stmt.span, running.term.ty);
    let (kernel, mut block) = (&mut *rewriter.kernel, Vec::new());
    let add = |kernel: &Kernel, var: VarId, term: Expr| {
        build::assign(var, Expr::binary(BinOp::Add, kernel.read(var), term), origin)
    };
    // A total that is updated first sees each term one iteration later.
    let end = build::plus(range.end, -i64::from(total.position < running.position));
    let end = build::declare(kernel, &mut block, "end", false, end);
    let from_before = Expr::binary(BinOp::Mul, trips.cast(ty), kernel.read(running.var));

    let mut body = original.body[..running.position].to_vec();
    let term = build::declare(kernel, &mut body, "term", false, running.term.clone());
    let weight = Expr::binary(BinOp::Sub, kernel.read(end), kernel.read(original.var)).cast(ty);
    body.push(add(kernel, running.var, kernel.read(term)));
    let weighted = add(kernel, total.var, Expr::binary(BinOp::Mul, weight, kernel.read(term)));
    body.extend_from_slice(&original.body[running.position + 1..]);
    body.retain(|it| !walk::assigns(it, total.var));
    body.push(weighted);

    block.push(add(kernel, total.var, from_before));
    block.push(build::for_stmt(build::with_body(original, body), origin));
    let [running, total] = [running, total].map(|it| kernel.vars[it.var].name.clone());
    let text = format!("`{total}` adds each term of `{running}` once, times the iterations left");
    rewriter.remark(origin, "induction", text);
    Some(block)
}

/// A running sum and the total of its values, which nothing else in the loop reads or assigns.
fn find_sums(body: &[Stmt]) -> Option<(Addition<'_>, Addition<'_>)> {
    let additions = body.iter().enumerate().filter_map(|(position, stmt)| {
        let StmtKind::Assign(var, value) = &stmt.kind else { return None };
        let (BinOp::Add, term) = walk::as_increment(*var, value)? else { return None };
        // Multiplying longer lanes takes more than the scan does.
        (value.ty.is_integer() && value.ty.bits() <= 32).then_some(Addition {
            position,
            var: *var,
            term,
        })
    });
    let is_private = |it: &Addition, reads: usize| walk::uses_of(body, it.var) == (reads, 1);
    let mut pairs = additions.clone().filter_map(|total| {
        let var = total.term.as_var().filter(|&var| var != total.var)?;
        Some((additions.clone().find(|running| running.var == var)?, total))
    });
    let leaves = |stmt: &Stmt| stmt.is_loop() || walk::is_jump(stmt);
    let found = pairs.find(|(running, total)| is_private(running, 2) && is_private(total, 1));
    found.filter(|_| !walk::any_stmt(body, &leaves))
}
