//! Files that appear whole or not at all.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use clap::ValueEnum;
use signal_hook::consts::TERM_SIGNALS;
use signal_hook::{flag, low_level};
use tempfile::NamedTempFile;

use crate::command::console;
use crate::command::failure::{Failure, Result};

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

/// The format that was asked for, or else the one that the extension of the output names.
pub fn format<F: ValueEnum>(asked: Option<F>, path: Option<&Path>) -> Option<F> {
    asked.or_else(|| F::from_str(path?.extension()?.to_str()?, true).ok())
}

/// Writes `bytes` to `path`, or to standard output if there is none.
pub fn write(path: Option<&Path>, bytes: impl AsRef<[u8]>) -> Result<()> {
    let Some(path) = path else { return console::print(bytes) };
    let mut files = Files::new();
    files.add(path, |file| file.write_all(bytes.as_ref()))?;
    files.commit()
}

/// Fails if two of the `paths` lead to one file, which would keep only what is written last.
pub fn refuse_repeats<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let destination = |path: &Path| {
        let path = std::path::absolute(behind_links(path).ok()?).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let mut seen = HashSet::new();
    for path in paths {
        if !seen.insert(destination(path).unwrap_or_else(|| path.clone())) {
            return Err(Failure::usage(format!("{} is named for two outputs", path.display())));
        }
    }
    Ok(())
}

/// Tells `perf` the names of the functions of these kernels, each with a suffix.
pub fn perf_map(kernels: &[(&crate::Kernel, &str)]) -> Result<()> {
    let path = PathBuf::from(format!("/tmp/perf-{}.map", std::process::id()));
    let with_suffix = |(kernel, suffix): &(&crate::Kernel, &str)| {
        kernel.perf_map().replace('\n', &format!("{suffix}\n"))
    };
    let lines: String = kernels.iter().map(with_suffix).collect();
    // Anybody may write to /tmp, so whatever has this name is replaced and never opened.
    let _ = fs::remove_file(&path);
    let written = File::create_new(&path).and_then(|mut file| file.write_all(lines.as_bytes()));
    written.map_err(|error| Failure::io("write", &path, &error))
}

/// Each file is written under a temporary name, and all take their own once the last is complete.
pub struct Files {
    written: Vec<(NamedTempFile, PathBuf)>,
    /// Declared last, so that the temporary files are gone before a signal takes effect.
    signals: HeldSignals,
}

impl Files {
    pub fn new() -> Files {
        // A closed terminal lets the files be finished, and passing `ulimit -f` fails like a full disk.
        #[cfg(unix)]
        for signal in [signal_hook::consts::SIGHUP, signal_hook::consts::SIGXFSZ] {
            let _ = flag::register(signal, Arc::default());
        }
        Files { written: Vec::new(), signals: HeldSignals::new() }
    }

    pub fn add(
        &mut self,
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<()> {
        self.try_add(path, contents).map_err(|error| match error.kind() {
            io::ErrorKind::BrokenPipe => Failure::ClosedPipe,
            _ => Failure::io("write", path, &error),
        })
    }

    pub fn commit(mut self) -> Result<()> {
        for (file, path) in self.written.drain(..) {
            file.persist(&path).map_err(|failed| Failure::io("write", &path, &failed.error))?;
        }
        Ok(())
    }

    fn try_add(
        &mut self,
        path: &Path,
        contents: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        let fill = |inner: &mut dyn Write| {
            let mut sink = BufWriter::new(Sink { inner, signals: &self.signals });
            contents(&mut sink).and_then(|()| sink.flush())
        };
        let existing = fs::metadata(path).ok();
        if path == Path::new("-") {
            return fill(&mut io::stdout().lock());
        }
        // A pipe or a device cannot be replaced.
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fill(&mut File::create(path)?);
        }
        // Renaming would get round the protection of a file.
        if existing.as_ref().is_some_and(|existing| existing.permissions().readonly()) {
            return Err(io::Error::other("it is read-only"));
        }
        let path = behind_links(path)?;
        let create = |path: &Path| File::options().write(true).create_new(true).open(path);
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file = tempfile::Builder::new().prefix(".stripmine").make_in(folder, create)?;
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions())?;
        }
        fill(file.as_file_mut())?;
        file.as_file().sync_data()?;
        self.written.push((file, path));
        Ok(())
    }
}

/// Through a symbolic link, it is the file behind it that changes, or that is made.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    // Only the system can tell whether a link may be followed, and whether links form a ring.
    match (fs::metadata(path), fs::read_link(path)) {
        (Ok(_), Ok(_)) => fs::canonicalize(path),
        (Err(error), Ok(target)) if error.kind() == io::ErrorKind::NotFound => {
            behind_links(&path.with_file_name(target))
        }
        (Err(error), Ok(_)) => Err(error),
        (_, Err(_)) => Ok(path.to_owned()),
    }
}

/// Writes in pieces, and gives up when a signal asks the process to end.
struct Sink<'a> {
    inner: &'a mut dyn Write,
    signals: &'a HeldSignals,
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.signals.arrived().is_some() {
            return Err(io::Error::other("interrupted"));
        }
        self.inner.write(&bytes[..bytes.len().min(8 << 20)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// While this lives, Ctrl-C and its kin wait. They end the process when it is dropped, or at once if
/// they come a second time.
pub struct HeldSignals;

/// What the signal handlers, which are never removed, share with the process.
#[derive(Default)]
struct Handlers {
    released: Arc<AtomicBool>,
    arrived: Arc<AtomicUsize>,
}

static HANDLERS: LazyLock<Handlers> = LazyLock::new(|| {
    let Handlers { released, arrived } = Handlers::default();
    for &signal in TERM_SIGNALS {
        // Without the handlers, the worst that a signal leaves behind is a temporary file.
        let _ = flag::register_conditional_default(signal, Arc::clone(&released))
            .and_then(|_| flag::register(signal, Arc::clone(&released)))
            .and_then(|_| flag::register_usize(signal, Arc::clone(&arrived), signal as usize));
    }
    Handlers { released, arrived }
});

impl HeldSignals {
    pub fn new() -> HeldSignals {
        HANDLERS.released.store(false, Ordering::SeqCst);
        HeldSignals
    }

    fn arrived(&self) -> Option<i32> {
        Some(HANDLERS.arrived.load(Ordering::SeqCst) as i32).filter(|&signal| signal != 0)
    }
}

impl Drop for HeldSignals {
    fn drop(&mut self) {
        HANDLERS.released.store(true, Ordering::SeqCst);
        if let Some(signal) = self.arrived() {
            let _ = low_level::emulate_default_handler(signal);
        }
    }
}
