//! The `// args:` comments above a kernel.

use std::path::{Path, PathBuf};

use stripmine_ir::Source;
use stripmine_ir::loops::{Kernel, PointerPart};

use super::{Misalign, assignment};
use crate::command::console;
use crate::command::failure::{Failure, Result};
use crate::command::import::pointers::input_names;

#[derive(Default)]
pub struct Defaults {
    pub(super) values: Vec<(String, String)>,
    pub(super) misalign: Option<Misalign>,
    /// Paths in the comment are relative to the source file.
    pub(super) folder: PathBuf,
    present: bool,
    /// The parameters of imported C that need not be given, each with the array whose being empty
    /// makes it true. The others are zero.
    pub(super) optional: Vec<(String, Option<String>)>,
}

impl Defaults {
    /// Reads them from the comments and directives that lead up to the kernel's name.
    pub fn of(kernel: &Kernel, source: &Source) -> Result<Defaults> {
        let folder = Path::new(source.name()).parent().unwrap_or(Path::new("")).to_owned();
        let optional = kernel.pointer_parts.iter().map(|&(var, part)| {
            let array = if let PointerPart::IsNull(array) = part { array } else { None };
            (kernel.vars[var].name.clone(), array.map(|array| kernel.arrays[array].name.clone()))
        });
        let mut defaults = Defaults { folder, optional: optional.collect(), ..Defaults::default() };
        for (number, text) in comments(kernel, source) {
            defaults.present = true;
            defaults.read(text, kernel).map_err(|problem| {
                Failure::new(format!("{}:{number}: in `// args:`, {problem}", source.name()))
            })?;
        }
        Ok(defaults)
    }

    /// The names that the comments give values to.
    pub fn names(kernel: &Kernel, source: &Source) -> Vec<String> {
        let words = comments(kernel, source).flat_map(|(_, text)| words(text));
        words.filter_map(|word| Some(assignment(&word).ok()?.0)).collect()
    }

    pub(super) fn are_present(&self) -> bool {
        self.present
    }

    fn read(&mut self, text: &str, kernel: &Kernel) -> Result<(), String> {
        let is_declared = |name: &str| input_names(kernel).any(|own| own == name);
        for word in words(text) {
            let (name, value) =
                assignment(&word).map_err(|problem| format!("{problem}, found `{word}`"))?;
            if is_declared(&name) {
                self.values.push((name, value));
            } else if name == "misalign" {
                self.misalign = Some(value.parse()?);
            } else {
                let kernel = &kernel.name;
                console::warning(format!(
                    "`// args:` names `{name}`, which is no parameter or size of `{kernel}`"
                ));
            }
        }
        Ok(())
    }
}

/// The text after each `// args:` above the kernel, with the number of its line.
fn comments<'a>(kernel: &Kernel, source: &'a Source) -> impl Iterator<Item = (usize, &'a str)> {
    let lines = (1..source.position(kernel.span).line).rev().map(|n| (n, source.line(n).trim()));
    let is_directive = |line: &str| line.starts_with('@') && !line.contains(['{', '}']);
    let above: Vec<_> =
        lines.take_while(|(_, line)| line.starts_with("//") || is_directive(line)).collect();
    above.into_iter().rev().filter_map(|(number, line)| {
        Some((number, line.trim_start_matches('/').trim_start().strip_prefix("args:")?))
    })
}

/// Splits at the spaces that are outside brackets and double quotes, and drops the quotes.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word, mut depth, mut quoted) = (Vec::new(), String::new(), 0, false);
    for character in text.chars() {
        match character {
            '"' | '“' | '”' => quoted = !quoted,
            _ if quoted => word.push(character),
            _ if character.is_whitespace() && depth <= 0 => words.push(std::mem::take(&mut word)),
            _ => {
                depth += i32::from("[(".contains(character)) - i32::from("])".contains(character));
                word.push(character);
            }
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
