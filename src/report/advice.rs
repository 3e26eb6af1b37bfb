//! A change that was tried, spelled in the language of the source.

use stripmine_ir::loops::{ExprKind, Kernel, walk_exprs};
use stripmine_ir::{Language, Source, Span};
use stripmine_passes::analysis::magnitude;
use stripmine_passes::{Change, NestEstimate, Optimized};

use super::text::{Line, list};
use super::verdict::two_digits;
use crate::plan::Plan;

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Advice {
    /// `fast`, `restrict`, `ivdep`, `constant`, `store` or `float32`.
    pub change: &'static str,
    /// What it is made to: loops, parameters, references or constants.
    pub places: Vec<Line>,
    /// For a `constant`, its name and its value.
    pub constant: Option<(String, i128)>,
    /// The estimated time of the nest over that after the change.
    pub gain: f64,
    /// All that as a sentence.
    pub text: String,
}

impl Advice {
    /// Gives `None` if the language has no way to say it.
    pub(super) fn new(
        plan: &Plan,
        optimized: &Optimized,
        nest: &NestEstimate,
        advice: &stripmine_passes::Advice,
    ) -> Option<Advice> {
        let (kernel, source) = (&optimized.checked, &*plan.source);
        let language = source.language();
        let mut constant = None;
        let (change, places, action) = match &advice.change {
            Change::Fast => ("fast", nest.roots.clone(), fast(language)),
            Change::Restrict(arrays) => {
                let arrays = || arrays.iter().map(|&array| &kernel.arrays[array]);
                (language != Language::Python).then_some(())?;
                let names = list(arrays().map(|array| format!("`{}`", array.name)));
                let action =
                    format!("if no other argument overlaps {names}, say so with `restrict`");
                ("restrict", arrays().map(|array| array.span).collect(), action)
            }
            Change::Ivdep(loops) => {
                ("ivdep", loops.clone(), ivdep(source, optimized, nest, loops)?)
            }
            &Change::Constant(var, value) => {
                let (name, option) = (kernel.written_name(var)?, &plan.kernel.vars[var].name);
                constant = Some((option.clone(), value.as_i128()));
                let how = match language {
                    Language::Python => "make it a constant of the module".to_owned(),
                    _ => format!("say so with `--const {option}={value}`"),
                };
                let action = format!("if `{name}` is always {value}, {how}");
                ("constant", vec![kernel.vars[var].span], action)
            }
            Change::AlwaysStore(places) => {
                let action = format!(
                    "if the condition is often true, store to {} in every iteration, with the old value \
                     where it is false",
                    quotes(places.iter().map(|&it| source.excerpt(it)))
                );
                ("store", places.clone(), action)
            }
            Change::SinglePrecision(causes) => {
                ("float32", causes.clone(), single_precision(source, kernel, causes))
            }
        };
        // A conditional store costs little if its condition is nearly always false.
        let at_most = if change == "store" { "up to " } else { "" };
        let whole = if nest.parts.len() > 1 { " overall" } else { "" };
        let gain = two_digits(advice.gain);
        let text = format!("{action}: {at_most}about {gain} times as fast{whole}");
        let places = places.into_iter().map(|origin| Line::new(source, origin)).collect();
        Some(Advice { change, places, constant, gain: advice.gain, text })
    }
}

fn fast(language: Language) -> String {
    let spelling = match language {
        Language::Loop => "@fast",
        Language::C => "--fast-math",
        Language::Python => "fastmath=True",
    };
    format!("add `{spelling}` if floats may be reordered and fused")
}

fn ivdep(
    source: &Source,
    optimized: &Optimized,
    nest: &NestEstimate,
    loops: &[Span],
) -> Option<String> {
    let spelling = match source.language() {
        Language::Loop => "@ivdep",
        Language::C => "#pragma GCC ivdep",
        Language::Python => return None,
    };
    let name = |&origin: &Span| match optimized.counter(origin) {
        Some(var) => format!("`{var}`"),
        None => format!("the loop in line {}", source.position(origin).line),
    };
    let which = if nest.roots == loops {
        String::new()
    } else {
        format!(" of {}", list(loops.iter().map(name)))
    };
    Some(format!(
        "if no iteration{which} touches an element that another writes, say so with `{spelling}`"
    ))
}

fn single_precision(source: &Source, kernel: &Kernel, causes: &[Span]) -> String {
    let mut names = Vec::new();
    walk_exprs(&kernel.body, &mut |expr| match expr.kind {
        _ if !causes.contains(&expr.span) || !expr.ty.is_float() => {}
        ExprKind::Const(value) => {
            let (written, value) = (source.excerpt(expr.span), value.as_f64());
            // A constant that was folded or converted may have the span of more than itself.
            names.push(if written.contains(' ') || written.is_empty() {
                format!("{value:?}")
            } else {
                written
            })
        }
        ExprKind::Var(var) if magnitude::is_input(kernel, var) => {
            names.push(kernel.vars[var].name.clone())
        }
        _ => {}
    });
    match source.language() {
        Language::Python => {
            format!("keep the work in float32 with `np.float32(…)` around {}", quotes(names))
        }
        _ => format!("keep the work in single precision by making {} `float`", quotes(names)),
    }
}

/// Each once.
fn quotes(texts: impl IntoIterator<Item = String>) -> String {
    let mut quoted = Vec::new();
    for text in texts.into_iter().map(|text| format!("`{text}`")) {
        quoted.extend((!quoted.contains(&text)).then_some(text));
    }
    list(quoted)
}
