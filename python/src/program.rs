//! A source that is parsed and checked.

use pyo3::create_exception;
use pyo3::exceptions::{PyPermissionError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use stripmine::{ArgumentError, Error, Options, Simd};
use stripmine_ir::Source;
use stripmine_ir::loops::Kernel;

use crate::layout::{self, Layout, Spacing};
use crate::numpy::NumPy;

create_exception!(stripmine, CompileError, PyValueError, "The source cannot be compiled.");

#[pyclass(frozen, module = "stripmine._native")]
pub struct Program {
    program: stripmine::Program,
    options: Options,
}

#[pymethods]
impl Program {
    #[new]
    fn new(
        source: &str,
        path: &str,
        constants: Vec<(String, String)>,
        fastmath: bool,
        simd: &str,
        threads: usize,
    ) -> PyResult<Program> {
        let options = Options::new().fast_math(fastmath).simd(width(simd)?).threads(threads);
        let options =
            constants.into_iter().fold(options, |options, (name, to)| options.constant(name, to));
        let options = options.interruptible();
        let program = stripmine::Program::parse(Source::new(path, source), &options);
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
}

impl Program {
    pub fn compile(&self, name: &str) -> PyResult<stripmine::Kernel> {
        self.program.compile(name).map_err(compile_error)
    }

    /// Compiles a kernel of this source for arrays that have these `layouts`.
    pub fn compile_variant(
        &self,
        written: &Kernel,
        layouts: &[Layout],
    ) -> PyResult<stripmine::Kernel> {
        let (mut kernel, mut options) = (written.clone(), self.options.clone());
        layout::drop_restrict(&mut kernel);
        for (array, &layout) in written.array_params().zip(layouts) {
            layout::rewrite(&mut kernel, array, layout).map_err(PyValueError::new_err)?;
            if layout.spacing == Spacing::Overlapping && written.arrays[array].is_writable() {
                options = options.unoptimized();
            }
        }
        let source = Source::clone(self.program.source());
        let program = stripmine::Program::translate(source, &options, |_, _| {
            Ok(stripmine_ir::loops::Program { records: Vec::new(), kernels: vec![kernel] })
        });
        program.and_then(|program| program.compile(&written.name)).map_err(compile_error)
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

pub fn compile_error(error: Error) -> PyErr {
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
