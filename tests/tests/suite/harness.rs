//! The harness can fail, and fails for the right reasons.

use std::process::Command;

use stripmine_ir::loops::{ExprKind, walk_exprs_mut};
use stripmine_tests::case::{Case, Settings};
use stripmine_tests::shrink::shrink;
use stripmine_tests::{Call, Failure, Machine, Placement, Recipe, Subject, Trial};

/// What the harness has against `other` as a version of `original`. Both are bodies of one kernel.
fn objection(directive: &str, original: &str, other: &str) -> Option<String> {
    let signature = "kernel k(x: f32[n], y: mut f32[n], z: mut u32[n])";
    let [original, other] = [original, other]
        .map(|body| crate::kernel(&format!("{directive} {signature} {{ {body} }}")));
    let mut subject = Subject::new("k", &original);
    for seed in 0..8 {
        subject.add_random_calls(&Settings { seed, ..Settings::default() }).unwrap();
    }
    subject.references.iter().find_map(|reference| reference.check_version(&other).err())
}

fn map(statement: &str) -> String {
    format!("for i in 0..n {{ {statement} }}")
}

#[test]
fn it_notices_the_usual_mistakes() {
    let copy = map("y[i] = x[i];");
    for (mistake, original, other) in [
        ("a short loop", &copy, "for i in 0..n - n % 2 { y[i] = x[i]; }"),
        ("a long loop", &copy, "for i in 0..=n { y[i] = x[i]; }"),
        ("an ignored overlap", &copy, "for i in n - 1..=0 step -1 { y[i] = x[i]; }"),
        ("a quieted NaN", &copy, &map("y[i] = x[i] * 1.0;")),
        ("a lost sign of zero", &map("y[i] = x[i] * 1.0;"), &map("y[i] = x[i] + 0.0;")),
        ("swapped operands", &map("y[i] = min(x[i], y[i]);"), &map("y[i] = min(y[i], x[i]);")),
        ("a lost fault", &map("let unused = 1 / z[i];"), ""),
        ("reassociation", &map("y[i] = x[i] + y[i] + 3.0;"), &map("y[i] = x[i] + (y[i] + 3.0);")),
    ] {
        assert!(objection("", original, other).is_some(), "{mistake} goes unnoticed");
    }
    assert!(objection("@fast", &map("y[i] += x[i];"), &map("y[i] -= x[i];")).is_some());
}

#[test]
fn it_allows_what_the_language_leaves_open() {
    let negated_nan = "let v = x[i] * y[i]; let w = if v != v { -v } else { v };";
    for (directive, original, other) in [
        ("", "y[i] = x[i] * y[i];", &*format!("{negated_nan} y[i] = w;")),
        ("", "z[i] = to_bits(x[i] * y[i]);", &format!("{negated_nan} z[i] = to_bits(w);")),
        ("@fast", "y[i] = (x[i] + y[i]) * 3.0;", "y[i] = x[i] * 3.0 + y[i] * 3.0;"),
    ] {
        assert_eq!(objection(directive, &map(original), &map(other)), None, "{other}");
    }
}

/// Whether the language says what `body` gives for these values of `x`.
fn is_known(body: &str, x: &str) -> bool {
    let signature = "kernel k(x: f32[n], y: mut f32[n])";
    let kernel =
        crate::kernel(&format!("@fast {signature} {{ let mut r: f32 = 1; {body} y[0] = r; }}"));
    let call = Call::exactly(&kernel, &Recipe::parse(&format!("x={x}")).unwrap()).unwrap();
    Subject::new("k", &kernel).add_call(call).unwrap().is_conclusive()
}

#[test]
fn fast_arithmetic_is_exact_only_if_it_is_so_in_every_order() {
    let (sum, product) = (map("r += x[i];"), map("r *= x[i];"));
    let in_memory = map("y[0] = if i < 0 { 0.0 } else { -y[0] - x[i] };");
    for (body, x, is_exact) in [
        (&sum, "1000000,-3,0.25,nan", true),
        (&sum, "-1,16777216,-16777216,1", false),
        (&sum, "0.1", false),
        (&product, "3,0,2.5,-7", true),
        (&product, "0,1000,1000,1000", false),
        (&product, "0,0.0009765625,0.0009765625,0.0009765625", false),
        (&product, "inf", false),
        (&in_memory, "6000000,6000000", true),
        (&in_memory, "6000000,6000000,6000000", false),
    ] {
        assert_eq!(is_known(body, x), is_exact, "{body} of {x}");
    }
}

#[test]
fn a_promise_is_false_if_two_iterations_of_one_run_meet() {
    for (body, x, is_kept) in [
        ("@ivdep for i in 0..n { y[x[i] as i64] += 1.0; }", "2,0,1", true),
        ("@ivdep for i in 0..n { y[x[i] as i64] = 1.0; }", "2,0,2", false),
        ("@ivdep for i in 0..n { y[i] = y[x[i] as i64]; }", "0,1,0", false),
        ("@ivdep for i in 1..n { y[i] = y[0]; }", "0,0,0", true),
        ("for j in 0..2 { @ivdep for i in 0..2 { y[i + j] = 1.0; } }", "0,0,0", true),
    ] {
        assert_eq!(is_known(body, x), is_kept, "{body} of {x}");
    }
}

