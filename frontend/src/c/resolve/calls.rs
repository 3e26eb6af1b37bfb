//! Calls: of the file's own functions, and of those of the library that have a translation.

use lang_c::ast;
use lang_c::span::Node as Syntax;
use stripmine_ir::{BinOp, Scalar, Span, UnOp, Value};

use super::{Meaning, Resolver};
use crate::c::tree::{Expr, ExprKind, FunctionId, Intrinsic, Node, Stmt, StmtKind};
use crate::c::types::Type;
use crate::c::{Refusal, Result};
use crate::math::MathFunction;

/// The functions of the library that never return. The last three report a failed `assert`.
const NO_RETURN: [&str; 14] = [
    "abort",
    "exit",
    "_exit",
    "_Exit",
    "quick_exit",
    "longjmp",
    "_longjmp",
    "siglongjmp",
    "__builtin_abort",
    "__builtin_trap",
    "__builtin_unreachable",
    "__assert_fail",
    "__assert_rtn",
    "_assert",
];

#[derive(Clone, Copy)]
enum Routine {
    Unary(UnOp),
    Binary(BinOp),
    /// With the number of its arguments.
    Intrinsic(Intrinsic, usize),
    /// A builtin that gives a constant and ignores its arguments.
    Constant(f64),
}

/// By the name of the `double` version.
fn float_routine(name: &str) -> Option<Routine> {
    Some(match name {
        "sqrt" => Routine::Unary(UnOp::Sqrt),
        "fabs" => Routine::Unary(UnOp::Abs),
        "floor" => Routine::Unary(UnOp::Floor),
        "ceil" => Routine::Unary(UnOp::Ceil),
        "trunc" => Routine::Unary(UnOp::Trunc),
        "rint" | "nearbyint" | "roundeven" => Routine::Unary(UnOp::Round),
        "copysign" => Routine::Binary(BinOp::CopySign),
        "fma" => Routine::Intrinsic(Intrinsic::Fma, 3),
        "fmin" => Routine::Intrinsic(Intrinsic::Extremum(BinOp::Min), 2),
        "fmax" => Routine::Intrinsic(Intrinsic::Extremum(BinOp::Max), 2),
        "inf" | "huge_val" => Routine::Constant(f64::INFINITY),
        "nan" => Routine::Constant(f64::NAN),
        _ => {
            let function = MathFunction::all().find(|function| function.name() == name)?;
            Routine::Intrinsic(Intrinsic::Math(function), function.arity())
        }
    })
}

/// With the type of the arguments and that of the result.
fn routine(name: &str, long: Scalar) -> Option<(Routine, Scalar, Scalar)> {
    let integer = |letters: &str| match letters {
        "" => Some(Scalar::I32),
        "l" => Some(long),
        "ll" => Some(Scalar::I64),
        _ => None,
    };
    let bits =
        |op, suffix: &str| Some((Routine::Unary(op), integer(suffix)?.unsigned(), Scalar::I32));
    let counts = [UnOp::Popcount, UnOp::Clz, UnOp::Ctz];
    let float = |name, ty| float_routine(name).map(|routine| (routine, ty, ty));
    match name.strip_suffix("abs").and_then(integer) {
        Some(ty) => Some((Routine::Unary(UnOp::Abs), ty, ty)),
        None => (counts.into_iter().find_map(|op| bits(op, name.strip_prefix(op.name())?)))
            .or_else(|| float(name, Scalar::F64))
            .or_else(|| float(name.strip_suffix('f')?, Scalar::F32)),
    }
}

