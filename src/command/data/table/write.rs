//! An array as a table that reads back to the same shape and bits.

use std::io::{self, Write};

use crate::Value;
use csv::WriterBuilder;

use super::columns::could_start_with_column_numbers;
use super::{SHAPE, cell, leaves};
use crate::command::data::{View, dtype};

/// Writes one line for each record, under the names of its fields, or for each run of the last
/// dimension. A vector is one column.
pub fn write(file: &mut dyn Write, array: View, separator: u8) -> io::Result<()> {
    let leaves = leaves(array.element);
    let cells = || {
        let elements = array.bytes.chunks_exact(array.element.size().max(1) as usize);
        elements.flat_map(|bytes| {
            leaves.iter().map(|leaf| cell::text(Value::read(leaf.ty, &bytes[leaf.offset..])))
        })
    };
    let (width, hides_shape) = match (array.element.as_scalar(), array.shape) {
        (Some(_), [_, .., last]) => (*last as usize, array.shape.len() > 2),
        _ => (leaves.len(), array.shape.len() > 1),
    };
    // The comment also says that a first row of 0, 1, 2, … is data.
    let hides_first_row = width > 1 && could_start_with_column_numbers(cells(), width);
    if hides_shape || hides_first_row || array.bytes.is_empty() {
        writeln!(file, "# {SHAPE} {}", dtype::tuple(array.shape))?;
    }

    let mut writer = WriterBuilder::new().delimiter(separator).from_writer(file);
    let header: Vec<_> = leaves.iter().filter_map(|leaf| leaf.column.as_ref()).collect();
    if !header.is_empty() {
        writer.write_record(header).map_err(cause)?;
    }
    let mut cells = cells().peekable();
    while cells.peek().is_some() {
        writer.write_record(cells.by_ref().take(width)).map_err(cause)?;
    }
    writer.flush()
}

/// Keeps the kind of an error, by which a closed pipe is known.
fn cause(error: csv::Error) -> io::Error {
    match error.into_kind() {
        csv::ErrorKind::Io(error) => error,
        other => io::Error::other(format!("{other:?}")),
    }
}
