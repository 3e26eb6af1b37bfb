//! Finds where in the user's text each preprocessed token came from.
//!
//! Line markers give the line. Within it, the tokens before and after preprocessing are aligned by
//! their longest common subsequence. The expansion of a macro takes the place of its invocation, but
//! for the copies of an argument, which take the place of that:
//!
//! ```text
//! y [ i ] =   ALPHA   * SQUARE(x [ i ])     ;
//! y [ i ] = ( 1.5f )  * x [ i ] * x [ i ]   ;
//! ```
//!
//! The loops in an expansion would all have one origin, so on request a macro that holds whole loops
//! is aligned with its definition in the same way.

use rustc_hash::FxHashMap;
use stripmine_ir::{Source, Span};

use super::lexer;

/// Longer lines are aligned at their ends only.
const MOST_PAIRS: usize = 1 << 16;

/// The macros within macros that are followed.
const MOST_DEFINITIONS: usize = 4;

type Token<'a> = (&'a str, Span);

pub struct Origins<'a> {
    source: &'a Source,
    /// For each file of the source, the tokens of each line, counted from 0.
    files: Vec<Vec<Vec<Token<'a>>>>,
    /// The bodies of the macros that hold whole loops. `#if` may give one name several.
    loop_macros: FxHashMap<&'a str, Vec<Vec<Token<'a>>>>,
}

impl<'a> Origins<'a> {
    pub fn new(source: &'a Source, traces_macros: bool) -> Origins<'a> {
        let files: Vec<_> = source.files().map(|(start, file)| lines(file.text(), start)).collect();
        let mut loop_macros: FxHashMap<_, Vec<_>> = FxHashMap::default();
        for lines in files.iter().filter(|_| traces_macros) {
            let is_continued = |line: &Vec<Token>| line.last().is_some_and(|it| it.0 == "\\");
            for group in lines.chunk_by(|line, _| is_continued(line)) {
                let tokens: Vec<Token> =
                    group.concat().into_iter().filter(|it| it.0 != "\\").collect();
                if let [("#", _), ("define", _), name, rest @ ..] = &tokens[..] {
                    let has_parameters = rest.first().is_some_and(|it| it.1.start == name.1.end);
                    let body = &rest[if has_parameters { group_length(rest) } else { 0 }..];
                    if holds_loop(body) {
                        loop_macros.entry(name.0).or_default().push(body.to_vec());
                    }
                }
            }
        }
        Origins { source, files, loop_macros }
    }

    /// The number of the file with this name, if the source includes it.
    pub fn header(&self, name: &str) -> Option<usize> {
        self.source.files().position(|(start, file)| start > 0 && file.name() == name)
    }

    /// All that is written on a line of the file itself, which counts from 1.
    pub fn whole_line(&self, line: usize) -> Span {
        hull(self.written(0, line)).unwrap_or_default()
    }

    /// A span for each of the tokens that a line turned into.
    pub fn of_line(&self, file: usize, line: usize, expanded: &[&str]) -> Vec<Span> {
        self.align(self.written(file, line), expanded, MOST_DEFINITIONS)
    }

    fn written(&self, file: usize, line: usize) -> &[Token<'a>] {
        self.files[file].get(line.wrapping_sub(1)).map_or(&[], Vec::as_slice)
    }

    fn align(&self, written: &[Token], expanded: &[&str], depth: usize) -> Vec<Span> {
        if written.iter().map(|token| &token.0).eq(expanded) {
            return written.iter().map(|token| token.1).collect();
        }
        // An invocation counts as one token, its name, so that nothing within it finds a match.
        let pieces = pieces(written, expanded);
        let heads: Vec<Token> = pieces.iter().map(|piece| piece[0]).collect();
        let mut spans = Vec::with_capacity(expanded.len());
        let mut next = 0;
        let end = (pieces.len(), expanded.len());
        for (w, e) in common_subsequence(&heads, expanded).into_iter().chain([end]) {
            let neighbour = spans.last().copied().or(heads.get(w).map(|token| token.1));
            let (replaced, expansion) = (pieces[next..w].concat(), &expanded[spans.len()..e]);
            let mut own = vec![hull(&replaced).or(neighbour).unwrap_or_default(); expansion.len()];
            place_arguments(&replaced, expansion, &mut own);
            self.place_loops(&replaced, expansion, &mut own, depth);
            spans.extend(own.into_iter().chain(heads.get(w).map(|token| token.1)));
            next = w + 1;
        }
        spans
    }

    /// Moves the spans of an expansion into the definition of the macro, if that holds loops. What comes
    /// before the first block or loop stays, as it may be the name of a function.
    fn place_loops(
        &self,
        invocation: &[Token],
        expansion: &[&str],
        spans: &mut [Span],
        depth: usize,
    ) {
        let mut bodies = invocation.iter().filter_map(|token| self.loop_macros.get(token.0));
        let (Some(bodies), None) = (bodies.next().filter(|_| depth > 0), bodies.next()) else {
            return;
        };
        let likeness = |body: &&Vec<Token>| common_subsequence(body, expansion).len();
        let opens = |token: &&str| *token == "{" || is_loop_keyword(token);
        if let Some(body) = bodies.iter().max_by_key(likeness)
            && let Some(first) = expansion.iter().position(opens)
        {
            spans[first..].copy_from_slice(&self.align(body, expansion, depth - 1)[first..]);
        }
    }
}

/// The tokens of each line of a file whose spans start at `offset`.
fn lines(text: &str, offset: u32) -> Vec<Vec<Token<'_>>> {
    let (mut lines, mut counted) = (vec![Vec::new()], 0);
    for (start, token) in lexer::tokens(text) {
        let skipped = text[counted..start].bytes().filter(|&byte| byte == b'\n').count();
        lines.resize(lines.len() + skipped, Vec::new());
        counted = start;
        let (line, start) =
            (lines.last_mut().expect("there is a first line"), start + offset as usize);
        line.push((token, Span::new(start, start + token.len())));
    }
    lines
}

