//! What one cell could be, by its text alone.

use std::borrow::Cow;

use crate::{Scalar, Value};

use crate::command::data::inline;
use crate::command::failure::{Failure, Result};

/// How R, pandas, databases and spreadsheets write that there is no value.
const MISSING: [&str; 9] = ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaT", "None", "NULL", "null"];

/// What separates thousands whatever the decimal mark: no-break and thin spaces, and apostrophes.
const GROUP_MARKS: [char; 5] = ['\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];

/// The decimal mark. The other of the two may separate thousands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mark {
    Point,
    Comma,
}

impl Mark {
    pub const BOTH: [Mark; 2] = [Mark::Point, Mark::Comma];

    /// The only mark with which `cell` is a number.
    pub fn shown_by(cell: &str) -> Option<Mark> {
        match Mark::BOTH.map(|mark| mark.plain(cell).is_some()) {
            [true, false] => Some(Mark::Point),
            [false, true] => Some(Mark::Comma),
            _ => None,
        }
    }

    /// A decimal number in the form `-1234.5e6`, if `cell` is one with this mark.
    pub fn plain(self, cell: &str) -> Option<Cow<'_, str>> {
        let (decimal, group) = if self == Mark::Point { ('.', ',') } else { (',', '.') };
        let is_group_mark = |c: char| c == group || GROUP_MARKS.contains(&c);
        let is_digits = |text: &str| text.bytes().all(|byte| byte.is_ascii_digit());

        let unsigned = cell.strip_prefix(['+', '-', '−']).unwrap_or(cell);
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unzip();
        let mantissa = mantissa.unwrap_or(unsigned);
        let (whole, fraction) = mantissa.split_once(decimal).unwrap_or((mantissa, ""));
        let is_grouped = || {
            let mut groups = whole.split(is_group_mark);
            let first = groups.next().filter(|first| (1..=3).contains(&first.len()));
            first.is_some_and(|first| is_digits(first) && !first.starts_with('0'))
                && groups.all(|group| group.len() == 3 && is_digits(group))
        };
        let is_number = (is_digits(whole) || (exponent.is_none() && is_grouped()))
            && is_digits(fraction)
            && !(whole.is_empty() && fraction.is_empty())
            && !mantissa.ends_with(',')
            && exponent.is_none_or(|exponent| exponent.parse::<i32>().is_ok());
        let is_plain = cell.is_ascii() && is_digits(whole) && !cell.contains(',');
        is_number.then(|| match is_plain {
            true => cell.into(),
            false => cell.replace(is_group_mark, "").replace(',', ".").replace('−', "-").into(),
        })
    }
}

/// Whether it is a number or a truth value, or says that one is missing.
pub fn is_value(cell: &str) -> bool {
    Mark::BOTH.iter().any(|mark| mark.plain(cell).is_some())
        || not_finite(cell, Scalar::F64).is_some()
        || truth(cell).is_some()
        || MISSING.contains(&cell)
}

/// Whether it could name a column, and is no value, however badly written.
pub fn is_name(cell: &str) -> bool {
    cell.chars().find(|c| c.is_alphanumeric()).is_some_and(char::is_alphabetic) && !is_value(cell)
}

/// Reads a cell as a `ty`. A float is rounded once, and an integer must be exact.
pub fn read(cell: &str, mark: Mark, ty: Scalar) -> Result<Value> {
    let Some(plain) = mark.plain(cell) else {
        let word = if ty == Scalar::Bool { truth(cell) } else { not_finite(cell, ty) };
        return word.ok_or_else(|| not_a_number(cell, ty));
    };
    let too_large = || Failure::new(format!("{} does not fit {ty}", quoted(cell)));
    let float = match ty {
        Scalar::F32 => plain.parse::<f32>().map(Value::from),
        Scalar::F64 => plain.parse::<f64>().map(Value::from),
        _ => return inline::fitted(integer(&plain, ty)?.ok_or_else(too_large)?, ty),
    };
    float.ok().filter(|value| value.as_f64().is_finite()).ok_or_else(too_large)
}

