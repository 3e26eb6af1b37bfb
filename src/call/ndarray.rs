//! The arrays and views of `ndarray` as arguments.

use ndarray::{Array, ArrayView, ArrayViewMut, Dimension};

use super::arg::Memory;
use super::{Arg, Primitive};

fn memory<T: Primitive, D: Dimension>(view: &ArrayView<T, D>) -> Memory {
    Memory {
        address: view.as_ptr().cast_mut().cast(),
        scalar: T::SCALAR,
        length: view.is_standard_layout().then(|| view.len()),
        writable: false,
        shape: view.shape().into(),
        untyped: false,
    }
}

impl<'a, T: Primitive, D: Dimension> From<ArrayView<'a, T, D>> for Arg<'a> {
    fn from(view: ArrayView<'a, T, D>) -> Arg<'a> {
        Arg::array(memory(&view))
    }
}

impl<'a, T: Primitive, D: Dimension> From<ArrayViewMut<'a, T, D>> for Arg<'a> {
    fn from(mut view: ArrayViewMut<'a, T, D>) -> Arg<'a> {
        let readable = memory(&view.view());
        Arg::array(Memory { address: view.as_mut_ptr().cast(), writable: true, ..readable })
    }
}

impl<'a, T: Primitive, D: Dimension> From<&'a Array<T, D>> for Arg<'a> {
    fn from(array: &'a Array<T, D>) -> Arg<'a> {
        array.view().into()
    }
}

impl<'a, T: Primitive, D: Dimension> From<&'a mut Array<T, D>> for Arg<'a> {
    fn from(array: &'a mut Array<T, D>) -> Arg<'a> {
        array.view_mut().into()
    }
}
