//! Arrays in files. Each is opened first, to learn its shape, and read once it has a place.

use std::fs::{self, File};
use std::io::{self, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use crate::{Element, Scalar, Value};
use zip::ZipArchive;

use super::dtype::Dtype;
use super::format::{FileName, Format, is_byte};
use super::inline;
use super::npy::{self, Header};
use super::table::Table;
use crate::command::console::count;
use crate::command::failure::{Failure, Result};

/// A file that can be read more than once.
#[derive(Clone)]
struct Contents {
    path: PathBuf,
    length: u64,
    /// All of a pipe, which cannot.
    buffered: Option<Rc<[u8]>>,
}

trait Reader: Read + Seek {}

impl<T: Read + Seek> Reader for T {}

impl Contents {
    fn open(path: &Path) -> Result<Contents> {
        let open = || {
            let mut file = File::open(path)?;
            let (metadata, path) = (file.metadata()?, path.to_owned());
            if metadata.is_file() && metadata.len() > 0 {
                return Ok(Contents { path, length: metadata.len(), buffered: None });
            }
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(Contents { path, length: bytes.len() as u64, buffered: Some(bytes.into()) })
        };
        open().map_err(|error| Failure::io("read", path, &error))
    }

    fn reader(&self) -> io::Result<Box<dyn Reader>> {
        Ok(match &self.buffered {
            Some(bytes) => Box::new(Cursor::new(Rc::clone(bytes))),
            None => Box::new(io::BufReader::new(File::open(&self.path)?)),
        })
    }

    fn archive(&self) -> io::Result<ZipArchive<Box<dyn Reader>>> {
        let damaged = |_| io::Error::other("it is truncated, or not in NumPy's .npz format");
        ZipArchive::new(self.reader()?).map_err(damaged)
    }
}

/// A `.npz` file.
#[derive(Clone)]
pub struct Archive {
    contents: Contents,
    /// The name of each entry in the ZIP file.
    entries: Vec<String>,
}

impl Archive {
    pub fn open(path: &Path) -> Result<Archive> {
        let contents = Contents::open(path)?;
        let archive = contents.archive().map_err(|error| Failure::io("read", path, &error))?;
        let entries = archive.file_names().map(str::to_owned).collect();
        Ok(Archive { contents, entries })
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().map(|entry| entry.strip_suffix(".npy").unwrap_or(entry))
    }

    pub fn array(&self, key: &str) -> Result<Stored> {
        let Some(index) = self.keys().position(|known| known == key) else {
            let (path, keys) = (self.contents.path.display(), self.keys().collect::<Vec<_>>());
            return Err(Failure::new(format!("{path} has no array `{key}`"))
                .with_help(format!("write `{path}:KEY`, with one of: {}", keys.join(", "))));
        };
        Stored::numpy(self.contents.clone(), Some(self.entries[index].clone()))
    }
}

/// One array in a file.
pub struct Stored {
    contents: Contents,
    /// Its entry, in a `.npz` file.
    entry: Option<String>,
    /// A raw file has none.
    header: Option<Header>,
}

/// What a file says of its array's size.
pub enum Extent {
    Shape(Vec<usize>),
    Length(usize),
}

/// What a file gives for one parameter.
pub enum Opened {
    Stored(Stored),
    Table(Table),
}

/// Opens `data.npy`, `data.npz:key`, `data.csv:column` or the like, for an array of `element`s. A
/// `.npz` file without a key gives the array `name`, or its only one. A relative path starts at
/// `folder`.
pub fn open(text: &str, folder: &Path, name: &str, element: &Element) -> Result<Opened> {
    let (file, part) = locate(text, folder);
    let format = if part.is_some() { file.format() } else { file.format_for(element) };
    let contents = || Contents::open(&file.path);
    Ok(Opened::Stored(match format {
        Some(Format::Npy) => Stored::numpy(contents()?, None)?,
        Some(Format::Npz) => {
            let archive = Archive::open(&file.path)?;
            let only = archive.keys().next().filter(|_| archive.entries.len() == 1);
            archive.array(part.or(only).unwrap_or(name))?
        }
        Some(Format::Raw) => {
            let stored = Stored { contents: contents()?, entry: None, header: None };
            if !file.has_prefix() && !is_byte(element) {
                stored.refuse_numpy_files()?;
            }
            stored
        }
        Some(Format::Table) => {
            let bytes = fs::read(&file.path).map_err(|e| Failure::io("read", &file.path, &e))?;
            let (label, text) =
                (file.path.display().to_string(), stripmine_frontend::decode(&bytes));
            return Ok(Opened::Table(Table { label, text, pick: part.map(str::to_owned) }));
        }
        None => {
            fs::metadata(&file.path).map_err(|error| Failure::io("read", &file.path, &error))?;
            let problem = format!("the name {text} does not say what format the file has");
            return Err(Failure::new(problem).with_help(format!(
                "write `table:{text}` for numbers as text, or `raw:{text}` for little-endian {}; \
                 NumPy's files end in .npy or .npz",
                element.name()
            )));
        }
    }))
}

/// Whether `text` is a file that exists, or a part of one.
pub fn exists(text: &str, folder: &Path) -> bool {
    let path = locate(text, folder).0.path;
    path.exists() && !path.is_dir()
}

/// The file that `text` names, and the key or the column after it. Either may hold colons.
fn locate<'t>(text: &'t str, folder: &Path) -> (FileName, Option<&'t str>) {
    let file = |text: &str| {
        let mut file = FileName::new(text);
        file.path = folder.join(file.path);
        file
    };
    let whole = file(text);
    let has_parts = |file: &FileName| matches!(file.format(), Some(Format::Npz | Format::Table));
    let splits = text.rmatch_indices(':').map(|(at, _)| (file(&text[..at]), Some(&text[at + 1..])));
    let mut splits = splits.filter(|(file, _)| has_parts(file) && !file.path.is_dir());
    match whole.path.exists() {
        true => None,
        false => splits.clone().find(|(file, _)| file.path.exists()).or_else(|| splits.next()),
    }
    .unwrap_or((whole, None))
}