impl Resolver<'_> {
    pub fn call(&mut self, syntax: &Syntax<ast::CallExpression>, span: Span) -> Result<Expr> {
        let call = &syntax.node;
        let indirect = || Refusal::new(span, "it calls a function through a pointer");
        let ast::Expression::Identifier(callee) = &call.callee.node else { return Err(indirect()) };
        let name = callee.node.name.as_str();
        let plain = name.strip_prefix("__builtin_").unwrap_or(name);
        let undefined =
            || Refusal::new(span, format!("it calls `{name}`, which this file does not define"));
        match (self.lookup(name), self.lookup(plain)) {
            (Some(Meaning::Variable(_)), _) => return Err(indirect()),
            (None, _) if NO_RETURN.contains(&name) => return Ok(self.no_return(syntax)),
            _ if self.unit.no_return.contains(name) => return Ok(self.no_return(syntax)),
            _ if self.unit.redeclared.contains(name) && !self.is_defined(name) => {
                return Err(undefined());
            }
            (Some(&Meaning::Function(id)), _) | (_, Some(&Meaning::Function(id))) => {
                return self.own_call(id, call, span);
            }
            _ => {}
        }

        let bytes = || Type::Void.pointer();
        let (intrinsic, params) = match plain {
            "memcpy" => (Intrinsic::Memcpy, [bytes(), bytes(), Type::SIZE]),
            "memset" => (Intrinsic::Memset, [bytes(), Type::INT, Type::SIZE]),
            "prefetch" if plain != name => {
                let effects = call.arguments.iter().map(|argument| self.effect(argument)).collect();
                return Ok(super::exprs::sequence(effects, Expr::constant(0, span), span));
            }
            _ => {
                // A function of the user's that is defined elsewhere may well be called `clz`.
                let is_builtin = |&(routine, operands, result): &(Routine, Scalar, Scalar)| {
                    operands != result || matches!(routine, Routine::Constant(f64::INFINITY))
                };
                let known = routine(plain, self.unit.data_model.long)
                    .filter(|routine| plain != name || !is_builtin(routine));
                return self.library_call(known.ok_or_else(undefined)?, call, span);
            }
        };
        let arguments = self.arguments(call, &params, span)?;
        Ok(Expr { kind: ExprKind::Intrinsic(intrinsic, arguments), ty: Type::Void, span })
    }

    /// Whether the file or one of its headers defines the function `name`.
    fn is_defined(&self, name: &str) -> bool {
        matches!(self.lookup(name), Some(&Meaning::Function(id))
            if self.unit.functions[id].span != Span::default())
    }

    /// A prototype such as `int round(float)` is not that of the library, so neither is its function.
    pub fn note_prototype(&mut self, name: &str, result: &Type, syntax: &ast::Declarator) {
        let (own_result, own_operand) = match self.lookup(name) {
            _ if self.is_defined(name) => return,
            Some(&Meaning::Function(id)) => {
                let function = &self.unit.functions[id];
                (function.result.clone(), self.unit.variables[function.params[0]].ty.clone())
            }
            _ => match routine(name, self.unit.data_model.long) {
                Some((_, operands, result)) => (Type::Scalar(result), Type::Scalar(operands)),
                None => return,
            },
        };
        let types = self.parameter_types(syntax).unwrap_or_default();
        let differs = *result != own_result || types.first().is_some_and(|it| *it != own_operand);
        let is_label = |it: &Syntax<ast::Extension>| matches!(it.node, ast::Extension::AsmLabel(_));
        if differs || syntax.extensions.iter().any(is_label) {
            self.unit.redeclared.insert(name.to_owned());
        }
    }

    fn no_return(&mut self, call: &Syntax<ast::CallExpression>) -> Expr {
        let kind = ExprKind::NoReturn(self.unexamined(call.span));
        Expr { kind, ty: Type::Void, span: self.span(call) }
    }

    fn own_call(&mut self, id: FunctionId, call: &ast::CallExpression, span: Span) -> Result<Expr> {
        self.unit.functions[id].is_called = true;
        let function = &self.unit.functions[id];
        let types = function.params.iter().map(|&param| self.unit.variables[param].ty.clone());
        let (params, ty) = (types.collect::<Vec<_>>(), function.result.clone());
        Ok(Expr { kind: ExprKind::Call(id, self.arguments(call, &params, span)?), ty, span })
    }

    fn library_call(
        &mut self,
        (routine, operands, result): (Routine, Scalar, Scalar),
        call: &ast::CallExpression,
        span: Span,
    ) -> Result<Expr> {
        let ty = Type::Scalar(operands);
        let mut arguments = |count| self.arguments(call, &vec![ty.clone(); count], span);
        let kind = match routine {
            Routine::Constant(value) => ExprKind::Const(Value::float(result, value)),
            Routine::Unary(op) => ExprKind::Unary(op, Box::new(arguments(1)?.remove(0))),
            Routine::Binary(op) => {
                let mut pair = arguments(2)?;
                ExprKind::Binary(op, Box::new([pair.remove(0), pair.remove(0)]))
            }
            Routine::Intrinsic(intrinsic, count) => {
                ExprKind::Intrinsic(intrinsic, arguments(count)?)
            }
        };
        self.convert(Expr { kind, ty, span }, &Type::Scalar(result))
    }

    fn arguments(
        &mut self,
        call: &ast::CallExpression,
        params: &[Type],
        span: Span,
    ) -> Result<Vec<Expr>> {
        if call.arguments.len() != params.len() {
            let (given, wanted) = (call.arguments.len(), params.len());
            let reason =
                format!("it passes {given} arguments to a function of {wanted} parameters");
            return Err(Refusal::new(span, reason));
        }
        let argument = |(syntax, ty)| self.value(syntax).and_then(|value| self.convert(value, ty));
        call.arguments.iter().zip(params).map(argument).collect()
    }

    /// The value that `block` returns, if it only tests and returns expressions without effects.
    pub fn formula(&self, block: &[&Stmt]) -> Option<Expr> {
        const LONGEST_CHAIN: usize = 16;
        let (first, rest) = block.split_first().filter(|_| block.len() <= LONGEST_CHAIN)?;
        let pure = |expr: &Expr| {
            (!Node::Expr(expr).any(&mut |node| self.has_effect(node))).then(|| expr.clone())
        };
        match &first.kind {
            StmtKind::Return(Some(value)) => pure(value),
            StmtKind::If(condition, arms) => {
                let then = self.formula(&arms[0].iter().collect::<Vec<_>>())?;
                let otherwise =
                    self.formula(&arms[1].iter().chain(rest.iter().copied()).collect::<Vec<_>>())?;
                let (ty, parts) = (then.ty.clone(), [pure(condition)?, then, otherwise]);
                Some(Expr { kind: ExprKind::Conditional(Box::new(parts)), ty, span: first.span })
            }
            _ => None,
        }
    }

    fn has_effect(&self, node: Node) -> bool {
        let Node::Expr(expr) = node else { return true };
        match &expr.kind {
            ExprKind::Call(callee, _) => self.unit.functions[*callee].formula.is_none(),
            ExprKind::Intrinsic(intrinsic, _) => {
                matches!(intrinsic, Intrinsic::Memcpy | Intrinsic::Memset)
            }
            ExprKind::Assign(_) | ExprKind::Step { .. } => true,
            ExprKind::Refused(..) | ExprKind::NoReturn(_) => true,
            _ => false,
        }
    }
}
