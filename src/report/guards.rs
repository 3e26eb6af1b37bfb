//! The tests at the entry of a kernel, in words.
//!
//! The conditions are made for the machine. One that keeps a subscript in bounds is named by its purpose.
//! Another loses its machinery: `exact(-k <= 0)` is shown as `k >= 0`, which says the same of true integers.

use std::collections::{HashMap, HashSet};

use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{Array, ArrayId, Expr, ExprKind, Kernel, print, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar, Source, UnOp};
use stripmine_passes::analysis::Facts;
use stripmine_passes::{Assumption, Assumptions, FailedTest};

use super::text::list;

/// A limit of this size or more is there only to keep index arithmetic from wrapping.
const HUGE: u64 = 1 << 48;

/// `fast` is the optimized form of the kernel `written`.
pub fn describe(fast: &Kernel, written: &Kernel, guards: &Assumptions) -> Vec<String> {
    let mut arrays = HashMap::new();
    walk::walk_places(&written.body, &mut |place, _| _ = arrays.insert(place.span, place.array));
    let name = |array| &fast.arrays[array].name;
    let (mut lines, mut seen, mut is_limited) = (Vec::new(), HashSet::new(), false);
    for guard in guards.iter() {
        let line = match *guard {
            Assumption::Disjoint(a, b) => format!("`{}` and `{}` do not overlap", name(a), name(b)),
            Assumption::DisjointOrIdentical(a, b) => {
                format!("`{}` and `{}` do not overlap, or are the same array", name(a), name(b))
            }
            Assumption::Holds(ref condition) => {
                let array = guards.kept_in_bounds(condition).and_then(|origin| arrays.get(&origin));
                let mut condition = condition.clone();
                condition.walk_mut(&mut simplify);
                match array {
                    Some(&array) => describe_bounds(fast, array, &condition),
                    None if is_huge_limit(&condition) => {
                        is_limited = true;
                        continue;
                    }
                    None => describe_condition(fast, &condition),
                }
            }
        };
        lines.extend(seen.insert(line.clone()).then_some(line));
    }
    lines.extend(is_limited.then(|| "index arithmetic is far from overflow".to_owned()));
    lines
}

fn describe_bounds(kernel: &Kernel, array: ArrayId, condition: &Expr) -> String {
    let Array { name, shape, .. } = &kernel.arrays[array];
    // The other alternatives are those of the calls that never get to the access.
    let first = std::iter::successors(Some(condition), |it| Some(it.as_or()?.0)).last();
    let least = match (&shape[..], &first.unwrap_or(condition).kind) {
        ([extent], ExprKind::Compare(op, a, b)) => [(*op, a, b), (op.swapped(), b, a)]
            .into_iter()
            .filter(|(.., limit)| walk::uncast(limit) == walk::uncast(extent))
            .find_map(|(op, least, _)| match op {
                CmpOp::Le => Some(Expr::clone(least)),
                CmpOp::Lt => Some((Facts::new(kernel).affine(least) + 1).to_expr()),
                _ => None,
            }),
        _ => None,
    };
    match least.and_then(|least| Some((least.as_int(), formula(kernel, &least)?))) {
        Some((Some(1), _)) => format!("`{name}` is not empty"),
        Some((Some(count), _)) => format!("`{name}` has at least {count} elements"),
        Some((None, count)) => format!("`{name}` has at least `{count}` elements"),
        None => format!("the accesses to `{name}` stay in bounds"),
    }
}

/// A clause that says that `condition` holds.
fn describe_condition(kernel: &Kernel, condition: &Expr) -> String {
    if let Some(formula) = formula(kernel, condition) {
        return format!("`{formula}`");
    }
    let mut subjects = Vec::new();
    for input in kernel.scalar_inputs().filter(|&input| condition.reads_var(input)) {
        let mut arrays = kernel.array_params().map(|array| &kernel.arrays[array]);
        let owner = arrays.find(|array| array.geometry().any(|it| it.reads_var(input)));
        let subject = match (kernel.written_name(input), owner) {
            (Some(name), _) => format!("`{name}`"),
            (None, Some(array)) => format!("the size of `{}`", array.name),
            (None, None) => continue,
        };
        subjects.extend((!subjects.contains(&subject)).then_some(subject));
    }
    match subjects.is_empty() {
        true => "the arguments are in the range that the fast version needs".to_owned(),
        false => format!("the fast version suits {}", list(subjects)),
    }
}

/// The text of `expr`, if it is short, and a reader of any of the languages would follow it.
pub fn formula(kernel: &Kernel, expr: &Expr) -> Option<String> {
    const LONGEST: usize = 60;
    let is_foreign = &mut |part: &Expr| match &part.kind {
        ExprKind::Select(_) => part.as_and().is_none() && part.as_or().is_none(),
        ExprKind::Binary(op, ..) => print::operator(*op).is_none(),
        ExprKind::Exact(_) | ExprKind::Relation(..) | ExprKind::Bitcast(_) => true,
        _ => false,
    };
    let text =
        (kernel.has_names_for(expr) && !expr.any(is_foreign)).then(|| print::expr(kernel, expr));
    text.filter(|text| text.len() <= LONGEST)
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
            let offset = evaluate_on_entry(kernel, &kernel.bytes_between(a, b), arguments);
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
                    format!("`{}` could leave its array with {values}", source.excerpt(origin))
                }
                None if is_huge_limit(&condition) => {
                    format!("index arithmetic could overflow with {values}")
                }
                None => match formula(kernel, &condition) {
                    Some(formula) => format!("`{formula}` is false with {values}"),
                    None => format!("the fast version does not suit {values}"),
                },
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
