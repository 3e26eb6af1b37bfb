//! `stripmine bench`

mod peer;
mod plot;
mod report;
mod timing;
mod work;

use std::path::PathBuf;
use std::time::Duration;

use stripmine::{Kernel, Program, Simd};

use crate::arguments::{Call, Defaults, Inputs};
use crate::console::{self, Progress};
use crate::data::compare::{Difference, compare};
use crate::data::inline;
use crate::failure::{Failure, Result};
use crate::input::Input;
use crate::output::{self, Format};
use crate::run::Closeness;
use peer::Compiler;
use report::{Row, Run};
use timing::Contender;
use work::Counter;

#[derive(clap::Args)]
pub struct Bench {
    /// Also time the kernel as compiled by this C compiler, which may have flags of its own:
    /// `gcc`, or "clang -mllvm -polly"
    #[arg(long, value_name = "CC")]
    against: Vec<String>,

    #[arg(long, default_value = "text")]
    format: Format,

    /// Draw the speeds over a range of sizes such as n=16..16M
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,

    /// About how long to measure each size
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = seconds)]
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
    program: &'a Program,
    vector: Kernel,
    scalar: Kernel,
    compilers: Vec<Compiler>,
    counter: Counter,
}

impl Bench {
    pub fn execute(&self) -> Result<()> {
        let sweep = Sweep::new(&self.inputs.values)?;
        if self.plot.is_some() && sweep.steps < 2 {
            return Err(
                Failure::usage("`--plot` needs a range of sizes").with_help("add `n=16..16M`")
            );
        }
        let program = self.input.load()?;
        let kernel = program.only_kernel()?;
        let vector = program.compile(&kernel.name)?;
        console::diagnostics(&vector.warnings());
        let scalar = program.with_options(|options| options.simd(Simd::Off).threads(1));
        let compilers =
            self.against.iter().map(|command| Compiler::new(command, self.input.simd()));
        let mut field = Field {
            program: &program,
            vector,
            scalar: scalar.compile(&kernel.name)?,
            compilers: compilers.collect::<Result<_>>()?,
            counter: Counter::new(&program, kernel)?,
        };
        if self.perf_map {
            output::perf_map(&[&field.vector, &field.scalar])?;
        }

        let signature = stripmine::Signature::new(kernel);
        let defaults = Defaults::of(kernel, program.source())?;
        let mut runs = Vec::new();
        for step in 0..sweep.steps {
            let _progress =
                Progress::new(format!("{}: size {} of {}", kernel.name, step + 1, sweep.steps));
            let mut inputs = self.inputs.clone();
            inputs.random = true;
            sweep.apply(step, &mut inputs.values);
            runs.push(self.measure(&mut field, inputs.call(&signature, &defaults)?)?);
        }

        if let (Some(path), Some((name, sizes))) = (&self.plot, sweep.axis(&self.inputs.values)) {
            output::write(Some(path), plot::svg(&kernel.name, name, sizes, &runs))?;
        }
        let text = match self.format {
            Format::Text => report::text(&kernel.name, &runs),
            Format::Json => report::json(&kernel.name, &runs),
        };
        output::write(self.output.as_deref(), text)
    }

    /// Checks that everybody gives the same results, then times them.
    fn measure(&self, field: &mut Field, mut call: Call) -> Result<Run> {
        let Field { program, vector, scalar, compilers, counter } = field;
        let original = call.duplicate()?;
        // The C has no checks, so a run that fails must end here.
        let mut expected = call.duplicate()?;
        expected.run(vector)?;
        let tolerance = self.closeness.tolerance(&vector.plan().kernel);
        let mut difference = |contender: Contender| -> Result<Option<Difference>> {
            call.restore(&original);
            contender.time(&mut call, 1)?;
            Ok(compare(&call.outputs(), &expected.outputs(), tolerance).err())
        };

        if let Some(difference) = difference(Contender::Ours(scalar))? {
            return Err(disagreement("the scalar code", difference));
        }
        let mut peers = Vec::new();
        for compiler in compilers {
            let check = |peer: &_| difference(Contender::Peer(peer, vector));
            peers.push(compiler.agreeing(
                program,
                &vector.plan().kernel,
                original.pointers(),
                check,
            )?);
        }
        drop(expected);

        let mut contenders =
            vec![("stripmine", Contender::Ours(vector)), ("scalar", Contender::Ours(scalar))];
        contenders.extend(peers.iter().map(|peer| (&*peer.name, Contender::Peer(peer, vector))));
        call.restore(&original);
        let work = counter.count(&mut call)?;
        let calls = timing::calls_per_batch(contenders[0].1, &mut call, &original)?;
        let racers: Vec<_> = contenders.iter().map(|(_, contender)| *contender).collect();
        let times = timing::in_turns(&racers, &mut call, &original, calls, self.time)?;
        let rows = contenders.into_iter().zip(times).map(|((name, contender), times)| {
            let (compile_time, command) = match contender {
                Contender::Ours(kernel) => (kernel.compile_time(), None),
                Contender::Peer(peer, _) => (peer.compile_time, Some(peer.command.clone())),
            };
            Row { name: name.to_owned(), command, compile_time, times }
        });
        Ok(Run { sizes: call.sizes(), work, calls, rows: rows.collect() })
    }
}

fn disagreement(who: &str, Difference { place, found, expected, .. }: Difference) -> Failure {
    Failure::new(format!("the results differ: {who} gives {found} for `{place}`, not {expected}"))
        .with_help("under `@fast`, `--tolerance` allows more; `run --verify` says which is right")
}

/// The arguments that are ranges. Each doubles from its first value to its last, all in step.
struct Sweep {
    /// The index of each among the arguments, with its values.
    ranges: Vec<(usize, Vec<u64>)>,
    steps: usize,
}

impl Sweep {
    fn new(values: &[(String, String)]) -> Result<Sweep> {
        let mut ranges: Vec<(usize, Vec<u64>)> = Vec::new();
        for (index, (name, text)) in values.iter().enumerate() {
            let bounds = text.split_once("..").map(|(a, b)| [a, b].map(inline::integer));
            let Some([Some(first), Some(last)]) = bounds else { continue };
            let (Ok(first @ 1..), Ok(last), true) =
                (u64::try_from(first), u64::try_from(last), first <= last)
            else {
                return Err(Failure::usage(format!(
                    "`{name}={text}`: a range rises from 1 or more"
                )));
            };
            let doubled = std::iter::successors(Some(first), |size| size.checked_mul(2));
            let sizes: Vec<_> = doubled.take_while(|&size| size < last).chain([last]).collect();
            if ranges.first().is_some_and(|(_, other)| other.len() != sizes.len()) {
                return Err(Failure::usage(
                    "ranges double together, so they need the same number of steps",
                ));
            }
            ranges.push((index, sizes));
        }
        Ok(Sweep { steps: ranges.first().map_or(1, |(_, sizes)| sizes.len()), ranges })
    }

    fn apply(&self, step: usize, values: &mut [(String, String)]) {
        for (index, sizes) in &self.ranges {
            values[*index].1 = sizes[step].to_string();
        }
    }

    /// The name and the values of the first range.
    fn axis<'a>(&'a self, values: &'a [(String, String)]) -> Option<(&'a str, &'a [u64])> {
        self.ranges.first().map(|(index, sizes)| (values[*index].0.as_str(), sizes.as_slice()))
    }
}
