//! `stripmine compile`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use crate::raw::Plan;
use crate::{Program, Simd, c};
use clap::ValueEnum;
use stripmine_ir::loops::{self, print};
use stripmine_ir::target::{ArmLevel, Target};
use stripmine_ir::vector::{self, Convention, Module};
use stripmine_jit::Version;

use crate::command::console::{self, count};
use crate::command::failure::{Failure, Result};
use crate::command::input::{self, Input, plan_all};
use crate::command::output;
use crate::command::targets::{self, Targets};

#[derive(clap::Args)]
pub struct Compile {
    /// Give this stage instead of one line for each kernel [default: the one that the extension of
    /// -o names]
    #[arg(long, value_name = "STAGE")]
    emit: Option<Stage>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Compile for another system or CPU, or for several levels of x86-64: a triple such as
    /// aarch64-apple-darwin, CPUs such as x86-64-v2,x86-64-v4, or both
    #[arg(long, value_name = "TRIPLE,CPU,…", value_parser = targets::parse)]
    target: Option<Targets>,

    /// Put this before the name of each kernel in an object file, a header or plain C
    #[arg(long, value_name = "TEXT", value_parser = prefix)]
    prefix: Option<String>,

    #[command(flatten)]
    input: Input,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Stage {
    /// The restructured program, as valid .loop source
    Loop,
    /// How each loop is to run in vector lanes
    Plan,
    /// The lowered vector IR
    Ir,
    /// What Cranelift compiles
    Clif,
    /// The machine code, disassembled
    #[value(alias = "s")]
    Asm,
    /// The kernels as written, in plain C
    C,
    /// An object file with one symbol for each kernel
    #[value(alias = "o")]
    Obj,
    /// The C and C++ header of the object file
    #[value(alias = "h")]
    Header,
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.starts_with(|first: char| first.is_ascii_digit());
    is_name.then(|| text.to_owned()).ok_or("expected the start of a C name, such as `dsp_`")
}

impl Compile {
    pub fn execute(mut self) -> Result<()> {
        if self.emit == Some(Stage::Obj) && self.output.is_none() && io::stdout().is_terminal() {
            return Err(Failure::usage("an object file is not text").with_help("add `-o FILE.o`"));
        }
        // Only the restructured program can take the place of its source.
        if self.emit != Some(Stage::Loop) || self.input.is_c() {
            self.input.refuse_to_replace(&self.output)?;
        }
        let stage = output::format(self.emit, self.output.as_deref());
        let targets = self.target.take().map_or(Vec::new(), |targets| targets.0);
        if targets.len() > 1 {
            self.check_several_cpus(stage)?;
        }
        self.input.target = targets.first().cloned();
        // An object for AArch64 does not test the CPU, so it gets no extension that was not asked for.
        if stage == Some(Stage::Obj) && targets.is_empty() {
            self.input.target = Some(Target { arm_level: ArmLevel::Neon, ..stripmine_jit::host() });
        }
        let program = self.input.load()?;
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let text = match stage {
            None => each(&program, Convention::Frame, "", summary)?,
            Some(Stage::Loop) => restructured(&program)?,
            Some(Stage::Plan) => {
                each(&program, Convention::Frame, "\n", |plan| Ok(plan.optimized.print_plans()))?
            }
            Some(Stage::Ir) => each(&program, Convention::C, "\n", |plan| {
                Ok(vector::print::module(&plan.lowered.module))
            })?,
            Some(Stage::Clif) => each(&program, Convention::C, "\n", |plan| {
                Ok(stripmine_jit::clif(&plan.lowered.module, &plan.target)?)
            })?,
            Some(Stage::Asm) => each(&program, Convention::C, "\n", |plan| {
                Ok(stripmine_jit::assembly(&plan.lowered.module, &plan.target)?)
            })?,
            Some(Stage::C) => {
                input::warn(&program);
                c::print(&self.input.for_printing(&program)?, prefix)
            }
            Some(Stage::Header) => {
                input::warn(&program);
                c::header(&program, prefix)
            }
            Some(Stage::Obj) => {
                let others = targets.get(1..).unwrap_or_default();
                return output::write(self.output.as_deref(), object(&program, others, prefix)?);
            }
        };
        output::write(self.output.as_deref(), text)
    }

