//! Kinds of loop, written as templates in the files under `kinds/`.
//!
//! A file is a list of sections. `== kind NAME` or `== kind NAME: CLASS` is a piece of a kernel's
//! body, for a main type `$T` of that class. `== rule NAME` is what `$NAME` expands to, afresh each
//! time. Lines that start with `#` are comments.
//!
//! | In a template | Expands to |
//! |---|---|
//! | `$(a ? b ? c)` | One of the alternatives. |
//! | `$name=(a ? b)` | Nothing, and `$name` to the chosen alternative from then on. |
//! | `$T`, `$U`, `$I`, `$W` | The main type, another number, an index type and a wide integer. |
//! | `$G` | The size of a group, from 2 to 8. |
//! | `$use(a[i]: $T, i: i64)` | Nothing, but expressions read these from now on. |
//! | `$expr($T)`, `$cond`, `$lit($T)` | A random expression, condition or literal. |
//! | `$mix($T, a, b)` | A random expression that reads at least `a` and `b`. |
//! | `$op($T)` | An arithmetic operator that cannot fail. |
//! | `$least($T)`, `$most($T)` | The ends of the type. |
//! | `$for(i, lo, hi)` | The header of a loop over `lo..hi`. |
//! | `$sweep(i, lo, hi)` | The same, but it may count down or skip. |
//! | `$repeat(4, text)` | Copies of one expansion of the text, with `#` as 0, 1, 2 and 3. |

use std::sync::LazyLock;

use stripmine_ir::{Scalar, Value};

use super::{Generator, Leaf};

const FILES: &[&str] = &[
    include_str!("kinds/rules.txt"),
    include_str!("kinds/restructure.txt"),
    include_str!("kinds/lanes.txt"),
    include_str!("kinds/spellings.txt"),
    include_str!("kinds/nests.txt"),
    include_str!("kinds/schedules.txt"),
    include_str!("kinds/hazards.txt"),
    include_str!("kinds/proofs.txt"),
    include_str!("kinds/guards.txt"),
    include_str!("kinds/blocks.txt"),
];

pub struct Section {
    pub name: &'static str,
    pub class: &'static str,
    text: String,
}

static KINDS: LazyLock<Vec<Section>> = LazyLock::new(|| sections("kind "));
static RULES: LazyLock<Vec<Section>> = LazyLock::new(|| sections("rule "));

pub fn kinds() -> &'static [Section] {
    &KINDS
}

fn sections(keyword: &str) -> Vec<Section> {
    let section = |text: &'static str| {
        let (title, body) = text.strip_prefix(keyword)?.split_once('\n')?;
        let (name, class) = title.split_once(": ").unwrap_or((title, "number"));
        let lines: Vec<_> = body.lines().filter(|line| !line.starts_with('#')).collect();
        Some(Section { name, class, text: lines.join("\n") })
    };
    FILES.iter().flat_map(|file| file.split("\n== ")).filter_map(section).collect()
}

pub fn scalar(name: &str) -> Scalar {
    Scalar::from_name(name).unwrap_or_else(|| panic!("`{name}` is no type"))
}

impl Generator {
    pub(super) fn instantiate(&mut self, kind: &Section) -> String {
        self.expand("$elementwise");
        self.expand(&kind.text) + "\n"
    }

    pub(super) fn expand(&mut self, template: &str) -> String {
        let (mut text, mut rest) = (String::new(), template);
        while let Some((before, after)) = rest.split_once('$') {
            text += before;
            let length = after.find(|c: char| !c.is_alphanumeric() && c != '_');
            let (name, after) = after.split_at(length.unwrap_or(after.len()));
            rest = after;
            if let Some(inside) = after.strip_prefix("=(") {
                let (alternatives, after) = until_closed(inside);
                let chosen = self.choose(alternatives);
                self.bindings.insert(name.to_owned(), chosen);
                rest = after;
            } else if let Some(bound) = self.bindings.get(name) {
                text += bound;
            } else if let Some(rule) = RULES.iter().find(|rule| rule.name == name) {
                text += self.expand(&rule.text).trim();
            } else if name == "cond" {
                text += &self.expr(Scalar::Bool, 2);
            } else {
                let inside = after.strip_prefix('(');
                let (arguments, after) =
                    until_closed(inside.unwrap_or_else(|| panic!("`${name}` is not defined")));
                text += &self.call(name, arguments);
                rest = after;
            }
        }
        text + rest
    }

