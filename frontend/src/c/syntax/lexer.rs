//! Splits C text into tokens. It accepts anything, and leaves complaining to the parser.

const LONG_PUNCTUATORS: [&str; 22] = [
    "<<=", ">>=", "...", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "+=",
    "-=", "*=", "/=", "%=", "&=", "|=", "^=",
];

/// Each token of `text` with its offset.
pub fn tokens(text: &str) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0;
    std::iter::from_fn(move || {
        let rest = skip_blanks(&text[end..]);
        let start = text.len() - rest.len();
        end = start + token_length(rest)?;
        Some((start, &text[start..end]))
    })
}

pub fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_') && !token.ends_with(['"', '\''])
}

fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        text = match text.get(..2) {
            Some("//") => text.split_once('\n').map_or("", |(_, rest)| rest),
            Some("/*") => text[2..].split_once("*/").map_or("", |(_, rest)| rest),
            _ => return text,
        };
    }
}

fn token_length(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii();
    let run = |continues: &dyn Fn(usize) -> bool| {
        (1..bytes.len()).find(|&at| !continues(at)).unwrap_or(bytes.len())
    };
    Some(match *bytes {
        [] => return None,
        [b'"' | b'\'', ..] => quoted_length(bytes),
        [b'L' | b'u' | b'U', b'"' | b'\'', ..] => 1 + quoted_length(&bytes[1..]),
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => run(&|at| match bytes[at] {
            b'+' | b'-' => b"eEpP".contains(&bytes[at - 1]),
            byte => byte == b'.' || is_word(byte),
        }),
        [first, ..] if is_word(first) => run(&|at| is_word(bytes[at])),
        _ => LONG_PUNCTUATORS.iter().find(|long| text.starts_with(*long)).map_or(1, |l| l.len()),
    })
}

/// A literal that is not closed ends with its line.
fn quoted_length(bytes: &[u8]) -> usize {
    let mut at = 1;
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\n' => return at,
            b'\\' => at += 2,
            _ if byte == bytes[0] => return at + 1,
            _ => at += 1,
        }
    }
    bytes.len()
}
