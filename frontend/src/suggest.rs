//! "Did you mean".

use stripmine_ir::{Diagnostic, Scalar};

/// The candidate that `name` is most likely a misspelling of, if any is near enough.
pub fn closest<'a>(name: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // The distance takes quadratic time, and nobody types a longer name.
    if name.len() > 64 {
        return None;
    }
    let (name, limit) = (name.to_lowercase(), (name.len() + 1) / 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(name.len()) <= limit)
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= limit)
        .min()
        .map(|(_, candidate)| candidate)
}

/// Adds the [`closest`] candidate to an error about `name`.
pub fn did_you_mean<'a>(
    error: Diagnostic,
    name: &str,
    candidates: impl IntoIterator<Item = &'a str>,
) -> Diagnostic {
    match closest(name, candidates) {
        Some(candidate) => error.with_help(format!("did you mean `{candidate}`?")),
        None => error,
    }
}

/// `` `a`, `b`, `c` ``, cut short if there are many.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(40).map(|name| format!("`{name}`")).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `1 argument`, `2 arguments`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Our name for a type of C, Rust or NumPy.
pub fn foreign_type(name: &str) -> Option<Scalar> {
    Some(match name.strip_suffix("_t").unwrap_or(name) {
        "float" | "float32" => Scalar::F32,
        "double" | "float64" => Scalar::F64,
        "int8" => Scalar::I8,
        "short" | "int16" => Scalar::I16,
        "int" | "int32" => Scalar::I32,
        "long" | "int64" | "size" | "usize" | "isize" => Scalar::I64,
        "char" | "byte" | "uint8" => Scalar::U8,
        "uint16" => Scalar::U16,
        "unsigned" | "uint32" => Scalar::U32,
        "uint64" => Scalar::U64,
        _ => return None,
    })
}
