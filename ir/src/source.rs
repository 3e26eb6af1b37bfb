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

    pub fn contains(self, other: Span) -> bool {
        self.to(other) == self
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

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Language {
    #[default]
    Loop,
    C,
    Python,
}

/// The text that a user wrote, in whatever language.
#[derive(Clone, Debug)]
pub struct Source {
    name: String,
    text: String,
    line_starts: Vec<u32>,
    language: Language,
    /// The files that it includes, each with the offset of its spans. They follow those of `text`.
    headers: Vec<(u32, Source)>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Source {
        let text = text.into();
        let later_lines = text.match_indices('\n').map(|(at, _)| at as u32 + 1);
        Source {
            name: name.into(),
            line_starts: [0].into_iter().chain(later_lines).collect(),
            text,
            language: Language::Loop,
            headers: Vec::new(),
        }
    }

    pub fn in_language(self, language: Language) -> Source {
        Source { language, ..self }
    }

    /// Adds a file that spans may point into.
    pub fn include(&mut self, header: Source) {
        let (start, last) = self.files().last().expect("there is the file itself");
        self.headers.push((start + last.text.len() as u32 + 1, header));
    }

    /// This file and then its headers, each with the offset of its spans.
    pub fn files(&self) -> impl Iterator<Item = (u32, &Source)> {
        [(0, self)].into_iter().chain(self.headers.iter().map(|(start, header)| (*start, header)))
    }

    /// The file in which `span` starts, and the span within that.
    pub fn locate(&self, span: Span) -> (&Source, Span) {
        let before = self.files().take_while(|(start, _)| *start <= span.start);
        let (start, file) = before.last().expect("the first file starts at 0");
        (file, Span { start: span.start - start, end: span.end.saturating_sub(start) })
    }

    /// The name of the header that `span` is in, unless it is in the file itself.
    pub fn header_of(&self, span: Span) -> Option<&str> {
        (span.start as usize > self.text.len()).then(|| self.locate(span).0.name())
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn language(&self) -> Language {
        self.language
    }

    /// Without the headers.
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn slice(&self, span: Span) -> &str {
        let (file, span) = self.locate(span);
        file.text.get(span.range()).unwrap_or_default()
    }

    /// The text of `span` on one line, with nothing in it that a terminal would obey.
    pub fn excerpt(&self, span: Span) -> String {
        const LONGEST: usize = 160;
        let words = self.slice(span).split_whitespace().filter(|&word| word != "\\");
        let spaced = words.flat_map(|word| [' '].into_iter().chain(word.chars())).skip(1);
        let printable =
            spaced.map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c });
        let text: String = printable.take(LONGEST + 1).collect();
        match text.chars().count() > LONGEST {
            true => text.chars().take(LONGEST - 1).chain(['…']).collect(),
            false => text,
        }
    }

    /// Where `word` first stands alone in `span`.
    pub fn find_word(&self, span: Span, word: &str) -> Option<Span> {
        let (text, is_letter) = (self.slice(span), |c: char| c.is_alphanumeric() || c == '_');
        let (at, _) = text.match_indices(word).find(|&(at, _)| {
            !text[..at].ends_with(is_letter) && !text[at + word.len()..].starts_with(is_letter)
        })?;
        let start = span.start as usize + at;
        Some(Span::new(start, start + word.len()))
    }

    /// Where `span` starts in its file.
    pub fn position(&self, span: Span) -> Position {
        let (file, span) = self.locate(span);
        let line = file.line_starts.partition_point(|&start| start <= span.start);
        let before = file.slice(Span { start: file.line_starts[line - 1], end: span.start });
        Position { line, column: before.chars().count() + 1 }
    }

    /// The text of a line, without its ending.
    pub fn line(&self, line: usize) -> &str {
        self.text[self.line_starts[line - 1] as usize..].lines().next().unwrap_or_default()
    }
}
