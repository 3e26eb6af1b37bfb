//! The tokens of preprocessed text, with their origins, and with directives and attributes set
//! aside.

use stripmine_ir::{Source, Span};

use super::lexer;
use super::origins::Origins;
use super::pragmas::{self, Packing, Pragma};

const UNUSUAL_ATTRIBUTES: [&str; 9] = [
    "cleanup",
    "interrupt",
    "naked",
    "no_caller_saved_registers",
    "optimize",
    "optnone",
    "target",
    "target_clones",
    "weak",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Zone {
    /// The file that the user named.
    Own,
    Header,
    SystemHeader,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub text: &'a str,
    /// In the user's text. For a token of a header that is not at hand, that of the `#include`.
    pub span: Span,
    pub zone: Zone,
    /// The limit that `#pragma pack` sets here.
    pub packing: Option<u8>,
}

/// Something that stood before a token, and that the parser does not see.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Mark {
    Pragma(Pragma),
    Packed,
    Aligned,
    /// `vector_size` or `mode`, which make a type another one.
    Retyped,
    /// `scalar_storage_order`, which may swap the bytes of each member.
    Swapped,
    NoReturn,
    /// An attribute such as `weak` or `cleanup`, with which a function does more than its text says.
    Unusual,
}

#[derive(Default)]
pub struct Stream<'a> {
    pub tokens: Vec<Token<'a>>,
    /// Each with the index of the token that follows it, in order.
    marks: Vec<(usize, Mark)>,
}

/// The headers that are not the system's, as the line markers of `preprocessed` name them.
pub fn included_files(preprocessed: &str) -> Vec<String> {
    let mut files = Vec::new();
    for line in preprocessed.lines().filter(|line| line.starts_with("# ")) {
        let words: Vec<&str> = lexer::tokens(line).map(|(_, token)| token).collect();
        if let ["#", _, file, "1"] = words[..]
            && !files.contains(&file_name(file))
        {
            files.push(file_name(file));
        }
    }
    files
}

fn file_name(literal: &str) -> String {
    let name = literal.trim_matches('"').replace("\\\\", "\\");
    name.strip_prefix("./").unwrap_or(&name).to_owned()
}

