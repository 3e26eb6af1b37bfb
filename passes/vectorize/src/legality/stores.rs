//! Two rewrites of stores that are right in any loop, and that help lanes in particular.

use std::collections::BTreeSet;

use stripmine_analysis::Effects;
use stripmine_ir::loops::edit::rewrite;
use stripmine_ir::loops::walk::{arrays_read, walk_places};
use stripmine_ir::loops::{ArrayId, Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind};
use stripmine_ir::{Scalar, Value};

use super::syntax::{assign, declare, named, temporary};

/// Turns `if c { y[i] = a; } else { y[i] = b; }` into a selection and one store without a mask.
pub(super) fn merge_arms(kernel: &mut Kernel, body: &mut Block) {
    rewrite(body, &mut |mut stmt, block| {
        let mut stores = Vec::new();
        if let StmtKind::If { then, otherwise, .. } = &mut stmt.kind {
            while let Some((positions, ty)) = common_store(kernel, [then, otherwise]) {
                let var = temporary(kernel, "stored", ty);
                block.push(declare(var, Expr::constant(Value::zero(ty))));
                let [mut place, twin] =
                    [(&mut *then, positions[0]), (&mut *otherwise, positions[1])].map(
                        |(arm, at)| {
                            let StmtKind::Store(place, value) = arm[at].kind.clone() else {
                                unreachable!("a store was found here")
                            };
                            arm[at] = assign(var, value);
                            place
                        },
                    );
                keep_common_proofs(&mut place, &twin);
                stores.push(Stmt::new(StmtKind::Store(place, kernel.read(var)), stmt.span));
            }
        }
        block.push(stmt);
        block.extend(stores.into_iter().rev());
    });
}

/// Checks all that the equal place `twin` checks, also in the loads of a subscript such as `y[p[j]]`.
fn keep_common_proofs(place: &mut Place, twin: &Place) {
    let meet = |own: &mut Place, other: &Place| {
        let both = own.subscripts.iter_mut().zip(&other.subscripts);
        both.for_each(|(own, other)| own.keep_common_proof(other))
    };
    meet(place, twin);
    let mut parts = Vec::new();
    twin.indices().for_each(|index| index.walk(&mut |part| parts.push(&part.kind)));
    let mut parts = parts.into_iter();
    for index in place.indices_mut() {
        index.walk_mut(&mut |part| {
            if let (ExprKind::Load(own), Some(ExprKind::Load(other))) =
                (&mut part.kind, parts.next())
            {
                meet(own, other)
            }
        });
    }
}

/// The positions of two stores to one place that can both move to the end of their arms.
fn common_store(kernel: &Kernel, arms: [&Block; 2]) -> Option<([usize; 2], Scalar)> {
    let [ours, theirs] = arms.map(|arm| sinking_stores(kernel, arm));
    ours.into_iter().find_map(|(first, place, ty)| {
        let &(second, ..) = theirs.iter().find(|other| other.1 == place)?;
        Some(([first, second], ty))
    })
}

/// The stores that can move to the end of `arm`, from the last to the first, with their positions.
fn sinking_stores<'a>(kernel: &Kernel, arm: &'a [Stmt]) -> Vec<(usize, &'a Place, Scalar)> {
    let whole = Effects::of(kernel, arm);
    let is_written =
        |&read: &ArrayId| whole.arrays_written.iter().any(|&it| kernel.may_overlap(it, read));
    let is_fixed =
        |index: &Expr| whole.is_invariant(index) && !arrays_read(index).iter().any(is_written);
    let (mut stores, mut touched_later) = (Vec::new(), BTreeSet::new());
    for (at, stmt) in arm.iter().enumerate().rev().filter(|_| !whole.exits()) {
        if let StmtKind::Store(place, value) = &stmt.kind
            && !touched_later.iter().any(|&array| shares_memory(kernel, array, place.array))
            && place.indices().all(is_fixed)
        {
            stores.push((at, place, value.ty));
        }
        walk_places(&arm[at..=at], &mut |place, _| _ = touched_later.insert(place.array));
    }
    stores
}

fn shares_memory(kernel: &Kernel, a: ArrayId, b: ArrayId) -> bool {
    a == b || kernel.may_overlap(a, b)
}

/// Makes a load of what the same iteration has stored use the value instead, so that a look ahead,
/// which stores nothing, can compute it.
pub(super) fn forward(kernel: &mut Kernel, body: &mut Block, effects: &Effects) {
    let mut loaded = Vec::new();
    walk_places(body, &mut |place, store| loaded.extend((!store).then(|| place.clone())));
    let is_fixed = |index: &Expr| {
        let changes = |var| effects.vars_assigned.contains(&var);
        !index.reads_memory() && !index.any(&mut |part| part.as_var().is_some_and(changes))
    };
    loaded.retain(|place| place.indices().all(is_fixed));
    forward_within(kernel, body, &loaded, Vec::new());
}

fn forward_within(
    kernel: &mut Kernel,
    block: &mut Block,
    loaded: &[Place],
    mut stored: Vec<(Place, Expr)>,
) {
    for mut stmt in std::mem::take(block) {
        let written = Effects::of_stmt(kernel, &stmt).arrays_written;
        let survives = |kernel: &Kernel, place: &Place| {
            !written.iter().any(|&array| shares_memory(kernel, array, place.array))
        };
        if stmt.is_loop() {
            stored.retain(|(place, _)| survives(kernel, place));
        }
        stmt.for_each_expr_mut(|expr| {
            expr.walk_mut(&mut |part| {
                let ExprKind::Load(place) = &part.kind else { return };
                if let Some((_, value)) = stored.iter().find(|known| known.0 == **place) {
                    *part = value.clone();
                }
            })
        });
        stmt.blocks_mut().for_each(|inner| forward_within(kernel, inner, loaded, stored.clone()));
        stored.retain(|(place, _)| survives(kernel, place));
        if let StmtKind::Store(place, value) = &mut stmt.kind
            && loaded.contains(place)
        {
            *value = named(kernel, block, value.clone());
            stored.push((place.clone(), value.clone()));
        }
        block.push(stmt);
    }
}
