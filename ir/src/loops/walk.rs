//! Traversals of the tree, all in source order.

use super::{Block, Expr, ExprKind, Place, Stmt, StmtKind, VarId};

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
