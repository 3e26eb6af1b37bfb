//! Response files: `@FILE` stands for the words in that file.

use std::ffi::OsString;
use std::fs;

/// More than this are taken to include each other.
const MOST_FILES: usize = 64;

/// The arguments with the files written out, unless something is not UTF-8 or cannot be read.
pub fn expanded(arguments: &[OsString]) -> Option<Vec<String>> {
    let mut pending: Vec<String> = arguments
        .iter()
        .rev()
        .map(|word| word.to_str().map(str::to_owned))
        .collect::<Option<_>>()?;
    let (mut words, mut files) = (Vec::new(), 0..MOST_FILES);
    while let Some(word) = pending.pop() {
        match word.strip_prefix('@') {
            Some(path) => {
                files.next()?;
                pending.extend(split(&fs::read_to_string(path).ok()?).into_iter().rev());
            }
            None => words.push(word),
        }
    }
    Some(words)
}

/// Quotes of either kind keep blanks in a word, and a backslash takes the next character as it is.
fn split(text: &str) -> Vec<String> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.get_or_insert_default().extend(characters.next()),
            _ if quote == Some(character) => quote = None,
            '"' | '\'' if quote.is_none() => {
                word.get_or_insert_default();
                quote = Some(character);
            }
            _ if quote.is_none() && character.is_ascii_whitespace() => words.extend(word.take()),
            _ => word.get_or_insert_default().push(character),
        }
    }
    words.extend(word);
    words
}

/// The text of a file that stands for `arguments`.
pub fn quoted(arguments: &[OsString]) -> String {
    let escaped =
        |word: &OsString| word.to_string_lossy().replace('\\', r"\\").replace('"', "\\\"");
    arguments.iter().map(|word| format!("\"{}\"\n", escaped(word))).collect()
}
