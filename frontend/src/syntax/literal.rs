//! Numbers and bytes, from their text to their values.

use stripmine_ir::{Scalar, UnOp, Value};

/// A number that does not know its type yet. It keeps its digits, so that it is rounded only once.
#[derive(Clone, Copy)]
pub struct Literal<'s> {
    digits: Digits<'s>,
    /// The sign belongs to the literal, so that `-128` fits `i8`.
    pub negative: bool,
    pub suffix: Option<Scalar>,
}

#[derive(Clone, Copy)]
enum Digits<'s> {
    Integer(u64),
    /// Decimal digits with a point or an exponent, or too many for any integer; `inf`; `nan`.
    Float(&'s str),
}

/// The length of the number that `text` starts with, including any letters that stick to it.
pub fn number_length(text: &str) -> usize {
    let body = body_length(text);
    body + span_of(&text[body..], |byte| byte.is_ascii_alphanumeric())
}

/// The length of a number without its suffix.
fn body_length(text: &str) -> usize {
    let after_digits = |from: usize| from + span_of(&text[from..], |byte| byte.is_ascii_digit());
    match radix(text) {
        16 => return 2 + span_of(&text[2..], |byte| byte.is_ascii_hexdigit()),
        2 | 8 => return after_digits(2),
        _ => {}
    }
    let mut end = after_digits(0);
    if text[end..].starts_with('.') && !text[end..].starts_with("..") {
        end = after_digits(end + 1);
    }
    match text.as_bytes()[end..] {
        [b'e' | b'E', b'0'..=b'9', ..] => after_digits(end + 1),
        [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => after_digits(end + 2),
        _ => end,
    }
}

fn span_of(text: &str, belongs: impl Fn(u8) -> bool) -> usize {
    text.bytes().take_while(|&byte| belongs(byte) || byte == b'_').count()
}

fn radix(text: &str) -> u32 {
    match text.as_bytes() {
        [b'0', b'x' | b'X', ..] => 16,
        [b'0', b'o', ..] => 8,
        [b'0', b'b', ..] => 2,
        _ => 10,
    }
}

impl<'s> Literal<'s> {
    /// Reads a [`Token::Number`](super::lexer::Token::Number).
    pub fn number(text: &'s str) -> Result<Literal<'s>, String> {
        if matches!(text, "inf" | "nan") {
            return Ok(Literal { digits: Digits::Float(text), negative: false, suffix: None });
        }
        let (body, suffix) = text.split_at(body_length(text));
        let suffix = match (suffix, Scalar::from_name(suffix)) {
            ("", _) => None,
            (_, Some(ty)) if ty != Scalar::Bool => Some(ty),
            _ => return Err(format!("`{suffix}` is not a suffix; write a type, as in `0.5f32`")),
        };
        let digits = match radix(body) {
            10 => integer(body, 10).map_or(Digits::Float(body), Digits::Integer),
            radix => Digits::Integer(integer(&body[2..], radix).ok_or_else(|| {
                format!("`{body}` is not a number of at most 64 bits in base {radix}")
            })?),
        };
        Ok(Literal { digits, negative: false, suffix })
    }

    /// Reads a [`Token::Byte`](super::lexer::Token::Byte).
    pub fn byte(text: &str) -> Result<Literal<'s>, String> {
        let [byte] = bytes(text)?[..] else {
            return Err("a byte literal holds exactly one byte".to_owned());
        };
        Ok(Literal { digits: Digits::Integer(byte.into()), negative: false, suffix: None })
    }

    /// Whether it is written in a way that only a float can be.
    pub fn is_float(self) -> bool {
        matches!(self.digits, Digits::Float(text) if text.contains(['.', 'e', 'E', 'n']))
    }

    /// Its value as a `ty`, if it fits.
    pub fn value(self, ty: Scalar) -> Option<Value> {
        let magnitude = match self.digits {
            Digits::Integer(magnitude) if ty.is_integer() => {
                let value = i128::from(magnitude) * if self.negative { -1 } else { 1 };
                let (least, greatest) = ty.range();
                return (least..=greatest).contains(&value).then(|| Value::integer(ty, value));
            }
            _ if !ty.is_float() => return None,
            Digits::Integer(magnitude) => Value::from(magnitude).cast(ty),
            Digits::Float(text) => float(text, ty)?,
        };
        Some(if self.negative { UnOp::Neg.eval(magnitude) } else { magnitude })
    }
}

fn integer(digits: &str, radix: u32) -> Option<u64> {
    let mut digits = digits.chars().filter(|&digit| digit != '_').peekable();
    digits.peek()?;
    digits.try_fold(0u64, |value, digit| {
        value.checked_mul(radix.into())?.checked_add(digit.to_digit(radix)?.into())
    })
}

fn float(text: &str, ty: Scalar) -> Option<Value> {
    if text.contains('_') {
        return float(&text.replace('_', ""), ty);
    }
    let value = match ty {
        Scalar::F32 => Value::from(text.parse::<f32>().ok()?),
        _ => Value::from(text.parse::<f64>().ok()?),
    };
    (text == "inf" || !value.as_f64().is_infinite()).then_some(value)
}

/// The bytes between the quotes of `b'…'` or `b"…"`.
pub fn bytes(text: &str) -> Result<Vec<u8>, String> {
    let mut characters = text[2..text.len() - 1].chars();
    let mut bytes = Vec::new();
    while let Some(character) = characters.next() {
        bytes.push(match character {
            '\\' => escape(&mut characters).ok_or_else(|| {
                r#"unknown escape; the escapes are \n \r \t \0 \\ \' \" and \x00 to \xff"#
                    .to_owned()
            })?,
            _ if character.is_ascii() => character as u8,
            char::REPLACEMENT_CHARACTER => {
                return Err(r"a byte in this literal is not UTF-8; write it as `\xff`".to_owned());
            }
            _ => {
                let name = super::lexer::lookalike(character).map_or("character", |(name, _)| name);
                let code = u32::from(character);
                return Err(format!(
                    r"the {name} `{character}` (U+{code:04X}) is not ASCII; write bytes as `\xff`"
                ));
            }
        });
    }
    Ok(bytes)
}

fn escape(characters: &mut std::str::Chars) -> Option<u8> {
    Some(match characters.next()? {
        'n' => b'\n',
        'r' => b'\r',
        't' => b'\t',
        '0' => 0,
        'x' => (characters.next()?.to_digit(16)? * 16 + characters.next()?.to_digit(16)?) as u8,
        quoted @ ('\\' | '\'' | '"') => quoted as u8,
        _ => return None,
    })
}

/// Reads one literal, with an optional sign, as a value of type `ty`. The error says what is wrong
/// with the text, for the caller to add where it came from.
pub fn parse_value(text: &str, ty: Scalar) -> Result<Value, String> {
    let text = text.trim();
    let invalid = || format!("`{}` is not a valid {ty}", text.escape_debug());
    if ty == Scalar::Bool {
        let value = text.parse::<bool>();
        return value.map(Value::from).map_err(|_| invalid() + "; write `true` or `false`");
    }
    let magnitude = text.strip_prefix(['-', '−']);
    let unsigned = magnitude.or(text.strip_prefix('+')).unwrap_or(text);
    let literal = match unsigned.as_bytes() {
        [b'b', b'\'', _, .., b'\''] => Literal::byte(unsigned),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] | b"inf" | b"nan" => Literal::number(unsigned),
        _ => return Err(invalid()),
    };
    let literal = Literal { negative: magnitude.is_some(), ..literal.map_err(|_| invalid())? };
    if literal.suffix.is_some_and(|suffix| suffix != ty) || (literal.is_float() && !ty.is_float()) {
        return Err(invalid());
    }
    literal.value(ty).ok_or_else(|| Literal::misfit(text, ty))
}

impl Literal<'_> {
    /// Why the literal written as `text` is no `ty`.
    pub fn misfit(text: &str, ty: Scalar) -> String {
        if ty.is_float() {
            return format!("`{text}` does not fit {ty}");
        }
        let (least, greatest) = ty.range();
        format!("`{text}` does not fit {ty}, whose range is {least}..={greatest}")
    }
}
