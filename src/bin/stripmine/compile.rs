//! `stripmine compile`

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use clap::ValueEnum;
use stripmine::Program;
use stripmine::raw::Plan;
use stripmine_ir::loops::{self, print};
use stripmine_ir::target::{Target, X86Level};
use stripmine_ir::vector::{self, Convention};

use crate::console::{self, count};
use crate::failure::{Failure, Result};
use crate::input::{self, Input, plan_all};
use crate::{c, output};

#[derive(clap::Args)]
pub struct Compile {
    /// Give this stage instead of one line for each kernel [default: the one that the extension of
    /// -o names]
    #[arg(long, value_name = "STAGE")]
    emit: Option<Stage>,

    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// Compile for another CPU: aarch64-unknown-linux-gnu, x86_64-unknown-linux-gnu (SSE2 unless
    /// --simd asks for more), x86-64-v2, x86-64-v3 or x86-64-v4
    #[arg(long, value_name = "TRIPLE", value_parser = target)]
    target: Option<Target>,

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

fn target(text: &str) -> Result<Target, String> {
    let (arch, system) = text.split_once('-').unwrap_or((text, "linux"));
    let is_linux = system.split('-').any(|part| part == "linux");
    match (text, arch) {
        ("x86-64", _) => Ok(Target::x86(X86Level::Sse2)),
        ("x86-64-v2", _) => Ok(Target::x86(X86Level::Sse4)),
        ("x86-64-v3", _) => Ok(Target::x86(X86Level::Avx2)),
        ("x86-64-v4", _) => Ok(Target::x86(X86Level::Avx512)),
        (_, "x86_64") if is_linux => Ok(Target::x86(X86Level::Sse2)),
        (_, "aarch64") if is_linux => Ok(Target::aarch64()),
        _ => Err("the targets are x86_64-unknown-linux-gnu, aarch64-unknown-linux-gnu, \
                  x86-64-v2, x86-64-v3 and x86-64-v4"
            .to_owned()),
    }
}

fn prefix(text: &str) -> Result<String, &'static str> {
    let is_name = text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
        && !text.starts_with(|first: char| first.is_ascii_digit());
    is_name.then(|| text.to_owned()).ok_or("expected the start of a C name, such as `dsp_`")
}

impl Compile {
    pub fn execute(&self) -> Result<()> {
        if self.emit == Some(Stage::Obj) && self.output.is_none() && io::stdout().is_terminal() {
            return Err(Failure::usage("an object file is not text").with_help("add `-o FILE.o`"));
        }
        // Only the restructured program can take the place of its source.
        if self.emit != Some(Stage::Loop) || self.input.is_c() {
            self.input.refuse_to_replace(&self.output)?;
        }
        let mut program = self.input.load()?;
        if let Some(target) = &self.target {
            program = program.with_options(|options| options.target(target.clone()));
        }
        let prefix = self.prefix.as_deref().unwrap_or_default();
        let text = match output::format(self.emit, self.output.as_deref()) {
            None => each(&program, Convention::Frame, "", summary)?,
            Some(Stage::Loop) => restructured(&program)?,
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
                c::source(&self.input.for_printing(&program)?, prefix)
            }
            Some(Stage::Header) => {
                input::warn(&program);
                c::header(&program, prefix)
            }
            Some(Stage::Obj) => {
                return output::write(self.output.as_deref(), object(&program, prefix)?);
            }
        };
        output::write(self.output.as_deref(), text)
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
    let plans = plan_all(program, Convention::C)?;
    Ok(print::program(&loops::Program {
        records: program.declared_records().to_vec(),
        kernels: plans.iter().map(|plan| plan.optimized.to_kernel()).collect(),
    }))
}

fn object(program: &Program, prefix: &str) -> Result<Vec<u8>> {
    // An object needs only the C library, which has no pool of threads.
    let plans = plan_all(&program.with_options(|options| options.threads(1)), Convention::C)?;
    let target =
        plans.first().ok_or_else(|| Failure::new("the file has no kernel"))?.target.clone();
    let mut modules: Vec<_> = plans.into_iter().map(|plan| plan.lowered.module).collect();
    for module in &mut modules {
        let name = format!("{prefix}{}", module.name);
        module.name = c::symbol(&name);
        if module.name != name {
            let symbol = &module.name;
            console::note(format!(
                "`{name}` is left to the C library, and its symbol is `{symbol}`"
            ));
        }
    }
    Ok(stripmine_jit::object(&modules, &target)?)
}
