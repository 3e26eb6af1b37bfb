//! What the version that does the work looks like, nest by nest, and what limits it.

use std::collections::BTreeSet;
use std::fmt;

use stripmine_ir::loops::{Kernel, print};
use stripmine_ir::{Source, Span};
use stripmine_passes::legalize::Bottleneck;
use stripmine_passes::{Form, NestEstimate, Optimized, Part};

use super::cycles::Obstacles;
use super::text::{Line, Listing, list};
use super::{Advice, guards};

/// The statements of a part that are shown.
const MOST_STATEMENTS: usize = 4;

/// An outermost loop of the source, or several that were fused.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Nest {
    /// The header of the first loop.
    pub header: Line,
    /// One for each set of statements that run in one loop. There are none if no loop is left.
    pub verdicts: Vec<Verdict>,
    /// The changes that were tried and made it faster, the best first.
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Verdict {
    /// The headers of the loops around the statements, each with its depth.
    pub loops: Vec<(Line, usize)>,
    pub statements: Vec<Line>,
    /// 1 for scalar code.
    pub lanes: u32,
    /// Such as "vectorized along `j` in 8 lanes, tiled".
    pub form: String,
    /// For one iteration of the source on one thread, with its data in the first cache unless the sizes
    /// are known. There is none for a loop that the call does not run, or whose tests it fails.
    pub cycles: Option<f64>,
    /// `loads`, `stores`, `arithmetic`, `shuffles`, `divider`, `instructions`, `latency`, `branches`,
    /// `short loops` or `memory`.
    pub limit: &'static str,
    /// The accesses and divisions that take an instruction for each lane.
    pub lane_by_lane: Vec<String>,
    /// Why it is scalar.
    pub reason: Option<String>,
    /// The loop whose iterations are counted, unless that is the innermost.
    unit: Option<String>,
    limit_in_words: &'static str,
}

pub(super) enum Row<'a> {
    /// With the number of loops around it.
    Code(&'a Line, usize),
    /// So many statements are not shown, at this depth.
    More(usize, usize),
    Verdict(&'a Verdict),
    Gone,
}

pub(super) const GONE: &str = "no loop is left of it";

impl Nest {
    pub(super) fn new(
        source: &Source,
        optimized: &Optimized,
        nest: &NestEstimate,
        obstacles: &Obstacles,
    ) -> Nest {
        let verdicts =
            nest.parts.iter().map(|part| Verdict::new(source, optimized, part, obstacles));
        Nest {
            header: Line::new(source, nest.roots[0]),
            verdicts: verdicts.collect(),
            advice: Vec::new(),
        }
    }

    /// For a loop of a driver, which no pass sees and which calls what cannot be priced.
    pub(super) fn as_written(header: Line) -> Nest {
        let (limit, limit_in_words) = limit(Bottleneck::Instructions);
        let verdict = Verdict {
            loops: vec![(header.clone(), 0)],
            statements: Vec::new(),
            lanes: 1,
            form: "scalar".to_owned(),
            cycles: None,
            limit,
            lane_by_lane: Vec::new(),
            reason: None,
            unit: None,
            limit_in_words,
        };
        Nest { header, verdicts: vec![verdict], advice: Vec::new() }
    }

    /// The headers and the statements in the order of the source, each verdict after its own.
    pub(super) fn rows(&self) -> Vec<Row<'_>> {
        if self.verdicts.is_empty() {
            return vec![Row::Code(&self.header, 0), Row::Gone];
        }
        let (mut rows, mut shown) = (Vec::new(), &[][..]);
        for verdict in &self.verdicts {
            let headers = verdict.loops.iter().filter(|it| !shown.contains(*it));
            let mut headers: Vec<_> = headers.collect();
            // All the loops of an operation on whole arrays have its text.
            headers.dedup_by_key(|it| &it.0);
            rows.extend(headers.into_iter().map(|(header, depth)| Row::Code(header, *depth)));
            let depth = verdict.loops.last().map_or(0, |it| it.1 + 1);
            let statements = self.telling_statements(verdict);
            let count = if statements.len() > MOST_STATEMENTS {
                MOST_STATEMENTS - 1
            } else {
                statements.len()
            };
            rows.extend(statements[..count].iter().map(|it| Row::Code(it, depth)));
            rows.extend(
                (count < statements.len()).then(|| Row::More(statements.len() - count, depth)),
            );
            rows.push(Row::Verdict(verdict));
            shown = &verdict.loops;
        }
        rows
    }

    pub(super) fn write(&self, listing: &mut Listing) -> fmt::Result {
        for row in self.rows() {
            match row {
                Row::Code(line, depth) => listing.code(line, depth)?,
                Row::More(count, depth) => {
                    writeln!(listing.f, "      | {}and {count} more", "  ".repeat(depth))?
                }
                Row::Gone => listing.note("", GONE)?,
                Row::Verdict(verdict) => {
                    listing.note("", &verdict.summary())?;
                    verdict.notes().try_for_each(|(label, text)| listing.note(label, &text))?;
                }
            }
        }
        self.advice.iter().try_for_each(|advice| listing.note("help", &advice.text))
    }

    /// Those of `verdict`, if its loops alone do not tell it from the others.
    fn telling_statements<'a>(&self, verdict: &'a Verdict) -> &'a [Line] {
        let shares_loop =
            |other: &&Verdict| verdict.loops.last().is_some_and(|it| other.loops.contains(it));
        let is_needed = self.verdicts.iter().filter(shares_loop).count() > 1;
        if is_needed { &verdict.statements } else { &[] }
    }
}

