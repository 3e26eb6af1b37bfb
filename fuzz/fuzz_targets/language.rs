//! Any bytes give either errors that can be shown, or valid kernels that print as valid source.
//!
//! Start it with `fuzz/run language`.

#![no_main]

use stripmine_frontend::{Options, decode, parse, render};
use stripmine_ir::Source;
use stripmine_ir::loops::{print, verify::verify};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source::new("fuzz.loop", decode(bytes));
    let program = match parse(&source, &Options::default()) {
        Ok(program) => program,
        Err(errors) => return assert!(render(&source, &errors, false).starts_with("error")),
    };
    program.kernels.iter().for_each(|kernel| verify(kernel).unwrap());

    // Inlining may make the text deeper or longer than a source may be.
    let printed = Source::new("printed.loop", print::program(&program));
    if let Err(errors) = parse(&printed, &Options::default()) {
        assert!(errors[0].message.contains("limit"), "{}", render(&printed, &errors, false));
    }
});
