//! Machine code at every offset from a cache line. A wrong claim of alignment crashes here.

use stripmine_ir::target::Target;
use stripmine_ir::vector::{Module, Op};
use stripmine_passes::{Options, optimize};
use stripmine_tests::{Call, Machine, Placement, Recipe, Subject, Trial, Variation, test_each};

const KERNELS: [&str; 6] = [
    "kernel add(a: f32[n], b: f32[n], c: out f32[n]) { for i in 0..n { c[i] = a[i] + b[i]; } }",
    "kernel in_place(k: f64, a: mut f64[n]) { for i in 1..n { a[i] *= k; } }",
    "kernel widen(a: u8[n], b: out i32[n], c: out u16[n]) {
        for i in 0..n { b[i] = a[i] as i32 - 7; if a[i] > 3 { c[i] = a[i] as u16; } } }",
    "kernel downwards(a: i16[n], b: mut i16[n]) { for i in n - 1..=0 step -1 { b[i] ^= a[i]; } }",
    "kernel running(a: i32[n], b: out i32[n]) -> i32 {
        let mut sum: i32 = 0; for i in 0..n { sum += a[i]; b[i] = a[i] + i as i32; } return sum; }",
    "kernel rows(a: mut u32[3, n]) { for r in 0..3 { for i in 0..n { a[r, i] += 1; } } }",
];

/// Long enough for peeling to pay.
const SIZES: &str = "n=1031";

fn native_machines() -> impl Iterator<Item = Machine> {
    Machine::selected().into_iter().filter(|machine| machine.is_native() && machine.has_vectors())
}

/// `call`, with its first buffer at `offset` and each other one `spread` further.
fn placed(call: &Call, offset: usize, spread: usize) -> Call {
    let mut call = call.clone();
    for (index, buffer) in call.buffers.iter_mut().enumerate() {
        buffer.placement = Placement::Offset((offset + index * spread) % 64);
    }
    call
}

#[test]
fn every_offset_gives_the_same_result() {
    test_each(KERNELS, |text| {
        let kernel = crate::kernel(text);
        let call =
            Call::random(&kernel, &Recipe::parse(SIZES).unwrap(), 1, Variation::default()).unwrap();
        let mut subject = Subject::new(&kernel.name, &kernel);
        let reference = subject.add_call(call.clone()).unwrap().clone();
        let calls =
            (0..64).flat_map(|offset| [0, 4, 21].map(|spread| placed(&call, offset, spread)));
        subject.references = calls.map(|call| reference.placed_like(&call)).collect();
        for machine in native_machines() {
            for trial in [Trial::new(machine), Trial::with_passes(machine, &["vectorize", "peel"])]
            {
                let optimized = subject.optimize(&trial)?.expect("it compiles");
                subject.check_lowering(&trial, &optimized)?;
            }
        }
        Ok::<(), stripmine_tests::Failure>(())
    });
}

#[test]
fn a_fast_sum_does_not_depend_on_the_address() {
    let kernel = crate::kernel(
        "@fast kernel scaled(a: f32[n], b: out f32[n]) -> f32 {
            let mut sum: f32 = 0.0; for i in 0..n { b[i] = a[i] * 3.0; sum += a[i]; } return sum; }",
    );
    let recipe = Recipe::parse(&format!("{SIZES} a=random:-1000:1000")).unwrap();
    let call = Call::exactly(&kernel, &recipe).unwrap();
    for machine in native_machines() {
        let compiled = Subject::new("scaled", &kernel).require(&Trial::new(machine)).unwrap();
        let module = &compiled.lowered.module;
        let code = stripmine_jit::Code::new(module, &machine.target()).unwrap();
        let sum = |offset| {
            let call = placed(&call, offset, 0);
            stripmine_tests::run::native(&kernel, module, &code, &call).unwrap().result.unwrap()
        };
        for offset in 1..64 {
            assert_eq!(sum(offset), sum(0), "at offset {offset} on {machine}");
        }
    }
}

#[test]
fn stores_that_bypass_the_caches_are_right_at_every_offset() {
    let kernel = crate::kernel(KERNELS[0]);
    let call =
        Call::random(&kernel, &Recipe::parse(SIZES).unwrap(), 1, Variation::default()).unwrap();
    let mut subject = Subject::new(&kernel.name, &kernel);
    let reference = subject.add_call(call.clone()).unwrap().clone();
    let calls = (0..64).map(|offset| placed(&call, offset, 4));
    subject.references = calls.map(|call| reference.placed_like(&call)).collect();
    for machine in Machine::selected().into_iter().filter(|machine| machine.target().is_wide()) {
        let target = Target { fast_streaming: true, caches: [1024; 3], ..machine.target() };
        let optimized = optimize(&kernel, &Options::new(target)).unwrap();
        let lowered = subject.check_lowering(&Trial::new(machine), &optimized).unwrap();
        let entry = &lowered.module.functions[Module::ENTRY];
        assert!(entry.live_insts().any(|value| *entry.op(value) == Op::Fence));
    }
}
