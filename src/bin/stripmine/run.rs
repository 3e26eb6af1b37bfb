//! `stripmine run`

use std::path::PathBuf;
use std::sync::Arc;

use stripmine::{Program, RuntimeError, Signature};
use stripmine_ir::loops::{Kernel, walk_exprs};

use crate::arguments::{Call, Defaults, Inputs, assignment};
use crate::console;
use crate::data::compare::{Difference, Tolerance, compare};
use crate::data::load::has_extension;
use crate::data::{save, show};
use crate::failure::{Failure, Result};
use crate::input::{self, Input};
use crate::output::{self, Files};

#[derive(clap::Args)]
pub struct Run {
    /// Save every `mut` and `out` array under its name, and the results as return0, return1, …
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,

    /// Save one array or result, as .npy, as .npz or else as raw bytes
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment)]
    save: Vec<(String, String)>,

    /// Run the reference interpreter instead
    #[arg(long)]
    interpret: bool,

    /// Run the interpreter too, and compare
    #[arg(long, conflicts_with = "interpret")]
    verify: bool,

    /// Write /tmp/perf-PID.map, so that `perf` shows the generated code by name
    #[arg(long, conflicts_with = "interpret")]
    perf_map: bool,

    #[command(flatten)]
    closeness: Closeness,

    #[command(flatten)]
    input: Input,

    #[command(flatten)]
    inputs: Inputs,
}

#[derive(clap::Args)]
pub struct Closeness {
    /// How far floats may differ under `@fast` or in C, relative to the right value or to 1
    /// [default: 1e-3 for f32, 1e-9 for f64]
    #[arg(long, value_name = "FRACTION")]
    tolerance: Option<f64>,
}

impl Closeness {
    pub fn tolerance(&self, kernel: &Kernel) -> Tolerance {
        if is_fast(kernel) { self.allowance() } else { Tolerance::Exact }
    }

    /// For floats that have a right to differ.
    pub fn allowance(&self) -> Tolerance {
        self.tolerance.map_or(Tolerance::Usual, Tolerance::Given)
    }
}

/// Whether any of its arithmetic is under `@fast`.
pub fn is_fast(kernel: &Kernel) -> bool {
    let mut fast = false;
    walk_exprs(&kernel.body, &mut |expr| fast |= expr.fast);
    fast
}

impl Run {
    pub fn execute(&self) -> Result<()> {
        let program = self.input.load()?;
        let kernel = program.only_kernel()?;
        let signature = Signature::new(kernel);
        let singles = self.single_files(&signature)?;
        let compiled = if self.interpret { None } else { Some(program.compile(&kernel.name)?) };
        match &compiled {
            Some(compiled) => console::diagnostics(&compiled.warnings()),
            None => input::warn(&program),
        }
        if let (true, Some(compiled)) = (self.perf_map, &compiled) {
            output::perf_map(&[(compiled, "")])?;
        }

        let mut call = self.inputs.call(&signature, &Defaults::of(kernel, program.source())?)?;
        if !call.defaulted.is_empty() {
            console::note(format!("from `// args:` {}", call.defaulted.join(" ")));
        }
        match &compiled {
            None => interpret(&program, kernel, &mut call)?,
            Some(compiled) if self.verify => self.verify(&program, kernel, compiled, &mut call)?,
            Some(compiled) => call.run(compiled)?,
        }

        let outputs = call.outputs();
        let mut files = Files::new();
        if let Some(path) = self.archive() {
            files.add(path, |file| save::archive(file, &outputs))?;
        }
        for (index, path) in &singles {
            let (name, array) = &outputs[*index];
            files.add(path, |file| save::array(file, path, name, *array))?;
        }
        files.commit()?;
        if singles.iter().map(|(_, path)| path).chain(&self.output).any(|path| path == "-") {
            return Ok(());
        }
        console::print(
            outputs.iter().map(|(name, array)| show::named(name, *array)).collect::<String>(),
        )
    }

    /// The file of `-o`, unless it is a `.npy` file, which holds only one array.
    fn archive(&self) -> Option<&PathBuf> {
        self.output.as_ref().filter(|path| !has_extension(path, "npy"))
    }

    /// Each file for one output, with the index of that. They are checked before the run, which may
    /// be long.
    fn single_files(&self, signature: &Signature) -> Result<Vec<(usize, PathBuf)>> {
        let names: Vec<_> = Call::output_names(signature).collect();
        let known = || match names.len() {
            0 => "it writes no array and returns nothing".to_owned(),
            _ => format!("its outputs are: {}", names.join(", ")),
        };
        let mut files = Vec::new();
        for (name, path) in &self.save {
            let index = names.iter().position(|output| output == name).ok_or_else(|| {
                Failure::new(format!("`{name}` is not an output of `{}`", signature.name()))
                    .with_help(known())
            })?;
            files.push((index, PathBuf::from(path)));
        }
        if let (Some(path), None) = (&self.output, self.archive()) {
            if names.len() != 1 {
                let text = format!("{} can hold only one array, and {}", path.display(), known());
                return Err(
                    Failure::usage(text).with_help("use a .npz file, or `--save NAME=FILE`")
                );
            }
            files.push((0, path.clone()));
        }
        let mut paths: Vec<_> = files.iter().map(|(_, path)| path).chain(self.archive()).collect();
        self.input.refuse_to_replace(paths.iter().copied())?;
        paths.sort();
        match paths.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => {
                Err(Failure::usage(format!("{} is named for two outputs", pair[0].display())))
            }
            None => Ok(files),
        }
    }

    fn verify(
        &self,
        program: &Program,
        kernel: &Arc<Kernel>,
        compiled: &stripmine::Kernel,
        call: &mut Call,
    ) -> Result<()> {
        let mut reference = call.duplicate()?;
        match (call.run(compiled), interpret(program, kernel, &mut reference)) {
            (Ok(()), Ok(())) => {}
            (Err(error), Err(_)) => return Err(error.into()),
            (Err(error), Ok(())) => {
                return Err(Failure::new(format!("only the compiled kernel fails: {error}")));
            }
            (Ok(()), Err(error)) => {
                return Err(Failure::new(format!("only the interpreter fails: {error}")));
            }
        }
        let tolerance = self.closeness.tolerance(kernel);
        match compare(&call.outputs(), &reference.outputs(), tolerance) {
            Ok(None) => console::note("verified: the same bits as the interpreter"),
            Ok(Some(Difference { place, found, expected, size })) => console::note(format!(
                "verified: the largest difference is {size:.1e}, at `{place}` ({found} for {expected})"
            )),
            Err(Difference { place, found, expected, size }) => {
                let failure = Failure::new(format!(
                    "`{place}` is {found}, but the interpreter gives {expected}"
                ));
                return Err(match is_fast(kernel) && found.ty().is_float() && size.is_finite() {
                    true => failure.with_help(format!(
                        "`@fast` reorders arithmetic; this difference of {size:.1e} is beyond `--tolerance`"
                    )),
                    false => failure,
                });
            }
        }
        Ok(())
    }
}

fn interpret(program: &Program, kernel: &Kernel, call: &mut Call) -> Result<(), stripmine::Error> {
    Ok(call.interpret(kernel).map_err(|fault| RuntimeError::new(program.source(), fault))?)
}
