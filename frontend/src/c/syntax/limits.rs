//! Refuses the declarations on which the parser would run out of stack or of time.

use super::lexer::is_name;
use super::stream::Token;
use crate::c::{MAX_TREE_DEPTH, Refusal};
use crate::limits::MAX_NESTING;

/// The most constructs that the parser reads twice, one inside the other.
const MAX_RETRIES: usize = 10;

/// The parser and all that follows it recurse on the tree. No tree is deeper than the number of
/// tokens in the statements and list items that are open at once.
pub fn check_depth(tokens: &[Token]) -> Result<(), Refusal> {
    #[derive(Default)]
    struct Level {
        tokens: usize,
        /// The depth of the deepest brackets among those tokens.
        inner: usize,
        /// Whether a comma may be in the middle of a `?:`.
        conditional: bool,
        deepest: usize,
    }
    let (mut outer, mut level) = (Vec::new(), Level::default());
    let mut around = 0;
    for (index, token) in tokens.iter().enumerate() {
        level.tokens += 1;
        level.deepest = level.deepest.max(level.tokens + level.inner);
        let continues = tokens.get(index + 1).is_some_and(|next| next.text == "else");
        match token.text {
            "(" | "[" | "{" => {
                around += level.tokens;
                outer.push(std::mem::take(&mut level));
            }
            ")" | "]" | "}" if !outer.is_empty() => {
                let closed = std::mem::replace(&mut level, outer.pop().unwrap_or_default());
                around -= level.tokens;
                level.inner = level.inner.max(closed.deepest);
            }
            "?" => level.conditional = true,
            "," if level.conditional => {}
            ";" | "," if !continues => level = Level { deepest: level.deepest, ..Level::default() },
            _ => {}
        }
        if outer.len() > MAX_NESTING {
            let reason = format!("its brackets nest more than {MAX_NESTING} deep");
            return Err(Refusal::new(token.span, reason));
        }
        if around + level.tokens + level.inner > MAX_TREE_DEPTH {
            let reason = format!("it has a statement of more than {MAX_TREE_DEPTH} tokens");
            return Err(Refusal::new(token.span, reason));
        }
    }
    Ok(())
}

/// The parser backs up and reads again what follows a prefix `++` or `--`, the operand of `sizeof`
/// or `_Alignof`, and the fields of a struct. Each of them inside another doubles its time.
pub fn check_retries(tokens: &[Token]) -> Result<(), Refusal> {
    // For each open bracket, the count before it and the count at the start of each item in it.
    let (mut brackets, mut open) = (Vec::new(), 0);
    for (index, token) in tokens.iter().enumerate() {
        let before = |back| index.checked_sub(back).map_or("", |at: usize| tokens[at].text);
        let is_measure = |word: &str| word == "sizeof" || word.to_lowercase().contains("alignof");
        match token.text {
            "++" | "--" => open += usize::from(!is_name(before(1)) || is_measure(before(1))),
            bracket @ ("(" | "[" | "{") => {
                let is_read_twice = match bracket {
                    "{" => {
                        [1, 2].iter().any(|&it| matches!(before(it), "struct" | "union" | "enum"))
                    }
                    _ => is_measure(before(1)),
                };
                brackets.push((open, open + usize::from(is_read_twice)));
                open += usize::from(is_read_twice);
            }
            ")" | "]" | "}" => open = brackets.pop().map_or(0, |(outside, _)| outside),
            ";" | "," => open = brackets.last().map_or(0, |&(_, inside)| inside),
            _ => {}
        }
        if open > MAX_RETRIES {
            let reason =
                format!("it nests `++`, `--`, `sizeof` and `struct` more than {MAX_RETRIES} deep");
            return Err(Refusal::new(token.span, reason));
        }
    }
    Ok(())
}
