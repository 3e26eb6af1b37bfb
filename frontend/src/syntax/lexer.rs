//! Text to tokens.

use logos::{Lexer, Logos};
use stripmine_ir::{BinOp, CmpOp, Diagnostic, Scalar, Span};

use super::literal::number_length;
use crate::limits::{MAX_ERRORS, MAX_NESTING};

/// `kernel`, `record`, `packed`, `out`, `restrict` and `step` are names, and keywords only by
/// their position.
#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
pub enum Token {
    #[regex("[a-zA-Z_][a-zA-Z0-9_]*")]
    Name,
    #[regex("'[a-zA-Z_][a-zA-Z0-9_]*")]
    Label,
    #[regex(r"\.?[0-9]", number)]
    #[token("inf")]
    #[token("nan")]
    Number,
    #[token("b'", |lexer| quoted(lexer, '\''))]
    Byte,
    #[token("b\"", |lexer| quoted(lexer, '"'))]
    Bytes,
    /// A character or a string without its `b`.
    #[regex(r"'[^\\\n']'")]
    #[token("'\\", |lexer| quoted(lexer, '\''))]
    #[token("\"", |lexer| quoted(lexer, '"'))]
    Text,
    #[regex("[iu](8|16|32|64)|f32|f64|bool", |lexer| Scalar::from_name(lexer.slice()))]
    Scalar(Scalar),

    #[token("as")]
    As,
    #[token("break")]
    Break,
    #[token("const")]
    Const,
    #[token("continue")]
    Continue,
    #[token("else")]
    Else,
    #[token("false")]
    False,
    #[token("fn")]
    Fn,
    #[token("for")]
    For,
    #[token("if")]
    If,
    #[token("in")]
    In,
    #[token("let")]
    Let,
    #[token("mut")]
    Mut,
    #[token("return")]
    Return,
    #[token("true")]
    True,
    #[token("while")]
    While,

    #[token("+", |_| BinOp::Add)]
    #[token("-", |_| BinOp::Sub)]
    #[token("*", |_| BinOp::Mul)]
    #[token("/", |_| BinOp::Div)]
    #[token("%", |_| BinOp::Rem)]
    #[token("&", |_| BinOp::And)]
    #[token("|", |_| BinOp::Or)]
    #[token("^", |_| BinOp::Xor)]
    #[token("<<", |_| BinOp::Shl)]
    #[token(">>", |_| BinOp::Shr)]
    Arithmetic(BinOp),
    #[token("+=", |_| BinOp::Add)]
    #[token("-=", |_| BinOp::Sub)]
    #[token("*=", |_| BinOp::Mul)]
    #[token("/=", |_| BinOp::Div)]
    #[token("%=", |_| BinOp::Rem)]
    #[token("&=", |_| BinOp::And)]
    #[token("|=", |_| BinOp::Or)]
    #[token("^=", |_| BinOp::Xor)]
    #[token("<<=", |_| BinOp::Shl)]
    #[token(">>=", |_| BinOp::Shr)]
    Update(BinOp),
    #[token("==", |_| CmpOp::Eq)]
    #[token("!=", |_| CmpOp::Ne)]
    #[token("<", |_| CmpOp::Lt)]
    #[token("<=", |_| CmpOp::Le)]
    #[token(">", |_| CmpOp::Gt)]
    #[token(">=", |_| CmpOp::Ge)]
    Compare(CmpOp),
    #[token("&&")]
    AndAnd,
    #[token("||")]
    OrOr,
    #[token("!")]
    Bang,
    #[token("=")]
    Equals,

    #[token("(")]
    OpenParen,
    #[token(")")]
    CloseParen,
    #[token("[")]
    OpenBracket,
    #[token("]")]
    CloseBracket,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
    #[token(";")]
    Semicolon,
    #[token(":")]
    Colon,
    #[token(".")]
    Dot,
    #[token("..")]
    DotDot,
    #[token("..=")]
    DotDotEquals,
    #[token("->")]
    Arrow,
    #[token("@")]
    At,

    #[token("//", line_comment)]
    #[token("/*", block_comment)]
    Comment,
    /// Something that has been reported already.
    Invalid,
    End,
}

pub const MINUS: Token = Token::Arithmetic(BinOp::Sub);

impl Token {
    pub fn opens(self) -> bool {
        matches!(self, Token::OpenParen | Token::OpenBracket | Token::OpenBrace)
    }

    pub fn closes(self) -> bool {
        matches!(self, Token::CloseParen | Token::CloseBracket | Token::CloseBrace)
    }
}

/// Whether `1.` ends a number depends on what follows (`1..n`), which a regular expression cannot
/// look at.
fn number(lexer: &mut Lexer<Token>) {
    let length = number_length(&lexer.source()[lexer.span().start..]);
    lexer.bump(length - lexer.slice().len());
}

fn quoted(lexer: &mut Lexer<Token>, quote: char) -> bool {
    let mut escaped = lexer.slice().ends_with('\\');
    let rest = lexer.remainder();
    let end = rest.find(|character| {
        let ends = character == '\n' || (character == quote && !escaped);
        escaped = character == '\\' && !escaped;
        ends
    });
    let end = end.unwrap_or(rest.len());
    let closed = rest[end..].starts_with(quote);
    lexer.bump(end + usize::from(closed));
    closed
}

