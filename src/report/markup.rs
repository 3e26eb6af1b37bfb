//! What the pictures and the page share.

use stripmine_passes::analysis::DependenceKind;

pub const KINDS: [DependenceKind; 3] =
    [DependenceKind::Raw, DependenceKind::War, DependenceKind::Waw];

/// The colour of whatever lies on a cycle, and a paler one to fill with.
pub const CYCLE: &str = "#d1242f";
pub const CYCLE_FILL: &str = "#ffe3e0";

pub const FONT: &str = "ui-monospace, 'DejaVu Sans Mono', Menlo, Consolas, monospace";

/// Colours that stay apart for people who confuse red and green.
pub fn colour(kind: DependenceKind) -> &'static str {
    ["#0b5cc4", "#b45f00", "#7a3fb0"][kind as usize]
}

/// The attributes of an SVG line: solid, dashed or dotted.
pub fn stroke(kind: DependenceKind) -> String {
    let dashes = ["none", "7 4", "2 3"][kind as usize];
    format!(r#"fill="none" stroke="{}" stroke-dasharray="{dashes}""#, colour(kind))
}

/// `text` as text, in an element or a quoted attribute of HTML or XML.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped += "&amp;",
            '<' => escaped += "&lt;",
            '>' => escaped += "&gt;",
            '"' => escaped += "&quot;",
            '\'' => escaped += "&#39;",
            '\n' | '\t' => escaped.push(c),
            // XML has no way to write these.
            '\0'..='\x1f' | '\u{fffe}' | '\u{ffff}' => escaped.push(char::REPLACEMENT_CHARACTER),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// The class of the text of a reference, by which an edge finds it.
pub fn reference_class(bytes: &std::ops::Range<usize>) -> String {
    format!("r{}-{}", bytes.start, bytes.end)
}
