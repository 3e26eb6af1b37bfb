//! A C compiler at its best.
//!
//! No one set of flags is the best for every loop, so a compiler builds the kernel with several
//! *tunings*, and all of them are timed. Each takes the most *liberties* that leave the results right.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;

use crate::{Program, Simd};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, StmtKind, walk_exprs, walk_stmts};

use super::peer::{self, Peer};
use super::{Agreement, Original, disagreement};
use crate::c::{Pointers, frame};
use crate::command::data::compare::Difference;
use crate::command::failure::{Failure, Result};
use crate::command::run::is_fast;

type Flags = &'static [&'static str];

/// One kernel, in the forms that a C compiler can build.
pub struct Texts<'a> {
    /// If there is one, the others are used only for misaligned pointers.
    pub original: Option<&'a Original>,
    /// It calls the math functions of the C library, as a programmer would.
    pub plain: &'a Program,
    /// It has our own inlined, for when the last bits of those show in the results.
    pub exact: &'a Program,
}

pub struct Compiler {
    /// As the user gave it.
    pub name: String,
    program: String,
    own_flags: Vec<String>,
    is_clang: bool,
    simd: Simd,
    /// What it has built so far, with the C text and the flags.
    built: Vec<(String, Vec<String>, Rc<Peer>)>,
}

impl Compiler {
    pub fn new(command: &str, simd: Simd) -> Result<Compiler> {
        let mut words = match Path::new(command).is_file() {
            true => vec![command.to_owned()],
            false => command.split_whitespace().map(str::to_owned).collect(),
        };
        if words.is_empty() {
            return Err(Failure::usage("`--against` needs the name of a C compiler"));
        }
        let name = words.join(" ");
        let program = words.remove(0);
        let program = newest_version(&program).unwrap_or(program);
        let is_clang = peer::run(Command::new(&program).arg("--version"))?.contains("clang");
        Ok(Compiler { name, program, own_flags: words, is_clang, simd, built: Vec::new() })
    }

    /// One or more builds that pass `check`, each with its greatest difference.
    pub fn agreeing(
        &mut self,
        texts: &Texts,
        pointers: Pointers,
        mut check: impl FnMut(&Peer) -> Result<Agreement>,
    ) -> Result<Vec<(Rc<Peer>, Option<Difference>)>> {
        let (mut builds, mut first_failure) = (Vec::<(Rc<Peer>, _)>::new(), None);
        for tuning in self.tunings(texts.plain.only_kernel()?) {
            match self.first_agreeing(texts, pointers, &tuning, &mut check) {
                Ok((peer, _)) if builds.iter().any(|(known, _)| known.has_code_of(&peer)) => {}
                Ok(build) => builds.push(build),
                // Not every compiler knows every flag, nor does every clang have Polly.
                Err(failure) => first_failure = first_failure.or(Some(failure)),
            }
        }
        first_failure.filter(|_| builds.is_empty()).map_or(Ok(builds), Err)
    }

