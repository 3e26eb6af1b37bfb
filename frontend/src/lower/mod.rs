//! The checked syntax tree to loop IR, with every constant evaluated and every call inlined.
//!
//! An expression may need statements before it: the body of an inlined `fn`, or a name for a part
//! that is too deep. They go at the end of the current block, ahead of the statement that is being
//! built. That cannot disturb an operand lowered earlier, because a `fn` writes nothing that its
//! caller can see. What is evaluated only sometimes gets a block of its own.

mod branches;
mod calls;
mod exprs;
mod fold;
mod items;
mod kernel;
mod loops;
mod places;
mod returns;
mod stmts;

use std::mem::{replace, take};

use rustc_hash::FxHashMap;
use stripmine_ir::loops::{ArrayId, Block, Expr, ExprKind, Kernel, Stmt, StmtKind, VarId};
use stripmine_ir::{BinOp, CmpOp, Diagnostic, Scalar, Span, Value};

pub use calls::inline_math;
pub use items::Unit;
pub use kernel::{fix_constants, program};

use crate::limits::{MAX_NESTING, MAX_OPERATIONS, too_many_operations};
use crate::syntax::ast::{self, ExprId};
use places::View;

/// Lowering stops at its first error. Most come from a limit, and going on would take long.
type Result<T> = std::result::Result<T, Box<Diagnostic>>;

/// Lowering adds blocks of its own to those of the source: up to two for each bracket, as in
/// `a || b && (…)`.
const MAX_BLOCK_DEPTH: usize = 2 * MAX_NESTING;

/// Builds one kernel.
struct Lowering<'a> {
    kernel: Kernel,
    /// Where statements go.
    block: Block,
    frame: Frame<'a>,
    /// The constant arrays that the kernel has, by the address of their bytes.
    tables: FxHashMap<usize, ArrayId>,
    /// The loop variables that stay in `0..end`, each with that end.
    counters: Vec<(VarId, Expr)>,
    /// See [`Options::for_printing`](crate::Options::for_printing).
    for_printing: bool,
    has_flat_chain: bool,
    block_depth: usize,
    loop_depth: usize,
    operations: usize,
    statements: usize,
}

/// The function whose body is being lowered.
struct Frame<'a> {
    unit: &'a Unit<'a>,
    /// What each name stands for, by the span that declares it.
    bindings: FxHashMap<Span, Binding>,
    /// The loops and labelled blocks around the current statement.
    targets: Vec<loops::Target<'a>>,
    fast: bool,
    /// Inside `exact(…)`.
    exact: bool,
    /// The call, if this is a math function. Its own spans mean nothing in the user's file.
    site: Option<Span>,
    /// Where `return` goes, if this function is inlined.
    exit: Option<returns::Exit<'a>>,
}

#[derive(Clone)]
enum Binding {
    /// A variable, or an expression that is [steady](Lowering::steady).
    Value(Expr),
    Memory(View),
}

impl<'a> Frame<'a> {
    fn new(unit: &'a Unit<'a>) -> Frame<'a> {
        let (bindings, targets) = Default::default();
        Frame { unit, bindings, targets, fast: false, exact: false, site: None, exit: None }
    }
}

fn error<T>(span: Span, message: impl Into<String>) -> Result<T> {
    Err(Box::new(Diagnostic::error(span, message)))
}

