//! Source text on one line, and prose on several.

use std::fmt;

use stripmine_ir::{Source, Span};

/// Prose is wrapped to this many characters.
const WIDTH: usize = 100;

/// The text of `span` on one line, with nothing in it that a terminal would obey.
pub fn excerpt(source: &Source, span: Span) -> String {
    const LONGEST: usize = 160;
    let words = source.slice(span).split_whitespace().flat_map(|word| word.chars().chain([' ']));
    let printable = words.map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
    shortened(printable.take(LONGEST + 2).collect::<String>().trim_end(), LONGEST)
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
