//! The optional parameters that say more about a C pointer, and who asks for them.

use stripmine_frontend::c;
use stripmine_ir::loops::{Kernel, Param};
use stripmine_ir::{Diagnostic, Element, FaultKind, Source};

use crate::command::arguments::Defaults;

/// Imports a file. Each kernel gets the optional parameters that are among `names`, that its
/// `// args:` comment names, or that it plainly needs.
pub fn import_with_parameters(
    source: &Source,
    preprocessed: &str,
    options: &stripmine_frontend::Options,
    names: &[&str],
) -> c::Outcome {
    let import = c::import(source, preprocessed, options)?;
    let (mut parameters, mut notes) = (Vec::new(), Vec::new());
    for kernel in &import.program.kernels {
        let mut wanted = Defaults::names(kernel, source);
        wanted.extend(names.iter().map(|&name| name.to_owned()));
        for array in stripmine_passes::arrays_indexed_below_zero(kernel) {
            let array = &kernel.arrays[array];
            let position = free_name(kernel, &array.name, "at");
            if !wanted.contains(&position) {
                notes.push((kernel.name.clone(), position.clone(), array.span, array.name.clone()));
                wanted.push(position);
            }
        }
        wanted.retain(|name| !has_input(kernel, name));
        parameters.extend(wanted.into_iter().map(|name| (kernel.name.clone(), name)));
    }
    if parameters.is_empty() {
        return Ok(import);
    }
    let options = stripmine_frontend::Options { parameters, ..options.clone() };
    let mut import = c::import(source, preprocessed, &options)?;
    for (kernel, position, span, array) in notes {
        if import.program.kernels.iter().any(|it| it.name == kernel && has_input(it, &position)) {
            let message = format!(
                "`{kernel}` reaches the elements before `{array}`, so it takes `{position}`"
            );
            import
                .warnings
                .push(Diagnostic::warning(span, message).with_help(inside(&array, &position)));
        }
    }
    Ok(import)
}

/// The names of the parameters and the sizes.
pub fn input_names(kernel: &Kernel) -> impl Iterator<Item = &str> {
    kernel.inputs().map(|input| match input {
        Param::Scalar(var) => kernel.vars[var].name.as_str(),
        Param::Array(array) => kernel.arrays[array].name.as_str(),
    })
}

fn has_input(kernel: &Kernel, name: &str) -> bool {
    input_names(kernel).any(|own| own == name)
}

/// The names of the inputs that stand for no number of the C, and so may have been asked for.
pub fn optional_names(kernel: &Kernel) -> impl Iterator<Item = &str> {
    // To name an array of a constant length would make it longer.
    let arrays = kernel.array_params().map(|array| &kernel.arrays[array]);
    let arrays =
        arrays.filter(|it| it.shape.first().is_some_and(|length| length.as_int().is_none()));
    let arrays = arrays.map(|array| array.name.as_str());
    let scalars = kernel.pointer_parts.iter().map(|(var, _)| var).chain(&kernel.sizes);
    arrays.chain(scalars.map(|&var| kernel.vars[var].name.as_str()))
}

/// The name of the parameter `array_part`, which gives way to a variable of the C.
fn free_name(kernel: &Kernel, array: &str, part: &str) -> String {
    let name = format!("{array}_{part}");
    let is_taken = has_input(kernel, &name) && optional_names(kernel).all(|own| own != name);
    if is_taken { name + "_2" } else { name }
}

fn inside(array: &str, position: &str) -> String {
    format!(
        "pass the whole array as `{array}`, and the subscript that it points at as `{position}`"
    )
}

/// What to try after a subscript of a pointer was out of bounds, though C may allow it.
pub fn advice(kernel: &Kernel, error: &crate::RuntimeError) -> Option<String> {
    let mut arrays = kernel.array_params().map(|id| &kernel.arrays[id]);
    let array =
        arrays.find(|it| error.kind() == FaultKind::OutOfBounds && it.name == error.subject())?;
    let [index, extent] = error.values();
    let (name, length) = (&array.name, free_name(kernel, &array.name, "len"));
    let last_field =
        if let Element::Record(record) = &array.element { record.fields.last() } else { None };
    match last_field.filter(|field| index >= 0 && field.shape.first() == Some(&(extent as u64))) {
        Some(field) => Some(format!(
            "if `{0}` goes on past the end of the struct, pass it as `{name}_{0}`",
            field.name
        )),
        None if index < 0 => {
            let how = inside(name, &free_name(kernel, name, "at"));
            Some(format!("if `{name}` points into the middle of an array, {how}"))
        }
        None => (!has_input(kernel, &length)).then(|| {
            format!("if `{name}` is a pointer to more than is declared, add `{length}=LENGTH`")
        }),
    }
}
