//! Whether the first row is a header, and which columns hold the array.

use super::cell::{self, quoted};
use super::on_line;
use super::rows::Rows;
use crate::command::console::count;
use crate::command::failure::{Failure, Result};

/// What spreadsheets and pandas call a last row that adds up the others.
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

pub struct Columns {
    /// The first row of values: 1 under a header, and otherwise 0.
    pub first_row: usize,
    pub chosen: Vec<usize>,
    /// Of all columns, if the header or a comment gives them.
    names: Vec<String>,
}

#[derive(Clone, Copy)]
pub struct Cell<'r> {
    pub text: &'r str,
    pub row: usize,
    pub column: usize,
}

impl Columns {
    /// `pick` is a name or a number, or several with commas. `fields` are the names that the
    /// scalars of a record go by; an array of scalars has none.
    pub fn choose(rows: &Rows, pick: Option<&str>, fields: &[&str]) -> Result<Columns> {
        // The empty columns at the left of a sheet are no part of the table.
        let is_used =
            |&column: &usize| (0..rows.len()).any(|row| !rows.cell(row, column).is_empty());
        let left = (0..rows.width).find(is_used).unwrap_or(0);
        let wanted: Vec<_> = match pick {
            Some(pick) => pick.split(',').chain([pick]).collect(),
            None => fields.to_vec(),
        };
        let has_header = has_header(rows, left, &wanted)?;
        let names = match has_header {
            true => rows.row(0).map(str::to_owned).collect(),
            false => commented_names(rows),
        };
        let mut columns = Columns { first_row: has_header.into(), chosen: Vec::new(), names };

        columns.chosen = match pick {
            Some(pick) if !columns.named(pick).is_empty() => vec![columns.find(rows, pick)?],
            Some(pick) => columns.find_all(rows, pick.split(',').map(str::trim))?,
            None if fields.iter().any(|field| has_header || !columns.named(field).is_empty()) => {
                columns.find_all(rows, fields.iter().copied())?
            }
            // pandas and R leave the column of row labels without a name.
            None if has_header && rows.cell(0, left).is_empty() => (left + 1..rows.width).collect(),
            None => (left..rows.width).collect(),
        };
        if !fields.is_empty() && fields.len() != columns.chosen.len() {
            let found = count(columns.chosen.len() as u64, "column");
            return Err(Failure::new(format!("it gives {found} for {}", fields.join(", ")))
                .with_help("pick a column for each, as in `FILE:0,2`, or name them in a header"));
        }
        columns.refuse_totals(rows)?;
        Ok(columns)
    }

    /// The cells of the array, row by row.
    pub fn cells<'r>(&'r self, rows: &'r Rows) -> impl Iterator<Item = Cell<'r>> {
        (self.first_row..rows.len()).flat_map(move |row| {
            self.chosen.iter().map(move |&column| Cell {
                text: rows.cell(row, column),
                row,
                column,
            })
        })
    }

    /// The name or the number of a column, for a message.
    pub fn label(&self, column: usize) -> String {
        let name = self.names.get(column).filter(|name| !name.is_empty());
        name.map_or(column.to_string(), |name| quoted(name))
    }

    pub fn how_to_pick(&self, rows: &Rows, file: &str) -> String {
        let help = format!("write `{file}:COLUMN`, with {}", self.choices(rows));
        match (self.first_row, rows.separator, rows.width) {
            (0, Some(b','), 2) => {
                help + "; if the commas are decimal, put a name above the numbers"
            }
            _ => help,
        }
    }

    fn choices(&self, rows: &Rows) -> String {
        let names = self.names.iter().filter(|name| !name.is_empty());
        let mut names: Vec<_> = names.take(21).map(|name| quoted(name)).collect();
        if let Some(last) = names.get_mut(20) {
            *last = "…".to_owned();
        }
        let numbers = format!("a number from 0 to {}", rows.width - 1);
        if names.is_empty() { numbers } else { format!("{}, or {numbers}", names.join(", ")) }
    }

