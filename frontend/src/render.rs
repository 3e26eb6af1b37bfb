//! Diagnostics as text, in the manner of rustc.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use stripmine_ir::{Diagnostic, Severity, Source, Span};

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
    if let Some(primary) = located(source, diagnostic.span) {
        let related = diagnostic.related.iter().filter_map(|(span, role)| {
            Some(AnnotationKind::Context.span(located(source, *span)?).label(role))
        });
        let snippet = Snippet::source(source.text()).path(source.name());
        let snippet = snippet.annotation(AnnotationKind::Primary.span(primary));
        group = group.element(snippet.annotations(related));
    }
    group.elements(diagnostic.help.iter().map(|help| Level::HELP.message(help)))
}

fn located(source: &Source, span: Span) -> Option<Range<usize>> {
    (span != Span::default() && source.text().get(span.range()).is_some()).then(|| span.range())
}
