//! Reads the cells of a table, all with the same decimal mark.

use std::cell::OnceCell;

use crate::{Element, Scalar, Value};

use super::cell::{self, Mark, quoted};
use super::columns::{Cell, Columns};
use super::on_line;
use super::rows::Rows;
use crate::command::failure::{Failure, Result};

pub struct Reader<'r> {
    rows: &'r Rows<'r>,
    columns: &'r Columns,
    /// The mark that the array's own cells show.
    mark: Option<Mark>,
    /// Whether any cell of the table shows a point, and whether any shows a comma.
    shown_anywhere: OnceCell<[bool; 2]>,
}

impl<'r> Reader<'r> {
    pub fn new(rows: &'r Rows, columns: &'r Columns) -> Result<Reader<'r>> {
        let mut reader = Reader { rows, columns, mark: None, shown_anywhere: OnceCell::new() };
        let mut shown = columns.cells(rows).filter_map(|it| Some((it, Mark::shown_by(it.text)?)));
        let Some((first, mark)) = shown.next() else { return Ok(reader) };
        if let Some((other, _)) = shown.find(|&(_, own)| own != mark) {
            let (own, line, first) = (quoted(other.text), rows.line(first.row), quoted(first.text));
            let problem = format!("{own} has another decimal mark than {first} on line {line}");
            let failure = Failure::new(problem).with_help("use a point or a comma throughout");
            return Err(reader.locate(other, failure));
        }
        reader.mark = Some(mark);
        Ok(reader)
    }

    pub fn read(&self, cell: Cell, ty: Scalar) -> Result<Value> {
        let mark = self.mark.map_or_else(|| self.likely_mark(cell.text, ty), Ok);
        let value = mark.and_then(|mark| cell::read(cell.text, mark, ty));
        value.map_err(|failure| self.locate(cell, failure))
    }

    /// The mark of a cell such as `1.234` or `1,234`, where the array's other cells show none.
    fn likely_mark(&self, text: &str, ty: Scalar) -> Result<Mark> {
        let readings = text.contains(['.', ',']).then(|| Mark::BOTH.map(|mark| mark.plain(text)));
        let Some([Some(with_point), Some(with_comma)]) = readings else { return Ok(Mark::Point) };
        let [has_point, has_comma] = *self.shown_anywhere.get_or_init(|| {
            let rows = self.columns.first_row..self.rows.len();
            let cells = rows.flat_map(|row| self.rows.row(row));
            Mark::BOTH.map(|mark| cells.clone().any(|cell| Mark::shown_by(cell) == Some(mark)))
        });
        // `1.234` is how any program writes a float. Only semicolons hint at another custom.
        let is_usual = ty.is_float() && text.contains('.') && self.rows.separator != Some(b';');
        match (has_point || is_usual, has_comma) {
            (true, false) => Ok(Mark::Point),
            (false, true) => Ok(Mark::Comma),
            _ => {
                Err(Failure::new(format!("{} could be {with_point} or {with_comma}", quoted(text)))
                    .with_help(
                        "save it without thousands separators, or with a fourth decimal place",
                    ))
            }
        }
    }

    fn locate(&self, cell: Cell, failure: Failure) -> Failure {
        let line = self.rows.line(cell.row);
        match self.rows.width {
            1 => failure.at(format!("line {line}")),
            _ => failure.at(format!("line {line}, column {}", self.columns.label(cell.column))),
        }
    }
}

/// A table that is only `1,5` could hold two numbers or one.
pub fn refuse_split_number(rows: &Rows, element: &Element) -> Result<()> {
    let (Some(b','), 2, Some(ty)) = (rows.separator, rows.width, element.as_scalar()) else {
        return Ok(());
    };
    let whole = format!("{},{}", rows.cell(0, 0), rows.cell(0, 1));
    match Mark::BOTH.iter().any(|&mark| cell::read(&whole, mark, ty).is_ok()) {
        true => {
            Err(on_line(rows.line(0), format!("{} could be two numbers or one", quoted(&whole)))
                .with_help("put each number on a line of its own, and write it without a comma"))
        }
        false => Ok(()),
    }
}
