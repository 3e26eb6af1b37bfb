//! Runs the system's C preprocessor.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::path::{self, Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::{env, thread};

use stripmine_ir::Source;
use stripmine_ir::target::DataModel;

use crate::command::failure::{Failure, Result};

/// Tried in this order, unless `CC` names a compiler.
const COMPILERS: [&str; 4] = ["cc", "gcc", "clang", "cpp"];

/// The preprocessor's complaint if it is for a system with another size of `long`.
const OTHER_LONG: &str = "stripmine_needs_another_long";

#[derive(clap::Args)]
#[command(next_help_heading = "Options for C files")]
pub struct Preprocessor {
    /// Look for headers in this folder too
    #[arg(short = 'I', value_name = "DIR")]
    includes: Vec<PathBuf>,

    /// Define a macro
    #[arg(short = 'D', value_name = "NAME[=VALUE]", value_parser = definition)]
    defines: Vec<String>,
}

fn definition(text: &str) -> Result<String, &'static str> {
    let is_name = text.starts_with(|first: char| first.is_alphabetic() || first == '_');
    is_name.then(|| text.to_owned()).ok_or("expected the name of a macro")
}

impl Preprocessor {
    fn flags(&self, model: DataModel) -> Result<Vec<OsString>> {
        let char = if model.char.is_signed() { "-fsigned-char" } else { "-funsigned-char" };
        // In later dialects the headers rely on keywords that the parser lacks.
        let mut flags = vec!["-std=gnu17".into(), char.into()];
        for folder in &self.includes {
            flags.extend(["-I".into(), absolute(folder)?]);
        }
        flags.extend(self.defines.iter().map(|definition| format!("-D{definition}").into()));
        Ok(flags)
    }

    /// With which a compiler reads a copy of `file` as the preprocessor has read that.
    pub fn flags_from_elsewhere(&self, file: &Path) -> Result<Vec<OsString>> {
        Ok([self.flags(DataModel::default())?, vec!["-iquote".into(), absolute(folder_of(file))?]]
            .concat())
    }

    /// The preprocessor reads the text that was decoded from `file`, so that lines agree whatever
    /// the encoding. It runs in the file's folder, where `#include "…"` looks first.
    pub fn run(&self, source: &Source, file: &Path, model: DataModel) -> Result<String> {
        let mut arguments = ["-E", "-w", "-x", "c"].map(OsString::from).to_vec();
        arguments.extend(self.flags(model)?);
        arguments.push("-".into());

        let (program, child) = start(&arguments, folder_of(file))?;
        // Headers define `int64_t` and `size_t` by what the preprocessor takes `long` to be.
        let bytes = model.long.bytes();
        let test = format!(
            "\n#if __SIZEOF_LONG__ && __SIZEOF_LONG__ != {bytes}\n#error {OTHER_LONG}\n#endif\n"
        );
        let output = feed(child, &(without_line_directives(source) + &test))
            .map_err(|error| Failure::io("run", &program, &error))?;
        if !output.status.success() {
            let complaint =
                String::from_utf8_lossy(&output.stderr).replace("<stdin>", source.name());
            if complaint.contains(OTHER_LONG) {
                let (bits, program) = (model.long.bits(), program.display());
                let message =
                    format!("`long` has {bits} bits on the target, but not for `{program}`");
                return Err(Failure::new(message).with_help(
                    "set `CC` to a compiler for the target, such as `x86_64-w64-mingw32-gcc` for Windows",
                ));
            }
            let failure =
                Failure::new(format!("the C preprocessor failed\n{}", complaint.trim_end()));
            return Err(
                failure.with_help("`-I DIR` adds a folder of headers, and `-D NAME=VALUE` a macro")
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| folder.is_dir()).unwrap_or(Path::new("."))
}

fn absolute(folder: &Path) -> Result<OsString> {
    path::absolute(folder).map(OsString::from).map_err(|error| Failure::io("find", folder, &error))
}

/// The C compiler of this system, and its arguments.
pub fn compiler() -> Vec<String> {
    let is_installed = |name: &&str| Command::new(name).arg("--version").output().is_ok();
    let line = chosen().unwrap_or_else(|| {
        COMPILERS.into_iter().find(is_installed).unwrap_or(COMPILERS[0]).to_owned()
    });
    line.split_whitespace().map(str::to_owned).collect()
}

fn chosen() -> Option<String> {
    env::var("CC").ok().filter(|line| !line.trim().is_empty())
}

fn start(arguments: &[OsString], folder: &Path) -> Result<(PathBuf, Child)> {
    let chosen = chosen();
    let candidates = chosen.as_deref().map_or(COMPILERS.to_vec(), |line| vec![line]);
    for line in &candidates {
        // As for make, `CC` may have arguments.
        let mut words = line.split_whitespace();
        let mut program = PathBuf::from(words.next().unwrap_or_default());
        if program.components().count() > 1 {
            program = path::absolute(&program).unwrap_or(program);
        }
        let mut command = Command::new(&program);
        command.args(words).args(arguments).current_dir(folder);
        match command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
            Ok(child) => return Ok((program, child)),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            Err(error) => return Err(Failure::io("run", &program, &error)),
        }
    }
    let tried = candidates.join("`, `");
    let failure = Failure::new(format!(
        "reading C needs a C preprocessor, and there is none (tried `{tried}`)"
    ));
    Err(failure.with_help("install gcc or clang, or set `CC` to a C compiler"))
}

/// Writes while the output is read, or both pipes could fill up.
fn feed(mut child: Child, input: &str) -> std::io::Result<Output> {
    let mut pipe = child.stdin.take().expect("standard input is piped");
    thread::scope(|scope| {
        // If the preprocessor stops reading, it says why.
        scope.spawn(move || pipe.write_all(input.as_bytes()).ok());
        child.wait_with_output()
    })
}

/// Messages are about the lines of this file, not of those that it was generated from.
fn without_line_directives(source: &Source) -> String {
    let renumbers = |line: &str| {
        let directive = line.trim_start().strip_prefix('#').map(str::trim_start);
        directive.is_some_and(|it| {
            it.starts_with("line") || it.starts_with(|c: char| c.is_ascii_digit())
        })
    };
    source.text().lines().flat_map(|line| [if renumbers(line) { "" } else { line }, "\n"]).collect()
}
