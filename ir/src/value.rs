//! A scalar value with its type.

use std::fmt;

use crate::Scalar;

/// Two values are equal when their types and bits are, so NaN equals itself and -0.0 is not 0.0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value {
    ty: Scalar,
    bits: u64,
}

impl Value {
    /// Keeps the low bits that fit `ty`.
    pub fn from_bits(ty: Scalar, bits: u64) -> Value {
        Value { ty, bits: bits & ty.mask() }
    }

    /// An integer, wrapped to fit `ty`.
    pub fn integer(ty: Scalar, value: i128) -> Value {
        Value::from_bits(ty, value as u64)
    }

    /// A float, rounded to `ty`.
    pub fn float(ty: Scalar, value: f64) -> Value {
        if ty == Scalar::F32 { Value::from(value as f32) } else { Value::from(value) }
    }

    pub fn zero(ty: Scalar) -> Value {
        Value { ty, bits: 0 }
    }

    /// Reads the little-endian value at the start of `bytes`.
    pub fn read(ty: Scalar, bytes: &[u8]) -> Value {
        let mut padded = [0; 8];
        let size = ty.bytes() as usize;
        padded[..size].copy_from_slice(&bytes[..size]);
        let bits = u64::from_le_bytes(padded);
        if ty == Scalar::Bool { Value::from(bits != 0) } else { Value { ty, bits } }
    }

    /// Writes the value to the start of `bytes`.
    pub fn write(self, bytes: &mut [u8]) {
        let size = self.ty.bytes() as usize;
        bytes[..size].copy_from_slice(&self.bits.to_le_bytes()[..size]);
    }

    pub fn ty(self) -> Scalar {
        self.ty
    }

    /// The bits, extended with zeros.
    pub fn bits(self) -> u64 {
        self.bits
    }

    pub fn is_true(self) -> bool {
        self.bits != 0
    }

    /// The number that an integer or a `bool` stands for.
    pub fn as_i128(self) -> i128 {
        let spare = 64 - self.ty.bits();
        match self.ty.is_signed() {
            true => i128::from((self.bits << spare) as i64 >> spare),
            false => i128::from(self.bits),
        }
    }

    /// An integer, converted as by `as i64`.
    pub fn as_i64(self) -> i64 {
        self.as_i128() as i64
    }

    /// The number that a float stands for.
    pub fn as_f64(self) -> f64 {
        if self.ty == Scalar::F32 { f64::from(self.as_f32()) } else { f64::from_bits(self.bits) }
    }

    pub(crate) fn as_f32(self) -> f32 {
        f32::from_bits(self.bits as u32)
    }

    pub fn is_nan(self) -> bool {
        self.ty.is_float() && self.as_f64().is_nan()
    }
}

macro_rules! from_primitive {
    ($($primitive:ty => $scalar:ident),*) => {$(
        impl From<$primitive> for Value {
            fn from(value: $primitive) -> Value {
                Value::from_bits(Scalar::$scalar, value as u64)
            }
        }
    )*};
}

from_primitive!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, bool => Bool);
from_primitive!(u8 => U8, u16 => U16, u32 => U32, u64 => U64);

impl From<f32> for Value {
    fn from(value: f32) -> Value {
        Value { ty: Scalar::F32, bits: value.to_bits().into() }
    }
}

impl From<f64> for Value {
    fn from(value: f64) -> Value {
        Value { ty: Scalar::F64, bits: value.to_bits() }
    }
}

/// As a literal without a suffix, in the fewest digits that read back as the same number.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ty {
            _ if self.is_nan() => f.write_str("nan"),
            Scalar::F32 => write!(f, "{:?}", self.as_f32()),
            Scalar::F64 => write!(f, "{:?}", self.as_f64()),
            Scalar::Bool => write!(f, "{}", self.is_true()),
            _ => write!(f, "{}", self.as_i128()),
        }
    }
}
