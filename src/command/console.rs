//! Standard output and standard error.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::path::Path;

use crate::Diagnostics;
use clap::builder::styling::AnsiColor;

use crate::command::failure::{Failure, Result};

/// Writes a result. `println!` would panic on a closed pipe.
pub fn print(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).map_err(|error| {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
            _ => Failure::io("write", Path::new("standard output"), &error),
        }
    })
}

pub fn warning(text: impl Display) {
    labelled("warning", AnsiColor::BrightYellow, text);
}

pub fn note(text: impl Display) {
    labelled("note", AnsiColor::BrightGreen, text);
}

pub fn diagnostics(diagnostics: &Diagnostics) {
    if !diagnostics.is_empty() {
        to_stderr(format_args!("{}\n", diagnostics.render(true).trim_end()));
    }
}

/// Says why the command failed, and gives its exit status.
pub fn report(failure: Failure) -> u8 {
    let (message, status) = match failure {
        Failure::Usage(message) => (message, 2),
        Failure::Error(message) => (message, 1),
        Failure::Source(errors) => {
            diagnostics(&errors);
            return 1;
        }
        Failure::Fault(error, help) => {
            diagnostics(&error.diagnostics());
            help.into_iter().for_each(|help| labelled("help", AnsiColor::BrightCyan, help));
            return 1;
        }
        Failure::ClosedPipe => return 0,
    };
    labelled("error", AnsiColor::BrightRed, message.text);
    if let Some(help) = message.help {
        labelled("help", AnsiColor::BrightCyan, help);
    }
    status
}

fn labelled(label: &str, colour: AnsiColor, text: impl Display) {
    let style = colour.on_default().bold();
    to_stderr(format_args!("{style}{label}{style:#}: {text}\n"));
}

/// The stream drops the colours unless they are wanted. If it is closed, there is nobody to tell.
pub fn to_stderr(text: impl Display) {
    let _ = anstream::stderr().write_all(text.to_string().as_bytes());
}

/// A line that a terminal shows for as long as this lives.
pub struct Progress;

impl Progress {
    pub fn new(text: impl Display) -> Option<Progress> {
        io::stderr().is_terminal().then(|| {
            to_stderr(format_args!("{text}\r"));
            Progress
        })
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        // Not a colour, so not through the stream that may drop those.
        let _ = io::stderr().write_all(b"\x1b[K");
    }
}

/// Lines of cells in aligned columns. Those for which `is_number` holds are aligned right.
pub fn table(rows: &[Vec<String>], is_number: impl Fn(usize) -> bool) -> String {
    let columns = rows.iter().map(Vec::len).max().unwrap_or(0);
    let width = |k: usize| rows.iter().filter_map(move |row| Some(row.get(k)?.chars().count()));
    let widths: Vec<_> = (0..columns).map(|k| width(k).max().unwrap_or(0)).collect();
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(&widths).enumerate().map(|(k, (cell, &width))| {
            if is_number(k) { format!("  {cell:>width$}") } else { format!("  {cell:<width$}") }
        });
        text += cells.collect::<String>().trim_end();
        text.push('\n');
    }
    text
}

/// `1 byte`, `2 bytes`
pub fn count(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
