//! The parser's cursor, and what all its rules share.
//!
//! A rule that meets an error reports it and fails. The loops over statements and items then skip
//! to the next one and go on.

use stripmine_ir::{Diagnostic, Scalar, Span};

use super::ast::{File, Name};
use super::lexer::{Token, Tokens};
use crate::limits::MAX_ERRORS;

/// The failure of a rule whose error is on record.
pub struct Reported;
pub type Parsed<T> = Result<T, Reported>;

pub struct Parser<'f, 's> {
    pub file: &'f mut File<'s>,
    /// The index of the next token.
    pub position: usize,
    /// How many `-`, `!` and `if` surround the current expression. The lexer limits only brackets.
    pub prefix_depth: usize,
    tokens: Tokens,
    errors: Vec<Diagnostic>,
}

impl<'f, 's> Parser<'f, 's> {
    pub fn new(file: &'f mut File<'s>, tokens: Tokens, errors: Vec<Diagnostic>) -> Self {
        Parser { file, position: 0, prefix_depth: 0, tokens, errors }
    }

    pub fn finish(mut self) -> Result<(), Vec<Diagnostic>> {
        self.errors.sort_by_key(|error| error.span.start);
        if self.errors.is_empty() { Ok(()) } else { Err(self.errors) }
    }

    pub fn peek(&self) -> Token {
        self.tokens[self.position].0
    }

    pub fn peek_ahead(&self, distance: usize) -> Token {
        self.tokens.get(self.position + distance).map_or(Token::End, |&(token, _)| token)
    }

    pub fn span(&self) -> Span {
        self.tokens[self.position].1
    }

    pub fn previous_span(&self) -> Span {
        self.tokens[self.position.saturating_sub(1)].1
    }

    /// From `start` to the end of the last token that was taken.
    pub fn span_from(&self, start: Span) -> Span {
        start.to(self.previous_span())
    }

    pub fn text(&self) -> &'s str {
        &self.file.text[self.span().range()]
    }

    /// Whether the next token is the first of its line.
    pub fn starts_line(&self) -> bool {
        let gap = self.previous_span().end as usize..self.span().start as usize;
        self.file.text.get(gap).is_some_and(|gap| gap.contains('\n'))
    }

    pub fn bump(&mut self) -> Span {
        let span = self.span();
        self.position += usize::from(self.peek() != Token::End);
        span
    }

    pub fn eat(&mut self, token: Token) -> bool {
        let found = self.peek() == token;
        if found {
            self.bump();
        }
        found
    }

    /// Takes a word that is a keyword only here.
    pub fn eat_word(&mut self, word: &str) -> bool {
        self.text() == word && self.eat(Token::Name)
    }

    pub fn expect(&mut self, token: Token, shown: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { self.fail(self.expected(shown)) }
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.peek() {
            Token::End => "the end of the file".to_owned(),
            Token::Bytes | Token::Text => "a string".to_owned(),
            _ => format!("`{}`", self.text()),
        };
        Diagnostic::error(self.span(), format!("expected {what}, found {found}"))
    }

    /// Records an error, unless it follows from the last one or from an invalid token.
    pub fn report(&mut self, error: Diagnostic) {
        let repeats = self.errors.last().is_some_and(|last| last.span == error.span);
        let invalid = [self.peek(), self.peek_ahead(1)].contains(&Token::Invalid);
        if !repeats && !invalid && self.errors.len() < MAX_ERRORS {
            self.errors.push(error);
        }
        if self.errors.len() >= MAX_ERRORS {
            self.position = self.tokens.len() - 1;
        }
    }

    pub fn fail<T>(&mut self, error: Diagnostic) -> Parsed<T> {
        self.report(error);
        Err(Reported)
    }

    pub fn has_errors(&self) -> bool {
        !self.errors.is_empty()
    }

    /// Takes the next token as a name, whatever it is.
    pub fn word(&mut self) -> Name<'s> {
        Name { text: self.text(), span: self.bump() }
    }

    pub fn name(&mut self) -> Parsed<Name<'s>> {
        if self.peek() == Token::Name {
            return Ok(self.word());
        }
        let mut error = self.expected("a name");
        if self.text().starts_with(char::is_alphabetic) && !self.text().contains(['\'', '"']) {
            error = error.with_help(format!("`{}` is a reserved word", self.text()));
        }
        self.fail(error)
    }

    pub fn scalar(&mut self) -> Parsed<Scalar> {
        if let Token::Scalar(scalar) = self.peek() {
            self.bump();
            return Ok(scalar);
        }
        let error = self.expected("a scalar type");
        self.fail(match crate::suggest::foreign_type(self.text()) {
            Some(scalar) => error.with_help(format!("write `{scalar}`")),
            None => error,
        })
    }

    /// Items separated by commas, after the opening bracket and up to and including `close`.
    pub fn list<T>(
        &mut self,
        close: Token,
        mut item: impl FnMut(&mut Self) -> Parsed<T>,
    ) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if self.peek() != close {
                let shown = match close {
                    Token::CloseParen => "`,` or `)`",
                    Token::CloseBracket => "`,` or `]`",
                    _ => "`,` or `}`",
                };
                self.expect(Token::Comma, shown)?;
            }
        }
        Ok(items)
    }

    /// A `;` that is missing at the end of a line does not stop the statement from being understood.
    pub fn semicolon(&mut self) -> Parsed<()> {
        if self.eat(Token::Semicolon) {
            return Ok(());
        }
        let error = self.expected("`;`");
        if !self.starts_line() && self.peek() != Token::CloseBrace {
            return self.fail(error);
        }
        let end = self.previous_span().end;
        let span = Span { start: end, end };
        self.report(Diagnostic { span, ..error }.with_help("end the statement with `;`"));
        Ok(())
    }
}
