//! The tests at the entry of a kernel, in words.
//!
//! The conditions are made for the machine. `exact(-(if -1 * k >= 0 { c - 1 } else { 0 }) * k <= 0)`
//! is shown as `(if k <= 0 { c - 1 } else { 0 }) * k >= 0`, which says the same of true integers.

use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Place, Relation, print};
use stripmine_ir::{BinOp, CmpOp, Scalar, Source, UnOp};
use stripmine_passes::{Assumption, Assumptions, FailedTest};

use super::text::excerpt;

/// A limit of this size or more is there only to keep index arithmetic from wrapping.
const HUGE: u64 = 1 << 48;

/// A condition with more characters is named by its purpose, where that is known.
const LONGEST: usize = 80;

pub fn describe(source: &Source, kernel: &Kernel, guards: &Assumptions) -> Vec<String> {
    let name = |array| &kernel.arrays[array].name;
    let (mut lines, mut limited) = (Vec::new(), Vec::new());
    for guard in guards.iter() {
        match *guard {
            Assumption::Disjoint(a, b) => {
                lines.push(format!("`{}` and `{}` do not overlap", name(a), name(b)));
            }
            Assumption::DisjointOrIdentical(a, b) => {
                let (a, b) = (name(a), name(b));
                lines.push(format!("`{a}` and `{b}` do not overlap, or are the same array"));
            }
            Assumption::Holds(ref condition) => {
                let reference = guards.kept_in_bounds(condition);
                let mut condition = condition.clone();
                condition.walk_mut(&mut simplify);
                if is_huge_limit(&condition) {
                    condition.walk(&mut |part| limited.extend(part.as_var()));
                    continue;
                }
                let formula = print::expr(kernel, &condition);
                let line = match reference.filter(|_| formula.len() > LONGEST) {
                    Some(origin) => format!("`{}` stays in bounds", excerpt(source, origin)),
                    None => format!("`{formula}`"),
                };
                if reference.is_none() || !lines.contains(&line) {
                    lines.push(line);
                }
            }
        }
    }
    limited.sort();
    limited.dedup();
    let names: Vec<_> = limited.iter().map(|&var| format!("`{}`", kernel.vars[var].name)).collect();
    if !names.is_empty() {
        lines.push(format!("index arithmetic on {} is far from overflow", names.join(", ")));
    }
    lines
}

/// Each as a clause that says what is so in the call with these `arguments`.
pub fn describe_failures(
    source: &Source,
    kernel: &Kernel,
    tests: &[FailedTest],
    arguments: &[Argument],
) -> Vec<String> {
    let describe = |test: &FailedTest| match test.assumption {
        Assumption::Disjoint(a, b) | Assumption::DisjointOrIdentical(a, b) => {
            let [from, to] = [a, b].map(|array| Place::new(array, [], kernel.arrays[array].span));
            let offset =
                evaluate_on_entry(kernel, &Expr::relation(Relation::Offset, from, to), arguments);
            let [a, b] = [a, b].map(|array| &kernel.arrays[array].name);
            match offset.map_or(0, |it| it.as_i64()) {
                0 => format!("`{a}` and `{b}` start at the same address"),
                bytes @ 1.. => format!("`{b}` overlaps `{a}`, starting {bytes} bytes into it"),
                bytes => format!("`{a}` overlaps `{b}`, starting {} bytes into it", -bytes),
            }
        }
        Assumption::Holds(ref condition) => {
            let values = test
                .values
                .iter()
                .map(|(var, value)| format!("{}={value}", kernel.vars[*var].name));
            let values = values.collect::<Vec<_>>().join(", ");
            let mut condition = condition.clone();
            condition.walk_mut(&mut simplify);
            match test.reference {
                Some(origin) => {
                    format!("`{}` could leave its array with {values}", excerpt(source, origin))
                }
                None if is_huge_limit(&condition) => {
                    format!("index arithmetic could overflow with {values}")
                }
                None => format!("`{}` is false with {values}", print::expr(kernel, &condition)),
            }
        }
    };
    let mut clauses: Vec<String> = tests.iter().map(describe).collect();
    clauses.dedup();
    clauses
}

fn is_huge_limit(condition: &Expr) -> bool {
    match (&condition.kind, condition.as_and()) {
        (_, Some((a, b))) => is_huge_limit(a) && is_huge_limit(b),
        (ExprKind::Compare(op, _, limit), _) => limit.as_int().is_some_and(|limit| {
            limit.unsigned_abs() >= HUGE && *op == if limit > 0 { CmpOp::Le } else { CmpOp::Ge }
        }),
        _ => false,
    }
}

fn simplify(expr: &mut Expr) {
    *expr = match &expr.kind {
        ExprKind::Exact(condition) => Expr::clone(condition),
        // `if d == 0 { 1 } else { d }` only keeps the test itself from dividing by zero.
        ExprKind::Select(parts)
            if let [test, one, divisor] = &**parts
                && one.as_int() == Some(1)
                && *test == Expr::compare(CmpOp::Eq, divisor.clone(), Expr::int(0)) =>
        {
            divisor.clone()
        }
        ExprKind::Compare(op, left, right)
            if left.ty == Scalar::I64
                && let Some(positive) = without_minus(left) =>
        {
            let sum = match right.as_int() {
                Some(0) => positive,
                _ => Expr::binary(BinOp::Add, positive, Expr::clone(right)),
            };
            Expr::compare(op.swapped(), sum, Expr::int(0))
        }
        _ => return,
    };
}

/// `-expr`, if that does away with a leading minus on each of its terms.
fn without_minus(expr: &Expr) -> Option<Expr> {
    Some(match &expr.kind {
        ExprKind::Unary(UnOp::Neg, a) => Expr::clone(a),
        ExprKind::Binary(BinOp::Mul, a, b) if a.as_int() == Some(-1) => Expr::clone(b),
        ExprKind::Binary(BinOp::Mul, a, b) => {
            Expr::binary(BinOp::Mul, without_minus(a)?, Expr::clone(b))
        }
        ExprKind::Binary(BinOp::Add, a, b) => {
            Expr::binary(BinOp::Add, without_minus(a)?, without_minus(b)?)
        }
        ExprKind::Binary(BinOp::Sub, a, b) => {
            Expr::binary(BinOp::Add, without_minus(a)?, Expr::clone(b))
        }
        _ => return None,
    })
}
