//! Imported C gives what gcc makes of it: in the interpreter, compiled, and written out by
//! `import`.

mod corners;
mod generate;
mod peer;

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;
use stripmine_frontend::{Options, c};
use stripmine_ir::loops::Kernel;
use stripmine_ir::{Diagnostic, Scalar, Source, Value};
use stripmine_tests::case::Settings;
use stripmine_tests::run::linked::have;
use stripmine_tests::{Call, Machine, Recipe, Subject, Trial, test_each};

/// The length of an array that no `// args:` comment speaks of.
const USUAL_LENGTH: &str = "400";

#[test]
fn every_function_of_the_corpus_agrees_with_gcc() {
    if !have(&["gcc"]) {
        return;
    }
    let compared = AtomicUsize::new(0);
    test_each(corpus(), |source| {
        check(&source).map(|count| _ = compared.fetch_add(count, Ordering::Relaxed))
    });
    assert!(compared.into_inner() > 80);
}

#[test]
fn random_functions_agree_with_gcc() {
    if !have(&["gcc"]) {
        return;
    }
    test_each(seeds("0..2"), |seed| {
        check(&Source::new(format!("seed {seed}"), generate::file(seed, 40))).map(drop)
    });
}

#[test]
fn integers_that_wrap_agree_with_gcc() {
    if !have(&["gcc"]) {
        return;
    }
    let compared = AtomicUsize::new(0);
    test_each(seeds("0..3"), |seed| {
        let source = Source::new(format!("seed {seed}"), corners::file(seed, 300));
        check(&source).map(|count| _ = compared.fetch_add(count, Ordering::Relaxed))
    });
    let compared = compared.into_inner();
    println!("{compared} functions were compared");
    assert!(compared > 30 * seeds("0..3").count());
}

/// The parser accepts much that is not C, and the rest of the importer must survive that.
#[test]
fn mangled_c_never_panics() {
    const TYPES: &str = "typedef unsigned long size_t, uint64_t; typedef unsigned char uint8_t;
        typedef short int16_t, uint16_t; typedef int int32_t, uint32_t, ptrdiff_t, bool;";
    if !have(&["gcc"]) {
        return;
    }
    test_each(corpus(), |source| {
        let text = peer::preprocess(&Source::new("", source.text().replace("#include", "//")));
        let mut kernels = 0;
        for seed in seeds("0..3") {
            let mangled =
                Source::new("mangled.c", TYPES.to_owned() + &generate::mangle(seed, &text));
            let import = || import_with_text(&mangled, mangled.text());
            let outcome = std::panic::catch_unwind(import)
                .map_err(|_| format!("seed {seed} of {}", source.name()))?;
            kernels += outcome.map_or(0, |(import, _)| import.program.kernels.len());
        }
        if kernels > 0 { Ok(()) } else { Err(format!("nothing of {} is left", source.name())) }
    });
}

/// Also gives what the command `import` writes.
fn import_with_text(
    source: &Source,
    preprocessed: &str,
) -> Result<(c::Import, String), Vec<Diagnostic>> {
    let named =
        c::import(source, preprocessed, &Options { for_printing: true, ..Options::default() })?;
    let text = stripmine_passes::print_counted(&named.program.kernels);
    Ok((c::import(source, preprocessed, &Options::default())?, text))
}

fn corpus() -> impl Iterator<Item = Source> {
    let read = |path: &Path| {
        Source::new(path.display().to_string(), std::fs::read_to_string(path).unwrap())
    };
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("c");
    std::fs::read_dir(folder).unwrap().map(move |entry| read(&entry.unwrap().path()))
}

/// `C_SEEDS=100..200` tries others than the usual.
fn seeds(usual: &str) -> std::ops::Range<u64> {
    let seeds = std::env::var("C_SEEDS").unwrap_or(usual.to_owned());
    let (first, end) = seeds.split_once("..").expect("C_SEEDS is a range");
    first.parse().unwrap()..end.parse().unwrap()
}