impl Opened {
    /// Reads an array of one scalar.
    pub fn scalar(&self, ty: Scalar) -> Result<Value> {
        match self {
            Opened::Stored(stored) => stored.scalar(ty),
            Opened::Table(table) => {
                Ok(Value::read(ty, &table.array(&Element::Scalar(ty), 0)?.bytes))
            }
        }
    }
}

impl Stored {
    fn numpy(contents: Contents, entry: Option<String>) -> Result<Stored> {
        let stored = Stored { contents, entry, header: None };
        let (header, length) =
            stored.with_reader(|file, length| Ok((Header::read(file)?, length)))?;
        let label = stored.label();
        if header.dtype.is_pickled() {
            return Err(Failure::new(format!(
                "{label} holds pickled Python objects, which are never read"
            ))
            .with_help("save an array of numbers, with `allow_pickle=False`"));
        }
        let held = length.saturating_sub(header.data_start);
        if header.data_bytes() > held {
            let (shape, held) = (&header.shape, count(held, "byte"));
            return Err(Failure::new(format!(
                "{label} is truncated: its {held} of data are too few for the shape {shape:?}"
            )));
        }
        Ok(Stored { header: Some(header), ..stored })
    }

    /// Checks that the file holds `element`s, and says how many.
    pub fn extent(&self, element: &Element) -> Result<Extent> {
        if let Some(header) = &self.header {
            header.dtype.check(element, &self.label())?;
            return Ok(Extent::Shape(header.shape.iter().map(|&n| n as usize).collect()));
        }
        let (bytes, size) = (self.contents.length, element.size().max(1));
        if !bytes.is_multiple_of(size) {
            let (label, bytes, element) = (self.label(), count(bytes, "byte"), element.name());
            return Err(Failure::new(format!(
                "{label} has {bytes}, which is no whole number of {element} ({size} bytes each)"
            )));
        }
        Ok(Extent::Length((bytes / size) as usize))
    }

    /// Fills `bytes`, whose length follows from [`Stored::extent`].
    pub fn read(&self, bytes: &mut [u8]) -> Result<()> {
        self.with_reader(|file, _| {
            let Some(header) = &self.header else { return file.read_exact(bytes) };
            io::copy(&mut file.take(header.data_start), &mut io::sink())?;
            header.read_data(file, bytes)?;
            // The checksum of a ZIP entry is only tested at its end.
            file.read(&mut [0]).map(drop)
        })
    }

    /// Reads an array of one scalar. NumPy saves Python's numbers in 64 bits, so another type will
    /// do if it converts exactly.
    pub fn scalar(&self, ty: Scalar) -> Result<Value> {
        let own = match self.header {
            Some(Header { dtype: Dtype::Scalar { ty, .. }, .. }) => ty,
            _ => ty,
        };
        match self.extent(&Element::Scalar(own))? {
            Extent::Shape(shape) if shape.is_empty() => {}
            Extent::Length(1) => {}
            _ => {
                return Err(Failure::new(format!("{} holds an array, not one {ty}", self.label())));
            }
        }
        let mut bytes = [0; 8];
        self.read(&mut bytes[..own.bytes() as usize])?;
        let value = Value::read(own, &bytes);
        if own.is_integer() && ty.is_integer() {
            return inline::fitted(value.as_i128(), ty);
        }
        if ty.is_float() && value.cast(ty).cast(own) == value {
            return Ok(value.cast(ty));
        }
        self.extent(&Element::Scalar(ty)).map(|_| value)
    }

    /// A header would be read as elements.
    fn refuse_numpy_files(&self) -> Result<()> {
        let mut start = Vec::new();
        self.with_reader(|file, _| file.take(npy::MAGIC.len() as u64).read_to_end(&mut start))?;
        let extension = match &start[..] {
            npy::MAGIC => "npy",
            [b'P', b'K', 3, 4, ..] => "npz",
            _ => return Ok(()),
        };
        let label = self.label();
        Err(Failure::new(format!(
            "{label} is named as a raw file, but starts as a .{extension} file"
        ))
        .with_help(format!("rename it, or write `raw:{label}` if it is raw")))
    }

    fn label(&self) -> String {
        let path = self.contents.path.display();
        match &self.entry {
            Some(entry) => format!("{path}:{}", entry.trim_end_matches(".npy")),
            None => path.to_string(),
        }
    }

    /// Gives `read` the array's own bytes, and their number.
    fn with_reader<T>(&self, read: impl FnOnce(&mut dyn Read, u64) -> io::Result<T>) -> Result<T> {
        let attempt = || match &self.entry {
            None => read(&mut self.contents.reader()?, self.contents.length),
            Some(entry) => {
                let mut archive = self.contents.archive()?;
                let mut file = archive.by_name(entry)?;
                let length = file.size();
                read(&mut file, length)
            }
        };
        attempt().map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => Failure::new(format!("{} is truncated", self.label())),
            _ => Failure::io("read", Path::new(&self.label()), &error),
        })
    }
}
