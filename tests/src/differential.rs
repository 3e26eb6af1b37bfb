//! Compiles a kernel, and compares every stage of it with the reference interpreter.

use std::collections::{BTreeSet, HashSet};

use stripmine_ir::loops::interpret::{Event, Observer, run_observed};
use stripmine_ir::loops::verify::verify;
use stripmine_ir::loops::{Kernel, Label, print, walk_exprs, walk_stmts};
use stripmine_ir::vector::{self, Backend, Convention, Module};
use stripmine_ir::{Diagnostic, Source, Span};
use stripmine_jit::Code;
use stripmine_passes::{
    Assumption, Lowered, NestVersion, Optimized, Route, Version, lower, lower_abstract, optimize,
};

use crate::case::Settings;
use crate::emulator::Image;
use crate::fuzz::Tally;
use crate::{Call, Data, Failure, Reference, Sharing, Trial, Variation, run};

/// The random calls of each kernel, by how their arrays overlap. The first has the largest sizes.
const TURNS: [Sharing; 8] = {
    use Sharing::{AllInPlace, Anyhow, InPlace, None};
    [None, None, Anyhow, InPlace, None, AllInPlace, None, Anyhow]
};
/// The one in which `@fast` arithmetic gets any data.
const ROUNDING_TURN: u64 = 4;
/// The statements and iterations that a random call may take before its sizes are halved.
const RANDOM_BUDGET: u64 = 8_000;

/// A kernel, and calls whose outcome is known.
pub struct Subject<'a> {
    /// What a failure calls it.
    pub title: String,
    pub kernel: &'a Kernel,
    pub references: Vec<Reference>,
    /// The optimized programs that have been interpreted. Most targets share one.
    interpreted: HashSet<String>,
}

pub struct Compiled {
    pub optimized: Optimized,
    pub lowered: Lowered,
}

impl Compiled {
    /// The passes that changed a loop.
    pub fn fired(&self) -> BTreeSet<&'static str> {
        // Lowering also unrolls, which says nothing about the loop pass of that name.
        let remarks = self.lowered.loops.iter().flat_map(|report| &report.remarks);
        let planned = remarks.map(|remark| remark.pass).filter(|&pass| pass != "unroll");
        planned.chain(self.optimized.snapshots.iter().map(|snapshot| snapshot.pass)).collect()
    }
}

