//! Finds where in the user's text each preprocessed token came from.
//!
//! Line markers give the line. Within it, the tokens before and after preprocessing are aligned by
//! their longest common subsequence, and the expansion of a macro takes the place of its name:
//!
//! ```text
//! y [ i ] =   ALPHA   * x [ i ] ;
//! y [ i ] = ( 1.5f )  * x [ i ] ;
//! ```

use stripmine_ir::{Source, Span};

use super::lexer;

/// Longer lines are aligned at their ends only.
const MOST_PAIRS: usize = 1 << 16;

pub struct Origins<'a> {
    /// The tokens of each line, counted from 0.
    lines: Vec<Vec<(&'a str, Span)>>,
}

impl<'a> Origins<'a> {
    pub fn new(source: &'a Source) -> Origins<'a> {
        let (text, mut lines, mut counted) = (source.text(), vec![Vec::new()], 0);
        for (start, token) in lexer::tokens(text) {
            let skipped = text[counted..start].bytes().filter(|&byte| byte == b'\n').count();
            lines.resize(lines.len() + skipped, Vec::new());
            counted = start;
            let line = lines.last_mut().expect("there is a first line");
            line.push((token, Span::new(start, start + token.len())));
        }
        Origins { lines }
    }

    /// All that is written on a line, which counts from 1.
    pub fn whole_line(&self, line: usize) -> Span {
        let spans = self.written(line).iter().map(|&(_, span)| span);
        spans.reduce(Span::to).unwrap_or_default()
    }

    /// A span for each of the tokens that a line turned into.
    pub fn align(&self, line: usize, expanded: &[&str]) -> Vec<Span> {
        let written = self.written(line);
        let mut spans = Vec::with_capacity(expanded.len());
        let mut next_written = 0;
        let end = (written.len(), expanded.len());
        for (w, e) in common_subsequence(written, expanded).into_iter().chain([end]) {
            let replaced = written[next_written..w].iter().map(|&(_, span)| span).reduce(Span::to);
            let neighbour = spans.last().copied().or(written.get(w).map(|&(_, span)| span));
            spans.resize(e, replaced.or(neighbour).unwrap_or_default());
            spans.extend(written.get(w).map(|&(_, span)| span));
            next_written = w + 1;
        }
        spans
    }

    fn written(&self, line: usize) -> &[(&'a str, Span)] {
        self.lines.get(line.wrapping_sub(1)).map_or(&[], Vec::as_slice)
    }
}

/// Pairs of indices of equal tokens, in order.
fn common_subsequence(written: &[(&str, Span)], expanded: &[&str]) -> Vec<(usize, usize)> {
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