/// Runs code whose subscript is wrongly marked as in bounds, so that it reads one byte too many.
fn overrun(machine: Machine) -> Failure {
    let kernel = crate::kernel("kernel last(x: u8[n]) -> u8 { return x[n]; }");
    let mut call = Call::exactly(&kernel, &Recipe::parse("n=5").unwrap()).unwrap();
    call.buffers[0].placement = Placement::BeforeGuard;
    let (mut subject, trial) = (Subject::new("the overrun", &kernel), Trial::new(machine));
    subject.add_call(call).unwrap();
    let mut optimized = subject.optimize(&trial).unwrap().unwrap();
    optimized.assumptions = Default::default();
    walk_exprs_mut(&mut optimized.fast.body, &mut |expr| {
        if let ExprKind::Load(place) = &mut expr.kind {
            #[expect(clippy::disallowed_methods, reason = "this proof is meant to be false")]
            place.subscripts[0].vouch();
        }
    });
    let proof = subject.check_optimized(&trial, &optimized).unwrap_err();
    assert!(proof.detail.contains("`x[n]` is marked as in bounds"), "{proof}");
    subject.check_lowering(&trial, &optimized).map(drop).unwrap_err()
}

#[test]
fn the_vector_interpreter_stops_an_overrun() {
    let foreign = Machine::ALL.into_iter().find(|machine| !machine.is_native()).unwrap();
    let failure = overrun(foreign);
    assert!(failure.detail.contains("which it may not"), "{failure}");
}

#[test]
fn a_guard_page_stops_an_overrun_and_the_crash_names_its_kernel() {
    const IN_CHILD: &str = "STRIPMINE_TEST_OVERRUN";
    if std::env::var_os(IN_CHILD).is_some() {
        panic!("it did not crash: {}", overrun(Machine::OFF));
    }
    let folder = tempfile::tempdir().unwrap();
    let mut this_test = Command::new(std::env::current_exe().unwrap());
    let output = this_test
        .arg("a_guard_page_stops")
        .env(IN_CHILD, "1")
        .current_dir(&folder)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), None, "{output:?}");
    let failure = Failure::parse(&String::from_utf8_lossy(&output.stderr)).unwrap();
    assert_eq!(failure.culprit, "the machine code crashes or hangs");
    assert!(failure.detail.starts_with("the overrun, called with n=5"), "{failure}");
}

#[test]
fn a_false_expectation_fails() {
    for (above, beside, complaint) in [
        ("// run: x=1,2 => x=2,4", "", "x=2,3"),
        ("// run: x=1,2 => error: zero", "", "it succeeds"),
        ("// loop has: while", "", "should have `while`"),
        ("// pases: unroll", "", "is no setting"),
        ("// args: y=3", "", "no parameter or size `y`"),
        ("", "//~ vectorized", "expected `vectorized`"),
        ("", "//~ access x[i] gather", "expected `access x[i] gather`"),
        ("", "//~ error type", "expected `error type`"),
        ("", "//~^ scalar", "found nothing"),
        ("", "oops", "oops"),
    ] {
        let text = format!(
            "// targets: avx2\n{above}\nkernel k(x: mut i32[n]) {{\n\
             @scalar for i in 0..n {{ x[i] += 1; }} {beside}\n}}"
        );
        let failures =
            Case::parse("k.loop", &text).map_or_else(|one| vec![one], |case| case.check(None));
        let said: String = failures.iter().map(Failure::to_string).collect();
        assert!(said.contains(complaint), "for\n{text}\nit says: {said}");
    }
}

#[test]
fn a_panic_becomes_a_failure_that_survives_printing() {
    let (culprit, trial) = ("a pass".to_owned(), "// targets: avx2\n".to_owned());
    let watched = Failure { culprit, trial: trial.clone(), detail: "seed 7".to_owned() };
    let failure = watched.watch(|| panic!("no such lane")).unwrap_err();
    let read = Failure::parse(&format!("noise\n{failure}")).unwrap();
    assert!(read.culprit.contains("harness.rs"), "{read}");
    assert_eq!((read.trial, &*read.detail), (trial, "seed 7\nno such lane"));
}

#[test]
fn shrinking_keeps_only_what_matters() {
    let kernel = crate::kernel(
        "kernel k(a: i32, x: i32[n], y: mut i32[n], z: mut f32[m]) -> i32 {
            let mut sum = a;
            for j in 0..m { z[j] *= 2.0; }
            @unroll(4) for i in 0..n {
                sum += x[i];
                if x[i] > a { y[i] = (popcount(y[i] * 3 + sum) - a) * x[i]; } else { continue; }
            }
            return sum;
        }",
    );
    let fails = |text: &str| text.contains("popcount(y[") && text.contains("split");
    let shrunk =
        shrink(&kernel, &Settings::default(), "// passes: fuse,split,unroll\n", fails).unwrap();
    let words: String = shrunk.split_whitespace().collect();
    assert!(words.starts_with("//passes:split//"), "{shrunk}");
    assert!(words.ends_with("kernelk(y:muti32[n]){leti:i64=0;y[i]=popcount(y[i]);}"), "{shrunk}");
}

#[test]
fn a_call_that_an_emulator_has_no_memory_for_is_too_large() {
    let kernel = crate::kernel("kernel k(bytes: i64) { let mut t: u8[bytes]; }");
    for (bytes, fits) in [(1 << 20, true), (1 << 25, false)] {
        let call = Call::exactly(&kernel, &Recipe::parse(&format!("bytes={bytes}")).unwrap());
        assert_eq!(Subject::new("k", &kernel).add_call(call.unwrap()).is_ok(), fits, "{bytes}");
    }
}
