//! Edits of expressions, and new ones made from the parts of a kernel.

use stripmine_ir::loops::{Expr, ExprKind, Place, Stmt, StmtKind, walk_stmts_mut};
use stripmine_ir::{BinOp, CmpOp, Scalar};

use super::Editor;
use crate::data;

const OPERATORS: [BinOp; 9] = {
    use BinOp::*;
    [Add, Add, Sub, Mul, Min, Max, And, Or, Xor]
};

pub fn plus(a: Expr, b: i64) -> Expr {
    Expr::binary(if b < 0 { BinOp::Sub } else { BinOp::Add }, a, Expr::int(b.abs()))
}

impl Editor<'_> {
    pub(super) fn expression(&mut self, suits: impl Fn(&Expr) -> bool) -> Option<Expr> {
        let mut all = self.site.expressions(&self.kernel);
        all.retain(suits);
        self.rng.choice(all)
    }

    /// Mostly an element or a variable that changes.
    pub(super) fn value(&mut self, ty: Scalar) -> Option<Expr> {
        let vars = self.kernel.vars.clone();
        let changes = |it: &Expr| it.reads_memory() || it.as_var().is_some_and(|v| vars[v].mutable);
        match self.rng.u32(..10) {
            _ if ty == Scalar::Bool => self.condition(),
            0 => Some(Expr::constant(data::small(ty, self.rng))),
            1 | 2 => Some(self.expression(|_| true)?.cast(ty)),
            _ => Some(self.expression(|it| it.ty == ty && changes(it))?),
        }
    }

    pub(super) fn condition(&mut self) -> Option<Expr> {
        let op = self.rng.choice(CmpOp::ALL)?;
        let (a, b) = match self.rng.u32(..10) {
            0 | 1 => return self.expression(|it| it.ty == Scalar::Bool),
            2 => (self.counter()?, self.input()?),
            3 => (self.input()?, Expr::int(self.rng.i64(0..20))),
            4 => {
                let period = Expr::int(self.rng.i64(2..5));
                (Expr::binary(BinOp::Rem, self.counter()?, period), Expr::int(1))
            }
            _ => {
                let ty = self.expression(|it| it.ty != Scalar::Bool && it.reads_memory())?.ty;
                (self.value(ty)?, self.value(ty)?)
            }
        };
        Some(Expr::compare(op, a, b))
    }

    pub(super) fn counter(&mut self) -> Option<Expr> {
        Some(self.kernel.read(*self.rng.choice(&self.site.counters)?))
    }

    /// A size, or a parameter like one.
    pub(super) fn input(&mut self) -> Option<Expr> {
        let inputs = self.kernel.scalar_inputs().map(|var| self.kernel.read(var));
        self.rng.choice(inputs.filter(|input| input.ty == Scalar::I64).collect::<Vec<_>>())
    }

    /// An invariant below `bound`, which is a power of two.
    pub(super) fn small_invariant(&mut self, bound: i64) -> Option<Expr> {
        Some(Expr::binary(BinOp::And, self.input()?, Expr::int(bound - 1)))
    }

    /// `a` joined with another value.
    pub(super) fn combined(&mut self, a: Expr) -> Option<Expr> {
        let b = self.value(a.ty)?;
        let (a, b) = if self.rng.u32(..4) == 0 { (b, a) } else { (a, b) };
        let fast = a.fast || b.fast;
        Some(match self.rng.choice(OPERATORS).filter(|op| op.accepts(a.ty)) {
            Some(op @ (BinOp::Min | BinOp::Max)) => Expr::binary(op, a, b),
            Some(op) => Expr { fast, ..Expr::binary(op, a, b) },
            None => Expr::select(self.condition()?, a, b),
        })
    }

    pub(super) fn change_statement(&mut self) -> Option<()> {
        let stmt = self.statement().clone();
        *self.statement() = self.changed(stmt)?;
        Some(())
    }

    /// `stmt` with one place or one operation changed.
    pub(super) fn changed(&mut self, mut stmt: Stmt) -> Option<Stmt> {
        // Another condition would make its message false, which the harness takes for a bug.
        (!matches!(stmt.kind, StmtKind::Require(_))).then_some(())?;
        if let StmtKind::Store(place, _) = &mut stmt.kind
            && self.rng.u32(..4) == 0
        {
            return self.change_place(place).map(|()| stmt);
        }
        let wants_load = self.rng.bool();
        let suits = |expr: &Expr| !wants_load || matches!(expr.kind, ExprKind::Load(_));
        let mut count = 0usize;
        stmt.for_each_expr(|expr| expr.walk(&mut |part| count += usize::from(suits(part))));
        let (mut remaining, mut outcome) = (self.rng.choice(0..count), None);
        stmt.for_each_expr_mut(|expr| {
            expr.walk_mut(&mut |part| {
                if suits(part) {
                    if remaining == Some(0) {
                        outcome = self.change_expression(part);
                    }
                    remaining = remaining.and_then(|count| count.checked_sub(1));
                }
            })
        });
        outcome.map(|()| stmt)
    }

    fn change_expression(&mut self, expr: &mut Expr) -> Option<()> {
        match (&mut expr.kind, self.rng.u32(..8)) {
            (ExprKind::Load(place), 2..) => self.change_place(place)?,
            (ExprKind::Binary(_, a, b) | ExprKind::Compare(_, a, b), 2..4) => std::mem::swap(a, b),
            (ExprKind::Binary(op, ..), 4..) => *op = self.rng.choice(OPERATORS)?,
            (ExprKind::Compare(op, ..), 4..) => *op = self.rng.choice(CmpOp::ALL)?,
            (ExprKind::Select(parts), 4..) => parts.swap(1, 2),
            // It may be a subscript or a bound, which other values would only make fail.
            (_, 1..) if expr.ty == Scalar::I64 => *expr = plus(expr.clone(), self.rng.i64(-1..=1)),
            (_, 0) => *expr = self.value(expr.ty)?,
            _ => *expr = self.combined(expr.clone())?,
        }
        Some(())
    }

    pub(super) fn change_place(&mut self, place: &mut Place) -> Option<()> {
        if self.rng.u32(..5) < 2 {
            let own = &self.kernel.arrays[place.array];
            let others = self.kernel.arrays.iter().filter(|&(id, other)| {
                id != place.array && other.element == own.element && other.shape == own.shape
            });
            place.array = self.rng.choice(others.map(|(id, _)| id).collect::<Vec<_>>())?;
            return Some(());
        }
        let which = self.rng.choice(0..place.subscripts.len())?;
        let extent = self.kernel.layout(place).dimensions.swap_remove(which).extent;
        let (old, last) = (place.subscripts[which].index.clone(), plus(extent.clone(), -1));
        let inside = |index| {
            Expr::binary(BinOp::Max, Expr::binary(BinOp::Min, index, last.clone()), Expr::int(0))
        };
        let shift = self.rng.choice([1, 1, 1, 2, 3, 4, 8, 16])? * self.rng.choice([-1, 1])?;
        place.subscripts[which].index = match self.rng.u32(..16) {
            0..6 => {
                self.narrow_loop(&old, shift)?;
                plus(old, shift)
            }
            6 => {
                self.narrow_loop(&old, 7 * shift.signum())?;
                let op = if shift < 0 { BinOp::Sub } else { BinOp::Add };
                Expr::binary(op, old, self.small_invariant(8)?)
            }
            7 => inside(plus(old, shift)),
            8 => Expr::int(0),
            9 => last,
            10 => Expr::binary(BinOp::Sub, last, old),
            11 => Expr::binary(BinOp::Div, old, Expr::int(2)),
            12 => self.counter()?,
            13 => self.small_invariant(4)?,
            14 => self.value(Scalar::I64)?,
            _ => inside(self.expression(Expr::reads_memory)?.cast(Scalar::I64)),
        };
        Some(())
    }

    /// Shortens the innermost loop that `index` follows, so that `index + shift` may stay in bounds.
    fn narrow_loop(&mut self, index: &Expr, shift: i64) -> Option<()> {
        let counter = *self.site.counters.iter().rfind(|&&counter| index.reads_var(counter))?;
        walk_stmts_mut(&mut self.kernel.body, &mut |stmt| match &mut stmt.kind {
            StmtKind::For(it) if it.var == counter => {
                let bound =
                    if (shift < 0) == it.counts_down() { &mut it.end } else { &mut it.start };
                *bound = plus(bound.clone(), -shift);
            }
            _ => {}
        });
        Some(())
    }
}
