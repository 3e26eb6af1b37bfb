//! One self-contained page with all that is known about some kernels.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::ops::Range;

use stripmine_ir::{Source, Span};

use super::markup::{escape, reference_class};
use super::text::shortened;
use super::verdict::{GONE, Row};
use super::{Dependences, Explanation, Line, LoopExplanation, Nest, dependences_svg, tiles};

/// The list below the graph stops here.
const MAX_LISTED: usize = 200;

/// Up to this many lines between two statements are shown with them.
const MAX_GAP: usize = 8;

/// The part of the page about one kernel.
#[doc(hidden)]
#[derive(Clone, Debug)]
pub struct Section {
    /// The span of the kernel's name.
    pub origin: Span,
    pub explanation: Explanation,
    pub dependences: Dependences,
    /// The name of each pass that changed the kernel, with the program that it left.
    pub stages: Vec<(String, String)>,
    pub assembly: String,
}

/// The annotated source, the graph, the iteration spaces, the passes and the assembly.
#[doc(hidden)]
pub fn page(source: &Source, sections: &[Section]) -> String {
    let mut html = String::new();
    write_page(&mut html, source, sections).expect("a string takes any text");
    html
}

fn write_page(html: &mut String, source: &Source, sections: &[Section]) -> fmt::Result {
    let (title, style) = (escape(source.name()), include_str!("page.css"));
    writeln!(html, "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">")?;
    writeln!(html, r#"<meta name="viewport" content="width=device-width, initial-scale=1">"#)?;
    writeln!(html, "<title>{title}: stripmine explain</title>\n<style>\n{style}</style>")?;
    writeln!(html, "<h1>{title}</h1>\n<nav>")?;
    for (number, section) in sections.iter().enumerate().filter(|_| sections.len() > 1) {
        writeln!(
            html,
            r##"<a href="#kernel-{number}">{}</a>"##,
            escape(&section.explanation.name)
        )?;
    }
    writeln!(html, "</nav>")?;
    for (number, section) in sections.iter().enumerate() {
        writeln!(html, r#"<section id="kernel-{number}">"#)?;
        section.write(html, source)?;
        writeln!(html, "</section>")?;
    }
    writeln!(html, "<script>\n{}</script>\n</html>", include_str!("page.js"))
}

impl Section {
    fn write(&self, html: &mut String, source: &Source) -> fmt::Result {
        let Explanation { name, nests, guards, compile_time, call, tiled_spaces, .. } =
            &self.explanation;
        writeln!(
            html,
            "<h2>kernel {} <small>compiled in {:.1} ms</small></h2>",
            escape(name),
            compile_time.as_secs_f64() * 1e3,
        )?;
        nests.iter().try_for_each(|nest| write_nest(html, nest))?;
        writeln!(html, "<h3>Each loop, over all its versions</h3>")?;
        writeln!(html, r#"<div class="columns"><div class="source">"#)?;
        for (start, file) in source.files() {
            self.write_source(html, source, file, start as usize)?;
        }
        writeln!(html, r#"</div><div class="graph">"#)?;
        *html += &dependences_svg(std::slice::from_ref(&self.dependences));
        self.write_dependences(html)?;
        writeln!(html, "</div></div>")?;
        if !guards.is_empty() {
            writeln!(html, "<h3>Guards</h3>")?;
            writeln!(
                html,
                "<p>Each call tests these, and takes a slower version if one fails.</p><ul>"
            )?;
            guards.iter().try_for_each(|guard| writeln!(html, "<li>{}</li>", prose(guard)))?;
            writeln!(html, "</ul>")?;
        }
        if let Some(route) = call {
            writeln!(html, "<h3>This call</h3><pre>{}</pre>", escape(&route.to_string()))?;
        }
        self.write_spaces(html)?;
        if !tiled_spaces.is_empty() {
            writeln!(html, "<h3>Iteration space after scheduling</h3>")?;
        }
        tiled_spaces.iter().try_for_each(|space| tiles::write_figure(html, source, space))?;
        writeln!(html, "<h3>Code</h3>")?;
        let stages = self.stages.iter().map(|(pass, program)| (format!("After {pass}"), program));
        for (title, code) in stages.chain([("Assembly".to_owned(), &self.assembly)]) {
            let (title, code) = (escape(&title), escape(code));
            writeln!(html, "<details><summary>{title}</summary><pre>{code}</pre></details>")?;
        }
        Ok(())
    }

    /// The lines of one `file` of the source, whose spans start at `offset`.
    fn write_source(
        &self,
        html: &mut String,
        source: &Source,
        file: &Source,
        offset: usize,
    ) -> fmt::Result {
        let header = (offset > 0).then(|| file.name());
        let lines = self.lines(source, file, header);
        if let Some(name) = header.filter(|_| !lines.is_empty()) {
            writeln!(html, r#"<div class="file">{}</div>"#, escape(name))?;
        }
        let ends = self.dependences.dependences.iter().flat_map(|d| [&d.from.bytes, &d.to.bytes]);
        let references: BTreeSet<_> = ends.map(|bytes| (bytes.start, bytes.end)).collect();
        let references: Vec<_> = references.into_iter().map(|(start, end)| start..end).collect();
        let mut previous = None;
        for line in lines {
            if previous.replace(line).is_some_and(|previous| previous + 1 < line) {
                writeln!(html, r#"<div class="line"><span class="number">⋮</span></div>"#)?;
            }
            let text = file.line(line);
            let start = offset + text.as_ptr().addr() - file.text().as_ptr().addr();
            let code = marked(source, start..start + text.len(), &references);
            writeln!(
                html,
                r#"<div class="line"><span class="number">{line}</span><code>{code}</code></div>"#
            )?;
            let mut here = self
                .explanation
                .loops
                .iter()
                .filter(|it| (it.file.as_deref(), it.line) == (header, line));
            here.try_for_each(|explained| write_loop(html, explained))?;
        }
        Ok(())
    }

    /// The lines of the kernel and of the functions that it calls.
    fn lines(&self, source: &Source, file: &Source, header: Option<&str>) -> BTreeSet<usize> {
        let Dependences { statements, dependences, .. } = &self.dependences;
        let ends = dependences.iter().flat_map(|d| [&d.from.bytes, &d.to.bytes]);
        let spans = ends.map(|bytes| Span::new(bytes.start, bytes.end)).chain([self.origin]);
        let places = (spans.map(|span| (source.header_of(span), source.position(span).line)))
            .chain(statements.iter().map(|it| (it.file.as_deref(), it.line)))
            .chain(self.explanation.loops.iter().map(|it| (it.file.as_deref(), it.line)));
        let mut lines: BTreeSet<usize> =
            places.filter(|it| it.0 == header).map(|it| it.1).collect();
        let known: Vec<usize> = lines.iter().copied().collect();
        let end = file.text().len();
        let last = file.position(Span::new(end, end)).line;
        for (at, &line) in known.iter().enumerate() {
            let next = known.get(at + 1).copied().filter(|next| next - line <= MAX_GAP + 1);
            // The closing braces, and the rest of a statement that goes on.
            let goes_on = |&after: &usize| file.line(after).starts_with([' ', '\t', '}']);
            match next {
                Some(next) => lines.extend(line..next),
                None => lines.extend((line + 1..=last).take(MAX_GAP).take_while(goes_on)),
            }
        }
        lines
    }

    fn write_dependences(&self, html: &mut String) -> fmt::Result {
        let all = &self.dependences.dependences;
        writeln!(html, r#"<ul class="dependences">"#)?;
        for dependence in all.iter().take(MAX_LISTED) {
            let (from, to, kind) = (&dependence.from, &dependence.to, dependence.kind.name());
            let classes = [&from.bytes, &to.bytes].map(reference_class).join(" ");
            let [from, to] = [from, to].map(|end| {
                format!(
                    "{} {}",
                    self.dependences.statements[end.statement].label,
                    escape(&end.text)
                )
            });
            let details =
                dependence.details().iter().map(|detail| prose(detail)).collect::<Vec<_>>();
            writeln!(
                html,
                r#"<li tabindex="0" data-references="{classes}"><b class="{kind}">{kind}</b> <code>{from}</code> → <code>{to}</code><br>{}</li>"#,
                details.join("<br>"),
            )?;
        }
        match all.len() {
            0 if self.dependences.complete => writeln!(html, "<li>No dependences.</li>")?,
            count if count > MAX_LISTED => {
                writeln!(html, "<li>And {} more.</li>", count - MAX_LISTED)?
            }
            _ => {}
        }
        writeln!(html, "</ul>")
    }

    fn write_spaces(&self, html: &mut String) -> fmt::Result {
        if !self.dependences.spaces.is_empty() {
            writeln!(html, "<h3>Iteration space</h3>")?;
        }
        for space in &self.dependences.spaces {
            writeln!(html, "<figure>")?;
            space.draw(html)?;
            let given = if space.given.is_empty() {
                String::new()
            } else {
                format!(", with {}", space.given)
            };
            writeln!(
                html,
                "<figcaption>The first iterations of the nest at line {}{}. An arrow comes from the \
                 latest iteration that must run before.</figcaption></figure>",
                space.line,
                escape(&given),
            )?;
        }
        Ok(())
    }
}

fn write_nest(html: &mut String, nest: &Nest) -> fmt::Result {
    let code = |html: &mut String, line: &Line, depth: usize| {
        let file =
            line.file.as_ref().map_or(String::new(), |it| format!("<small>{}</small>", escape(it)));
        let (number, indent, text) = (line.line, "  ".repeat(depth), escape(&line.text));
        writeln!(
            html,
            r#"<div class="header"><span class="number">{number}</span><code>{indent}{text}</code>{file}</div>"#
        )
    };
    writeln!(html, r#"<div class="nest">"#)?;
    for row in nest.rows() {
        match row {
            Row::Code(line, depth) => code(html, line, depth)?,
            Row::More(count, depth) => {
                let indent = "  ".repeat(depth);
                writeln!(
                    html,
                    r#"<div class="header"><span class="number"></span><code>{indent}and {count} more</code></div>"#
                )?
            }
            Row::Gone => writeln!(html, r#"<p class="verdict">{GONE}</p>"#)?,
            Row::Verdict(verdict) => {
                let class = if verdict.lanes > 1 { "vector" } else { "scalar" };
                writeln!(
                    html,
                    r#"<div class="verdict {class}"><b>{}</b><dl>"#,
                    prose(&verdict.summary())
                )?;
                for (label, text) in verdict.notes() {
                    writeln!(html, "<dt>{label}</dt><dd>{}</dd>", prose(&text))?;
                }
                writeln!(html, "</dl></div>")?;
            }
        }
    }
    for advice in &nest.advice {
        writeln!(
            html,
            r#"<div class="verdict advice"><b>help:</b> {}</div>"#,
            prose(&advice.text)
        )?;
    }
    writeln!(html, "</div>")
}

fn write_loop(html: &mut String, explained: &LoopExplanation) -> fmt::Result {
    let class = if explained.vector.is_some() { "vector" } else { "scalar" };
    let name = explained
        .var
        .as_ref()
        .map_or_else(|| shortened(&explained.header, 40), |var| format!("for {var}"));
    writeln!(
        html,
        r#"<div class="note {class}"><b>{}: {}</b><dl>"#,
        escape(&name),
        explained.verdict()
    )?;
    for (label, text) in explained.notes() {
        writeln!(html, "<dt>{label}</dt><dd>{}</dd>", prose(&text))?;
    }
    for access in explained.notable_accesses() {
        let (verb, text, manner) = (access.verb(), escape(&access.text), prose(&access.manner()));
        writeln!(html, "<dt>{verb}</dt><dd><code>{text}</code> {manner}</dd>")?;
    }
    writeln!(html, "</dl></div>")
}

/// A sentence, with what is in backticks set as code.
fn prose(text: &str) -> String {
    let parts = text.split('`').map(escape).enumerate();
    parts
        .map(|(at, part)| if at % 2 == 1 { format!("<code>{part}</code>") } else { part })
        .collect()
}

/// A part of `source`, cut wherever a reference starts or ends, as references may nest.
fn marked(source: &Source, part: Range<usize>, references: &[Range<usize>]) -> String {
    let touching: Vec<_> =
        references.iter().filter(|r| r.start < part.end && part.start < r.end).collect();
    let cuts = touching.iter().flat_map(|r| [r.start, r.end]).filter(|cut| part.contains(cut));
    let cuts: BTreeSet<usize> = cuts.chain([part.start, part.end]).collect();
    let pieces = cuts.iter().zip(cuts.iter().skip(1)).map(|(&start, &end)| {
        let covering = touching.iter().filter(|reference| reference.contains(&start));
        match covering.map(|bytes| reference_class(bytes)).collect::<Vec<_>>().join(" ") {
            classes if classes.is_empty() => escape(source.slice(Span::new(start, end))),
            classes => format!(
                r#"<span class="{classes}">{}</span>"#,
                escape(source.slice(Span::new(start, end)))
            ),
        }
    });
    pieces.collect()
}
