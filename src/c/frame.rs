//! The C that `stripmine bench` gives to other compilers.

use stripmine_ir::loops::{Kernel, Param};

use super::declarations::scalar;
use super::{Pointers, names, renamed, translation};
use crate::Program;

/// The name of the function that [`with_frame_entry`] adds.
pub const FRAME_ENTRY: &str = "stripmine_entry";

/// One kernel, and a second file that calls it with a frame, as our own code is called.
pub fn with_frame_entry(
    program: &Program,
    kernel: &Kernel,
    pointers: Pointers,
) -> (String, String) {
    // Under its own name, it might lose to a function of any library when it is loaded.
    let kernel = renamed(kernel, "kernel_under_test".to_owned());
    let slot = |input| kernel.inputs().position(|own| own == input).expect("it is an input");
    let argument = |input| match input {
        Param::Scalar(var) => {
            let ty = scalar(kernel.vars[var].ty);
            (ty.clone(), format!("*({ty} *)&frame[{}]", slot(input)))
        }
        Param::Array(array) => {
            let flag = kernel.null_flags().find(|&(_, own)| own == array);
            let test = flag
                .map(|(flag, _)| format!("*(bool *)&frame[{}] ? 0 : ", slot(Param::Scalar(flag))));
            (
                "void *".to_owned(),
                format!("{}*(void **)&frame[{}]", test.unwrap_or_default(), slot(input)),
            )
        }
    };
    let (mut types, mut values): (Vec<_>, Vec<_>) = kernel.c_inputs().map(argument).unzip();
    for result in 0..kernel.results.len() {
        values.push(format!("&frame[{}]", kernel.inputs().count() + result));
        types.push("void *".to_owned());
    }
    let (name, types, values) = (&kernel.name, types.join(", "), values.join(", "));
    let label = names::asm_label(&kernel);
    let entry = format!(
        "#include <stdbool.h>\n#include <stdint.h>\n\n\
         __attribute__((visibility(\"hidden\"))) int32_t {name}({types}){label};\n\n\
         int32_t {FRAME_ENTRY}(uint64_t *frame) {{\n    return {name}({values});\n}}\n"
    );
    (translation(program, &[kernel], pointers), entry)
}
