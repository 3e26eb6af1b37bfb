//! Text to rows of cells.

use std::ops::Range;

use csv::{ReaderBuilder, StringRecord};

use super::cell::{self, quoted};
use super::on_line;
use crate::command::console::count;
use crate::command::failure::{Failure, Result};

/// In order of precedence: a cell may hold those that come after the file's own.
const SEPARATORS: [u8; 4] = *b"\t;, ";

pub struct Rows<'t> {
    /// A single column has none.
    pub separator: Option<u8>,
    /// The number of columns, without the empty ones at the right.
    pub width: usize,
    /// Those of all rows, without the spaces around them.
    cells: StringRecord,
    rows: Vec<Row>,
    /// Each line that starts with `#`, and its number.
    comments: Vec<(usize, &'t str)>,
}

struct Row {
    line: usize,
    cells: Range<usize>,
    /// It has nothing but separators.
    is_empty: bool,
}

impl<'t> Rows<'t> {
    /// `wants_one_column` lets `1,5` under a header of one name be a number.
    pub fn read(text: &'t str, wants_one_column: bool) -> Result<Rows<'t>> {
        if text.contains('\0') {
            return Err(Failure::new(
                "it is not text in UTF-8, or in UTF-16 with a byte-order mark",
            )
            .with_help("save it as UTF-8, or write `raw:FILE` if it holds raw elements"));
        }
        // Excel takes the separator from a first line such as `sep=;`.
        let (text, separator) = match text.as_bytes() {
            [b's', b'e', b'p', b'=', separator, b'\n', ..] => (&text[5..], Some(*separator)),
            _ => (text, separator(text)),
        };
        let has_header = || {
            let start = Rows::split(text, b',', 1);
            start.is_ok_and(|start| start.len() == 1 && cell::is_name(start.cell(0, 0)))
        };
        let unused = if wants_one_column && has_header() { b';' } else { b',' };
        let mut rows = Rows::split(text, separator.unwrap_or(unused), usize::MAX)?;
        // A spreadsheet saves the empty rows below a table if they were ever used.
        while rows.rows.pop_if(|row| row.is_empty).is_some() {}
        rows.separator = separator;
        rows.width = rows.common_width()?;
        rows.check_comments()?;
        Ok(rows)
    }

    pub fn len(&self) -> usize {
        self.rows.len()
    }

    pub fn line(&self, row: usize) -> usize {
        self.rows[row].line
    }

    pub fn cell(&self, row: usize, column: usize) -> &str {
        &self.cells[self.rows[row].cells.start + column]
    }

    /// The first [`Rows::width`] cells of a row.
    pub fn row(&self, row: usize) -> impl Iterator<Item = &str> + Clone {
        (0..self.width).map(move |column| self.cell(row, column))
    }

    /// The comments above the first row, without their `#`.
    pub fn preamble(&self) -> impl Iterator<Item = &'t str> {
        let is_above = |line: usize| self.rows.first().is_none_or(|first| line < first.line);
        let above = self.comments.iter().take_while(move |(line, _)| is_above(*line));
        above.map(|(_, text)| text.trim_start_matches('#').trim())
    }

    /// The cells that `line` would have as a row.
    pub fn cells_of(&self, line: &str) -> Vec<String> {
        let row = Rows::split(line, self.separator.unwrap_or(b','), 1);
        row.map_or(Vec::new(), |row| row.cells.iter().map(str::to_owned).collect())
    }

