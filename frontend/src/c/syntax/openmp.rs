//! What an OpenMP directive promises about a loop that runs on one thread.
//!
//! `simd` says that no dependence points backwards, but only once its clauses and the directives in
//! its body have done their part. The translation runs the statements in order, which is right
//! whatever they say. So it keeps the promise only where they have nothing to do.

use super::Pragma;

/// The directives that can be combined with `simd`.
const CONSTRUCTS: [&str; 9] =
    ["simd", "for", "parallel", "distribute", "teams", "target", "taskloop", "master", "masked"];

/// Clauses that only tune how the iterations are run.
const TUNING: [&str; 13] = [
    "simdlen",
    "aligned",
    "nontemporal",
    "order",
    "collapse",
    "schedule",
    "dist_schedule",
    "num_threads",
    "proc_bind",
    "nowait",
    "shared",
    "grainsize",
    "num_tasks",
];

/// `words` follow `#pragma omp`.
pub fn parse(words: &[&str]) -> Vec<Pragma> {
    let has = |names: &[&str]| words.iter().any(|word| names.contains(word));
    let mut pragmas = promises(words);
    if !matches!(words, ["simd" | "declare", ..]) {
        pragmas.push(Pragma::Threads);
    }
    if has(&["simd", "collapse", "ordered", "tile", "interchange"]) {
        pragmas.push(Pragma::BindsInnerLoops);
    }
    pragmas
}

fn promises(words: &[&str]) -> Vec<Pragma> {
    let constructs = words.iter().take_while(|word| CONSTRUCTS.contains(word)).count();
    if !words[..constructs].contains(&"simd") {
        return Vec::from_iter((words.first() != Some(&"declare")).then_some(Pragma::Ordering));
    }
    let (mut private, mut pragmas, mut is_understood) = (Vec::new(), Vec::new(), true);
    for (name, arguments) in clauses(&words[constructs..]) {
        let mut lists = arguments.splitn(2, |&word| word == ":");
        let (before_colon, after_colon) = (lists.next().unwrap_or_default(), lists.next());
        match (name, before_colon, after_colon) {
            _ if TUNING.contains(&name) => {}
            ("default", ["shared" | "none"], None) | ("if", ["parallel"], Some(_)) => {}
            ("private" | "firstprivate" | "lastprivate", list, None)
            | ("lastprivate", ["conditional"], Some(list))
            | ("linear", list, _) => private.extend(names(list)),
            (
                "reduction",
                [op @ ("+" | "-" | "*" | "&" | "|" | "^" | "&&" | "||" | "min" | "max")],
                Some(list),
            ) => {
                private.extend(names(list));
                let rounds = matches!(*op, "+" | "-" | "*");
                pragmas.extend(names(list).flatten().filter(|_| rounds).map(Pragma::Reduction));
            }
            _ => is_understood = false,
        }
    }
    let private: Option<Vec<String>> = private.into_iter().collect();
    pragmas.extend(private.filter(|_| is_understood).map(|private| Pragma::Simd { private }));
    pragmas
}

/// Each clause, with the words between its parentheses.
fn clauses<'a>(mut words: &'a [&'a str]) -> impl Iterator<Item = (&'a str, &'a [&'a str])> {
    std::iter::from_fn(move || {
        let (name, rest) = words.strip_prefix(&[","]).unwrap_or(words).split_first()?;
        let mut depth = 0;
        let inside = rest.iter().take_while(|&&word| {
            depth += i32::from(word == "(") - i32::from(word == ")");
            depth > 0
        });
        let length = inside.count();
        words = rest.get(length + usize::from(length > 0)..).unwrap_or_default();
        Some((*name, rest.get(1..length).unwrap_or_default()))
    })
}

/// The items of a list, with `None` for one that is more than a name, as the section `a[:4]` is.
fn names(list: &[&str]) -> impl Iterator<Item = Option<String>> {
    list.split(|&word| word == ",").map(|item| match item {
        [name] => Some((*name).to_owned()),
        _ => None,
    })
}
