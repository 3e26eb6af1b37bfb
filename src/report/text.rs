//! Source text on one line, and prose on several.

use std::fmt;

use stripmine_ir::{Position, Source, Span};

/// Prose is wrapped to this many characters.
const WIDTH: usize = 100;

/// A piece of the source, on one line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Line {
    /// The header that it is in, unless it is in the file itself.
    pub file: Option<String>,
    pub line: usize,
    pub column: usize,
    pub text: String,
}

impl Line {
    pub(super) fn new(source: &Source, span: Span) -> Line {
        let (Position { line, column }, file) = (source.position(span), source.header_of(span));
        Line { file: file.map(str::to_owned), line, column, text: source.excerpt(span) }
    }
}

/// Lines of the source with notes below them.
pub(super) struct Listing<'a, 'f> {
    pub f: &'a mut fmt::Formatter<'f>,
    /// The name of the file itself.
    main: &'a str,
    /// The header that the last line was in.
    header: Option<String>,
}

impl<'a, 'f> Listing<'a, 'f> {
    pub fn new(f: &'a mut fmt::Formatter<'f>, main: &'a str) -> Self {
        Listing { f, main, header: None }
    }

    pub fn code(&mut self, line: &Line, depth: usize) -> fmt::Result {
        self.enter(&line.file)?;
        writeln!(self.f, "{:>5} | {}{}", line.line, "  ".repeat(depth), line.text)
    }

    /// Names the file of the next line, if that of the last was another.
    pub fn enter(&mut self, header: &Option<String>) -> fmt::Result {
        if self.header != *header {
            self.header.clone_from(header);
            writeln!(self.f, "    --> {}", header.as_deref().unwrap_or(self.main))?;
        }
        Ok(())
    }

    pub fn note(&mut self, label: &str, text: &str) -> fmt::Result {
        let colon = if label.is_empty() { "" } else { ": " };
        paragraph(self.f, &format!("      = {label}{colon}"), text)
    }
}

/// "a", "a and b", "a, b and c". A long list ends with the number of the others.
pub fn list(items: impl IntoIterator<Item = String>) -> String {
    const LONGEST: usize = 6;
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > LONGEST {
        let others = items.split_off(LONGEST - 1).len();
        items.push(format!("{others} more"));
    }
    match items.pop() {
        Some(last) if !items.is_empty() => format!("{} and {last}", items.join(", ")),
        last => last.unwrap_or_default(),
    }
}

pub fn shortened(text: &str, longest: usize) -> String {
    match text.chars().count() > longest {
        true => text.chars().take(longest - 1).chain(['…']).collect(),
        false => text.to_owned(),
    }
}

/// Writes `lead` and then `text`, whose later lines start where its first does.
pub fn paragraph(f: &mut fmt::Formatter<'_>, lead: &str, text: &str) -> fmt::Result {
    let indent = lead.chars().count();
    let mut column = indent;
    f.write_str(lead)?;
    // A space inside brackets or backticks is no place to break a line.
    let (mut depth, mut quoted) = (0, false);
    let words = text.split(|c| {
        quoted ^= c == '`';
        depth += i32::from(c == '[') - i32::from(c == ']');
        c == ' ' && depth <= 0 && !quoted
    });
    for word in words {
        let length = word.chars().count();
        if column > indent && column + 1 + length > WIDTH {
            write!(f, "\n{:indent$}", "")?;
            column = indent;
        } else if column > indent {
            f.write_str(" ")?;
            column += 1;
        }
        f.write_str(word)?;
        column += length;
    }
    writeln!(f)
}
