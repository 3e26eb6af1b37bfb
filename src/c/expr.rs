//! Expressions in C. Each has the C type of its own, or `int` with a value in its type's range.

use std::fmt;

use crate::{Element, Scalar, Value};
use stripmine_ir::loops::{Expr, ExprKind, Place, Relation};
use stripmine_ir::{BinOp, UnOp};

use super::declarations::scalar;
use super::function::Function;
use super::names;

/// How tightly an expression binds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Conditional,
    /// `&&` and `||`, which get brackets where they meet, as compilers ask.
    Logical,
    Comparison,
    /// Shifts and bitwise operators, which get brackets wherever they meet arithmetic or a comparison.
    Bitwise,
    Sum,
    Product,
    Prefix,
    Atom,
}

pub struct Code {
    text: String,
    level: Level,
}

impl Code {
    fn new(level: Level, text: String) -> Code {
        Code { text, level }
    }

    fn atom(text: impl Into<String>) -> Code {
        Code::new(Level::Atom, text.into())
    }

    fn call(function: &str, operands: &[Code]) -> Code {
        let operands: Vec<_> = operands.iter().map(|operand| operand.text.as_str()).collect();
        Code::atom(format!("{function}({})", operands.join(", ")))
    }

    /// The text, in brackets unless it binds at least as tightly as `level`.
    fn at(&self, level: Level) -> String {
        if self.level >= level { self.text.clone() } else { format!("({})", self.text) }
    }

    /// The text as one side of a comparison.
    pub fn compared(&self) -> String {
        self.at(Level::Sum)
    }

    fn prefixed(&self, prefix: &str) -> Code {
        let doubles_a_minus = prefix == "-" && self.text.starts_with('-');
        let operand = self.at(if doubles_a_minus { Level::Atom } else { Level::Prefix });
        Code::new(Level::Prefix, format!("{prefix}{operand}"))
    }

    fn cast(&self, ty: Scalar) -> Code {
        self.prefixed(&format!("({})", scalar(ty)))
    }

    /// Undoes C's promotion to `int`.
    fn wrapped(self, ty: Scalar) -> Code {
        if ty.is_integer() && ty.bits() < 32 { self.cast(ty) } else { self }
    }
}

impl fmt::Display for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

pub fn literal(value: Value) -> Code {
    let ty = value.ty();
    let text = match ty {
        _ if value.is_nan() => return not_finite("NAN", value),
        _ if ty.is_float() && value.as_f64().is_infinite() => return not_finite("INFINITY", value),
        Scalar::I32 | Scalar::I64 if value.as_i128() == ty.range().0 => {
            format!("INT{}_MIN", ty.bits())
        }
        Scalar::F32 => format!("{value}f"),
        Scalar::U32 => format!("{value}u"),
        Scalar::U64 => format!("{value}ull"),
        _ => value.to_string(),
    };
    Code::new(if text.starts_with('-') { Level::Prefix } else { Level::Atom }, text)
}

fn not_finite(name: &str, value: Value) -> Code {
    let magnitude = Code::atom(name);
    let signed =
        if value.as_f64().is_sign_negative() { magnitude.prefixed("-") } else { magnitude };
    if value.ty() == Scalar::F64 { signed.cast(Scalar::F64) } else { signed }
}

/// Whether the C for an `i64` expression may have the type `int`, as a small literal does.
fn is_plain_int(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Const(_) => expr.ty == Scalar::I64,
        ExprKind::Select(parts) => is_plain_int(&parts[1]) && is_plain_int(&parts[2]),
        _ => false,
    }
}

/// Lines for the corners that C leaves undefined, which a programmer who knows the data leaves out.
fn unless_in_range(lines: &[String], value: &str) -> String {
    let lines = lines.join("\n    ");
    format!("#ifndef STRIPMINE_IN_RANGE\n    {lines}\n#endif\n    return {value};")
}

