//! Which format the name of a data file calls for.

use std::path::{Path, PathBuf};

use crate::{Element, Scalar};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Npy,
    Npz,
    /// Numbers as text, in rows and columns.
    Table,
    /// Little-endian elements, and nothing else.
    Raw,
}

/// A file, with its format if a prefix or its extension gives one.
#[derive(Clone)]
pub struct FileName {
    pub path: PathBuf,
    prefix: Option<Format>,
}

impl FileName {
    /// Reads `FILE`, `raw:FILE` or `table:FILE`.
    pub fn new(name: impl AsRef<Path>) -> FileName {
        let name = name.as_ref();
        let (path, prefix) = match name.to_str().and_then(|text| text.split_once(':')) {
            Some(("raw", path)) => (Path::new(path), Some(Format::Raw)),
            Some(("table", path)) => (Path::new(path), Some(Format::Table)),
            _ => (name, None),
        };
        FileName { path: path.to_owned(), prefix }
    }

    pub fn has_prefix(&self) -> bool {
        self.prefix.is_some()
    }

    /// The format that the name calls for by itself.
    pub fn format(&self) -> Option<Format> {
        use Format::{Npy, Npz, Raw, Table};
        const EXTENSIONS: [(&str, Format); 7] = [
            ("npy", Npy),
            ("npz", Npz),
            ("csv", Table),
            ("tsv", Table),
            ("txt", Table),
            ("bin", Raw),
            ("raw", Raw),
        ];
        let known = EXTENSIONS.iter().find(|(extension, _)| has_extension(&self.path, extension));
        self.prefix.or(known.map(|&(_, format)| format))
    }

    /// The format for an array of `element`s. To an array of bytes, a file is what it holds: a
    /// text, an image or anything else.
    pub fn format_for(&self, element: &Element) -> Option<Format> {
        match self.format() {
            _ if self.has_prefix() || !is_byte(element) => self.format(),
            Some(format) if !has_extension(&self.path, "txt") => Some(format),
            _ => Some(Format::Raw),
        }
    }
}

pub fn is_byte(element: &Element) -> bool {
    matches!(element, Element::Scalar(Scalar::U8 | Scalar::I8))
}

pub fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
}
