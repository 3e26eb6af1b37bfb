//! Parses constants, records, functions and kernels.

use stripmine_ir::Diagnostic;
use stripmine_ir::loops::Access;

use super::ast::{Directive, Element, Function, Item, ItemKind, Param, Type};
use super::lexer::Token;
use super::parser::{Parsed, Parser};
use crate::suggest::did_you_mean;

impl<'s> Parser<'_, 's> {
    pub fn items(&mut self) {
        while self.peek() != Token::End {
            let start = self.position;
            if let Ok(item) = self.item() {
                self.file.items.push(item);
                continue;
            }
            while self.peek() != Token::End && (self.position == start || !self.at_item()) {
                self.bump();
            }
        }
    }

    /// Whether what follows can only be the start of an item.
    pub fn at_item(&self) -> bool {
        match self.peek() {
            Token::Const | Token::Fn => self.peek_ahead(1) == Token::Name,
            Token::Name => {
                matches!(self.text(), "kernel" | "record" | "packed")
                    && self.peek_ahead(1) == Token::Name
            }
            _ => false,
        }
    }

    fn item(&mut self) -> Parsed<Item<'s>> {
        let directives = self.directives()?;
        if self.eat_word("kernel") {
            return self.function(true, directives);
        }
        if let Some(directive) = directives.first() {
            let error = Diagnostic::error(directive.span, "a directive needs a kernel or a loop");
            self.report(match self.peek() {
                Token::Fn => error.with_help("a `fn` is `@fast` wherever its caller is"),
                _ => error,
            });
        }
        if self.eat(Token::Fn) {
            self.function(false, Vec::new())
        } else if self.eat(Token::Const) {
            self.constant()
        } else if self.eat_word("record") {
            self.record(false)
        } else if self.eat_word("packed") {
            if !self.eat_word("record") {
                return self.fail(self.expected("`record`"));
            }
            self.record(true)
        } else {
            let error = self.expected("`kernel`, `fn`, `const` or `record`");
            self.fail(match self.text() {
                "struct" => error.with_help("write `record Name { field: f32 }`"),
                "void" | "def" | "function" | "for" | "let" => {
                    error.with_help("code goes in a kernel: `kernel name(x: mut f32[n]) { … }`")
                }
                word => did_you_mean(error, word, ["kernel", "const", "record", "packed"]),
            })
        }
    }

    pub fn directives(&mut self) -> Parsed<Vec<Directive<'s>>> {
        let mut directives = Vec::new();
        while self.peek() == Token::At {
            let start = self.bump();
            let name = self.name()?.text;
            let args = match self.eat(Token::OpenParen) {
                true => self.list(Token::CloseParen, Self::expr)?,
                false => Vec::new(),
            };
            directives.push(Directive { name, args, span: self.span_from(start) });
        }
        Ok(directives)
    }

    fn constant(&mut self) -> Parsed<Item<'s>> {
        let name = self.name()?;
        if !self.eat(Token::Colon) {
            let help = format!("a constant needs a type: `const {}: i64 = …;`", name.text);
            return self.fail(self.expected("`:`").with_help(help));
        }
        let ty = self.ty()?;
        self.expect(Token::Equals, "`=`")?;
        let value = self.expr()?;
        self.semicolon()?;
        Ok(Item { name, kind: ItemKind::Const { ty, value } })
    }

    fn record(&mut self, packed: bool) -> Parsed<Item<'s>> {
        let name = self.name()?;
        self.expect(Token::OpenBrace, "`{`")?;
        let fields = self.list(Token::CloseBrace, |parser| {
            let name = parser.name()?;
            parser.expect(Token::Colon, "`:`")?;
            Ok((name, parser.ty()?))
        })?;
        Ok(Item { name, kind: ItemKind::Record { packed, fields } })
    }

    fn function(&mut self, is_kernel: bool, directives: Vec<Directive<'s>>) -> Parsed<Item<'s>> {
        let name = self.name()?;
        self.expect(Token::OpenParen, "`(`")?;
        let params = self.list(Token::CloseParen, Self::param)?;
        let results = match self.eat(Token::Arrow) {
            true if self.eat(Token::OpenParen) => self.list(Token::CloseParen, Self::scalar)?,
            true => vec![self.scalar()?],
            false => Vec::new(),
        };
        if !is_kernel && results.is_empty() {
            let help = "add `-> type`, or make it a `kernel` if it writes to arrays";
            self.report(Diagnostic::error(name.span, "a `fn` needs a result").with_help(help));
        }
        if self.peek() == Token::OpenBracket {
            let error = Diagnostic::error(self.span(), "a result cannot be an array");
            return self.fail(error.with_help("write to an `out` parameter: `y: out f32[n]`"));
        }
        let body = self.block()?;
        let end = self.previous_span();
        let function = Function { is_kernel, directives, params, results, body, end };
        Ok(Item { name, kind: ItemKind::Function(function) })
    }

    fn param(&mut self) -> Parsed<Param<'s>> {
        const FORM: &str = "a parameter is written `a: f32`, `x: f32[n]` or `y: mut f32[n]`";
        if matches!(self.peek(), Token::Mut | Token::Const | Token::Scalar(_))
            && self.peek_ahead(1) != Token::Colon
        {
            return self.fail(self.expected("a name").with_help(FORM));
        }
        let name = self.name()?;
        if !self.eat(Token::Colon) {
            return self.fail(self.expected("`:`").with_help(FORM));
        }
        let access = match self.eat(Token::Mut) {
            true => Access::Mut,
            false if self.eat_modifier("out") => Access::Out,
            false => Access::Read,
        };
        let restrict = self.eat_modifier("restrict");
        if restrict && (self.peek() == Token::Mut || self.eat_modifier("out")) {
            let error = Diagnostic::error(self.previous_span(), "`restrict` comes last");
            return self.fail(error.with_help("write `mut restrict` or `out restrict`"));
        }
        Ok(Param { name, access, restrict, ty: self.ty()? })
    }

    /// `out` and `restrict` are also possible names of a record, so a type must follow.
    fn eat_modifier(&mut self, word: &str) -> bool {
        matches!(self.peek_ahead(1), Token::Name | Token::Scalar(_) | Token::Mut)
            && self.eat_word(word)
    }

    pub fn ty(&mut self) -> Parsed<Type<'s>> {
        let start = self.span();
        let element = match self.peek() {
            Token::Name => Element::Record(self.word()),
            Token::Scalar(_) => Element::Scalar(self.scalar()?),
            _ => {
                let help = "a type looks like `f32`, `f32[n]` or `u8[h, w]`";
                return self.fail(self.expected("a type").with_help(help));
            }
        };
        let mut shape = Vec::new();
        while self.eat(Token::OpenBracket) {
            if self.peek() == Token::CloseBracket {
                let help = "name the extent, as in `f32[n]`; it is taken from the argument";
                return self.fail(self.expected("an extent").with_help(help));
            }
            shape.extend(self.list(Token::CloseBracket, Self::expr)?);
        }
        Ok(Type { element, shape, span: self.span_from(start) })
    }
}
