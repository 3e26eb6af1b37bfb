//! The math functions against higher precision: `f32` against the C library's `f64`, and `f64`
//! against a table of exact values.

use std::f64::consts::{FRAC_PI_2, PI};

use stripmine_ir::loops::interpret::{Argument, run};
use stripmine_ir::loops::{Kernel, walk_exprs, walk_stmts};
use stripmine_ir::{Scalar, Value};

use crate::support::kernel;

type Reference = fn(f64, f64) -> f64;

const FUNCTIONS: [(&str, Reference); 17] = [
    ("exp", |x, _| x.exp()),
    ("exp2", |x, _| x.exp2()),
    ("expm1", |x, _| x.exp_m1()),
    ("log", |x, _| x.ln()),
    ("log2", |x, _| x.log2()),
    ("log10", |x, _| x.log10()),
    ("log1p", |x, _| x.ln_1p()),
    ("pow", f64::powf),
    ("sin", |x, _| x.sin()),
    ("cos", |x, _| x.cos()),
    ("tan", |x, _| x.tan()),
    ("asin", |x, _| x.asin()),
    ("acos", |x, _| x.acos()),
    ("atan", |x, _| x.atan()),
    ("atan2", f64::atan2),
    ("tanh", |x, _| x.tanh()),
    ("erf", |x, _| libm::erf(x)),
];

struct Function {
    name: &'static str,
    ty: Scalar,
    kernel: Kernel,
}

impl Function {
    fn new(name: &'static str, ty: Scalar) -> Function {
        let args = if is_binary(name) { "x, y" } else { "x" };
        let text = format!("@fast kernel k(x: {ty}, y: {ty}) -> {ty} {{ {name}({args}) }}");
        Function { name, ty, kernel: kernel(&text) }
    }

    fn call(&self, x: f64, y: f64) -> f64 {
        let args = [x, y].map(|value| Argument::Scalar(Value::float(self.ty, value)));
        run(&self.kernel, &args, &mut []).expect("a math function never fails")[0].as_f64()
    }

    fn round(&self, value: f64) -> f64 {
        Value::float(self.ty, value).as_f64()
    }

    fn ulp(&self, value: f64) -> f64 {
        let binade = f64::from_bits(value.to_bits() & f64::INFINITY.to_bits());
        match self.ty {
            Scalar::F32 => binade.max(f32::MIN_POSITIVE.into()) * f64::from(f32::EPSILON),
            _ => binade.max(f64::MIN_POSITIVE) * f64::EPSILON,
        }
    }

    /// Zeros, infinities and NaNs must be met exactly, and anything else within `tolerance` ULP.
    fn check(&self, reference: Reference, x: f64, y: f64, tolerance: f64) {
        let (x, y) = (self.round(x), self.round(y));
        let (found, exact) = (self.call(x, y), reference(x, y));
        let is_right = match self.round(exact) {
            rounded if rounded.is_nan() => found.is_nan(),
            rounded if exact == 0.0 || rounded.is_infinite() => {
                found.to_bits() == rounded.to_bits()
            }
            _ => (found - exact).abs() <= tolerance * self.ulp(exact),
        };
        assert!(is_right, "{} {}({x:e}, {y:e}) is {found:e}, not {exact:e}", self.ty, self.name);
    }
}

fn is_binary(name: &str) -> bool {
    matches!(name, "pow" | "atan2")
}

/// For `f64` the reference itself may be one ULP off.
const TOLERANCES: [(Scalar, f64); 2] = [(Scalar::F32, 2.0), (Scalar::F64, 3.0)];

#[test]
fn random_arguments_of_every_magnitude() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (name, reference) in FUNCTIONS {
        for (ty, tolerance) in TOLERANCES {
            let function = Function::new(name, ty);
            let mut argument = || match rng.usize(..4) {
                0 => Value::from_bits(ty, rng.u64(..)).as_f64(),
                kind => (2.0 * rng.f64() - 1.0) * [1.0, 8.0, 120.0][kind - 1],
            };
            (0..1000).for_each(|_| function.check(reference, argument(), argument(), tolerance));
        }
    }
}