impl Verdict {
    fn new(source: &Source, optimized: &Optimized, part: &Part, obstacles: &Obstacles) -> Verdict {
        // An inlined function may use the name of a loop around it.
        let is_unique = |var: &&str| {
            let alike = part.loops.iter().filter(|it| optimized.counter(it.0) == Some(var));
            alike.map(|it| it.1).collect::<BTreeSet<_>>().len() <= 1
        };
        let name = |origin: Span| match optimized.counter(origin).filter(is_unique) {
            Some(var) => format!("`{var}`"),
            None => match part.loops.iter().find(|it| it.0 == origin) {
                Some((_, 0)) => "the outer loop".to_owned(),
                Some((_, depth)) => format!("the loop at depth {}", depth + 1),
                None => "a loop over tiles".to_owned(),
            },
        };
        let depth = |origin| part.loops.iter().rfind(|it| it.0 == origin).map(|it| it.1);
        let deepest = part.loops.iter().map(|it| it.1).max();
        let mut lane_by_lane: Vec<String> = Vec::new();
        for text in part.form.by_lane.iter().map(|&origin| source.excerpt(origin)) {
            lane_by_lane
                .extend((!text.is_empty() && !lane_by_lane.contains(&text)).then_some(text));
        }
        let (limit, limit_in_words) = limit(part.bottleneck);
        Verdict {
            loops: part
                .loops
                .iter()
                .map(|&(origin, depth)| (Line::new(source, origin), depth))
                .collect(),
            statements: part.statements.iter().map(|&origin| Line::new(source, origin)).collect(),
            lanes: part.form.vector.map_or(1, |(_, lanes)| lanes),
            form: describe(&optimized.fast, part, name),
            cycles: part
                .iterations
                .map(|iterations| part.cycles / iterations)
                .filter(|&it| it > 0.0 && part.is_priced()),
            limit,
            lane_by_lane,
            reason: match &part.form.bypass {
                Some(bypass) => Some(guards::describe_bypass(&optimized.fast, bypass)),
                None => part.form.vector.is_none().then(|| obstacles.of(optimized, part)).flatten(),
            },
            unit: (depth(part.unit) != deepest).then(|| name(part.unit)),
            limit_in_words,
        }
    }

