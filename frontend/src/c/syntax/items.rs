//! Cuts the tokens into top-level declarations, and parses them.

use std::ops::Range;

use lang_c::ast::ExternalDeclaration;
use lang_c::driver::{self, Config, Flavor};
use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::Span;

use super::lexer::is_name;
use super::limits::{check_depth, check_retries};
use super::stream::{Mark, Stream, Token, Zone};
use crate::c::Refusal;

/// The tokens at each end of a node that are searched for a macro which made them.
const NEAR_END: usize = 12;

const TYPE_WORDS: [&str; 8] =
    ["void", "char", "short", "int", "long", "unsigned", "float", "double"];

/// One top-level declaration or function, not yet parsed.
#[derive(Clone)]
pub struct Item<'a> {
    stream: &'a Stream<'a>,
    range: Range<usize>,
    pub is_function: bool,
}

/// Leads from the parser's offsets to the tokens of an item.
pub struct ItemText<'a> {
    item: Item<'a>,
    starts: Vec<usize>,
}

impl<'a> Item<'a> {
    pub fn split(stream: &'a Stream<'a>) -> Vec<Item<'a>> {
        let mut items = Vec::new();
        let mut start = 0;
        while start < stream.tokens.len() {
            let (length, is_function) = measure(&stream.tokens[start..]);
            items.push(Item { stream, range: start..start + length, is_function });
            start += length;
        }
        // Of the system's headers only the types and enumerations matter.
        items.retain(|item| match item.tokens()[0].text {
            ";" => false,
            "typedef" | "struct" | "union" | "enum" if !item.is_function => true,
            _ => item.zone() != Zone::SystemHeader,
        });
        items
    }

    /// Drops the `static` functions that nothing can call, as most of those in a header are.
    pub fn retain_reachable(items: &mut Vec<Item<'a>>) {
        let mut unreached: FxHashMap<&str, &Item> = FxHashMap::default();
        let mut reached = Vec::new();
        for item in items.iter() {
            let is_static = item.words().take_while(|&word| word != "(").any(|it| it == "static");
            match item.is_function {
                true if is_static => reached.extend(unreached.insert(item.name().0, item)),
                true => reached.push(item),
                false => reached.extend(item.words().any(|word| word == "=").then_some(item)),
            }
        }
        while let Some(item) = reached.pop() {
            reached.extend(item.words().filter_map(|word| unreached.remove(word)));
        }
        let unreached: FxHashSet<usize> = unreached.values().map(|it| it.range.start).collect();
        items.retain(|item| !unreached.contains(&item.range.start));
    }

    pub fn zone(&self) -> Zone {
        self.tokens()[0].zone
    }

    /// A guess at what an item that does not parse declares, to speak of it.
    pub fn name(&self) -> (&'a str, Span) {
        let tokens = self.tokens();
        let end = tokens.iter().position(|token| self.is_function && token.text == "(");
        let name = tokens[..end.unwrap_or(tokens.len())].iter().rfind(|token| is_name(token.text));
        let token = name.unwrap_or(&tokens[0]);
        (token.text, token.span)
    }

    pub fn words(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.tokens().iter().map(|token| token.text)
    }

    pub fn is_typedef(&self) -> bool {
        self.tokens()[0].text == "typedef"
    }

    /// The keywords that begin loops, for an item that does not parse.
    pub fn loop_keywords(&self) -> impl Iterator<Item = Span> {
        let mut open_dos = 0;
        let begins_loop = move |pair: &&[Token]| match (pair[0].text, pair[1].text) {
            ("}" | ";", "while") if open_dos > 0 => {
                open_dos -= 1;
                false
            }
            (_, keyword) => {
                open_dos += usize::from(keyword == "do");
                matches!(keyword, "for" | "while" | "do")
            }
        };
        self.tokens().windows(2).filter(begins_loop).map(|pair| pair[1].span)
    }

    pub fn parse(
        &self,
        is_type: impl Fn(&str) -> bool,
    ) -> Result<(ExternalDeclaration, ItemText<'a>), Refusal> {
        check_depth(self.tokens())?;
        check_retries(self.tokens())?;
        // The grammar of C depends on which names are types, so the text begins by saying that.
        let mut types: Vec<&str> = self.words().collect();
        types.retain(|&name| is_name(name) && is_type(name));
        types.sort_unstable();
        types.dedup();
        let mut text: String = types.iter().flat_map(|name| ["typedef int ", name, ";"]).collect();
        let mut starts = Vec::with_capacity(self.range.len());
        let tokens = self.tokens();
        let is_storage = |token: &Token| matches!(token.text, "static" | "extern");
        let first = tokens.iter().take_while(|token| is_storage(token)).count();
        for (index, token) in tokens.iter().enumerate() {
            starts.push(text.len());
            // A few things that compilers accept are put as the parser would have them.
            let next = tokens.get(index + 1).map_or("", |next| next.text);
            if self.is_function
                && index == first
                && next == "("
                && !is_type(token.text)
                && !TYPE_WORDS.contains(&token.text)
            {
                text.push_str("int ");
            }
            text.push_str(match (token.text, next) {
                // Any type that cannot be translated will do.
                ("__int128", _) => "_Complex",
                (":", "}") => ":;",
                (other, _) => other,
            });
            text.push(' ');
        }

        let places = ItemText { item: self.clone(), starts };
        let config = Config { flavor: Flavor::ClangC11, ..Config::default() };
        let unexpected = |offset: usize| {
            let token = self.stream.tokens[places.index(offset)];
            Refusal::new(token.span, format!("it cannot be parsed: `{}` is unexpected", token.text))
        };
        let mut parsed =
            driver::parse_preprocessed(&config, text).map_err(|error| unexpected(error.offset))?;
        match parsed.unit.0.pop() {
            Some(last) if parsed.unit.0.len() == types.len() => Ok((last.node, places)),
            _ => Err(unexpected(0)),
        }
    }

    fn tokens(&self) -> &'a [Token<'a>] {
        &self.stream.tokens[self.range.clone()]
    }
}

