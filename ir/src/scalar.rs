//! The scalar types.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Scalar {
    I8,
    I16,
    I32,
    I64,
    U8,
    U16,
    U32,
    U64,
    F32,
    F64,
    Bool,
}

use Scalar::*;

impl Scalar {
    pub const ALL: [Scalar; 11] = [I8, I16, I32, I64, U8, U16, U32, U64, F32, F64, Bool];

    pub fn from_name(name: &str) -> Option<Scalar> {
        Self::ALL.into_iter().find(|scalar| scalar.name() == name)
    }

    pub fn name(self) -> &'static str {
        ["i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "f32", "f64", "bool"][self as usize]
    }

    /// The integer type of `bits` bits: 8, 16, 32 or 64.
    pub fn integer(bits: u32, signed: bool) -> Scalar {
        let types = if signed { [I8, I16, I32, I64] } else { [U8, U16, U32, U64] };
        types[(bits / 8).ilog2() as usize]
    }

    /// The size in memory, which is also the alignment in a record.
    pub fn bytes(self) -> u32 {
        match self {
            I8 | U8 | Bool => 1,
            I16 | U16 => 2,
            I32 | U32 | F32 => 4,
            I64 | U64 | F64 => 8,
        }
    }

    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    pub fn is_float(self) -> bool {
        matches!(self, F32 | F64)
    }

    pub fn is_integer(self) -> bool {
        !self.is_float() && self != Bool
    }

    /// Whether this is a signed integer.
    pub fn is_signed(self) -> bool {
        matches!(self, I8 | I16 | I32 | I64)
    }

    /// The signed integer of the same size.
    pub fn signed(self) -> Scalar {
        Self::integer(self.bits(), true)
    }

    /// The unsigned integer of the same size.
    pub fn unsigned(self) -> Scalar {
        Self::integer(self.bits(), false)
    }

    /// The least and the greatest value of an integer type or `bool`.
    pub fn range(self) -> (i128, i128) {
        match self {
            Bool => (0, 1),
            _ if self.is_signed() => (-(1 << (self.bits() - 1)), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// Whether every value of `narrow` is one of this type too, and both are floats or neither is.
    pub fn holds_all(self, narrow: Scalar) -> bool {
        match (self.is_float(), narrow.is_float()) {
            (true, true) => self.bits() >= narrow.bits(),
            (false, false) => {
                self.range().0 <= narrow.range().0 && narrow.range().1 <= self.range().1
            }
            _ => false,
        }
    }

    /// The bits that a value of this type may have set.
    pub fn mask(self) -> u64 {
        if self == Bool { 1 } else { u64::MAX >> (64 - self.bits()) }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
