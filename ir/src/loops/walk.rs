//! Traversals of the tree, all in source order, and the small questions that they answer.

use std::collections::BTreeSet;

use super::build::not;
use super::{ArrayId, Block, Expr, ExprKind, Kernel, Place, Stmt, StmtKind, VarId, fold};
use crate::{BinOp, Scalar, UnOp};

/// Defines the direct children of each node once, for shared and for mutable access.
macro_rules! children {
    ($operands:ident, $exprs:ident, $blocks:ident, $indices:ident, $iter:ident $(, $mut:tt)?) => {
        impl Expr {
            /// Visits the direct operands, subscripts included.
            pub fn $operands<'a>(&'a $($mut)? self, mut visit: impl FnMut(&'a $($mut)? Expr)) {
                match &$($mut)? self.kind {
                    ExprKind::Const(_) | ExprKind::Var(_) => {}
                    ExprKind::Load(place) => place.$indices().for_each(visit),
                    ExprKind::Unary(_, a)
                    | ExprKind::Cast(a)
                    | ExprKind::Bitcast(a)
                    | ExprKind::Exact(a) => visit(a),
                    ExprKind::Binary(_, a, b) | ExprKind::Compare(_, a, b) => {
                        visit(a);
                        visit(b);
                    }
                    ExprKind::Fma(parts) | ExprKind::Select(parts) => parts.$iter().for_each(visit),
                    ExprKind::Relation(_, places) => {
                        places.$iter().flat_map(Place::$indices).for_each(visit)
                    }
                }
            }
        }

        impl Stmt {
            /// Visits the expressions of this statement itself, not those of its blocks.
            pub fn $exprs<'a>(&'a $($mut)? self, mut visit: impl FnMut(&'a $($mut)? Expr)) {
                match &$($mut)? self.kind {
                    StmtKind::Let(_, value) | StmtKind::Assign(_, value) => visit(value),
                    StmtKind::Store(place, value) => {
                        place.$indices().for_each(&mut visit);
                        visit(value);
                    }
                    StmtKind::If { condition, .. } => visit(condition),
                    StmtKind::For(for_loop) => {
                        visit(&$($mut)? for_loop.start);
                        visit(&$($mut)? for_loop.end);
                        visit(&$($mut)? for_loop.step);
                    }
                    StmtKind::While(while_loop) => visit(&$($mut)? while_loop.condition),
                    StmtKind::Return(values) => values.$iter().for_each(visit),
                    StmtKind::Call(_, operands) => operands.$iter().for_each(visit),
                    StmtKind::Require(requirement) => {
                        visit(&$($mut)? requirement.condition);
                        requirement.values.$iter().for_each(visit);
                    }
                    StmtKind::Alloc { .. }
                    | StmtKind::Block(..)
                    | StmtKind::Break(_)
                    | StmtKind::Continue(_) => {}
                }
            }

            /// The blocks directly inside this statement.
            pub fn $blocks(&$($mut)? self) -> impl Iterator<Item = &$($mut)? Block> {
                let blocks = match &$($mut)? self.kind {
                    StmtKind::If { then, otherwise, .. } => [Some(then), Some(otherwise)],
                    StmtKind::For(for_loop) => [Some(&$($mut)? for_loop.body), None],
                    StmtKind::While(while_loop) => [Some(&$($mut)? while_loop.body), None],
                    StmtKind::Block(_, body) => [Some(body), None],
                    _ => [None, None],
                };
                blocks.into_iter().flatten()
            }
        }
    };
}

children!(for_each_operand, for_each_expr, blocks, indices, iter);
children!(for_each_operand_mut, for_each_expr_mut, blocks_mut, indices_mut, iter_mut, mut);

impl Expr {
    /// Visits every subexpression, operands before the operation that uses them.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Expr)) {
        self.for_each_operand(|operand| operand.walk(visit));
        visit(self);
    }

    /// Like [`Expr::walk`]. What `visit` puts in place is not visited again.
    pub fn walk_mut(&mut self, visit: &mut impl FnMut(&mut Expr)) {
        self.for_each_operand_mut(|operand| operand.walk_mut(visit));
        visit(self);
    }

    /// Whether `test` holds for any subexpression.
    pub fn any(&self, test: &mut impl FnMut(&Expr) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_operand(|operand| found = found || operand.any(test));
        found
    }

    /// Whether `part` is this very node or one below it, rather than just equal to one.
    pub fn contains(&self, part: &Expr) -> bool {
        self.any(&mut |own| std::ptr::eq(own, part))
    }

    pub fn reads_var(&self, var: VarId) -> bool {
        self.any(&mut |expr| expr.as_var() == Some(var))
    }

    pub fn reads_memory(&self) -> bool {
        self.any(&mut |expr| matches!(expr.kind, ExprKind::Load(_)))
    }
}

