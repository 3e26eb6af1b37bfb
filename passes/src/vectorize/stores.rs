//! Two rewrites of stores that are right in any loop, and that help lanes in particular.

use stripmine_ir::loops::{ArrayId, Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind};
use stripmine_ir::{Scalar, Value};

use super::syntax::{assign, declare, named, rewrite, temporary, walk_places};
use crate::analysis::Effects;

/// Turns `if c { y[i] = a; } else { y[i] = b; }` into a selection and one store without a mask.
pub(super) fn merge_arms(kernel: &mut Kernel, body: &mut Block) {
    rewrite(body, &mut |mut stmt, block| {
        let mut stores = Vec::new();
        if let StmtKind::If { then, otherwise, .. } = &mut stmt.kind {
            while let Some((positions, ty)) = common_store(kernel, [then, otherwise]) {
                let var = temporary(kernel, "stored", ty);
                block.push(declare(var, Expr::constant(Value::zero(ty))));
                let [first, second] = [(&mut *then, positions[0]), (&mut *otherwise, positions[1])]
                    .map(|(arm, at)| {
                        let StmtKind::Store(place, value) = arm[at].kind.clone() else {
                            unreachable!("a store was found here")
                        };
                        arm[at] = assign(var, value);
                        place
                    });
                let mut place = first;
                for (own, other) in place.subscripts.iter_mut().zip(&second.subscripts) {
                    own.in_bounds &= other.in_bounds;
                }
                stores.push(Stmt::new(StmtKind::Store(place, kernel.read(var)), stmt.span));
            }
        }
        block.push(stmt);
        block.extend(stores.into_iter().rev());
    });
}

/// The positions of two stores to one place that can both move to the end of their arms.
fn common_store(kernel: &Kernel, arms: [&Block; 2]) -> Option<([usize; 2], Scalar)> {
    let can_sink = |arm: &Block, at: usize, place: &Place| {
        let (whole, rest) = (Effects::of(kernel, arm), Effects::of(kernel, &arm[at + 1..]));
        let mut touched = rest.arrays_read.union(&rest.arrays_written);
        let mut may_change = |part: &Expr| match &part.kind {
            ExprKind::Load(read) => {
                whole.arrays_written.iter().any(|&array| kernel.may_overlap(array, read.array))
            }
            _ => false,
        };
        !whole.exits()
            && place.indices().all(|index| whole.is_invariant(index) && !index.any(&mut may_change))
            && !touched.any(|&array| shares_memory(kernel, array, place.array))
    };
    let stores = |arm| Iterator::enumerate(<[Stmt]>::iter(arm)).filter_map(as_store);
    stores(arms[0]).rev().find_map(|(first, place, value)| {
        let (second, ..) = stores(arms[1]).rfind(|other| other.1 == place)?;
        let both_sink = can_sink(arms[0], first, place) && can_sink(arms[1], second, place);
        both_sink.then_some(([first, second], value.ty))
    })
}

fn as_store((at, stmt): (usize, &Stmt)) -> Option<(usize, &Place, &Expr)> {
    if let StmtKind::Store(place, value) = &stmt.kind { Some((at, place, value)) } else { None }
}

fn shares_memory(kernel: &Kernel, a: ArrayId, b: ArrayId) -> bool {
    a == b || kernel.may_overlap(a, b)
}

/// Makes a load of what the same iteration has stored use the value instead, so that a look ahead,
/// which stores nothing, can compute it.
pub(super) fn forward(kernel: &mut Kernel, body: &mut Block, effects: &Effects) {
    let mut loaded = Vec::new();
    walk_places(body, &mut |place, _, store| loaded.extend((!store).then(|| place.clone())));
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
