//! Borrowed Rust values as arguments.

use std::cell::Cell;
use std::marker::PhantomData;

use smallvec::SmallVec;
use stripmine_ir::{Element, Scalar, Value};

use super::{Binding, Item, Primitive};
use crate::ArgumentError;

/// One argument of a call. It is made with `From`:
///
/// | Parameter | Rust value |
/// |---|---|
/// | `a: f32` | `f32`, or a [`Value`] |
/// | `x: f32[n]` | `&[f32]`, `&[f32; N]`, `&Vec<f32>` |
/// | `y: mut f32[n]` | the same with `&mut`, or `&[Cell<f32>]`, which may overlap other arguments |
/// | `p: f32[n, 3]` | `&[[f32; 3]]`, or a flat slice |
/// | `a: f32[m, n]` | a flat slice with [`Arg::shape`], or an `ndarray` array or view |
/// | `r: Record[n]` | bytes, with [`Arg::bytes`] |
///
/// ```
/// use stripmine::Arg;
///
/// let row_sums = stripmine::compile(
///     "kernel row_sums(a: i32[m, n], sums: out i32[m]) {
///          for i in 0..m { for j in 0..n { sums[i] += a[i, j]; } }
///      }",
/// )?;
/// let (a, mut sums) = (vec![1, 2, 3, 4, 5, 6], [0, 0]);
/// row_sums.run((Arg::from(&a).shape(&[2, 3]), &mut sums))?;
/// assert_eq!(sums, [6, 15]);
/// # Ok::<(), stripmine::Error>(())
/// ```
#[derive(Debug)]
pub struct Arg<'a> {
    kind: Kind,
    borrow: PhantomData<&'a ()>,
}

#[derive(Debug)]
enum Kind {
    Scalar(Value),
    Array(Memory),
}

/// Borrowed memory. All but `shape` is true of it, whatever the caller says.
#[derive(Debug)]
pub(super) struct Memory {
    pub(super) address: *mut u8,
    pub(super) scalar: Scalar,
    /// The number of scalars, if they lie side by side in row-major order.
    pub(super) length: Option<usize>,
    pub(super) writable: bool,
    /// Empty if it follows from the length and the other arguments.
    pub(super) shape: SmallVec<[usize; 4]>,
    /// Whether these are bytes that hold the parameter's own element type.
    pub(super) untyped: bool,
}

impl<'a> Arg<'a> {
    /// Gives the extents of a flat slice, whose length must be their product.
    pub fn shape(mut self, shape: &[usize]) -> Arg<'a> {
        if let Kind::Array(memory) = &mut self.kind {
            memory.shape = SmallVec::from_slice(shape);
        }
        self
    }

    /// Passes a slice of `u8` as an array of whatever the parameter holds. This is how records are
    /// passed: their layout is that of `#[repr(C)]`, and the bytes may start at any address.
    ///
    /// ```
    /// use stripmine::Arg;
    ///
    /// let total = stripmine::compile(
    ///     "packed record Entry { tag: u8, count: u16 }
    ///      kernel total(entries: Entry[n]) -> u16 {
    ///          let mut sum = 0;
    ///          for i in 0..n { sum += entries[i].count; }
    ///          return sum;
    ///      }",
    /// )?;
    /// let entries = [b'a', 1, 0, b'b', 0, 1];
    /// assert_eq!(total.call::<u16>([Arg::bytes(&entries)])?, 257);
    /// # Ok::<(), stripmine::Error>(())
    /// ```
    pub fn bytes(bytes: impl Into<Arg<'a>>) -> Arg<'a> {
        let mut arg = bytes.into();
        if let Kind::Array(memory) = &mut arg.kind {
            // Only `u8` stays valid whatever a kernel writes.
            memory.untyped = memory.scalar == Scalar::U8;
            memory.shape.clear();
        }
        arg
    }

    /// The caller keeps `memory` borrowed for `'a`.
    #[inline]
    pub(super) fn array(memory: Memory) -> Arg<'a> {
        Arg { kind: Kind::Array(memory), borrow: PhantomData }
    }

    #[inline]
    fn slice<T: Item>(address: *const T, items: usize, writable: bool) -> Arg<'a> {
        let mut shape = SmallVec::new();
        T::for_each_extent(&mut |extent| shape.push(extent));
        if !shape.is_empty() {
            shape.insert(0, items);
        }
        let length = Some(items * size_of::<T>() / T::SCALAR.bytes() as usize);
        let address = address.cast_mut().cast();
        Arg::array(Memory { address, scalar: T::SCALAR, length, writable, shape, untyped: false })
    }

    #[inline]
    fn bind(&self, binding: &mut Binding, index: usize) -> Result<(), ArgumentError> {
        let memory = match &self.kind {
            Kind::Scalar(value) => return binding.set_scalar(index, *value),
            Kind::Array(memory) => memory,
        };
        let parameter = &binding.signature().parameters()[index];
        let name = || parameter.name().to_owned();
        let mut length = memory.length.ok_or_else(|| ArgumentError::NotDense { name: name() })?;
        if memory.untyped {
            let element = parameter.element();
            binding.check_array(index, element, memory.writable)?;
            let size = element.size() as usize;
            if !length.is_multiple_of(size) {
                let expected = format!("a whole number of {} of {size} bytes", element.name());
                let found = format!("{length} bytes long");
                return Err(ArgumentError::Type { name: name(), expected, found });
            }
            // Any number of records without fields take no bytes.
            length = length.checked_div(size).unwrap_or_else(|| {
                memory.shape.iter().fold(1, |length, &extent| length.saturating_mul(extent))
            });
        } else {
            binding.check_array(index, &Element::Scalar(memory.scalar), memory.writable)?;
        }
        binding.set_address(index, memory.address);
        if !memory.shape.is_empty() {
            binding.set_shape(index, &memory.shape)?;
        }
        binding.set_length(index, length)
    }
}

