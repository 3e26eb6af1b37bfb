//! Which version a call takes, in words.

use std::fmt;

use stripmine_ir::loops::interpret::Argument;
use stripmine_passes::{NestVersion, Version};

use super::guards;
use super::text::paragraph;
use crate::plan::Plan;

/// The way of one call through the guards.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Route {
    /// `tiny`, `fast`, `general` or `checked`.
    pub version: &'static str,
    /// Why it takes no faster one, with the values of the call.
    pub failed: Vec<String>,
    /// One for each outermost loop, unless the kernel runs as it is written.
    pub nests: Vec<NestRoute>,
    /// The line of each vector loop that this call leaves to scalar code, with the reason.
    pub bypassed: Vec<(usize, String)>,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NestRoute {
    pub line: usize,
    pub header: String,
    /// `fast`, `plain`, or `undecided` if that depends on what the call computes.
    pub version: &'static str,
    /// Why it takes the plain one.
    pub failed: Vec<String>,
}

impl Route {
    pub(crate) fn new(plan: &Plan, arguments: &[Argument]) -> Route {
        let (source, route) = (&plan.source, plan.optimized.route(arguments));
        let describe = |tests: &[_]| match tests {
            [] => Vec::new(),
            _ => guards::describe_failures(
                source,
                &plan.kernel.for_reports(source),
                tests,
                arguments,
            ),
        };
        let mut nests: Vec<NestRoute> = Vec::new();
        for (origin, version) in &route.nests {
            let (version, failed) = match version {
                NestVersion::Fast => ("fast", Vec::new()),
                NestVersion::Plain(tests) => ("plain", describe(tests)),
                NestVersion::Undecided => ("undecided", Vec::new()),
            };
            let (line, header) = (source.position(*origin).line, source.excerpt(*origin));
            // A pass may have made two loops of one.
            if nests.last().is_none_or(|last| (last.line, &last.header) != (line, &header)) {
                nests.push(NestRoute { line, header, version, failed });
            }
        }
        let version = match route.version {
            Version::Tiny => "tiny",
            Version::Fast => "fast",
            Version::General => "general",
            Version::Checked => "checked",
        };
        let bypassed = route.bypassed.iter().map(|(origin, bypass)| {
            let reason = guards::describe_bypass(&plan.kernel.for_reports(source), bypass);
            (source.position(*origin).line, reason)
        });
        let mut bypassed: Vec<_> = bypassed.collect();
        bypassed.dedup();
        Route { version, failed: describe(&route.failed), nests, bypassed }
    }

    /// That of a kernel whose arguments are yet to be computed.
    #[doc(hidden)]
    pub fn undecided(plan: &Plan) -> Route {
        let nests = plan.optimized.nests.iter().map(|nest| NestRoute {
            line: plan.source.position(nest.origin).line,
            header: plan.source.excerpt(nest.origin),
            version: "undecided",
            failed: Vec::new(),
        });
        Route { version: "fast", failed: Vec::new(), nests: nests.collect(), bypassed: Vec::new() }
    }

    /// Whether the call runs the kernel as it is written.
    pub(super) fn is_as_written(&self) -> bool {
        matches!(self.version, "tiny" | "checked")
    }

    /// A sentence for each part of the kernel that a failed guard slows down.
    pub fn slowdowns(&self) -> Vec<String> {
        if self.version == "checked" {
            return vec![format!(
                "this call runs the kernel as written, because {}",
                self.failed.join("; ")
            )];
        }
        let plain = self.nests.iter().filter(|nest| nest.version == "plain");
        let plain = plain.map(|nest| (nest.line, nest.outcome()));
        let bypassed = self.bypassed.iter();
        let bypassed = bypassed.map(|(line, why)| (*line, format!("is scalar, because {why}")));
        plain
            .chain(bypassed)
            .map(|(line, fate)| format!("the loop in line {line} {fate}"))
            .collect()
    }
}

impl NestRoute {
    fn outcome(&self) -> String {
        match self.version {
            "fast" => "takes its fast version".to_owned(),
            "plain" => format!("takes its plain version, because {}", self.failed.join("; ")),
            _ => "chooses its version by values that the call computes".to_owned(),
        }
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let failed = self.failed.join("; ");
        let is_alike = self.version == "fast" && self.nests.iter().all(|it| it.version == "fast");
        let lead = match self.version {
            "tiny" => "This call is so small that it runs the kernel as written.".to_owned(),
            "fast" if is_alike => {
                "This call passes the guards, and takes the fast version.".to_owned()
            }
            "fast" => "This call passes the guards at the entry.".to_owned(),
            "general" => format!("This call takes the general version, because {failed}."),
            _ => format!("This call runs the kernel as written, because {failed}."),
        };
        paragraph(f, "  ", &lead)?;
        let line = |nest: &NestRoute| match nest.version {
            "plain" if nest.failed == self.failed => {
                format!("`{}` takes its plain version", nest.header)
            }
            _ => format!("`{}` {}", nest.header, nest.outcome()),
        };
        self.nests
            .iter()
            .filter(|_| !is_alike)
            .try_for_each(|nest| paragraph(f, &format!("{:>5} | ", nest.line), &line(nest)))
    }
}
