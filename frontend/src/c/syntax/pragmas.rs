//! The pragmas that say something about loops or layout.

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pragma {
    Scop,
    EndScop,
    Ivdep,
    /// The promise of `omp simd`, which holds if these variables are plain numbers or pointers.
    Simd {
        private: Vec<String>,
    },
    /// Any other directive of OpenMP. Inside a `simd` loop it puts some statements in order.
    Ordering,
    /// A directive of OpenMP that is more than `simd`.
    Threads,
    /// A directive of OpenMP that also speaks for the loops inside its own.
    BindsInnerLoops,
    NoVector,
    Unroll(u32),
    /// A variable of an `omp simd reduction`, whose updates may be regrouped.
    Reduction(String),
}

/// What the words after `#pragma` mean. Most pragmas mean nothing here.
pub fn parse(words: &[&str]) -> Vec<Pragma> {
    match words {
        ["scop"] => vec![Pragma::Scop],
        ["endscop"] => vec![Pragma::EndScop],
        ["ivdep"] | ["GCC", "ivdep"] => vec![Pragma::Ivdep],
        ["novector"] | ["GCC", "novector"] => vec![Pragma::NoVector],
        ["nounroll"] => vec![Pragma::Unroll(1)],
        ["unroll" | "GCC", ..] if words.contains(&"unroll") => unroll(words).into_iter().collect(),
        ["clang", "loop", clauses @ ..] => {
            let mut pragmas = Vec::from_iter(unroll(arguments(clauses, "unroll_count")));
            pragmas.extend(match arguments(clauses, "vectorize") {
                ["disable"] => Some(Pragma::NoVector),
                ["assume_safety"] => Some(Pragma::Ivdep),
                _ => None,
            });
            pragmas
        }
        ["omp", rest @ ..] => super::openmp::parse(rest),
        _ => Vec::new(),
    }
}

fn unroll(words: &[&str]) -> Option<Pragma> {
    let factor: u32 = words.iter().find_map(|word| word.parse().ok())?;
    Some(Pragma::Unroll(factor.clamp(1, 64)))
}

/// The words between the parentheses that follow `clause`.
fn arguments<'a>(words: &'a [&'a str], clause: &str) -> &'a [&'a str] {
    let start = words.iter().position(|&word| word == clause).map_or(words.len(), |at| at + 2);
    words.get(start..).and_then(|rest| rest.split(|&word| word == ")").next()).unwrap_or_default()
}

/// The state of `#pragma pack`.
#[derive(Default)]
pub struct Packing {
    /// The greatest alignment of a member, if there is a limit.
    pub limit: Option<u8>,
    saved: Vec<Option<u8>>,
}

impl Packing {
    pub fn update(&mut self, words: &[&str]) {
        let given = words.iter().find_map(|word| word.parse().ok());
        self.limit = if words.contains(&"pop") {
            self.saved.pop().flatten()
        } else if words.contains(&"push") {
            self.saved.push(self.limit);
            given.or(self.limit)
        } else {
            given
        };
    }
}