/// Gives the number of functions that it compared.
fn check(source: &Source) -> Result<usize, String> {
    let render = |errors: Vec<_>| stripmine_frontend::render(source, &errors, false);
    let (import, text) = import_with_text(source, &peer::preprocess(source)).map_err(render)?;
    if let Some(omission) = import.omissions.first() {
        let line = source.position(omission.cause).line;
        return Err(format!(
            "{}:{line}: {}: {}",
            source.name(),
            omission.subject(),
            omission.reason
        ));
    }
    let text = Source::new("the imported text", text);
    let reread = stripmine_frontend::parse(&text, &Options::default())
        .map_err(|errors| stripmine_frontend::render(&text, &errors, false))?;

    let mut cases = Vec::new();
    for (kernel, reread) in import.program.kernels.iter().zip(&reread.kernels) {
        let (above, own) = text_around(source, kernel);
        // A helper is tested through its callers.
        if above.contains("// args:") || !own.starts_with("static") {
            let settings = Settings::parse(above)?;
            let call =
                call(kernel, &settings.arguments).map_err(|it| format!("{}: {it}", kernel.name))?;
            cases.push((kernel, reread, settings, call));
        }
    }
    let calls: Vec<_> = cases.iter().map(|(kernel, .., call)| (*kernel, call)).collect();
    let outcomes = peer::run(source, &calls);

    let mut failures = Vec::new();
    for ((kernel, reread, settings, call), outcome) in cases.iter().zip(outcomes) {
        let mut subject = Subject::new(&kernel.name, kernel);
        let verdict = subject.add_call(call.clone()).and_then(|reference| {
            reference.tolerance = settings.tolerance;
            peer::compare(reference, &outcome)
                .map_err(|problem| format!("against gcc: {problem}"))?;
            reference.check_version(reread).map_err(|problem| format!("as text: {problem}"))
        });
        if let Err(problem) = verdict.and_then(|()| check_compiled(source, &mut subject)) {
            let translation = stripmine_ir::loops::print::kernel(reread);
            failures.push(format!(
                "{}: {problem}\n{}\n{translation}",
                source.name(),
                text_around(source, kernel).1
            ));
        }
    }
    if failures.is_empty() { Ok(cases.len()) } else { Err(failures.join("\n")) }
}

/// The loop on a line that is marked `//~ vectorized` must be so.
fn check_compiled(source: &Source, subject: &mut Subject) -> Result<(), String> {
    let compiled =
        subject.require(&Trial::new(Machine::AVX2)).map_err(|failure| failure.to_string())?;
    for report in compiled.lowered.loops.iter().filter(|report| report.vector.is_none()) {
        let line = source.position(report.origin).line;
        if source.line(line).contains("//~ vectorized") {
            return Err(format!("line {line} stays scalar: {:?}", report.reason));
        }
    }
    Ok(())
}

/// The comments above the function and its own text, which blank lines set off.
fn text_around<'a>(source: &'a Source, kernel: &Kernel) -> (&'a str, &'a str) {
    let (text, name) = (source.text(), kernel.span.start as usize);
    let line = text[..name].rfind('\n').map_or(0, |at| at + 1);
    let start = text[..line].rfind("\n\n").unwrap_or(0);
    let end = text[name..].find("\n\n").map_or(text.len(), |at| name + at);
    (&text[start..line], &text[line..end])
}

/// What the recipe leaves out is random: floats lie in -1..1, and integers take their whole range.
fn call(kernel: &Kernel, recipe: &Recipe) -> Result<Call, String> {
    let mut words: Vec<String> =
        recipe.iter().map(|(name, form)| format!("{name}={form}")).collect();
    for var in kernel.scalar_inputs().filter(|&var| recipe.get(&kernel.vars[var].name).is_none()) {
        let usual = match kernel.vars[var].ty {
            _ if kernel.sizes.contains(&var) => USUAL_LENGTH,
            Scalar::F32 | Scalar::F64 => "0.75",
            Scalar::Bool => "false",
            _ => "5",
        };
        words.push(format!("{}={usual}", kernel.vars[var].name));
    }
    let mut call = Call::exactly(kernel, &Recipe::parse(&words.join(" "))?)?;
    let mut rng = Rng::with_seed(kernel.span.start.into());
    for array in call.arrays.iter().filter(|array| recipe.get(&array.name).is_none()) {
        for (at, ty) in array.scalars() {
            let value = match ty {
                Scalar::F32 | Scalar::F64 => Value::float(ty, 2.0 * rng.f64() - 1.0),
                _ => Value::from_bits(ty, rng.u64(..)),
            };
            value.write(&mut call.memory[at..]);
        }
    }
    Ok(call)
}
