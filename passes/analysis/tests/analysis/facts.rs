//! Whatever the facts claim holds for the values that the interpreter computes, wrapping and all.

use fastrand::Rng;
use stripmine_analysis::{Affine, Effects, Facts};
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{Expr, Kernel, Stmt, StmtKind, VarId, print};
use stripmine_ir::{Scalar, Value};

use crate::kernel;

/// Calls `ask` at the innermost `let r`, with its value.
fn at_r<T>(kernel: &Kernel, ask: impl Fn(&Facts, &Expr) -> T) -> T {
    let mut answer = None;
    Facts::new(kernel).walk(kernel, &kernel.body, &mut |stmt, facts| match &stmt.kind {
        StmtKind::Let(var, value) if kernel.vars[*var].name == "r" => {
            answer = Some(ask(facts, value))
        }
        _ => {}
    });
    answer.expect("the kernel has a `let r`")
}

fn with_body(body: &str) -> Kernel {
    kernel(&format!("kernel k(a: i64, b: i32, c: u8, x: mut i32[n], y: i32[m]) {{ {body} }}"))
}

#[test]
fn forms_see_through_lets_casts_and_shifts() {
    for (body, expected) in [
        ("for i in 0..n { let t = i << 1; let r = 3 * (t + 1) - n - i; }", "5 * i - n + 3"),
        ("let r = (c as i32 * 2 + 1) as i64;", "2 * c as i64 + 1"),
        ("let r = (b + 1) as i64;", "(b + 1) as i64"),
        ("for i in 0..100 { let r = (i as u8 + 1) as i64; }", "i + 1"),
        ("let mut k = a; let t = k + 1; k = 0; let r = t - 1;", "t - 1"),
        ("let h = n / 2; let r = 4 - h - n / 2;", "4 - 2 * (n / 2)"),
    ] {
        let kernel = with_body(body);
        let form = at_r(&kernel, |facts, value| facts.affine(value).to_expr());
        assert_eq!(print::expr(&kernel, &form), expected, "{body}");
    }
}

#[test]
fn conditions_are_decided_from_bounds_and_branches() {
    for (body, expected) in [
        ("for i in 0..n { for j in 0..=i { let r = j < n; } }", Some(true)),
        ("for i in 0..min(n, m) { let r = i >= m; }", Some(false)),
        ("for i in 0..n { let r = max(i - 1, 0) < n; }", Some(true)),
        ("for i in 0..n { let r = (i + 1) % n < n; }", Some(true)),
        ("for i in 0..n / 2 { let r = 2 * i + 1 < n; }", Some(true)),
        ("for i in n - 1..=0 step -1 { let r = i < n; }", Some(true)),
        ("for i in 0..n { if i == 0 || i == n - 1 { continue; } let r = i + 1 < n; }", Some(true)),
        ("for i in 0..n { let r = i < m; }", None),
        ("let r = a + 1 > a;", None),
        ("let mut k = a; if k > 0 { k = 0; let r = k > 0; }", None),
    ] {
        assert_eq!(at_r(&with_body(body), Facts::decide), expected, "{body}");
    }
}

#[test]
fn extremes_are_in_terms_of_what_is_outside_the_loops() {
    let kernel = with_body("for i in 2..n { for j in i..m { let r = j - 2 * i; } }");
    let bounds = at_r(&kernel, |facts, value| {
        let form = facts.affine(value);
        [facts.least(&form, 0), facts.greatest(&form, 0), facts.least(&form, 1)]
    });
    let bounds = bounds.map(|bound| print::expr(&kernel, &bound.unwrap().to_expr()));
    assert_eq!(bounds, ["1 - n", "m - 5", "-i"]);
}

#[test]
fn effects_tell_exits_and_invariants() {
    let kernel = with_body("for i in 0..n { if y[0] > x[0] { break; } x[i] = b; }");
    let body = &kernel.body[0].as_for().unwrap().body;
    let (inside, whole) = (Effects::of(&kernel, body), Effects::of(&kernel, &kernel.body));
    assert!(inside.exits() && inside.may_fail && !inside.has_loops && !whole.exits());
    let StmtKind::If { condition, .. } = &body[0].kind else { panic!("an `if` comes first") };
    let mut invariant = Vec::new();
    condition.for_each_operand(|load| invariant.push(whole.is_invariant(load)));
    assert_eq!(
        (invariant, whole.overlapping_pairs(&kernel, 1).unwrap().len()),
        (vec![true, false], 1)
    );
}

