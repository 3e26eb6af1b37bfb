//! `stripmine bench`

mod compiler;
mod original;
mod peer;
mod plot;
mod report;
mod sweep;
mod timing;
mod work;

use std::path::PathBuf;
use std::time::Duration;

use crate::{Kernel, Simd};

use crate::command::arguments::{Call, Defaults, Inputs};
use crate::command::console::{self, Progress};
use crate::command::data::compare::{Difference, compare};
use crate::command::data::format::has_extension;
use crate::command::failure::{Failure, Result};
use crate::command::input::Input;
use crate::command::output::{self, Format};
use crate::command::run::Closeness;
use compiler::{Compiler, Texts};
pub use original::Original;
use report::{Row, Run};
use sweep::Sweep;
use timing::Contender;
use work::Counter;

#[derive(clap::Args)]
pub struct Bench {
    /// Also time the kernel as this C compiler builds it: `gcc` at its best, or "gcc -O2" with
    /// flags of your own
    #[arg(long, value_name = "CC")]
    against: Vec<String>,

    /// [default: the one that the extension of -o names, or text]
    #[arg(long)]
    format: Option<Format>,

    /// Draw the speeds over a range of sizes such as n=16..16M
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    /// About how long to time each contender at each size
    #[arg(long, value_name = "SECONDS", default_value = "0.2", value_parser = seconds)]
    time: Duration,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Write /tmp/perf-PID.map, so that `perf` shows the generated code by name
    #[arg(long)]
    perf_map: bool,

    #[command(flatten)]
    closeness: Closeness,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    inputs: Inputs,
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds.ok_or("expected a number of seconds")
}

/// All that is compiled once, whatever the number of sizes.
struct Field<'a> {
    texts: Texts<'a>,
    vector: Kernel,
    scalar: Kernel,
    compilers: Vec<Compiler>,
    counter: Counter,
}

impl Bench {
    pub fn execute(&self) -> Result<()> {
        self.input.refuse_to_replace(self.output.iter().chain(&self.plot))?;
        let sweep = Sweep::new(&self.inputs.values)?;
        if self.plot.is_some() && sweep.steps < 2 {
            return Err(
                Failure::usage("`--plot` needs a range of sizes").with_help("add `n=16..16M`")
            );
        }
        if self
            .plot
            .as_ref()
            .is_some_and(|path| ["png", "jpg", "pdf"].iter().any(|it| has_extension(path, it)))
        {
            return Err(Failure::usage("`--plot` draws SVG").with_help("name a `.svg` file"));
        }
        let program = self.input.load_for(&self.inputs)?;
        let kernel = program.only_kernel()?;
        let vector = program.compile(&kernel.name)?;
        console::diagnostics(&vector.warnings());
        let scalar = program.with_options(|options| options.simd(Simd::Off).threads(1));
        let compilers =
            self.against.iter().map(|command| Compiler::new(command, self.input.simd()));
        let plain = self.input.for_printing(&program)?;
        let original =
            if self.against.is_empty() { None } else { self.input.original(&program)? };
        let mut field = Field {
            texts: Texts { original: original.as_ref(), plain: &plain, exact: &program },
            vector,
            scalar: scalar.compile(&kernel.name)?,
            compilers: compilers.collect::<Result<_>>()?,
            counter: Counter::new(&program, kernel)?,
        };
        if self.perf_map {
            output::perf_map(&[(&field.vector, ""), (&field.scalar, ".scalar")])?;
        }

        let signature = crate::Signature::new(kernel);
        let defaults = Defaults::of(kernel, program.source())?;
        let mut runs = Vec::new();
        for step in 0..sweep.steps {
            let title = match sweep.steps {
                1 => kernel.name.clone(),
                steps => format!("{}, size {} of {steps}", kernel.name, step + 1),
            };
            let mut inputs = self.inputs.clone();
            inputs.random = true;
            sweep.apply(step, &mut inputs.values);
            let run = self.measure(&mut field, &title, inputs.call(&signature, &defaults)?);
            runs.push(run.map_err(|failure| self.input.advised(kernel, failure))?);
        }

        let text = match output::format(self.format, self.output.as_deref()).unwrap_or(Format::Text)
        {
            Format::Text => report::text(&kernel.name, &runs),
            Format::Json => report::json(&kernel.name, &runs),
        };
        // First, so that a picture that cannot be written does not lose the measurements.
        output::write(self.output.as_deref(), text)?;
        if let (Some(path), Some((name, sizes))) = (&self.plot, sweep.axis(&self.inputs.values)) {
            output::write(Some(path), plot::svg(&kernel.name, name, sizes, &runs))?;
        }
        Ok(())
    }

    /// Checks that everybody gives the same results, then times them.
    fn measure(&self, field: &mut Field, title: &str, mut call: Call) -> Result<Run> {
        let Field { texts, vector, scalar, compilers, counter } = field;
        let progress = Progress::new(format!("{title}: building and checking"));
        let original = call.duplicate()?;
        // The C has no checks, so a run that fails must end here.
        let mut expected = call.duplicate()?;
        expected.run(vector)?;
        let mut check = |contender: Contender, tolerance| -> Result<Agreement> {
            call.restore(&original);
            contender.time(&mut call, 1)?;
            Ok(compare(&call.outputs(), &expected.outputs(), tolerance))
        };

        let tolerance = self.closeness.tolerance(&vector.plan().kernel);
        let scalar_difference = check(Contender::Ours(scalar), tolerance)?
            .map_err(|difference| disagreement("the scalar code", difference))?;
        // C compilers have math functions of their own, and gcc fuses even when it is told not to.
        let tolerance = self.closeness.allowance();
        let builds = compilers.iter_mut().map(|compiler| {
            let check = |peer: &_| check(Contender::Peer(peer, vector), tolerance);
            compiler.agreeing(texts, original.pointers(), check)
        });
        let builds = builds.collect::<Result<Vec<_>>>()?;
        drop((expected, progress));
        call.note_slowdowns(vector);

        let _progress = Progress::new(format!("{title}: timing"));
        call.restore(&original);
        let work = counter.count(&mut call)?;
        let mut contenders = vec![Contender::Ours(vector), Contender::Ours(scalar)];
        contenders.extend(builds.iter().flatten().map(|(peer, _)| Contender::Peer(peer, vector)));
        let mut times = timing::in_turns(&contenders, &mut call, &original, self.time)?.into_iter();

        let ours = [("stripmine", &*vector, None), ("scalar", &*scalar, scalar_difference)];
        let ours = ours.into_iter().zip(&mut times).map(|((name, kernel, difference), times)| {
            let (name, compile_time) = (name.to_owned(), kernel.compile_time());
            Row { name, command: None, compile_time, times, difference }
        });
        let mut rows: Vec<_> = ours.collect();
        for (compiler, builds) in compilers.iter().zip(builds) {
            let rows_of_builds = builds.into_iter().zip(&mut times).map(|(build, times)| {
                let (peer, difference) = build;
                let (name, command) = (compiler.name.clone(), Some(peer.command.clone()));
                Row { name, command, compile_time: peer.compile_time, times, difference }
            });
            rows.extend(rows_of_builds.reduce(Row::best_of));
        }
        Ok(Run { sizes: call.sizes(), work, rows })
    }
}

/// The greatest difference, or as the error the first that is too great.
type Agreement = Result<Option<Difference>, Difference>;

fn disagreement(who: &str, Difference { place, found, expected, .. }: Difference) -> Failure {
    Failure::new(format!("the results differ: {who} gives {found} for `{place}`, not {expected}"))
        .with_help("`--tolerance` lets floats differ more, and `run --verify` says which is right")
}
