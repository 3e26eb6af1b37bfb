//! Quick questions about what a block reaches in memory, and how much work it is.

use rustc_hash::FxHashMap;
use stripmine_ir::loops::walk::{any_stmt, extents, is_jump, size, walk_places};
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, walk_stmts};
use stripmine_ir::{BinOp, UnOp};

use crate::{Effects, Facts, certain_loads};

/// Whether `facts` alone show every subscript of `place` to be in bounds, whatever its flags say, so
/// that it may be read where the source does not.
pub fn is_proven(kernel: &Kernel, facts: &Facts, place: &Place) -> bool {
    let mut subscripts = place.indices().zip(extents(kernel, place));
    kernel.is_sized(place.array)
        && subscripts.all(|(index, extent)| facts.proves_in_bounds(index, &extent))
}

/// Whether this may keep what follows it from running, in a way that what follows may rely on. A
/// local array checks its extents, which may then be what keeps a subscript in bounds.
pub fn may_stop(stmt: &Stmt) -> bool {
    use StmtKind::{Alloc, Require, While};
    is_jump(stmt) || matches!(stmt.kind, While(_) | Require(_) | Alloc { .. })
}

/// A rough count of the scalar instructions that an expression takes.
pub fn weight(expr: &Expr) -> usize {
    const DIVISION: usize = 12;
    let mut total = match &expr.kind {
        ExprKind::Const(_) | ExprKind::Var(_) => return 0,
        ExprKind::Load(_) => return 1,
        ExprKind::Binary(op, _, b) if op.divides_integers(expr.ty) && b.as_const().is_some() => 3,
        ExprKind::Binary(BinOp::Div | BinOp::Rem, ..) | ExprKind::Unary(UnOp::Sqrt, _) => DIVISION,
        _ => 1,
    };
    expr.for_each_operand(|operand| total += weight(operand));
    total
}

pub fn block_weight(block: &[Stmt]) -> usize {
    let mut total = 0;
    walk_stmts(block, &mut |stmt| match &stmt.kind {
        StmtKind::Store(_, value) => total += 1 + weight(value),
        _ => stmt.for_each_expr(|expr| total += weight(expr)),
    });
    total
}

/// Whether an array that `block` writes is also reached by other subscripts, or by loaded ones.
pub fn revisits_an_array(block: &[Stmt]) -> bool {
    let mut stores: FxHashMap<ArrayId, &Place> = FxHashMap::default();
    walk_stmts(block, &mut |stmt| {
        if let StmtKind::Store(place, _) = &stmt.kind {
            stores.entry(place.array).or_insert(place);
        }
    });
    let mut found = stores.values().any(|store| store.indices().any(Expr::reads_memory));
    walk_places(block, &mut |place, _| {
        found |= stores.get(&place.array).is_some_and(|&store| store != place);
    });
    found
}

/// A reference to `place` that is made whenever `block` is entered.
pub fn certain_access<'a>(block: &'a [Stmt], place: &Place) -> Option<&'a Place> {
    for stmt in block {
        let store = if let StmtKind::Store(own, _) = &stmt.kind { Some(own) } else { None };
        let found = store.into_iter().chain(certain_loads(stmt)).rfind(|&own| own == place);
        if found.is_some() || any_stmt(std::slice::from_ref(stmt), &may_stop) {
            return found;
        }
    }
    None
}

/// The pairs of different arrays through which one block might write what the other touches.
pub fn conflicts(kernel: &Kernel, a: &Effects, b: &Effects) -> Vec<(ArrayId, ArrayId)> {
    let mut pairs = Vec::new();
    for (writer, other) in [(a, b), (b, a)] {
        for &written in &writer.arrays_written {
            let touched = other.arrays_read.union(&other.arrays_written);
            pairs.extend(
                touched.map(|&each| (written, each)).filter(|&(x, y)| kernel.may_overlap(x, y)),
            );
        }
    }
    pairs
}

/// Whether `body` is short and straight, and stores a float quotient or root. Even behind a recurrence, a
/// few copies of it can be packed so that they share the divider.
pub fn stores_quotient(body: &[Stmt]) -> bool {
    const MOST_NODES: usize = 96;
    let mut is_slow = |expr: &Expr| {
        let divides =
            matches!(expr.kind, ExprKind::Binary(BinOp::Div, ..) | ExprKind::Unary(UnOp::Sqrt, _));
        divides && expr.ty.is_float()
    };
    let mut stores =
        |stmt: &Stmt| matches!(&stmt.kind, StmtKind::Store(_, value) if value.any(&mut is_slow));
    let is_straight = body.iter().all(|stmt| stmt.blocks().next().is_none());
    is_straight && size(body) <= MOST_NODES && body.iter().any(&mut stores)
}