impl<'a> ItemText<'a> {
    pub fn zone(&self) -> Zone {
        self.item.zone()
    }

    /// The indices in the stream of the tokens of a node.
    pub fn range(&self, span: lang_c::span::Span) -> Range<usize> {
        let first = self.index(span.start);
        first..self.index(span.end.saturating_sub(1)).max(first) + 1
    }

    pub fn tokens(&self, span: lang_c::span::Span) -> &'a [Token<'a>] {
        &self.item.stream.tokens[self.range(span)]
    }

    pub fn span(&self, span: lang_c::span::Span) -> Span {
        let mut tokens = self.tokens(span);
        // The parentheses that a macro puts around its argument are no part of that.
        while let [open, inner @ .., close] = tokens
            && (open.text, close.text, open.span) == ("(", ")", close.span)
            && inner.iter().all(|token| token.span != open.span)
            && !inner.is_empty()
        {
            tokens = inner;
        }
        let whole = tokens[0].span.to(tokens[tokens.len() - 1].span);
        // A node that starts or ends in an argument of a macro covers the whole invocation.
        let near_ends = tokens.iter().take(NEAR_END).chain(tokens.iter().rev().take(NEAR_END));
        let overlaps = |span: &Span| span.start < whole.end && whole.start < span.end;
        near_ends.map(|token| token.span).filter(overlaps).fold(whole, Span::to)
    }

    pub fn marks(&self, tokens: Range<usize>) -> impl Iterator<Item = &'a Mark> + use<'a> {
        self.item.stream.marks(tokens)
    }

    /// Whether the mark stands anywhere in the item.
    pub fn has_mark(&self, wanted: &Mark) -> bool {
        self.marks(self.item.range.clone()).any(|mark| mark == wanted)
    }

    /// Where the item starts among the tokens of the file.
    pub fn position(&self) -> usize {
        self.item.range.start
    }

    fn index(&self, offset: usize) -> usize {
        let following = self.starts.partition_point(|&start| start <= offset);
        self.item.range.start + following.saturating_sub(1)
    }
}

/// The number of tokens in the first item, and whether it is a function.
fn measure(tokens: &[Token]) -> (usize, bool) {
    let (mut depth, mut previous, mut before_group) = (0usize, "", "");
    let (mut initialized, mut old_style, mut is_function) = (false, false, false);
    for (index, token) in tokens.iter().enumerate() {
        match token.text {
            "=" if depth == 0 => initialized = true,
            ";" if depth == 0 && !old_style => return (index + 1, false),
            "(" | "[" | "{" => {
                if depth == 0 {
                    is_function =
                        token.text == "{" && matches!(previous, ")" | ";") && !initialized;
                    before_group = previous;
                }
                depth += 1;
            }
            ")" | "]" | "}" => {
                depth = depth.saturating_sub(1);
                if depth == 0 && is_function {
                    return (index + 1, true);
                }
            }
            // As in `int f(a) int a; { … }`.
            name if depth == 0 && previous == ")" && is_name(name) && !initialized => {
                let is_operator = before_group.contains("typeof") || before_group == "_Atomic";
                old_style |=
                    !is_operator && !name.contains("asm") && token.zone != Zone::SystemHeader;
            }
            _ => {}
        }
        previous = token.text;
    }
    (tokens.len(), is_function)
}
