//! Text to a syntax tree, with as many of the errors as can be told apart.

pub mod ast;
mod exprs;
mod items;
mod lexer;
mod literal;
mod parser;
mod stmts;

use stripmine_ir::{Diagnostic, Scalar, Span};

pub use literal::{Literal, parse_value};

use crate::limits::MAX_SOURCE_BYTES;

pub fn parse(text: &str) -> Result<ast::File<'_>, Vec<Diagnostic>> {
    if text.len() > MAX_SOURCE_BYTES {
        let message =
            format!("the source is too long: the limit is {} MiB", MAX_SOURCE_BYTES >> 20);
        return Err(vec![Diagnostic::error(Span::default(), message)]);
    }
    let mut file = ast::File::new(text);
    parse_into(&mut file, Span::new(0, text.len()), &[])?;
    Ok(file)
}

/// Adds the items in one part of the file's text, in which the `aliases` stand for scalar types.
pub fn parse_into(
    file: &mut ast::File,
    part: Span,
    aliases: &[(&str, Scalar)],
) -> Result<(), Vec<Diagnostic>> {
    let (mut tokens, errors) = lexer::tokenize(file.text, part)?;
    for (token, span) in &mut tokens {
        if let Some(&(_, ty)) = aliases.iter().find(|(name, _)| *name == &file.text[span.range()]) {
            *token = lexer::Token::Scalar(ty);
        }
    }
    let mut parser = parser::Parser::new(file, tokens, errors);
    parser.items();
    parser.finish()
}