/// Visits every statement at any depth, each before those inside it.
pub fn walk_stmts<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks().for_each(|inner| walk_stmts(inner, visit));
    }
}

pub fn walk_stmts_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Stmt)) {
    for stmt in block {
        visit(stmt);
        stmt.blocks_mut().for_each(|inner| walk_stmts_mut(inner, visit));
    }
}

/// Visits every subexpression of every statement. The extents of local arrays are not among them.
pub fn walk_exprs<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Expr)) {
    walk_stmts(block, &mut |stmt| stmt.for_each_expr(|expr| expr.walk(visit)));
}

pub fn walk_exprs_mut(block: &mut [Stmt], visit: &mut impl FnMut(&mut Expr)) {
    walk_stmts_mut(block, &mut |stmt| stmt.for_each_expr_mut(|expr| expr.walk_mut(visit)));
}

/// The number of nodes, which is how growth is measured.
pub fn size(block: &[Stmt]) -> usize {
    let mut nodes = 0;
    walk_stmts(block, &mut |_| nodes += 1);
    walk_exprs(block, &mut |_| nodes += 1);
    nodes
}

pub fn expr_size(expr: &Expr) -> usize {
    let mut nodes = 0;
    expr.walk(&mut |_| nodes += 1);
    nodes
}

/// Whether `test` holds for a statement at any depth.
pub fn any_stmt(block: &[Stmt], test: &impl Fn(&Stmt) -> bool) -> bool {
    block.iter().any(|stmt| test(stmt) || stmt.blocks().any(|inner| any_stmt(inner, test)))
}

/// Whether `test` holds for any part of an expression of `stmt` itself.
pub fn any_own_expr(stmt: &Stmt, mut test: impl FnMut(&Expr) -> bool) -> bool {
    let mut found = false;
    stmt.for_each_expr(|expr| found = found || expr.any(&mut test));
    found
}

/// How often `var` is read, and how often it is declared or assigned.
pub fn uses_of(block: &[Stmt], var: VarId) -> (usize, usize) {
    let (mut reads, mut writes) = (0, 0);
    walk_exprs(block, &mut |expr| reads += usize::from(expr.as_var() == Some(var)));
    walk_stmts(block, &mut |stmt| {
        writes += usize::from(assigns(stmt, var) || stmt.declared_var() == Some(var))
    });
    (reads, writes)
}

pub fn assigns(stmt: &Stmt, var: VarId) -> bool {
    matches!(stmt.kind, StmtKind::Assign(own, _) if own == var)
}

pub fn has_loops(block: &[Stmt]) -> bool {
    any_stmt(block, &Stmt::is_loop)
}

/// Whether `block` declares `array`, which then exists neither before it nor after it.
pub fn allocates(block: &[Stmt], array: ArrayId) -> bool {
    any_stmt(block, &|stmt| matches!(stmt.kind, StmtKind::Alloc { array: it, .. } if it == array))
}

pub fn is_jump(stmt: &Stmt) -> bool {
    matches!(stmt.kind, StmtKind::Break(_) | StmtKind::Continue(_) | StmtKind::Return(_))
}

/// The variables that are assigned at any depth, each once.
pub fn assigned_vars(block: &[Stmt]) -> Vec<VarId> {
    let mut vars = Vec::new();
    walk_stmts(block, &mut |stmt| {
        if let StmtKind::Assign(var, _) = stmt.kind {
            vars.push(var);
        }
    });
    vars.sort_unstable();
    vars.dedup();
    vars
}

/// The variables that `block` assigns but does not declare.
pub fn outer_assigned_vars(block: &[Stmt]) -> Vec<VarId> {
    let mut vars: BTreeSet<VarId> = assigned_vars(block).into_iter().collect();
    walk_stmts(block, &mut |stmt| _ = stmt.declared_var().map(|var| vars.remove(&var)));
    vars.into_iter().collect()
}

/// Visits every load and store, and tells which are stores.
pub fn walk_places<'a>(block: &'a [Stmt], visit: &mut impl FnMut(&'a Place, bool)) {
    walk_stmts(block, &mut |stmt| own_places(stmt, &mut |place, _, stores| visit(place, stores)));
}

