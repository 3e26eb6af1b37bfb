//! `docs/passes.md` shows each example as it is and as its passes leave it.

use std::fs;
use std::path::Path;

use stripmine_ir::loops::print;
use stripmine_passes::{Context, pipeline};

use crate::{only, parse};

#[test]
fn every_before_and_after_is_true() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let page = root.join("docs/passes.md");
    let written = fs::read_to_string(&page).unwrap();
    let mut parts: Vec<String> = written.split("```").map(String::from).collect();
    for entry in fs::read_dir(root.join("examples/passes")).unwrap() {
        let path = entry.unwrap().path();
        let link = format!("(../examples/passes/{}):", path.file_name().unwrap().display());
        let at = parts.iter().position(|part| part.contains(&link));
        let at = at.unwrap_or_else(|| panic!("the page lacks {link}"));
        [parts[at + 1], parts[at + 3]] = before_and_after(&fs::read_to_string(path).unwrap());
    }
    let expected = parts.join("```");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        fs::write(page, expected).unwrap();
    } else {
        let difference = written.lines().zip(expected.lines()).find(|(old, new)| old != new);
        assert!(written == expected, "run again with UPDATE_DOCS=1: {difference:?}");
    }
}

fn before_and_after(example: &str) -> [String; 2] {
    let options = only(example.lines().find_map(|line| line.strip_prefix("// passes: ")).unwrap());
    let (mut kernel, mut context) = (parse(example), Context::new(&options));
    pipeline::run(&mut kernel, &mut context);
    let mut after = String::from("\n");
    for assumption in context.assumptions.iter() {
        after += &format!("// assumes {}\n", print::expr(&kernel, &assumption.condition(&kernel)));
    }
    after += &print::kernel(&kernel);
    let code = example.lines().filter(|line| !line.starts_with("//"));
    [code.fold(String::from("\n"), |text, line| text + line + "\n"), after]
}
