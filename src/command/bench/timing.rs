//! Timing calls.
//!
//! Every contender makes a batch of calls from the same data in the same memory, and they take
//! turns, so that a slow spell of the machine falls on all of them.

use std::time::{Duration, Instant};

use crate::{Kernel, Value};

use super::peer::Peer;
use crate::command::arguments::Call;
use crate::command::failure::{Failure, Result};

/// Long enough that neither reading the clock nor warming the caches and predictors matters.
const BATCH: Duration = Duration::from_millis(1);
/// A contender that would take longer for as many calls as ours makes fewer.
const LONGEST_BATCH: Duration = Duration::from_millis(3);
const MOST_CALLS: u32 = 1 << 20;
const LEAST_TURNS: usize = 3;
const MOST_TURNS: usize = 1000;

#[derive(Clone, Copy)]
pub enum Contender<'a> {
    Ours(&'a Kernel),
    /// With a kernel of the same signature, which checks the arguments.
    Peer(&'a Peer, &'a Kernel),
}

impl Contender<'_> {
    /// Makes some calls, and leaves the last results in `call`.
    pub fn time(self, call: &mut Call, calls: u32) -> Result<Duration> {
        let (Contender::Ours(kernel) | Contender::Peer(_, kernel)) = self;
        let mut prepared = kernel.prepare(call.args())?;
        let (took, results): (_, Vec<Value>) = match self {
            Contender::Ours(_) => {
                let start = Instant::now();
                (0..calls).try_for_each(|_| prepared.run())?;
                (start.elapsed(), prepared.binding().results().collect())
            }
            Contender::Peer(peer, _) => peer.time(&prepared, calls)?,
        };
        call.set_results(&results);
        Ok(took)
    }
}

/// The seconds that one call took, in each turn.
pub struct Times {
    sorted: Vec<f64>,
    /// The number of calls in each turn.
    pub calls: u32,
}

impl Times {
    pub fn minimum(&self) -> f64 {
        self.sorted[0]
    }

    pub fn median(&self) -> f64 {
        self.sorted[self.sorted.len() / 2]
    }

    /// The range of the middle half, as a fraction of the median.
    pub fn spread(&self) -> f64 {
        let quartile = |k: usize| self.sorted[self.sorted.len() * k / 4];
        (quartile(3) - quartile(1)) / self.median()
    }

    pub fn turns(&self) -> usize {
        self.sorted.len()
    }
}

/// The number of calls that fill a batch. A kernel that feeds on its own output gets fewer if it
/// would fail, or if its floats would decay: subnormals time the data and not the code.
fn calls_per_batch(ours: Contender, call: &mut Call, original: &Call) -> Result<u32> {
    call.restore(original);
    // The least so far, so that a pause of the machine does not cut the batch short.
    let mut one_call = ours.time(call, 1)?;
    let tiny_at_first = tiny_floats(call);
    let mut calls = 1;
    while one_call * calls < BATCH && calls < MOST_CALLS {
        call.restore(original);
        match ours.time(call, calls * 2) {
            Ok(took) if tiny_floats(call) <= 2 * tiny_at_first + 1 => {
                calls *= 2;
                one_call = one_call.min(took / calls);
            }
            _ => break,
        }
    }
    Ok(calls)
}

/// How many of the floats that the kernel writes are zero or subnormal.
fn tiny_floats(call: &Call) -> usize {
    let mut count = 0;
    for (_, array) in call.outputs() {
        array.for_each_value(|_, value| {
            let least =
                if value.ty().bits() == 32 { f32::MIN_POSITIVE.into() } else { f64::MIN_POSITIVE };
            count += usize::from(value.ty().is_float() && value.as_f64().abs() < least);
        });
    }
    count
}

/// The times of each contender. The first is ours, whose checks vouch for the calls of the others.
pub fn in_turns(
    contenders: &[Contender],
    call: &mut Call,
    original: &Call,
    budget: Duration,
) -> Result<Vec<Times>> {
    let calls = calls_per_batch(contenders[0], call, original)?;
    let mut batch = |contender: &Contender, calls| {
        call.restore(original);
        Ok::<_, Failure>(contender.time(call, calls)?.max(Duration::from_nanos(1)))
    };
    let mut all = Vec::new();
    for contender in contenders {
        // This also warms it up.
        let (mut own, mut one_call) = (1, Duration::MAX);
        while own < calls {
            one_call = one_call.min(batch(contender, own)? / own);
            if one_call * own * 2 > LONGEST_BATCH {
                break;
            }
            own *= 2;
        }
        all.push(Times { sorted: Vec::new(), calls: own });
    }
    // Each has a budget of its own, or a slow one would leave a fast one too few turns.
    let mut spent = vec![Duration::ZERO; contenders.len()];
    for turn in 0..MOST_TURNS {
        for ((contender, times), spent) in contenders.iter().zip(&mut all).zip(&mut spent) {
            if turn < LEAST_TURNS || *spent < budget {
                let start = Instant::now();
                let took = batch(contender, times.calls)?;
                times.sorted.push(took.as_secs_f64() / f64::from(times.calls));
                *spent += start.elapsed();
            }
        }
    }
    all.iter_mut().for_each(|times| times.sorted.sort_by(f64::total_cmp));
    Ok(all)
}
