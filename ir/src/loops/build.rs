//! Builds statements, and the expressions that have no constructor of their own.

use super::{
    Block, Expr, For, Hints, Kernel, Label, Stmt, StmtKind, VarId, Vectorize, fold, walk_stmts_mut,
};
use crate::{BinOp, Span, UnOp, Value};

pub fn not(condition: Expr) -> Expr {
    Expr::unary(UnOp::Not, condition)
}

/// `expr + constant`, for an `i64`.
pub fn plus(expr: Expr, constant: i64) -> Expr {
    match constant {
        0 => expr,
        1.. => Expr::binary(BinOp::Add, expr, Expr::int(constant)),
        _ => Expr::binary(BinOp::Sub, expr, Expr::int(constant.wrapping_neg())),
    }
}

/// `a * b`, for `i64`s. A product that wraps is not folded, so that an `exact` around it can tell.
pub fn times(a: Expr, b: Expr) -> Expr {
    let wraps = a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a.checked_mul(b).is_none());
    let product = Expr::binary(BinOp::Mul, a, b);
    fold(&product).filter(|_| !wraps).unwrap_or(product)
}

/// `a / b` for a `b` that is known to be positive, in a form that is seen not to fail.
pub fn divided_by_positive(a: Expr, b: Expr) -> Expr {
    let one = Expr::constant(Value::integer(b.ty, 1));
    let divisor = if b.as_const().is_some() { b } else { Expr::binary(BinOp::Max, b, one) };
    Expr::binary(BinOp::Div, a, divisor)
}

/// Declares a variable at the end of `block`.
pub fn declare(
    kernel: &mut Kernel,
    block: &mut Block,
    name: &str,
    mutable: bool,
    value: Expr,
) -> VarId {
    let span = value.span;
    let var = kernel.new_var(name, value.ty, mutable, span);
    block.push(Stmt::new(StmtKind::Let(var, value), span));
    var
}

pub fn assign(var: VarId, value: Expr, span: Span) -> Stmt {
    Stmt::new(StmtKind::Assign(var, value), span)
}

pub fn if_then(condition: Expr, then: Block, span: Span) -> Stmt {
    Stmt::new(StmtKind::If { condition, then, otherwise: Vec::new() }, span)
}

/// `if condition { fast } else { plain }`, where the loops in a copy of `plain` are fallbacks.
pub fn versioned(kernel: &mut Kernel, condition: Expr, fast: Block, plain: &[Stmt]) -> Stmt {
    let mut otherwise = kernel.duplicate(plain);
    walk_stmts_mut(&mut otherwise, &mut |stmt| {
        if let Some(hints) = stmt.hints_mut() {
            *hints = Hints { vectorize: Vectorize::Never, is_fallback: true, ..Hints::default() };
        }
    });
    Stmt::new(StmtKind::If { condition, then: fast, otherwise }, plain[0].span)
}

pub fn for_stmt(for_loop: For, origin: Span) -> Stmt {
    Stmt::new(StmtKind::For(Box::new(for_loop)), origin)
}

/// The same header around another body.
pub fn with_body(for_loop: &For, body: Block) -> For {
    let For { label, var, inclusive, .. } = *for_loop;
    let [start, end, step] = [&for_loop.start, &for_loop.end, &for_loop.step].map(Expr::clone);
    For { label, var, start, end, inclusive, step, hints: for_loop.hints.clone(), body }
}

pub fn labelled(label: Option<Label>, block: Block, span: Span) -> Block {
    match label {
        Some(label) => vec![Stmt::new(StmtKind::Block(label, block), span)],
        None => block,
    }
}

/// `a && b && …`, as a tree that stays shallow however many tests there are.
pub fn conjunction(mut tests: Vec<Expr>) -> Option<Expr> {
    const CHAIN: usize = 16;
    if tests.len() <= CHAIN {
        return tests.into_iter().reduce(Expr::and);
    }
    let second = tests.split_off(tests.len() / 2);
    Some(conjunction(tests)?.and(conjunction(second)?))
}