    fn check_several_cpus(&self, stage: Option<Stage>) -> Result<()> {
        if !matches!(stage, Some(Stage::Obj | Stage::Header | Stage::C)) {
            let failure = Failure::usage("only an object file holds code for several CPUs");
            return Err(failure.with_help("add `-o FILE.o`, or name one CPU"));
        }
        if matches!(self.input.simd(), Simd::Bits256 | Simd::Bits512) {
            let failure = Failure::usage("with several CPUs, each gets its own width of vectors");
            return Err(failure.with_help("leave out `--simd`"));
        }
        Ok(())
    }
}

fn each(
    program: &Program,
    convention: Convention,
    separator: &str,
    text: impl FnMut(Plan) -> Result<String>,
) -> Result<String> {
    let texts = plan_all(program, convention)?.into_iter().map(text);
    Ok(texts.collect::<Result<Vec<_>>>()?.join(separator))
}

/// `saxpy: 1 of 1 loop vectorized at 256 bits, compiled in 1.2 ms`
fn summary(mut plan: Plan) -> Result<String> {
    plan.complete()?;
    let loops = &plan.lowered.loops;
    let widths: Vec<_> =
        loops.iter().filter_map(|report| Some(report.vector.as_ref()?.bits)).collect();
    let width = widths.iter().max().map_or(String::new(), |bits| format!(" at {bits} bits"));
    Ok(format!(
        "{}: {} of {} vectorized{width}, compiled in {:.1} ms\n",
        plan.kernel.name,
        widths.len(),
        count(loops.len() as u64, "loop"),
        plan.compile_time.as_secs_f64() * 1e3,
    ))
}

fn restructured(program: &Program) -> Result<String> {
    let plans = plan_all(program, Convention::Frame)?;
    Ok(print::program(&loops::Program {
        records: program.declared_records().to_vec(),
        kernels: plans.iter().map(|plan| plan.optimized.to_kernel()).collect(),
    }))
}

/// For the program's own target, and for the `others`.
fn object(program: &Program, others: &[Target], prefix: &str) -> Result<Vec<u8>> {
    // An object needs only the C library, which has no pool of threads.
    let program = program.with_options(|options| options.threads(1));
    let own = plan_all(&program, Convention::C)?;
    if own.is_empty() {
        return Err(Failure::new("the file has no kernel"));
    }
    let symbols: Vec<String> = own.iter().map(|plan| symbol(prefix, &plan.kernel.name)).collect();
    let mut all = vec![own];
    for target in others {
        // Their warnings would be the same again.
        let program = program.with_options(|options| options.target(target.clone()));
        let plans = program.kernels().iter().map(|kernel| program.plan(kernel, Convention::C));
        all.push(plans.collect::<Result<_, _>>()?);
    }
    let lowered = |plans: Vec<Plan>| {
        let target = plans[0].target.clone();
        let modules = plans.into_iter().zip(symbols.iter().cloned());
        (target, modules.map(|(plan, name)| Module { name, ..plan.lowered.module }).collect())
    };
    let all: Vec<(Target, Vec<Module>)> = all.into_iter().map(lowered).collect();
    let versions = all.iter().map(|(target, modules)| Version { target, modules });
    Ok(stripmine_jit::object(&versions.collect::<Vec<_>>())?)
}

fn symbol(prefix: &str, kernel: &str) -> String {
    let name = format!("{prefix}{kernel}");
    let symbol = c::symbol(&name);
    if symbol != name {
        console::note(format!("`{name}` is left to the C library, and its symbol is `{symbol}`"));
    }
    symbol
}
