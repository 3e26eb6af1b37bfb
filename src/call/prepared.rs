//! A call whose arguments are checked, and can be made any number of times.

use std::marker::PhantomData;

use stripmine_ir::Value;

use super::{Arg, Arguments, Binding, Results, arg};
use crate::{ArgumentError, Error, Kernel};

/// A kernel with its arguments, checked once. Each call then adds a few nanoseconds to the kernel's
/// own time. Pass cells for the arrays that are read or changed between calls.
///
/// ```
/// use std::cell::Cell;
///
/// let gain = stripmine::compile("kernel gain(g: f32, x: mut f32[n]) { for i in 0..n { x[i] *= g; } }")?;
/// let mut block = [1.0f32; 64];
/// let cells = Cell::from_mut(&mut block[..]).as_slice_of_cells();
///
/// let mut call = gain.prepare((2.0f32, cells))?;
/// call.run()?;
/// assert_eq!(cells[63].get(), 2.0);
/// call.set("g", 5.0f32)?;
/// call.run()?;
/// assert_eq!(cells[63].get(), 10.0);
/// # Ok::<(), stripmine::Error>(())
/// ```
pub struct Prepared<'a> {
    kernel: &'a Kernel,
    /// Resolved, and with the address of borrowed memory of the right type for every array.
    binding: Binding<'a>,
    /// Like the cells that it may hold, it stays on its thread.
    borrows: PhantomData<Arg<'a>>,
}

impl<'a> Prepared<'a> {
    /// Checks the arguments, and lends the call to `then`. A call is large enough that moving it
    /// would cost more than the check.
    #[inline]
    pub(crate) fn with<T>(
        kernel: &'a Kernel,
        arguments: impl Arguments<'a>,
        then: impl FnOnce(&mut Prepared<'a>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let binding = Binding::new(kernel.signature());
        let mut call = Prepared { kernel, binding, borrows: PhantomData };
        arg::bind_all(&mut call.binding, arguments)?;
        then(&mut call)
    }

    pub(crate) fn new(
        kernel: &'a Kernel,
        arguments: impl Arguments<'a>,
    ) -> Result<Prepared<'a>, Error> {
        Prepared::with(kernel, arguments, |call| {
            Ok(Prepared { binding: call.binding.clone(), ..*call })
        })
    }

    /// Runs the kernel, and drops any results.
    #[inline]
    #[expect(unsafe_code)]
    pub fn run(&mut self) -> Result<(), Error> {
        // SAFETY: the binding was made for this kernel and resolved, so each array has as many
        // elements as its shape. Each stays borrowed for `'a`, mutably or as cells if it is written.
        Ok(unsafe { self.kernel.call_bound(&mut self.binding) }?)
    }

    /// Runs the kernel, and gives its results.
    #[inline]
    pub fn call<R: Results>(&mut self) -> Result<R, Error> {
        let returned = self.kernel.signature().results();
        if !R::accepts(returned) {
            let (returned, asked) = (returned.to_vec(), std::any::type_name::<R>());
            return Err(ArgumentError::Results { returned, asked }.into());
        }
        self.run()?;
        Ok(R::read(self.binding.results()))
    }

    /// Changes a scalar parameter. After an error it has its old value.
    pub fn set(&mut self, name: &str, value: impl Into<Value>) -> Result<(), Error> {
        let index = self.kernel.signature().position(name);
        let index = index.ok_or_else(|| ArgumentError::Unknown { name: name.to_owned() })?;
        // The parameter may be part of an extent.
        let mut changed = self.binding.clone();
        changed.set_scalar(index, value.into())?;
        changed.resolve()?;
        self.binding = changed;
        Ok(())
    }

    /// The checked arguments.
    #[doc(hidden)]
    pub fn binding(&self) -> &Binding<'a> {
        &self.binding
    }
}
