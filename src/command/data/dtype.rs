//! NumPy's types, and whether one is laid out as a parameter's elements are.

use crate::{Element, Field, Record, Scalar};

use super::literal::Literal;
use crate::command::failure::{Failure, Result};

#[derive(Debug)]
pub enum Dtype {
    Scalar {
        ty: Scalar,
        big_endian: bool,
    },
    /// The members, without the padding, and the size with it.
    Structure(Vec<Member>, u64),
    /// One that the language lacks, by NumPy's code such as `c16`.
    Other(String),
}

#[derive(Debug)]
pub struct Member {
    name: String,
    dtype: Dtype,
    shape: Vec<u64>,
    offset: u64,
}

impl Dtype {
    /// Reads the `descr` of a header.
    pub fn parse(descr: &Literal) -> Option<Dtype> {
        let entries = match descr {
            Literal::Word(word) => {
                let code = word.trim_start_matches(['<', '>', '|', '=']);
                let ty = Scalar::ALL.into_iter().find(|&ty| self::code(ty) == code);
                let scalar = ty.map(|ty| Dtype::Scalar { ty, big_endian: word.starts_with('>') });
                return Some(scalar.unwrap_or_else(|| Dtype::Other(code.to_owned())));
            }
            Literal::List(entries) => entries,
        };
        let (mut members, mut offset) = (Vec::new(), 0u64);
        for entry in entries {
            let [name, descr, shape @ ..] = entry.as_list()? else { return None };
            // A field with a title is named by the pair of its title and its name.
            let name = name.as_word().or_else(|| name.as_list()?.last()?.as_word())?.to_owned();
            let (dtype, shape) =
                (Dtype::parse(descr)?, shape.first().map_or(Some(vec![]), extents)?);
            let size = shape.iter().try_fold(dtype.size(), |size, &n| size.checked_mul(n))?;
            if !name.is_empty() {
                members.push(Member { name, dtype, shape, offset });
            }
            offset = offset.checked_add(size)?;
        }
        Some(Dtype::Structure(members, offset))
    }

    pub fn size(&self) -> u64 {
        match self {
            Dtype::Scalar { ty, .. } => ty.bytes().into(),
            Dtype::Structure(_, size) => *size,
            Dtype::Other(code) => code.get(1..).and_then(|size| size.parse().ok()).unwrap_or(0),
        }
    }

    /// Whether the data are pickled Python objects.
    pub fn is_pickled(&self) -> bool {
        match self {
            Dtype::Scalar { .. } => false,
            Dtype::Structure(members, _) => members.iter().any(|member| member.dtype.is_pickled()),
            Dtype::Other(code) => code.starts_with('O'),
        }
    }

    /// Checks that `file`, whose type this is, holds `element`s.
    pub fn check(&self, element: &Element, file: &str) -> Result<()> {
        let Some(difference) = self.difference(element, "") else { return Ok(()) };
        let help = match element {
            Element::Scalar(ty) => {
                format!("convert it with `array.astype(np.{})`", numpy_name(*ty))
            }
            Element::Record(record) => {
                format!("NumPy's type for `{}` is `{}`", record.name, numpy_dtype(record))
            }
        };
        Err(Failure::new(format!("{file} {difference}")).with_help(help))
    }

    /// The first difference, as the rest of a sentence about the file. `path` leads to this field.
    fn difference(&self, element: &Element, path: &str) -> Option<String> {
        let (members, record) = match (self, element) {
            (Dtype::Scalar { ty, .. }, Element::Scalar(expected)) if ty == expected => return None,
            (Dtype::Structure(members, _), Element::Record(record)) => (members, record),
            _ => {
                let place = if path.is_empty() { "" } else { &format!(" in the field `{path}`") };
                return Some(format!("holds {}{place}, not {}", self.name(), element.name()));
            }
        };
        let inner = |name: &str| format!("{path}{}{name}", if path.is_empty() { "" } else { "." });
        // Names come first, because a field too many or too few moves all the others.
        let is_extra = |member: &&Member| record.fields.iter().all(|f| f.name != member.name);
        let is_missing = |field: &&Field| members.iter().all(|member| member.name != field.name);
        let extra = members.iter().find(is_extra).map(|member| inner(&member.name));
        match (record.fields.iter().find(is_missing).map(|field| inner(&field.name)), extra) {
            (None, None) => {}
            (Some(missing), None) => return Some(format!("has no field `{missing}`")),
            (Some(missing), Some(extra)) => {
                return Some(format!("has no field `{missing}`, but a field `{extra}`"));
            }
            (None, Some(extra)) => {
                return Some(format!("has a field `{extra}`, which `{}` lacks", record.name));
            }
        }
        for field in &record.fields {
            let path = inner(&field.name);
            let member = members.iter().find(|member| member.name == field.name)?;
            if let Some(difference) = member.dtype.difference(&field.element, &path) {
                return Some(difference);
            }
            if member.shape != field.shape {
                let (found, expected) = (&member.shape, &field.shape);
                return Some(format!(
                    "has the shape {found:?} for the field `{path}`, not {expected:?}"
                ));
            }
            if member.offset != field.offset {
                let (found, expected, name) = (member.offset, field.offset, &record.name);
                return Some(format!(
                    "has the field `{path}` at offset {found}, but `{name}` has it at {expected}"
                ));
            }
        }
        (self.size() != record.size).then(|| {
            let last = inner(record.fields.last().map_or("", |field| &field.name));
            let (found, name, expected) = (self.size(), &record.name, record.size);
            format!(
                "has records of {found} bytes, but `{name}` has {expected}: \
                 the padding after the field `{last}` differs"
            )
        })
    }

