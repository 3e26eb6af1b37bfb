//! Arrays into files.

use std::io::{self, Write};
use std::path::Path;

use crate::Element;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::format::{FileName, Format, has_extension};
use super::{View, npy, table};
use crate::command::failure::{Failure, Result};

/// Extensions that promise a format which stripmine does not write.
const FOREIGN: &str = "arrow feather gz h5 hdf5 html jpg json jsonl mat nc ods parquet pickle pkl \
    png pt safetensors tif tiff toml wav xls xlsx xml yaml yml";

/// The format in which `file` gets an array of `element`s.
pub fn format(file: &FileName, element: &Element) -> Result<Format> {
    file.format_for(element).map_or_else(|| refuse_foreign(&file.path).map(|()| Format::Raw), Ok)
}

/// Fails if the name of the file would mislead its readers, whatever stripmine writes there.
pub fn refuse_foreign(path: &Path) -> Result<()> {
    let Some(extension) = FOREIGN.split(' ').find(|extension| has_extension(path, extension))
    else {
        return Ok(());
    };
    let path = path.display();
    Err(Failure::usage(format!("cannot save {path}: stripmine does not write .{extension} files"))
        .with_help(format!("use .npy, .npz, .csv or .bin, or `raw:{path}` or `table:{path}`")))
}

/// Writes one array to the file at `path`.
pub fn array(
    file: &mut dyn Write,
    (path, format): (&Path, Format),
    name: &str,
    array: View,
) -> io::Result<()> {
    let has_tabs = has_extension(path, "tsv") || has_extension(path, "txt");
    match format {
        Format::Npy => npy::write(file, array),
        Format::Npz => archive(file, &[(name.to_owned(), array)]),
        Format::Table => table::write(file, array, if has_tabs { b'\t' } else { b',' }),
        Format::Raw => file.write_all(array.bytes),
    }
}

/// Writes a `.npz` file, uncompressed as `numpy.savez` does.
pub fn archive(file: &mut dyn Write, arrays: &[(String, View)]) -> io::Result<()> {
    let mut file = FirstError { file, error: None };
    let mut zip = ZipWriter::new_stream(&mut file);
    for (name, array) in arrays {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(array.bytes.len() >= 1 << 31);
        zip.start_file(format!("{name}.npy"), options)?;
        npy::write(&mut zip, *array)?;
    }
    zip.finish()?;
    file.error.map_or(Ok(()), Err)
}

/// Keeps the first error and drops all that follows it. A `ZipWriter` that sees one tries again when
/// it is dropped, and complains on standard error.
struct FirstError<'a> {
    file: &'a mut dyn Write,
    error: Option<io::Error>,
}

impl Write for FirstError<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.error.is_none() {
            self.error = self.file.write_all(bytes).err();
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
