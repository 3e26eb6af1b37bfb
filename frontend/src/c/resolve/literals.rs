//! The values of literals.

use lang_c::ast::{self, FloatBase, FloatFormat, IntegerBase, IntegerSize};
use stripmine_ir::target::DataModel;
use stripmine_ir::{Scalar, Span, Value};

use crate::c::{Refusal, Result};

/// Gives `None` for a literal of a type that has no translation.
pub fn constant(syntax: &ast::Constant, model: DataModel) -> Option<Value> {
    match syntax {
        ast::Constant::Integer(literal) if !literal.suffix.imaginary => integer(literal, model),
        ast::Constant::Float(literal) if !literal.suffix.imaginary => float(literal),
        ast::Constant::Character(text) => match unquote(text)?[..] {
            [byte] => Some(Value::from(byte).cast(model.char).cast(Scalar::I32)),
            _ => None,
        },
        _ => None,
    }
}

/// It has the first type that holds it, of those that its suffix and its base allow.
fn integer(literal: &ast::Integer, model: DataModel) -> Option<Value> {
    let radix = match literal.base {
        IntegerBase::Binary => 2,
        IntegerBase::Octal => 8,
        IntegerBase::Decimal => 10,
        IntegerBase::Hexadecimal => 16,
    };
    let value = i128::from(u64::from_str_radix(&literal.number, radix).ok()?);
    let least_bits = match literal.suffix.size {
        IntegerSize::Int => 32,
        IntegerSize::Long => model.long.bits(),
        IntegerSize::LongLong => 64,
    };
    let allowed = |ty: &Scalar| {
        let sign = match ty.is_signed() {
            true => !literal.suffix.unsigned,
            false => literal.suffix.unsigned || radix != 10 || ty.bits() == 64,
        };
        sign && ty.bits() >= least_bits && value <= ty.range().1
    };
    let ty = [Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64].into_iter().find(allowed)?;
    Some(Value::integer(ty, value))
}

fn float(literal: &ast::Float) -> Option<Value> {
    let text = &*literal.number;
    Some(match (&literal.suffix.format, &literal.base) {
        (FloatFormat::Float, FloatBase::Decimal) => text.parse::<f32>().ok()?.into(),
        (FloatFormat::Double, FloatBase::Decimal) => text.parse::<f64>().ok()?.into(),
        (FloatFormat::Float, FloatBase::Hexadecimal) => {
            Value::float(Scalar::F32, hexadecimal(text)?)
        }
        (FloatFormat::Double, FloatBase::Hexadecimal) => hexadecimal(text)?.into(),
        _ => return None,
    })
}

/// The nearest `double` to a `long double` literal, as `<float.h>` spells its limits.
pub fn narrowed_long_double(syntax: &ast::Constant) -> Option<Value> {
    let ast::Constant::Float(literal) = syntax else { return None };
    let suffix = ast::FloatSuffix { format: FloatFormat::Double, ..literal.suffix.clone() };
    let is_long = literal.suffix.format == FloatFormat::LongDouble && !suffix.imaginary;
    float(&ast::Float { suffix, ..literal.clone() }).filter(|_| is_long)
}

/// Gives `None` unless an `f64` holds the digits exactly.
fn hexadecimal(text: &str) -> Option<f64> {
    let (digits, exponent) = text.split_once(['p', 'P'])?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let mantissa = u128::from_str_radix(&format!("{whole}{fraction}"), 16).ok()?;
    let exponent = exponent.parse::<i32>().ok()?.clamp(-2000, 2000) - 4 * fraction.len() as i32;
    // In two steps, because the whole power may be out of range when the result is not.
    let scaled = mantissa as f64 * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2);
    (mantissa as f64 as u128 == mantissa).then_some(scaled)
}

/// Refuses a character or string literal that has lost a byte in [decoding](crate::decode).
pub fn check_decoded(text: &str, span: Span) -> Result<()> {
    let reason = r"a literal in it has a byte that is not UTF-8, and should be written as `\xff`";
    match text.contains([char::REPLACEMENT_CHARACTER, crate::c::nests::SUBSTITUTE]) {
        true => Err(Refusal::new(span, reason)),
        false => Ok(()),
    }
}

/// The bytes of a character or string literal that has no prefix.
pub fn unquote(text: &str) -> Option<Vec<u8>> {
    let mut rest = text.strip_prefix(['"', '\''])?.strip_suffix(['"', '\''])?;
    let mut bytes = Vec::new();
    while let Some((plain, escape)) = rest.split_once('\\') {
        bytes.extend(plain.as_bytes());
        let digits = |text: &str, radix| text.chars().take_while(|c| c.is_digit(radix)).count();
        let (byte, length) = match escape.chars().next()? {
            '0'..='7' => {
                let length = digits(escape, 8).min(3);
                (u8::from_str_radix(&escape[..length], 8).ok()?, length)
            }
            'x' => {
                let length = 1 + digits(&escape[1..], 16);
                (u8::from_str_radix(&escape[1..length], 16).ok()?, length)
            }
            named => (b"\x07\x08\x1b\x0c\n\r\t\x0b\\'\"?"["abefnrtv\\'\"?".find(named)?], 1),
        };
        bytes.push(byte);
        rest = &escape[length..];
    }
    bytes.extend(rest.as_bytes());
    Some(bytes)
}
