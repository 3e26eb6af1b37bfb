//! Source text, and positions in it.

/// A range of bytes in a [`Source`].
///
/// A span is also an *origin*: every copy of a loop or a reference keeps the span of the one that
/// the user wrote, which is how a decision about the copy is explained on the right line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Span {
        Span { start: start as u32, end: end as u32 }
    }

    /// The least span that covers both.
    pub fn to(self, other: Span) -> Span {
        Span { start: self.start.min(other.start), end: self.end.max(other.end) }
    }

    pub fn range(self) -> std::ops::Range<usize> {
        self.start as usize..self.end as usize
    }
}

/// A line and a column in characters, both counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

/// The text that a user wrote, in whatever language.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<u32>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Source {
        let text = text.into();
        let later_lines = text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        Source {
            name: name.into(),
            line_starts: [0].into_iter().chain(later_lines).collect(),
            text,
        }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, span: Span) -> &str {
        self.text.get(span.range()).unwrap_or_default()
    }

    /// Where `span` starts.
    pub fn position(&self, span: Span) -> Position {
        let line = self.line_starts.partition_point(|&start| start <= span.start);
        let before = self.slice(Span { start: self.line_starts[line - 1], end: span.start });
        Position { line, column: before.chars().count() + 1 }
    }

    /// The text of a line, without its ending.
    pub fn line(&self, line: usize) -> &str {
        self.text[self.line_starts[line - 1] as usize..].lines().next().unwrap_or_default()
    }
}
