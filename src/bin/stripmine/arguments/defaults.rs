//! The `// args:` comments above a kernel.

use std::path::{Path, PathBuf};

use stripmine_ir::Source;
use stripmine_ir::loops::Kernel;

use super::{Misalign, assignment};
use crate::console;
use crate::failure::{Failure, Result};

#[derive(Default)]
pub struct Defaults {
    pub(super) values: Vec<(String, String)>,
    pub(super) misalign: Option<Misalign>,
    /// Paths in the comment are relative to the source file.
    pub(super) folder: PathBuf,
    present: bool,
}

impl Defaults {
    /// Reads them from the comments and directives that lead up to the kernel's name.
    pub fn of(kernel: &Kernel, source: &Source) -> Result<Defaults> {
        let folder = Path::new(source.name()).parent().unwrap_or(Path::new("")).to_owned();
        let mut defaults = Defaults { folder, ..Defaults::default() };
        let lines =
            (1..source.position(kernel.span).line).rev().map(|n| (n, source.line(n).trim()));
        let is_directive = |line: &str| line.starts_with('@') && !line.contains(['{', '}']);
        let above: Vec<_> =
            lines.take_while(|(_, line)| line.starts_with("//") || is_directive(line)).collect();
        for (number, line) in above.into_iter().rev() {
            let comment = line.trim_start_matches('/').trim_start();
            let Some(text) = comment.strip_prefix("args:") else { continue };
            defaults.present = true;
            defaults.read(text, kernel).map_err(|problem| {
                Failure::new(format!("{}:{number}: in `// args:`, {problem}", source.name()))
            })?;
        }
        Ok(defaults)
    }

    pub(super) fn are_present(&self) -> bool {
        self.present
    }

    fn read(&mut self, text: &str, kernel: &Kernel) -> Result<(), String> {
        let is_declared = |name: &str| {
            kernel.scalar_inputs().any(|var| kernel.vars[var].name == name)
                || kernel.array_params().any(|array| kernel.arrays[array].name == name)
        };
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
