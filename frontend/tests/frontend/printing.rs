//! The printer's text reads well, and parses back to the same loop IR.

use fastrand::Rng;
use stripmine_ir::loops::interpret::{Argument, run};
use stripmine_ir::loops::{
    Expr, ExprKind, Kernel, Param, Stmt, StmtKind, VarId, print, walk_exprs,
};
use stripmine_ir::{BinOp, CmpOp, Scalar, Span, UnOp, Value};

use crate::support::{TOUR, body, compile, kernel};

#[test]
fn source_in_the_printers_style_is_left_as_it_is() {
    let text = r#"packed record Pair { key: u8, values: f32[2] }

const HEX: u8[4] = b"01\"3";

const SIGNS: i8[2, 2] = [[1, -1], [-1, 1]];

@fixed(n, 64)
@fast
kernel k(s: u32, pairs: mut restrict Pair[n], y: out f32[n + 1, 2]) -> (i64, bool) {
    let s = s as i64;
    let mut sum: f32 = 0.0;
    @ivdep
    @unroll(4)
    'rows: for i in n - 1..=0 step -1 {
        for j in 0..2 {
            if pairs[i].key == HEX[j] && !(s < 0 || s > 9) {
                continue 'rows;
            } else if SIGNS[j, pairs[i].key & 1] < 0 {
                break;
            }
            sum -= (y[i, j] + 1.0) * -pairs[i].values[j];
        }
    }
    for i in 0..n {
        if (pairs[i].values[0] < y[i, 0] || pairs[i].values[1] < y[i, 1])
                && (pairs[i].key as u32) << 8 != 0
                && disjoint(pairs, y) {
            pairs[i].key <<= s;
        }
    }
    require(exact(n * s > 0) || identical(y[0], y), bad_extent, y, n);
    return (s - (n - 1), sum > 0.5);
}
"#;
    assert_eq!(print::program(&compile(text)), text);
}

#[test]
fn printing_again_changes_nothing() {
    let printed = print::program(&compile(TOUR));
    assert_eq!(print::program(&compile(&printed)), printed);
}

#[test]
fn fast_flags_survive() {
    let flags = |kernel: &Kernel| {
        let mut flags = Vec::new();
        walk_exprs(&kernel.body, &mut |expr| {
            if expr.ty.is_float() && matches!(expr.kind, ExprKind::Binary(..)) {
                flags.push(expr.fast);
            }
        });
        flags
    };
    let original = kernel(TOUR);
    assert!(flags(&original).contains(&true) && flags(&original).contains(&false));
    assert_eq!(flags(&kernel(&print::kernel(&original))), flags(&original));
}

#[test]
fn names_that_inlining_brings_together_stay_apart() {
    let text = "const T: i64[1] = [5];
        fn f(x: i64) -> i64 { let t = T[x]; t }
        kernel k(T: i64) -> i64 { let t = T + 1; f(T) + t }";
    assert_eq!(body(text), "let t = T + 1; let t_2 = T_2[T]; return t_2 + t;");

    let text = "kernel abs(x: f32[n]) -> f32 { 0 } kernel k(x: f32) -> f32 { tanh(x) }";
    compile(&print::program(&compile(text)));
}

/// Random expressions of every type, with no more in common with source than the verifier demands.
struct Generator {
    rng: Rng,
    kernel: Kernel,
}

impl Generator {
    fn value(&mut self, ty: Scalar) -> Value {
        let top = 1 << (ty.bits() - 1);
        match self.rng.usize(..4) {
            0 if ty.is_float() => Value::float(ty, self.pick([f64::INFINITY, -0.0, 0.1, f64::NAN])),
            0 => Value::from_bits(ty, self.pick([top, top - 1, u64::MAX])),
            1 => Value::from_bits(ty, self.rng.u64(..)),
            _ if ty == Scalar::Bool => self.rng.bool().into(),
            _ => Value::from(self.rng.i64(-3..70)).cast(ty),
        }
    }

    fn pick<T: Copy, const N: usize>(&mut self, choices: [T; N]) -> T {
        choices[self.rng.usize(..N)]
    }

    fn expr(&mut self, ty: Scalar, depth: u32) -> Expr {
        let (other, unary, binary) =
            (self.pick(Scalar::ALL), self.pick(UnOp::ALL), self.pick(BinOp::ALL));
        let (comparison, choice) = (self.pick(CmpOp::ALL), self.rng.usize(..9));
        if depth == 0 {
            let variable = self.kernel.read(VarId(ty as u32));
            return if choice < 3 { variable } else { Expr::constant(self.value(ty)) };
        }
        let mut operand = |ty| self.expr(ty, depth - 1);
        match choice {
            0 if unary.accepts(ty) => Expr::unary(unary, operand(ty)),
            1 => Expr::select(operand(Scalar::Bool), operand(ty), operand(ty)),
            2 | 3 if ty == Scalar::Bool => {
                Expr::compare(comparison, operand(other), operand(other))
            }
            2 => operand(other).cast(ty),
            3 if ty.is_float() => {
                Expr::new(ExprKind::Bitcast(Box::new(operand(ty.unsigned()))), ty, Span::default())
            }
            4.. if binary.accepts(ty) => Expr::binary(binary, operand(ty), operand(ty)),
            _ => operand(ty),
        }
    }
}

#[test]
fn random_expressions_keep_their_types_and_values() {
    let mut generator = Generator { rng: Rng::with_seed(7), kernel: Kernel::default() };
    generator.kernel.name = "k".to_owned();
    for ty in Scalar::ALL {
        let var = generator.kernel.new_var(ty.name(), ty, false, Span::default());
        generator.kernel.params.push(Param::Scalar(var));
    }
    for _ in 0..2500 {
        let (ty, mut original) = (generator.pick(Scalar::ALL), generator.kernel.clone());
        let var = original.new_var("let", ty, false, Span::default());
        let statements =
            [StmtKind::Let(var, generator.expr(ty, 4)), StmtKind::Return(vec![original.read(var)])];
        original.body = statements.map(|kind| Stmt::new(kind, Span::default())).into();
        original.results = vec![ty];

        let printed = print::kernel(&original);
        let args = Scalar::ALL.map(|ty| Argument::Scalar(generator.value(ty)));
        let result = |kernel| run(kernel, &args, &mut []).map_err(|fault| fault.site.kind);
        assert_eq!(result(&kernel(&printed)), result(&original), "{printed}");
    }
}

#[test]
fn empty_lists_under_long_names_print_as_valid_source() {
    let name = "n".repeat(200);
    for source in
        [format!("kernel {name}() {{}}"), format!("record {name} {{}} kernel k(r: {name}) {{}}")]
    {
        let printed = print::kernel(&kernel(&source));
        assert_eq!(print::kernel(&kernel(&printed)), printed);
    }
}
