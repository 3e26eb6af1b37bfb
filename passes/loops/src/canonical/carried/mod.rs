//! Rewrites the loop-carried variables of which more is known once their first values are.
//!
//! | File | Its variables |
//! |---|---|
//! | `periodic` | Come back to the same values every few iterations |
//! | `changes` | Are asked whether this iteration has changed them |

mod changes;
mod periodic;

use std::collections::BTreeMap;

use stripmine_ir::Value;
use stripmine_ir::loops::{Block, Kernel, Stmt, StmtKind, VarId, walk};

use crate::Context;
use crate::rewriter::{Rewriter, rewrite};

/// A larger body is left as it is.
const MAX_BODY_NODES: usize = 1000;

/// The mutable variables that hold a constant.
type Constants = BTreeMap<VarId, Value>;

pub fn run(kernel: &mut Kernel, context: &mut Context) -> bool {
    rewrite(kernel, context, |rewriter, body| visit(rewriter, body, Constants::new()))
}

fn visit(rewriter: &mut Rewriter, block: &mut Block, mut known: Constants) {
    for mut stmt in std::mem::take(block) {
        let assigned = walk::assigned_vars(std::slice::from_ref(&stmt));
        let on_entry: Constants =
            assigned.iter().filter_map(|var| known.remove_entry(var)).collect();
        // A loop may start again with other values, and an `if` starts once.
        let inside = if stmt.is_loop() { Constants::new() } else { on_entry.clone() };
        rewriter.descend(&mut stmt, |rewriter, inner| visit(rewriter, inner, inside.clone()));
        if let StmtKind::Let(var, value) | StmtKind::Assign(var, value) = &stmt.kind {
            known.extend(value.as_const().map(|value| (*var, value)));
        }
        let replacement = rewrite_loop(rewriter, &stmt, &on_entry);
        rewriter.emit(block, stmt, replacement);
    }
}

fn rewrite_loop(rewriter: &mut Rewriter, stmt: &Stmt, on_entry: &Constants) -> Option<Block> {
    stmt.as_for().filter(|it| walk::size(&it.body) <= MAX_BODY_NODES)?;
    periodic::close(rewriter, stmt, on_entry).or_else(|| changes::restate(rewriter, stmt, on_entry))
}
