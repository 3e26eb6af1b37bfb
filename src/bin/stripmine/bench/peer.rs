//! A kernel as a C compiler compiles it.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::time::{Duration, Instant};

use libloading::Library;
use stripmine::{Prepared, Program, Simd, Value};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, StmtKind, walk_exprs, walk_stmts};

use crate::c::{self, Pointers};
use crate::data::compare::Difference;
use crate::failure::{Failure, Result};
use crate::run::is_fast;

type Entry = unsafe extern "C" fn(frame: *mut u64) -> i32;

pub struct Peer {
    pub name: String,
    /// The compiler, with all its flags.
    pub command: String,
    pub compile_time: Duration,
    entry: Entry,
    _library: Library,
}

/// A C compiler, and what it has built so far.
pub struct Compiler {
    /// The program, then the user's flags.
    words: Vec<String>,
    simd: Simd,
    built: Vec<(Pointers, Vec<&'static str>, Rc<Peer>)>,
}

/// The flags to try, quickest first. C leaves overflow undefined, and `-ffast-math` takes more
/// liberties than `@fast`, so the quickest do not always give the right results.
fn attempts(kernel: &Kernel) -> Vec<Vec<&'static str>> {
    const EXACT: &str = "-ffp-contract=off";
    let floats = if is_fast(kernel) { "-ffast-math" } else { EXACT };
    let mut quickest = vec![floats];
    // A conversion that does not saturate could turn into a subscript that is out of bounds.
    if !has_computed_subscript(kernel) {
        quickest.push("-DSTRIPMINE_IN_RANGE");
    }
    let mut attempts = vec![quickest, vec![floats, "-fwrapv"], vec![EXACT, "-fwrapv"]];
    attempts.dedup();
    attempts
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

impl Compiler {
    pub fn new(command: &str, simd: Simd) -> Result<Compiler> {
        let words: Vec<_> = match Path::new(command).is_file() {
            true => vec![command.to_owned()],
            false => command.split_whitespace().map(str::to_owned).collect(),
        };
        if words.is_empty() {
            return Err(Failure::usage("`--against` needs the name of a C compiler"));
        }
        Ok(Compiler { words, simd, built: Vec::new() })
    }

    /// The first build in which `check` finds no difference.
    pub fn agreeing(
        &mut self,
        program: &Program,
        kernel: &Kernel,
        pointers: Pointers,
        mut check: impl FnMut(&Peer) -> Result<Option<Difference>>,
    ) -> Result<Rc<Peer>> {
        let mut last = None;
        for flags in attempts(kernel) {
            let peer = match self.built.iter().find(|built| built.0 == pointers && built.1 == flags)
            {
                Some((.., peer)) => Rc::clone(peer),
                None => {
                    let peer = Rc::new(self.build(program, kernel, pointers, &flags)?);
                    self.built.push((pointers, flags, Rc::clone(&peer)));
                    peer
                }
            };
            last = check(&peer)?;
            if last.is_none() {
                return Ok(peer);
            }
        }
        Err(super::disagreement(&self.words.join(" "), last.expect("there are flags to try")))
    }

    fn cpu_flags(&self) -> &'static [&'static str] {
        match self.simd {
            _ if cfg!(target_arch = "aarch64") => &["-mcpu=native"],
            Simd::Bits256 => &["-march=x86-64-v3"],
            Simd::Bits512 => &["-march=native", "-mprefer-vector-width=512"],
            _ => &["-march=native"],
        }
    }

    fn build(
        &self,
        program: &Program,
        kernel: &Kernel,
        pointers: Pointers,
        flags: &[&str],
    ) -> Result<Peer> {
        let temporary = |error| Failure::io("write to", &std::env::temp_dir(), &error);
        let folder = tempfile::tempdir().map_err(temporary)?;
        let [source, entry, object, library] =
            ["kernel.c", "entry.c", "kernel.o", "kernel.so"].map(|name| folder.path().join(name));
        let (kernel_text, entry_text) = c::with_frame_entry(program, kernel, pointers);
        fs::write(&source, kernel_text)
            .and_then(|()| fs::write(&entry, entry_text))
            .map_err(temporary)?;

        let own = self.words[1..].iter().map(String::as_str);
        let flags: Vec<_> = [&["-O3", "-fno-math-errno"], self.cpu_flags(), flags]
            .concat()
            .into_iter()
            .chain(own)
            .collect();
        let compiler = || Command::new(&self.words[0]);
        let start = Instant::now();
        self.run(
            compiler().args(&flags).args(["-w", "-fPIC", "-c", "-o"]).args([&object, &source]),
        )?;
        let compile_time = start.elapsed();
        // Linking with `-ffast-math` would switch subnormals off for this whole process.
        let link_flags = ["-O2", "-fPIC", "-shared", "-o"];
        self.run(compiler().args(link_flags).args([&library, &entry, &object]).arg("-lm"))?;

        let (entry, library) = load(&library).map_err(|error| {
            Failure::new(format!("cannot load what {} built: {error}", self.words[0]))
        })?;
        let (name, command) =
            (self.words.join(" "), format!("{} {}", self.words[0], flags.join(" ")));
        Ok(Peer { name, command, compile_time, entry, _library: library })
    }

    fn run(&self, command: &mut Command) -> Result<()> {
        let name = &self.words[0];
        let output =
            command.output().map_err(|error| Failure::io("run", Path::new(name), &error))?;
        if output.status.success() {
            return Ok(());
        }
        let said = String::from_utf8_lossy(&output.stderr);
        let said: Vec<_> = said.lines().take(20).collect();
        Err(Failure::new(format!("{name} failed ({}):\n{}", output.status, said.join("\n"))))
    }
}

#[expect(unsafe_code)]
fn load(path: &Path) -> Result<(Entry, Library), libloading::Error> {
    // SAFETY: the library was built just now from our own C, which has no initializers and gives
    // this symbol the type `Entry`.
    unsafe {
        let library = Library::new(path)?;
        let entry = *library.get::<Entry>(c::FRAME_ENTRY.as_bytes())?;
        Ok((entry, library))
    }
}

impl Peer {
    /// Makes some calls with the arguments of `prepared`, and gives their time and the last results.
    #[expect(unsafe_code)]
    pub fn time(&self, prepared: &Prepared, calls: u32) -> Result<(Duration, Vec<Value>)> {
        let mut binding = prepared.binding().clone();
        let (frame, start) = (binding.frame(), Instant::now());
        for _ in 0..calls {
            // SAFETY: `prepared` borrows arrays that fit the signature. The C checks no subscript,
            // but the checked kernel has made at least as many calls from the same data.
            if unsafe { (self.entry)(frame) } != 0 {
                return Err(Failure::new(format!("the code of {} ran out of memory", self.name)));
            }
        }
        Ok((start.elapsed(), binding.results().collect()))
    }
}
