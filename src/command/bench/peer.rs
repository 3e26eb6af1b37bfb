//! A kernel that a C compiler has built, loaded and ready to call.

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::{Prepared, Value};
use libloading::Library;

use crate::c::frame;
use crate::command::failure::{Failure, Result};
use crate::command::output::HeldSignals;

/// Without these arguments, `g++` and its kin read a `.c` file as C++.
const AS_C: [&str; 2] = ["-x", "c"];

type Entry = unsafe extern "C" fn(frame: *mut u64) -> i32;
/// Copies the arguments into the global arrays of the user's file, or back from them.
type Copier = unsafe extern "C" fn(frame: *mut u64, is_back: i32);

const DROP_UNUSED: &str =
    if cfg!(target_vendor = "apple") { "-Wl,-dead_strip" } else { "-Wl,--gc-sections" };

pub struct Peer {
    /// The compiler, with all its flags.
    pub command: String,
    pub compile_time: Duration,
    object: Vec<u8>,
    entry: Entry,
    copier: Option<Copier>,
    _library: Library,
}

impl Peer {
    /// Builds the two files of [`frame::with_frame_entry`]. The report shows the `flags`, but no `more`.
    pub fn build(
        compiler: &str,
        flags: &[String],
        more: &[OsString],
        kernel: &str,
        entry: &str,
    ) -> Result<Peer> {
        let temporary = |error| Failure::io("use", &std::env::temp_dir(), &error);
        let _until_the_folder_is_gone = HeldSignals::new();
        let folder = tempfile::tempdir().map_err(temporary)?;
        let [kernel_c, entry_c, object, library] =
            ["kernel.c", "entry.c", "kernel.o", "kernel.so"].map(|name| folder.path().join(name));
        fs::write(&kernel_c, kernel)
            .and_then(|()| fs::write(&entry_c, entry))
            .map_err(temporary)?;

        let (compile, start) = (["-w", "-fPIC", "-c", "-o"], Instant::now());
        run(Command::new(compiler)
            .args(more)
            .args(flags)
            .args(compile)
            .arg(&object)
            .args(AS_C)
            .arg(kernel_c))?;
        let compile_time = start.elapsed();
        // Linking with `-ffast-math` would switch subnormals off for this whole process.
        let link = ["-O2", "-fPIC", "-shared", DROP_UNUSED, "-o"];
        let mut linker = Command::new(compiler);
        run(linker.args(link).args([&library, &object]).args(AS_C).arg(entry_c).arg("-lm"))?;

        let (entry, copier, library) = load(&library)
            .map_err(|error| Failure::new(format!("cannot load what {compiler} built: {error}")))?;
        let command = format!("{compiler} {}", flags.join(" "));
        let object = fs::read(object).map_err(temporary)?;
        Ok(Peer { command, compile_time, object, entry, copier, _library: library })
    }

    pub fn has_code_of(&self, other: &Peer) -> bool {
        self.object == other.object
    }

    /// Makes some calls with the arguments of `prepared`, and gives their time and the last results.
    #[expect(unsafe_code)]
    pub fn time(&self, prepared: &Prepared, calls: u32) -> Result<(Duration, Vec<Value>)> {
        let mut binding = prepared.binding().clone();
        let frame = binding.frame();
        // SAFETY: `prepared` borrows arrays of the sizes that the user's file declares.
        let copy = |is_back| self.copier.inspect(|copier| unsafe { copier(frame, is_back) });
        copy(0);
        let start = Instant::now();
        for _ in 0..calls {
            // SAFETY: `prepared` borrows arrays that fit the signature. The C checks no subscript,
            // but the checked kernel has made at least as many calls from the same data.
            if unsafe { (self.entry)(frame) } != 0 {
                return Err(Failure::new(format!(
                    "the code of `{}` ran out of memory",
                    self.command
                )));
            }
        }
        let took = start.elapsed();
        copy(1);
        Ok((took, binding.results().collect()))
    }
}

/// Runs a compiler, and gives what it prints.
pub fn run(command: &mut Command) -> Result<String> {
    let program = Path::new(command.get_program()).to_owned();
    let output = command.output().map_err(|error| Failure::io("run", &program, &error))?;
    if output.status.success() {
        return Ok(String::from_utf8_lossy(&output.stdout).into_owned());
    }
    let said = String::from_utf8_lossy(&output.stderr);
    let said = said.lines().take(20).collect::<Vec<_>>().join("\n");
    Err(Failure::new(format!("{} failed ({}):\n{said}", program.display(), output.status)))
}

#[expect(unsafe_code)]
fn load(path: &Path) -> Result<(Entry, Option<Copier>, Library), libloading::Error> {
    // SAFETY: the library was built just now from our own C, which gives these symbols these types, and
    // from the file that the user has asked to run.
    unsafe {
        let library = Library::new(path)?;
        let entry = *library.get::<Entry>(frame::FRAME_ENTRY.as_bytes())?;
        let copier = library.get::<Copier>(b"stripmine_copy").ok().map(|symbol| *symbol);
        Ok((entry, copier, library))
    }
}
