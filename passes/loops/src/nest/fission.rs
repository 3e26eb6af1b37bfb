//! Distributes a band over the parts of its body, so that each can become a deeper band.
//!
//! ```text
//! for i in 0..m {                         for i in 0..m { for j in 0..n { c[i, j] *= beta; } }
//!     for j in 0..n { c[i, j] *= beta; }  for i in 0..m { for p in 0..k { for j in 0..n { … } } }
//!     for p in 0..k { for j in 0..n { … } }
//! }
//! ```

use stripmine_analysis::Effects;
use stripmine_ir::loops::{Block, Stmt, StmtKind, walk};

use super::band::{Axis, Band};
use super::schedule::{Proposal, Schedule, Scop};
use crate::rewriter::{Rewriter, Rule};

/// A body with more loops than this is not taken apart.
const MAX_LOOPS: usize = 6;

/// Applies `rule` to the nest, or else to the parts into which it can be distributed.
pub fn whole_or_in_parts(
    rewriter: &mut Rewriter,
    stmt: &Stmt,
    pass: &'static str,
    rule: Rule,
) -> Option<Block> {
    if let Some(replacement) = rule(rewriter, stmt) {
        return Some(replacement);
    }
    let band = Band::of(rewriter.kernel, &rewriter.facts, stmt)?;
    let body = &band.body;
    (1..=MAX_LOOPS).contains(&body.iter().filter(|it| it.is_loop()).count()).then_some(())?;
    let mut cuts: Vec<usize> = (1..body.len()).collect();
    cuts.retain(|&cut| {
        (body[cut - 1].is_loop() || body[cut].is_loop()) && !shares(rewriter, body, cut)
    });
    let scop = cuts.first().and_then(|_| Scop::of_band(rewriter, stmt, &band, &cuts))?;
    let is_tied = |_: &usize, &next: &usize| {
        scop.edges.iter().any(|edge| edge.ends[1] < next && next <= edge.ends[0])
    };
    let all = scop.model.all();
    let parts: Vec<_> = all.chunk_by(is_tied).map(|it| (it.to_vec(), Schedule::Written)).collect();
    let schedule = (parts.len() > 1).then_some(Schedule::Sequence(parts))?;
    let finish = |rewriter: &mut Rewriter, _: &[usize], _: &[Axis], part: &mut Block| {
        whole_or_in_parts(rewriter, &part[0], pass, rule).map(|it| *part = it).is_some()
    };
    let proposal = Proposal { finish: Some(&finish), ..Proposal::new(pass, &schedule) };
    let block = scop.commit(rewriter, proposal).ok()?;
    rewriter.remark(stmt.span, pass, "its body was distributed over separate nests".to_owned());
    Some(block)
}

/// Whether something that is declared before `cut` is needed after it.
pub fn shares(rewriter: &Rewriter, body: &[Stmt], cut: usize) -> bool {
    let after = Effects::of(rewriter.kernel, &body[cut..]);
    let is_used = |var| after.vars_read.contains(&var) || after.vars_assigned.contains(&var);
    walk::any_stmt(&body[..cut], &|stmt| matches!(stmt.kind, StmtKind::Alloc { .. }))
        || body[..cut].iter().filter_map(Stmt::declared_var).any(is_used)
}
