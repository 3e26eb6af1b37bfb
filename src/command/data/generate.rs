//! Generated arrays.

use crate::{Element, Scalar, Value};
use fastrand::Rng;

use super::{Run, element_count, inline};
use crate::command::failure::{Failure, Result};

#[derive(Clone, Debug)]
pub enum Generator {
    Zeros,
    Ones,
    /// 0, 1, 2, …
    Iota,
    /// `Iota`, shuffled.
    Perm,
    Random(Option<Bounds>),
    Sorted(Option<Bounds>),
    /// A random matrix with a diagonal heavy enough to be solved without pivoting.
    Dominant,
}

/// The least value and the first one past the greatest, each a number or the name of a size.
pub type Bounds = [String; 2];

/// The values that a random scalar takes.
#[derive(Clone, Copy)]
enum Range {
    Float { low: Value, high: Value },
    Integer { ty: Scalar, low: i128, greatest_step: u64 },
}

impl Generator {
    /// Gives `None` if `text` does not name a generator.
    pub fn parse(text: &str) -> Option<Result<Generator>> {
        let mut parts = text.split(':');
        let (name, bounds): (_, Vec<_>) = (parts.next()?, parts.map(str::to_owned).collect());
        let bounded = |make: fn(Option<Bounds>) -> Generator| match bounds.clone().try_into() {
            Ok(bounds) => Ok(make(Some(bounds))),
            Err(bounds) if Vec::is_empty(&bounds) => Ok(make(None)),
            Err(_) => Err(Failure::new(format!("expected `{name}:LO:HI`, found `{text}`"))),
        };
        Some(match (name, bounds.len()) {
            ("zeros", 0) => Ok(Generator::Zeros),
            ("ones", 0) => Ok(Generator::Ones),
            ("iota", 0) => Ok(Generator::Iota),
            ("perm", 0) => Ok(Generator::Perm),
            ("dominant", 0) => Ok(Generator::Dominant),
            ("random", _) => bounded(Generator::Random),
            ("sorted", _) => bounded(Generator::Sorted),
            _ => return None,
        })
    }

    /// Fills `bytes`, which are zero. Each scalar of a record is filled as an array would be.
    /// `lookup` gives the value of a size.
    pub fn fill(
        &self,
        (element, shape, bytes): (&Element, &[u64], &mut [u8]),
        lookup: &dyn Fn(&str) -> Option<Value>,
        rng: &mut Rng,
    ) -> Result<()> {
        let (size, count) = (element.size() as usize, element_count(element, bytes.len()));
        if count == 0 {
            return Ok(());
        }
        let mut columns = Vec::new();
        Run::for_each(element, 0, 1, &mut |run| columns.push(run));
        for run in columns {
            for offset in run.offsets() {
                let column =
                    Column { ty: run.ty, bytes: &mut bytes[offset..], stride: size, count };
                self.fill_column(column, shape, lookup, rng)?;
            }
        }
        Ok(())
    }

    fn fill_column(
        &self,
        mut column: Column,
        shape: &[u64],
        lookup: &dyn Fn(&str) -> Option<Value>,
        rng: &mut Rng,
    ) -> Result<()> {
        let (ty, count) = (column.ty, column.count);
        let whole = |k: usize| match ty.is_float() {
            true => Value::float(ty, k as f64),
            false => Value::integer(ty, k as i128),
        };
        match self {
            Generator::Zeros => {}
            Generator::Ones => column.fill(|_| whole(1)),
            Generator::Iota => column.fill(whole),
            Generator::Perm => {
                if !ty.is_float() {
                    inline::fitted(count as i128 - 1, ty)?;
                }
                column.fill(whole);
                (1..count).rev().for_each(|k| column.swap(k, rng.usize(..=k)));
            }
            Generator::Random(bounds) => {
                let range = Range::new(ty, bounds.as_ref(), lookup)?;
                column.fill(|_| range.at(rng.u64(..)));
            }
            Generator::Sorted(bounds) => {
                let range = Range::new(ty, bounds.as_ref(), lookup)?;
                // The least of k uniform numbers, then the least of those above it, and so on, so
                // that nothing is sorted (Bentley and Saxe, "Generating sorted lists of random
                // numbers", 1980).
                let mut above = 1.0;
                column.fill(|k| {
                    above *= rng.f64().powf(1.0 / (count - k) as f64);
                    range.at(((1.0 - above) * u64::MAX as f64) as u64)
                });
            }
            Generator::Dominant => {
                let (&[_, columns], true) = (shape, ty.is_float()) else {
                    return Err(Failure::new("`dominant` makes a matrix of floats"));
                };
                let (range, columns) = (Range::new(ty, None, lookup)?, columns as usize);
                column.fill(|k| {
                    let weight = if k / columns == k % columns { columns + 2 } else { 0 };
                    Value::float(ty, range.at(rng.u64(..)).as_f64() + weight as f64)
                });
            }
        }
        Ok(())
    }
}