/// Every load and store, each with whether it is a store.
pub fn references(block: &[Stmt]) -> Vec<(&Place, bool)> {
    let mut references = Vec::new();
    walk_places(block, &mut |place, stores| references.push((place, stores)));
    references
}

/// Visits the loads and the store of `stmt` itself in the order of evaluation, with their types.
pub fn own_places<'a>(stmt: &'a Stmt, visit: &mut impl FnMut(&'a Place, Scalar, bool)) {
    stmt.for_each_expr(|expr| {
        expr.walk(&mut |part| {
            if let ExprKind::Load(place) = &part.kind {
                visit(place, part.ty, false);
            }
        })
    });
    if let StmtKind::Store(place, value) = &stmt.kind {
        visit(place, value.ty, true);
    }
}

pub fn arrays_read(expr: &Expr) -> Vec<ArrayId> {
    let mut arrays = Vec::new();
    expr.walk(&mut |part| {
        if let ExprKind::Load(place) = &part.kind {
            arrays.push(place.array);
        }
    });
    arrays
}

/// The extent against which each subscript of `place` is checked.
pub fn extents(kernel: &Kernel, place: &Place) -> Vec<Expr> {
    match place.fields.is_empty() {
        true => kernel.arrays[place.array].shape.clone(),
        false => kernel.layout(place).dimensions.into_iter().map(|each| each.extent).collect(),
    }
}

/// `!test`, as a comparison if it can be one.
pub fn opposite(test: &Expr) -> Expr {
    fold(&not(test.clone())).unwrap_or_else(|| not(test.clone()))
}

/// The tests that must all hold, in the order in which they are made. `!(a || b)` has two.
pub fn conjuncts(condition: &Expr) -> Vec<Expr> {
    match &condition.kind {
        _ if let Some((a, b)) = condition.as_and() => [conjuncts(a), conjuncts(b)].concat(),
        ExprKind::Unary(UnOp::Not, either) if let Some((a, b)) = either.as_or() => {
            [conjuncts(&opposite(a)), conjuncts(&opposite(b))].concat()
        }
        _ => vec![condition.clone()],
    }
}

/// `expr` without the integer conversions around it.
pub fn uncast(expr: &Expr) -> &Expr {
    match &expr.kind {
        ExprKind::Cast(inner) if expr.ty.is_integer() && inner.ty.is_integer() => uncast(inner),
        _ => expr,
    }
}

/// The `e` and the operation of `var + e`, `e + var` or `var - e`.
pub fn as_increment(var: VarId, value: &Expr) -> Option<(BinOp, &Expr)> {
    match &value.kind {
        ExprKind::Binary(op @ (BinOp::Add | BinOp::Sub), a, b) if a.as_var() == Some(var) => {
            Some((*op, b))
        }
        ExprKind::Binary(BinOp::Add, a, b) if b.as_var() == Some(var) => Some((BinOp::Add, a)),
        _ => None,
    }
}

/// Whether `expr` reads no memory, and only these variables.
pub fn reads_only(expr: &Expr, allowed: impl Fn(VarId) -> bool) -> bool {
    !expr.any(&mut |part| match part.kind {
        ExprKind::Var(var) => !allowed(var),
        ExprKind::Load(_) | ExprKind::Relation(..) => true,
        _ => false,
    })
}

/// Whether `disjoint` or `identical` asks for the address of `array`.
pub fn is_related(block: &[Stmt], array: ArrayId) -> bool {
    let mut found = false;
    walk_exprs(block, &mut |expr| {
        if let ExprKind::Relation(_, places) = &expr.kind {
            found |= places.iter().any(|each| each.array == array);
        }
    });
    found
}

/// Whether two places differ in their array, a field or a constant subscript.
pub fn are_apart(a: &Place, b: &Place) -> bool {
    let differ = |(a, b): (&Expr, &Expr)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b);
    a.array != b.array || !a.has_fields_of(b) || a.indices().zip(b.indices()).any(differ)
}

/// Whether every path to the end of `block` stores to `place`.
pub fn always_stores(block: &[Stmt], place: &Place) -> bool {
    block.iter().any(|stmt| match &stmt.kind {
        StmtKind::Store(own, _) => own == place,
        StmtKind::If { then, otherwise, .. } => {
            always_stores(then, place) && always_stores(otherwise, place)
        }
        _ => false,
    })
}
