//! Prints expressions and places.

use super::Printer;
use super::names::identifier;
use crate::loops::{Array, ArrayId, Expr, ExprKind, Place, VarId};
use crate::{BinOp, Element, Scalar, UnOp, Value};

/// What the surroundings of an expression tell the checker about its type.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    /// They decide it, so that no literal needs a suffix.
    Typed,
    /// They do not, so that literals alone would be `i64` or `f64`.
    Free,
    /// They take any integer, and convert it to `i64`.
    Index,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Precedence {
    /// That of an `if`, which reads best in parentheses anywhere but on its own.
    Any,
    Or,
    And,
    Compare,
    BitOr,
    BitXor,
    BitAnd,
    Shift,
    Sum,
    Product,
    Cast,
    Prefix,
    Atom,
}

pub fn operator(op: BinOp) -> Option<(&'static str, Precedence)> {
    Some(match op {
        BinOp::Add => ("+", Precedence::Sum),
        BinOp::Sub => ("-", Precedence::Sum),
        BinOp::Mul => ("*", Precedence::Product),
        BinOp::Div => ("/", Precedence::Product),
        BinOp::Rem => ("%", Precedence::Product),
        BinOp::And => ("&", Precedence::BitAnd),
        BinOp::Or => ("|", Precedence::BitOr),
        BinOp::Xor => ("^", Precedence::BitXor),
        BinOp::Shl => ("<<", Precedence::Shift),
        BinOp::Shr => (">>", Precedence::Shift),
        _ => return None,
    })
}

fn precedence(expr: &Expr) -> Precedence {
    match &expr.kind {
        ExprKind::Binary(op, ..) => operator(*op).map_or(Precedence::Atom, |(_, level)| level),
        ExprKind::Unary(UnOp::Neg | UnOp::Not, _) => Precedence::Prefix,
        ExprKind::Compare(..) => Precedence::Compare,
        ExprKind::Cast(_) => Precedence::Cast,
        ExprKind::Select(_) if expr.as_and().is_some() => Precedence::And,
        ExprKind::Select(_) if expr.as_or().is_some() => Precedence::Or,
        ExprKind::Select(_) => Precedence::Any,
        _ => Precedence::Atom,
    }
}

/// Whether this is an operation that can be `fast`.
pub fn is_relaxable(expr: &Expr) -> bool {
    expr.ty.is_float()
        && matches!(expr.kind, ExprKind::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, ..))
}

/// Whether the text of `expr` has its type without any suffix or context.
pub fn is_typed(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Const(value) => value.ty() == Scalar::Bool,
        ExprKind::Unary(_, a) => is_typed(a),
        ExprKind::Binary(op, a, b) => is_typed(a) || (!op.is_shift() && is_typed(b)),
        ExprKind::Fma(parts) => parts.iter().any(is_typed),
        ExprKind::Select(parts) => parts[1..].iter().any(is_typed),
        _ => true,
    }
}

/// A constant, for a context that gives its type.
pub fn literal(value: Value) -> String {
    let ty = value.ty();
    let usual_nan = if ty == Scalar::F32 { Value::from(f32::NAN) } else { Value::from(f64::NAN) };
    if value.is_nan() && value != usual_nan {
        format!("from_bits({:#x}{})", value.bits(), ty.unsigned())
    } else if ty.is_integer() && !ty.is_signed() && looks_like_mask(value.bits()) {
        format!("{:#x}", value.bits())
    } else {
        value.to_string()
    }
}

/// Large, and not round in decimal.
fn looks_like_mask(bits: u64) -> bool {
    bits >= 0xffff && !bits.is_multiple_of(1000)
}

impl<'k> Printer<'k> {
    pub(super) fn var(&mut self, var: VarId) {
        self.text += self.names.vars.get(&var).unwrap_or(&self.kernel.vars[var].name);
    }

    pub(super) fn array(&mut self, array: ArrayId) {
        self.text += self.names.arrays.get(&array).unwrap_or(&self.kernel.arrays[array].name);
    }

