//! Replaces a store that the same iteration may overwrite by a variable.

use stripmine_analysis::{Effects, access, endless};
use stripmine_ir::loops::{Block, Place, Stmt, StmtKind, build, edit, walk};

use crate::classic::components::MAX_STATEMENTS;
use crate::rewriter::Rewriter;

pub fn promote(rewriter: &mut Rewriter, stmt: &Stmt) -> Option<Block> {
    let original = stmt.as_for().filter(|each| (2..=MAX_STATEMENTS).contains(&each.body.len()))?;
    let overwritten = |rewriter: &mut Rewriter, body: &[Stmt]| {
        rewriter.within(original, |rewriter| {
            (0..body.len()).find_map(|at| Some((at, overwriter(rewriter, body, at)?)))
        })
    };
    let mut found = Some(overwritten(rewriter, &original.body)?);
    let mut for_loop = original.clone();
    while let Some((at, later)) = found {
        let body = &mut for_loop.body;
        let StmtKind::Store(place, value) = body[at].kind.clone() else {
            unreachable!("it stores")
        };
        let mut between = Effects::of(rewriter.kernel, &body[at + 1..=later]);
        between.arrays_read.append(&mut between.arrays_written);
        between.arrays_read.iter().for_each(|&other| rewriter.assume_disjoint(place.array, other));

        let name = rewriter.quote(&place);
        rewriter.remark(
            stmt.span,
            "promote",
            format!("`{name}` is stored only with its last value"),
        );
        let var = rewriter.kernel.new_var(&name, value.ty, true, place.span);
        body[at].kind = StmtKind::Let(var, value);
        edit::keep_in_variable(rewriter.kernel, &mut body[at + 1..=later], &place, var);
        let last = Stmt::new(StmtKind::Store(place, rewriter.kernel.read(var)), body[later].span);
        body.insert(later + 1, last);
        found = overwritten(rewriter, body);
    }
    Some(vec![build::for_stmt(for_loop, stmt.span)])
}

/// The position of the statement that may replace the store at `at` before anything else can see it.
fn overwriter(rewriter: &Rewriter, body: &[Stmt], at: usize) -> Option<usize> {
    let facts = &rewriter.facts;
    let StmtKind::Store(place, _) = &body[at].kind else { return None };
    let repeats = |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Store(own, _) if own == place);
    let later = at + 1 + body[at + 1..].chunks(1).position(|it| walk::any_stmt(it, &repeats))?;
    // A store in an inner loop is for `cell` to promote.
    (!walk::has_loops(&body[later..=later])).then_some(())?;
    let (between, mut is_hidden) =
        (&body[at + 1..=later], place.indices().all(|index| facts.is_stable(index)));
    let is_elsewhere = |other: &Place| {
        let differ =
            |(a, b)| (facts.affine(a) - &facts.affine(b)).as_constant().is_some_and(|gap| gap != 0);
        walk::are_apart(place, other) || place.indices().zip(other.indices()).any(differ)
    };
    walk::walk_places(&body[at + 1..=later], &mut |other, _| {
        is_hidden &= other == place || is_elsewhere(other)
    });
    // The later store must be reached, as it is now the one that fails.
    (is_hidden
        && !walk::any_stmt(between, &access::may_stop)
        && !endless::may_never_end(rewriter.kernel, between))
    .then_some(later)
}
