//! Parses expressions, by precedence climbing.

use stripmine_ir::{BinOp, Diagnostic, Span, UnOp};

use super::ast::{Expr, ExprId, ExprKind, Operator, Step};
use super::lexer::{MINUS, Token};
use super::literal::{self, Literal};
use super::parser::{Parsed, Parser};
use crate::limits::MAX_NESTING;
use crate::stack::descend;

/// The operator that a token stands for, and how tightly it binds.
fn operator(token: Token) -> Option<(Operator, u8)> {
    Some(match token {
        Token::OrOr => (Operator::Or, 1),
        Token::AndAnd => (Operator::And, 2),
        Token::Compare(op) => (Operator::Compare(op), 3),
        Token::Arithmetic(op) => {
            let precedence = match op {
                BinOp::Or => 4,
                BinOp::Xor => 5,
                BinOp::And => 6,
                BinOp::Shl | BinOp::Shr => 7,
                BinOp::Add | BinOp::Sub => 8,
                _ => 9,
            };
            (Operator::Arithmetic(op), precedence)
        }
        _ => return None,
    })
}

impl<'s> Parser<'_, 's> {
    pub fn expr(&mut self) -> Parsed<ExprId> {
        self.binary(0)
    }

    pub fn at_operator(&self) -> bool {
        self.peek() == Token::As || operator(self.peek()).is_some()
    }

    fn push(&mut self, kind: ExprKind<'s>, start: Span) -> ExprId {
        let span = self.span_from(start);
        self.file.exprs.push(Expr { kind, span })
    }

    /// An expression whose operators all bind tighter than `floor`.
    fn binary(&mut self, floor: u8) -> Parsed<ExprId> {
        let start = self.span();
        let mut left = descend(|| self.unary())?;
        while self.eat(Token::As) {
            let ty = self.scalar()?;
            left = self.push(ExprKind::Cast(left, ty), start);
        }
        while let Some((op, precedence)) = operator(self.peek()).filter(|&(_, p)| p > floor) {
            if let Some(error) = self.misused_operator(left) {
                return self.fail(error);
            }
            self.bump();
            let right = descend(|| self.binary(precedence))?;
            left = self.push(ExprKind::Binary(op, left, right), start);
        }
        Ok(left)
    }

    fn misused_operator(&self, left: ExprId) -> Option<Diagnostic> {
        let error = |message| Diagnostic::error(self.span(), message);
        match (&self.file.exprs[left].kind, self.peek(), self.peek_ahead(1)) {
            (ExprKind::Binary(Operator::Compare(_), ..), Token::Compare(_), _) => {
                Some(error("comparisons cannot be chained").with_help("write `a < b && b < c`"))
            }
            (_, Token::Arithmetic(BinOp::Mul), Token::Arithmetic(BinOp::Mul)) => {
                Some(error("there is no `**`").with_help("write `x * x` or `pow(x, y)`"))
            }
            _ => self.increment(left),
        }
    }

    fn unary(&mut self) -> Parsed<ExprId> {
        let start = self.span();
        let kind = match self.peek() {
            MINUS if self.peek_ahead(1) == Token::Number => {
                self.bump();
                let mut literal = self.literal(Literal::number)?;
                literal.negative = true;
                ExprKind::Literal(literal)
            }
            MINUS => ExprKind::Unary(UnOp::Neg, self.prefixed(Self::unary)?),
            Token::Bang => ExprKind::Unary(UnOp::Not, self.prefixed(Self::unary)?),
            Token::If => self.prefixed(Self::if_expr)?,
            Token::Number => ExprKind::Literal(self.literal(Literal::number)?),
            Token::Byte => ExprKind::Literal(self.literal(Literal::byte)?),
            Token::Bytes => ExprKind::Bytes(self.literal(literal::bytes)?),
            Token::True | Token::False => ExprKind::Bool(self.word().text == "true"),
            Token::Name => self.call_or_place()?,
            Token::OpenParen => self.parenthesized()?,
            Token::OpenBracket => {
                self.bump();
                ExprKind::List(self.list(Token::CloseBracket, Self::expr)?)
            }
            _ => return self.fail(self.no_expression()),
        };
        Ok(self.push(kind, start))
    }

    fn no_expression(&self) -> Diagnostic {
        let error = self.expected("an expression");
        match self.peek() {
            Token::Text => error.with_help(format!("write bytes with a `b`: `b{}`", self.text())),
            Token::Scalar(ty) => error.with_help(format!("convert with `x as {ty}`")),
            Token::Arithmetic(BinOp::Add) if self.peek_ahead(1) == self.peek() => {
                error.with_help("there is no `++`; write `i += 1;`")
            }
            _ => error,
        }
    }

    /// Takes a prefix, and parses what it applies to.
    fn prefixed<T: Send>(&mut self, rule: fn(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let prefix = self.bump();
        if self.prefix_depth == MAX_NESTING {
            let message = format!("`-`, `!` and `if` nest deeper than the limit of {MAX_NESTING}");
            return self.fail(Diagnostic::error(prefix, message));
        }
        self.prefix_depth += 1;
        let result = descend(|| rule(self));
        self.prefix_depth -= 1;
        result
    }

    fn literal<T>(&mut self, read: fn(&'s str) -> Result<T, String>) -> Parsed<T> {
        let token = self.word();
        read(token.text).or_else(|message| self.fail(Diagnostic::error(token.span, message)))
    }

    fn parenthesized(&mut self) -> Parsed<ExprKind<'s>> {
        self.bump();
        let items = self.list(Token::CloseParen, Self::expr)?;
        Ok(if let [only] = items[..] { ExprKind::Paren(only) } else { ExprKind::Tuple(items) })
    }

    fn call_or_place(&mut self) -> Parsed<ExprKind<'s>> {
        let name = self.word();
        if self.eat(Token::OpenParen) {
            return Ok(ExprKind::Call(name, self.list(Token::CloseParen, Self::expr)?));
        }
        let mut steps = Vec::new();
        loop {
            if self.eat(Token::OpenBracket) {
                if self.peek() == Token::CloseBracket {
                    return self.fail(self.expected("a subscript"));
                }
                let subscripts = self.list(Token::CloseBracket, Self::expr)?;
                steps.extend(subscripts.into_iter().map(Step::Subscript));
            } else if self.eat(Token::Dot) {
                let field = self.name()?;
                if self.peek() == Token::OpenParen {
                    let help = match field.text {
                        "len" | "size" => "use the size that the array's type names".to_owned(),
                        method => format!("write `{method}({}, …)`", name.text),
                    };
                    let error = Diagnostic::error(field.span, "there are no methods");
                    return self.fail(error.with_help(help));
                }
                steps.push(Step::Field(field));
            } else {
                return Ok(ExprKind::Place(name, steps));
            }
        }
    }

    /// After the `if`.
    fn if_expr(&mut self) -> Parsed<ExprKind<'s>> {
        let mut arms = Vec::new();
        loop {
            arms.push((self.expr()?, self.braced_expr()?));
            if !self.eat(Token::Else) {
                let help = "an `if` that gives a value needs one for every case";
                return self.fail(self.expected("`else`").with_help(help));
            }
            if !self.eat(Token::If) {
                return Ok(ExprKind::If(arms, self.braced_expr()?));
            }
        }
    }

    fn braced_expr(&mut self) -> Parsed<ExprId> {
        self.expect(Token::OpenBrace, "`{`")?;
        let value = self.expr()?;
        self.expect(Token::CloseBrace, "`}`")?;
        Ok(value)
    }
}
