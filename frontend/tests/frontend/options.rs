//! Choosing a kernel, setting constants, and reading the literals that do so.

use stripmine_frontend::{Options, parse_value};
use stripmine_ir::Scalar;
use stripmine_ir::loops::print;

use crate::support::try_compile;

const FILE: &str = "const TAPS: i32 = 3; const TWICE: i32 = 2 * TAPS; const TABLE: u8[1] = [1];
    kernel blur(gain: f32, x: mut f32[n, TWICE]) { x[0, 0] *= gain; }
    kernel other(m: u8) {}";

fn printed(kernel: &str, constants: &[(&str, &str)], fast_math: bool) -> String {
    let constants = constants.iter().map(|&(name, value)| (name.into(), value.into())).collect();
    let options =
        Options { fast_math, constants, kernel: Some(kernel.to_owned()), ..Options::default() };
    try_compile(FILE, &options).map_or_else(|errors| errors, |program| print::program(&program))
}

#[test]
fn constants_override_and_fix() {
    let constants = [("TAPS", "5"), ("n", "0x10"), ("gain", "-0.5"), ("m", "1")];
    assert_eq!(
        printed("blur", &constants, true),
        "@fixed(gain, -0.5)\n@fixed(n, 16)\n@fast\nkernel blur(gain: f32, x: mut f32[n, 10]) {\n    x[0, 0] *= gain;\n}\n"
    );
}

#[test]
fn bad_options_are_named() {
    for (kernel, constant, expected) in [
        ("blurr", ("n", "1"), "no kernel `blurr`; the kernels are `blur`, `other`"),
        ("blur", ("taps", "1"), "did you mean `TAPS`?"),
        ("blur", ("x", "1"), "cannot set `x`: it is no constant, size or scalar parameter"),
        ("blur", ("TAPS", "1.5"), "cannot set `TAPS`: `1.5` is not a valid i32"),
        ("blur", ("TABLE", "1"), "cannot set `TABLE`: it is an array"),
        ("blur", ("n", "-1"), "cannot set `n`: a size lies in 0..=2^48"),
        ("other", ("m", "256"), "`256` does not fit u8, whose range is 0..=255"),
    ] {
        let errors = printed(kernel, &[constant], false);
        assert!(errors.contains(expected), "{errors}");
    }
}

#[test]
fn single_values() {
    let read = |text, ty| parse_value(text, ty).map(|value| value.to_string()).ok();
    for (text, ty, expected) in [
        ("+1_000", Scalar::I16, "1000"),
        ("−128", Scalar::I8, "-128"),
        ("b'a'", Scalar::U8, "97"),
        ("3", Scalar::F32, "3.0"),
        (".5f32", Scalar::F32, "0.5"),
        ("-inf", Scalar::F64, "-inf"),
        ("true", Scalar::Bool, "true"),
    ] {
        assert_eq!(read(text, ty).as_deref(), Some(expected));
    }
    for text in ["", "-", "--1", "1 2", "1x", "0x", "1u8", "1e3", "nan", "b''", "1..2", "é"] {
        assert_eq!(read(text, Scalar::I32), None, "{text}");
    }
    assert_eq!([read("1e39", Scalar::F32), read("1", Scalar::Bool)], [None, None]);
}

#[test]
fn there_is_one_step_for_the_file_and_one_for_each_chosen_kernel() {
    let source = stripmine_ir::Source::new("k.loop", FILE);
    for (kernel, expected) in [(None, 3), (Some("other".to_owned()), 2)] {
        let (options, mut steps) = (Options { kernel, ..Options::default() }, 0);
        stripmine_frontend::parse_in_steps(&source, &options, || steps += 1).unwrap();
        assert_eq!(steps, expected);
    }
}