impl Function<'_> {
    pub(super) fn expr(&mut self, expr: &Expr) -> Code {
        let ty = expr.ty;
        match &expr.kind {
            ExprKind::Const(value) => literal(*value),
            ExprKind::Var(var) => match self.kernel.vars[*var].fixed {
                Some(value) if ty == Scalar::I64 => literal(value).cast(ty),
                Some(value) => literal(value),
                None => Code::atom(&self.names.vars[*var]),
            },
            ExprKind::Load(call) if self.is_math_call(call) => {
                let arguments: Vec<_> = call.indices().map(|each| self.expr(each)).collect();
                Code::call(&libm(&self.kernel.arrays[call.array].name, ty), &arguments)
            }
            // Any byte but zero is true, which C does not promise of a `bool`.
            ExprKind::Load(place) if ty == Scalar::Bool => Code::new(
                Level::Comparison,
                format!("*(const uint8_t *)&{} != 0", self.place(place)),
            ),
            ExprKind::Load(place) => Code::atom(self.place(place)),
            ExprKind::Unary(op, a) => self.unary(*op, a),
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b),
            ExprKind::Compare(op, a, b) => {
                let (a, b) = (self.expr(a).compared(), self.expr(b).compared());
                Code::new(Level::Comparison, format!("{a} {} {b}", op.symbol()))
            }
            ExprKind::Fma(parts) => {
                Code::call(&libm("fma", ty), &parts.each_ref().map(|part| self.expr(part)))
            }
            ExprKind::Cast(a) if a.ty.is_float() && ty.is_integer() => {
                let (least, greatest) = ty.range();
                let beyond = literal(Value::float(a.ty, (greatest + 1) as f64));
                let [least, greatest] = [least, greatest].map(|n| literal(Value::integer(ty, n)));
                let saturation = [
                    format!("if (!(a > {least})) return a == a ? {least} : 0;"),
                    format!("if (a >= {beyond}) return {greatest};"),
                ];
                self.helper(&format!("{ty}_from"), ty, &[a], &unless_in_range(&saturation, "a"))
            }
            ExprKind::Cast(a) => self.expr(a).cast(ty),
            ExprKind::Bitcast(a) => {
                let (from, to) = (scalar(a.ty), scalar(ty));
                let body = format!("    return (union {{ {from} from; {to} to; }}){{a}}.to;");
                self.helper(&format!("{ty}_bits"), ty, &[a], &body)
            }
            ExprKind::Select(parts) => self.select(expr, parts),
            ExprKind::Relation(relation, places) => self.relation(*relation, places),
            ExprKind::Exact(condition) => self.exact(condition),
        }
    }

    /// See [`stripmine_frontend::Options::for_printing`].
    fn is_math_call(&self, place: &Place) -> bool {
        let array = &self.kernel.arrays[place.array];
        array.shape.is_empty() && matches!(array.element, Element::Scalar(_))
    }

    /// `expr` with its full width, as one operand of an operator must be.
    fn wide(&mut self, expr: &Expr) -> Code {
        if is_plain_int(expr) { self.expr(expr).cast(expr.ty) } else { self.expr(expr) }
    }

    fn unary(&mut self, op: UnOp, a: &Expr) -> Code {
        let (ty, bits) = (a.ty, a.ty.bits());
        let (unsigned, long) = (scalar(ty.unsigned()), if bits == 64 { "ll" } else { "" });
        let value = match op {
            UnOp::Neg if self.wrapped_flag.is_some() && ty == Scalar::I64 => {
                return self.binary(BinOp::Sub, &Expr::int(0), a);
            }
            UnOp::Neg => return self.wide(a).prefixed("-").wrapped(ty),
            UnOp::Not if ty == Scalar::Bool => return self.expr(a).prefixed("!"),
            UnOp::Not => return self.wide(a).prefixed("~").wrapped(ty),
            UnOp::Abs if ty.is_float() => return Code::call(&libm("fabs", ty), &[self.expr(a)]),
            UnOp::Round => return Code::call(&libm("nearbyint", ty), &[self.expr(a)]),
            UnOp::Sqrt | UnOp::Floor | UnOp::Ceil | UnOp::Trunc => {
                return Code::call(&libm(op.name(), ty), &[self.expr(a)]);
            }
            UnOp::Abs if !ty.is_signed() => return self.expr(a),
            UnOp::Abs => "a < 0 ? -a : a".to_owned(),
            UnOp::Popcount => format!("__builtin_popcount{long}(({unsigned})a)"),
            UnOp::Clz if bits < 32 => {
                format!("a ? __builtin_clz(({unsigned})a) - {} : {bits}", 32 - bits)
            }
            UnOp::Clz | UnOp::Ctz => format!("a ? __builtin_{}{long}(a) : {bits}", op.name()),
        };
        self.helper(op.name(), ty, &[a], &format!("    return {value};"))
    }

    fn binary(&mut self, op: BinOp, a: &Expr, b: &Expr) -> Code {
        let (ty, bits) = (a.ty, a.ty.bits());
        if let (BinOp::Add | BinOp::Sub | BinOp::Mul, Scalar::I64) = (op, ty)
            && let Some(flag) = self.wrapped_flag.clone()
        {
            return self.watched(op, a, b, &flag);
        }
        let unsigned = scalar(ty.unsigned());
        // Dividing the least integer by -1 traps.
        let may_trap = ty.is_signed() && bits >= 32 && b.as_int().is_none_or(|b| b == -1);
        let guarded = |by_minus_one: &str, value: &str| {
            unless_in_range(&[format!("if (b == -1) return {by_minus_one};")], value)
        };
        let rotation = |towards: &str, back: &str| {
            let (a, last) = (format!("({unsigned})a"), bits - 1);
            format!("    return {a} {towards} (b & {last}) | {a} {back} (-({unsigned})b & {last});")
        };
        let body = match op {
            BinOp::Add => return self.infix(a, "+", b, Level::Sum).wrapped(ty),
            BinOp::Sub => return self.infix(a, "-", b, Level::Sum).wrapped(ty),
            // Promoted to `int`, the product could overflow.
            BinOp::Mul if ty == Scalar::U16 => "    return (uint32_t)a * b;".to_owned(),
            BinOp::Mul => return self.infix(a, "*", b, Level::Product).wrapped(ty),
            BinOp::Div if may_trap => guarded("-a", "a / b"),
            BinOp::Rem if may_trap => guarded("0", "a % b"),
            BinOp::FloorDiv if ty.is_signed() => {
                guarded("-a", "a / b - (a % b != 0 && (a < 0) != (b < 0))")
            }
            BinOp::FloorRem if ty.is_signed() => {
                guarded("0", "a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0)")
            }
            BinOp::Div | BinOp::FloorDiv => {
                return self.infix(a, "/", b, Level::Product).wrapped(ty);
            }
            BinOp::Rem | BinOp::FloorRem => return self.infix(a, "%", b, Level::Product),
            BinOp::And => return self.infix(a, "&", b, Level::Bitwise),
            BinOp::Or => return self.infix(a, "|", b, Level::Bitwise),
            BinOp::Xor => return self.infix(a, "^", b, Level::Bitwise),
            BinOp::Shl => return self.shift(a, "<<", b).wrapped(ty),
            BinOp::Shr => return self.shift(a, ">>", b),
            BinOp::CopySign => {
                return Code::call(&libm("copysign", ty), &[self.expr(a), self.expr(b)]);
            }
            BinOp::Min => "    return b < a ? b : a;".to_owned(),
            BinOp::Max => "    return b > a ? b : a;".to_owned(),
            BinOp::Rotl => rotation("<<", ">>"),
            BinOp::Rotr => rotation(">>", "<<"),
            BinOp::MulHi => {
                let double = match (bits, ty.is_signed()) {
                    (64, true) => "__int128".to_owned(),
                    (64, false) => "unsigned __int128".to_owned(),
                    (_, signed) => scalar(Scalar::integer(bits * 2, signed)),
                };
                format!("    return ({double})a * b >> {bits};")
            }
        };
        self.helper(op.name(), ty, &[a, b], &body)
    }

    fn infix(&mut self, a: &Expr, symbol: &str, b: &Expr, level: Level) -> Code {
        let (left, right) = match level {
            Level::Sum => (Level::Sum, Level::Product),
            Level::Product => (Level::Product, Level::Prefix),
            _ => (Level::Prefix, Level::Prefix),
        };
        let a = if is_plain_int(b) { self.wide(a) } else { self.expr(a) };
        Code::new(level, format!("{} {symbol} {}", a.at(left), self.expr(b).at(right)))
    }

    fn shift(&mut self, a: &Expr, symbol: &str, count: &Expr) -> Code {
        let bits = a.ty.bits();
        let count = match count.as_const() {
            Some(count) => (count.bits() % u64::from(bits)).to_string(),
            None => format!("({} & {})", self.expr(count).at(Level::Prefix), bits - 1),
        };
        Code::new(Level::Bitwise, format!("{} {symbol} {count}", self.wide(a).at(Level::Prefix)))
    }

    fn select(&mut self, whole: &Expr, [condition, then, otherwise]: &[Expr; 3]) -> Code {
        let (symbol, a, b, continues) = match (whole.as_and(), whole.as_or()) {
            (Some((a, b)), _) => ("&&", a, b, a.as_and().is_some()),
            (_, Some((a, b))) => ("||", a, b, a.as_or().is_some() && a.as_and().is_none()),
            _ => {
                let [condition, then] =
                    [condition, then].map(|part| self.expr(part).at(Level::Logical));
                let text = format!("{condition} ? {then} : {}", self.expr(otherwise));
                return Code::new(Level::Conditional, text);
            }
        };
        let a = self.expr(a).at(if continues { Level::Logical } else { Level::Comparison });
        Code::new(Level::Logical, format!("{a} {symbol} {}", self.expr(b).at(Level::Comparison)))
    }

    fn relation(&mut self, relation: Relation, places: &[Place; 2]) -> Code {
        let [a, b] = places.each_ref().map(|place| {
            let is_pointer = place.subscripts.is_empty() && place.fields.is_empty();
            format!("(uintptr_t){}{}", if is_pointer { "" } else { "&" }, self.place(place))
        });
        if relation == Relation::Offset {
            return Code::new(Level::Prefix, format!("(int64_t)({b} - {a})"));
        }
        if relation == Relation::Identical {
            return Code::new(Level::Comparison, format!("{a} == {b}"));
        }
        let kernel = self.kernel;
        let [m, n] = places
            .each_ref()
            .map(|place| self.expr(&kernel.footprint(place).bytes).at(Level::Prefix));
        Code::new(
            Level::Logical,
            format!("{m} == 0 || {n} == 0 || {a} + {m} <= {b} || {b} + {n} <= {a}"),
        )
    }

    /// The condition holds, and none of the arithmetic in it has set a flag.
    fn exact(&mut self, condition: &Expr) -> Code {
        let flag = self.names.fresh("wrapped", 1);
        let outer = self.wrapped_flag.replace(flag.clone());
        let condition = self.expr(condition).at(Level::Prefix);
        self.wrapped_flag = outer;
        self.names.release(&flag);
        Code::atom(format!("({{ bool {flag} = false; {condition} && !{flag}; }})"))
    }

    /// Arithmetic inside an `exact`.
    fn watched(&mut self, op: BinOp, a: &Expr, b: &Expr, flag: &str) -> Code {
        let name = format!("stripmine_exact_{}", op.name());
        self.helpers.insert(format!(
            "static inline int64_t {name}(int64_t a, int64_t b, bool *wrapped) {{\n    \
             *wrapped |= __builtin_{}_overflow(a, b, &a);\n    return a;\n}}\n",
            op.name()
        ));
        Code::call(&name, &[self.expr(a), self.expr(b), Code::atom(format!("&{flag}"))])
    }

    pub(super) fn place(&mut self, place: &Place) -> String {
        let array = &self.kernel.arrays[place.array];
        let (mut text, mut indices) = (self.names.arrays[place.array].clone(), place.indices());
        let (mut element, mut rank) = (&array.element, array.shape.len());
        let mut separator = if rank == 0 { "->" } else { "." };
        let mut fields = place.fields.iter();
        loop {
            for index in indices.by_ref().take(rank) {
                // C takes any integer as a subscript.
                let index = match &index.kind {
                    ExprKind::Cast(narrow) if narrow.ty.is_integer() && narrow.ty.bits() < 64 => {
                        narrow
                    }
                    _ => index,
                };
                text += &format!("[{}]", self.expr(index));
            }
            let (Some(&field), Element::Record(record)) = (fields.next(), element) else {
                return text;
            };
            let field = &record.fields[field];
            text += &format!("{separator}{}", names::local(&field.name));
            (element, rank, separator) = (&field.element, field.shape.len(), ".");
        }
    }

    /// Calls a small function of the operands `a` and `b`, which is defined above the kernels.
    fn helper(&mut self, name: &str, result: Scalar, operands: &[&Expr], body: &str) -> Code {
        let name = format!("stripmine_{name}_{}", operands[0].ty);
        let params =
            operands.iter().zip(["a", "b"]).map(|(x, name)| format!("{} {name}", scalar(x.ty)));
        let params = params.collect::<Vec<_>>().join(", ");
        let definition =
            format!("static inline {} {name}({params}) {{\n{body}\n}}\n", scalar(result));
        self.helpers.insert(definition);
        Code::call(&name, &operands.iter().map(|operand| self.expr(operand)).collect::<Vec<_>>())
    }
}

fn libm(name: &str, ty: Scalar) -> String {
    format!("{name}{}", if ty == Scalar::F32 { "f" } else { "" })
}
