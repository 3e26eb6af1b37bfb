//! What the reference interpreter makes of a call, and how far another run may differ from it.
//!
//! The language leaves two things open: the bits of a NaN that arithmetic produces, and what `@fast`
//! arithmetic rounds to. Watching the reference run tells whether either played a part.

use stripmine_ir::loops::interpret::{Event, Observer, run_observed};
use stripmine_ir::loops::{Expr, ExprKind, Kernel, Place};
use stripmine_ir::{BinOp, Fault, FaultKind, Scalar, UnOp, Value};

use crate::Call;
use crate::call::ArrayArgument;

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
    /// Gives `None` for a call that takes more than `budget` steps or runs out of memory.
    pub fn new(kernel: &Kernel, call: Call, budget: u64) -> Option<Reference> {
        let latitude = Latitude { has_punning: call.has_punning(), ..Latitude::default() };
        let mut watcher = Watcher { budget, latitude, false_proof: None };
        let outcome = watcher.run(kernel, &call)?;
        let fault = outcome.result.as_ref().err();
        if fault
            .is_some_and(|fault| fault.site.kind == FaultKind::Allocation && fault.values[0] > 0)
        {
            return None;
        }
        let (steps, latitude) = (budget - watcher.budget, watcher.latitude);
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
        !self.latitude.exposed_nan && (!self.latitude.rounded() || self.tolerance.is_some())
    }

    /// Interprets another version of the kernel, and compares.
    pub fn check_version(&self, version: &Kernel) -> Result<(), String> {
        let budget = 100 * self.steps + 100_000;
        let mut watcher = Watcher { budget, latitude: Latitude::default(), false_proof: None };
        let outcome = watcher.run(version, &self.call);
        if let Some(place) = watcher.false_proof {
            let place = stripmine_ir::loops::print::place(version, &place);
            return Err(format!("`{place}` is marked as in bounds, but it is not"));
        }
        match outcome {
            Some(outcome) => self.check(&outcome),
            // What follows the first fault may be any amount of work.
            None if self.outcome.result.is_err() => Ok(()),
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
        let tolerance = self.tolerance.filter(|_| self.latitude.rounded());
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

/// What happened in a run that leaves its results open.
#[derive(Clone, Default)]
struct Latitude {
    has_punning: bool,
    made_nan: bool,
    /// Arithmetic quiets a NaN, so a signalling one has only been copied and must keep its bits.
    /// Only a rounding function of the C library may hand one through.
    made_signalling_nan: bool,
    /// Something was derived from the bits of a NaN that arithmetic produced.
    exposed_nan: bool,
    made_fast_zero: bool,
    /// Something was derived from the sign of a zero that `@fast` arithmetic produced.
    exposed_zero: bool,
    /// For `f32` and for `f64`, the highest and the lowest power of two in any `@fast` value.
    fast_digits: [Option<(i32, i32)>; 2],
}

impl Latitude {
    fn is_open_nan(&self, value: Value) -> bool {
        self.made_nan && value.is_nan() && (is_quiet(value) || self.made_signalling_nan)
    }

    fn is_open_zero(&self, value: Value) -> bool {
        self.made_fast_zero && value.ty().is_float() && value.as_f64() == 0.0
    }

    fn expose(&mut self, value: Value) {
        self.exposed_nan |= self.is_open_nan(value);
        self.exposed_zero |= self.is_open_zero(value);
    }

    /// Values that together use half of the digits of their type leave room to sum or multiply them
    /// in another order, still exactly.
    fn rounded(&self) -> bool {
        let too_wide = |(digits, room): (Option<(i32, i32)>, i32)| {
            digits.is_some_and(|(high, low)| high - low >= room || high > 30 || low < -30)
        };
        self.exposed_zero || self.fast_digits.into_iter().zip([12, 26]).any(too_wide)
    }

    fn note_fast(&mut self, value: Value) {
        let number = value.as_f64();
        if number != 0.0 && !number.is_nan() {
            let high = (number.to_bits() >> 52 & 0x7ff) as i32 - 1023;
            let low = high - 52 + number.to_bits().trailing_zeros().min(52) as i32;
            let digits = &mut self.fast_digits[usize::from(value.ty() == Scalar::F64)];
            *digits = Some(digits.map_or((high, low), |seen| (seen.0.max(high), seen.1.min(low))));
        }
    }
}

fn is_quiet(nan: Value) -> bool {
    nan.bits() >> (if nan.ty() == Scalar::F32 { 22 } else { 51 }) & 1 == 1
}

struct Watcher {
    budget: u64,
    latitude: Latitude,
    false_proof: Option<Place>,
}

impl Watcher {
    fn run(&mut self, kernel: &Kernel, call: &Call) -> Option<Outcome> {
        let mut memory = call.memory.clone();
        let result = run_observed(kernel, &call.arguments, &mut memory, self)?;
        Some(Outcome { result, memory })
    }
}

impl Observer for Watcher {
    fn may_continue(&mut self) -> bool {
        self.budget = self.budget.saturating_sub(1);
        self.budget > 0
    }

    fn access(&mut self, event: &Event) {
        if self.latitude.has_punning && event.write && event.place.is_some() {
            self.latitude.expose(event.value);
        }
    }

    fn operation(&mut self, expr: &Expr, operands: &[Value], result: Value) {
        if !operands[0].ty().is_float() {
            return;
        }
        let latitude = &mut self.latitude;
        match expr.kind {
            ExprKind::Unary(UnOp::Neg | UnOp::Abs, _) => return,
            ExprKind::Binary(BinOp::Min | BinOp::Max, ..) => return,
            ExprKind::Bitcast(_) => return latitude.expose(operands[0]),
            ExprKind::Binary(BinOp::CopySign, ..) => return latitude.expose(operands[1]),
            ExprKind::Binary(BinOp::Div, ..) => {
                latitude.exposed_zero |= latitude.is_open_zero(operands[1])
            }
            _ => {}
        }
        if result.is_nan() {
            latitude.made_nan = true;
            latitude.made_signalling_nan |= !is_quiet(result);
        }
        if expr.fast {
            latitude.made_fast_zero |= result.as_f64() == 0.0;
            operands.iter().chain([&result]).for_each(|&value| latitude.note_fast(value));
        }
    }

    fn false_proof(&mut self, place: &Place) {
        self.false_proof = Some(place.clone());
    }
}
