//! Parses blocks and statements.

use stripmine_ir::{BinOp, Diagnostic, Span};

use super::ast::{Arm, Block, ExprId, ExprKind, Header, Let, Loop, Name, Range, Stmt, StmtKind};
use super::lexer::Token;
use super::parser::{Parsed, Parser};
use crate::stack::descend;
use crate::suggest::{closest, foreign_type};

impl<'s> Parser<'_, 's> {
    pub fn block(&mut self) -> Parsed<Block<'s>> {
        let open = self.span();
        if !self.eat(Token::OpenBrace) {
            let help = match self.peek() {
                Token::Equals => "compare with `==`",
                _ if self.text() == "and" => "write `&&`",
                _ if self.text() == "or" => "write `||`",
                _ => "a body always has braces",
            };
            return self.fail(self.expected("`{`").with_help(help));
        }
        let mut block = Vec::new();
        while !self.eat(Token::CloseBrace) {
            if self.peek() == Token::End || (self.at_item() && self.peek() != Token::Const) {
                return self.fail(self.expected("`}`").with_related(open, "this block is open"));
            }
            if self.eat(Token::Semicolon) {
                continue;
            }
            let start = self.position;
            match descend(|| self.stmt()) {
                Ok(stmt) => block.push(stmt),
                Err(_) => self.skip_statement(start),
            }
        }
        Ok(block)
    }

    /// Moves past the broken statement that starts at the token `start`.
    fn skip_statement(&mut self, start: usize) {
        let error_at = std::mem::replace(&mut self.position, start);
        // The header of a C-style `for` has semicolons of its own.
        let ends_in_block = matches!(self.peek(), Token::For | Token::While | Token::If);
        let mut braces = 0;
        loop {
            let (token, past_error) = (self.peek(), self.position >= error_at);
            let starts_next = matches!(token, Token::Let | Token::For | Token::While | Token::At);
            let at_next = self.at_item() || (braces == 0 && starts_next && self.starts_line());
            if token == Token::End
                || (token == Token::CloseBrace && braces == 0)
                || (at_next && past_error && self.position > start)
            {
                return;
            }
            self.bump();
            braces += i32::from(token == Token::OpenBrace) - i32::from(token == Token::CloseBrace);
            let ends = match token {
                Token::Semicolon => !ends_in_block,
                Token::CloseBrace => ends_in_block && self.peek() != Token::Else,
                _ => false,
            };
            if ends && braces == 0 && past_error {
                return;
            }
        }
    }

    fn stmt(&mut self) -> Parsed<Stmt<'s>> {
        let start = self.span();
        let kind = match self.peek() {
            Token::At | Token::Label | Token::For | Token::While => return self.labelled(),
            Token::If => return self.if_stmt(),
            Token::Let => self.let_stmt()?,
            Token::Break => StmtKind::Break(self.jump()),
            Token::Continue => StmtKind::Continue(self.jump()),
            Token::Return => self.return_stmt()?,
            _ => return self.simple_stmt(),
        };
        let span = self.span_from(start);
        self.semicolon()?;
        Ok(Stmt { kind, span })
    }

    fn jump(&mut self) -> Option<Name<'s>> {
        self.bump();
        (self.peek() == Token::Label).then(|| self.word())
    }

    fn return_stmt(&mut self) -> Parsed<StmtKind<'s>> {
        self.bump();
        let values = match self.peek() {
            Token::Semicolon | Token::CloseBrace => Vec::new(),
            _ => self.expr().map(|value| self.returned(value))?,
        };
        if self.peek() == Token::Comma {
            let help = "put several results in parentheses: `return (a, b);`";
            return self.fail(self.expected("`;`").with_help(help));
        }
        Ok(StmtKind::Return { values, bare: false })
    }

    fn returned(&self, value: ExprId) -> Vec<ExprId> {
        match &self.file.exprs[value].kind {
            ExprKind::Tuple(values) => values.clone(),
            _ => vec![value],
        }
    }

    fn let_stmt(&mut self) -> Parsed<StmtKind<'s>> {
        self.bump();
        if self.eat(Token::OpenParen) {
            let names = self.list(Token::CloseParen, Self::name)?;
            self.expect(Token::Equals, "`=`")?;
            return Ok(StmtKind::Destructure(names, self.expr()?));
        }
        let mutable = self.eat(Token::Mut);
        let name = self.name()?;
        let ty = self.eat(Token::Colon).then(|| self.ty()).transpose()?;
        let value = self.eat(Token::Equals).then(|| self.expr()).transpose()?;
        Ok(StmtKind::Let(Box::new(Let { name, mutable, ty, value })))
    }

    /// An assignment, a call, or the bare expression that ends a block.
    fn simple_stmt(&mut self) -> Parsed<Stmt<'s>> {
        if let Some(error) = self.foreign_statement() {
            return self.fail(error);
        }
        let target = self.expr()?;
        let start = self.file.exprs[target].span;
        let kind = match (self.peek(), &self.file.exprs[target].kind) {
            (Token::CloseBrace, _) => {
                let kind = StmtKind::Return { values: self.returned(target), bare: true };
                return Ok(Stmt { kind, span: start });
            }
            (token @ (Token::Equals | Token::Update(_)), ExprKind::Place(..)) => {
                self.bump();
                let op = if let Token::Update(op) = token { Some(op) } else { None };
                StmtKind::Assign { target, op, value: self.expr()? }
            }
            (Token::Equals | Token::Update(_), _) => {
                let error = Diagnostic::error(start, "cannot assign to this");
                return self.fail(error.with_help("assign to a variable, an element or a field"));
            }
            (_, ExprKind::Call(..)) => StmtKind::Call(target),
            (Token::Semicolon, _) => {
                let error = Diagnostic::error(start, "this expression has no effect");
                return self.fail(error.with_help("assign it to something, or `return` it"));
            }
            _ => return self.fail(self.expected("`=`")),
        };
        let span = self.span_from(start);
        self.semicolon()?;
        Ok(Stmt { kind, span })
    }

    /// Recognises the start of a statement of another language.
    fn foreign_statement(&self) -> Option<Diagnostic> {
        let (word, next) = (self.text(), self.peek_ahead(1));
        let help = match (self.peek(), next) {
            (Token::Const, _) => "write `let`, or move the constant out of the function".to_owned(),
            (Token::Scalar(ty), Token::Name) => format!("write `let mut name: {ty} = …;`"),
            (Token::Name, Token::Name | Token::Mut | Token::OpenBrace) => match word {
                "loop" | "do" => "write `while true { … }`".to_owned(),
                "elif" | "elsif" => "write `else if`".to_owned(),
                "var" | "auto" => "write `let mut`".to_owned(),
                _ => match foreign_type(word) {
                    Some(ty) => format!("write `let mut name: {ty} = …;`"),
                    None => {
                        let keyword = closest(word, ["let", "for", "while", "return", "if"])?;
                        format!("did you mean `{keyword}`?")
                    }
                },
            },
            (Token::OpenBrace, _) => "a block of its own needs a label: `'name: { … }`".to_owned(),
            _ => return None,
        };
        Some(self.expected("a statement").with_help(help))
    }

    fn if_stmt(&mut self) -> Parsed<Stmt<'s>> {
        let start = self.position;
        let mut arms = Vec::new();
        let otherwise = loop {
            let keyword = self.bump();
            let condition = self.expr()?;
            let header = self.span_from(keyword);
            arms.push(Arm { condition, header, body: self.block()? });
            if !self.eat(Token::Else) {
                break Vec::new();
            } else if self.peek() != Token::If {
                break self.block()?;
            }
        };
        // `if c { a } else { b } * 2` turns out to be a bare expression only at its end.
        if is_bare(&otherwise) && self.at_operator() && !self.has_errors() {
            self.position = start;
            return self.simple_stmt();
        }
        Ok(Stmt { span: arms[0].header, kind: StmtKind::If(arms, otherwise) })
    }

    /// A loop with its directives and its label, or a labelled block.
    fn labelled(&mut self) -> Parsed<Stmt<'s>> {
        let directives = self.directives()?;
        let label = (self.peek() == Token::Label).then(|| self.word());
        if let Some(label) = label {
            self.expect(Token::Colon, "`:`")?;
            if self.peek() == Token::OpenBrace && directives.is_empty() {
                let kind = StmtKind::Labelled(label, self.block()?);
                return Ok(Stmt { kind, span: label.span });
            }
        }
        let start = self.span();
        let header = if self.eat(Token::For) {
            Header::For(self.range(start)?)
        } else if self.eat(Token::While) {
            Header::While(self.expr()?)
        } else if let Some(directive) = directives.first() {
            let error = Diagnostic::error(directive.span, "a directive needs a kernel or a loop");
            return self.fail(error);
        } else {
            return self.fail(self.expected("a loop or a block"));
        };
        let span = self.span_from(start);
        let body = self.block()?;
        Ok(Stmt { kind: StmtKind::Loop(Box::new(Loop { directives, label, header, body })), span })
    }

    fn range(&mut self, keyword: Span) -> Parsed<Range<'s>> {
        if self.peek() == Token::OpenParen {
            let error = Diagnostic::error(keyword.to(self.span()), "there is no C-style `for`");
            let header = self.c_style_header().unwrap_or_else(|| "for i in 0..n".to_owned());
            return self.fail(error.with_help(format!("write `{header} {{ … }}`")));
        }
        let var = self.name()?;
        self.expect(Token::In, "`in`")?;
        if self.is_at_bracketed_range() {
            let error = Diagnostic::error(self.span(), "a range has no parentheses and no methods");
            let help =
                "write `for i in 0..n step 2`, or `for i in n - 1..=0 step -1` to count down";
            return self.fail(error.with_help(help));
        }
        let start = self.expr()?;
        let inclusive = self.eat(Token::DotDotEquals);
        if !inclusive && !self.eat(Token::DotDot) {
            let help = format!("a loop runs over a range: `for {} in 0..n`", var.text);
            return self.fail(self.expected("`..` or `..=`").with_help(help));
        }
        let end = self.expr()?;
        let step = self.eat_word("step").then(|| self.expr()).transpose()?;
        Ok(Range { var, start, end, inclusive, step })
    }

    /// As in Rust's `(0..n).rev()`.
    fn is_at_bracketed_range(&self) -> bool {
        let ahead = (1..).map(|distance| self.peek_ahead(distance));
        let mut inside = ahead.take_while(|token| !token.closes() && *token != Token::End);
        self.peek() == Token::OpenParen
            && inside.any(|token| matches!(token, Token::DotDot | Token::DotDotEquals))
    }

    /// Translates the usual `(int i = 0; i < n; i++)`.
    fn c_style_header(&self) -> Option<String> {
        let header = self.file.text[self.span().end as usize..].lines().next()?;
        let (init, rest) = header.split_once(';')?;
        let (test, update) = rest.split_once(';')?;
        let (declaration, start) = init.split_once('=')?;
        let var = declaration.split_whitespace().next_back()?;
        let (update, start) = (update.split_once(')')?.0.replacen(var, "", 1), start.trim());
        let step = match update.trim() {
            "++" => String::new(),
            "--" => " step -1".to_owned(),
            other => format!(" step {}", other.strip_prefix("+=")?.trim()),
        };
        let bound = test.trim().strip_prefix(var)?.trim_start().strip_prefix(['<', '>'])?;
        let (dots, end) = bound.strip_prefix('=').map_or(("..", bound), |end| ("..=", end));
        Some(format!("for {var} in {start}{dots}{}{step}", end.trim()))
    }

    /// The error for `i++` and `i--`, if `operand` is followed by one of them.
    pub fn increment(&self, operand: ExprId) -> Option<Diagnostic> {
        let token @ Token::Arithmetic(BinOp::Add | BinOp::Sub) = self.peek() else { return None };
        let after = self.peek_ahead(2);
        if self.peek_ahead(1) != token || !(after == Token::Semicolon || after.closes()) {
            return None;
        }
        let (sign, span) = (self.text(), self.file.exprs[operand].span);
        let error = Diagnostic::error(self.span(), format!("there is no `{sign}{sign}`"));
        Some(error.with_help(format!("write `{} {sign}= 1;`", &self.file.text[span.range()])))
    }
}

fn is_bare(block: &[Stmt]) -> bool {
    matches!(block, [Stmt { kind: StmtKind::Return { bare: true, .. }, .. }])
}
