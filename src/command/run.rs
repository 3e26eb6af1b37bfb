//! `stripmine run`

use std::path::PathBuf;
use std::sync::Arc;

use crate::{Element, Program, RuntimeError, Signature};
use stripmine_ir::loops::{Kernel, walk_exprs};

use crate::command::arguments::{Call, Defaults, Inputs, assignment};
use crate::command::console;
use crate::command::data::compare::{Difference, Tolerance, compare};
use crate::command::data::format::{FileName, Format};
use crate::command::data::{save, show};
use crate::command::failure::{Failure, Result};
use crate::command::import;
use crate::command::input::{self, Input};
use crate::command::output::{self, Files};

#[derive(clap::Args)]
pub struct Run {
    /// Save every `mut` and `out` array under its name, and the results as return0, return1, …; a
    /// .npy, .csv or other file for one array takes the only output
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,

    /// Save one array or result, as .npy, .npz, a table (.csv, .tsv, .txt) or else raw bytes
    #[arg(long, value_name = "NAME=FILE", value_parser = assignment)]
    save: Vec<(String, String)>,

    /// Run the reference interpreter instead
    #[arg(long)]
    interpret: bool,

    /// Run the interpreter too, and for C the function itself, and compare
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

/// A file for one output.
struct Single {
    /// That of the output.
    index: usize,
    path: PathBuf,
    format: Format,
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
        let program = self.input.load_for(&self.inputs)?;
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
        let outcome = match &compiled {
            None => interpret(&program, kernel, &mut call).map_err(Failure::from),
            Some(compiled) if self.verify => self.verify(&program, kernel, compiled, &mut call),
            Some(compiled) => call.run(compiled).map_err(Failure::from),
        };
        outcome.map_err(|failure| self.input.advised(kernel, failure))?;
        compiled.iter().for_each(|compiled| call.note_slowdowns(compiled));

        let outputs = call.outputs();
        let mut files = Files::new();
        if let Some(path) = self.archive() {
            files.add(path, |file| save::archive(file, &outputs))?;
        }
        for Single { index, path, format } in &singles {
            let (name, array) = &outputs[*index];
            files.add(path, |file| save::array(file, (path, *format), name, *array))?;
        }
        files.commit()?;
        if singles.iter().map(|it| &it.path).chain(self.archive()).any(|path| path == "-") {
            return Ok(());
        }
        console::print(
            outputs.iter().map(|(name, array)| show::named(name, *array)).collect::<String>(),
        )
    }

    /// The file of `-o`, unless its name calls for a format that holds only one array.
    fn archive(&self) -> Option<&PathBuf> {
        let is_archive = |format| format == Format::Npz;
        self.output.as_ref().filter(|path| FileName::new(path).format().is_none_or(is_archive))
    }

    /// The files are checked before the run, which may be long.
    fn single_files(&self, signature: &Signature) -> Result<Vec<Single>> {
        let names: Vec<_> = Call::output_names(signature).collect();
        let known = || match names.len() {
            0 => "it writes no array and returns nothing".to_owned(),
            _ => format!("its outputs are: {}", names.join(", ")),
        };
        let arrays = signature.parameters().iter().filter(|parameter| parameter.is_writable());
        let results = signature.results().iter().map(|&ty| Element::Scalar(ty));
        let elements: Vec<_> = arrays.map(|it| it.element().clone()).chain(results).collect();
        let single = |index: usize, file: FileName| {
            let format = save::format(&file, &elements[index])?;
            Ok::<_, Failure>(Single { index, path: file.path, format })
        };
        let mut files = Vec::new();
        for (name, path) in &self.save {
            let index = names.iter().position(|output| output == name).ok_or_else(|| {
                Failure::new(format!("`{name}` is not an output of `{}`", signature.name()))
                    .with_help(known())
            })?;
            files.push(single(index, FileName::new(path))?);
        }
        if let Some(path) = self.archive() {
            save::refuse_foreign(path)?;
        } else if let Some(path) = &self.output {
            if names.len() != 1 {
                let text = format!("{} can hold only one array, and {}", path.display(), known());
                return Err(
                    Failure::usage(text).with_help("use a .npz file, or `--save NAME=FILE`")
                );
            }
            files.push(single(0, FileName::new(path))?);
        }
        let paths: Vec<_> = files.iter().map(|it| &it.path).chain(self.archive()).collect();
        self.input.refuse_to_replace(paths.iter().copied())?;
        output::refuse_repeats(paths)?;
        Ok(files)
    }

    fn verify(
        &self,
        program: &Program,
        kernel: &Arc<Kernel>,
        compiled: &crate::Kernel,
        call: &mut Call,
    ) -> Result<()> {
        let mut reference = call.duplicate()?;
        let original = self
            .input
            .original(program)?
            .map(|it| call.duplicate().map(|copy| (it, copy)))
            .transpose()?;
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
        agree(
            call,
            &reference,
            self.closeness.tolerance(kernel),
            "the interpreter",
            is_fast(kernel),
        )?;
        if let Some((original, mut reference)) = original
            && original.run(&import::compiler(), compiled, &mut reference)?
        {
            let may_differ = original.is_approximate || is_fast(kernel);
            let tolerance = if may_differ { self.closeness.allowance() } else { Tolerance::Exact };
            agree(call, &reference, tolerance, "the C function", is_fast(kernel))?;
        }
        Ok(())
    }
}

/// Compares the outputs of `call` with those that `who` gave.
fn agree(
    call: &Call,
    reference: &Call,
    tolerance: Tolerance,
    who: &str,
    is_fast: bool,
) -> Result<()> {
    match compare(&call.outputs(), &reference.outputs(), tolerance) {
        Ok(None) => console::note(format!("verified: the same bits as {who}")),
        Ok(Some(Difference { place, found, expected, size })) => console::note(format!(
            "verified: the largest difference is {size:.1e}, at `{place}` ({found} for {expected} of {who})"
        )),
        Err(Difference { place, found, expected, size }) => {
            let failure = Failure::new(format!("`{place}` is {found}, but {who} gives {expected}"));
            return Err(match is_fast && found.ty().is_float() && size.is_finite() {
                true => failure.with_help(format!(
                    "`@fast` reorders arithmetic; this difference of {size:.1e} is beyond `--tolerance`"
                )),
                false => failure,
            });
        }
    }
    Ok(())
}

fn interpret(program: &Program, kernel: &Kernel, call: &mut Call) -> Result<(), crate::Error> {
    Ok(call.interpret(kernel).map_err(|fault| RuntimeError::new(program.source(), fault))?)
}
