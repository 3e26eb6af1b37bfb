//! One self-contained page with all that is known about some kernels.

use std::collections::BTreeSet;
use std::fmt::{self, Write};
use std::ops::Range;

use stripmine_ir::{Source, Span};
use stripmine_passes::TiledSpace;

use super::markup::{escape, reference_class};
use super::{Dependences, Explanation, LoopExplanation, dependences_svg, tiles};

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
    pub tiled_spaces: Vec<TiledSpace>,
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
        let Explanation { name, loops, guards, compile_time, call } = &self.explanation;
        let vectorized = loops.iter().filter(|explained| explained.vector.is_some()).count();
        writeln!(
            html,
            "<h2>kernel {} <small>loops vectorized: {vectorized} of {}; compiled in {:.1} ms</small></h2>",
            escape(name),
            loops.len(),
            compile_time.as_secs_f64() * 1e3,
        )?;
        writeln!(html, r#"<div class="columns"><div class="source">"#)?;
        self.write_source(html, source)?;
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
        if !self.tiled_spaces.is_empty() {
            writeln!(html, "<h3>Iteration space after scheduling</h3>")?;
        }
        self.tiled_spaces.iter().try_for_each(|space| tiles::write_figure(html, source, space))?;
        writeln!(html, "<h3>Code</h3>")?;
        let stages = self.stages.iter().map(|(pass, program)| (format!("After {pass}"), program));
        for (title, code) in stages.chain([("Assembly".to_owned(), &self.assembly)]) {
            let (title, code) = (escape(&title), escape(code));
            writeln!(html, "<details><summary>{title}</summary><pre>{code}</pre></details>")?;
        }
        Ok(())
    }

    fn write_source(&self, html: &mut String, source: &Source) -> fmt::Result {
        let ends = self.dependences.dependences.iter().flat_map(|d| [&d.from.bytes, &d.to.bytes]);
        let references: BTreeSet<_> = ends.map(|bytes| (bytes.start, bytes.end)).collect();
        let references: Vec<_> = references.into_iter().map(|(start, end)| start..end).collect();
        let mut previous = None;
        for line in self.lines(source) {
            if previous.replace(line).is_some_and(|previous| previous + 1 < line) {
                writeln!(html, r#"<div class="line"><span class="number">⋮</span></div>"#)?;
            }
            let text = source.line(line);
            let start = text.as_ptr().addr() - source.text().as_ptr().addr();
            let code = marked(source.text(), start..start + text.len(), &references);
            writeln!(
                html,
                r#"<div class="line"><span class="number">{line}</span><code>{code}</code></div>"#
            )?;
            let mut here = self.explanation.loops.iter().filter(|explained| explained.line == line);
            here.try_for_each(|explained| write_loop(html, explained))?;
        }
        Ok(())
    }

    /// The lines of the kernel and of the functions that it calls.
    fn lines(&self, source: &Source) -> BTreeSet<usize> {
        let Dependences { statements, dependences, .. } = &self.dependences;
        let mut lines: BTreeSet<usize> =
            statements.iter().map(|statement| statement.line).collect();
        lines.extend(dependences.iter().flat_map(|d| [d.from.line, d.to.line]));
        lines.extend(self.explanation.loops.iter().map(|explained| explained.line));
        lines.insert(source.position(self.origin).line);
        let known: Vec<usize> = lines.iter().copied().collect();
        let end = source.text().len();
        let last = source.position(Span::new(end, end)).line;
        for (at, &line) in known.iter().enumerate() {
            let next = known.get(at + 1).copied().filter(|next| next - line <= MAX_GAP + 1);
            // The closing braces, and the rest of a statement that goes on.
            let goes_on = |&after: &usize| source.line(after).starts_with([' ', '\t', '}']);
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

fn write_loop(html: &mut String, explained: &LoopExplanation) -> fmt::Result {
    let class = if explained.vector.is_some() { "vector" } else { "scalar" };
    let name = explained.var.as_ref().map_or("while".to_owned(), |var| format!("for {var}"));
    writeln!(
        html,
        r#"<div class="note {class}"><b>{}: {}</b><dl>"#,
        escape(&name),
        explained.verdict()
    )?;
    for (label, text) in explained.notes() {
        writeln!(html, "<dt>{label}</dt><dd>{}</dd>", prose(text))?;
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

/// A part of `text`, cut wherever a reference starts or ends, as references may nest.
fn marked(text: &str, part: Range<usize>, references: &[Range<usize>]) -> String {
    let touching: Vec<_> =
        references.iter().filter(|r| r.start < part.end && part.start < r.end).collect();
    let cuts = touching.iter().flat_map(|r| [r.start, r.end]).filter(|cut| part.contains(cut));
    let cuts: BTreeSet<usize> = cuts.chain([part.start, part.end]).collect();
    let pieces = cuts.iter().zip(cuts.iter().skip(1)).map(|(&start, &end)| {
        let covering = touching.iter().filter(|reference| reference.contains(&start));
        match covering.map(|bytes| reference_class(bytes)).collect::<Vec<_>>().join(" ") {
            classes if classes.is_empty() => escape(&text[start..end]),
            classes => format!(r#"<span class="{classes}">{}</span>"#, escape(&text[start..end])),
        }
    });
    pieces.collect()
}