impl<'a> Subject<'a> {
    pub fn new(title: impl Into<String>, kernel: &'a Kernel) -> Subject<'a> {
        Subject { title: title.into(), kernel, references: Vec::new(), interpreted: HashSet::new() }
    }

    pub fn add_call(&mut self, call: Call) -> Result<&mut Reference, String> {
        let reference = Reference::new(self.kernel, call, 10_000_000);
        Ok(self.references.push_mut(reference.ok_or("the call is too large for a test")?))
    }

    /// Adds calls at odd sizes, addresses and overlaps.
    pub fn add_random_calls(&mut self, settings: &Settings) -> Result<(), String> {
        let (mut is_fast, mut has_promise, mut problem) = (false, false, None);
        walk_exprs(&self.kernel.body, &mut |expr| is_fast |= expr.fast);
        walk_stmts(&self.kernel.body, &mut |stmt| {
            has_promise |= stmt.hints().is_some_and(|hints| hints.ivdep)
        });
        for (turn, sharing) in (0..).zip(TURNS) {
            let seed = settings.seed.wrapping_mul(1000).wrapping_add(turn);
            let may_overlap = !has_promise || settings.doubts_ivdep;
            let variation = Variation {
                smaller: turn > 0,
                // Most overlaps lead to scalar code, about which a small call tells as much.
                halvings: u32::from(sharing == Sharing::Anyhow),
                sharing: if may_overlap { sharing } else { Sharing::None },
                data: if is_fast && turn != ROUNDING_TURN { Data::Small } else { Data::Any },
            };
            match self.random_reference(settings, seed, variation) {
                Ok(reference) => self.references.extend(reference),
                Err(message) => problem = Some(message),
            }
        }
        problem.filter(|_| self.references.is_empty()).map_or(Ok(()), Err)
    }

    /// Tries smaller calls while they take too long, or round although their data are small.
    fn random_reference(
        &self,
        settings: &Settings,
        seed: u64,
        mut variation: Variation,
    ) -> Result<Option<Reference>, String> {
        let must_be_exact = variation.data == Data::Small && settings.tolerance.is_none();
        let mut last = None;
        for _ in 0..4 {
            let call = Call::random(self.kernel, &settings.arguments, seed, variation)?;
            last = Reference::new(self.kernel, call, RANDOM_BUDGET);
            match &last {
                Some(reference) if !(must_be_exact && reference.has_rounded()) => break,
                Some(_) if variation.data == Data::Small => variation.data = Data::Signs,
                _ => variation.halvings += 1,
            }
        }
        Ok(last)
    }

    /// Compiles and compares. The inner error is a refusal to compile, which may be right.
    pub fn check(&mut self, trial: &Trial) -> Result<Result<Compiled, Vec<Diagnostic>>, Failure> {
        let optimized = match self.optimize(trial)? {
            Ok(optimized) => optimized,
            Err(refusal) => return Ok(Err(refusal)),
        };
        self.check_optimized(trial, &optimized)?;
        if let Some(general) =
            self.step("the general version", trial, None, || Ok(optimized.general()))?
        {
            self.check_optimized(trial, &general)?;
        }
        let lowered = self.check_lowering(trial, &optimized)?;
        Ok(Ok(Compiled { optimized, lowered }))
    }

    /// Like [`Subject::check`], but looks at the stages before the last only if that is wrong.
    pub fn check_code(
        &mut self,
        trial: &Trial,
    ) -> Result<Result<Compiled, Vec<Diagnostic>>, Failure> {
        let optimized = match self.optimize(trial)? {
            Ok(optimized) => optimized,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let lowered = self.lower(trial, &optimized).and_then(|lowered| {
            match trial.machine.is_native() {
                true => self.run_natively(trial, &lowered.module)?,
                false => self.emulate(trial, &lowered.module)?,
            }
            Ok(lowered)
        });
        match lowered {
            Ok(lowered) => Ok(Ok(Compiled { optimized, lowered })),
            Err(failure) => self.check(trial).and(Err(failure)),
        }
    }

    /// Like [`Subject::check`], for a kernel that must compile.
    pub fn require(&mut self, trial: &Trial) -> Result<Compiled, Failure> {
        self.check(trial)?.map_err(|refusal| self.refused(trial, &refusal))
    }

    pub fn refused(&self, trial: &Trial, refusal: &[Diagnostic]) -> Failure {
        let messages: Vec<_> =
            refusal.iter().map(|diagnostic| diagnostic.message.as_str()).collect();
        self.failure("a refusal to compile", trial, None, &messages.join("\n"))
    }

    pub fn optimize(&self, trial: &Trial) -> Result<Result<Optimized, Vec<Diagnostic>>, Failure> {
        self.step("optimizing", trial, None, || Ok(optimize(self.kernel, &trial.options())))
    }

    /// Interprets the optimized program, as it is and after printing and parsing it.
    pub fn check_optimized(&mut self, trial: &Trial, optimized: &Optimized) -> Result<(), Failure> {
        for snapshot in &optimized.snapshots {
            self.step(&format!("the pass `{}`", snapshot.pass), trial, None, || {
                verify(&snapshot.kernel)
            })?;
        }
        let (program, text) = self.step("printing", trial, None, || {
            let program = optimized.to_kernel();
            verify(&program)?;
            let text = print::kernel(&program);
            Ok((program, text))
        })?;
        if !self.interpreted.insert(text.clone()) {
            return Ok(());
        }
        for reference in &self.references {
            let call = Some(&reference.call);
            self.step("the loop passes", trial, call, || reference.check_version(&program))
                .map_err(|failure| {
                    self.first_wrong_pass(trial, optimized, reference).unwrap_or(failure)
                })?;
        }
        self.step("printing", trial, None, || {
            let parsed = reparse(&text)?;
            // The last calls are small, and one of them overlaps.
            let mut some = self.references.iter().rev().take(2);
            some.try_for_each(|reference| reference.check_version(&parsed))
                .map_err(|problem| format!("{problem}\n{text}"))
        })
    }

    fn first_wrong_pass(
        &self,
        trial: &Trial,
        optimized: &Optimized,
        reference: &Reference,
    ) -> Option<Failure> {
        optimized.snapshots.iter().find_map(|snapshot| {
            let (pass, kernel) = (snapshot.pass, optimized.snapshot_to_kernel(snapshot));
            let problem = reference.check_version(&kernel).err()?;
            let detail = format!("{problem}\nThe pass left this:\n{}", print::kernel(&kernel));
            Some(self.failure(&format!("the pass `{pass}`"), trial, Some(&reference.call), &detail))
        })
    }

    /// Requires that no bounds guard sends a call to plain code if that stays in bounds, has disjoint
    /// arrays, and has no number so large that a subscript could wrap.
    pub fn check_guards(
        &self,
        trial: &Trial,
        optimized: &Optimized,
        tally: &mut Tally,
    ) -> Result<(), Failure> {
        let is_ordinary = |it: &&Reference| it.outcome.result.is_ok() && it.call.is_ordinary();
        for Reference { call, .. } in self.references.iter().filter(is_ordinary) {
            let Route { version, failed, nests, .. } = optimized.route(&call.arguments);
            let mut slowing = if version == Version::Checked { failed } else { Vec::new() };
            for (origin, nest) in nests {
                if let NestVersion::Plain(failed) = nest
                    && gets_to(self.kernel, call, origin)
                {
                    slowing.extend(failed);
                }
            }
            let outcome = if slowing.is_empty() { "optimized" } else { "plain" };
            tally.add(format!("ordinary calls in {outcome} code of the version {version:?}"), 1);
            if let Some(Assumption::Holds(test)) =
                slowing.iter().find(|it| it.reference.is_some()).map(|it| &it.assumption)
            {
                let problem = format!("`{}` is false", print::expr(&optimized.fast, test));
                return Err(self.failure("a bounds guard", trial, Some(call), &problem));
            }
        }
        Ok(())
    }

    /// Lowers the optimized program, and runs it.
    pub fn check_lowering(&self, trial: &Trial, optimized: &Optimized) -> Result<Lowered, Failure> {
        self.step("the plan", trial, None, || optimized.verify_plans())?;
        // The last call is small. The others are tried only to find the stage that is to blame.
        let last = &self.references[self.references.len().saturating_sub(1)..];
        if trial.target().has_mask_registers() {
            self.check_plan(trial, optimized, last)?;
        }
        let blame = |failure| self.check_plan(trial, optimized, &self.references).and(Err(failure));
        self.check_legal_code(trial, optimized).or_else(blame)
    }

    /// Runs the abstract vector IR, which is the plan as it stands before any target has had a say.
    fn check_plan(
        &self,
        trial: &Trial,
        optimized: &Optimized,
        references: &[Reference],
    ) -> Result<(), Failure> {
        let module = self.step("the plan", trial, None, || {
            let module = lower_abstract(optimized, Convention::Frame);
            vector::verify::verify(&module, None).map(|()| module)
        })?;
        references.iter().try_for_each(|reference| {
            self.step("the plan", trial, Some(&reference.call), || {
                reference.check(&run::simulated(self.kernel, &module, &reference.call)?)
            })
        })
    }

    fn check_legal_code(&self, trial: &Trial, optimized: &Optimized) -> Result<Lowered, Failure> {
        let lowered = self.lower(trial, optimized)?;
        let module = &lowered.module;
        if trial.machine.is_native() && std::env::var_os("SIMULATE").is_none() {
            return self.run_natively(trial, module).map(|()| lowered);
        }
        self.references.iter().try_for_each(|reference| self.simulate(trial, module, reference))?;
        if module.functions[Module::ENTRY].backend == Backend::Wide {
            self.emulate(trial, module)?;
        }
        self.step("the back end", trial, None, || {
            let version = stripmine_jit::Version {
                target: &trial.target(),
                modules: std::slice::from_ref(module),
            };
            stripmine_jit::object(&[version]).map_err(|error| error.to_string())
        })?;
        Ok(lowered)
    }

    fn lower(&self, trial: &Trial, optimized: &Optimized) -> Result<Lowered, Failure> {
        self.step("lowering", trial, None, || {
            let lowered = lower(optimized, Convention::Frame);
            vector::verify::verify(&lowered.module, Some(&trial.target())).map(|()| lowered)
        })
    }

    fn simulate(
        &self,
        trial: &Trial,
        module: &Module,
        reference: &Reference,
    ) -> Result<(), Failure> {
        self.step("the vector IR", trial, Some(&reference.call), || {
            reference.check(&run::simulated(self.kernel, module, &reference.call)?)
        })
    }

    fn run_natively(&self, trial: &Trial, module: &Module) -> Result<(), Failure> {
        let code = self.step("the back end", trial, None, || {
            Code::new(module, &trial.target()).map_err(|error| error.to_string())
        })?;
        self.references.iter().try_for_each(|reference| {
            let verdict = self.step("the machine code", trial, Some(&reference.call), || {
                reference.check(&run::native(self.kernel, module, &code, &reference.call)?)
            });
            // The back end is to blame only if what it was given is right.
            verdict.or_else(|failure| self.simulate(trial, module, reference).and(Err(failure)))
        })
    }

    /// The emulator knows only what the wide back end emits. A call that reaches the threads or a
    /// function of Cranelift's runs in the vector IR interpreter instead.
    fn emulate(&self, trial: &Trial, module: &Module) -> Result<(), Failure> {
        let mut image = self.step("the back end", trial, None, || {
            Image::new(module, &trial.target()).map_err(|error| error.to_string())
        })?;
        self.references.iter().try_for_each(|reference| {
            let emulated = self.step("the emulated code", trial, Some(&reference.call), || {
                let outcome = run::emulated(self.kernel, module, &mut image, &reference.call);
                outcome.map(|outcome| reference.check(&outcome?)).transpose()
            })?;
            emulated.map_or_else(|| self.simulate(trial, module, reference), Ok)
        })
    }

    fn step<T>(
        &self,
        culprit: &str,
        trial: &Trial,
        call: Option<&Call>,
        step: impl FnOnce() -> Result<T, String>,
    ) -> Result<T, Failure> {
        let outcome = self.failure(culprit, trial, call, "").watch(step)?;
        outcome.map_err(|problem| self.failure(culprit, trial, call, &problem))
    }

    fn failure(&self, culprit: &str, trial: &Trial, call: Option<&Call>, problem: &str) -> Failure {
        let call = call.map(|call| format!(", called with {call}")).unwrap_or_default();
        let detail = format!("{}{call}\n{problem}", self.title);
        Failure { culprit: culprit.to_owned(), trial: trial.to_string(), detail }
    }
}

/// Whether `call` does anything inside the loop with this origin.
fn gets_to(kernel: &Kernel, call: &Call, origin: Span) -> bool {
    struct Visit(Vec<Label>, bool);
    impl Observer for Visit {
        fn access(&mut self, event: &Event) {
            self.1 |= event.iterations.iter().any(|it| self.0.contains(&it.label));
        }
    }
    let mut visit = Visit(Vec::new(), false);
    walk_stmts(&kernel.body, &mut |stmt| {
        visit.0.extend(stmt.label().filter(|_| stmt.span == origin))
    });
    run_observed(kernel, &call.arguments, &mut call.memory.clone(), &mut visit);
    visit.1
}

/// The one kernel in printed `text`.
fn reparse(text: &str) -> Result<Kernel, String> {
    let source = Source::new("printed.loop", text);
    let program = stripmine_frontend::parse(&source, &Default::default())
        .map_err(|errors| stripmine_frontend::render(&source, &errors, false))?;
    program.kernels.into_iter().next().ok_or_else(|| format!("no kernel in\n{text}"))
}
