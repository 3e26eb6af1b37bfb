//! Prints records, constant arrays and the signatures of kernels.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::exprs::{Context, literal};
use super::names::{Names, Namespace, identifier};
use super::{LINE_WIDTH, Printer};
use crate::loops::{Access, Array, ArrayId, Expr, ExprKind, Kernel, Param, Storage, walk_exprs};
use crate::{Element, Record, Scalar, Value};

/// What the kernels of a file share.
#[derive(Default)]
pub struct Items<'k> {
    records: Vec<String>,
    record_names: FxHashSet<&'k str>,
    /// Each different constant array, with its name in the text.
    constants: Vec<(&'k Array, String)>,
}

impl<'k> Items<'k> {
    pub fn add_record(&mut self, record: &'k Arc<Record>) {
        if !self.record_names.insert(&record.name) {
            return;
        }
        let mut fields = Vec::new();
        for field in &record.fields {
            if let Element::Record(inner) = &field.element {
                self.add_record(inner);
            }
            let shape: Vec<_> = field.shape.iter().map(u64::to_string).collect();
            fields.push(format!("{}: {}", identifier(&field.name), ty(&field.element, &shape)));
        }
        let keyword = if record.packed { "packed record" } else { "record" };
        let name = identifier(&record.name);
        let mut text = format!("{keyword} {name} {{ {} }}\n", fields.join(", "));
        if text.len() > LINE_WIDTH && !fields.is_empty() {
            text = format!("{keyword} {name} {{\n    {},\n}}\n", fields.join(",\n    "));
        }
        self.records.push(text);
    }

    pub fn print(mut self, kernels: &'k [Kernel]) -> String {
        // A constant must not take the name of a parameter or a size, which callers know.
        let mut values = Namespace::default();
        let inputs: FxHashSet<_> = kernels.iter().flat_map(input_names).collect();
        inputs.into_iter().for_each(|name| _ = values.claim(name));
        let constants: Vec<_> = kernels.iter().map(|k| self.add_arrays(k, &mut values)).collect();

        let mut values = Namespace::default();
        self.constants.iter().for_each(|(_, name)| _ = values.claim(name));
        let mut parts = self.records;
        parts.extend(self.constants.iter().map(|(array, name)| constant(array, name)));
        for (kernel, mut names) in kernels.iter().zip(constants) {
            let shared = values.mark();
            names.add_inputs(kernel, &mut values);
            names.add_locals(kernel, &mut values);
            names.add_labels(kernel, &kernel.body, None, &mut Namespace::default());
            values.rewind(shared);
            parts.push(Printer { siblings: kernels, ..Printer::new(kernel, names) }.kernel());
        }
        parts.join("\n")
    }

    /// Adds the records and constants that `kernel` uses, and returns the names of the constants.
    fn add_arrays(&mut self, kernel: &'k Kernel, values: &mut Namespace) -> Names {
        let mut used = kernel.arrays.side_table(false);
        let mut visit = |expr: &Expr| match &expr.kind {
            ExprKind::Load(place) => used[place.array] = true,
            ExprKind::Relation(_, places) => {
                places.iter().for_each(|place| used[place.array] = true)
            }
            _ => {}
        };
        walk_exprs(&kernel.body, &mut visit);
        kernel.arrays.values().flat_map(|array| &array.shape).for_each(|e| e.walk(&mut visit));

        let mut names = Names::default();
        for (id, array) in kernel.arrays.iter() {
            if let Element::Record(record) = &array.element {
                self.add_record(record);
            } else if used[id] && matches!(array.storage, Storage::Constant(_)) {
                names.arrays.insert(id, self.add_constant(array, values));
            }
        }
        names
    }

    fn add_constant(&mut self, array: &'k Array, values: &mut Namespace) -> String {
        let key = |array: &'k Array| (&array.name, &array.element, &array.shape, &array.storage);
        if let Some((_, name)) = self.constants.iter().find(|(known, _)| key(known) == key(array)) {
            return name.clone();
        }
        let name = values.claim(&array.name);
        self.constants.push((array, name.clone()));
        name
    }
}

fn input_names(kernel: &Kernel) -> impl Iterator<Item = &str> {
    let arrays = kernel.array_params().map(|array| &*kernel.arrays[array].name);
    kernel.scalar_inputs().map(|var| &*kernel.vars[var].name).chain(arrays)
}

fn ty(element: &Element, shape: &[String]) -> String {
    let element = match element {
        Element::Scalar(scalar) => scalar.to_string(),
        Element::Record(record) => identifier(&record.name),
    };
    if shape.is_empty() { element } else { format!("{element}[{}]", shape.join(", ")) }
}