fn hull(tokens: &[Token]) -> Option<Span> {
    tokens.iter().map(|token| token.1).reduce(Span::to)
}

fn is_loop_keyword(token: &str) -> bool {
    matches!(token, "for" | "while" | "do")
}

/// Whether the body of a macro has a loop with a statement, not only the header of one, and not only
/// the `do … while (0)` that spells a block.
fn holds_loop(body: &[Token]) -> bool {
    (0..body.len()).any(|at| {
        let rest = &body[at + 1..];
        matches!(body[at].0, "for" | "while")
            && rest[group_length(rest)..].iter().any(|token| token.0 == ";")
    })
}

/// The number of tokens from an opening parenthesis to the one that closes it, or to the end.
fn group_length(tokens: &[Token]) -> usize {
    let mut depth = 0;
    let closing = tokens.iter().position(|token| {
        depth += i32::from(token.0 == "(") - i32::from(token.0 == ")");
        depth <= 0
    });
    closing.map_or(tokens.len(), |at| at + 1)
}

/// Cuts `written` into single tokens and invocations: names with arguments that `expanded` lacks.
fn pieces<'t, 'a>(mut written: &'t [Token<'a>], expanded: &[&str]) -> Vec<&'t [Token<'a>]> {
    let mut pieces = Vec::new();
    while let [(name, _), rest @ ..] = written {
        let is_call = lexer::is_name(name) && rest.first().is_some_and(|token| token.0 == "(");
        let is_short = written.len() * expanded.len() <= MOST_PAIRS;
        let length =
            if is_call && is_short && !expanded.contains(name) { group_length(rest) } else { 0 };
        pieces.push(written.split_off(..=length).expect("the group lies within the tokens"));
    }
    pieces
}

/// Gives each copy of an argument of `invocation` in its `expansion` the spans of that argument.
fn place_arguments(invocation: &[Token], expansion: &[&str], spans: &mut [Span]) {
    if invocation.len() * expansion.len() > MOST_PAIRS {
        return;
    }
    let (mut arguments, mut starts) = (Vec::new(), Vec::new());
    for (at, &(token, _)) in invocation.iter().enumerate() {
        if matches!(token, "," | ")") {
            arguments.extend(starts.pop().map(|start| &invocation[start..at]));
        }
        starts.extend(matches!(token, "(" | ",").then_some(at + 1));
    }
    // A short argument may be part of a long one, which then prevails.
    arguments.retain(|argument| !argument.is_empty());
    arguments.sort_by_key(|argument| argument.len());
    for argument in arguments {
        for (at, window) in expansion.windows(argument.len()).enumerate() {
            if argument.iter().map(|token| &token.0).eq(window) {
                spans[at..].iter_mut().zip(argument).for_each(|(span, token)| *span = token.1);
            }
        }
    }
}

/// Pairs of indices of equal tokens, in order.
fn common_subsequence(written: &[Token], expanded: &[&str]) -> Vec<(usize, usize)> {
    let same = |w: usize, e: usize| written[w].0 == expanded[e];
    let shorter = written.len().min(expanded.len());
    let head = (0..shorter).take_while(|&k| same(k, k)).count();
    let from_end = |k: usize| (written.len() - k, expanded.len() - k);
    let tail = (1..=shorter - head).map(from_end).take_while(|&(w, e)| same(w, e)).count();
    let (rows, columns) = (written.len() - head - tail, expanded.len() - head - tail);

    let mut pairs: Vec<_> = (0..head).map(|k| (k, k)).collect();
    if rows > 0 && rows * columns <= MOST_PAIRS {
        let mut longest = vec![vec![0u32; columns + 1]; rows + 1];
        for (r, c) in (0..rows).rev().flat_map(|r| (0..columns).rev().map(move |c| (r, c))) {
            longest[r][c] = match same(head + r, head + c) {
                true => longest[r + 1][c + 1] + 1,
                false => longest[r + 1][c].max(longest[r][c + 1]),
            };
        }
        let (mut r, mut c) = (0, 0);
        while r < rows && c < columns {
            // Matching as late as possible leaves the start of an expansion to the macro's name.
            if longest[r][c + 1] == longest[r][c] {
                c += 1;
            } else if same(head + r, head + c) {
                pairs.push((head + r, head + c));
                (r, c) = (r + 1, c + 1);
            } else {
                r += 1;
            }
        }
    }
    pairs.extend((1..=tail).rev().map(from_end));
    pairs
}
