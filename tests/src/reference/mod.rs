//! What the reference interpreter makes of a call, and how far another run may differ from it.
//!
//! The language leaves three things open: the bits of a NaN that arithmetic produces, what `@fast`
//! arithmetic rounds to, and all values after a false `@ivdep`. Watching the reference run tells
//! whether any of them played a part.

mod promises;
mod regrouping;
mod watch;

use stripmine_ir::loops::interpret::{Observer, run_observed};
use stripmine_ir::loops::{Kernel, Place};
use stripmine_ir::{Fault, FaultKind, Scalar, Value};

use self::watch::{Latitude, Watcher};
use crate::Call;
use crate::call::ArrayArgument;

/// The language lets any allocation fail, and the emulators refuse one that is much larger.
const LARGEST_LOCAL_ARRAY: usize = 8 << 20;

/// What a run leaves behind.
#[derive(Clone)]
pub struct Outcome {
    pub result: Result<Vec<Value>, Fault>,
    pub memory: Vec<u8>,
}

#[derive(Clone)]
pub struct Reference {
    pub call: Call,
    pub outcome: Outcome,
    /// The statements and iterations that it took.
    steps: u64,
    latitude: Latitude,
    /// How far floats may differ if `@fast` arithmetic rounded. Without one, they are not compared.
    pub tolerance: Option<f64>,
    /// Text that the message of a fault must contain.
    pub message: Option<String>,
}

impl Reference {
    /// Gives `None` for a call that takes more than `budget` steps or too much memory.
    pub fn new(kernel: &Kernel, call: Call, budget: u64) -> Option<Reference> {
        let mut watcher = Watcher::new(kernel, &call, budget);
        let outcome = interpret(kernel, &call, &mut watcher)?;
        let is_refused = outcome
            .result
            .as_ref()
            .is_err_and(|fault| fault.site.kind == FaultKind::Allocation && fault.values[0] > 0);
        if is_refused || watcher.most_allocated > LARGEST_LOCAL_ARRAY {
            return None;
        }
        let (steps, latitude) = (budget - watcher.budget, watcher.finish());
        Some(Reference { call, outcome, steps, latitude, tolerance: None, message: None })
    }

    /// The same call at other addresses, which change nothing.
    pub fn placed_like(&self, other: &Call) -> Reference {
        let mut moved = self.clone();
        moved.call.buffers.clone_from(&other.buffers);
        moved
    }

    /// Whether the language says what this call gives.
    pub fn is_conclusive(&self) -> bool {
        let Latitude { exposed_nan, rounded, broke_promise, .. } = self.latitude;
        !exposed_nan && !broke_promise && (!rounded || self.tolerance.is_some())
    }

    /// Whether `@fast` arithmetic may have rounded.
    pub fn has_rounded(&self) -> bool {
        self.latitude.rounded
    }

    /// Takes a dependence under `@ivdep` to be a proven one, which the directive does not override.
    pub fn trust_promises(&mut self) {
        self.latitude.broke_promise = false;
    }

    /// Interprets another version of the kernel, and compares.
    pub fn check_version(&self, version: &Kernel) -> Result<(), String> {
        let mut auditor = Auditor { budget: 100 * self.steps + 100_000, false_proof: None };
        let outcome = interpret(version, &self.call, &mut auditor);
        if let Some(place) = auditor.false_proof {
            let place = stripmine_ir::loops::print::place(version, &place);
            return Err(format!("`{place}` is marked as in bounds, but it is not"));
        }
        match outcome {
            Some(outcome) => self.check(&outcome),
            // What follows the first fault may be any amount of work.
            None if self.outcome.result.is_err() || !self.is_conclusive() => Ok(()),
            None => Err(format!("it does not end, where the source takes {} steps", self.steps)),
        }
    }

    /// Describes the first way in which `other` is wrong.
    pub fn check(&self, other: &Outcome) -> Result<(), String> {
        match (&self.outcome.result, &other.result) {
            _ if !self.is_conclusive() => self.check_unwritable(other),
            (Ok(expected), Ok(found)) => {
                for (index, (&expected, &found)) in expected.iter().zip(found).enumerate() {
                    if !self.admits(expected, found, magnitude(expected).max(1.0)) {
                        return Err(difference(&format!("return{index}"), expected, found));
                    }
                }
                self.check_memory(other)
            }
            (Err(_), Err(found)) => {
                let [index, extent] = found.values;
                let in_bounds =
                    found.site.kind == FaultKind::OutOfBounds && (0..extent).contains(&index);
                match &self.message {
                    _ if in_bounds => Err(format!("it reports \"{found}\", which is not so")),
                    Some(text) if !found.to_string().contains(text) => {
                        Err(format!("it reports \"{found}\", not \"{text}\""))
                    }
                    _ => self.check_unwritable(other),
                }
            }
            (Ok(_), Err(fault)) => Err(format!("it fails with \"{fault}\", but should succeed")),
            (Err(fault), Ok(_)) => Err(format!("it succeeds, but should fail with \"{fault}\"")),
        }
    }

