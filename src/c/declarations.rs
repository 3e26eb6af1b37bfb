//! Types, records and prototypes, which a header and a source file have in common.

use std::collections::HashSet;
use std::fmt::Write;

use crate::{Element, Program, Record, Scalar};
use stripmine_ir::loops::{Array, Kernel, Param};

use super::names::{self, Names};

/// What a function's types promise about its array arguments.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Pointers {
    /// They do not overlap.
    pub restrict: bool,
    /// They are aligned as C requires. If not, they have the types of [`unaligned_typedef`].
    pub aligned: bool,
}

impl Pointers {
    pub const PLAIN: Pointers = Pointers { restrict: false, aligned: true };

    /// The type of an array's elements, `const` if it is read-only.
    pub fn element(self, array: &Array) -> String {
        let qualifier = if array.is_writable() { "" } else { "const " };
        match self.aligned || !array.is_param() {
            true => format!("{qualifier}{}", element(&array.element)),
            false => format!("{qualifier}stripmine_unaligned_{}", array.element.name()),
        }
    }
}

pub fn unaligned_typedef(of: &Element) -> String {
    let (ty, name) = (element(of), of.name());
    format!("typedef {ty} stripmine_unaligned_{name} __attribute__((aligned(1)));\n")
}

pub fn scalar(ty: Scalar) -> String {
    match ty {
        Scalar::F32 => "float".to_owned(),
        Scalar::F64 => "double".to_owned(),
        Scalar::Bool => "bool".to_owned(),
        _ => format!("{}int{}_t", if ty.is_signed() { "" } else { "u" }, ty.bits()),
    }
}

fn element(element: &Element) -> String {
    match element {
        Element::Scalar(ty) => scalar(*ty),
        Element::Record(record) => format!("struct {}", names::global(&record.name)),
    }
}

/// `int32_t dot(const float *x, const float *y, int64_t n, float *return0)`
pub fn prototype(kernel: &Kernel, names: &Names, pointers: Pointers) -> String {
    let restrict = if pointers.restrict { "restrict " } else { "" };
    let params = kernel.c_inputs().map(|param| match param {
        Param::Scalar(var) => format!("{} {}", scalar(kernel.vars[var].ty), names.vars[var]),
        Param::Array(id) => {
            format!("{} *{restrict}{}", pointers.element(&kernel.arrays[id]), names.arrays[id])
        }
    });
    let results = kernel.results.iter().zip(&names.results);
    let all: Vec<_> =
        params.chain(results.map(|(ty, name)| format!("{} *{name}", scalar(*ty)))).collect();
    let all = if all.is_empty() { "void".to_owned() } else { all.join(", ") };
    format!("int32_t {}({all})", names::global(&kernel.name))
}

/// Every record, after those that it holds, with assertions of its layout.
pub fn records(program: &Program) -> String {
    let (mut text, mut done) = (String::new(), HashSet::new());
    program.records().for_each(|record| define(record, &mut done, &mut text));
    if text.is_empty() {
        return text;
    }
    format!(
        "#ifndef STRIPMINE_ASSERT\n#ifdef __cplusplus\n\
         #define STRIPMINE_ASSERT(test) static_assert(test, #test)\n\
         #define STRIPMINE_ALIGNOF alignof\n#else\n\
         #define STRIPMINE_ASSERT(test) _Static_assert(test, #test)\n\
         #define STRIPMINE_ALIGNOF _Alignof\n#endif\n#endif\n\n{text}"
    )
}

/// Several headers may have one record. The first defines it, and the assertions of each check it.
fn define<'a>(record: &'a Record, done: &mut HashSet<&'a str>, text: &mut String) {
    if !done.insert(&record.name) {
        return;
    }
    let name = names::global(&record.name);
    let (mut members, mut offsets) = (String::new(), String::new());
    // Records of one name and layout but other types get other guards, so that C refuses the pair.
    let mut guard = format!("STRIPMINE_RECORD_{name}");
    for field in &record.fields {
        if let Element::Record(inner) = &field.element {
            define(inner, done, text);
        }
        let (member, offset) = (names::local(&field.name), field.offset);
        let extents: String = field.shape.iter().map(|extent| format!("[{extent}]")).collect();
        let _ = write!(
            guard,
            "_{}{}",
            field.element.name(),
            extents.replace('[', "x").replace(']', "")
        );
        let extension = if field.size == 0 { "__extension__ " } else { "" };
        let _ = writeln!(members, "    {extension}{} {member}{extents};", element(&field.element));
        let _ = writeln!(offsets, "STRIPMINE_ASSERT(offsetof({name}, {member}) == {offset});");
    }
    let (push, pop) = match record.packed {
        true => ("#pragma pack(push, 1)\n", "#pragma pack(pop)\n"),
        false => ("", ""),
    };
    let (size, align) = (record.size, record.align);
    let _ = writeln!(
        text,
        "#ifndef {guard}\n#define {guard}\n\
         {push}typedef struct {name} {{\n{members}}} {name};\n{pop}#endif\n\
         STRIPMINE_ASSERT(sizeof({name}) == {size});\n\
         STRIPMINE_ASSERT(STRIPMINE_ALIGNOF({name}) == {align});\n{offsets}"
    );
}
