//! Any bytes, taken as preprocessed C, give valid kernels whose text is valid source.
//!
//! Start it with `fuzz/run c`.

#![no_main]

use stripmine_frontend::{Options, c, decode, parse, render};
use stripmine_ir::Source;
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Program, print};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let source = Source::new("fuzz.c", decode(bytes));
    let import = match c::import(&source, source.text(), &Options::default()) {
        Ok(import) => import,
        Err(errors) => return assert!(render(&source, &errors, false).starts_with("error")),
    };
    import.program.kernels.iter().for_each(|kernel| verify(kernel).unwrap());
    if import.program.kernels.is_empty() {
        return;
    }

    // Inlining may make the text deeper or longer than a source may be.
    let printable = Options { for_printing: true, ..Options::default() };
    let named = c::import(&source, source.text(), &printable).unwrap().program;
    let printed = Source::new("printed.loop", print::program(&Program { records: Vec::new(), ..named }));
    if let Err(errors) = parse(&printed, &Options::default()) {
        assert!(errors[0].message.contains("limit"), "{}", render(&printed, &errors, false));
    }
});
