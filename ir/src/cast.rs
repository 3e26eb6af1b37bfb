//! The meaning of `as`.

use crate::{Scalar, Value};

impl Value {
    /// Converts as the language's `as` does. Nothing but a `bool` converts to `bool`.
    pub fn cast(self, to: Scalar) -> Value {
        match (self.ty().is_float(), to) {
            _ if self.ty() == to => self,
            (true, Scalar::F32 | Scalar::F64) => Value::float(to, self.as_f64()),
            (true, _) => {
                let (least, greatest) = to.range();
                Value::integer(to, (self.as_f64() as i128).clamp(least, greatest))
            }
            // Not by way of `f64`, which would round twice.
            (false, Scalar::F32) => Value::from(self.as_i128() as f32),
            (false, Scalar::F64) => Value::from(self.as_i128() as f64),
            (false, _) => Value::integer(to, self.as_i128()),
        }
    }

    /// The same bits, as another type of the same size.
    pub fn bitcast(self, to: Scalar) -> Value {
        Value::from_bits(to, self.bits())
    }
}
