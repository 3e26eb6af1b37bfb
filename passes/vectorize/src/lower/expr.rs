//! Expressions.

use stripmine_ir::loops::{Expr, ExprKind, Relation};
use stripmine_ir::vector::{Edge, Op, Type, Val};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::{Lowerer, Shape, range};

/// The most operations that scalar code evaluates in vain to avoid a branch.
const SPECULATED_OPERATIONS: usize = 8;

impl Lowerer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Shape {
        let shape = self.operation(expr);
        if let Some(value) = shape.as_uniform().filter(|_| expr.as_var().is_none()) {
            self.note_origin(value, expr.span);
        }
        shape
    }

    fn operation(&mut self, expr: &Expr) -> Shape {
        let value = match &expr.kind {
            ExprKind::Const(value) => self.b.constant(*value, 1),
            ExprKind::Var(var) => return self.vars[var].clone(),
            ExprKind::Load(place) => return self.load(place, expr.ty),
            ExprKind::Unary(op, a) => {
                let a = self.expr(a);
                if *op == UnOp::Neg && self.is_exact(expr) {
                    let zero = Shape::Uniform(self.b.int(0));
                    return self.exact_binary(BinOp::Sub, &zero, &a);
                }
                return self.unary(*op, &a);
            }
            ExprKind::Binary(op, a, b) => return self.binary_expr(expr, *op, a, b),
            ExprKind::Compare(op, a, b) => {
                let (a, b) = (self.expr(a), self.expr(b));
                return self.compare(*op, &a, &b);
            }
            ExprKind::Fma(parts) => {
                let [a, b, c] = parts.each_ref().map(|part| self.expr(part));
                return self.fma(&a, &b, &c);
            }
            ExprKind::Cast(a) => {
                let a = self.expr(a);
                return self.cast_shape(&a, expr.ty);
            }
            ExprKind::Bitcast(a) => {
                let a = self.expr(a);
                let a = self.value(&a);
                self.b.bitcast(a, expr.ty)
            }
            ExprKind::Select(parts) => return self.select_expr(parts),
            ExprKind::Relation(Relation::Offset, places) => {
                let [from, to] = places.each_ref().map(|place| self.start_of(place));
                self.b.binary(BinOp::Sub, to, from)
            }
            ExprKind::Relation(..) | ExprKind::Exact(_) => self.truth_value(expr),
        };
        self.shape_of(value)
    }

    /// An expression that is the same in all lanes.
    pub(super) fn uniform(&mut self, expr: &Expr) -> Val {
        self.expr(expr).as_uniform().expect("the expression does not depend on the lane")
    }

    pub(super) fn compare(&mut self, op: CmpOp, a: &Shape, b: &Shape) -> Shape {
        match self.values([a, b]) {
            [a, b] if self.b.ty(a).is_vector() => Shape::Varying(self.narrowed_compare(op, a, b)),
            [a, b] => Shape::Uniform(self.b.compare(op, a, b)),
        }
    }

    /// `!value`, as the opposite comparison where a scalar branch can then use it directly.
    pub(super) fn not(&mut self, value: Val) -> Val {
        if let Op::Compare(op, a, b) = *self.b.op(value)
            && !self.b.ty(value).is_vector()
            && let Some(opposite) = op.negated(self.b.ty(a).scalar)
        {
            return self.b.compare(opposite, a, b);
        }
        self.b.unary(UnOp::Not, value)
    }

    fn fma(&mut self, a: &Shape, b: &Shape, c: &Shape) -> Shape {
        let [a, b, c] = self.values([a, b, c]);
        let result = self.b.emit(Op::Fma(a, b, c), self.b.ty(a));
        self.shape_of(result)
    }

    fn binary_expr(&mut self, expr: &Expr, op: BinOp, a: &Expr, b: &Expr) -> Shape {
        if let Some(fused) = self.fused(expr, op, a, b) {
            return fused;
        }
        let (a, b) = (self.expr(a), self.expr(b));
        if op.divides_integers(expr.ty) {
            self.check_divisor(&b, expr.span);
        }
        match op {
            BinOp::Add | BinOp::Sub | BinOp::Mul if self.is_exact(expr) => {
                self.exact_binary(op, &a, &b)
            }
            _ => self.binary(op, &a, &b),
        }
    }

    /// A fast sum with a fast product, in one operation. This looks at the source alone, so that an
    /// iteration gives the same bits in a vector as in a scalar loop peeled off for alignment.
    fn fused(&mut self, sum: &Expr, op: BinOp, a: &Expr, b: &Expr) -> Option<Shape> {
        fn factors(expr: &Expr) -> Option<(&Expr, &Expr)> {
            let ExprKind::Binary(BinOp::Mul, x, y) = &expr.kind else { return None };
            expr.fast.then_some((x, y))
        }
        let is_sum = matches!(op, BinOp::Add | BinOp::Sub) && sum.ty.is_float();
        if !sum.fast || !is_sum || !self.job.target.has_fma() {
            return None;
        }
        let product_is_second = factors(b).is_some();
        let ((x, y), addend) = if product_is_second { (factors(b)?, a) } else { (factors(a)?, b) };
        let [mut x, y, mut addend] = [x, y, addend].map(|part| self.expr(part));
        if op == BinOp::Sub {
            let subtracted = if product_is_second { &mut x } else { &mut addend };
            *subtracted = self.unary(UnOp::Neg, subtracted);
        }
        Some(self.fma(&x, &y, &addend))
    }

    pub(super) fn is_exact(&self, expr: &Expr) -> bool {
        self.on_wrap.is_some() && expr.ty == Scalar::I64
    }

    /// `a op b` inside `exact(…)`, which is never vectorized.
    fn exact_binary(&mut self, op: BinOp, a: &Shape, b: &Shape) -> Shape {
        let [a, b] = self.values([a, b]);
        let result = self.b.binary(op, a, b);
        let wraps = self.wraps(op, a, b, result);
        if let Some(on_wrap) = self.on_wrap {
            self.b.exit_if(wraps, on_wrap);
        }
        Shape::Uniform(result)
    }

    /// Whether `result`, which is the `i64` sum, difference or product of `a` and `b`, has wrapped.
    pub(super) fn wraps(&mut self, op: BinOp, a: Val, b: Val, result: Val) -> Val {
        let unwrapped = range::binary(op, self.range(a), self.range(b), Scalar::I64);
        if unwrapped.is_some_and(|range| range::fits(range, Scalar::I64)) {
            return self.b.constant(false, 1);
        }
        if op == BinOp::Mul {
            let high = self.b.binary(BinOp::MulHi, a, b);
            let sign = self.b.binary_with(BinOp::Shr, result, 63);
            return self.b.compare(CmpOp::Ne, high, sign);
        }
        // Adding a negative number must give less than before, and subtracting one more.
        let moved = if op == BinOp::Add { CmpOp::Lt } else { CmpOp::Gt };
        let moved = self.b.compare(moved, result, a);
        let negative = self.b.compare_with(CmpOp::Lt, b, 0);
        self.b.binary(BinOp::Xor, moved, negative)
    }

    fn select_expr(&mut self, [condition, then, otherwise]: &[Expr; 3]) -> Shape {
        let condition = self.expr(condition);
        let is_cheap = self.is_cheap([then, otherwise]);
        if is_cheap
            || (self.group.is_some() && [then, otherwise].iter().any(|arm| self.varies(arm)))
            || condition.as_uniform().is_none()
        {
            let [then, otherwise] = [(then, true), (otherwise, false)]
                .map(|(arm, when)| self.where_lanes(&condition, when, |this| this.expr(arm)));
            return self.select(&condition, &then, &otherwise);
        }
        let arms = [(); 2].map(|()| self.b.new_block(&[]));
        let join = self.b.new_block(&[Type::from(then.ty)]);
        let condition = self.value(&condition);
        self.b.branch(condition, arms[0], arms[1]);
        for (block, arm) in arms.into_iter().zip([then, otherwise]) {
            self.b.start(block);
            let value = self.uniform(arm);
            self.b.jump(Edge::new(join, [value]));
        }
        self.b.start(join);
        Shape::Uniform(self.b.params(join)[0])
    }

    /// Whether evaluating all of `exprs` when they are not needed is harmless, and cheaper than a
    /// branch that may be mispredicted.
    pub(super) fn is_cheap<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> bool {
        let mut operations = 0;
        let mut is_costly = |expr: &Expr| match expr.kind {
            ExprKind::Const(_) | ExprKind::Var(_) => false,
            ExprKind::Load(_) | ExprKind::Relation(..) | ExprKind::Exact(_) => true,
            ExprKind::Unary(UnOp::Sqrt, _) => true,
            ExprKind::Binary(op, ..) if op == BinOp::Div || op.divides_integers(expr.ty) => true,
            _ => {
                operations += 1;
                operations > SPECULATED_OPERATIONS
            }
        };
        let can_wrap = |expr: &Expr| self.on_wrap.is_some() && expr.as_const().is_none();
        !exprs.into_iter().any(|expr| can_wrap(expr) || expr.any(&mut is_costly))
    }

    /// Whether `expr` reads a variable that may differ between the lanes.
    pub(super) fn varies(&self, expr: &Expr) -> bool {
        self.group.as_ref().is_some_and(|group| group.body.varies(expr))
    }
}
