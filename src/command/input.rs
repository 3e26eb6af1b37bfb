//! The source file and the options for compiling, which every subcommand takes.

use std::fs::File;
use std::io::{self, Read};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use crate::raw::Plan;
use crate::{Diagnostics, Options, Program, Simd};
use clap::ValueEnum;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use stripmine_frontend::{MAX_SOURCE_BYTES, c};
use stripmine_ir::loops::Kernel;
use stripmine_ir::target::Target;
use stripmine_ir::vector::Convention;
use stripmine_ir::{Language, Source};

use crate::command::arguments::{Inputs, assignment};
use crate::command::bench::Original;
use crate::command::console;
use crate::command::data::format::has_extension;
use crate::command::failure::{Failure, Result};
use crate::command::import::{Omissions, Preprocessor, pointers};

#[derive(clap::Args)]
#[command(next_help_heading = "Options for compiling")]
pub struct Input {
    /// A .loop or .c file, or `-` for standard input
    #[arg(help_heading = None)]
    pub file: PathBuf,

    /// Only this kernel
    #[arg(long, value_name = "NAME")]
    kernel: Option<String>,

    /// The widest vectors to use
    #[arg(long, value_name = "BITS", default_value = "native")]
    simd: Width,

    /// `-O0` means no loop passes and no vectors; any other level is the default
    #[arg(short = 'O', value_name = "LEVEL", value_parser = clap::value_parser!(u8).range(..=3))]
    level: Option<u8>,

    /// Run only these optional passes, in this order, wherever they are legal
    #[arg(long, value_name = "A,B,…", value_delimiter = ',', value_parser = pass_name())]
    passes: Option<Vec<String>>,

    /// Leave these optional passes out
    #[arg(long, value_name = "A,B,…", value_delimiter = ',', value_parser = pass_name())]
    #[arg(hide_possible_values = true)]
    disable: Vec<String>,

    /// Put `@fast` on every kernel
    #[arg(long)]
    fast_math: bool,

    /// Fix a size or a scalar parameter, or override a `const`
    #[arg(long = "const", value_name = "NAME=VALUE", value_parser = assignment)]
    constants: Vec<(String, String)>,

    /// The number of threads that a call may use
    #[arg(long, value_name = "N|auto", default_value = "1", value_parser = threads)]
    threads: NonZeroUsize,

    /// For C, add a parameter such as `p_at`, the position of the pointer `p` in its array
    #[arg(long = "param", value_name = "NAME")]
    parameters: Vec<String>,

    #[command(flatten)]
    preprocessor: Preprocessor,

    /// What to compile for, if not this machine.
    #[arg(skip)]
    pub target: Option<Target>,

    /// Whether to find the places in headers and macros that C code comes from.
    #[arg(skip)]
    pub is_for_reports: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum Width {
    Off,
    #[value(name = "128")]
    Bits128,
    #[value(name = "256")]
    Bits256,
    #[value(name = "512")]
    Bits512,
    Native,
}

/// An empty name lets `--passes ''` ask for none.
fn pass_name() -> impl TypedValueParser<Value = String> {
    let names = stripmine_passes::pipeline::names().into_iter().map(Into::into);
    PossibleValuesParser::new(names.chain([clap::builder::PossibleValue::new("").hide(true)]))
}

fn threads(text: &str) -> Result<NonZeroUsize, &'static str> {
    match text {
        "auto" => Ok(std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN)),
        _ => text.parse().map_err(|_| "expected a positive number or `auto`"),
    }
}

impl Input {
    pub fn simd(&self) -> Simd {
        match self.simd {
            Width::Off => Simd::Off,
            Width::Bits128 => Simd::Bits128,
            Width::Bits256 => Simd::Bits256,
            Width::Bits512 => Simd::Bits512,
            Width::Native => Simd::Native,
        }
    }

    fn options(&self) -> Options {
        let mut options =
            Options::new().simd(self.simd()).fast_math(self.fast_math).threads(self.threads.get());
        if let Some(target) = &self.target {
            options = options.target(target.clone());
        }
        if let Some(name) = &self.kernel {
            options = options.kernel(name);
        }
        if let Some(passes) = &self.passes {
            options = options.passes(passes.iter().filter(|name| !name.is_empty()));
        }
        for name in self.disable.iter().filter(|name| !name.is_empty()) {
            options = options.disable(name);
        }
        for (name, value) in &self.constants {
            options = options.constant(name, value);
        }
        if self.level == Some(0) { options.unoptimized() } else { options }
    }