impl<'a> Lowering<'a> {
    fn new(unit: &'a Unit<'a>) -> Lowering<'a> {
        Lowering {
            kernel: Kernel::default(),
            block: Block::new(),
            frame: Frame::new(unit),
            tables: FxHashMap::default(),
            counters: Vec::new(),
            for_printing: false,
            has_flat_chain: false,
            block_depth: 0,
            loop_depth: 0,
            operations: 0,
            statements: 0,
        }
    }

    fn syntax(&self, expr: ExprId) -> &'a ast::ExprKind<'a> {
        &self.frame.unit.file.exprs[expr].kind
    }

    /// The span in the user's file of something in the current function.
    fn locate(&self, span: Span) -> Span {
        self.frame.site.unwrap_or(span)
    }

    fn span(&self, expr: ExprId) -> Span {
        self.locate(self.frame.unit.file.exprs[expr].span)
    }

    fn emit(&mut self, kind: StmtKind, span: Span) {
        self.statements += 1;
        self.block.push(Stmt::new(kind, span));
    }

    /// Counts one operation against the limit. The checker has counted those of the source, but not
    /// those of math functions and record copies.
    fn spend(&mut self, span: Span) -> Result<()> {
        self.operations += 1;
        self.check_size(span)
    }

    fn check_size(&self, span: Span) -> Result<()> {
        if self.operations.max(self.statements) <= MAX_OPERATIONS {
            return Ok(());
        }
        Err(Box::new(too_many_operations(span)))
    }

    fn check_depth(&self, extra: usize, span: Span) -> Result<()> {
        if self.block_depth + extra <= MAX_BLOCK_DEPTH {
            return Ok(());
        }
        error(span, format!("after inlining, blocks nest deeper than the limit of {MAX_NESTING}"))
    }

    /// Collects what `lower` emits in a block that will lie `levels` below the current one.
    fn nested<T>(
        &mut self,
        levels: usize,
        span: Span,
        lower: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Block, T)> {
        self.check_depth(levels, span)?;
        let outer = take(&mut self.block);
        self.block_depth += levels;
        let result = lower(self)?;
        self.block_depth -= levels;
        Ok((replace(&mut self.block, outer), result))
    }

    /// Emits `let name = value;`.
    fn declare(&mut self, name: &str, mutable: bool, value: Expr, span: Span) -> VarId {
        let var = self.kernel.new_var(name, value.ty, mutable, span);
        self.emit(StmtKind::Let(var, value), span);
        var
    }

    /// Evaluates `value` here, and gives a variable that holds it.
    fn named(&mut self, name: &str, value: Expr) -> Expr {
        let span = value.span;
        let var = self.declare(name, false, value, span);
        self.kernel.read(var)
    }

    /// A variable for a value that branches will assign.
    fn result_var(&mut self, name: &str, ty: Scalar, span: Span) -> VarId {
        self.declare(name, true, Expr::constant(Value::zero(ty)).at(span), span)
    }

    /// The value that `value` has now, as an expression that may be repeated, delayed or dropped.
    /// Small integer arithmetic stays as it is, for the analyses to read.
    fn steady(&mut self, name: &str, value: Expr) -> Expr {
        let mut budget = 12u32;
        let unsteady = value.any(&mut |part| {
            budget = budget.saturating_sub(1);
            budget == 0
                || match &part.kind {
                    ExprKind::Const(_) => false,
                    ExprKind::Var(var) => self.kernel.vars[*var].mutable,
                    ExprKind::Cast(_) | ExprKind::Binary(..) => !part.ty.is_integer(),
                    _ => true,
                }
        });
        if unsteady || value.can_fail() { self.named(name, value) } else { value }
    }

    fn binary(&self, op: BinOp, a: Expr, b: Expr, span: Span) -> Expr {
        let b = if op.is_shift() { fold::cast(b, a.ty) } else { b };
        let relaxes = a.ty.is_float() && matches!(op, BinOp::Add | BinOp::Sub | BinOp::Mul);
        let expr = Expr { fast: self.frame.fast && relaxes, span, ..Expr::binary(op, a, b) };
        self.fold(expr)
    }

    fn compare(&self, op: CmpOp, a: Expr, b: Expr, span: Span) -> Expr {
        self.fold(Expr::compare(op, a, b).at(span))
    }

    fn fold(&self, expr: Expr) -> Expr {
        if self.frame.exact && fold::wraps(&expr) { expr } else { fold::constant(expr) }
    }
}
