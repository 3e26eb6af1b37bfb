//! The quick tests of a guard hold just when the guard does.

use fastrand::Rng;
use stripmine_analysis::{Assumption, Assumptions};
use stripmine_ir::Value;
use stripmine_ir::loops::interpret::evaluate;
use stripmine_ir::loops::{Expr, Kernel, StmtKind};

use crate::kernel;

/// The conditions, and the kernel whose one parameter they test.
fn parsed(conditions: &[String]) -> (Kernel, Vec<Expr>) {
    let lets: String = conditions.iter().map(|it| format!("let r = {it};")).collect();
    let kernel = kernel(&format!("kernel k(x: i64) {{ {lets} }}"));
    let values = kernel.body.iter().filter_map(|stmt| match &stmt.kind {
        StmtKind::Let(_, value) => Some(value.clone()),
        _ => None,
    });
    let values = values.collect();
    (kernel, values)
}

fn quick_tests(kernel: &Kernel, check: &Expr, conditions: &[Expr]) -> Vec<Expr> {
    let mut assumptions = Assumptions::default();
    conditions.iter().for_each(|it| assumptions.add(Assumption::Holds(it.clone())));
    assumptions.quick_tests(kernel, std::slice::from_ref(check)).concat()
}

#[test]
fn the_guard_of_a_small_block_is_one_range() {
    let texts =
        ["(8 * x) as u64 <= 4096", "exact(-7 * x <= 0)", "exact(7 * x + 7 < 8 * x)", "8 * x > 7"];
    let (kernel, conditions) = parsed(&texts.map(String::from));
    assert_eq!(quick_tests(&kernel, &conditions[0], &conditions[1..]).len(), 1);
}

#[test]
fn ranges_agree_with_the_conditions_that_they_replace() {
    let mut rng = Rng::with_seed(1);
    for _ in 0..400 {
        let mut line = || format!("{} * (x + {})", rng.i64(-9..10), rng.i64(-20..20));
        let lines = [(); 5].map(|()| line());
        let mut order = || ["<", "<=", ">", ">="][rng.usize(..4)];
        let texts = [
            format!("({}) as u64 <= 281474976710656", lines[0]),
            format!("exact({} {} {})", lines[1], order(), lines[2]),
            format!("{} {} {}", lines[3], order(), lines[4]),
        ];
        let (kernel, conditions) = parsed(&texts);
        let quick = quick_tests(&kernel, &conditions[0], &conditions[1..]);
        let input = kernel.scalar_inputs().next().expect("it has one");
        let centres =
            (1..10).flat_map(|by| [i64::MAX / by, i64::MIN / by, (1 << 48) / by, 30 * (by - 5)]);
        for x in centres.map(|it| it.wrapping_add(rng.i64(-22..22))) {
            let holds = |test: &Expr| {
                let value = evaluate(&kernel, test, &[(input, Value::from(x))]);
                value.expect("it reads only `x`").expect("it cannot fail").is_true()
            };
            assert_eq!(quick.iter().all(holds), conditions.iter().all(holds), "{texts:?} at {x}");
        }
    }
}