#[test]
fn special_cases_of_c99() {
    for (ty, tolerance) in TOLERANCES {
        let infinity = Value::float(ty, f64::INFINITY).bits();
        let least_normal = infinity & infinity.wrapping_neg();
        let edges = [1, 3, least_normal - 1, least_normal, infinity - 1, infinity, infinity + 1];
        let edges = edges.map(|bits| Value::from_bits(ty, bits).as_f64());
        let ordinary = [0.0, 0.5, 1.0, 2.0, 2.5, 3.0, FRAC_PI_2, PI, 8388609.0, 1e30];
        let values: Vec<_> = edges.into_iter().chain(ordinary).flat_map(|x| [x, -x]).collect();
        // Arithmetic would make the NaN quiet, and C99 says nothing of any other.
        let values: Vec<_> =
            values.iter().map(|&x| if x.is_nan() { f64::NAN } else { x }).collect();
        for (name, reference) in FUNCTIONS {
            let function = Function::new(name, ty);
            for &x in &values {
                let seconds = if is_binary(name) { &values[..] } else { &[0.0] };
                seconds.iter().for_each(|&y| function.check(reference, x, y, tolerance));
            }
        }
    }
}

#[test]
fn f64_is_within_two_ulp_of_the_exact_values() {
    for (name, _) in FUNCTIONS {
        let function = Function::new(name, Scalar::F64);
        let lines = include_str!("math_reference.txt").lines();
        let rows: Vec<_> =
            lines.filter_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).collect();
        assert!(rows.len() > 30, "{name} has too few values");
        for row in rows {
            let numbers: Vec<f64> = row.split(' ').map(|number| number.parse().unwrap()).collect();
            let [.., rounded, excess] = numbers[..] else { panic!("{row} is too short") };
            let found = function.call(numbers[0], numbers[1]);
            let error = (found - rounded) / function.ulp(rounded) - excess;
            assert!(error.abs() <= 2.0, "{name} {row} is {found:e}, {error} ULP off");
        }
    }
}

#[test]
fn results_that_people_expect_to_be_exact() {
    for ty in [Scalar::F32, Scalar::F64] {
        let at = |name, x| Function::new(name, ty).call(x, 0.0);
        assert_eq!([at("exp", 0.0), at("cos", 0.0), at("tanh", 50.0), at("erf", 9.0)], [1.0; 4]);
        assert_eq!([at("exp2", -140.0), at("log2", 1024.0)], [2f64.powi(-140), 10.0]);
        let (pow, log10) = (Function::new("pow", ty), Function::new("log10", ty));
        for power in 0..=10 {
            assert_eq!(log10.call(10f64.powi(power), 0.0), power.into());
        }
        for (base, power) in (-20..=20).flat_map(|base| (0..6).map(move |power| (base, power))) {
            assert_eq!(pow.call(base.into(), power.into()), i32::pow(base, power as u32).into());
        }
    }
}

#[test]
fn inlined_math_is_strict_cannot_fail_and_lies_at_its_call() {
    for (name, _) in FUNCTIONS {
        let Function { kernel, .. } = Function::new(name, Scalar::F32);
        let call = "@fast kernel k(x: f32, y: f32) -> f32 { ".len() as u32;
        let within_call = call..call + format!("{name}(x, y)").len() as u32;
        walk_stmts(&kernel.body, &mut |stmt| assert!(!stmt.is_loop() && stmt.span.start == call));
        walk_exprs(&kernel.body, &mut |expr| {
            assert!(!expr.fast && !expr.can_fail(), "{name}: {expr:?}");
            let is_located = expr.as_const().is_some() || within_call.contains(&expr.span.start);
            assert!(is_located, "{name}: {expr:?}");
        });
    }
}
