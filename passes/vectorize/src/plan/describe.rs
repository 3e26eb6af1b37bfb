//! A plan in words.

use stripmine_ir::BinOp;
use stripmine_ir::loops::{Kernel, VarId};

use super::{Carried, ScanStep, Tail, VectorPlan};

impl VectorPlan {
    /// What the plan does, as remarks: each with the name of its pass.
    pub fn describe(&self, kernel: &Kernel) -> Vec<(&'static str, String)> {
        let mut remarks = Vec::new();
        if let Some(place) = &self.aligned {
            let array = &kernel.arrays[place.array].name;
            remarks.push((
                "peel",
                format!(
                    "a long run has its first iterations peeled off, to align the stores to `{array}`"
                ),
            ));
            remarks.extend(self.streams_from.map(|count| {
                ("peel", format!("from {count} iterations on, those stores bypass the caches"))
            }));
        }
        let tail = match self.tail {
            Tail::Masked => "one masked step".to_owned(),
            Tail::Narrowing { down_to } if down_to < self.lanes => {
                format!("vectors down to {down_to} lanes, then scalar code")
            }
            Tail::Overlapping { .. } => "one step that overlaps the one before".to_owned(),
            Tail::Narrowing { .. } => "scalar code".to_owned(),
        };
        let mut notes =
            vec![format!("{} iterations run at once; the last few take {tail}", self.lanes)];
        notes.extend(self.body.carried.iter().map(|carried| describe_carried(kernel, carried)));
        notes.extend_from_slice(&self.body.notes);
        if !self.body.distances.is_empty() {
            notes.push(
                "a dependence distance is tested at run time, and one shorter than the lanes leaves the loop to scalar code"
                    .into(),
            );
        }
        remarks.extend(notes.into_iter().map(|note| ("vectorize", note)));
        if self.unroll > 1 {
            remarks
                .push(("unroll", format!("the main loop takes {} vectors per step", self.unroll)));
        }
        remarks
    }
}

fn describe_carried(kernel: &Kernel, carried: &Carried) -> String {
    let name = |var: VarId| format!("`{}`", kernel.vars[var].name);
    match carried {
        Carried::Reduction { var, op } | Carried::Extremum { var, op } => {
            format!("{} is a {}: the lanes are combined at the end", name(*var), noun(*op))
        }
        Carried::Delay(delay) => {
            let array = &kernel.arrays[delay.load.array].name;
            format!("the last {} elements of `{array}` stay in registers", delay.distance)
        }
        Carried::Last { var } => format!("{} is taken from the last lane", name(*var)),
        Carried::Selection(selection) => {
            let replayed = selection.replayed.iter().map(|(var, _)| var);
            let names: Vec<_> =
                selection.kept.iter().chain(replayed).map(|&var| name(var)).collect();
            let which = if selection.last_tie_wins { "last" } else { "first" };
            let winner = selection.key.map_or("match", |(_, op)| noun(op));
            format!(
                "each lane has a candidate for {}, and the {which} {winner} wins",
                names.join(" and ")
            )
        }
        Carried::Scan(scan) => match scan.step {
            ScanStep::Replace => format!("{} moves over by one lane", name(scan.var)),
            ScanStep::Fold(op) => {
                format!("{} is a running {}, made by a parallel prefix", name(scan.var), noun(op))
            }
            _ => format!("{} is a recurrence, solved by a parallel prefix", name(scan.var)),
        },
        Carried::Cursor(cursor) => {
            let moves = if cursor.direction > 0 { "advances" } else { "goes down" };
            format!("{} {moves} by the number of lanes that use it", name(cursor.var))
        }
        Carried::Bits(bits) => format!("{} takes its bits straight from a mask", name(bits.var)),
    }
}

pub(crate) fn noun(op: BinOp) -> &'static str {
    match op {
        BinOp::Add => "sum",
        BinOp::Mul => "product",
        BinOp::Min => "minimum",
        BinOp::Max => "maximum",
        BinOp::And => "conjunction",
        BinOp::Or => "disjunction",
        _ => "parity",
    }
}
