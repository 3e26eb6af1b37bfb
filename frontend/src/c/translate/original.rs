//! C that calls the user's own function with the arguments of its kernel, so that the two can be compared.
//!
//! It follows the user's file, and defines two functions of a frame, which has eight bytes for each input
//! of the kernel and then for each result. `stripmine_entry` makes the call. `stripmine_copy` fills the
//! global arrays beforehand, or with a second argument of 1 reads them back.

use std::fmt::Write;

use stripmine_ir::loops::{ArrayId, Kernel, Param, VarId};

use super::Translator;
use super::inputs::Outsider;
use super::outer_pointers::OuterPointer;
use super::pointers::Pointer;
use crate::c::nests::scalar_name;
use crate::c::types::Type;

const FRAME: &str = "stripmine_frame";

/// A call of the user's function.
#[derive(Clone, Debug)]
pub struct Original {
    pub text: String,
    /// Whether the kernel has math functions of its own, whose last bits may differ.
    pub is_approximate: bool,
}

struct Writer<'t, 'a> {
    translator: &'t Translator<'a>,
    kernel: &'t Kernel,
}

impl Translator<'_> {
    /// For the finished `kernel` of a whole function, with these `results` after the function's own.
    /// Gives `None` if the function may not return, or if something of it is out of reach from outside.
    pub(super) fn original(&self, kernel: &Kernel, results: &[VarId]) -> Option<Original> {
        let has_tail = self.outer_pointers.iter().any(|outer| outer.trailing_array.is_some());
        (self.rows.is_empty() && self.exits.number.is_none() && !has_tail).then_some(())?;
        let writer = Writer { translator: self, kernel };
        let (setup, call) = (writer.setup()?, writer.call(results)?);
        let [copies, shared_copies] = [writer.array_copies(false)?, writer.array_copies(true)?];
        let (visible, objects) =
            ("__attribute__((visibility(\"default\")))", self.outer_pointers.len() + 1);
        let text = format!(
            "\nstatic void *stripmine_objects[{objects}];\n\
             {visible} int stripmine_entry(unsigned long long *{FRAME}) {{\n\
             enum {{ stripmine_is_back, stripmine_allocates = 0 }};\n{setup}{copies}{call}return 0;\n}}\n\
             {visible} void stripmine_copy(unsigned long long *{FRAME}, int stripmine_is_back) {{\n\
             int stripmine_allocates = !stripmine_is_back;\n{setup}{shared_copies}}}\n"
        );
        Some(Original { text, is_approximate: self.is_approximate })
    }
}

fn assign(target: &str, value: &str) -> String {
    format!(
        "{{ void *stripmine_value = {value}; __builtin_memcpy((void *)&{target}, &stripmine_value, 8); }}\n"
    )
}

impl Writer<'_, '_> {
    fn slot(&self, input: Param) -> Option<String> {
        self.kernel.inputs().position(|own| own == input).map(|at| format!("{FRAME}[{at}]"))
    }