    /// The program in the file. What is left out of a C file is noted on standard error.
    pub fn load(&self) -> Result<Program> {
        self.load_with(&[])
    }

    /// Like [`Input::load`], for a call with these arguments, which may name optional parameters.
    pub fn load_for(&self, arguments: &Inputs) -> Result<Program> {
        if self.is_c() { self.load_with(&arguments.names()?) } else { self.load() }
    }

    fn load_with(&self, arguments: &[String]) -> Result<Program> {
        if !self.is_c() {
            return Ok(self.load_quietly()?.0);
        }
        let (program, omissions) = self.load_c(arguments)?;
        omissions.note(program.source());
        Ok(program)
    }

    /// The program in the file, and for a C file what is left out of it.
    pub fn load_quietly(&self) -> Result<(Program, Option<Omissions>)> {
        if self.is_c() {
            return self.load_c(&[]).map(|(program, omissions)| (program, Some(omissions)));
        }
        Ok((Program::parse(read_source(&self.file)?, &self.options())?, None))
    }

    /// Fails if one of the `outputs` is the source file, under any name.
    pub fn refuse_to_replace<'a>(
        &self,
        outputs: impl IntoIterator<Item = &'a PathBuf>,
    ) -> Result<()> {
        let is_source = |output: &PathBuf| {
            let paths = output.canonicalize().ok().zip(self.file.canonicalize().ok());
            paths.is_some_and(|(output, source)| output == source && source.is_file())
        };
        if outputs.into_iter().any(is_source) {
            let kind = if self.is_c() { "C" } else { "source" };
            let message = format!("the output would replace the {kind} file");
            return Err(Failure::usage(message).with_help("name another file"));
        }
        Ok(())
    }

    /// Adds advice to a fault of `kernel` that its C may not be to blame for.
    pub fn advised(&self, kernel: &Kernel, failure: Failure) -> Failure {
        match failure {
            Failure::Fault(error, None) if self.is_c() => {
                let advice = pointers::advice(kernel, &error);
                Failure::Fault(error, advice)
            }
            other => other,
        }
    }

    pub fn is_c(&self) -> bool {
        has_extension(&self.file, "c") || has_extension(&self.file, "h")
    }

    /// A program that was loaded from here, in the form that is
    /// [for printing](stripmine_frontend::Options::for_printing).
    pub fn for_printing(&self, program: &Program) -> Result<Program> {
        if self.is_c() { self.c_for_printing(program) } else { Ok(program.for_printing()?) }
    }

    /// Like [`Input::for_printing`], for a file that was read as C.
    pub fn c_for_printing(&self, program: &Program) -> Result<Program> {
        Ok(self.import_again(program)?.0)
    }

    /// For C, the function behind the one kernel of `program`. A note says so if it cannot be called.
    pub fn original(&self, program: &Program) -> Result<Option<Original>> {
        if !self.is_c() {
            return Ok(None);
        }
        let name = &program.only_kernel()?.name;
        let Some((_, call)) = self.import_again(program)?.1.into_iter().find(|it| it.0 == *name)
        else {
            console::note(format!(
                "`{name}` is compared with its translation, since its C cannot be called by itself"
            ));
            return Ok(None);
        };
        let flags = self.preprocessor.flags_from_elsewhere(&self.file)?;
        let text = format!("{}\n{}", program.source().text(), call.text);
        Ok(Some(Original { text, flags, is_approximate: call.is_approximate }))
    }

    /// The program for printing, with the same parameters.
    fn import_again(&self, program: &Program) -> Result<(Program, Vec<(String, c::Original)>)> {
        let source = Source::clone(program.source());
        let preprocessed = self.preprocess(&source)?;
        let parameters = program.kernels().iter().flat_map(|kernel| {
            pointers::optional_names(kernel).map(|name| (kernel.name.clone(), name.to_owned()))
        });
        let mut originals = Vec::new();
        let program = Program::translate(source, &self.options(), |source, options| {
            let (for_printing, parameters) = (true, parameters.collect());
            let options =
                stripmine_frontend::Options { for_printing, parameters, ..options.clone() };
            let import = c::import(source, &preprocessed, &options)?;
            originals = import.originals;
            Ok(import.program)
        })?;
        Ok((program, originals))
    }

    fn preprocess(&self, source: &Source) -> Result<String> {
        let model = self.target.as_ref().map(Target::data_model).unwrap_or_default();
        self.preprocessor.run(source, &self.file, model)
    }

    /// The code of a header that cannot be read is reported where it is called.
    fn add_headers(&self, source: &mut Source, preprocessed: &str) {
        let folder = self.file.parent().unwrap_or(Path::new(""));
        for name in c::included_files(preprocessed) {
            let path = folder.join(&name);
            if let Some(header) = path.is_file().then(|| read_source(&path).ok()).flatten() {
                source.include(Source::new(name, header.text()));
            }
        }
    }

    /// Reads the file as C, whatever its name.
    pub fn load_c(&self, arguments: &[String]) -> Result<(Program, Omissions)> {
        let mut source = read_source(&self.file)?.in_language(Language::C);
        let preprocessed = self.preprocess(&source)?;
        if self.is_for_reports {
            self.add_headers(&mut source, &preprocessed);
        }
        let names: Vec<&str> =
            arguments.iter().chain(&self.parameters).map(String::as_str).collect();
        let mut rest = c::Import::default();
        let program = Program::translate(source.clone(), &self.options(), |source, options| {
            let options = stripmine_frontend::Options {
                traces_macros: self.is_for_reports,
                ..options.clone()
            };
            rest = pointers::import_with_parameters(source, &preprocessed, &options, &names)?;
            Ok(std::mem::take(&mut rest.program))
        });
        let omissions = Omissions(rest.omissions);
        // They may be why the kernel that was asked for is missing.
        let program = program.inspect_err(|_| omissions.note(&source))?;
        console::diagnostics(&Diagnostics::new(program.source(), rest.warnings));
        let inputs = || program.kernels().iter().flat_map(|kernel| pointers::input_names(kernel));
        match self.parameters.iter().find(|&wanted| inputs().all(|name| name != wanted)) {
            Some(name) => Err(Failure::new(format!("no kernel can have a parameter `{name}`"))
                .with_help("for a pointer `p` there are `p_at` and `p_len`, and `p_v` for an array `v` that ends its struct")),
            None => Ok((program, omissions)),
        }
    }
}

