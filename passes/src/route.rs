//! Which version of a kernel, and of each nest, a call takes. The guards are interpreted, so this
//! runs no loop and costs the compiled code nothing.

use stripmine_analysis::{Assumption, Assumptions};
use stripmine_ir::loops::interpret::{Argument, evaluate_on_entry};
use stripmine_ir::loops::{Kernel, VarId};
use stripmine_ir::{Span, Value};

use crate::Optimized;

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
        let failed_of = |version: &Optimized, guard| failures(&version.fast, guard, arguments).0;
        if !self.tiny.is_empty() && failed_of(self, &self.tiny).is_empty() {
            return Route { version: Version::Tiny, failed: Vec::new(), nests: Vec::new() };
        }
        let failed = failed_of(self, &self.assumptions);
        if failed.is_empty() {
            return Route {
                version: Version::Fast,
                nests: self.nest_versions(arguments, &[]),
                failed,
            };
        }
        let checked = |failed| Route { version: Version::Checked, failed, nests: Vec::new() };
        let Some(general) = self.general() else { return checked(failed) };
        match failures(&general.fast, &general.assumptions, arguments).0 {
            also if also.is_empty() => Route {
                version: Version::General,
                nests: general.nest_versions(arguments, &failed),
                failed,
            },
            also => checked(also),
        }
    }

    /// `earlier` are the tests that the fast version of the kernel failed.
    fn nest_versions(
        &self,
        arguments: &[Argument],
        earlier: &[FailedTest],
    ) -> Vec<(Span, NestVersion)> {
        let version = |guard: Option<&Assumptions>| match guard
            .map(|it| failures(&self.fast, it, arguments))
        {
            None => NestVersion::Plain(earlier.to_vec()),
            Some((failed, _)) if !failed.is_empty() => NestVersion::Plain(failed),
            Some((_, true)) => NestVersion::Fast,
            Some((_, false)) => NestVersion::Undecided,
        };
        self.nests.iter().map(|nest| (nest.origin, version(nest.guard.as_ref()))).collect()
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
