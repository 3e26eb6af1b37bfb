//! Moves the arithmetic of subscripts and bounds from C's `int` to `i64`.
//!
//! `a[(i as i32 * n + j as i32) as i64]` may wrap, so no analysis can tell where it goes, whereas
//! `a[i * n as i64 + j]` is affine. The two differ only if the `int` overflows, and then by a
//! multiple of 2^32, so that the wide subscript is out of bounds: an error, and never a wrong
//! value.
//!
//! That argument covers `+`, `-` and `*` at the top of a subscript. Below a division, a comparison
//! or the like, where code such as `table[(h * 31 + c) % n]` may count on wrapping, a sum is
//! widened only if it is a counter plus something.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{
    Block, Expr, ExprKind, Place, StmtKind, VarId, walk_exprs, walk_stmts, walk_stmts_mut,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp};

use super::{Role, Tidy};
use crate::c::build::{self, convert};
use crate::c::linear::Linear;

/// A counter times more than this may be meant to wrap.
const LARGEST_EXACT_FACTOR: u64 = 64;

#[derive(Clone, Copy, PartialEq)]
enum Need {
    /// The value is a position, so that it may be wrong by a multiple of 2^32.
    Position,
    Exact,
}

struct Widener<'a> {
    /// The `i64`s that have the very value of a C variable, each with the type of that.
    exact: FxHashMap<VarId, Scalar>,
    counters: &'a FxHashMap<VarId, Scalar>,
    /// The variables that have become `i64`s.
    widened: FxHashSet<VarId>,
}

impl Tidy<'_> {
    pub(super) fn widen(&mut self, body: &mut Block) {
        let chosen = self.index_variables(body);
        let mut widener = Widener {
            exact: self.counters.clone(),
            counters: &self.counters,
            widened: chosen.keys().copied().collect(),
        };
        for (&var, &need) in &chosen {
            let ty = std::mem::replace(&mut self.kernel.vars[var].ty, Scalar::I64);
            widener.exact.extend((need == Need::Exact).then_some((var, ty)));
        }
        walk_stmts_mut(body, &mut |stmt| {
            stmt.for_each_expr_mut(|expr| widener.inside(expr));
            match &mut stmt.kind {
                StmtKind::Let(var, value) | StmtKind::Assign(var, value) => {
                    let as_pointer = (self.roles[var] == Role::Position).then_some(Need::Position);
                    if let Some(need) = chosen.get(var).copied().or(as_pointer) {
                        *value = widener.extended(value, need);
                    }
                }
                StmtKind::Store(place, _) => widener.subscripts(place),
                StmtKind::For(repeat) => {
                    for bound in [&mut repeat.start, &mut repeat.end, &mut repeat.step] {
                        // A loop from `i - 1` does not run at all if that is unsigned and `i` is 0.
                        let wraps = bound.any(&mut |part| part.ty == Scalar::U32);
                        *bound = widener
                            .extended(bound, if wraps { Need::Exact } else { Need::Position });
                    }
                }
                _ => {}
            }
        });
    }

    /// The variables that are added up into positions, and that depend on a counter or move by
    /// themselves. One that is loaded from memory is better left narrow.
    fn index_variables(&self, body: &Block) -> FxHashMap<VarId, Need> {
        let mut definitions: FxHashMap<VarId, Vec<&Expr>> = FxHashMap::default();
        let mut pending = Vec::new();
        walk_exprs(body, &mut |expr| {
            if let ExprKind::Load(place) = &expr.kind {
                place.indices().for_each(|index| summands(index, &mut pending));
            }
        });
        walk_stmts(body, &mut |stmt| match &stmt.kind {
            StmtKind::Let(var, value) | StmtKind::Assign(var, value)
                if self.roles[var] != Role::Library =>
            {
                definitions.entry(*var).or_default().push(value)
            }
            StmtKind::Store(place, _) => {
                place.indices().for_each(|index| summands(index, &mut pending))
            }
            StmtKind::For(_) => stmt.for_each_expr(|bound| summands(bound, &mut pending)),
            _ => {}
        });

        // From the positions back to the variables that they are made of, and then forwards again.
        let (mut seen, mut users) =
            (FxHashSet::default(), FxHashMap::<VarId, Vec<VarId>>::default());
        let mut moving: Vec<VarId> = self.counters.keys().copied().collect();
        while let Some(var) = pending.pop() {
            for definition in
                definitions.get(&var).filter(|_| seen.insert(var)).into_iter().flatten()
            {
                let first = pending.len();
                summands(definition, &mut pending);
                pending[first..].iter().for_each(|&part| users.entry(part).or_default().push(var));
                let steps = !definition.reads_memory()
                    || matches!(definition.kind, ExprKind::Binary(BinOp::Add, ..));
                moving.extend((steps && pending[first..].contains(&var)).then_some(var));
            }
        }
        let mut chosen = FxHashMap::default();
        while let Some(var) = moving.pop() {
            moving.extend(users.remove(&var).into_iter().flatten());
            let ty = self.kernel.vars[var].ty;
            if matches!(ty, Scalar::I32 | Scalar::U32 | Scalar::U64) {
                let is_exact = ty == Scalar::I32
                    && !definitions[&var].iter().any(|value| value.any(&mut scales));
                chosen.insert(var, if is_exact { Need::Exact } else { Need::Position });
            }
        }
        chosen
    }
}