fn expression(rng: &mut Rng, ty: &str, leaves: &[&str], depth: u32) -> String {
    const TYPES: [&str; 6] = ["i64", "i64", "i32", "u8", "u64", "i8"];
    const NUMBERS: [&str; 9] = ["0", "1", "2", "3", "7", "-1", "-4", "255", "0x7fffffffffffffff"];
    if depth == 0 || rng.usize(..5) == 0 {
        let leaf = if rng.usize(..3) == 0 { rng.choice(&NUMBERS[..]) } else { rng.choice(leaves) };
        return format!("({} as {ty})", leaf.unwrap());
    }
    let [a, b] = [(); 2].map(|()| expression(rng, ty, leaves, depth - 1));
    match rng.usize(..16) {
        0..6 => format!("({a} {} {b})", rng.choice(["+", "-"]).unwrap()),
        6..8 => format!(
            "({a} {} {})",
            rng.choice(["*", "/", "%", "<<", ">>", "&"]).unwrap(),
            rng.u8(1..9)
        ),
        8..10 => format!("({a} {} {b})", rng.choice(["*", "/", "%", "&", "|", "^", ">>"]).unwrap()),
        10..13 => format!(
            "{}({a}, {b})",
            rng.choice(["min", "max", "min", "max", "floor_div", "floor_rem"]).unwrap()
        ),
        13 => format!("{}({a})", rng.choice(["abs", "!", "clz"]).unwrap()),
        14 => format!("(if {a} < {b} {{ {b} }} else {{ {a} }})"),
        _ => {
            let from = rng.choice(TYPES).unwrap();
            format!("({} as {ty})", expression(rng, from, leaves, depth - 1))
        }
    }
}

/// Values for the inputs and for `i` with which control reaches the `let`.
fn reaching_values(rng: &mut Rng, kernel: &Kernel) -> Option<Vec<(VarId, Value)>> {
    let mut known = Vec::new();
    for input in kernel.scalar_inputs() {
        let ty = kernel.vars[input].ty;
        let (least, greatest) =
            if kernel.sizes.contains(&input) { (0, 1 << 48) } else { ty.range() };
        let value = rng.choice([least, greatest, 0, 0, 5]).unwrap() + rng.i128(-3..=3);
        known.push((input, Value::integer(ty, value.clamp(least, greatest))));
    }
    let for_loop = kernel.body[0].as_for()?;
    let [start, end, step] = [&for_loop.start, &for_loop.end, &for_loop.step]
        .map(|expr| Some(evaluate(kernel, expr, &known)?.ok()?.as_i128()));
    let (start, end, step) = (start?, end?, step?);
    let last = ((end - start) * step.signum() - 1).div_euclid(step.abs());
    let count = rng.choice([0, 1, last / 2, last]).filter(|count| (0..=last).contains(count))?;
    known.push((for_loop.var, Value::integer(Scalar::I64, start + count * step)));
    let [Stmt { kind: StmtKind::If { condition, .. }, .. }] = &for_loop.body[..] else {
        return None;
    };
    evaluate(kernel, condition, &known)?.ok()?.is_true().then_some(known)
}

#[test]
fn every_claim_holds_at_corner_values() {
    let (mut checked, mut decided) = (0, 0);
    for mut rng in (0..1200).map(Rng::with_seed) {
        let rng = &mut rng;
        let [start, end] = [(); 2].map(|()| expression(rng, "i64", &["a", "b", "c", "n", "m"], 1));
        let ty = rng.choice(["i64", "i64", "i64", "i32", "u8", "u64"]).unwrap();
        let [p, q, r, s] =
            [1, 1, 3, 1].map(|depth| expression(rng, ty, &["a", "b", "c", "n", "i", "i"], depth));
        let [first, second] = [(); 2].map(|()| rng.choice(["<", "<=", "==", "!=", ">"]).unwrap());
        let step = rng.choice([1, 1, 3, -1, -2]).unwrap();
        let body = format!(
            "for i in {start}..{end} step {step} {{ if {p} {first} {q} {{ let r = {r} {second} {s}; }} }}"
        );
        let kernel = with_body(&body);
        let (facts, test) = at_r(&kernel, |facts, value| (facts.clone(), value.clone()));
        let mut operands = Vec::new();
        test.for_each_operand(|operand| operands.push(operand));
        let verdict = facts.decide(&test);
        for known in (0..12).filter_map(|_| reaching_values(rng, &kernel)) {
            let value = |expr: &Expr| evaluate(&kernel, expr, &known).unwrap().ok();
            let total = |form: &Affine| {
                form.terms().try_fold(i128::from(form.constant), |sum, (term, coefficient)| {
                    Some(
                        sum + i128::from(value(&term.to_expr())?.as_i64())
                            * i128::from(coefficient),
                    )
                })
            };
            let Some(outcome) = value(&test) else { continue };
            assert!(
                verdict.is_none_or(|verdict| verdict == outcome.is_true()),
                "{body} at {known:?}"
            );
            (checked, decided) = (checked + 1, decided + usize::from(verdict.is_some()));
            for operand in &operands {
                let (real, exact) = (value(operand).unwrap(), facts.exact(operand));
                let (number, context) = (i128::from(real.as_i64()), format!("{body} at {known:?}"));
                assert!(facts.range(operand).contains(real.as_i128()), "{context}");
                assert_eq!(
                    value(&facts.affine(operand).to_expr()),
                    Some(real.as_i64().into()),
                    "{context}"
                );
                assert_eq!(total(&exact), Some(number), "{context}");
                let bound = |form: Option<Affine>| total(&form?);
                assert!(
                    bound(facts.least(&exact, 0)).is_none_or(|least| least <= number),
                    "{context}"
                );
                assert!(
                    bound(facts.greatest(&exact, 0)).is_none_or(|most| most >= number),
                    "{context}"
                );
            }
        }
    }
    assert!(checked > 1500 && decided > 200, "{checked} checked and {decided} decided");
}
