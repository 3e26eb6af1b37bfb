//! Picks a specialization of a function by the types of the arguments.

use std::sync::OnceLock;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};

use crate::kernel::Kernel;
use crate::numpy::NumPy;

/// Calls with yet other types go through `_call`, which is slower.
const REMEMBERED: usize = 32;

#[pyclass(frozen, subclass, module = "stripmine._native")]
pub struct Dispatcher {
    /// Filled from the front and never changed, so that a call takes no lock.
    entries: [OnceLock<Entry>; REMEMBERED],
}

struct Entry {
    arguments: Vec<Key>,
    target: Py<PyAny>,
}

/// Types are compared by identity. An equal dtype at another address gets an entry of its own.
struct Key {
    class: Py<PyAny>,
    /// The dtype and the rank of an array.
    array: Option<(Py<PyAny>, usize)>,
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Dispatcher {
        Dispatcher { entries: std::array::from_fn(|_| OnceLock::new()) }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let py = this.py();
        if kwargs.is_none_or(|kwargs| kwargs.is_empty())
            && let Some(entry) = this.get().find(NumPy::get(py)?, args)
        {
            let target = entry.target.bind(py);
            return match target.cast::<Kernel>() {
                Ok(kernel) => Kernel::call(kernel, args, None),
                Err(_) => target.call1(args),
            };
        }
        this.call_method(intern!(py, "_call"), args, kwargs)
    }

    /// Sends later calls with the types of `args` straight to `target`.
    fn _remember(&self, args: &Bound<'_, PyTuple>, target: Py<PyAny>) -> PyResult<()> {
        let numpy = NumPy::get(args.py())?;
        let key = |arg: Bound<'_, PyAny>| Key {
            class: arg.get_type().into_any().unbind(),
            array: (numpy.header(&arg))
                .map(|array| (array.dtype(arg.py()).unbind(), array.shape().len())),
        };
        if self.find(numpy, args).is_none()
            && let Some(free) = self.entries.iter().find(|entry| entry.get().is_none())
        {
            free.get_or_init(|| Entry { arguments: args.iter().map(key).collect(), target });
        }
        Ok(())
    }
}

impl Dispatcher {
    #[inline]
    fn find(&self, numpy: &NumPy, args: &Bound<'_, PyTuple>) -> Option<&Entry> {
        let fits = |key: &Key, arg: &Bound<'_, PyAny>| {
            arg.get_type_ptr() == key.class.as_ptr().cast()
                && key.array.as_ref().is_none_or(|(dtype, rank)| {
                    (numpy.header(arg))
                        .is_some_and(|array| array.has_dtype(dtype) && array.shape().len() == *rank)
                })
        };
        self.entries.iter().map_while(OnceLock::get).find(|entry| {
            entry.arguments.len() == args.len()
                && entry
                    .arguments
                    .iter()
                    .zip(args.iter_borrowed())
                    .all(|(key, arg)| fits(key, &arg))
        })
    }
}
