//! Whether an assignment to an array can read that array too.
//!
//! NumPy reads all of the right side before it writes. A nest does the same if no iteration reads
//! what an earlier one wrote, as in `a[:-1] = a[1:]` upwards and in `a[1:] = a[:-1]` downwards.

use stripmine_ir::loops::{Expr, For, Place, Stmt, StmtKind, VarId, build, walk, walk_stmts};
use stripmine_passes::analysis::Facts;

/// Gives the loops of `nest` directions in which each load sees the old contents of the array that
/// it stores to, if there are any.
pub(super) fn order(nest: &mut Stmt) -> Option<()> {
    let mut counters = Vec::new();
    let mut inner = std::slice::from_ref(nest);
    while let [Stmt { kind: StmtKind::For(each), .. }] = inner {
        (each.step.as_int() == Some(1)).then_some(())?;
        counters.push(each.var);
        inner = &each.body;
    }
    let mut declared = Vec::new();
    walk_stmts(inner, &mut |stmt| declared.extend(stmt.declared_var()));
    let references = walk::references(inner);
    let store = references.iter().find(|(_, stores)| *stores)?.0;

    // For each loop, whether it must go down.
    let mut directions: Vec<Option<bool>> = vec![None; counters.len()];
    for &(load, _) in references.iter().filter(|(it, stores)| !stores && it.array == store.array) {
        let is_plain = |index: &Expr| walk::reads_only(index, |var| !declared.contains(&var));
        load.indices().chain(store.indices()).all(is_plain).then_some(())?;
        let Some(distances) = distances(&counters, load, store)? else { continue };
        if let Some(level) = distances.iter().position(|&distance| distance != 0) {
            let goes_down = distances[level] < 0;
            (*directions[level].get_or_insert(goes_down) == goes_down).then_some(())?;
        }
    }
    let mut stmt = nest;
    for goes_down in directions {
        let StmtKind::For(each) = &mut stmt.kind else { unreachable!("it has a counter") };
        if goes_down == Some(true) {
            reverse(each);
        }
        stmt = &mut each.body[0];
    }
    Some(())
}

/// How many iterations of each loop later the element that `load` reads is stored to. The inner
/// `None` is for an element that is never stored to, and the outer one for a distance that varies.
fn distances(counters: &[VarId], load: &Place, store: &Place) -> Option<Option<Vec<i64>>> {
    let facts = Facts::default();
    let mut distances = vec![None; counters.len()];
    for (read, written) in load.indices().zip(store.indices()) {
        let gap = (facts.affine(read) - &facts.affine(written)).as_constant();
        let mut moving = counters.iter().enumerate().filter(|&(_, &var)| written.reads_var(var));
        match (moving.next(), moving.next(), gap) {
            (None, _, Some(0)) => {}
            (None, _, Some(_)) => return Some(None),
            // Two rows are apart, or else they are the same.
            (None, _, None) if !counters.iter().any(|&var| read.reads_var(var)) => {}
            (Some((level, _)), None, Some(0)) => distances[level] = Some(0),
            (Some((level, &var)), None, Some(gap)) => {
                let (step, _) = facts.affine(written).split(var)?;
                if gap.checked_rem(step)? != 0 {
                    return Some(None);
                }
                (*distances[level].get_or_insert(gap / step) == gap / step).then_some(())?;
            }
            _ => return None,
        }
    }
    distances.into_iter().collect::<Option<_>>().map(Some)
}

fn reverse(each: &mut For) {
    let last = build::plus(each.end.clone(), -1);
    each.end = build::plus(std::mem::replace(&mut each.start, last), -1);
    each.step = Expr::int(-1);
}