    /// A compiler with flags of the user's has only the first.
    fn tunings(&self, kernel: &Kernel) -> Vec<Vec<&'static str>> {
        const WIDEST: Flags = &["-mprefer-vector-width=512"];
        let has_512 = stripmine_jit::host().vector_bits >= 512;
        let widths: Vec<Flags> = match self.simd {
            Simd::Bits512 | Simd::Native if has_512 => vec![WIDEST, &[]],
            _ => vec![&[]],
        };
        if !self.own_flags.is_empty() {
            return vec![widths[0].to_vec()];
        }
        // A short loop can take twice as long if it happens to straddle a cache line.
        let aligned = |width: &Flags| [width.to_vec(), [width, &["-falign-loops=64"][..]].concat()];
        let mut tunings: Vec<_> = widths.iter().flat_map(aligned).collect();
        tunings.push(vec!["-fno-tree-vectorize"]);
        if self.is_clang && kernel.arrays.values().any(|array| array.shape.len() > 1) {
            tunings.push([widths[0], &["-mllvm", "-polly"]].concat());
        }
        tunings
    }

    /// The forms and flags to try, quickest first. C leaves overflow undefined, and `-ffast-math`
    /// allows more than `@fast`, so the quickest do not always give the right results.
    fn liberties<'a>(&self, texts: &Texts<'a>) -> Result<[(&'a Program, Vec<&'static str>); 3]> {
        const STRICT: Flags = &["-ffp-contract=off"];
        // gcc finds glibc's vector math functions by itself.
        let has_libmvec = cfg!(all(target_arch = "x86_64", target_env = "gnu"));
        let floats: Flags = match is_fast(texts.plain.only_kernel()?) {
            true if self.is_clang && has_libmvec => &["-ffast-math", "-fveclib=libmvec"],
            true => &["-ffast-math"],
            false => STRICT,
        };
        // A conversion that does not saturate could turn into a subscript that is out of bounds.
        let conversions: Flags = match has_computed_subscript(texts.exact.only_kernel()?) {
            true => &[],
            false => &["-DSTRIPMINE_IN_RANGE"],
        };
        Ok([
            (texts.plain, [floats, conversions].concat()),
            (texts.plain, [floats, &["-fwrapv"]].concat()),
            (texts.exact, [STRICT, &["-fwrapv"]].concat()),
        ])
    }

    fn first_agreeing(
        &mut self,
        texts: &Texts,
        pointers: Pointers,
        tuning: &[&str],
        check: &mut impl FnMut(&Peer) -> Result<Agreement>,
    ) -> Result<(Rc<Peer>, Option<Difference>)> {
        let mut last = None;
        for (program, liberties) in self.liberties(texts)? {
            let flags = self.flags(&[&liberties[..], tuning].concat());
            // C takes its pointers to be aligned.
            let peer = match texts.original.filter(|_| pointers.aligned) {
                Some(original) => {
                    self.cached(original.text.clone(), flags, |compiler, flags| {
                        original.build(compiler, flags)
                    })?
                }
                None => {
                    let (text, entry) =
                        frame::with_frame_entry(program, program.only_kernel()?, pointers);
                    self.cached(text.clone(), flags, |compiler, flags| {
                        Peer::build(compiler, flags, &[], &text, &entry)
                    })?
                }
            };
            match check(&peer)? {
                Ok(greatest) => return Ok((peer, greatest)),
                Err(too_great) => last = Some(too_great),
            }
        }
        Err(disagreement(&self.name, last.expect("there are flags to try")))
    }

    fn flags(&self, flags: &[&str]) -> Vec<String> {
        let cpu = match self.simd {
            _ if cfg!(target_arch = "aarch64") => "-mcpu=native",
            Simd::Bits256 => "-march=x86-64-v3",
            _ => "-march=native",
        };
        let common = ["-O3", cpu, "-fno-math-errno"];
        let flags = common.iter().chain(flags).map(|&flag| flag.to_owned());
        flags.chain(self.own_flags.iter().cloned()).collect()
    }

    fn cached(
        &mut self,
        text: String,
        flags: Vec<String>,
        build: impl FnOnce(&str, &[String]) -> Result<Peer>,
    ) -> Result<Rc<Peer>> {
        if let Some((.., peer)) = self.built.iter().find(|it| it.0 == text && it.1 == flags) {
            return Ok(Rc::clone(peer));
        }
        let peer = Rc::new(build(&self.program, &flags)?);
        self.built.push((text, flags, Rc::clone(&peer)));
        Ok(peer)
    }
}

/// `clang-19` for `clang`, on a system that has no compiler of the bare name.
fn newest_version(name: &str) -> Option<String> {
    let path = std::env::var_os("PATH")?;
    let entries = std::env::split_paths(&path).flat_map(fs::read_dir).flatten().flatten();
    let programs: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
    let version = |program: &String| program.strip_prefix(name)?.strip_prefix('-')?.parse().ok();
    let newest: u32 = programs.iter().filter_map(version).max()?;
    (!programs.iter().any(|program| program == name)).then(|| format!("{name}-{newest}"))
}

/// Whether a subscript or a loop bound is made of more than sizes, parameters and loop variables.
fn has_computed_subscript(kernel: &Kernel) -> bool {
    let mut is_local = kernel.vars.side_table(false);
    let mut positions = Vec::new();
    walk_stmts(&kernel.body, &mut |stmt| match &stmt.kind {
        StmtKind::Let(var, _) => is_local[*var] = true,
        StmtKind::Store(place, _) => positions.extend(place.indices()),
        StmtKind::For(_) => stmt.for_each_expr(|bound| positions.push(bound)),
        _ => {}
    });
    walk_exprs(&kernel.body, &mut |expr| {
        if let ExprKind::Load(place) = &expr.kind {
            positions.extend(place.indices());
        }
    });
    let is_computed = |part: &Expr| {
        part.ty.is_float()
            || part.as_var().is_some_and(|var| is_local[var])
            || matches!(part.kind, ExprKind::Load(_))
    };
    positions.iter().any(|position| position.any(&mut { is_computed }))
}
