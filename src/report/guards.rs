//! The tests at the entry of a kernel, in words.
//!
//! The conditions are made for the machine. One that keeps a subscript in bounds is named by its purpose.
//! Another loses its machinery: `exact(-k <= 0)` is shown as `k >= 0`, which says the same of true integers.

use std::collections::{HashMap, HashSet};

use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{Array, ArrayId, Expr, ExprKind, Kernel, VarId, print, walk};
use stripmine_ir::{BinOp, CmpOp, Scalar, Source, UnOp, Value};
use stripmine_passes::analysis::{Facts, magnitude};
use stripmine_passes::{Assumption, Assumptions, Bypass, FailedTest};

use super::text::list;

/// A condition with a constant of this size is there only to keep index arithmetic from wrapping.
const HUGE: u64 = 1 << 30;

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
    let least = least.map(|least| with_whole_rows(kernel, least));
    match least.and_then(|least| Some((least.as_int(), formula(kernel, &least)?))) {
        Some((Some(1), _)) => format!("`{name}` is not empty"),
        Some((Some(count), _)) => format!("`{name}` has at least {count} elements"),
        Some((None, count)) => format!("`{name}` has at least `{count}` elements"),
        None => format!("the accesses to `{name}` stay in bounds"),
    }
}

/// `(n - 1) * m + m` as `n * m`.
fn with_whole_rows(kernel: &Kernel, count: Expr) -> Expr {
    if let ExprKind::Binary(BinOp::Add, product, row) = &count.kind
        && let ExprKind::Binary(BinOp::Mul, a, b) = &product.kind
        && let Some((rows, _)) =
            [(a, b), (b, a)].into_iter().find(|it| walk::uncast(it.1) == walk::uncast(row))
    {
        let rows = (Facts::new(kernel).affine(rows) + 1).to_expr();
        return Expr::binary(BinOp::Mul, rows, Expr::clone(row));
    }
    count
}

/// What a vector loop with these `tests` needs, as in "if `to != from`".
pub fn describe_tests(kernel: &Kernel, tests: &[Bypass]) -> Option<String> {
    let clause = |test: &Bypass| match test {
        Bypass::Test(test) => Some(format!("`{}`", of_inputs(kernel, test)?)),
        Bypass::Distance(distance, longest) => {
            Some(format!("`{}` is not between 1 and {longest}", of_inputs(kernel, distance)?))
        }
    };
    let clauses = tests.iter().map(clause).collect::<Option<Vec<_>>>();
    let clauses = clauses.map_or("its accesses are far enough apart".to_owned(), list);
    (!tests.is_empty()).then(|| format!("if {clauses}"))
}

/// A clause that says how a call fails the test of a vector loop.
pub fn describe_bypass(kernel: &Kernel, bypass: &Bypass) -> String {
    match bypass {
        Bypass::Test(test) => match of_inputs(kernel, test) {
            Some(test) => format!("its vector code needs `{test}`, which is false in this call"),
            None => "this call fails a test that its vector code needs".to_owned(),
        },
        Bypass::Distance(distance, value) => {
            let name = of_inputs(kernel, distance).map_or(String::new(), |it| format!(", `{it}`,"));
            format!(
                "the distance of a dependence{name} is {value} in this call, too short for vectors"
            )
        }
    }
}

fn of_inputs(kernel: &Kernel, expr: &Expr) -> Option<String> {
    let mut expr = expr.clone();
    expr.walk_mut(&mut simplify);
    magnitude::reads_only_inputs(kernel, &expr).then(|| formula(kernel, &expr))?
}

/// A clause that says that `condition` holds.
fn describe_condition(kernel: &Kernel, condition: &Expr) -> String {
    if let Some(formula) = formula(kernel, condition) {
        return format!("`{formula}`");
    }
    let mut subjects = Vec::new();
    for input in kernel.scalar_inputs().filter(|&input| condition.reads_var(input)) {
        let subject = match (kernel.written_name(input), owner(kernel, input)) {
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
            let values = describe_values(kernel, &test.values, arguments);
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

/// A size that the source has no name for is told as the shape of its array.
fn describe_values(kernel: &Kernel, values: &[(VarId, Value)], arguments: &[Argument]) -> String {
    let extent = |extent| Some(evaluate_on_entry(kernel, extent, arguments)?.to_string());
    let mut texts = Vec::new();
    for &(var, value) in values {
        let text = match (kernel.written_name(var), owner(kernel, var)) {
            (Some(name), _) => format!("{name}={value}"),
            (None, Some(Array { name, shape, .. })) => {
                let extents: Vec<String> = shape.iter().filter_map(extent).collect();
                format!("{} elements in `{name}`", extents.join(" × "))
            }
            (None, None) => continue,
        };
        texts.extend((!texts.contains(&text)).then_some(text));
    }
    if texts.is_empty() { "these arguments".to_owned() } else { texts.join(", ") }
}

/// The array of which `input` is an extent or a stride.
fn owner(kernel: &Kernel, input: VarId) -> Option<&Array> {
    let mut arrays = kernel.array_params().map(|array| &kernel.arrays[array]);
    arrays.find(|array| array.geometry().any(|it| it.reads_var(input)))
}

fn is_huge_limit(condition: &Expr) -> bool {
    match condition.as_and() {
        Some((a, b)) => is_huge_limit(a) && is_huge_limit(b),
        None => condition.any(&mut |it| it.as_int().is_some_and(|it| it.unsigned_abs() >= HUGE)),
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
