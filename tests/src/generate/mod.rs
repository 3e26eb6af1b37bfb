//! Random well-typed kernels, as the text of a test case.
//!
//! A kernel is a few loops of the kinds that the passes look for (see [`template`]), or a free-form
//! program, or both. They all work on the same [`stock`] of arrays and variables, so neighbouring
//! loops depend on each other. Some are then edited at random, as are the kernels of the test cases.

mod expr;
mod free;
mod mutate;
pub mod respell;
mod stock;
mod template;

use std::collections::HashMap;

use fastrand::Rng;
use stripmine_ir::Scalar;
use stripmine_ir::loops::interpret::Argument;

use crate::{Call, Variation};

/// A generated case, and the kinds of loop in it.
pub struct Generated {
    pub text: String,
    pub kinds: Vec<&'static str>,
}

/// The names of all kinds of loop.
pub fn kinds() -> impl Iterator<Item = &'static str> {
    template::kinds().iter().map(|kind| kind.name)
}

/// Every fifth seed edits a test case. The others fill in templates, and half of them edit that.
/// The kinds take turns, so that a short run meets them all.
pub fn generate(seed: u64) -> Generated {
    let rng = &mut Rng::with_seed(!seed).fork();
    let Generated { text, kinds } = match seed % 5 {
        4 => loop {
            let (kernel, settings) = mutate::any_case(rng);
            if let Some(text) = mutate::mutant(kernel, settings, rng) {
                break Generated { text, kinds: vec!["test case"] };
            }
        },
        _ => {
            let plain = from_templates(seed, seed - seed / 5);
            let original =
                rng.bool().then(|| mutate::suitable_kernels(&plain.text).pop()).flatten();
            let edit =
                |(kernel, settings)| (0..3).find_map(|_| mutate::mutant(&kernel, &settings, rng));
            Generated { text: original.and_then(edit).unwrap_or(plain.text), ..plain }
        }
    };
    let constants =
        (rng.u32(..10) == 0).then(|| constants(&text, rng)).flatten().unwrap_or_default();
    let names = kinds.join("; ");
    let text = format!("// Kinds: {names}\n// seed: {seed}\n// doubt: @ivdep\n{constants}{text}");
    Generated { text, kinds }
}

/// A comment that fixes most sizes of the kernel in `text`, so that its trip counts are known.
fn constants(text: &str, rng: &mut Rng) -> Option<String> {
    let (kernel, settings) = mutate::suitable_kernels(text).pop()?;
    let variation = Variation { smaller: true, halvings: rng.u32(..2), ..Variation::default() };
    let call = Call::random(&kernel, &settings.arguments, rng.u64(..), variation).ok()?;
    let mut comment = "// const:".to_owned();
    for (&size, argument) in kernel.sizes.iter().zip(&call.arguments[kernel.params.len()..]) {
        if let (Argument::Scalar(value), 1..) = (argument, rng.u32(..4)) {
            comment += &format!(" {}={value}", kernel.vars[size].name);
        }
    }
    Some(comment + "\n")
}

fn from_templates(seed: u64, turn: u64) -> Generated {
    let all = template::kinds();
    let turn = (turn % (all.len() + all.len() / 4) as u64) as usize;
    let first = all.get(turn);
    let mut generator = Generator::new(seed, first.map_or("number", |kind| kind.class));

    let mut parts = vec![first];
    if generator.chance(20) {
        let suitable = all.iter().filter(|kind| class(kind.class).contains(&generator.ty("T")));
        let suitable: Vec<_> = suitable.collect();
        parts.push(generator.chance(85).then(|| generator.pick(&suitable)));
        generator.rng.shuffle(&mut parts);
    }
    let mut body = String::new();
    for part in &parts {
        body += &match part {
            Some(kind) => generator.instantiate(kind),
            None => generator.free_form(),
        };
    }
    let kinds: Vec<_> =
        parts.iter().map(|part| part.map_or("free form", |kind| kind.name)).collect();
    Generated { text: generator.kernel_around(&body), kinds }
}

/// The types that a word such as `integer` stands for, with the common ones more than once.
fn class(name: &str) -> &'static [Scalar] {
    use Scalar::*;
    match name {
        "number" => &[I8, I16, I32, I32, I64, U8, U16, U32, U64, F32, F32, F32, F64, F64],
        "integer" => &[I8, I16, I32, I32, I64, U8, U16, U32, U64],
        "narrow" => &[I8, I16, U8, U8, U16],
        "float" => &[F32, F64],
        _ => panic!("no class of types is called `{name}`"),
    }
}

/// Something that an expression may read.
#[derive(Clone)]
struct Leaf {
    text: String,
    ty: Scalar,
}

struct Generator {
    rng: Rng,
    /// What `$name` stands for in a template.
    bindings: HashMap<String, String>,
    leaves: Vec<Leaf>,
    /// Whether the kernel is `@fast`, so that its arithmetic had better be exact.
    fast: bool,
    names: usize,
}

impl Generator {
    fn new(seed: u64, main_class: &str) -> Generator {
        let rng = Rng::with_seed(seed).fork();
        let mut this =
            Generator { rng, bindings: HashMap::new(), leaves: Vec::new(), fast: false, names: 0 };
        let main = this.pick(class(main_class));
        let other = if this.chance(50) { main } else { this.pick(class("number")) };
        let index = this.pick(&[Scalar::I32, Scalar::I32, Scalar::I64, Scalar::U8, Scalar::U32]);
        let wide = this.pick(&[Scalar::I32, Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64]);
        for (name, ty) in [("T", main), ("U", other), ("I", index), ("W", wide)] {
            this.bindings.insert(name.to_owned(), ty.to_string());
        }
        let group = this.pick(&[2, 2, 3, 3, 4, 4, 5, 6, 7, 8]);
        this.bindings.insert("G".to_owned(), group.to_string());
        this.fast = main.is_float() && this.chance(40);
        this
    }

    fn ty(&self, binding: &str) -> Scalar {
        template::scalar(&self.bindings[binding])
    }

    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.u32(..choices.len() as u32) as usize].clone()
    }

    fn fresh(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }
}