fn line_comment(lexer: &mut Lexer<Token>) {
    let rest = lexer.remainder();
    lexer.bump(rest.find('\n').unwrap_or(rest.len()));
}

fn block_comment(lexer: &mut Lexer<Token>) -> bool {
    let rest = lexer.remainder();
    let end = rest.find("*/");
    lexer.bump(end.map_or(rest.len(), |end| end + 2));
    end.is_some()
}

pub type Tokens = Vec<(Token, Span)>;

/// The tokens of a part of `text`, ending in [`Token::End`], and the errors among them. Fails if
/// there is no use in parsing them.
pub fn tokenize(text: &str, part: Span) -> Result<(Tokens, Vec<Diagnostic>), Vec<Diagnostic>> {
    let mut lexer = Token::lexer(&text[..part.end as usize]);
    let byte_order_mark = if text.starts_with('\u{feff}') { 3 } else { 0 };
    lexer.bump((part.start as usize).max(byte_order_mark));
    let (mut tokens, mut errors) = (Vec::with_capacity(part.range().len() / 3), Vec::new());
    let mut depth = 0usize;
    while let Some(token) = lexer.next() {
        let span = Span::new(lexer.span().start, lexer.span().end);
        let token = token.unwrap_or_else(|()| {
            let (error, stand_in) = invalid(lexer.slice(), span);
            errors.push(error);
            stand_in
        });
        depth = (depth + usize::from(token.opens())).saturating_sub(token.closes().into());
        if depth > MAX_NESTING {
            let message =
                format!("brackets and blocks nest deeper than the limit of {MAX_NESTING}");
            errors.push(Diagnostic::error(span, message));
        }
        if depth > MAX_NESTING || errors.len() >= MAX_ERRORS {
            return Err(errors);
        }
        if token != Token::Comment {
            tokens.push((token, span));
        }
    }
    let end = tokens.last().map_or(part.end, |(_, span)| span.end);
    tokens.push((Token::End, Span { start: end, end }));
    Ok((tokens, errors))
}

/// The error for text that is no token, and the token that was probably meant.
fn invalid(text: &str, span: Span) -> (Diagnostic, Token) {
    if text.starts_with("/*") {
        let opening = Span { end: span.start + 2, ..span };
        let error = Diagnostic::error(opening, "this comment never ends");
        return (error.with_help("close it with `*/`"), Token::Invalid);
    }
    let character = text.chars().next().unwrap_or_default();
    if matches!(character, 'b' | '"' | '\'') {
        return (Diagnostic::error(span, "this quote is never closed"), Token::Invalid);
    }
    // UTF-16 that lacks its byte-order mark has a zero byte beside each letter.
    if matches!(character, '\0' | char::REPLACEMENT_CHARACTER) {
        let error = Diagnostic::error(span, "this byte is not UTF-8 text");
        return (error.with_help("save the file as UTF-8"), Token::Invalid);
    }
    let code = format!("U+{:04X}", u32::from(character));
    if let Some((name, ascii)) = lookalike(character) {
        let error = Diagnostic::error(span, format!("unexpected {name} ({code})"));
        let help = match ascii {
            "" => "delete it".to_owned(),
            " " => "replace it with an ordinary space".to_owned(),
            _ => format!("replace `{character}` with `{ascii}`"),
        };
        let meant = Token::lexer(ascii).next().unwrap_or(Ok(Token::Comment));
        return (error.with_help(help), meant.unwrap_or(Token::Invalid));
    }
    let shown = character.escape_debug();
    let error = Diagnostic::error(span, format!("unexpected character `{shown}` ({code})"));
    let error = match character {
        '#' => error.with_help("a comment starts with `//`"),
        '?' => error.with_help("choose between values with `if c { a } else { b }`"),
        '~' => error.with_help("the bitwise complement is `!`"),
        _ if character.is_alphabetic() => error.with_help("names are written in ASCII"),
        _ => error,
    };
    (error, Token::Invalid)
}

/// What word processors and web pages put in place of ASCII: its name, and what it replaced.
pub fn lookalike(character: char) -> Option<(&'static str, &'static str)> {
    Some(match character {
        '\u{a0}' | '\u{202f}' | '\u{2007}' => ("non-breaking space", " "),
        '\u{2000}'..='\u{200a}' | '\u{3000}' => ("typographic space", " "),
        '\u{200b}'..='\u{200d}' | '\u{2060}' | '\u{feff}' => ("zero-width character", ""),
        '\u{ad}' => ("soft hyphen", ""),
        '−' => ("Unicode minus sign", "-"),
        '\u{2010}'..='\u{2015}' => ("typographic dash", "-"),
        '‘' | '’' => ("smart quote", "'"),
        '“' | '”' | '„' => ("smart quote", "\""),
        '×' | '·' | '∗' => ("multiplication sign", "*"),
        '÷' => ("division sign", "/"),
        '≤' => ("less-or-equal sign", "<="),
        '≥' => ("greater-or-equal sign", ">="),
        '≠' => ("not-equal sign", "!="),
        '→' => ("arrow", "->"),
        '…' => ("ellipsis", ".."),
        '；' | '\u{37e}' => ("lookalike of a semicolon", ";"),
        '，' => ("full-width comma", ","),
        _ => return None,
    })
}
