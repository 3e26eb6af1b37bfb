//! What the reference interpreter and the verifier offer beside the meaning of kernels, which the
//! files in `cases/meaning` pin down.

use stripmine_ir::loops::interpret::{
    Argument, Event, Location, Observer, evaluate, run, run_observed,
};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Expr, For, Kernel, Label, Place, Stmt, StmtKind};
use stripmine_ir::{FaultKind, Scalar, Value};

const SHIFT: &str = "kernel shift(a: mut u8[n]) -> u8 {
    let mut last: u8 = 0;
    for i in 1..n step 2 { a[i] = a[i + 1]; last = 7; }
    return last;
}";

fn arguments(n: i64) -> [Argument; 2] {
    [Argument::Array(1), Argument::Scalar(n.into())]
}

fn the_loop(kernel: &mut Kernel) -> &mut For {
    let StmtKind::For(for_loop) = &mut kernel.body[1].kind else { panic!("no loop") };
    for_loop
}

fn the_store(kernel: &mut Kernel) -> (&mut Place, &mut Expr) {
    let StmtKind::Store(place, value) = &mut the_loop(kernel).body[0].kind else {
        panic!("no store")
    };
    (place, value)
}

#[derive(Default)]
struct Trace {
    /// Whether it writes, the byte, and the count and value of the iteration.
    elements: Vec<(bool, usize, u64, i64)>,
    false_proofs: usize,
    steps: usize,
}

impl Observer for Trace {
    fn may_continue(&mut self) -> bool {
        self.steps += 1;
        self.steps < 100
    }

    fn access(&mut self, event: &Event) {
        if let (Location::Memory(_, at), [iteration]) = (event.location, event.iterations) {
            self.elements.push((event.write, at, iteration.count, iteration.value));
        }
    }

    fn false_proof(&mut self, _: &Place) {
        self.false_proofs += 1;
    }
}

#[test]
fn an_observer_sees_each_access_with_its_iteration() {
    let (mut trace, mut memory) = (Trace::default(), [9, 0, 1, 2, 3, 4]);
    let result = run_observed(&crate::kernel(SHIFT), &arguments(5), &mut memory, &mut trace);
    assert_eq!((result, memory), (Some(Ok(vec![7u8.into()])), [9, 0, 2, 2, 4, 4]));
    assert_eq!(
        trace.elements,
        [(false, 3, 0, 1), (true, 2, 0, 1), (false, 5, 1, 3), (true, 4, 1, 3)]
    );
}

#[test]
fn an_observer_can_stop_an_endless_loop() {
    let kernel = crate::kernel("kernel forever() { while true {} }");
    assert_eq!(run_observed(&kernel, &[], &mut [], &mut Trace::default()), None);
}

#[test]
fn a_subscript_is_checked_even_if_it_is_marked_as_in_bounds() {
    let mut kernel = crate::kernel(SHIFT);
    let (place, value) = the_store(&mut kernel);
    place.subscripts[0].index = Expr::int(5);
    #[expect(clippy::disallowed_methods, reason = "this proof is meant to be false")]
    place.subscripts[0].vouch();
    *value = Expr::constant(0u8);
    let mut trace = Trace::default();
    let fault = run_observed(&kernel, &arguments(5), &mut [0; 9], &mut trace).unwrap().unwrap_err();
    assert_eq!(
        (fault.site.kind, fault.values, trace.false_proofs),
        (FaultKind::OutOfBounds, [5, 5], 1)
    );
}

#[test]
fn a_failed_allocation_is_a_fault() {
    let kernel = crate::kernel("kernel big(n: i64, m: i64) { let mut t: f64[n, m]; }");
    let values = |n: i64, m: i64| {
        let result = run(&kernel, &[n, m].map(|size| Argument::Scalar(size.into())), &mut []);
        result.err().map(|fault| (fault.site.kind, fault.values[0]))
    };
    assert_eq!(values(1 << 48, 1 << 10), Some((FaultKind::Allocation, 1 << 61)));
    assert_eq!(values(1 << 48, 1 << 48), Some((FaultKind::Allocation, -1)));
    assert_eq!(values(1 << 48, 0), None);
}

#[test]
fn an_extent_is_evaluated_from_what_is_known() {
    let kernel = crate::kernel("kernel k(parts: i32, x: u8[n], y: u8[(n + 7) / parts as i64]) {}");
    let extent = &kernel.arrays[kernel.array_params().last().unwrap()].shape[0];
    let given = |values: &[Value]| {
        let known: Vec<_> = kernel.scalar_inputs().zip(values.iter().copied()).collect();
        evaluate(&kernel, extent, &known).map(|result| result.map_err(|fault| fault.site.kind))
    };
    assert_eq!(given(&[8i32.into(), 17i64.into()]), Some(Ok(3i64.into())));
    assert_eq!(given(&[0i32.into(), 17i64.into()]), Some(Err(FaultKind::ZeroDivisor)));
    assert_eq!(given(&[8i32.into()]), None);
}

#[test]
fn the_verifier_finds_each_kind_of_damage() {
    type Damage = fn(&mut Kernel);
    let damages: [(&str, Damage); 11] = [
        ("declared twice", |kernel| kernel.body.insert(0, kernel.body[0].clone())),
        ("outside its scope", |kernel| kernel.body.swap(0, 1)),
        ("immutable", |kernel| kernel.vars.values_mut().for_each(|var| var.mutable = false)),
        ("needs u8", |kernel| *the_store(kernel).1 = Expr::int(1)),
        ("is marked u8", |kernel| *the_store(kernel).1 = Expr { ty: Scalar::U8, ..Expr::int(1) }),
        ("cannot be fast", |kernel| the_store(kernel).1.fast = true),
        ("stops short", |kernel| the_store(kernel).0.subscripts.clear()),
        ("no fields", |kernel| the_store(kernel).0.fields.push(0)),
        ("constant 0", |kernel| the_loop(kernel).step = Expr::int(0)),
        ("not inside", |kernel| {
            kernel.body.push(Stmt::new(StmtKind::Continue(Label(0)), kernel.span))
        }),
        ("`return` is missing", |kernel| kernel.body.truncate(2)),
    ];
    for (complaint, damage) in damages {
        let mut kernel = crate::kernel(SHIFT);
        damage(&mut kernel);
        let verdict = verify(&kernel);
        assert!(
            verdict.as_ref().is_err_and(|said| said.contains(complaint)),
            "{complaint}: {verdict:?}"
        );
    }
}