    /// The columns of this name, or if there are none, of this name in any case.
    fn named(&self, name: &str) -> Vec<usize> {
        let such_that = |is_it: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.names.len()).filter(|&column| is_it(&self.names[column])).collect()
        };
        let exact = such_that(&|own| own == name);
        if exact.is_empty() { such_that(&|own| own.eq_ignore_ascii_case(name)) } else { exact }
    }

    fn find(&self, rows: &Rows, name: &str) -> Result<usize> {
        let problem = match (&self.named(name)[..], position(rows, name)) {
            (&[column], _) | (&[], Some(column)) => return Ok(column),
            ([], None) => "no column",
            _ => "several columns",
        };
        if let Some(row) = (1..rows.len()).find(|&row| rows.row(row).any(|cell| cell == name))
            && cell::is_name(name)
        {
            let problem = format!("{} stands here, but a header is the first row", quoted(name));
            return Err(on_line(rows.line(row), problem).with_help("put `# ` before a title"));
        }
        let failure = Failure::new(format!("it has {problem} {}", quoted(name)));
        Err(match self.names.iter().any(|name| name.contains(char::REPLACEMENT_CHARACTER)) {
            true => failure.with_help("its header is not UTF-8; save it so, or pick by number"),
            false => failure.with_help(format!("`FILE:COLUMN` takes {}", self.choices(rows))),
        })
    }

    fn find_all<'n>(&self, rows: &Rows, all: impl Iterator<Item = &'n str>) -> Result<Vec<usize>> {
        all.map(|name| self.find(rows, name)).collect()
    }

    fn refuse_totals(&self, rows: &Rows) -> Result<()> {
        let last = rows.len() - 1;
        let is_total =
            |label: &&str| TOTALS.contains(&label.trim_end_matches(':').to_lowercase().as_str());
        let label = rows.row(last).find(|cell| !cell.is_empty()).filter(is_total);
        // A label that other rows have too is a category.
        match label
            .filter(|&it| last > 1 && (1..last).all(|row| rows.row(row).all(|own| own != it)))
        {
            Some(label) => {
                let problem = format!("{} could be data, or the total of the rest", quoted(label));
                Err(on_line(rows.line(last), problem)
                    .with_help("put `# ` before a row of totals, or give data another label"))
            }
            None => Ok(()),
        }
    }
}

/// Whether `cells`, those of a table row by row, start as pandas does when its columns have no
/// names: with a row of 0, 1, 2, …. That is data if the next row goes on counting.
pub fn could_start_with_column_numbers(
    cells: impl Iterator<Item: AsRef<str>>,
    width: usize,
) -> bool {
    let mut counts = cells.enumerate().map(|(k, cell)| cell.as_ref() == k.to_string());
    counts.by_ref().take(width).all(|counts| counts) && counts.next() == Some(false)
}

fn position(rows: &Rows, pick: &str) -> Option<usize> {
    pick.parse().ok().filter(|&column| column < rows.width)
}

/// `left` is the first column that is not empty, and `wanted` are the names that are looked for.
fn has_header(rows: &Rows, left: usize, wanted: &[&str]) -> Result<bool> {
    let is_wanted = |cell: &str| !cell.is_empty() && wanted.contains(&cell);
    let is_numbered = |from: usize| {
        from < rows.width && rows.row(0).skip(from).zip(0..).all(|(cell, k)| cell == k.to_string())
    };
    if rows.row(0).any(|cell| is_wanted(cell) && position(rows, cell).is_none())
        || (rows.cell(0, left).is_empty() && is_numbered(left + 1))
    {
        return Ok(true);
    }
    let named = || (0..rows.width).filter(|&column| cell::is_name(rows.cell(0, column)));
    // Alone on its line, `about 1.5` is as likely a first value as a name.
    let is_annotated = rows.width == 1 && rows.cell(0, 0).split(' ').any(cell::is_value);
    if !is_annotated && !rows.row(0).any(cell::is_value) {
        // A name above other names may be the label of a row.
        let has_data = |column| {
            let mut below = (1..rows.len()).map(|row| rows.cell(row, column));
            rows.len() == 1 || below.any(|cell| !cell.is_empty() && !cell::is_name(cell))
        };
        return Ok(named().any(has_data));
    }
    if rows.len() > 1
        && let Some(column) = named().find(|&column| cell::is_value(rows.cell(1, column)))
    {
        let name = quoted(rows.cell(0, column));
        let problem = format!("{name} could be the name of a column, or a mistake for a number");
        return Err(on_line(rows.line(0), problem).with_help(
            "correct the cell; if this is a header, pick by name or put `# ` before it",
        ));
    }
    refuse_column_numbers(rows).map(|()| false)
}

fn refuse_column_numbers(rows: &Rows) -> Result<()> {
    let cells = || (0..rows.len()).flat_map(|row| rows.row(row));
    // Lists of integers often start so, and need no pandas to be written in one column or with
    // spaces. There the row is in doubt only if the others are written in another way.
    let is_list = rows.width == 1 || rows.separator == Some(b' ');
    let is_in_doubt = rows.line(0) == 1
        && could_start_with_column_numbers(cells(), rows.width)
        && !(is_list && cells().skip(rows.width).any(|cell| cell.parse::<i128>().is_ok()));
    match is_in_doubt {
        true => Err(on_line(1, "it could be data, or the column numbers that pandas writes")
            .with_help(
                "if it is data, put a line `# data` above it; \
                 otherwise delete it, or save with `header=False`",
            )),
        false => Ok(()),
    }
}

/// `np.savetxt` writes its header as the last comment above the rows.
fn commented_names(rows: &Rows) -> Vec<String> {
    let names = rows.preamble().last().map(|comment| rows.cells_of(comment));
    names
        .filter(|names| names.len() == rows.width && !names.iter().any(|it| cell::is_value(it)))
        .unwrap_or_default()
}
