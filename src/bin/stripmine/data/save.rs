//! Arrays into files.

use std::io::{self, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::load::has_extension;
use super::{View, npy};

/// Writes one array in the format that the name of the file calls for.
pub fn array(file: &mut dyn Write, path: &Path, name: &str, array: View) -> io::Result<()> {
    if has_extension(path, "npy") {
        npy::write(file, array)
    } else if has_extension(path, "npz") {
        archive(file, &[(name.to_owned(), array)])
    } else {
        file.write_all(array.bytes)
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
