//! Ranges of sizes, such as `n=16..16M`.

use crate::command::data::inline;
use crate::command::failure::{Failure, Result};

/// The arguments that are ranges. Each doubles from its first value to its last, all in step.
pub struct Sweep {
    /// The index of each among the arguments, with its values.
    ranges: Vec<(usize, Vec<u64>)>,
    pub steps: usize,
}

impl Sweep {
    pub fn new(values: &[(String, String)]) -> Result<Sweep> {
        let mut ranges: Vec<(usize, Vec<u64>)> = Vec::new();
        for (index, (name, text)) in values.iter().enumerate() {
            let bounds = text
                .split_once("..=")
                .or(text.split_once(".."))
                .map(|(a, b)| [a, b].map(inline::integer));
            let Some([Some(first), Some(last)]) = bounds else { continue };
            let (Ok(first @ 1..), Ok(last), true) =
                (u64::try_from(first), u64::try_from(last), first <= last)
            else {
                return Err(Failure::usage(format!(
                    "`{name}={text}`: a range rises from 1 or more"
                )));
            };
            let doubled = std::iter::successors(Some(first), |size| size.checked_mul(2));
            let sizes: Vec<_> = doubled.take_while(|&size| size < last).chain([last]).collect();
            if ranges.first().is_some_and(|(_, other)| other.len() != sizes.len()) {
                return Err(Failure::usage(
                    "ranges double together, so they need the same number of steps",
                ));
            }
            ranges.push((index, sizes));
        }
        Ok(Sweep { steps: ranges.first().map_or(1, |(_, sizes)| sizes.len()), ranges })
    }

    pub fn apply(&self, step: usize, values: &mut [(String, String)]) {
        for (index, sizes) in &self.ranges {
            values[*index].1 = sizes[step].to_string();
        }
    }

    /// The name and the values of the first range.
    pub fn axis<'a>(&'a self, values: &'a [(String, String)]) -> Option<(&'a str, &'a [u64])> {
        self.ranges.first().map(|(index, sizes)| (values[*index].0.as_str(), sizes.as_slice()))
    }
}
