//! Brings the increments of a `while` loop out of the arms of its `if`s, where they hide its count.
//!
//! `if c { i += 1; } else { break; }` becomes `if !c { break; } i += 1;`, and
//! `if c { i += 1; } else { a; i += 1; }` becomes `if c {} else { a; } i += 1;`.

use stripmine_ir::loops::{Block, Expr, Label, Stmt, StmtKind, VarId, While};
use stripmine_ir::{Scalar, Value};

use super::counting::constant_increment;
use super::limits::is_flag;
use crate::transform::edit;

const MAX_BODY_NODES: usize = 500;

/// The same loop, if anything could be moved.
pub fn straightened(while_loop: &While) -> Option<While> {
    let has_two_arms = |stmt: &Stmt| stmt.blocks().filter(|arm| !arm.is_empty()).count() == 2;
    let body = &while_loop.body;
    (body.iter().any(has_two_arms) && edit::size(body) <= MAX_BODY_NODES).then_some(())?;
    let mut straight = while_loop.clone();
    let conditions = edit::conjuncts(&while_loop.condition);
    let safe = conditions.iter().take_while(|it| !it.can_fail()).copied().collect::<Vec<_>>();
    leave_on_flags(&mut straight.body, &safe, while_loop.label);
    straighten(&mut straight.body).then_some(straight)
}

/// Adds a `break` to each last arm that sets a flag which one of the loop's `conditions` stops for.
fn leave_on_flags(block: &mut Block, conditions: &[&Expr], own: Label) {
    let Some(Stmt { kind: StmtKind::If { then, otherwise, .. }, span }) = block.last_mut() else {
        return;
    };
    for arm in [then, otherwise] {
        let stops = |at: usize| {
            let StmtKind::Assign(var, value) = &arm[at].kind else { return false };
            let value = value.as_const().filter(|value| value.ty() == Scalar::Bool);
            let ends =
                |value: Value| conditions.iter().any(|it| is_flag(it, *var, !value.is_true()));
            value.is_some_and(ends) && !edit::assigned_vars(&arm[at + 1..]).contains(var)
        };
        match (0..arm.len()).any(stops) {
            true => arm.push(Stmt::new(StmtKind::Break(own), *span)),
            false => leave_on_flags(arm, conditions, own),
        }
    }
}

fn straighten(block: &mut Block) -> bool {
    let mut changed = false;
    for mut stmt in std::mem::take(block) {
        let mut after = Vec::new();
        if let StmtKind::If { condition, then, otherwise } = &mut stmt.kind {
            changed |= straighten(then) | straighten(otherwise);
            let leaves = |arm: &Block| arm.last().is_some_and(edit::is_jump);
            if leaves(otherwise) && !leaves(then) {
                std::mem::swap(then, otherwise);
                *condition = edit::not(condition.clone());
            }
            after = match leaves(then) {
                true => std::mem::take(otherwise),
                false => take_common_increments(then, otherwise),
            };
        }
        changed |= !after.is_empty();
        block.push(stmt);
        block.extend(after);
    }
    changed
}

fn take_common_increments(then: &mut Block, otherwise: &mut Block) -> Block {
    let counters = edit::assigned_vars(then);
    let take = |counter| {
        let (here, step) = final_increment(then, counter)?;
        let (there, _) = final_increment(otherwise, counter).filter(|other| other.1 == step)?;
        otherwise.remove(there);
        Some(then.remove(here))
    };
    counters.into_iter().filter_map(take).collect()
}

/// The position and the amount of a `counter += constant` that could as well end `arm`.
fn final_increment(arm: &[Stmt], counter: VarId) -> Option<(usize, i64)> {
    let is_barrier = |stmt: &Stmt| {
        edit::assigns(stmt, counter)
            || edit::may_stop(stmt)
            || edit::any_own_expr(stmt, |part| part.as_var() == Some(counter))
    };
    let at = (0..arm.len()).rfind(|&at| edit::any_stmt(&arm[at..=at], &is_barrier))?;
    match &arm[at].kind {
        StmtKind::Assign(var, value) if *var == counter => {
            Some((at, constant_increment(counter, value)?))
        }
        _ => None,
    }
}
