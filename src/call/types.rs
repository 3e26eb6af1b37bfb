//! The Rust types that stand for the language's.

use stripmine_ir::{Scalar, Value};

mod sealed {
    /// A call trusts the types and shapes that these traits state, so only this crate states them.
    pub trait Sealed {}
}

use sealed::Sealed;

/// A Rust type that is also a scalar type of the language: an integer of 8 to 64 bits, `f32`, `f64`
/// or `bool`.
pub trait Primitive: Item + Into<Value> {
    #[doc(hidden)]
    fn from_value(value: Value) -> Self;
}

/// What a slice that is passed to a kernel may hold: a [`Primitive`], or arrays of them such as
/// `[f32; 3]`, which add a dimension.
pub trait Item: Sealed + Copy + 'static {
    #[doc(hidden)]
    const SCALAR: Scalar;

    #[doc(hidden)]
    fn for_each_extent(_visit: &mut impl FnMut(usize)) {}
}

/// What the results of a kernel can be read as: `()`, a [`Primitive`], a tuple of them, or a
/// `Vec<Value>` when their types are only known at run time.
pub trait Results: Sized {
    #[doc(hidden)]
    fn accepts(types: &[Scalar]) -> bool;

    #[doc(hidden)]
    fn read(values: impl Iterator<Item = Value>) -> Self;
}

macro_rules! primitives {
    ($($primitive:ty => $scalar:ident, $from_bits:expr;)*) => {$(
        impl Sealed for $primitive {}

        impl Item for $primitive {
            const SCALAR: Scalar = Scalar::$scalar;
        }

        impl Primitive for $primitive {
            #[inline]
            fn from_value(value: Value) -> $primitive {
                $from_bits(value.bits())
            }
        }
    )*};
}

primitives! {
    i8 => I8, |bits| bits as i8;
    i16 => I16, |bits| bits as i16;
    i32 => I32, |bits| bits as i32;
    i64 => I64, u64::cast_signed;
    u8 => U8, |bits| bits as u8;
    u16 => U16, |bits| bits as u16;
    u32 => U32, |bits| bits as u32;
    u64 => U64, u64::from;
    f32 => F32, |bits| f32::from_bits(bits as u32);
    f64 => F64, f64::from_bits;
    bool => Bool, |bits| bits != 0;
}

impl<T: Item, const N: usize> Sealed for [T; N] {}

impl<T: Item, const N: usize> Item for [T; N] {
    const SCALAR: Scalar = T::SCALAR;

    fn for_each_extent(visit: &mut impl FnMut(usize)) {
        visit(N);
        T::for_each_extent(visit);
    }
}

impl<T: Primitive> Results for T {
    fn accepts(types: &[Scalar]) -> bool {
        types == [T::SCALAR]
    }

    fn read(mut values: impl Iterator<Item = Value>) -> T {
        T::from_value(values.next().expect("the types were accepted"))
    }
}

impl Results for () {
    fn accepts(types: &[Scalar]) -> bool {
        types.is_empty()
    }

    fn read(_: impl Iterator<Item = Value>) {}
}

impl Results for Vec<Value> {
    fn accepts(_: &[Scalar]) -> bool {
        true
    }

    fn read(values: impl Iterator<Item = Value>) -> Vec<Value> {
        values.collect()
    }
}

macro_rules! result_tuples {
    ($last:ident) => {};
    ($first:ident $($rest:ident)+) => {
        impl<$first: Primitive, $($rest: Primitive),+> Results for ($first, $($rest),+) {
            fn accepts(types: &[Scalar]) -> bool {
                types == [$first::SCALAR, $($rest::SCALAR),+]
            }

            fn read(mut values: impl Iterator<Item = Value>) -> Self {
                ($first::read(&mut values), $($rest::read(&mut values)),+)
            }
        }

        result_tuples!($($rest)+);
    };
}

result_tuples!(A B C D E F G H);
