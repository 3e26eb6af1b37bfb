//! Turns the jumps that `goto`, `continue`, `switch` and `return` became into `if` and `else`.
//!
//! ```text
//! 'skip: { if c { a; break 'skip; } b; }    becomes    if c { a; } else { b; }
//! ```

use std::mem::{swap, take};

use stripmine_ir::loops::{Block, Label, Stmt, StmtKind, walk_stmts, walk_stmts_mut};

use crate::c::build;

/// Each jump that is removed nests the code after it one deeper.
const DEEPEST_NESTING: usize = 32;

pub fn simplify(body: &mut Block) {
    simplify_block(body);
    body.pop_if(|last| matches!(&last.kind, StmtKind::Return(values) if values.is_empty()));
}

fn simplify_block(block: &mut Block) {
    for mut stmt in take(block) {
        stmt.blocks_mut().for_each(simplify_block);
        let first_new = block.len();
        match &mut stmt.kind {
            StmtKind::If { condition, then, otherwise }
                if let Some(known) = condition.as_const() =>
            {
                block.append(if known.is_true() { then } else { otherwise })
            }
            StmtKind::If { then, otherwise, .. } if then.is_empty() && otherwise.is_empty() => {}
            StmtKind::Block(label, body) => {
                remove_breaks(body, *label, 0);
                match jumps_to(body, *label) {
                    true => block.push(stmt),
                    false => block.append(body),
                }
            }
            _ => {
                put_the_work_first(&mut stmt);
                block.push(stmt);
            }
        }
        if !can_finish(&block[first_new..]) {
            break;
        }
    }
}

fn put_the_work_first(stmt: &mut Stmt) {
    if let StmtKind::If { condition, then, otherwise } = &mut stmt.kind
        && then.is_empty()
    {
        *condition = build::not(condition.clone());
        swap(then, otherwise);
    }
}

/// Removes what it can of the jumps to `label` from a block that ends where they lead.
fn remove_breaks(block: &mut Block, label: Label, depth: usize) {
    let forks = |stmt: &Stmt| match &stmt.kind {
        StmtKind::If { then, otherwise, .. } => {
            !(can_finish(then) && can_finish(otherwise))
                && jumps_to(std::slice::from_ref(stmt), label)
        }
        _ => false,
    };
    if let Some(at) = block.iter().position(forks).filter(|_| depth < DEEPEST_NESTING) {
        let rest = block.split_off(at + 1);
        block[at]
            .blocks_mut()
            .filter(|arm| can_finish(arm))
            .take(1)
            .for_each(|arm| arm.extend(rest.iter().cloned()));
    }

    let Some(last) = block.last_mut() else { return };
    match (last.label(), &last.kind) {
        (_, StmtKind::Break(target)) if *target == label => {
            block.pop();
            remove_breaks(block, label, depth);
        }
        (_, StmtKind::If { .. }) => {
            last.blocks_mut().for_each(|arm| remove_breaks(arm, label, depth + 1));
            put_the_work_first(last);
        }
        (Some(inner), _) => walk_stmts_mut(std::slice::from_mut(last), &mut |stmt| {
            if matches!(stmt.kind, StmtKind::Break(target) if target == label) {
                stmt.kind = StmtKind::Break(inner);
            }
        }),
        _ => {}
    }
}

fn jumps_to(block: &[Stmt], label: Label) -> bool {
    let mut found = false;
    walk_stmts(block, &mut |stmt| found |= matches!(stmt.kind, StmtKind::Break(to) if to == label));
    found
}

/// Nothing follows a statement that cannot finish in a simplified block, so only the last counts.
fn can_finish(block: &[Stmt]) -> bool {
    block.last().is_none_or(|last| match &last.kind {
        StmtKind::Return(_) | StmtKind::Break(_) | StmtKind::Continue(_) => false,
        StmtKind::If { then, otherwise, .. } => can_finish(then) || can_finish(otherwise),
        StmtKind::While(repeat) if repeat.condition.as_const() == Some(true.into()) => {
            jumps_to(&repeat.body, repeat.label)
        }
        StmtKind::Block(label, body) => can_finish(body) || jumps_to(body, *label),
        _ => true,
    })
}