    /// Such as "vectorized in 8 lanes: about 0.13 cycles per iteration, limited by the stores".
    pub fn summary(&self) -> String {
        let Some(cycles) = self.cycles else { return self.form.clone() };
        let unit = self.unit.as_ref().map_or(String::new(), |unit| format!(" of {unit}"));
        let (form, cycles, limit) = (&self.form, two_digits(cycles), self.limit_in_words);
        format!("{form}: about {cycles} cycles per iteration{unit}, limited by {limit}")
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = (&'static str, String)> {
        let by_lane = list(self.lane_by_lane.iter().map(|text| format!("`{text}`")));
        let by_lane = (!by_lane.is_empty()).then_some(("lane by lane", by_lane));
        by_lane.into_iter().chain(self.reason.iter().map(|reason| ("reason", reason.clone())))
    }
}

fn describe(kernel: &Kernel, part: &Part, name: impl Fn(Span) -> String) -> String {
    let Form { vector, order, copies, vector_if, .. } = &part.form;
    let mut traits = vec![match *vector {
        Some((origin, lanes)) if origin == part.unit || part.loops.len() == 1 => {
            format!("vectorized in {lanes} lanes")
        }
        Some((origin, lanes)) if part.loops.iter().any(|it| it.0 == origin) => {
            format!("vectorized along {} in {lanes} lanes", name(origin))
        }
        Some((_, lanes)) => format!("vectorized in {lanes} lanes"),
        None if let Some(lanes) = part.form.packed => {
            format!("neighbouring operations packed in {lanes} lanes")
        }
        None if part.form.has_vector_prepass => {
            "scalar, beside a vector loop for the rest of its work".to_owned()
        }
        None => match vector_if.as_ref().filter(|it| kernel.has_names_for(it)) {
            Some(condition) => format!("scalar unless `{}`", print::expr(kernel, condition)),
            None => "scalar".to_owned(),
        },
    }];
    if let Some(proviso) = guards::describe_tests(kernel, &part.form.tests) {
        traits[0] += &format!(" {proviso}");
    }
    let is_fused = part.loops.windows(2).any(|pair| pair[1].1 <= pair[0].1);
    traits.extend(is_fused.then(|| "fused".to_owned()));
    if !order.is_empty() {
        let names: Vec<String> = order.iter().map(|&origin| name(origin)).collect();
        traits.push(format!("in the order {}", names.join(" ")));
    }
    traits.extend(part.form.is_tiled.then(|| "tiled".to_owned()));
    traits.extend(match (part.form.is_wavefront, copies) {
        (true, 1) => Some("skewed".to_owned()),
        (true, _) => Some(format!("{copies} rows as a wavefront")),
        (false, 1) => None,
        (false, _) => Some(format!("unrolled by {copies}")),
    });
    traits.extend(part.form.is_threaded.then(|| "on several threads".to_owned()));
    traits.join(", ")
}

fn limit(bottleneck: Bottleneck) -> (&'static str, &'static str) {
    match bottleneck {
        Bottleneck::Loads => ("loads", "the loads"),
        Bottleneck::Stores => ("stores", "the stores"),
        Bottleneck::Arithmetic => ("arithmetic", "arithmetic"),
        Bottleneck::Shuffles => ("shuffles", "shuffles"),
        Bottleneck::Divider => ("divider", "the divider"),
        Bottleneck::Instructions => ("instructions", "instruction issue"),
        Bottleneck::Latency => ("latency", "a chain of latency"),
        Bottleneck::Branches => ("branches", "branches on data"),
        Bottleneck::ShortLoops => ("short loops", "the overhead of short loops"),
        Bottleneck::Memory => ("memory", "memory bandwidth"),
    }
}

/// An estimate is worth no more.
pub(super) fn two_digits(number: f64) -> String {
    let decimals = (1.0 - (number * 1.005).log10().floor()).clamp(0.0, 4.0);
    format!("{number:.0$}", decimals as usize)
}