/// One scalar of every element.
struct Column<'a> {
    ty: Scalar,
    bytes: &'a mut [u8],
    stride: usize,
    count: usize,
}

impl Column<'_> {
    fn fill(&mut self, mut value: impl FnMut(usize) -> Value) {
        self.bytes.chunks_mut(self.stride).enumerate().for_each(|(k, at)| value(k).write(at));
    }

    fn swap(&mut self, a: usize, b: usize) {
        for byte in 0..self.ty.bytes() as usize {
            self.bytes.swap(a * self.stride + byte, b * self.stride + byte);
        }
    }
}

impl Range {
    fn new(
        ty: Scalar,
        bounds: Option<&Bounds>,
        lookup: &dyn Fn(&str) -> Option<Value>,
    ) -> Result<Range> {
        let Some([low, high]) = bounds else {
            if ty.is_float() {
                let (low, high) = (Value::float(ty, -1.0), Value::float(ty, 1.0));
                return Ok(Range::Float { low, high });
            }
            return Ok(Range::Integer { ty, low: ty.range().0, greatest_step: ty.mask() });
        };
        let empty = || {
            Failure::new(format!("there is no {ty} from {low} up to, but not including, {high}"))
        };
        if ty.is_float() {
            let bound = |text: &str| {
                lookup(text).map_or_else(|| inline::scalar(text, ty), |n| Ok(n.cast(ty)))
            };
            let (low, high) = (bound(low)?, bound(high)?);
            let (from, to) = (low.as_f64(), high.as_f64());
            let valid = from < to && from.is_finite() && to.is_finite();
            return if valid { Ok(Range::Float { low, high }) } else { Err(empty()) };
        }
        let bound = |text: &str| {
            let named = lookup(text).filter(|value| value.ty().is_integer()).map(Value::as_i128);
            named.or_else(|| inline::integer(text)).ok_or_else(|| {
                Failure::new(format!("the bound `{text}` is neither an integer nor a size"))
            })
        };
        let (low, high) = (bound(low)?, bound(high)?);
        if low >= high {
            return Err(empty());
        }
        inline::fitted(low, ty)?;
        inline::fitted(high - 1, ty)?;
        Ok(Range::Integer { ty, low, greatest_step: (high - 1 - low) as u64 })
    }

    /// The value that lies `fraction / 2^64` of the way through the range.
    fn at(self, fraction: u64) -> Value {
        match self {
            Range::Float { low, high } => {
                let part = (fraction >> 11) as f64 / (1u64 << 53) as f64;
                let number = low.as_f64() * (1.0 - part) + high.as_f64() * part;
                // Rounding may reach the upper bound, which is excluded.
                let number = match low.ty() {
                    Scalar::F32 => number.min((high.as_f64() as f32).next_down().into()),
                    _ => number.min(high.as_f64().next_down()),
                };
                Value::float(low.ty(), number.max(low.as_f64()))
            }
            Range::Integer { ty, low, greatest_step } => {
                let step = (u128::from(fraction) * (u128::from(greatest_step) + 1)) >> 64;
                Value::integer(ty, low + step as i128)
            }
        }
    }
}
