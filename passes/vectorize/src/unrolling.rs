//! How many iterations a loop without lanes runs in one step.

use stripmine_ir::loops::walk::{any_stmt, has_loops, size};
use stripmine_ir::loops::{ExprKind, For, Stmt, StmtKind, walk_exprs};
use stripmine_ir::{BinOp, UnOp};

use crate::cost_model::constant_trips;
use crate::plan::{Plans, copies_of, scalar_copies};

/// The most rows, and the most operations, of a small block that is written out.
const MOST_ROWS: u64 = 16;
const BLOCK_SIZE: usize = 640;
/// The copies of a recurrence whose results can share a trip through the divider, and the most
/// operations that each may have.
const SHARING_COPIES: u32 = 4;
const SHARING_SIZE: usize = 96;

pub(super) fn copies(plans: &Plans, source: &For) -> u32 {
    let Some(size) = straight_size(plans, &source.body) else { return 1 };
    match constant_trips(source) {
        Some(rows @ ..=MOST_ROWS)
            if has_loops(&source.body) && rows as usize * size <= BLOCK_SIZE =>
        {
            rows as u32
        }
        _ if has_loops(&source.body) => copies_of(size),
        _ if plans.packs && size <= SHARING_SIZE && divides(&source.body) => SHARING_COPIES,
        _ => scalar_copies(&source.body),
    }
}

/// The operations of `block`, if its plans leave no loop in it.
fn straight_size(plans: &Plans, block: &[Stmt]) -> Option<usize> {
    let of_stmt = |stmt: &Stmt| match &stmt.kind {
        StmtKind::For(inner) => {
            let trips = constant_trips(inner)?;
            match (plans.vector.get(&inner.label), plans.unrolled.get(&inner.label)) {
                (Some(plan), _) => {
                    let is_one_step = trips == u64::from(plan.lanes * plan.unroll);
                    let is_plain = plan.body.exit.is_none() && !has_loops(&inner.body);
                    (is_one_step && is_plain).then(|| size(&inner.body) * plan.unroll as usize)
                }
                (_, Some(&copies)) if trips == u64::from(copies) => {
                    Some(straight_size(plans, &inner.body)? * copies as usize)
                }
                _ => None,
            }
        }
        _ => {
            let is_heavy = |it: &Stmt| it.is_loop() || matches!(it.kind, StmtKind::Alloc { .. });
            let own = std::slice::from_ref(stmt);
            (!any_stmt(own, &is_heavy)).then(|| size(own))
        }
    };
    block.iter().map(of_stmt).sum()
}

/// Whether `body` runs straight through, and stores a float quotient or root.
pub(super) fn divides(body: &[Stmt]) -> bool {
    let mut found = false;
    for stmt in body.chunks(1).filter(|it| matches!(it[0].kind, StmtKind::Store(..))) {
        walk_exprs(stmt, &mut |expr| {
            found |= expr.ty.is_float()
                && matches!(
                    expr.kind,
                    ExprKind::Binary(BinOp::Div, ..) | ExprKind::Unary(UnOp::Sqrt, _)
                )
        });
    }
    found && body.iter().all(|stmt| stmt.blocks().next().is_none())
}
