//! Nested lists of words: inline arrays such as `[[1, 2], [3, 4]]`, and the Python literal that is
//! the header of a NumPy file.

/// Records nest up to 256 deep, and a header has two brackets for each. This is enough for those, and
/// little enough to recurse over.
const MAX_DEPTH: usize = 520;

#[derive(Debug, PartialEq)]
pub enum Literal<'a> {
    /// A number, a name, or the inside of a quoted string, with its backslashes.
    Word(&'a str),
    /// Whatever the brackets. A dictionary is a list of its keys and values in turn.
    List(Vec<Literal<'a>>),
}

impl<'a> Literal<'a> {
    /// The comma-separated items of `text`.
    pub fn parse_items(text: &'a str) -> Result<Vec<Literal<'a>>, String> {
        items(&mut { text }, None, 0)
    }

    pub fn as_word(&self) -> Option<&'a str> {
        if let Literal::Word(word) = self { Some(word) } else { None }
    }

    pub fn as_list(&self) -> Option<&[Literal<'a>]> {
        if let Literal::List(items) = self { Some(items) } else { None }
    }
}

fn items<'a>(
    rest: &mut &'a str,
    closing: Option<char>,
    depth: usize,
) -> Result<Vec<Literal<'a>>, String> {
    if depth > MAX_DEPTH {
        return Err(format!("brackets nest more than {MAX_DEPTH} deep"));
    }
    let (mut items, mut separated) = (Vec::new(), true);
    loop {
        *rest = rest.trim_start();
        match (rest.chars().next(), closing) {
            (None, None) => return Ok(items),
            (None, Some(closing)) => return Err(format!("a `{closing}` is missing")),
            (next, _) if next == closing => {
                *rest = &rest[1..];
                return Ok(items);
            }
            (Some(next), _) if !separated => {
                if next != ',' && (next, closing) != (':', Some('}')) {
                    return Err(format!("expected `,`, found `{next}`"));
                }
                (*rest, separated) = (&rest[1..], true);
            }
            (Some(next), _) => {
                items.push(item(rest, next, depth)?);
                separated = false;
            }
        }
    }
}

fn item<'a>(rest: &mut &'a str, first: char, depth: usize) -> Result<Literal<'a>, String> {
    let inside = &rest[first.len_utf8()..];
    if let Some(kind) = "[({".find(first) {
        *rest = inside;
        return items(rest, "])}".chars().nth(kind), depth + 1).map(Literal::List);
    }
    let (word, after) = match first {
        '\'' | '"' => {
            let mut is_escaped = false;
            let is_end = |c: char| {
                let is_end = c == first && !is_escaped;
                is_escaped = c == '\\' && !is_escaped;
                is_end
            };
            inside.split_once(is_end).ok_or("a quotation does not end")?
        }
        _ => {
            let ends = |c: char| c.is_whitespace() || ",:[](){}".contains(c);
            let end = rest.find(ends).unwrap_or(rest.len());
            if end == 0 {
                return Err(format!("expected a value, found `{first}`"));
            }
            rest.split_at(end)
        }
    };
    *rest = after;
    Ok(Literal::Word(word))
}