    fn text<'o>(&self, outsider: &'o Outsider) -> Option<&'o str> {
        let variable = &self.translator.unit.variables[outsider.variable];
        let is_reachable = !variable.is_static || (variable.has_file_scope && !variable.is_const);
        outsider.path.text.as_deref().filter(|_| is_reachable)
    }

    fn type_name(&self, ty: &Type) -> Option<String> {
        match ty {
            Type::Scalar(scalar) => Some(scalar_name(*scalar).to_owned()),
            Type::Struct(id) => self.translator.unit.structs[*id].spelling.clone(),
            Type::Pointer(pointee) => {
                Some(self.type_name(pointee).unwrap_or("void".to_owned()) + " *")
            }
            _ => None,
        }
    }

    /// Declares the parameters, and gives them and the globals their numbers and pointers.
    fn setup(&self) -> Option<String> {
        let Translator { unit, host, inputs, outer_pointers, .. } = self.translator;
        let mut text = String::new();
        for param in unit.functions[*host].params.iter().map(|&id| &unit.variables[id]) {
            let is_array = outer_pointers
                .iter()
                .any(|it| it.array().is_some() && self.text(&it.outsider) == Some(&param.name));
            let ty = if is_array { "void *".to_owned() } else { self.type_name(&param.ty)? };
            let _ = writeln!(text, "{ty} {} = {{0}};", param.name);
        }
        // Any struct may end in an array that is longer than declared.
        let lengths = self.kernel.array_params().filter_map(|array| self.open_length(array));
        let room: String = lengths.map(|bytes| format!(" + {bytes}")).collect();
        for (at, outer) in outer_pointers.iter().enumerate() {
            let pointer = self.text(&outer.outsider)?;
            let value = match outer.array() {
                Some(array) if self.slot(Param::Array(array)).is_none() => continue,
                Some(array) => self.pointer(outer, array)?,
                None => {
                    let object = format!("stripmine_objects[{at}]");
                    let _ = writeln!(
                        text,
                        "if (stripmine_allocates) __builtin_free({object}), \
                         {object} = __builtin_calloc(1, sizeof *{pointer}{room});"
                    );
                    object
                }
            };
            text += &assign(pointer, &value);
        }
        for input in inputs.iter().filter(|input| input.copy.is_some()) {
            if let Some(slot) = self.slot(input.param) {
                let _ = writeln!(
                    text,
                    "__builtin_memcpy((void *)&{0}, &{slot}, sizeof {0});",
                    self.text(&input.outsider)?
                );
            }
        }
        Some(text)
    }

    fn pointer(&self, outer: &OuterPointer, array: ArrayId) -> Option<String> {
        let start = format!("(char *){}", self.slot(Param::Array(array))?);
        let Pointer::Element(cursor) = &outer.target else { return None };
        match cursor.index.as_ref()?.as_var().and_then(|var| self.slot(Param::Scalar(var))) {
            Some(position) => {
                Some(format!("{start} + (long long){position} * {}", self.row_bytes(array)?))
            }
            None => Some(start),
        }
    }

    fn row_bytes(&self, array: ArrayId) -> Option<i64> {
        self.kernel.strides(array).first()?.as_int()
    }

    /// The bytes of an array that ends a struct which is passed member by member.
    fn open_length(&self, array: ArrayId) -> Option<String> {
        let inputs = &self.translator.inputs;
        let input = inputs.iter().find(|input| input.param == Param::Array(array))?;
        let is_member =
            !input.outsider.path.behind.is_empty() && !self.translator.is_pointer(array);
        let length = self.kernel.arrays[array].shape.first()?.as_var().filter(|_| is_member)?;
        Some(format!("{} * {}", self.slot(Param::Scalar(length))?, self.row_bytes(array)?))
    }

    /// For the arrays that are no pointers: those that outlive a call, or else those passed by value.
    fn array_copies(&self, is_shared: bool) -> Option<String> {
        let inputs = &self.translator.inputs;
        let mut text = String::new();
        for input in inputs.iter().filter(|input| input.outsider.is_shared == is_shared) {
            let (Param::Array(array), Some(slot)) = (input.param, self.slot(input.param)) else {
                continue;
            };
            if !self.translator.is_pointer(array) {
                let object = self.text(&input.outsider)?;
                let bytes =
                    match self.kernel.arrays[array].shape.iter().all(|it| it.as_int().is_some()) {
                        true => format!("sizeof {object}"),
                        false => self.open_length(array)?,
                    };
                let (own, given) = (format!("(void *)&{object}"), format!("(void *){slot}"));
                let copy = |to, from| format!("__builtin_memcpy({to}, {from}, {bytes});");
                let back = if self.kernel.arrays[array].is_writable() {
                    copy(&given, &own)
                } else {
                    ";".to_owned()
                };
                let _ =
                    writeln!(text, "if (!stripmine_is_back) {} else {back}", copy(&own, &given));
            }
        }
        Some(text)
    }

    fn call(&self, results: &[VarId]) -> Option<String> {
        let it = self.translator;
        let function = &it.unit.functions[it.host];
        let (mut nulls, mut restored) = (String::new(), String::new());
        for (at, outer) in it.outer_pointers.iter().enumerate() {
            let Some(flag) = outer.is_null.and_then(|flag| self.slot(Param::Scalar(flag))) else {
                continue;
            };
            let pointer = self.text(&outer.outsider)?;
            nulls.insert_str(0, &format!("if ({flag} & 1) {}", assign(pointer, "0")));
            if outer.array().is_none() {
                restored += &assign(pointer, &format!("stripmine_objects[{at}]"));
            }
        }
        let names: Vec<&str> =
            function.params.iter().map(|&id| it.unit.variables[id].name.as_str()).collect();
        let receiver =
            if function.result == Type::Void { "" } else { "__auto_type stripmine_result = " };
        let mut text =
            format!("{nulls}{receiver}{}({});\n{restored}", function.name, names.join(", "));

        let mut values = self.leaves("stripmine_result".to_owned(), &function.result);
        for &result in results {
            values.push(self.state(result)?);
        }
        for (at, (value, &ty)) in
            (self.kernel.inputs().count()..).zip(values.iter().zip(&self.kernel.results))
        {
            let _ = writeln!(
                text,
                "__builtin_memcpy(&{FRAME}[{at}], &({}){{{value}}}, {});",
                scalar_name(ty),
                ty.bytes()
            );
        }
        Some(text)
    }

    /// The numbers in `value`.
    fn leaves(&self, value: String, ty: &Type) -> Vec<String> {
        match ty {
            Type::Void => Vec::new(),
            Type::Struct(id) => {
                let members = self.translator.unit.structs[*id].members.iter();
                members.flat_map(|(name, ty)| self.leaves(format!("{value}.{name}"), ty)).collect()
            }
            _ => vec![value],
        }
    }

    /// The number or the position of a pointer that `var` stands for.
    fn state(&self, var: VarId) -> Option<String> {
        let it = self.translator;
        if let Some(input) = it.inputs.iter().find(|input| input.copy == Some(var)) {
            return self.text(&input.outsider).map(str::to_owned);
        }
        let has_it = |outer: &&OuterPointer| {
            outer.cell.is_some_and(|cell| it.cells[cell].position() == Some(var))
        };
        let outer = it.outer_pointers.iter().find(has_it)?;
        let (pointer, array) = (self.text(&outer.outsider)?, outer.array()?);
        Some(format!(
            "((char *){pointer} - (char *){}) / {}",
            self.slot(Param::Array(array))?,
            self.row_bytes(array)?
        ))
    }
}