    fn name(&self) -> String {
        match self {
            Dtype::Scalar { ty, .. } => ty.name().to_owned(),
            Dtype::Structure(..) => "records".to_owned(),
            Dtype::Other(code) => format!("NumPy's type `{code}`"),
        }
    }

    /// Turns the big-endian scalars round, in `bytes` that hold any number of this type.
    pub fn make_little_endian(&self, bytes: &mut [u8]) {
        match self {
            Dtype::Scalar { ty, big_endian: true } => {
                bytes.chunks_exact_mut(ty.bytes() as usize).for_each(<[u8]>::reverse);
            }
            Dtype::Structure(members, size @ 1..) if self.has_big_endian() => {
                for record in bytes.chunks_exact_mut(*size as usize) {
                    for Member { dtype, shape, offset, .. } in members {
                        let size = dtype.size() * shape.iter().product::<u64>();
                        dtype.make_little_endian(&mut record[*offset as usize..][..size as usize]);
                    }
                }
            }
            _ => {}
        }
    }

    fn has_big_endian(&self) -> bool {
        match self {
            Dtype::Scalar { big_endian, .. } => *big_endian,
            Dtype::Structure(members, _) => members.iter().any(|m| m.dtype.has_big_endian()),
            Dtype::Other(_) => false,
        }
    }
}

/// Reads a shape. Python 2 wrote its long integers with an `L`.
pub fn extents(shape: &Literal) -> Option<Vec<u64>> {
    let extent = |item: &Literal| item.as_word()?.trim_end_matches('L').parse().ok();
    shape.as_list()?.iter().map(extent).collect()
}

/// A shape as a Python tuple.
pub fn tuple(shape: &[u64]) -> String {
    let extents: Vec<_> = shape.iter().map(u64::to_string).collect();
    format!("({}{})", extents.join(", "), if shape.len() == 1 { "," } else { "" })
}

/// The `descr` of a header, in which padding is a field without a name.
pub fn descr(element: &Element) -> String {
    let record = match element {
        Element::Scalar(ty) if ty.bytes() == 1 => return format!("'|{}'", code(*ty)),
        Element::Scalar(ty) => return format!("'<{}'", code(*ty)),
        Element::Record(record) => record,
    };
    let padding = |bytes: u64| (bytes > 0).then(|| format!("('', '|V{bytes}')"));
    let (mut entries, mut end) = (Vec::new(), 0);
    for field in &record.fields {
        entries.extend(padding(field.offset - end));
        entries.push(entry(field, &descr(&field.element)));
        end = field.offset + field.size;
    }
    entries.extend(padding(record.size - end));
    format!("[{}]", entries.join(", "))
}

/// The Python expression for a record's type.
fn numpy_dtype(record: &Record) -> String {
    let entries = record.fields.iter().map(|field| match &field.element {
        Element::Scalar(_) => entry(field, &descr(&field.element)),
        Element::Record(inner) => entry(field, &numpy_dtype(inner)),
    });
    let align = if record.packed { "" } else { ", align=True" };
    format!("np.dtype([{}]{align})", entries.collect::<Vec<_>>().join(", "))
}

fn entry(field: &Field, dtype: &str) -> String {
    match field.shape[..] {
        [] => format!("('{}', {dtype})", field.name),
        _ => format!("('{}', {dtype}, {})", field.name, tuple(&field.shape)),
    }
}

/// `f4` for `f32`, `b1` for `bool`.
fn code(ty: Scalar) -> String {
    format!("{}{}", &ty.name()[..1], ty.bytes())
}

fn numpy_name(ty: Scalar) -> String {
    match ty {
        Scalar::Bool => "bool_".to_owned(),
        _ if ty.is_float() => format!("float{}", ty.bits()),
        _ => format!("{}int{}", if ty.is_signed() { "" } else { "u" }, ty.bits()),
    }
}
