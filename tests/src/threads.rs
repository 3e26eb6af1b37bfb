//! Interprets a kernel as threads would run it, in an order in which one thread never would.

use stripmine_ir::loops::interpret::{Argument, run};
use stripmine_ir::loops::{MAX_EXTENT, verify::verify};
use stripmine_passes::Division;

use crate::Call;
use crate::reference::{Outcome, Reference};

/// Tells whether the survey let threads share any of the call.
pub fn check(division: &Division, reference: &Reference) -> Result<bool, String> {
    verify(&division.survey).and(verify(&division.part))?;
    let Call { arguments, memory, .. } = &reference.call;
    let mut memory = memory.clone();
    // What follows the first fault may be any amount of work.
    let survey = run(&division.survey, arguments, &mut memory).ok();
    let Some(counts) = survey.filter(|_| reference.outcome.result.is_ok()) else {
        return Ok(false);
    };
    let counts: Vec<i64> = counts.iter().map(|count| count.as_i64()).collect();
    let mut result = Ok(Vec::new());
    for (phase, &count) in counts.iter().enumerate() {
        let cuts = [0, count / 3, count - 1, count];
        let ranges = match count {
            0 => vec![[0, MAX_EXTENT]],
            _ => cuts.windows(2).rev().map(|pair| [pair[0], pair[1]]).collect(),
        };
        for range in ranges {
            let sizes = (0..counts.len()).flat_map(|at| if at == phase { range } else { [0, 0] });
            let sizes = sizes.map(|size| Argument::Scalar(size.into()));
            let arguments: Vec<Argument> = arguments.iter().cloned().chain(sizes).collect();
            result = result.and_then(|_| run(&division.part, &arguments, &mut memory));
        }
    }
    reference.check(&Outcome { result, memory })?;
    Ok(counts.iter().any(|&count| count > 0))
}
