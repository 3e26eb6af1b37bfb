//! Which version of a kernel, and of each nest, a call takes. The guards are interpreted, so this
//! runs no loop and costs the compiled code nothing.

use stripmine_analysis::{Assumption, Assumptions};
use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{Kernel, VarId};
use stripmine_ir::{Span, Value};

use crate::{Bypass, Optimized, Workload};

/// The table in `emit.rs` says what each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Version {
    Tiny,
    Fast,
    General,
    Checked,
}

#[derive(Clone, Debug)]
pub struct Route {
    pub version: Version,
    /// The tests that kept the call from the fast version, or from the general one.
    pub failed: Vec<FailedTest>,
    /// For the fast and the general version, each nest by its origin.
    pub nests: Vec<(Span, NestVersion)>,
    /// The vector loops of the fast nests that fail a test of their own, by their origins.
    pub bypassed: Vec<(Span, Bypass)>,
}

#[derive(Clone, Debug)]
pub enum NestVersion {
    Fast,
    Plain(Vec<FailedTest>),
    /// Its guard reads values that the call has yet to compute.
    Undecided,
}

#[derive(Clone, Debug)]
pub struct FailedTest {
    pub assumption: Assumption,
    /// The reference that it was to keep in bounds, if that is its purpose.
    pub reference: Option<Span>,
    /// The inputs that it reads.
    pub values: Vec<(VarId, Value)>,
}

impl Optimized {
    /// The `arguments` must pass the entry checks.
    pub fn route(&self, arguments: &[Argument]) -> Route {
        let as_written =
            |version, failed| Route { version, failed, nests: Vec::new(), bypassed: Vec::new() };
        let failed_of = |version: &Optimized, guard| failures(&version.fast, guard, arguments).0;
        if !self.tiny.is_empty() && failed_of(self, &self.tiny).is_empty() {
            return as_written(Version::Tiny, Vec::new());
        }
        let failed = failed_of(self, &self.assumptions);
        if failed.is_empty() {
            return self.route_within(Version::Fast, arguments, failed);
        }
        let Some(general) = self.general() else { return as_written(Version::Checked, failed) };
        match failures(&general.fast, &general.assumptions, arguments).0 {
            also if also.is_empty() => general.route_within(Version::General, arguments, failed),
            also => as_written(Version::Checked, also),
        }
    }

    /// For a call that takes this `version`, having `failed` these tests of the fast one.
    fn route_within(
        &self,
        version: Version,
        arguments: &[Argument],
        failed: Vec<FailedTest>,
    ) -> Route {
        let of_nest = |guard: Option<&Assumptions>| match guard
            .map(|it| failures(&self.fast, it, arguments))
        {
            None => NestVersion::Plain(failed.clone()),
            Some((failed, _)) if !failed.is_empty() => NestVersion::Plain(failed),
            Some((_, true)) => NestVersion::Fast,
            Some((_, false)) => NestVersion::Undecided,
        };
        let nests = self.nests.iter().map(|it| (it.origin, of_nest(it.guard.as_ref()))).collect();
        let bypassed = self.bypassed_loops(&Workload::of_call(&self.checked, arguments));
        Route { version, failed, nests, bypassed }
    }
}

/// The tests of `guard` that fail, and whether all of them could be made.
fn failures(
    kernel: &Kernel,
    guard: &Assumptions,
    arguments: &[Argument],
) -> (Vec<FailedTest>, bool) {
    let (mut failed, mut is_decided) = (Vec::new(), true);
    for assumption in guard.iter() {
        let test = guard.test(kernel, assumption);
        let outcome = evaluate_on_entry(kernel, &test, arguments);
        is_decided &= outcome.is_some();
        if outcome.is_some_and(|holds| !holds.is_true()) {
            let value = |var| Some((var, evaluate_on_entry(kernel, &kernel.read(var), arguments)?));
            let values = kernel
                .scalar_inputs()
                .filter(|&var| test.reads_var(var))
                .filter_map(value)
                .collect();
            let reference = match assumption {
                Assumption::Holds(condition) => guard.kept_in_bounds(condition),
                _ => None,
            };
            failed.push(FailedTest { assumption: assumption.clone(), reference, values });
        }
    }
    (failed, is_decided)
}
