//! NumPy's `.npy` format, versions 1 to 3: a header that is a Python dictionary, then the elements.
//!
//! Nothing that a header claims is trusted, and no more memory is used than the array needs.

use std::io::{self, Read, Write};

use super::View;
use super::dtype::{self, Dtype};
use super::literal::Literal;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// A hundred times what NumPy itself agrees to read.
const MAX_HEADER_BYTES: u32 = 1 << 20;

pub struct Header {
    pub dtype: Dtype,
    pub shape: Vec<u64>,
    fortran_order: bool,
    /// Where the elements start in the file.
    pub data_start: u64,
}

impl Header {
    pub fn read(file: &mut dyn Read) -> io::Result<Header> {
        let mut start = Vec::new();
        file.take(8).read_to_end(&mut start)?;
        let length_bytes = match start.strip_prefix(MAGIC) {
            Some([1, _]) => 2,
            Some([2 | 3, _]) => 4,
            Some([version, _]) => {
                return Err(invalid(format!("its version is {version}, not 1 to 3")));
            }
            _ if MAGIC.starts_with(&start[..start.len().min(MAGIC.len())]) => {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            _ => return Err(invalid("it is not in NumPy's .npy format")),
        };
        let mut length = [0; 4];
        file.read_exact(&mut length[..length_bytes])?;
        let length = u32::from_le_bytes(length);
        if length > MAX_HEADER_BYTES {
            return Err(invalid(format!("its header claims to be {length} bytes long")));
        }
        let mut bytes = vec![0; length as usize];
        file.read_exact(&mut bytes)?;
        let text = match start[MAGIC.len()] {
            3 => String::from_utf8_lossy(&bytes).into_owned(),
            _ => bytes.into_iter().map(char::from).collect(),
        };
        let data_start = (start.len() + length_bytes) as u64 + u64::from(length);
        Header::parse(&text, data_start).ok_or_else(|| invalid("its header is damaged"))
    }

    fn parse(text: &str, data_start: u64) -> Option<Header> {
        let items = Literal::parse_items(text).ok()?;
        let entry = |key: &str| {
            let mut pairs = items.first()?.as_list()?.chunks_exact(2);
            pairs.find(|pair| pair[0].as_word() == Some(key)).map(|pair| &pair[1])
        };
        let fortran_order = match entry("fortran_order")?.as_word()? {
            "True" => true,
            "False" => false,
            _ => return None,
        };
        let (dtype, shape) = (Dtype::parse(entry("descr")?)?, dtype::extents(entry("shape")?)?);
        Some(Header { dtype, shape, fortran_order, data_start })
    }

    /// The size of the elements, or `u64::MAX` if it is more.
    pub fn data_bytes(&self) -> u64 {
        self.shape.iter().fold(self.dtype.size(), |size, &extent| size.saturating_mul(extent))
    }

    /// Fills `bytes` with the elements, little-endian and in row-major order.
    pub fn read_data(&self, file: &mut dyn Read, bytes: &mut [u8]) -> io::Result<()> {
        if self.fortran_order && self.shape.len() > 1 && !bytes.is_empty() {
            self.read_transposed(file, bytes)?;
        } else {
            file.read_exact(bytes)?;
        }
        self.dtype.make_little_endian(bytes);
        Ok(())
    }

    /// In the file the first subscript varies fastest.
    fn read_transposed(&self, file: &mut dyn Read, bytes: &mut [u8]) -> io::Result<()> {
        let size = self.dtype.size() as usize;
        let mut stride = bytes.len();
        let mut dimensions = Vec::new();
        for &extent in &self.shape {
            stride /= extent as usize;
            dimensions.push((0, extent as usize, stride));
        }
        let (mut file, mut at) = (io::BufReader::new(file), 0);
        for _ in 0..bytes.len() / size {
            file.read_exact(&mut bytes[at..at + size])?;
            for (subscript, extent, stride) in &mut dimensions {
                (*subscript, at) = (*subscript + 1, at + *stride);
                if subscript < extent {
                    break;
                }
                (*subscript, at) = (0, at - *extent * *stride);
            }
        }
        Ok(())
    }
}

/// Writes the oldest version that can hold the header.
pub fn write(file: &mut dyn Write, array: View) -> io::Result<()> {
    let (descr, shape) = (dtype::descr(array.element), dtype::tuple(array.shape));
    let mut text = format!("{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}");
    let (version, length_bytes) = match (text.is_ascii(), text.len()) {
        (true, ..65_000) => (1, 2),
        (true, _) => (2, 4),
        (false, _) => (3, 4),
    };
    // The elements start at a multiple of 64 bytes.
    let used = MAGIC.len() + 2 + length_bytes + text.len() + 1;
    text += &" ".repeat(used.next_multiple_of(64) - used);
    text.push('\n');
    let length = (text.len() as u32).to_le_bytes();
    [MAGIC, &[version, 0], &length[..length_bytes], text.as_bytes(), array.bytes]
        .iter()
        .try_for_each(|part| file.write_all(part))
}

fn invalid(cause: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.into())
}
