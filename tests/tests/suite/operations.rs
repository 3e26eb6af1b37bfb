//! Every operation and conversion, for every type and target, forced into vector lanes.
//!
//! The operands are all pairs of corner values, and all pairs whatever for 8-bit types.

use stripmine_ir::{BinOp, CmpOp, Scalar, UnOp, Value};
use stripmine_tests::data::corners;
use stripmine_tests::{Call, Failure, Machine, Placement, Recipe, Subject, Trial, test_each};

/// An expression of `a` and `b`, and its type.
type Formula = (String, Scalar);

fn binary(op: BinOp, ty: Scalar, b: &str) -> String {
    let symbols = ["+", "-", "*", "/", "%", "&", "|", "^", "<<", ">>"];
    let operators = [BinOp::Add, BinOp::Sub, BinOp::Mul, BinOp::Div, BinOp::Rem]
        .into_iter()
        .chain([BinOp::And, BinOp::Or, BinOp::Xor, BinOp::Shl, BinOp::Shr]);
    let text = match operators.zip(symbols).find(|&(operator, _)| operator == op) {
        Some((_, symbol)) => format!("a {symbol} {b}"),
        None => format!("{}(a, {b})", op.name()),
    };
    match op.divides_integers(ty) && b == "b" {
        true => format!("if b != 0 {{ {text} }} else {{ a }}"),
        false => text,
    }
}

/// `copysign` comes first, as what it does with a NaN is certain only until arithmetic has made one.
fn binary_formulas(ty: Scalar) -> Vec<Formula> {
    let operations = BinOp::ALL.into_iter().rev().filter(|op| op.accepts(ty));
    let ordered = |op: &CmpOp| ty != Scalar::Bool || matches!(op, CmpOp::Eq | CmpOp::Ne);
    let comparisons = CmpOp::ALL.into_iter().filter(ordered);
    (operations.map(|op| (binary(op, ty, "b"), ty)))
        .chain(comparisons.map(|op| (format!("a {} b", op.symbol()), Scalar::Bool)))
        .chain(ty.is_float().then(|| ("fma(a, b, -(a * b))".to_owned(), ty)))
        .chain([("if a == b { b } else { a }".to_owned(), ty)])
        .collect()
}

/// A kernel with a loop for each group of formulas, and a row of an array for each formula.
fn source(ty: Scalar, invariant: bool, groups: &[Vec<Formula>]) -> String {
    let (mut rows, mut body) = ([0; Scalar::ALL.len()], String::new());
    for group in groups {
        let (outer, b, at) = match invariant {
            true => ("for j in 0..m { let b = y[j];", "", "j, i"),
            false => ("if true {", "let b = y[i];", "i"),
        };
        body += &format!("{outer}\n@vectorize for i in 0..n {{ let a = x[i]; {b}\n");
        for (formula, result) in group {
            let row = &mut rows[*result as usize];
            body += &format!("    to_{result}[{row}, {at}] = {formula};\n");
            *row += 1;
        }
        body += "} }\n";
    }
    let (length, shape) = if invariant { ("m", "m, n") } else { ("n", "n") };
    let outputs = Scalar::ALL.into_iter().zip(rows).filter(|&(_, rows)| rows > 0);
    let outputs: String =
        outputs.map(|(ty, rows)| format!(", to_{ty}: out {ty}[{rows}, {shape}]")).collect();
    format!("kernel operations(x: {ty}[n], y: {ty}[{length}]{outputs}) {{\n{body}}}\n")
}

fn check(
    title: &str,
    text: &str,
    x: &[Value],
    y: &[Value],
    machines: &[Machine],
) -> Result<(), Failure> {
    let kernel = crate::kernel(text);
    let sizes = match kernel.sizes.len() {
        1 => format!("n={}", x.len()),
        _ => format!("n={} m={}", x.len(), y.len()),
    };
    let mut call = Call::exactly(&kernel, &Recipe::parse(&sizes).unwrap()).unwrap();
    call.fill("x", x);
    call.fill("y", y);
    call.buffers[0].placement = Placement::Offset(1);
    call.buffers[1].placement = Placement::BeforeGuard;
    let mut subject = Subject::new(format!("{title} of {}, in\n{text}", x[0].ty()), &kernel);
    let reference = subject.add_call(call).unwrap();
    assert!(
        reference.is_conclusive() && reference.outcome.result.is_ok(),
        "{title} proves nothing"
    );
    for &machine in machines {
        let trial = Trial::with_passes(machine, &["vectorize"]);
        let optimized =
            subject.optimize(&trial)?.map_err(|refusal| subject.refused(&trial, &refusal))?;
        let loops = subject.check_lowering(&trial, &optimized)?.loops;
        let vectorized = loops.iter().filter(|report| report.vector.is_some()).count();
        let expected = if machine.has_vectors() { text.matches("@vectorize").count() } else { 0 };
        assert_eq!(vectorized, expected, "vector loops in {title} on {machine}\n{text}");
    }
    Ok(())
}

fn every_value(ty: Scalar) -> Vec<Value> {
    (0..256).map(|bits| Value::from_bits(ty, bits)).collect()
}

/// The operands of one type, repeated until even the widest vector loop has run over all of them.
fn operands(ty: Scalar) -> Vec<Value> {
    let values = if ty.bits() == 8 { every_value(ty) } else { corners(ty) };
    values.iter().copied().cycle().take(values.len().max(128) + 3).collect()
}

fn pairs(values: &[Value]) -> (Vec<Value>, Vec<Value>) {
    let all = values.iter().flat_map(|&a| values.iter().map(move |&b| (a, b)));
    all.cycle().take(values.len().pow(2).max(128) + 3).unzip()
}