    /// Reads at most `limit` rows, from the first that is not empty on.
    fn split(text: &'t str, separator: u8, limit: usize) -> Result<Rows<'t>> {
        let mut reader = ReaderBuilder::new()
            .delimiter(separator)
            .comment(Some(b'#'))
            .has_headers(false)
            .flexible(true)
            .from_reader(text.as_bytes());
        let (cells, rows, comments) = Default::default();
        let mut all = Rows { separator: Some(separator), width: 0, cells, rows, comments };
        let (mut record, mut start, mut line) = (StringRecord::new(), 0, 1);
        while all.len() < limit && start < text.len() {
            let has_record = reader.read_record(&mut record).map_err(Failure::new)?;
            let end = if has_record { reader.position().byte() as usize } else { text.len() };
            // The reader has passed over the comments and the empty lines before the record.
            let mut rest = &text[start..end];
            while let Some(first) = rest.split_inclusive('\n').next()
                && let skipped = first.trim_start_matches(' ')
                && skipped.starts_with(['#', '\n'])
            {
                all.comments.extend(skipped.starts_with('#').then_some((line, skipped.trim_end())));
                (rest, line) = (&rest[first.len()..], line + 1);
            }
            if !rest.is_empty() {
                all.push(&record, rest, line)?;
            }
            (start, line) = (end, line + rest.matches('\n').count());
        }
        Ok(all)
    }

    /// Adds the `record` that was read from `text`.
    fn push(&mut self, record: &StringRecord, text: &str, line: usize) -> Result<()> {
        // The reader takes all the rest of the file for the inside of such a quotation.
        if text.trim_end().contains('\n') && text.matches('"').count() % 2 == 1 {
            return Err(on_line(line, "a quotation does not end").with_help("close it with `\"`"));
        }
        // This is how pandas writes a missing value in a single column.
        let is_empty = text.trim() != "\"\"" && record.iter().all(|cell| cell.trim().is_empty());
        let has_spaces = self.separator == Some(b' ');
        if is_empty && (self.rows.is_empty() || has_spaces || record.len() == 1) {
            return Ok(());
        }
        let start = self.cells.len();
        for cell in record.iter().map(str::trim).filter(|cell| !(has_spaces && cell.is_empty())) {
            // A comment may follow a number.
            match cell.split_once(" #").map(|(before, _)| before.trim_end()) {
                Some(number) if cell::is_value(number) => {
                    self.cells.push_field(number);
                    break;
                }
                _ if has_spaces && cell == "#" => break,
                _ => self.cells.push_field(cell),
            }
        }
        self.rows.push(Row { line, cells: start..self.cells.len(), is_empty });
        Ok(())
    }

    /// Rows may differ only in the number of empty cells at their ends.
    fn common_width(&self) -> Result<usize> {
        let filled = |row: &Row| {
            row.cells.clone().rposition(|at| !self.cells[at].is_empty()).map_or(1, |last| last + 1)
        };
        let Some(first) = self.rows.first() else { return Ok(0) };
        let width = self.rows.iter().map(filled).max().unwrap_or(0);
        let odd = match first.cells.len() < width {
            true => self.rows.iter().find(|row| filled(row) > first.cells.len()),
            false => self.rows.iter().find(|row| row.cells.len() < width),
        };
        let Some(odd) = odd else { return Ok(width) };
        let (found, expected) = (count(odd.cells.len() as u64, "cell"), first.cells.len());
        let problem = format!("it has {found}, but line {} has {expected}", first.line);
        Err(on_line(odd.line, problem).with_help(match (self.separator, width) {
            (None | Some(b','), 2) => {
                "if this is one column with decimal commas, put a name above it; \
                 otherwise give every row the same cells"
            }
            _ => "give every row the same cells, and put `# ` before a title or a note",
        }))
    }

    /// A row may start with `#` too: that of a label such as `#7`, or of a spreadsheet's `#N/A`.
    fn check_comments(&self) -> Result<()> {
        let has_labels = self.width > 1 && !cell::is_value(self.cell(self.len() - 1, 0));
        for &(line, text) in &self.comments {
            if text[1..].starts_with([' ', '\t', '#']) {
                continue;
            }
            let cells = self.cells_of(&text[1..]);
            let Some((first, rest)) = cells.split_first() else { continue };
            let fits = cells.len() >= self.width && rest.iter().any(|cell| cell::is_value(cell));
            if is_spreadsheet_error(first) || (has_labels && fits) {
                let first = quoted(&format!("#{first}"));
                return Err(on_line(line, format!("{first} could start a comment or a row"))
                    .with_help("put a space after the `#` of a comment, or quotes round a cell"));
            }
        }
        Ok(())
    }
}

/// The separator that splits the first two rows, or else the one that splits the first.
fn separator(text: &str) -> Option<u8> {
    let splits = |separator: u8, limit: usize| {
        let Ok(start) = Rows::split(text, separator, limit) else { return false };
        // The name of a single column may have spaces.
        let is_one_name = separator == b' ' && limit == 1 && start.cells.iter().any(cell::is_name);
        start.len() > 0 && !is_one_name && start.rows.iter().all(|row| row.cells.len() > 1)
    };
    [2, 1].into_iter().find_map(|limit| SEPARATORS.into_iter().find(|&it| splits(it, limit)))
}

/// What follows the `#` of `#DIV/0!`, `#NAME?` or `#N/A`, in any of Excel's languages.
fn is_spreadsheet_error(text: &str) -> bool {
    let is_code = !text.contains(|c: char| c.is_lowercase() || c == ' ');
    is_code && (text.ends_with(['!', '?']) || text.starts_with("N/") || text == "NV")
}
