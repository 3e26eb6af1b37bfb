//! Formulas of a kernel's integer inputs as C that needs no header, and that is defined for all values.

use stripmine_frontend::c::nests::scalar_name;
use stripmine_ir::loops::{Expr, ExprKind, VarId};
use stripmine_ir::{BinOp, Scalar, UnOp};

/// Has the type and the value of `expr`, with `name` for each variable. Gives `None` for an operation that
/// no size is likely to need.
pub fn formula(expr: &Expr, name: &dyn Fn(VarId) -> Option<String>) -> Option<String> {
    let (ty, operand) = (scalar_name(expr.ty), |it: &Expr| formula(it, name));
    let unsigned = |it: &Expr| Some(format!("(unsigned long long){}", operand(it)?));
    let text = match &expr.kind {
        _ if expr.ty.is_float() => return None,
        ExprKind::Const(value) => format!("{}ull", value.as_i64() as u64),
        ExprKind::Var(var) => name(*var)?,
        ExprKind::Cast(a) => operand(a)?,
        ExprKind::Unary(UnOp::Neg, a) => format!("-{}", unsigned(a)?),
        ExprKind::Unary(UnOp::Not, a) if a.ty == Scalar::Bool => format!("!{}", operand(a)?),
        ExprKind::Unary(UnOp::Not, a) => format!("~{}", operand(a)?),
        ExprKind::Compare(op, a, b) => format!("{} {} {}", operand(a)?, op.symbol(), operand(b)?),
        ExprKind::Select(parts) => {
            format!("{} ? {} : {}", operand(&parts[0])?, operand(&parts[1])?, operand(&parts[2])?)
        }
        ExprKind::Binary(op, a, b) => {
            use BinOp::*;
            // A statement expression evaluates each operand once, however they nest.
            let with_names = |value: &str| {
                let (a, b) = (operand(a)?, operand(b)?);
                Some(format!("__extension__({{ {ty} __p[2] = {{{a}, {b}}}; {value}; }})"))
            };
            let wrapping = |symbol| Some(format!("{} {symbol} {}", unsigned(a)?, unsigned(b)?));
            let count = || Some(format!("({} & {})", unsigned(b)?, expr.ty.bits() - 1));
            // A division by zero gives 0. The source does not get to it, or has no meaning.
            let divided = |value: &str, by_minus_one: &str| {
                let sign = if expr.ty.is_signed() {
                    format!("__p[1] == -1 ? {by_minus_one} : ")
                } else {
                    String::new()
                };
                with_names(&format!("!__p[1] ? 0 : {sign}{value}"))
            };
            let negated = format!("({ty})-(unsigned long long)__p[0]");
            match op {
                Add => wrapping('+')?,
                Sub => wrapping('-')?,
                Mul => wrapping('*')?,
                And => wrapping('&')?,
                Or => wrapping('|')?,
                Xor => wrapping('^')?,
                Shl => format!("{} << {}", unsigned(a)?, count()?),
                Shr => format!("{} >> {}", operand(a)?, count()?),
                Min => with_names("__p[1] < __p[0] ? __p[1] : __p[0]")?,
                Max => with_names("__p[1] > __p[0] ? __p[1] : __p[0]")?,
                Div => divided("__p[0] / __p[1]", &negated)?,
                Rem => divided("__p[0] % __p[1]", "0")?,
                FloorDiv if b.as_int() > Some(0) => {
                    with_names("__p[0] / __p[1] - (__p[0] % __p[1] < 0)")?
                }
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(format!("({ty})({text})"))
}
