//! The files and lines that preprocessed text came from.

/// A line of some file.
#[derive(Clone, Copy)]
pub struct Line<'a> {
    pub number: usize,
    /// As a string literal.
    file: &'a str,
    is_system: bool,
}

pub struct Lines<'a> {
    text: &'a str,
    /// The offset of the line after each line marker, and what that says of it.
    markers: Vec<(usize, Line<'a>)>,
}

impl Line<'_> {
    /// A line marker for the text that follows, on a line of its own.
    pub fn marker(self) -> String {
        format!("\n# {} {}{}\n", self.number, self.file, if self.is_system { " 3" } else { "" })
    }

    /// The same line for text that is to draw no warnings.
    pub fn quiet(self) -> Self {
        Line { is_system: true, ..self }
    }
}

impl std::fmt::Display for Line<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}:{}", self.file.trim_matches('"'), self.number)
    }
}

fn parse_marker(line: &str) -> Option<Line<'_>> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(' ')?;
    let (file, flags) = rest.split_at(rest.rfind('"')? + 1);
    Some(Line { number: number.parse().ok()?, file, is_system: flags.contains('3') })
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Lines<'a> {
        let markers = with_offsets(text)
            .filter_map(|(at, line)| Some((at + line.len(), parse_marker(line)?)));
        Lines { text, markers: markers.collect() }
    }

    pub fn at(&self, offset: usize) -> Line<'a> {
        let unknown = (0, Line { number: 1, file: "\"\"", is_system: false });
        let before = &self.markers[..self.markers.partition_point(|&(at, _)| at <= offset)];
        let (start, line) = before.last().copied().unwrap_or(unknown);
        Line { number: line.number + self.text[start..offset].matches('\n').count(), ..line }
    }

    /// The start of the first line that has a token or a pragma.
    pub fn first_code(&self) -> usize {
        let is_code = |line: &str| {
            !line.trim().is_empty() && (!line.starts_with('#') || line.starts_with("#pragma"))
        };
        with_offsets(self.text).find(|(_, line)| is_code(line)).map_or(0, |(at, _)| at)
    }

    /// The start of the pragmas just ahead of the statement at `offset`, or else that offset.
    pub fn before_pragmas(&self, offset: usize) -> usize {
        let (mut start, mut end) = (offset, offset);
        for line in self.text[..offset].split_inclusive('\n').rev() {
            end -= line.len();
            match line.trim_start() {
                line if line.starts_with("#pragma") => start = end,
                line if line.is_empty() || line.starts_with('#') => {}
                _ => break,
            }
        }
        start
    }

    /// The ranges of the definitions of macros, without the ends of their lines.
    pub fn definitions(&self) -> impl Iterator<Item = std::ops::Range<usize>> {
        let lines = with_offsets(self.text).filter(|(_, line)| line.starts_with("#define "));
        lines.map(|(at, line)| at..at + line.trim_end_matches('\n').len())
    }
}

fn with_offsets(text: &str) -> impl Iterator<Item = (usize, &str)> {
    text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((*end - line.len(), line))
    })
}
