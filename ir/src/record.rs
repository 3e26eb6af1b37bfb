//! Records and their layout, which is that of C.

use std::sync::Arc;

use crate::Scalar;

/// What an array or a field holds.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Element {
    Scalar(Scalar),
    Record(Arc<Record>),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    pub name: String,
    pub packed: bool,
    pub fields: Vec<Field>,
    pub size: u64,
    pub align: u64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    pub element: Element,
    /// Empty unless the field is an array.
    pub shape: Vec<u64>,
    pub offset: u64,
    pub size: u64,
}

impl Element {
    pub fn size(&self) -> u64 {
        match self {
            Element::Scalar(scalar) => scalar.bytes().into(),
            Element::Record(record) => record.size,
        }
    }

    pub fn align(&self) -> u64 {
        match self {
            Element::Scalar(scalar) => scalar.bytes().into(),
            Element::Record(record) => record.align,
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Element::Scalar(scalar) => scalar.name(),
            Element::Record(record) => &record.name,
        }
    }

    pub fn as_scalar(&self) -> Option<Scalar> {
        match self {
            Element::Scalar(scalar) => Some(*scalar),
            Element::Record(_) => None,
        }
    }
}

impl Record {
    /// Lays out the fields in order. Gives `None` if the record would be larger than any array.
    pub fn new(
        name: String,
        packed: bool,
        members: impl IntoIterator<Item = (String, Element, Vec<u64>)>,
    ) -> Option<Record> {
        let mut record = Record { name, packed, fields: Vec::new(), size: 0, align: 1 };
        for (name, element, shape) in members {
            let align = if packed { 1 } else { element.align() };
            let offset = record.size.checked_next_multiple_of(align)?;
            let size = shape.iter().try_fold(element.size(), |size, &n| size.checked_mul(n))?;
            record.fields.push(Field { name, element, shape, offset, size });
            record.size = offset.checked_add(size)?;
            record.align = record.align.max(align);
        }
        record.size = record.size.checked_next_multiple_of(record.align)?;
        (record.size <= crate::loops::MAX_EXTENT as u64).then_some(record)
    }
}