    fn check_memory(&self, other: &Outcome) -> Result<(), String> {
        let expected = &self.outcome.memory;
        if other.memory == *expected {
            return Ok(());
        }
        // Take over the differences that are allowed, and see what remains.
        let mut found = other.memory.clone();
        for array in &self.call.arrays {
            let floats: Vec<_> =
                array.scalars().into_iter().filter(|(_, ty)| ty.is_float()).collect();
            let values = floats.iter().map(|&(at, ty)| Value::read(ty, &expected[at..]));
            let scale = values.clone().map(magnitude).fold(0.0, f64::max);
            for (&(at, ty), value) in floats.iter().zip(values) {
                if self.admits(value, Value::read(ty, &found[at..]), scale) {
                    value.write(&mut found[at..]);
                }
            }
        }
        self.first_difference(expected, &found)
    }

    /// Even when the results are open, padding and read-only arrays stay as they were.
    fn check_unwritable(&self, other: &Outcome) -> Result<(), String> {
        let (before, mut found) = (&self.call.memory, other.memory.clone());
        if found != *before {
            let writable = self.call.arrays.iter().filter(|array| array.writable);
            for (at, ty) in writable.flat_map(ArrayArgument::scalars) {
                let bytes = at..at + ty.bytes() as usize;
                found[bytes.clone()].copy_from_slice(&before[bytes]);
            }
        }
        self.first_difference(before, &found)
    }

    fn first_difference(&self, expected: &[u8], found: &[u8]) -> Result<(), String> {
        if expected == found {
            return Ok(());
        }
        let byte = (0..expected.len()).find(|&at| expected[at] != found[at]).unwrap_or(0);
        for array in &self.call.arrays {
            for (index, (at, ty)) in array.scalars().into_iter().enumerate() {
                if (at..at + ty.bytes() as usize).contains(&byte) {
                    let ty = if ty == Scalar::Bool { Scalar::U8 } else { ty };
                    let [expected, found] =
                        [expected, found].map(|all| Value::read(ty, &all[at..]));
                    return Err(difference(&format!("{}[{index}]", array.name), expected, found));
                }
            }
        }
        Err(format!("it wrote padding, at byte {byte} of the arguments"))
    }

    fn admits(&self, expected: Value, found: Value, scale: f64) -> bool {
        if expected == found || !expected.ty().is_float() {
            return expected == found;
        }
        let error = (expected.as_f64() - found.as_f64()).abs();
        let tolerance = self.tolerance.filter(|_| self.latitude.rounded);
        (self.latitude.is_open_nan(expected) && found.is_nan())
            || (self.latitude.is_open_zero(expected) && error == 0.0)
            || tolerance.is_some_and(|tolerance| error <= tolerance * scale)
    }
}

fn magnitude(value: Value) -> f64 {
    Some(value.cast(Scalar::F64).as_f64().abs()).filter(|size| size.is_finite()).unwrap_or(0.0)
}

fn difference(name: &str, expected: Value, found: Value) -> String {
    format!(
        "{name} is {found} ({:#x}), but should be {expected} ({:#x})",
        found.bits(),
        expected.bits()
    )
}

fn interpret(kernel: &Kernel, call: &Call, observer: &mut dyn Observer) -> Option<Outcome> {
    let mut memory = call.memory.clone();
    let result = run_observed(kernel, &call.arguments, &mut memory, observer)?;
    Some(Outcome { result, memory })
}

/// Watches what the passes have made of a kernel.
struct Auditor {
    budget: u64,
    false_proof: Option<Place>,
}

impl Observer for Auditor {
    fn may_continue(&mut self) -> bool {
        self.budget = self.budget.saturating_sub(1);
        self.budget > 0
    }

    fn false_proof(&mut self, place: &Place) {
        self.false_proof = Some(place.clone());
    }
}