fn constant(array: &Array, name: &str) -> String {
    let (Storage::Constant(bytes), Element::Scalar(scalar)) = (&array.storage, &array.element)
    else {
        unreachable!("only arrays of scalars are constants")
    };
    let shape: Vec<_> = array.shape.iter().filter_map(Expr::as_int).collect();
    let extents: Vec<_> = shape.iter().map(i64::to_string).collect();
    let header = format!("const {name}: {} = ", ty(&array.element, &extents));
    format!("{header}{};\n", elements(*scalar, &shape, bytes, header.len(), 0))
}

/// The value of a constant, which starts at `column` of a line that is indented `indent` times.
fn elements(ty: Scalar, shape: &[i64], bytes: &[u8], column: usize, indent: usize) -> String {
    let Some((&extent, inner)) = shape.split_first() else {
        return literal(Value::read(ty, bytes));
    };
    let is_text = bytes.len() > 3 && bytes.iter().all(|byte| (b' '..=b'~').contains(byte));
    if ty == Scalar::U8 && inner.is_empty() && is_text {
        return format!("b\"{}\"", bytes.escape_ascii());
    }
    let (margin, size) = ("    ".repeat(indent + 1), bytes.len() / extent.max(1) as usize);
    let items: Vec<_> = (0..extent as usize)
        .map(|item| elements(ty, inner, &bytes[item * size..][..size], margin.len(), indent + 1))
        .collect();
    let one_line = format!("[{}]", items.join(", "));
    if column + one_line.len() < LINE_WIDTH {
        return one_line;
    }
    let widest = items.iter().map(|item| item.len() + 2).max().unwrap_or(1);
    let per_line = if inner.is_empty() { ((LINE_WIDTH - margin.len()) / widest).max(1) } else { 1 };
    let lines = items.chunks(per_line).map(|line| format!("{margin}{},\n", line.join(", ")));
    format!("[\n{}{}]", lines.collect::<String>(), &margin[4..])
}

impl Printer<'_> {
    fn kernel(mut self) -> String {
        let kernel = self.kernel;
        for input in kernel.scalar_inputs() {
            if let Some(value) = kernel.vars[input].fixed {
                self.put("@fixed(");
                self.var(input);
                self.put(format_args!(", {})\n", literal(value)));
            }
        }
        let fast = super::stmts::all_fast(&kernel.body);
        self.put(if fast { "@fast\nkernel " } else { "kernel " });
        self.put(identifier(&kernel.name));
        self.signature();
        self.fast = Some(fast);
        self.block(&kernel.body);
        self.text + "\n"
    }

    fn signature(&mut self) {
        let kernel = self.kernel;
        let params = kernel.params.iter().map(|&param| self.aside(|this| this.param(param)));
        let params: Vec<_> = params.collect();
        let results: Vec<_> = kernel.results.iter().map(|ty| ty.name()).collect();
        let results = match results[..] {
            [] => String::new(),
            [only] => format!(" -> {only}"),
            _ => format!(" -> ({})", results.join(", ")),
        };
        let one_line = format!("({}){results}", params.join(", "));
        if params.is_empty() || "kernel  {".len() + kernel.name.len() + one_line.len() <= LINE_WIDTH
        {
            self.put(one_line);
        } else {
            self.put(format_args!("(\n    {},\n){results}", params.join(",\n    ")));
        }
    }

    /// The text that `print` adds, instead of adding it.
    pub(super) fn aside(&mut self, print: impl FnOnce(&mut Self)) -> String {
        let start = self.text.len();
        print(self);
        self.text.split_off(start)
    }

    fn param(&mut self, param: Param) {
        match param {
            Param::Scalar(var) => {
                self.var(var);
                self.put(format_args!(": {}", self.kernel.vars[var].ty));
            }
            Param::Array(array) => self.array_declaration(array),
        }
    }

    pub(super) fn array_declaration(&mut self, id: ArrayId) {
        let array = &self.kernel.arrays[id];
        self.array(id);
        self.put(match array.storage {
            Storage::Param { access: Access::Mut, .. } => ": mut ",
            Storage::Param { access: Access::Out, .. } => ": out ",
            _ => ": ",
        });
        self.put(if array.is_restrict() { "restrict " } else { "" });
        let shape =
            array.shape.iter().map(|extent| self.aside(|this| this.expr(extent, Context::Index)));
        let shape: Vec<_> = shape.collect();
        self.put(ty(&array.element, &shape));
        if let Some(strides) = &array.strides {
            self.listed(" strides", strides);
        }
        if let Storage::View { address } = array.storage {
            self.listed(" at", &[self.kernel.read(address)]);
        }
    }

    /// `word(a, b, …)`, of `i64`s.
    pub(super) fn listed(&mut self, word: &str, exprs: &[Expr]) {
        let texts = exprs.iter().map(|expr| self.aside(|this| this.expr(expr, Context::Index)));
        let texts: Vec<_> = texts.collect();
        self.put(format_args!("{word}({})", texts.join(", ")));
    }
}