fn read_source(path: &Path) -> Result<Source> {
    let is_stdin = path == Path::new("-");
    // UTF-16 takes two bytes for each. What is longer than that is refused by the parser.
    let limit = 2 * MAX_SOURCE_BYTES as u64 + 4;
    let mut bytes = Vec::new();
    let read = match is_stdin {
        true => io::stdin().take(limit).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(limit).read_to_end(&mut bytes)),
    };
    read.map_err(|error| Failure::io("read", path, &error))?;
    let name = if is_stdin { "<stdin>".into() } else { path.to_string_lossy() };
    if ["npy", "npz", "csv", "tsv"].iter().any(|extension| has_extension(path, extension)) {
        return Err(Failure::new(format!("{name} holds data, not source")).with_help(
            "the .loop or .c file comes first, and data as `x=FILE` or `--inputs FILE`",
        ));
    }
    Ok(Source::new(name, stripmine_frontend::decode(&bytes)))
}

/// Plans every kernel, and prints the warnings. The errors of all kernels are reported together.
pub fn plan_all(program: &Program, convention: Convention) -> Result<Vec<Plan>> {
    let (mut plans, mut errors) = (Vec::new(), Vec::new());
    for kernel in program.kernels() {
        match program.plan(kernel, convention) {
            Ok(plan) => {
                console::diagnostics(&plan.warnings());
                plans.push(plan);
            }
            Err(crate::Error::Compile(own)) => {
                errors.extend(own.iter().map(|(_, error)| error.clone()));
            }
            Err(other) => return Err(other.into()),
        }
    }
    match errors.is_empty() {
        true => Ok(plans),
        false => Err(Failure::Source(Diagnostics::new(program.source(), errors))),
    }
}

/// Prints the warnings about kernels that are not being compiled.
pub fn warn(program: &Program) {
    for kernel in program.kernels() {
        let warnings = stripmine_passes::warnings(kernel);
        console::diagnostics(&Diagnostics::new(program.source(), warnings));
    }
}
