//! `stripmine layout`

use std::path::PathBuf;

use crate::{Diagnostic, Diagnostics, Element, Field, Record};
use serde_json::json;
use stripmine_ir::Span;

use crate::command::console::{self, count};
use crate::command::data::type_name;
use crate::command::failure::Result;
use crate::command::input::{self, Input};
use crate::command::output::{self, Format};

#[derive(clap::Args)]
pub struct Layout {
    /// [default: the one that the extension of -o names, or text]
    #[arg(long)]
    format: Option<Format>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    #[command(flatten)]
    input: Input,
}

impl Layout {
    pub fn execute(&self) -> Result<()> {
        self.input.refuse_to_replace(&self.output)?;
        let program = self.input.load()?;
        input::warn(&program);
        let warnings = program.declared_records().iter().flat_map(|(record, span)| {
            record.fields.iter().filter_map(|field| misalignment(record, field, *span))
        });
        console::diagnostics(&Diagnostics::new(program.source(), warnings.collect()));
        let text = match output::format(self.format, self.output.as_deref()).unwrap_or(Format::Text)
        {
            Format::Text if program.records().len() == 0 => "there are no records\n".to_owned(),
            Format::Text => program.records().map(table).collect::<Vec<_>>().join("\n"),
            Format::Json => {
                format!(
                    "{:#}\n",
                    json!({"records": program.records().map(data).collect::<Vec<_>>()})
                )
            }
        };
        output::write(self.output.as_deref(), text)
    }
}

/// Each field, with the padding that follows it.
fn padded_fields(record: &Record) -> impl Iterator<Item = (&Field, u64)> {
    let ends = record.fields.iter().skip(1).map(|next| next.offset).chain([record.size]);
    record.fields.iter().zip(ends).map(|(field, end)| (field, end - field.offset - field.size))
}

fn padding(record: &Record) -> u64 {
    padded_fields(record).map(|(_, padding)| padding).sum()
}

/// The alignment that the scalars in an element would like, packed or not.
fn natural_alignment(element: &Element) -> u64 {
    match element {
        Element::Record(record) if !record.packed => record.align,
        // The record's own warnings speak of its fields.
        Element::Record(_) => 1,
        Element::Scalar(ty) => ty.bytes().into(),
    }
}

/// A warning if `packed` leaves the field misaligned, in every record or in the later ones of an array.
fn misalignment(record: &Record, field: &Field, span: Span) -> Option<Diagnostic> {
    let alignment = natural_alignment(&field.element);
    let (place, size) = (format!("`{}.{}`", record.name, field.name), record.size);
    let cause = if !field.offset.is_multiple_of(alignment) {
        format!("is misaligned: its offset, {}, is", field.offset)
    } else if !size.is_multiple_of(alignment) {
        format!("is misaligned in an array: the record's size, {size}, is")
    } else {
        return None;
    };
    let message = format!("{place} {cause} not a multiple of {alignment}");
    let help = "it works, but an access may straddle two cache lines, and C may not point at it";
    Some(Diagnostic::warning(span, message).with_help(help))
}

fn table(record: &Record) -> String {
    let mut rows = vec![["offset", "size", "align", "field"].map(str::to_owned).to_vec()];
    for (field, padding) in padded_fields(record) {
        let align = if record.packed { 1 } else { field.element.align() };
        let mut row = [field.offset, field.size, align].map(|n| n.to_string()).to_vec();
        row.push(format!("{}: {}", field.name, type_name(&field.element, &field.shape)));
        row.extend(misalignment(record, field, Span::default()).map(|_| "misaligned".to_owned()));
        rows.push(row);
        if padding > 0 {
            let offset = (field.offset + field.size).to_string();
            rows.push(vec![offset, padding.to_string(), String::new(), "(padding)".to_owned()]);
        }
    }
    format!(
        "{}record {}: size {}, align {}, {} of padding\n{}",
        if record.packed { "packed " } else { "" },
        record.name,
        record.size,
        record.align,
        count(padding(record), "byte"),
        console::table(&rows, |column| column < 3),
    )
}

fn data(record: &Record) -> serde_json::Value {
    let fields = padded_fields(record).map(|(field, padding)| {
        json!({
            "name": field.name,
            "offset": field.offset,
            "size": field.size,
            "type": type_name(&field.element, &field.shape),
            "padding": padding,
            "misaligned": misalignment(record, field, Span::default()).is_some(),
        })
    });
    json!({
        "name": record.name,
        "size": record.size,
        "align": record.align,
        "packed": record.packed,
        "padding": padding(record),
        "fields": fields.collect::<Vec<_>>(),
    })
}
