//! Why a command ended early.

use std::fmt::Display;
use std::io;
use std::path::Path;

use crate::{ArgumentError, Diagnostics, Error, RuntimeError};

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Debug)]
pub enum Failure {
    /// The command line makes no sense, whatever the files hold. The exit status is 2.
    Usage(Message),
    /// Something is wrong with the inputs or the run.
    Error(Message),
    /// Something is wrong at these places in the source.
    Source(Diagnostics),
    /// The run failed. There may be advice.
    Fault(RuntimeError, Option<String>),
    /// The reader of standard output has seen enough, which is no error.
    ClosedPipe,
}

#[derive(Debug)]
pub struct Message {
    pub text: String,
    pub help: Option<String>,
}

impl Failure {
    pub fn new(text: impl Display) -> Failure {
        Failure::Error(Message { text: text.to_string(), help: None })
    }

    pub fn usage(text: impl Display) -> Failure {
        Failure::Usage(Message { text: text.to_string(), help: None })
    }

    /// `cannot read data.npy: No such file or directory`
    pub fn io(verb: &str, path: &Path, error: &io::Error) -> Failure {
        let cause = error.to_string();
        let cause = cause.split(" (os error").next().unwrap_or(&cause);
        Failure::new(format!("cannot {verb} {}: {cause}", path.display()))
    }

    pub fn with_help(mut self, help: impl Display) -> Failure {
        if let Failure::Usage(message) | Failure::Error(message) = &mut self {
            message.help = Some(help.to_string());
        }
        self
    }

    /// Names the parameter that the message is about.
    pub fn about(self, name: &str) -> Failure {
        self.at(format!("`{name}`"))
    }

    /// Says where the problem is.
    pub fn at(mut self, place: impl Display) -> Failure {
        if let Failure::Usage(message) | Failure::Error(message) = &mut self {
            message.text = format!("{place}: {}", message.text);
        }
        self
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::Compile(errors) => Failure::Source(errors),
            Error::Runtime(error) => Failure::Fault(error, None),
            Error::UnknownPass(_) => Failure::usage(error),
            Error::NotOneKernel { ref kernels } if kernels.is_empty() => {
                Failure::new("the file has no kernel")
            }
            Error::NotOneKernel { .. } => Failure::usage(error).with_help("add `--kernel NAME`"),
            Error::UnsupportedWidth { .. } => Failure::new(error)
                .with_help("`compile` and `explain` accept any width, but running needs the CPU"),
            Error::NotExecutable(_) => Failure::new(error)
                .with_help("`run --interpret` and `compile --emit obj` need no such memory"),
            _ => Failure::new(error),
        }
    }
}

impl From<ArgumentError> for Failure {
    fn from(error: ArgumentError) -> Failure {
        let failure = Failure::new(&error);
        match error {
            ArgumentError::Missing { name } | ArgumentError::UnknownSize { name } => {
                failure.with_help(format!("add `{name}=VALUE`"))
            }
            _ => failure,
        }
    }
}

impl From<stripmine_jit::Error> for Failure {
    fn from(error: stripmine_jit::Error) -> Failure {
        Failure::new(error)
    }
}