fn scales(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Binary(BinOp::Mul | BinOp::Shl, ..))
}

/// Collects the variables that `expr` is a sum, a product or a choice of.
fn summands(expr: &Expr, vars: &mut Vec<VarId>) {
    use BinOp::*;
    match &expr.kind {
        _ if !expr.ty.is_integer() || expr.ty.bits() < 32 => {}
        ExprKind::Var(var) => vars.push(*var),
        ExprKind::Cast(_)
        | ExprKind::Unary(UnOp::Neg, _)
        | ExprKind::Select(_)
        | ExprKind::Binary(Add | Sub | Mul | Min | Max, ..) => {
            expr.for_each_operand(|operand| summands(operand, vars))
        }
        _ => {}
    }
}

impl Widener<'_> {
    /// Rewrites the subscripts, comparisons and conversions in `expr`, whose value stays the same.
    fn inside(&self, expr: &mut Expr) {
        expr.for_each_operand_mut(|operand| self.inside(operand));
        let span = expr.span;
        match &mut expr.kind {
            ExprKind::Var(var) if self.widened.contains(var) => {
                *expr = Expr::new(ExprKind::Var(*var), Scalar::I64, span).cast(expr.ty);
            }
            ExprKind::Load(place) => self.subscripts(place),
            ExprKind::Cast(a) => {
                let whole =
                    self.exact_variable(a).filter(|_| expr.ty.is_float() || expr.ty.bits() == 64);
                *expr = convert(whole.unwrap_or(a).clone(), expr.ty).at(span);
            }
            ExprKind::Compare(op, a, b) if self.compares_positions(*op, a, b) => {
                let [x, y] = [&**a, &**b].map(|side| self.extended(side, Need::Exact));
                // Two conversions would be no better than none.
                if [&x, &y]
                    .iter()
                    .any(|side| !matches!(side.kind, ExprKind::Cast(_) | ExprKind::Const(_)))
                {
                    (**a, **b) = (x, y);
                }
            }
            _ => {}
        }
    }

    fn compares_positions(&self, op: CmpOp, a: &Expr, b: &Expr) -> bool {
        let is_small = |side: &Expr| {
            self.exact_variable(side).is_some() || side.as_int().is_some_and(|n| n >= 0)
        };
        let keeps_order = a.ty != Scalar::U64
            || matches!(op, CmpOp::Eq | CmpOp::Ne)
            || (is_small(a) && is_small(b));
        let varies = self.moves(a) || self.moves(b);
        a.ty.is_integer() && keeps_order && varies && !a.reads_memory() && !b.reads_memory()
    }

    fn subscripts(&self, place: &mut Place) {
        // The arguments of a math function that is kept by name are subscripts too.
        for index in place.indices_mut().filter(|index| index.ty == Scalar::I64) {
            *index = self.extended(index, Need::Position);
        }
    }

    /// The `i64` that `expr` merely converts back to the type that it had in C.
    fn exact_variable<'e>(&self, expr: &'e Expr) -> Option<&'e Expr> {
        let ExprKind::Cast(inner) = &expr.kind else { return None };
        (self.exact.get(&inner.as_var()?) == Some(&expr.ty)).then_some(inner)
    }

    /// Whether `expr` is computed from a counter or a widened variable, other than through memory.
    fn moves(&self, expr: &Expr) -> bool {
        let mut found = expr
            .as_var()
            .is_some_and(|var| self.exact.contains_key(&var) || self.widened.contains(&var));
        if expr.ty.is_integer() && !matches!(expr.kind, ExprKind::Load(_)) {
            expr.for_each_operand(|operand| found = found || self.moves(operand));
        }
        found
    }

    /// `expr as i64`, with the conversion as far down as `need` allows.
    fn extended(&self, expr: &Expr, need: Need) -> Expr {
        let wide =
            self.distributed(expr, need).unwrap_or_else(|| convert(expr.clone(), Scalar::I64));
        let shorter = Linear::of(&wide).filter(Linear::is_shorter).map(|sum| sum.to_expr());
        match shorter.unwrap_or(wide) {
            load @ Expr { kind: ExprKind::Load(_), .. } => load,
            other => other.at(expr.span),
        }
    }

    fn distributed(&self, expr: &Expr, need: Need) -> Option<Expr> {
        use BinOp::*;
        let (ty, is_position) = (expr.ty, need == Need::Position);
        let exact = |operand: &Expr| self.extended(operand, Need::Exact);
        let same = |operand: &Expr| match operand.as_const() {
            // `i + UINT_MAX` is `i - 1`.
            Some(value) if ty == Scalar::U32 => {
                Expr::constant(value.cast(Scalar::I32).cast(Scalar::I64))
            }
            _ => self.extended(operand, need),
        };
        let is_worthwhile = || self.moves(expr) || (ty.is_signed() && !expr.reads_memory());
        Some(match &expr.kind {
            ExprKind::Cast(a) if let Some(variable) = self.exact_variable(expr) => {
                variable.clone().at(a.span)
            }
            _ if ty.bits() < 32 || !ty.is_integer() => return None,
            ExprKind::Cast(a) if a.ty.is_integer() => {
                let is_wide_variable = a.as_var().is_some() && self.moves(a);
                let is_resigned = a.ty == Scalar::I32 || (a.ty == Scalar::U32 && self.moves(a));
                let keeps_low_bits = is_position && (is_resigned || is_wide_variable);
                (ty.bits() == 64 || build::holds_all(ty, a.ty) || keeps_low_bits)
                    .then(|| self.extended(a, need))?
            }
            _ if ty.bits() < 64 && !is_worthwhile() => return None,
            ExprKind::Unary(UnOp::Neg, a) if ty != Scalar::U32 || is_position => {
                build::unary(UnOp::Neg, same(a))
            }
            ExprKind::Binary(op @ (Add | Sub | Mul), a, b)
                if ty.bits() == 64 || is_position || self.is_modest(expr) =>
            {
                build::binary(*op, same(a), same(b))
            }
            ExprKind::Binary(Shl, a, b) if is_position && let Some(count @ 0..31) = b.as_int() => {
                Expr::binary(Mul, Expr::int(1 << count), same(a))
            }
            // The rest treat a `u64` otherwise than an `i64`, unless it is known to be small.
            ExprKind::Binary(op @ (Div | Rem | Shr), a, b) if ty == Scalar::U64 => {
                let small = b.as_int().filter(|n| (1..64).contains(n))?;
                Expr::binary(*op, self.exact_variable(a)?.clone(), Expr::int(small))
            }
            ExprKind::Binary(Min | Max, ..) if ty == Scalar::U64 => return None,
            ExprKind::Binary(op @ (Div | Rem | Min | Max), a, b) => {
                self.if_any_gain(Expr::binary(*op, exact(a), exact(b)))?
            }
            ExprKind::Binary(Shr, a, b) if let Some(count @ 0..31) = b.as_int() => {
                self.if_any_gain(Expr::binary(Shr, exact(a), Expr::int(count)))?
            }
            ExprKind::Select(parts) => Expr::select(
                parts[0].clone(),
                self.extended(&parts[1], need),
                self.extended(&parts[2], need),
            ),
            _ => return None,
        })
    }

    /// An operation on nothing but conversions and constants is cheaper while it is narrow.
    fn if_any_gain(&self, wide: Expr) -> Option<Expr> {
        let mut gains = false;
        wide.for_each_operand(|operand| {
            gains |= !matches!(&operand.kind, ExprKind::Const(_) | ExprKind::Cast(_))
                || matches!(&operand.kind, ExprKind::Cast(a) if a.as_var().is_some());
        });
        gains.then_some(wide)
    }

    /// Whether this `+`, `-` or `*` of `int`s is one that nobody means to wrap.
    fn is_modest(&self, expr: &Expr) -> bool {
        let ExprKind::Binary(op, a, b) = &expr.kind else { return false };
        let is_small =
            |it: &Expr| it.as_int().is_some_and(|n| n.unsigned_abs() <= LARGEST_EXACT_FACTOR);
        let is_counter = |it: &Expr| {
            self.exact_variable(it)
                .and_then(Expr::as_var)
                .is_some_and(|var| self.counters.contains_key(&var))
        };
        let is_plain = |it: &Expr| {
            it.as_var().is_some() || it.as_const().is_some() || matches!(it.kind, ExprKind::Load(_))
        };
        let is_tame =
            |it: &Expr| is_plain(it) || self.exact_variable(it).is_some() || self.is_modest(it);
        if expr.ty == Scalar::U32 {
            return *op == BinOp::Add && is_counter(a) && is_small(b);
        }
        expr.ty == Scalar::I32
            && match op {
                BinOp::Add | BinOp::Sub => {
                    (self.moves(expr) || is_small(b)) && is_tame(a) && is_tame(b)
                }
                BinOp::Mul => (is_small(a) && is_counter(b)) || (is_small(b) && is_counter(a)),
                _ => false,
            }
    }
}
