//! Diagnostics as text, in the manner of rustc.

use annotate_snippets::{Annotation, AnnotationKind, Group, Level, Renderer, Snippet};
use stripmine_ir::{Diagnostic, Severity, Source, Span};

/// Marks within this many bytes share a snippet.
const NEAR: u32 = 1 << 14;

/// A place to underline, with its label.
type Mark<'a> = (AnnotationKind, Span, Option<&'a str>);

/// Each diagnostic with its line, a caret and its help. One with the default span, which is about
/// the file or the options as a whole, shows no line.
pub fn render(source: &Source, diagnostics: &[Diagnostic], colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let rendered: Vec<_> = diagnostics
        .iter()
        .map(|diagnostic| renderer.render(&[group(source, diagnostic)]) + "\n")
        .collect();
    rendered.join("\n")
}

fn group<'a>(source: &'a Source, diagnostic: &'a Diagnostic) -> Group<'a> {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
    };
    let mut group = Group::with_title(level.primary_title(&diagnostic.message));
    if is_located(source, diagnostic.span) {
        let related = diagnostic.related.iter().filter(|(span, _)| is_located(source, *span));
        let related = related.map(|(span, role)| (AnnotationKind::Context, *span, Some(&**role)));
        let (near, far): (Vec<_>, Vec<_>) = related.partition(|(_, span, _)| {
            span.start.abs_diff(diagnostic.span.start) < NEAR
                && source.header_of(*span) == source.header_of(diagnostic.span)
        });
        let primary = (AnnotationKind::Primary, diagnostic.span, None);
        group = group.element(snippet(source, &[&[primary], &near[..]].concat()));
        group = group.elements(far.into_iter().map(|mark| snippet(source, &[mark])));
    }
    group.elements(diagnostic.help.iter().map(|help| Level::HELP.message(help)))
}

fn is_located(source: &Source, span: Span) -> bool {
    let (file, within) = source.locate(span);
    span != Span::default() && file.text().get(within.range()).is_some()
}

/// The lines that hold the marks. The renderer takes time and memory for all that it is given.
fn snippet<'a>(source: &'a Source, marks: &[Mark<'a>]) -> Snippet<'a, Annotation<'a>> {
    let (file, whole) = source.locate(marks.iter().fold(marks[0].1, |all, mark| all.to(mark.1)));
    let text = file.text();
    let start = text[..whole.start as usize].rfind('\n').map_or(0, |newline| newline + 1);
    let after = &text[whole.end as usize..text.floor_char_boundary((whole.end + NEAR) as usize)];
    let end = whole.end as usize + after.find('\n').unwrap_or(after.len());
    let annotations = marks.iter().map(|&(kind, span, label)| {
        let (_, span) = source.locate(span);
        kind.span(span.start as usize - start..span.end as usize - start).label(label)
    });
    let lines = Snippet::source(&text[start..end]).line_start(file.position(whole).line);
    lines.path(file.name()).annotations(annotations)
}
