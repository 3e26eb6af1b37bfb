//! Turns the jumps that only skip the rest of a block into `else`.
//!
//! `if c { a; continue; } b` becomes `if c { a } else { b }`. The early `return`s of an inlined
//! function are `break`s of the same shape.

use stripmine_ir::loops::{Block, Label, Stmt, StmtKind, walk_stmts_mut};

/// Each jump that goes nests the rest one deeper, so a long run of them stays.
const MAX_NESTING: usize = 8;

pub fn remove_continues(body: &mut Block, label: Label) -> bool {
    remove(body, &|stmt| matches!(stmt.kind, StmtKind::Continue(own) if own == label), MAX_NESTING)
}

pub fn remove_breaks(body: &mut Block, label: Label) -> bool {
    let is_break = |stmt: &Stmt| matches!(stmt.kind, StmtKind::Break(own) if own == label);
    let mut changed = remove(body, &is_break, MAX_NESTING);
    // A loop that ends the block has the same end.
    if let Some(last) = body.last_mut()
        && let Some(inner) = last.label()
    {
        walk_stmts_mut(std::slice::from_mut(last), &mut |stmt| {
            if is_break(stmt) {
                (stmt.kind, changed) = (StmtKind::Break(inner), true);
            }
        });
    }
    changed
}

/// Control goes to the same place from the end of `block` as from a statement that `skips`.
fn remove(block: &mut Block, skips: &impl Fn(&Stmt) -> bool, nesting: usize) -> bool {
    let ends_in_jump = |block: &Block| block.last().is_some_and(skips);
    let is_candidate =
        |stmt: &Stmt| matches!(stmt.kind, StmtKind::If { .. }) && stmt.blocks().any(ends_in_jump);
    let candidates = block.iter().filter(|stmt| is_candidate(stmt)).count();
    if candidates > nesting {
        return false;
    }
    let rest = block.iter().position(is_candidate).map(|at| block.split_off(at + 1));
    match block.last_mut() {
        Some(last) if skips(last) => block.pop().is_some(),
        Some(Stmt { kind: StmtKind::If { then, otherwise, .. }, .. }) if nesting > 0 => {
            let moved = rest.as_ref().is_some_and(|rest| !rest.is_empty());
            match (ends_in_jump(then), ends_in_jump(otherwise)) {
                (true, true) => {}
                (true, false) => otherwise.extend(rest.into_iter().flatten()),
                (false, _) => then.extend(rest.into_iter().flatten()),
            }
            moved | remove(then, skips, nesting - 1) | remove(otherwise, skips, nesting - 1)
        }
        _ => false,
    }
}
