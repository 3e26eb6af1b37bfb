//! Binds the arguments of a function, and picks a specialization by their types.

use std::sync::OnceLock;

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyString, PyTuple};

use super::arguments::{Arguments, Arrays, Example};
use super::specialization::{Frame, Specialization};
use crate::build::misuse;
use crate::numpy::NumPy;
use crate::run::{Context, detached};

#[pyclass(frozen, subclass, module = "stripmine._native")]
pub struct Dispatcher {
    parameters: OnceLock<Parameters>,
    /// The objects that it has been compiled for, each under itself.
    constants: Py<PyDict>,
    specializations: Link,
}

/// A list that only grows, so that a call takes no lock.
type Link = OnceLock<Box<Node>>;

struct Node {
    specialization: Py<Specialization>,
    next: Link,
}

struct Parameters {
    /// Each name with any default. Those that may go by position come first.
    named: Vec<(Py<PyString>, Option<Py<PyAny>>)>,
    positional: usize,
    /// Whether further arguments by position go into a tuple, which comes last.
    takes_more: bool,
}

#[pymethods]
impl Dispatcher {
    #[new]
    #[pyo3(signature = (*args, **_kwargs))]
    fn new(args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Dispatcher {
        let constants = PyDict::new(args.py()).unbind();
        Dispatcher { parameters: OnceLock::new(), constants, specializations: Link::new() }
    }

    #[pyo3(signature = (*args, **kwargs))]
    fn __call__<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        // One by one, since these are large and a tuple of them would be copied.
        let py = this.py();
        let mut arguments = Arguments::new();
        let mut given = Arrays::new();
        Dispatcher::bind(this, args, kwargs, &mut arguments, &mut given)?;
        let attempt = |compiled: &Py<Specialization>| {
            let specialization = compiled.get();
            specialization.check_writable(&given)?;
            let mut context = Context::new(&specialization.code);
            let mut frame = Frame::new();
            // SAFETY: the types are the same, and `given` holds the arrays.
            #[expect(unsafe_code)]
            let run = || unsafe { specialization.run(&arguments, &mut context, &mut frame) };
            match detached(py, specialization.is_short(&arguments), run) {
                Ok(true) => specialization.result(py, &frame, &mut context, &given).map(Some),
                Ok(false) => Ok(None),
                Err(failure) => Err(failure.into_error(compiled.bind(py))),
            }
        };
        for compiled in this.get().fitting(&arguments) {
            if let Some(result) = attempt(compiled)? {
                return Ok(result);
            }
        }
        attempt(Dispatcher::compile(this, &arguments)?)?.ok_or_else(guards_failed)
    }

    /// The arguments of such a call, as `_compile` takes them.
    #[pyo3(signature = (*args, **kwargs))]
    fn _example<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Example> {
        let (mut arguments, mut given) = (Arguments::new(), Arrays::new());
        Dispatcher::bind(this, args, kwargs, &mut arguments, &mut given)?;
        Example::new(this.py(), &arguments)
    }
}

pub(super) fn guards_failed() -> PyErr {
    misuse("the guards fail for the call that they were made for")
}

impl Dispatcher {
    /// The specializations for these types. Their guards may still fail.
    #[inline]
    pub(super) fn fitting(
        &self,
        arguments: &Arguments,
    ) -> impl Iterator<Item = &Py<Specialization>> {
        let nodes = std::iter::successors(self.specializations.get(), |node| node.next.get());
        nodes
            .map(|node| &node.specialization)
            .filter(|it| it.get().types[..] == arguments.types[..])
    }

    /// Has the derived class compile the function for these arguments.
    #[cold]
    pub(super) fn compile<'a>(
        this: &'a Bound<'_, Self>,
        arguments: &Arguments,
    ) -> PyResult<&'a Py<Specialization>> {
        let example = Example::new(this.py(), arguments)?;
        let specialization =
            this.call_method1(intern!(this.py(), "_compile"), (example,))?.extract()?;
        let (mut node, mut link) = (
            Some(Box::new(Node { specialization, next: Link::new() })),
            &this.get().specializations,
        );
        loop {
            let known = link.get_or_init(|| node.take().expect("it is added once"));
            if node.is_none() {
                return Ok(&known.specialization);
            }
            link = &known.next;
        }
    }

    #[inline]
    fn bind<'py>(
        this: &Bound<'py, Self>,
        args: &Bound<'py, PyTuple>,
        kwargs: Option<&Bound<'py, PyDict>>,
        arguments: &mut Arguments,
        given: &mut Arrays<'py>,
    ) -> PyResult<()> {
        let (py, numpy) = (this.py(), NumPy::get(this.py())?);
        let Parameters { named, positional, takes_more } = Dispatcher::parameters(this)?;
        let intern = |value: &Bound<'py, PyAny>| Dispatcher::intern(this, value);
        let mut unused = kwargs.map_or(0, |kwargs| kwargs.len());
        let by_position = args.len().min(*positional);
        for value in args.iter_borrowed().take(by_position) {
            arguments.push(numpy, &value, given, &intern)?;
        }
        for (name, default) in &named[by_position..] {
            let by_name =
                kwargs.filter(|_| unused > 0).map(|it| it.get_item(name)).transpose()?.flatten();
            unused -= usize::from(by_name.is_some());
            let Some(value) = by_name.as_ref().or(default.as_ref().map(|it| it.bind(py))) else {
                return Err(Dispatcher::mismatch(this, args, kwargs));
            };
            arguments.push(numpy, value, given, &intern)?;
        }
        if unused > 0 || by_position < args.len() && !takes_more {
            return Err(Dispatcher::mismatch(this, args, kwargs));
        }
        if *takes_more {
            arguments.push_tuple(py, args.len() - by_position);
            for value in args.iter_borrowed().skip(by_position) {
                arguments.push(numpy, &value, given, &intern)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn parameters<'a>(this: &'a Bound<'_, Self>) -> PyResult<&'a Parameters> {
        if let Some(parameters) = this.get().parameters.get() {
            return Ok(parameters);
        }
        let (names, defaults, positional, takes_more): (Vec<Py<PyString>>, Bound<PyDict>, _, _) =
            this.call_method0("_parameters")?.extract()?;
        let with_default = |name: Py<PyString>| {
            Ok((name.clone_ref(this.py()), defaults.get_item(name)?.map(Bound::unbind)))
        };
        let named = names.into_iter().map(with_default).collect::<PyResult<_>>()?;
        Ok(this.get().parameters.get_or_init(|| Parameters { named, positional, takes_more }))
    }

    fn intern<'py>(
        this: &Bound<'py, Self>,
        value: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let constants = this.get().constants.bind(this.py());
        // Objects of different classes may be equal, as a dtype and its name are.
        if let Ok(Some(known)) = constants.get_item((value.get_type(), value)) {
            return Ok(known);
        }
        this.call_method1("_check_constant", (value,))?;
        constants.set_item((value.get_type(), value), value)?;
        Ok(value.clone())
    }

    /// The derived class says what is wrong with the arguments.
    #[cold]
    fn mismatch(
        this: &Bound<'_, Self>,
        args: &Bound<'_, PyTuple>,
        kwargs: Option<&Bound<'_, PyDict>>,
    ) -> PyErr {
        this.call_method("_check_arguments", args, kwargs)
            .err()
            .unwrap_or_else(|| misuse("the arguments do fit"))
    }
}
