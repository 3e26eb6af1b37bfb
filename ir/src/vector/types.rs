//! The types of values.

use std::fmt;

use crate::Scalar;

/// A scalar if it has one lane. An address is an `i64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Type {
    pub scalar: Scalar,
    pub lanes: u32,
}

impl Type {
    pub const I64: Type = Type::new(Scalar::I64, 1);
    pub const BOOL: Type = Type::new(Scalar::Bool, 1);

    pub const fn new(scalar: Scalar, lanes: u32) -> Type {
        Type { scalar, lanes }
    }

    pub fn is_vector(self) -> bool {
        self.lanes > 1
    }

    pub fn bytes(self) -> u32 {
        self.scalar.bytes() * self.lanes
    }

    pub fn bits(self) -> u32 {
        self.bytes() * 8
    }

    pub fn with_scalar(self, scalar: Scalar) -> Type {
        Type { scalar, ..self }
    }

    pub fn with_lanes(self, lanes: u32) -> Type {
        Type { lanes, ..self }
    }
}

impl From<Scalar> for Type {
    fn from(scalar: Scalar) -> Type {
        Type::new(scalar, 1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.scalar)?;
        if self.is_vector() { write!(f, "x{}", self.lanes) } else { Ok(()) }
    }
}