    pub(super) fn place(&mut self, place: &Place) {
        let is_message = self.fast.is_none();
        let array = &self.kernel.arrays[place.array];
        if let Some(text) = is_message.then(|| self.kernel.quote(place.span)).flatten() {
            // The operands of `a @ b` are read in the span of the product, which names its result.
            let is_result = |other: &Array| other.span == place.span && other.name == text;
            let is_operand = self.kernel.arrays.values().any(is_result);
            return self.put(if is_operand { &array.name } else { &text });
        }
        let (mut element, mut indices) = (&array.element, place.indices());
        self.array(place.array);
        self.subscripts(indices.by_ref().take(array.shape.len()));
        for &field in &place.fields {
            let Element::Record(record) = element else { unreachable!("a scalar has no fields") };
            let field = &record.fields[field];
            self.put(format_args!(".{}", identifier(&field.name)));
            self.subscripts(indices.by_ref().take(field.shape.len()));
            element = &field.element;
        }
    }

    /// The IR has no calls. To show one all the same, the C importer subscripts a scalar of rank 0.
    fn function_name(&self, place: &Place) -> Option<&'k str> {
        let array = &self.kernel.arrays[place.array];
        let is_scalar = array.shape.is_empty() && place.fields.is_empty();
        (is_scalar && !place.subscripts.is_empty()).then_some(&array.name)
    }

    fn subscripts<'e>(&mut self, indices: impl ExactSizeIterator<Item = &'e Expr>) {
        if indices.len() > 0 {
            self.put("[");
            self.separated(indices, |this, index| this.expr(index, Context::Index));
            self.put("]");
        }
    }

    pub(super) fn expr(&mut self, expr: &Expr, context: Context) {
        self.operand(expr, context, Precedence::Any);
    }

    /// An expression that a block follows.
    pub(super) fn header_expr(&mut self, expr: &Expr, context: Context) {
        self.operand(expr, context, Precedence::Or);
    }

    /// Whether `expr` has to be written inside `fast(…)` or `strict(…)`.
    pub(super) fn needs_mode(&self, expr: &Expr) -> bool {
        is_relaxable(expr) && self.fast == Some(!expr.fast)
    }

    /// Prints `expr`, in parentheses if it binds less tightly than `least`.
    pub(super) fn operand(&mut self, expr: &Expr, context: Context, least: Precedence) {
        if let (ExprKind::Cast(narrow), Context::Index) = (&expr.kind, context)
            && narrow.ty.is_integer()
        {
            return self.operand(narrow, Context::Free, least);
        }
        // Only literals of the usual types can do without a context, and the first decides for all.
        let is_usual = matches!(expr.ty, Scalar::I64 | Scalar::F64);
        let typed = context == Context::Typed || is_usual || is_typed(expr);
        let context = if typed { Context::Typed } else { Context::Free };
        if self.needs_mode(expr) {
            self.put(if expr.fast { "fast(" } else { "strict(" });
            self.fast = Some(expr.fast);
            self.operation(expr, context);
            self.fast = Some(!expr.fast);
            self.put(")");
        } else if precedence(expr) < least {
            self.put("(");
            self.operation(expr, context);
            self.put(")");
        } else {
            self.operation(expr, context);
        }
    }

    /// `context` is that of the first operand that has the type of the result.
    fn operation(&mut self, expr: &Expr, context: Context) {
        match &expr.kind {
            ExprKind::Const(value) => self.constant(*value, context),
            ExprKind::Var(var) => self.var(*var),
            ExprKind::Load(place) if let Some(name) = self.function_name(place) => {
                self.call(name, place.indices(), Context::Free)
            }
            ExprKind::Load(place) => self.place(place),
            ExprKind::Unary(op @ (UnOp::Neg | UnOp::Not), a) => {
                self.put(if *op == UnOp::Neg { "-" } else { "!" });
                // The sign would become part of a literal, which then might not fit.
                let joins = *op == UnOp::Neg && a.as_const().is_some();
                self.put(if joins { "(" } else { "" });
                self.operand(a, context, Precedence::Atom);
                self.put(if joins { ")" } else { "" });
            }
            ExprKind::Unary(op, a) => self.call(op.name(), [&**a], context),
            ExprKind::Binary(op, a, b) => self.binary(*op, a, b, context),
            ExprKind::Compare(op, a, b) => {
                // A comparison lends a type only to a side that is still without one.
                let context = if is_typed(b) { Context::Typed } else { Context::Free };
                self.operand(a, context, Precedence::BitOr);
                self.put(format_args!(" {} ", op.symbol()));
                self.operand(b, Context::Typed, Precedence::BitOr);
            }
            ExprKind::Fma(parts) => self.call("fma", parts.iter(), context),
            ExprKind::Cast(a) => {
                self.operand(a, Context::Free, Precedence::Cast);
                self.put(format_args!(" as {}", expr.ty));
            }
            ExprKind::Bitcast(a) => {
                let name = if expr.ty.is_float() { "from_bits" } else { "to_bits" };
                self.call(name, [&**a], Context::Free);
            }
            ExprKind::Select(parts) => self.select(expr, parts, context),
            ExprKind::Relation(relation, places) => {
                self.put(relation.name());
                self.put("(");
                self.separated(places.iter(), Self::place);
                self.put(")");
            }
            ExprKind::Exact(condition) => self.call("exact", [&**condition], Context::Typed),
        }
    }

    fn constant(&mut self, value: Value, context: Context) {
        let text = literal(value);
        if context == Context::Typed || text.ends_with(')') {
            self.put(text);
        } else if text.ends_with("inf") || text == "nan" {
            self.put(format_args!("from_bits({:#x}{})", value.bits(), value.ty().unsigned()));
        } else {
            self.put(format_args!("{text}{}", value.ty()));
        }
    }

    fn call<'e>(&mut self, name: &str, args: impl IntoIterator<Item = &'e Expr>, first: Context) {
        self.put(format_args!("{name}("));
        self.separated(args.into_iter().enumerate(), |this, (position, arg)| {
            this.expr(arg, if position == 0 { first } else { Context::Typed })
        });
        self.put(")");
    }

    fn binary(&mut self, op: BinOp, a: &Expr, b: &Expr, context: Context) {
        let Some((symbol, level)) = operator(op) else {
            if !op.is_shift() {
                return self.call(op.name(), [a, b], context);
            }
            self.put(format_args!("{}(", op.name()));
            self.expr(a, context);
            self.put(", ");
            self.count(b, Precedence::Any);
            return self.put(")");
        };
        // Few people know how shifts and bitwise operators bind, so they get parentheses anyway.
        let tighter = match level {
            Precedence::Sum => Precedence::Product,
            Precedence::Shift => Precedence::Prefix,
            _ => Precedence::Cast,
        };
        self.operand(a, context, if precedence(a) == level { level } else { tighter });
        self.put(format_args!(" {symbol} "));
        if op.is_shift() {
            self.count(b, tighter)
        } else {
            self.operand(b, Context::Typed, tighter)
        }
    }

    /// The count of a shift, which may have any integer type.
    pub(super) fn count(&mut self, count: &Expr, least: Precedence) {
        match &count.kind {
            ExprKind::Const(value) => self.put(value.as_i64()),
            ExprKind::Cast(original) if original.ty.is_integer() => {
                self.operand(original, Context::Free, least)
            }
            _ => self.operand(count, Context::Free, least),
        }
    }

    fn select(&mut self, expr: &Expr, parts: &[Expr; 3], context: Context) {
        let logical = expr.as_and().map(|sides| (sides, " && ", Precedence::And));
        if let Some(((a, b), symbol, level)) =
            logical.or(expr.as_or().map(|sides| (sides, " || ", Precedence::Or)))
        {
            // Both are associative, whatever they leave unevaluated.
            self.operand(a, Context::Typed, level);
            self.put(symbol);
            return self.operand(b, Context::Typed, level);
        }
        let [condition, then, otherwise] = parts;
        self.put("if ");
        self.header_expr(condition, Context::Typed);
        self.put(" { ");
        self.expr(then, context);
        let chained = precedence(otherwise) == Precedence::Any;
        self.put(if chained { " } else " } else { " } else { " });
        self.expr(otherwise, Context::Typed);
        self.put(if chained { "" } else { " }" });
    }
}