fn alone(formulas: Vec<Formula>) -> Vec<Vec<Formula>> {
    formulas.into_iter().map(|formula| vec![formula]).collect()
}

#[test]
fn unary_operations_and_conversions() {
    test_each(Scalar::ALL, |ty| {
        let bitcast = match ty {
            Scalar::F32 | Scalar::F64 => Some(("to_bits(a)".to_owned(), ty.unsigned())),
            Scalar::U32 => Some(("from_bits(a)".to_owned(), Scalar::F32)),
            Scalar::U64 => Some(("from_bits(a)".to_owned(), Scalar::F64)),
            _ => None,
        };
        let operations = UnOp::ALL.into_iter().filter(|op| op.accepts(ty)).map(|op| match op {
            UnOp::Neg => ("-a".to_owned(), ty),
            UnOp::Not => ("!a".to_owned(), ty),
            _ => (format!("{}(a)", op.name()), ty),
        });
        let targets = Scalar::ALL.into_iter().filter(|&to| to != Scalar::Bool);
        let casts = targets.map(|to| (format!("a as {to}"), to));
        let text =
            source(ty, false, &alone(bitcast.into_iter().chain(operations).chain(casts).collect()));
        check("unary operations", &text, &operands(ty), &operands(ty), &Machine::selected())
    });
}

#[test]
fn binary_operations_on_corner_values() {
    test_each(Scalar::ALL, |ty| {
        let (x, y) = pairs(&corners(ty));
        let text = source(ty, false, &in_groups(binary_formulas(ty)));
        check("binary operations", &text, &x, &y, &Machine::selected())
    });
}

/// Several formulas share a loop, which is quicker. The first keeps one to itself.
fn in_groups(formulas: Vec<Formula>) -> Vec<Vec<Formula>> {
    let (first, rest) = formulas.split_at(1);
    [first].into_iter().chain(rest.chunks(5)).map(<[_]>::to_vec).collect()
}

fn native_machines() -> Vec<Machine> {
    Machine::selected().into_iter().filter(|machine| machine.is_native()).collect()
}

/// A load with one use becomes a memory operand, which SSE takes only if it is aligned.
#[test]
fn binary_operations_straight_from_misaligned_memory() {
    let machines: Vec<_> =
        native_machines().into_iter().filter(|machine| machine.has_vectors()).collect();
    test_each(Scalar::ALL, |ty| {
        let x: Vec<_> = corners(ty).into_iter().cycle().take(67).collect();
        let y: Vec<_> = x.iter().rev().copied().collect();
        check("memory operands", &source(ty, false, &alone(binary_formulas(ty))), &x, &y, &machines)
    });
}

#[test]
fn binary_operations_on_all_bytes() {
    // The vector IR interpreter would take minutes.
    let machines = native_machines();
    test_each([Scalar::I8, Scalar::U8], |ty| {
        let (x, y) = pairs(&every_value(ty));
        check(
            "binary operations",
            &source(ty, false, &in_groups(binary_formulas(ty))),
            &x,
            &y,
            &machines,
        )
    });
}

#[test]
fn binary_operations_with_an_invariant_operand() {
    test_each(Scalar::ALL, |ty| {
        let text = source(ty, true, &in_groups(binary_formulas(ty)));
        let x: Vec<_> = corners(ty).into_iter().cycle().take(67).collect();
        check("invariant operands", &text, &x, &corners(ty), &Machine::selected())
    });
}

/// The constants for which the compiler has special cases, and some for which it has none.
fn constants(op: BinOp, ty: Scalar) -> Vec<String> {
    if !ty.is_integer() {
        let floats = ["0.0", "-0.0", "1.0", "-1.0", "2.0", "0.1", "inf", "nan"];
        let texts = if ty.is_float() { &floats[..] } else { &["false", "true"] };
        return texts.iter().map(|&text| text.to_owned()).collect();
    }
    let ((least, greatest), bits) = (ty.range(), i128::from(ty.bits()));
    let numbers = match op {
        _ if op.is_shift() => vec![0, 1, bits / 2, bits - 1, bits + 3],
        _ if op.divides_integers(ty) => {
            vec![1, -1, 2, 3, 7, -7, 10, 16, -16, least, greatest, greatest / 2 + 2]
        }
        BinOp::Mul | BinOp::MulHi => vec![0, 1, -1, 2, 3, 9, 100, least],
        _ => vec![0, 1, -1, least],
    };
    let mut values: Vec<_> = numbers.into_iter().map(|number| Value::integer(ty, number)).collect();
    values.retain(|value| value.bits() != 0 || !op.divides_integers(ty));
    values.iter().map(|value| format!("{value}{ty}")).collect()
}

#[test]
fn binary_operations_with_a_constant_operand() {
    test_each(Scalar::ALL, |ty| {
        let group = |op| constants(op, ty).iter().map(|b| (binary(op, ty, b), ty)).collect();
        let mut groups: Vec<Vec<_>> =
            BinOp::ALL.into_iter().rev().filter(|op| op.accepts(ty)).map(group).collect();
        for b in constants(BinOp::Add, ty).iter().filter(|_| ty != Scalar::Bool) {
            groups.push(
                CmpOp::ALL.map(|op| (format!("a {} {b}", op.symbol()), Scalar::Bool)).to_vec(),
            );
        }
        let text = source(ty, false, &groups);
        check("constant operands", &text, &operands(ty), &operands(ty), &Machine::selected())
    });
}
