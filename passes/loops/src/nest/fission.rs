//! Distributes a band over the parts of its body, so that each can become a deeper band.
//!
//! ```text
//! for i in 0..m {                         for i in 0..m { for j in 0..n { c[i, j] *= beta; } }
//!     for j in 0..n { c[i, j] *= beta; }  for i in 0..m { for p in 0..k { for j in 0..n { … } } }
//!     for p in 0..k { for j in 0..n { … } }
//! }
//! ```

use stripmine_analysis::{Effects, endless};
use stripmine_ir::loops::{Block, Stmt, StmtKind, walk};

use super::band::Band;
use super::legality;
use super::legality::Order;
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
    let (parts, order) = parts(rewriter, &band)?;
    let (mut block, mut helped) = (Vec::new(), false);
    for part in parts {
        let replacement = whole_or_in_parts(rewriter, &part, pass, rule);
        helped |= replacement.is_some();
        block.extend(replacement.unwrap_or_else(|| vec![part]));
    }
    helped.then(|| {
        order.rely_on(rewriter, stmt);
        rewriter.remark(stmt.span, pass, "its body was distributed over separate nests".to_owned());
        block
    })
}

/// Two or more nests that do in turn what `band` does, and the dependences that say so.
fn parts(rewriter: &mut Rewriter, band: &Band) -> Option<(Vec<Stmt>, Order)> {
    let body = &band.body;
    (1..=MAX_LOOPS).contains(&body.iter().filter(|it| it.is_loop()).count()).then_some(())?;
    let mut cuts: Vec<usize> = (1..body.len()).collect();
    cuts.retain(|&cut| {
        (body[cut - 1].is_loop() || body[cut].is_loop()) && !shares(rewriter, body, cut)
    });
    (!cuts.is_empty() && !endless::may_hide_fault(rewriter.kernel, body)).then_some(())?;

    let whole = band.to_stmt(rewriter.kernel);
    let graph = legality::graph(rewriter, &whole)?;
    let innermost = graph.region.loops.values().nth(band.axes.len() - 1)?.header;
    for dependence in graph.dependences() {
        let ends = graph.statements_of(dependence);
        let [from, to] = ends.map(|end| graph.region.position_in(Some(innermost), end));
        let (from, to) = from.zip(to)?;
        cuts.retain(|&cut| !(to < cut && cut <= from));
    }
    cuts.first()?;
    let order = Order::from_graph(&graph, |_| false);
    let limits: Vec<usize> = [0].into_iter().chain(cuts).chain([body.len()]).collect();
    let part = |limits: &[usize]| {
        let body = body[limits[0]..limits[1]].to_vec();
        Band { axes: band.axes.clone(), body }.to_stmt(rewriter.kernel)
    };
    Some((limits.windows(2).map(part).collect(), order))
}

/// Whether something that is declared before `cut` is needed after it.
pub fn shares(rewriter: &Rewriter, body: &[Stmt], cut: usize) -> bool {
    let after = Effects::of(rewriter.kernel, &body[cut..]);
    let is_used = |var| after.vars_read.contains(&var) || after.vars_assigned.contains(&var);
    walk::any_stmt(&body[..cut], &|stmt| matches!(stmt.kind, StmtKind::Alloc { .. }))
        || body[..cut].iter().filter_map(Stmt::declared_var).any(is_used)
}
