//! How far past a cache line each array starts.

use std::str::FromStr;

use crate::Signature;

use super::array_index;
use crate::command::failure::Result;

pub const CACHE_LINE: usize = 64;

#[derive(Clone, Debug, Default)]
pub struct Misalign {
    /// For the arrays in turn, starting again when they run out.
    in_turn: Vec<usize>,
    named: Vec<(String, usize)>,
}

impl FromStr for Misalign {
    type Err = String;

    fn from_str(text: &str) -> Result<Misalign, String> {
        let mut misalign = Misalign::default();
        for item in text.split(',') {
            let (name, bytes) = item.rsplit_once('=').unwrap_or(("", item));
            let bytes: usize =
                bytes.parse().map_err(|_| format!("`{bytes}` is not a number of bytes"))?;
            match name {
                "" => misalign.in_turn.push(bytes % CACHE_LINE),
                _ => misalign.named.push((name.to_owned(), bytes % CACHE_LINE)),
            }
        }
        Ok(misalign)
    }
}

impl Misalign {
    /// The number of bytes for each parameter.
    pub fn shifts(&self, signature: &Signature) -> Result<Vec<usize>> {
        let mut in_turn = self.in_turn.iter().copied().cycle();
        let parameters = signature.parameters().iter();
        let mut shifts: Vec<_> =
            parameters.map(|p| p.access().and_then(|_| in_turn.next()).unwrap_or(0)).collect();
        for (name, bytes) in &self.named {
            shifts[array_index(signature, name)?] = *bytes;
        }
        Ok(shifts)
    }
}
