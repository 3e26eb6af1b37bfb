//! `stripmine cc`: a launcher for a C compiler.
//!
//! It preprocesses each source, puts a call of a kernel ahead of each nest that it can speed up, and has
//! the compiler build that text, which holds the machine code of the kernels too. What the compiler has
//! to say comes from a run on the source as the user wrote it.

mod assembly;
mod call;
mod compiler;
mod extents;
mod formula;
mod invocation;
mod lines;
mod matrices;
mod quotients;
mod radicands;
mod replacement;
mod response;
mod rewrite;
mod threshold;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::{env, fs, io, panic};

use crate::command::console;
use crate::command::failure::{Failure, Result};
use crate::command::output::HeldSignals;
use compiler::Compiler;
use invocation::Invocation;

#[derive(clap::Args)]
pub struct Cc {
    /// The compiler, gcc or clang, and its arguments
    #[arg(value_name = "COMPILER ARGS", required = true, trailing_var_arg = true)]
    #[arg(allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// One run of the launcher that may replace something.
struct Launch<'a> {
    program: &'a OsStr,
    arguments: &'a [OsString],
    invocation: Invocation,
    folder: &'a Path,
    /// What `STRIPMINE_REPORT` prints.
    report: Vec<String>,
}

/// The exit status, or else why the command is to run as it is.
type Outcome = std::result::Result<u8, String>;

impl Cc {
    /// Gives the exit status.
    pub fn execute(&self) -> Result<u8> {
        let (program, arguments) = self.words.split_first().expect("one word is required");
        match launch(program, arguments) {
            Ok(status) => return Ok(status),
            Err(reason) if reason.is_empty() => {}
            Err(reason) => report(&[format!("stripmine: the command runs unchanged: {reason}")]),
        }
        let mut command = Command::new(program);
        command.args(arguments);
        #[cfg(unix)]
        let outcome = Err(std::os::unix::process::CommandExt::exec(&mut command));
        #[cfg(not(unix))]
        let outcome = command.status().map(exit_code);
        outcome.map_err(|error| Failure::io("run", Path::new(program), &error))
    }
}

fn launch(program: &OsStr, arguments: &[OsString]) -> Outcome {
    let invocation = Invocation::parse(arguments)?;
    let _until_the_folder_is_gone = HeldSignals::new();
    let folder = tempfile::tempdir().map_err(unusable)?;
    let mut launch =
        Launch { program, arguments, invocation, folder: folder.path(), report: Vec::new() };
    let outcome = launch.build();
    report(&launch.report);
    outcome
}

impl Launch<'_> {
    fn build(&mut self) -> Outcome {
        let (mut files, mut replaces) = (Vec::new(), None);
        for (number, source) in self.invocation.sources().into_iter().enumerate() {
            let preprocessed = self.preprocess(&source)?;
            let compiler = Compiler::new(&preprocessed, &self.invocation)?;
            let rewritten = guarded(|| rewrite::rewrite(&source, &preprocessed, &compiler))?;
            self.report.extend(rewritten.report);
            // The name of the source gives that of an object which `-o` does not name.
            let name = Path::new(&source).with_extension("i");
            let folder = self.folder.join(number.to_string());
            files.push((folder.join(name.file_name().unwrap_or_default()), rewritten.text));
            replaces = replaces.or(rewritten.has_kernels.then_some(compiler));
        }
        let Some(compiler) = replaces else { return Err(String::new()) };
        for (path, text) in &files {
            fs::create_dir(path.parent().unwrap_or(path))
                .and_then(|()| fs::write(path, text))
                .map_err(unusable)?;
        }
        let paths: Vec<PathBuf> = files.into_iter().map(|(path, _)| path).collect();
        let mut arguments = self.invocation.with_preprocessed(&paths);
        arguments.extend(compiler.flags_for_rewritten().into_iter().map(OsString::from));
        let built = self.command(&arguments)?.output().map_err(unusable)?;
        if !built.status.success() {
            self.report.clear();
            return Err("the compiler fails with the kernels in place".to_owned());
        }
        let status = match built.stderr.is_empty() && built.stdout.is_empty() {
            true => self.command(&self.invocation.for_checking(compiler.is_clang))?.status(),
            false => self.compile_original(),
        };
        let status = status.map_err(unusable)?;
        if !status.success() {
            self.invocation
                .outputs()
                .iter()
                .filter(|it| it.is_file())
                .for_each(|it| _ = fs::remove_file(it));
        }
        Ok(exit_code(status))
    }

    fn preprocess(&self, source: &str) -> std::result::Result<Vec<u8>, String> {
        let output = self.command(&self.invocation.for_preprocessing(source))?.output();
        // The compiler will say itself what is wrong.
        let text = output.ok().filter(|it| it.status.success()).map(|it| it.stdout);
        text.ok_or_else(|| "the preprocessor fails".to_owned())
    }

    /// Some warnings come only from the optimizer, and so take a whole run. Its outputs give way to ours.
    fn compile_original(&self) -> io::Result<ExitStatus> {
        let paths = self.invocation.outputs().into_iter().filter(|it| it.is_file());
        let ours: Vec<_> =
            paths.map(|path| Ok((fs::read(&path)?, path))).collect::<io::Result<_>>()?;
        let status = Command::new(self.program).args(self.arguments).status()?;
        if status.success() {
            ours.into_iter().try_for_each(|(bytes, path)| fs::write(path, bytes))?;
        }
        Ok(status)
    }

    /// A command line that came in a response file may be too long for any other way.
    fn command(&self, arguments: &[OsString]) -> std::result::Result<Command, String> {
        let mut command = Command::new(self.program);
        command.stdin(Stdio::null());
        if self.invocation.has_response_file {
            let path = self.folder.join("arguments");
            fs::write(&path, response::quoted(arguments)).map_err(unusable)?;
            command.arg(format!("@{}", path.display()));
        } else {
            command.args(arguments);
        }
        Ok(command)
    }
}

/// A bug of ours must not break the user's build.
fn guarded<T>(work: impl FnOnce() -> T + panic::UnwindSafe) -> std::result::Result<T, String> {
    let hook = panic::take_hook();
    panic::set_hook(Box::new(|info| report(&[format!("stripmine: {info}")])));
    let outcome = panic::catch_unwind(work);
    panic::set_hook(hook);
    outcome.map_err(|_| "stripmine has a bug".to_owned())
}

fn report(lines: &[String]) {
    if is_set("STRIPMINE_REPORT") {
        // In one piece, since other compilers are writing too.
        console::to_stderr(lines.iter().flat_map(|line| [line, "\n"]).collect::<String>());
    }
}

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some_and(|value| !value.is_empty() && value != "0")
}

fn unusable(error: io::Error) -> String {
    error.to_string()
}

/// As a shell gives it.
fn exit_code(status: ExitStatus) -> u8 {
    #[cfg(unix)]
    if let Some(signal) = std::os::unix::process::ExitStatusExt::signal(&status) {
        return 128 + signal as u8;
    }
    status.code().and_then(|code| code.try_into().ok()).unwrap_or(1)
}