    fn choose(&mut self, alternatives: &str) -> String {
        let chosen = self.pick(&split(alternatives, '?'));
        self.expand(chosen).trim().to_owned()
    }

    fn call(&mut self, name: &str, arguments: &str) -> String {
        if name.is_empty() {
            return self.choose(arguments);
        }
        let arguments = self.expand(arguments);
        match (name, &split(&arguments, ',')[..]) {
            ("use", leaves) => {
                let leaves = leaves.iter().map(|leaf| leaf.split_once(": ").expect("a typed leaf"));
                self.leaves =
                    leaves.map(|(text, ty)| Leaf { text: text.into(), ty: scalar(ty) }).collect();
                String::new()
            }
            ("expr", [ty]) => {
                let depth = self.pick(&[0, 1, 1, 2, 2, 3]);
                self.expr(scalar(ty), depth)
            }
            ("mix", [ty, operands @ ..]) => self.mix(scalar(ty), operands),
            ("lit", [ty]) => self.literal(scalar(ty)),
            ("op", [ty]) => self.operator(scalar(ty)).to_owned(),
            ("least", [ty]) => extreme(scalar(ty), false),
            ("most", [ty]) => extreme(scalar(ty), true),
            ("for", [i, lo, hi]) => self.expand(&format!(
                "$hint for {i} in $({lo}..{hi} ? {lo}..{hi} ? {lo}..{hi} ? {lo}..={hi} - 1)"
            )),
            ("sweep", [i, lo, hi]) => self.expand(&format!(
                "$($for({i}, {lo}, {hi}) ? $for({i}, {lo}, {hi}) ? $for({i}, {lo}, {hi})
                 ? $for({i}, {lo}, {hi}) ? $for({i}, {lo}, {hi})
                 ? $hint for {i} in {hi} - 1..={lo} step -1
                 ? $hint for {i} in {hi} - 1..{lo} - 1 step $(-1 ? -1 ? -2 ? -3)
                 ? $for({i}, {lo}, {hi}) step $(2 ? 2 ? 3 ? 4 ? e))"
            )),
            ("repeat", [count, ..]) => {
                let text = arguments.split_once(',').map_or("", |(_, text)| text);
                let copies = 0..count.parse().expect("a count");
                copies.map(|copy: u32| text.replace('#', &copy.to_string())).collect()
            }
            _ => panic!("`${name}({arguments})` is not defined"),
        }
    }
}

fn extreme(ty: Scalar, greatest: bool) -> String {
    super::expr::spelled(match (ty.is_float(), greatest) {
        (true, true) => Value::float(ty, f64::INFINITY),
        (true, false) => Value::float(ty, f64::NEG_INFINITY),
        (false, true) => Value::integer(ty, ty.range().1),
        (false, false) => Value::integer(ty, ty.range().0),
    })
}

/// Each character with the number of brackets that are open after it.
fn with_depth(text: &str) -> impl Iterator<Item = (usize, char, i32)> {
    text.char_indices().scan(0, |depth, (at, c)| {
        *depth += i32::from(matches!(c, '(' | '[')) - i32::from(matches!(c, ')' | ']'));
        Some((at, c, *depth))
    })
}

/// Splits the text after an opening bracket at the closing one.
fn until_closed(text: &str) -> (&str, &str) {
    let (at, ..) = with_depth(text).find(|&(.., depth)| depth < 0).expect("a closing bracket");
    (&text[..at], &text[at + 1..])
}

/// Splits at the separators that are outside all brackets.
fn split(text: &str, separator: char) -> Vec<&str> {
    let cuts = with_depth(text).filter(|&(_, c, depth)| c == separator && depth == 0);
    let mut start = 0;
    let ends = cuts.map(|(at, ..)| at).chain([text.len()]);
    ends.map(|end| text[std::mem::replace(&mut start, end + 1)..end].trim()).collect()
}
