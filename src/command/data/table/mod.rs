//! Arrays as text, the way NumPy, pandas and spreadsheets write them.
//!
//! `rows` splits the text into cells, `columns` finds the header and the columns that are wanted,
//! and `numbers` reads each of their cells. What could be read in two ways is an error.

mod cell;
mod columns;
mod numbers;
mod rows;
mod write;

use std::fmt::Display;

use crate::{Element, Scalar};

use super::inline::Inline;
use super::literal::Literal;
use super::{Run, View, dtype};
use crate::command::console::count;
use crate::command::failure::{Failure, Result};
use columns::Columns;
use numbers::Reader;
use rows::Rows;
pub use write::write;

/// Starts the comment that gives a shape which the rows and columns do not show.
const SHAPE: &str = "shape:";

/// The text of a file, and the part of it that was asked for.
pub struct Table {
    /// The file, for messages.
    pub label: String,
    pub text: String,
    /// The `price` of `data.csv:price`.
    pub pick: Option<String>,
}

impl Table {
    /// Reads it as an array of `rank` dimensions.
    pub fn array(&self, element: &Element, rank: usize) -> Result<Inline> {
        self.read(element, rank).map_err(|failure| failure.at(&self.label))
    }

    fn read(&self, element: &Element, rank: usize) -> Result<Inline> {
        let is_scalar = element.as_scalar().is_some();
        let rows = Rows::read(&self.text, is_scalar && rank <= 1)?;
        let stated = stated_shape(&rows).filter(|shape| shape.len() == rank && self.pick.is_none());
        if let Some(shape) = &stated
            && (shape.contains(&0) || element.size() == 0)
            && rows.len() <= usize::from(!is_scalar)
        {
            return Ok(Inline { shape: shape.clone(), bytes: Vec::new() });
        }
        if rows.len() == 0 {
            return Err(no_rows());
        }

        let scalars = scalars(element, rows.width)?;
        let fields: Vec<_> = scalars.iter().filter_map(|it| it.column.as_deref()).collect();
        let columns = Columns::choose(&rows, self.pick.as_deref(), &fields)?;
        let shape = self.shape(&rows, &columns, element, rank, stated)?;

        let size = element.size() as usize;
        let mut bytes = vec![0; shape.iter().product::<usize>() * size];
        let reader = Reader::new(&rows, &columns)?;
        for (k, cell) in columns.cells(&rows).enumerate() {
            let (index, scalar) = (k / scalars.len(), &scalars[k % scalars.len()]);
            reader.read(cell, scalar.ty)?.write(&mut bytes[index * size + scalar.offset..]);
        }
        Ok(Inline { shape, bytes })
    }

    /// Each row is a record, or the last dimension of an array of scalars.
    fn shape(
        &self,
        rows: &Rows,
        columns: &Columns,
        element: &Element,
        rank: usize,
        stated: Option<Vec<usize>>,
    ) -> Result<Vec<usize>> {
        let height = rows.len() - columns.first_row;
        let width = if element.as_scalar().is_some() { columns.chosen.len() } else { 1 };
        let has_columns = element.as_scalar().is_some() && rank >= 2;
        let size = format!("{} of {}", count(height as u64, "row"), count(width as u64, "value"));
        if let Some(shape) = stated {
            let length = shape.iter().try_fold(1usize, |length, &n| length.checked_mul(n));
            if length != Some(height * width) || (has_columns && shape.last() != Some(&width)) {
                let text = format!("its comment gives the shape {shape:?}, but it has {size}");
                return Err(Failure::new(text).with_help("correct the comment"));
            }
            return Ok(shape);
        }
        match (rank, height, width) {
            (_, 0, _) => Err(no_rows()),
            (0, 1, 1) => Ok(vec![]),
            (0, ..) => Err(Failure::new(format!("it has {size}, not one {}", element.name()))),
            (1, _, 1) => Ok(vec![height]),
            (1, 1, _) if columns.first_row == 0 => {
                numbers::refuse_split_number(rows, element).map(|()| vec![width])
            }
            (1, ..) => Err(Failure::new(format!("it has {size}, and the array has one dimension"))
                .with_help(columns.how_to_pick(rows, &self.label))),
            (2, ..) if has_columns => Ok(vec![height, width]),
            _ => Err(Failure::new(format!("its rows do not show a shape of {rank} dimensions"))
                .with_help(format!("give the extents in a first line like `# {SHAPE} (2, 3, 4)`"))),
        }
    }
}

fn stated_shape(rows: &Rows) -> Option<Vec<usize>> {
    let text = rows.preamble().find_map(|comment| comment.strip_prefix(SHAPE))?;
    let extents = dtype::extents(Literal::parse_items(text).ok()?.first()?)?;
    extents.into_iter().map(|extent| extent.try_into().ok()).collect()
}

/// One scalar of an element, which takes one cell.
struct Leaf {
    ty: Scalar,
    offset: usize,
    /// In a record, the name of its column, such as `position[1]`.
    column: Option<String>,
}

/// The scalars of one element. It is an error if a row of `width` cells cannot hold them.
fn scalars(element: &Element, width: usize) -> Result<Vec<Leaf>> {
    let mut needed = 0;
    Run::for_each(element, 0, 1, &mut |run| needed += run.count);
    if needed == 0 || needed > width {
        let (width, needed) = (count(width as u64, "column"), count(needed as u64, "value"));
        return Err(Failure::new(format!("it has {width}, but `{}` has {needed}", element.name())));
    }
    Ok(leaves(element))
}

fn leaves(element: &Element) -> Vec<Leaf> {
    let (one, mut leaves) = (View { element, shape: &[], bytes: &[] }, Vec::new());
    Run::for_each(element, 0, 1, &mut |run| {
        leaves.extend(run.offsets().map(|offset| {
            let column = one.path_to(offset as u64).strip_prefix('.').map(str::to_owned);
            Leaf { ty: run.ty, offset, column }
        }));
    });
    leaves
}

/// An empty file is more often a failed export than an empty array.
fn no_rows() -> Failure {
    Failure::new("it has no rows of numbers")
        .with_help(format!("for an empty array, write `[]` or a file of the line `# {SHAPE} (0,)`"))
}

fn on_line(line: usize, problem: impl Display) -> Failure {
    Failure::new(format!("line {line}: {problem}"))
}
