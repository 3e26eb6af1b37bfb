//! A source that is parsed and checked.

use pyo3::create_exception;
use pyo3::exceptions::{PyPermissionError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use stripmine::{ArgumentError, Error, Options, Simd};
use stripmine_ir::Source;

use crate::layout::{self, Layout};
use crate::numpy::NumPy;
use crate::origin::{self, Origins};

create_exception!(stripmine, CompileError, PyValueError, "The source cannot be compiled.");

#[pyclass(frozen, module = "stripmine._native")]
pub struct Program {
    program: stripmine::Program,
    options: Options,
}

#[pymethods]
impl Program {
    /// `original` is the text that `source` was generated from, and the map between the two.
    #[new]
    fn new(
        source: &str,
        path: &str,
        constants: Vec<(String, String)>,
        fastmath: bool,
        simd: &str,
        threads: usize,
        original: Option<(String, Origins)>,
    ) -> PyResult<Program> {
        let options = Options::new().fast_math(fastmath).simd(width(simd)?).threads(threads);
        let options =
            constants.into_iter().fold(options, |options, (name, to)| options.constant(name, to));
        let source = Source::new(path, source);
        let program = match original {
            None => stripmine::Program::parse(source, &options),
            Some((text, origins)) => {
                stripmine::Program::translate(Source::new(path, text), &options, |_, options| {
                    origin::parse(&source, options, origins)
                })
            }
        };
        Ok(Program { program: program.map_err(compile_error)?, options })
    }

    #[staticmethod]
    fn decode(data: &[u8]) -> String {
        stripmine_frontend::decode(data)
    }

    fn kernels(&self) -> Vec<&str> {
        self.program.kernel_names().collect()
    }

    fn records<'py>(&self, py: Python<'py>) -> PyResult<Vec<(&str, Bound<'py, PyAny>)>> {
        let numpy = NumPy::get(py)?;
        let records = self.program.declared_records().iter().map(|(record, _)| {
            Ok((&*record.name, numpy.dtype(py, &stripmine::Element::Record(record.clone()))?))
        });
        records.collect()
    }

    /// The one kernel `name`, rewritten for arguments that are laid out as `layouts` says.
    fn with_layouts(&self, name: &str, layouts: Vec<String>) -> PyResult<Program> {
        let kernels = self.program.kernels();
        let found = kernels.iter().find(|kernel| kernel.name == name);
        let mut kernel = (**found.ok_or_else(|| PyValueError::new_err("no such kernel"))?).clone();
        for (index, name) in layouts.iter().enumerate() {
            let layout = Layout::from_name(name).map_err(PyValueError::new_err)?;
            layout::rewrite(&mut kernel, index, layout).map_err(PyValueError::new_err)?;
        }
        let source = Source::clone(self.program.source());
        let program = stripmine::Program::translate(source, &self.options, |_, _| {
            Ok(stripmine_ir::loops::Program { records: Vec::new(), kernels: vec![kernel] })
        });
        Ok(Program { program: program.map_err(compile_error)?, options: self.options.clone() })
    }
}

impl Program {
    pub fn compile(&self, name: &str) -> PyResult<stripmine::Kernel> {
        self.program.compile(name).map_err(compile_error)
    }
}

fn width(simd: &str) -> PyResult<Simd> {
    Ok(match simd {
        "off" => Simd::Off,
        "128" => Simd::Bits128,
        "256" => Simd::Bits256,
        "512" => Simd::Bits512,
        "native" => Simd::Native,
        _ => {
            let choices = "'off', 128, 256, 512 or 'native'";
            return Err(PyValueError::new_err(format!("`simd` is {choices}, not {simd:?}")));
        }
    })
}

fn compile_error(error: Error) -> PyErr {
    match error {
        Error::NotExecutable(message) => PyPermissionError::new_err(message),
        _ => CompileError::new_err(error.to_string()),
    }
}

#[cold]
pub fn argument_error(error: ArgumentError) -> PyErr {
    use ArgumentError::{Extent, Fixed, Length, Rank, ReadOnly, Shape};
    match error {
        Extent { .. }
        | Fixed { .. }
        | Length { .. }
        | Rank { .. }
        | ReadOnly { .. }
        | Shape { .. } => PyValueError::new_err(error.to_string()),
        _ => PyTypeError::new_err(error.to_string()),
    }
}
