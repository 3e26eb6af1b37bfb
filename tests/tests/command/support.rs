//! Running the command in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use tempfile::TempDir;

pub const STRIPMINE: &str = env!("CARGO_BIN_EXE_stripmine");

pub const SAXPY: &str = "kernel saxpy(a: f32, x: f32[n], y: mut f32[n]) {
    for i in 0..n { y[i] += a * x[i]; }
}";

/// A path in the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Whether `program` is installed. If not, it says that the test is skipped.
pub fn installed(program: &str) -> bool {
    let found = Command::new(program).arg("--version").output().is_ok();
    if !found {
        eprintln!("skipped: `{program}` is not installed");
    }
    found
}

/// A temporary folder that holds `k.loop`.
pub struct Folder(TempDir);

impl Folder {
    pub fn new(source: &str) -> Folder {
        let folder = Folder(TempDir::new().unwrap());
        folder.write("k.loop", source);
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// The names of the files, hidden ones included.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.0).unwrap();
        let mut names: Vec<_> =
            entries.map(|e| e.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The command for a line in which spaces separate the words, but for those in single quotes.
    pub fn command(&self, program: &str, line: &str) -> Command {
        let mut command = Command::new(program);
        for (index, part) in line.split('\'').enumerate() {
            if index % 2 == 1 {
                command.arg(part)
            } else {
                command.args(part.split_whitespace())
            };
        }
        command.current_dir(&self.0).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
        command
    }

    pub fn tool(&self, program: &str, line: &str) -> Outcome {
        self.command(program, line).output().unwrap().into()
    }

    pub fn stripmine(&self, line: &str) -> Outcome {
        self.tool(STRIPMINE, line)
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        self.stripmine(&format!("run k.loop {arguments}"))
    }
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Outcome {
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            status: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
        }
    }
}

impl Outcome {
    /// The standard output of a success.
    #[track_caller]
    pub fn ok(self) -> String {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.ok()).unwrap()
    }

    #[track_caller]
    pub fn prints(self, expected: &str) {
        assert_eq!(self.ok().trim_end(), expected);
    }

    /// It succeeded, and said this on standard error.
    #[track_caller]
    pub fn notes(self, expected: &str) -> Outcome {
        assert!(self.status == Some(0) && self.stderr.contains(expected), "{self:?}");
        self
    }

    /// It failed with the status 1 and one error, which says this.
    #[track_caller]
    pub fn fails(self, expected: &str) {
        self.ends(1, expected);
    }

    #[track_caller]
    pub fn refuses_usage(self, expected: &str) {
        self.ends(2, expected);
    }

    #[track_caller]
    fn ends(self, status: i32, expected: &str) {
        let errors = self.stderr.lines().filter(|line| line.starts_with("error")).count();
        assert!(self.stderr.contains(expected), "expected `{expected}` in:\n{}", self.stderr);
        assert_eq!((self.status, errors, &*self.stdout), (Some(status), 1, ""), "{}", self.stderr);
    }
}

/// A `.npy` file of version 1, from the parts of its header.
pub fn npy(descr: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    npy_with(1, &format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}"), data)
}

pub fn npy_with(version: u8, header: &str, data: &[u8]) -> Vec<u8> {
    let length_bytes = if version == 1 { 2 } else { 4 };
    let padded = (8 + length_bytes + header.len() + 1).next_multiple_of(64) - 8 - length_bytes;
    let header = format!("{header:0$}\n", padded - 1);
    let length = (padded as u32).to_le_bytes();
    [b"\x93NUMPY", &[version, 0][..], &length[..length_bytes], header.as_bytes(), data].concat()
}

pub fn floats(values: &[f32]) -> Vec<u8> {
    values.iter().flat_map(|value| value.to_le_bytes()).collect()
}