/// The text that [`read`] turns into the same bits. A NaN keeps its sign and its payload.
pub fn text(value: Value) -> String {
    if !value.is_nan() {
        return value.to_string();
    }
    let (ty, bits) = (value.ty(), value.bits());
    let sign = if bits >> (ty.bits() - 1) == 1 { "-" } else { "" };
    match (bits & quiet_bit(ty) != 0, bits & (quiet_bit(ty) - 1)) {
        (true, 0) => format!("{sign}nan"),
        (true, payload) => format!("{sign}nan({payload:#x})"),
        (false, payload) => format!("{sign}snan({payload:#x})"),
    }
}

/// A cell for a message.
pub fn quoted(cell: &str) -> String {
    let shown: String = cell.chars().take(40).collect();
    let rest = if shown.len() < cell.len() { "…" } else { "" };
    format!("`{}{rest}`", shown.replace(char::is_control, " "))
}

/// `np.savetxt` writes 3 as `3.000000000000000000e+00`. Gives `None` for a huge number.
fn integer(plain: &str, ty: Scalar) -> Result<Option<i128>> {
    if let Ok(number) = plain.parse() {
        return Ok(Some(number));
    }
    let (mantissa, exponent) = plain.split_once(['e', 'E']).unwrap_or((plain, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = format!("{whole}{fraction}");
    let significant = digits.trim_end_matches('0');
    if !significant.ends_with(|last: char| last.is_ascii_digit()) {
        return Ok(Some(0));
    }
    let exponent = exponent.parse::<i64>().map_err(Failure::new)?;
    let zeros = exponent + (digits.len() - significant.len()) as i64 - fraction.len() as i64;
    if zeros < 0 {
        return Err(Failure::new(format!(
            "{} is not a whole number, as {ty} needs",
            quoted(plain)
        )));
    }
    let scale = u32::try_from(zeros).ok().and_then(|zeros| 10i128.checked_pow(zeros));
    Ok(significant.parse::<i128>().ok().zip(scale).and_then(|(n, scale)| n.checked_mul(scale)))
}

fn truth(cell: &str) -> Option<Value> {
    cell.to_ascii_lowercase().parse::<bool>().ok().map(Value::from)
}

/// An infinity or a NaN, if `ty` has them.
fn not_finite(cell: &str, ty: Scalar) -> Option<Value> {
    let unsigned = cell.strip_prefix(['+', '-', '−']).unwrap_or(cell);
    let word = ty.is_float().then(|| unsigned.to_ascii_lowercase())?;
    let payload = |name: &str| {
        let digits = word.strip_prefix(name)?.strip_prefix("(0x")?.strip_suffix(')')?;
        u64::from_str_radix(digits, 16).ok().filter(|payload| (1..quiet_bit(ty)).contains(payload))
    };
    let fraction = match word.as_str() {
        "inf" | "infinity" => 0,
        "nan" => quiet_bit(ty),
        _ => payload("nan").map(|payload| quiet_bit(ty) | payload).or_else(|| payload("snan"))?,
    };
    let infinity = if cell.starts_with(['-', '−']) { f64::NEG_INFINITY } else { f64::INFINITY };
    Some(Value::from_bits(ty, Value::float(ty, infinity).bits() | fraction))
}

/// The highest bit of the fraction, which tells a quiet NaN from a signalling one.
fn quiet_bit(ty: Scalar) -> u64 {
    1 << (if ty == Scalar::F32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS } - 2)
}

fn not_a_number(cell: &str, ty: Scalar) -> Failure {
    let problem = match cell {
        "" => "the cell is empty".to_owned(),
        _ => format!("{} is not a valid {ty}", quoted(cell)),
    };
    let is_missing = cell.is_empty() || MISSING.contains(&cell);
    Failure::new(problem).with_help(match ty {
        _ if cell.contains(char::REPLACEMENT_CHARACTER) => "save the file as UTF-8",
        _ if is_missing && ty.is_float() => {
            "delete the row, or write `nan`, as pandas does with `to_csv(…, na_rep='nan')`"
        }
        _ if is_missing => "delete the row, or fill in a value",
        Scalar::Bool => "write `true`, `false`, 1 or 0",
        _ if is_name(cell) => {
            "pick columns with `FILE:COLUMN`, and put `# ` before a line of notes"
        }
        _ => "write a plain number, without a unit",
    })
}