impl<'a> Stream<'a> {
    /// Its spans point into `source`.
    pub fn new(source: &Source, preprocessed: &'a str, traces_macros: bool) -> Stream<'a> {
        Stream::read(preprocessed, Some(&Origins::new(source, traces_macros)), true)
    }

    /// Its spans point into the preprocessed text, and all but the system's headers are the user's own.
    pub fn in_place(preprocessed: &'a str, has_openmp: bool) -> Stream<'a> {
        Stream::read(preprocessed, None, has_openmp)
    }

    fn read(preprocessed: &'a str, origins: Option<&Origins>, has_openmp: bool) -> Stream<'a> {
        let mut stream = Stream::default();
        let (mut line, mut zone, mut depth) = (0, Zone::Own, 0usize);
        let mut packing = Packing::default();
        let mut include = Span::default();
        // A line marker may interrupt a line, so its tokens are collected before they are aligned.
        let mut known_lines: Vec<(usize, usize, Vec<usize>)> = Vec::new();
        let mut file = Some(0);
        let mut end = 0;
        for text in preprocessed.split_inclusive('\n') {
            let start = end;
            (line, end) = (line + 1, end + text.len());
            if text.starts_with("#define") {
                continue;
            }
            let words: Vec<&str> = lexer::tokens(text).map(|(_, token)| token).collect();
            match words[..] {
                ["#", "pragma", "pack", ..] => packing.update(&words),
                ["#", "pragma", "omp", ..] if !has_openmp => {}
                ["#", "pragma", ref rest @ ..] => {
                    let marks = pragmas::parse(rest).into_iter().map(Mark::Pragma);
                    stream.marks.extend(marks.map(|mark| (stream.tokens.len(), mark)));
                }
                ["#", number, name, ref flags @ ..] => {
                    let Ok(number) = number.parse::<u32>() else { continue };
                    if let Some(origins) = origins.filter(|_| depth == 0 && flags.contains(&"1")) {
                        include = origins.whole_line(line);
                    }
                    depth += usize::from(flags.contains(&"1"));
                    depth = depth.saturating_sub(usize::from(flags.contains(&"2")));
                    line = (number as usize).saturating_sub(1);
                    zone = match depth {
                        0 => Zone::Own,
                        _ if flags.contains(&"3") => Zone::SystemHeader,
                        _ if origins.is_none() => Zone::Own,
                        _ => Zone::Header,
                    };
                    file = match zone {
                        Zone::Own => Some(0),
                        _ => origins.and_then(|origins| origins.header(&file_name(name))),
                    };
                }
                ["#", ..] | [] => {}
                _ if origins.is_none() => {
                    stream.tokens.extend(lexer::tokens(text).map(|(at, text)| {
                        let span = Span::new(start + at, start + at + text.len());
                        Token { text, span, zone, packing: packing.limit }
                    }))
                }
                _ => {
                    let first = stream.tokens.len();
                    let token = |text| Token { text, span: include, zone, packing: packing.limit };
                    stream.tokens.extend(words.into_iter().map(token));
                    let (Some(file), new) = (file, first..stream.tokens.len()) else { continue };
                    match known_lines.last_mut() {
                        Some(last) if (last.0, last.1) == (file, line) => last.2.extend(new),
                        _ => known_lines.push((file, line, new.collect())),
                    }
                }
            }
        }
        for (file, line, indices) in known_lines {
            let Some(origins) = origins else { break };
            let texts: Vec<&str> = indices.iter().map(|&at| stream.tokens[at].text).collect();
            for (at, span) in indices.into_iter().zip(origins.of_line(file, line, &texts)) {
                stream.tokens[at].span = span;
            }
        }
        stream.without_attributes()
    }

    /// C of our own, which has no directives and stands for a header.
    pub fn built_in(text: &'a str) -> Stream<'a> {
        let token =
            |(_, text)| Token { text, span: Span::default(), zone: Zone::Header, packing: None };
        Stream { tokens: lexer::tokens(text).map(token).collect(), marks: Vec::new() }
    }

    /// The marks that stand before the tokens with these indices.
    pub fn marks(&self, tokens: std::ops::Range<usize>) -> impl Iterator<Item = &Mark> {
        let first = self.marks.partition_point(|&(at, _)| at < tokens.start);
        self.marks[first..].iter().take_while(move |(at, _)| *at < tokens.end).map(|(_, mark)| mark)
    }

    /// Compilers accept attributes in more places than the parser does.
    fn without_attributes(self) -> Stream<'a> {
        let mut result = Stream::default();
        let mut marks = self.marks.into_iter().peekable();
        let mut open_parentheses = None;
        for (index, token) in self.tokens.into_iter().enumerate() {
            let next = result.tokens.len();
            while let Some((_, mark)) = marks.next_if(|&(at, _)| at <= index) {
                result.marks.push((next, mark));
            }
            match (token.text, open_parentheses) {
                ("__extension__", None) => {}
                ("__attribute__" | "__attribute", None) => open_parentheses = Some(0),
                ("_Alignas", None) => {
                    result.marks.push((next, Mark::Aligned));
                    open_parentheses = Some(0);
                }
                ("_Noreturn", None) => result.marks.push((next, Mark::NoReturn)),
                (_, None) => result.tokens.push(token),
                ("(", Some(open)) => open_parentheses = Some(open + 1),
                (")", Some(open)) => open_parentheses = (open > 1).then(|| open - 1),
                (name, Some(_)) => result.marks.extend(match name.trim_matches('_') {
                    "packed" => Some((next, Mark::Packed)),
                    "aligned" => Some((next, Mark::Aligned)),
                    "vector_size" | "ext_vector_type" | "mode" => Some((next, Mark::Retyped)),
                    "scalar_storage_order" => Some((next, Mark::Swapped)),
                    "noreturn" => Some((next, Mark::NoReturn)),
                    name if UNUSUAL_ATTRIBUTES.contains(&name) => Some((next, Mark::Unusual)),
                    _ => None,
                }),
            }
        }
        result
    }
}
