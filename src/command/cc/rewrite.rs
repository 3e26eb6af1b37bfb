//! From one preprocessed file to the same with kernels in it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;

use stripmine_frontend::c::nests::{self, SUBSTITUTE};
use stripmine_ir::vector::Module;
use stripmine_jit::Version;

use super::compiler::Compiler;
use super::lines::Lines;
use super::replacement::Replacement;
use super::{assembly, call};

pub struct Rewritten {
    pub text: Vec<u8>,
    pub has_kernels: bool,
    /// A line for each loop that is not inside one that was replaced.
    pub report: Vec<String>,
}

/// Text to put in the place of a range of bytes.
type Edit = (Range<usize>, String);

pub fn rewrite(source: &str, preprocessed: &[u8], compiler: &Compiler) -> Rewritten {
    let text = decoded(preprocessed);
    let lines = Lines::new(&text);
    let (mut edits, report) = match replace_nests(&text, &lines, compiler) {
        Ok(outcome) => outcome,
        Err(reason) => (Vec::new(), vec![format!("{source}: unchanged: {reason}")]),
    };
    let has_kernels = !edits.is_empty();
    // clang would expand them once more. gcc only puts them in the debug information, as `-g3` asks.
    if compiler.is_clang {
        edits.extend(lines.definitions().map(|range| (range, String::new())));
    }
    edits.sort_by_key(|(range, _)| range.start);
    let (mut text, mut copied) = (Vec::new(), 0);
    for (range, new) in edits {
        text.extend(preprocessed[copied..range.start].iter().chain(new.as_bytes()));
        copied = range.end;
    }
    text.extend(&preprocessed[copied..]);
    Rewritten { text, has_kernels, report }
}

/// The same offsets as `bytes`.
fn decoded(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().iter().map(|_| SUBSTITUTE));
    }
    text
}

fn replace_nests(
    text: &str,
    lines: &Lines,
    compiler: &Compiler,
) -> Result<(Vec<Edit>, Vec<String>), String> {
    // Symbols that the linker sees must differ from those of every other file.
    let unique = if compiler.optimizes_at_link_time {
        let mut hasher = DefaultHasher::new();
        (text, format!("{:?}", (compiler.dialect, compiler.rival, &compiler.targets)))
            .hash(&mut hasher);
        format!("_{:x}", hasher.finish())
    } else {
        String::new()
    };

    let mut replacements: Vec<Replacement> = Vec::new();
    let omissions = nests::offer(text, compiler.dialect, &mut |mut nest| {
        let function: String = nest.function.chars().filter(char::is_ascii).collect();
        let line = lines.at(nest.whole.start as usize).number;
        nest.kernel.name = format!("stripmine_{}_{function}_{line}{unique}", replacements.len());
        Replacement::new(nest, compiler).map(|it| replacements.push(it))
    })?;

    let mut report = Vec::new();
    for omission in omissions {
        let (at, name, reason) = (omission.span.start, omission.name, omission.reason);
        report.push((at, format!("left a loop in `{name}`: {reason}")));
    }
    for Replacement { nest, reason, .. } in &replacements {
        report
            .push((nest.whole.start, format!("replaced a loop in `{}`: {reason}", nest.function)));
    }
    report.sort();
    let report = report.into_iter().map(|(at, what)| format!("{}: {what}", lines.at(at as usize)));
    Ok((edits(&replacements, lines, compiler)?, report.collect()))
}

fn edits(
    replacements: &[Replacement],
    lines: &Lines,
    compiler: &Compiler,
) -> Result<Vec<Edit>, String> {
    if replacements.is_empty() {
        return Ok(Vec::new());
    }
    let insertion = |at: usize, new: String| (at..at, new + &lines.at(at).marker());
    let (mut edits, mut prelude) = (Vec::new(), String::new());
    for replacement in replacements {
        let whole = replacement.nest.whole.range();
        let marker = lines.at(whole.start).quiet().marker();
        let call::Text { definitions, before, after } = call::text(replacement);
        prelude += &format!("{marker}{definitions}");
        edits.push(insertion(lines.before_pragmas(whole.start), format!("{marker}{before}")));
        edits.push((whole.end..whole.end, after.to_owned()));
    }
    let modules = |level: usize| replacements.iter().map(|it| it.modules[level].clone()).collect();
    let modules: Vec<Vec<Module>> = (0..compiler.targets.len()).map(modules).collect();
    let versions =
        compiler.targets.iter().zip(&modules).map(|(target, modules)| Version { target, modules });
    let object =
        stripmine_jit::object(&versions.collect::<Vec<_>>()).map_err(|error| error.to_string())?;
    prelude += &assembly::statement(&object, compiler.optimizes_at_link_time)?;
    edits.insert(0, insertion(lines.first_code(), prelude));
    Ok(edits)
}