impl From<Value> for Arg<'_> {
    #[inline]
    fn from(value: Value) -> Self {
        Arg { kind: Kind::Scalar(value), borrow: PhantomData }
    }
}

impl<T: Primitive> From<T> for Arg<'_> {
    fn from(value: T) -> Self {
        Arg::from(Into::<Value>::into(value))
    }
}

impl<'a, T: Item> From<&'a [T]> for Arg<'a> {
    fn from(slice: &'a [T]) -> Arg<'a> {
        Arg::slice(slice.as_ptr(), slice.len(), false)
    }
}

impl<'a, T: Item> From<&'a mut [T]> for Arg<'a> {
    fn from(slice: &'a mut [T]) -> Arg<'a> {
        Arg::slice(slice.as_mut_ptr(), slice.len(), true)
    }
}

impl<'a, T: Item> From<&'a [Cell<T>]> for Arg<'a> {
    fn from(cells: &'a [Cell<T>]) -> Arg<'a> {
        Arg::slice(cells.as_ptr().cast::<T>(), cells.len(), true)
    }
}

impl<'a, T: Item, const N: usize> From<&'a [T; N]> for Arg<'a> {
    fn from(array: &'a [T; N]) -> Arg<'a> {
        array.as_slice().into()
    }
}

impl<'a, T: Item, const N: usize> From<&'a mut [T; N]> for Arg<'a> {
    fn from(array: &'a mut [T; N]) -> Arg<'a> {
        array.as_mut_slice().into()
    }
}

impl<'a, T: Item> From<&'a Vec<T>> for Arg<'a> {
    fn from(vector: &'a Vec<T>) -> Arg<'a> {
        vector.as_slice().into()
    }
}

impl<'a, T: Item> From<&'a mut Vec<T>> for Arg<'a> {
    fn from(vector: &'a mut Vec<T>) -> Arg<'a> {
        vector.as_mut_slice().into()
    }
}

/// All the arguments of a call, in the order of the parameters: a tuple of anything that makes an
/// [`Arg`], or an array or a `Vec` of them.
pub trait Arguments<'a> {
    #[doc(hidden)]
    fn into_args(self) -> impl AsRef<[Arg<'a>]>;
}

/// Fills a binding with borrowed memory that is known to fit it.
#[inline]
pub(super) fn bind_all<'a>(
    binding: &mut Binding,
    arguments: impl Arguments<'a>,
) -> Result<(), ArgumentError> {
    let args = arguments.into_args();
    let (expected, found) = (binding.signature().parameters().len(), args.as_ref().len());
    if found != expected {
        return Err(ArgumentError::Count { expected, found });
    }
    for (index, arg) in args.as_ref().iter().enumerate() {
        arg.bind(binding, index)?;
    }
    binding.resolve()
}

impl<'a, T: Into<Arg<'a>>> Arguments<'a> for Vec<T> {
    fn into_args(self) -> impl AsRef<[Arg<'a>]> {
        self.into_iter().map(Into::into).collect::<Vec<_>>()
    }
}

impl<'a, T: Into<Arg<'a>>, const N: usize> Arguments<'a> for [T; N] {
    fn into_args(self) -> impl AsRef<[Arg<'a>]> {
        self.map(Into::into)
    }
}

impl<'a> Arguments<'a> for () {
    fn into_args(self) -> impl AsRef<[Arg<'a>]> {
        []
    }
}

macro_rules! argument_tuples {
    () => {};
    ($first:ident $value:ident $($rest:ident $values:ident)*) => {
        impl<'a, $first: Into<Arg<'a>>, $($rest: Into<Arg<'a>>),*> Arguments<'a>
            for ($first, $($rest),*)
        {
            fn into_args(self) -> impl AsRef<[Arg<'a>]> {
                let ($value, $($values),*) = self;
                [$value.into(), $($values.into()),*]
            }
        }

        argument_tuples!($($rest $values)*);
    };
}

argument_tuples!(A a B b C c D d E e F f G g H h I i J j K k L l);
