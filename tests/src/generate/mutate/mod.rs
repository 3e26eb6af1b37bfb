//! Random edits of a kernel, which turn what a pass recognizes into what it almost does.
//!
//! A template puts into a loop only what its author thought of. An edit adds a second statement, an
//! exit or an empty inner loop, or points a reference at the array beside it. It need not make sense:
//! the verifier and the front end turn down what is malformed, and the interpreter says what the rest
//! means.

mod expressions;
mod site;
mod statements;

use std::sync::{LazyLock, OnceLock};

use fastrand::Rng;
use stripmine_ir::Scalar;
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Kernel, print};

use self::site::Site;
use super::class;
use crate::case::{self, Case, Settings};
use crate::{Call, Variation};

/// A kernel with larger arguments would take too long to interpret.
const MOST_BYTES: usize = 64 << 10;

type Kernels = Vec<(Kernel, Settings)>;

/// A kernel with loops from the files under `cases/`.
pub fn any_case(rng: &mut Rng) -> &'static (Kernel, Settings) {
    static FILES: LazyLock<Vec<(String, OnceLock<Kernels>)>> = LazyLock::new(|| {
        let read = |path| std::fs::read_to_string(path).expect("a test case");
        case::files().into_iter().map(|path| (read(path), OnceLock::new())).collect()
    });
    let longest = FILES.iter().map(|(text, _)| text.len()).max().expect("test cases");
    loop {
        // Each file has a chance in proportion to its length.
        let (text, kernels) = &FILES[rng.usize(..FILES.len())];
        if rng.usize(..longest) < text.len()
            && let Some(kernel) = rng.choice(kernels.get_or_init(|| suitable_kernels(text)))
        {
            return kernel;
        }
    }
}

pub fn suitable_kernels(text: &str) -> Kernels {
    let mut kernels = Case::parse("mutant.loop", text).map_or(Vec::new(), |case| case.kernels);
    kernels.retain(|(kernel, settings)| {
        let call = Call::random(kernel, &settings.arguments, 0, Variation::default());
        call.is_ok_and(|call| call.memory.len() <= MOST_BYTES)
            && kernel.scalar_inputs().all(|input| kernel.vars[input].fixed.is_none())
            && !Site::all(kernel).is_empty()
    });
    kernels
}

/// The text of `original` after a few edits, with its `args`.
pub fn mutant(original: &Kernel, settings: &Settings, rng: &mut Rng) -> Option<String> {
    let mut kernel = original.clone();
    let mut edits = rng.choice([1, 1, 1, 2, 2, 3, 5])?;
    for _ in 0..50 {
        let site = rng.choice(Site::all(&kernel))?;
        let mut editor = Editor { kernel: kernel.clone(), site, rng };
        if editor.edit().is_some() && verify(&editor.kernel).is_ok() {
            (kernel, edits) = (editor.kernel, edits - 1);
        }
        if edits == 0 {
            break;
        }
    }
    let arguments = settings.arguments.iter().map(|(name, form)| format!(" {name}={form}"));
    let mut text = format!("// args:{}\n{}", arguments.collect::<String>(), print::kernel(&kernel));
    if rng.u32(..4) == 0 {
        let [old, new] = [0; 2].map(|_| rng.choice(class("number")).unwrap_or(&Scalar::F32));
        text = text.replace(&old.to_string(), &new.to_string());
    }
    (!suitable_kernels(&text).is_empty()).then_some(text)
}

/// Makes one edit. Each gives `None` where it does not apply, and the kernel is then thrown away.
struct Editor<'a> {
    kernel: Kernel,
    site: Site,
    rng: &'a mut Rng,
}

impl Editor<'_> {
    fn edit(&mut self) -> Option<()> {
        match self.rng.u32(..100) {
            0..32 => self.change_statement(),
            32..42 => self.guard(),
            42..50 => self.insert_exit(),
            50..62 => self.insert_assignment(),
            62..69 => self.insert_copy(),
            69..75 => self.wrap_in_loop(),
            75..81 => self.move_statement(),
            81..83 => self.remove_statement(),
            83..90 => self.change_header(),
            90..97 => self.add_directive(),
            _ => self.make_fast(),
        }
    }
}
