//! Values that are written on the command line.

use crate::{Element, Scalar, Value};

use super::literal::Literal;
use crate::command::console::count;
use crate::command::failure::{Failure, Result};

/// An array that was given as text.
pub struct Inline {
    pub shape: Vec<usize>,
    pub bytes: Vec<u8>,
}

/// Reads a literal of the language. An integer may also be `1e6`, `64K`, `16M` or `1G`, and a `bool`
/// 0 or 1.
pub fn scalar(text: &str, ty: Scalar) -> Result<Value> {
    stripmine_frontend::parse_value(text, ty).or_else(|problem| match integer(text) {
        Some(number) if !ty.is_float() => fitted(number, ty),
        _ => Err(Failure::new(problem)),
    })
}

/// An integer of whatever type.
pub fn integer(text: &str) -> Option<i128> {
    let literal = |text, ty| stripmine_frontend::parse_value(text, ty).ok().map(Value::as_i128);
    let plain = |text| literal(text, Scalar::I64).or_else(|| literal(text, Scalar::U64));
    plain(text).or_else(|| {
        let (digits, scale) = text.split_at(text.find(['K', 'M', 'G', 'e'])?);
        let factor = match scale {
            "K" => 1 << 10,
            "M" => 1 << 20,
            "G" => 1 << 30,
            _ => 10i128.checked_pow(scale.strip_prefix('e')?.parse().ok()?)?,
        };
        plain(digits)?.checked_mul(factor)
    })
}

/// `number` as an integer type, if it fits.
pub fn fitted(number: i128, ty: Scalar) -> Result<Value> {
    let (least, greatest) = ty.range();
    if !(least..=greatest).contains(&number) {
        return Err(Failure::new(format!(
            "`{number}` does not fit {ty}, whose range is {least}..={greatest}"
        )));
    }
    Ok(Value::integer(ty, number))
}

/// Whether `text` begins as inline values do.
pub fn looks_inline(text: &str) -> bool {
    let first = text.split(',').next().unwrap_or_default().trim();
    text.is_empty()
        || text.starts_with(['[', '(', '{'])
        || scalar(first, Scalar::F64).is_ok()
        || scalar(first, Scalar::Bool).is_ok()
}

/// Reads `1,2,3` or `[[1,2],[3,4]]`. A record is the list of its fields, such as `(1,[2,3])`.
pub fn array(text: &str, element: &Element, rank: usize) -> Result<Inline> {
    let mut items = Literal::parse_items(text).map_err(Failure::new)?;
    let whole = match items[..] {
        [Literal::List(_)] if text.starts_with('[') || rank == 0 => items.remove(0),
        _ => Literal::List(items),
    };
    // The fields of a record are lists too, so only the declared rank says where the array ends.
    let deepest = if element.as_scalar().is_some() { usize::MAX } else { rank };
    let (mut shape, mut level) = (Vec::new(), Some(&whole));
    while let Some(list) = level.and_then(Literal::as_list).filter(|_| shape.len() < deepest) {
        shape.push(list.len());
        level = list.first();
    }
    let mut bytes = Vec::new();
    let extents: Vec<_> = shape.iter().map(|&extent| extent as u64).collect();
    append(&whole, element, &extents, &mut bytes)?;
    Ok(Inline { shape, bytes })
}

fn append(literal: &Literal, element: &Element, shape: &[u64], bytes: &mut Vec<u8>) -> Result<()> {
    let list_of = |expected: u64, noun: &str| {
        let found = match literal {
            Literal::List(items) if items.len() as u64 == expected => return Ok(items),
            Literal::List(items) => format!("one of {}", items.len()),
            Literal::Word(word) => format!("`{word}`"),
        };
        Err(Failure::new(format!("expected a list of {}, found {found}", count(expected, noun))))
    };
    let start = bytes.len();
    match (shape, element) {
        ([extent, inner @ ..], _) => {
            let mut items = list_of(*extent, "item")?.iter();
            items.try_for_each(|item| append(item, element, inner, bytes))?;
        }
        ([], Element::Record(record)) => {
            let items = list_of(record.fields.len() as u64, "field")?;
            for (item, field) in items.iter().zip(&record.fields) {
                bytes.resize(start + field.offset as usize, 0);
                append(item, &field.element, &field.shape, bytes)?;
            }
            bytes.resize(start + record.size as usize, 0);
        }
        ([], Element::Scalar(ty)) => {
            let list = || Failure::new(format!("expected a value of type {ty}, found a list"));
            let value = scalar(literal.as_word().ok_or_else(list)?, *ty)?;
            bytes.extend(&value.bits().to_le_bytes()[..ty.bytes() as usize]);
        }
    }
    Ok(())
}
