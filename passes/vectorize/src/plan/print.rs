//! A plan as text, for `--emit plan`. Its statements are in the loop language.

use std::fmt::Write;

use stripmine_ir::loops::print::Excerpts;
use stripmine_ir::loops::{Block, For, Kernel, Stmt, VarId, walk, walk_stmts};

use super::{Carried, Cursor, Plans, ScanStep, Selection, Tail, VectorPlan};

/// The plan of each loop of `kernel`, in order.
pub fn plans(kernel: &Kernel, plans: &Plans) -> String {
    let mut printer = Printer { excerpts: Excerpts::new(kernel), text: String::new() };
    walk_stmts(&kernel.body, &mut |stmt| printer.stmt(plans, stmt));
    format!("kernel {}\n{}", kernel.name, printer.text)
}

struct Printer<'k> {
    excerpts: Excerpts<'k>,
    text: String,
}

impl Printer<'_> {
    fn line(&mut self, text: String) {
        writeln!(self.text, "    {text}").expect("a string takes any text");
    }

    fn stmt(&mut self, plans: &Plans, stmt: &Stmt) {
        let stmt = stmt.label().and_then(|label| plans.coalesced.get(&label)).unwrap_or(stmt);
        let Some(source) = stmt.as_for() else { return };
        let decision = match (plans.vector.get(&source.label), plans.unrolled.get(&source.label)) {
            (Some(plan), _) => format!("{} lanes, unrolled by {}", plan.lanes, plan.unroll),
            (_, Some(copies)) => format!("scalar, unrolled by {copies}"),
            _ => return,
        };
        let var = self.excerpts.var(source.var);
        let [start, end] = [&source.start, &source.end].map(|bound| self.excerpts.expr(bound));
        self.text += &format!("\nfor {var} in {start}..{end}: {decision}\n");
        plans.vector.get(&source.label).inspect(|plan| self.plan(source, plan));
    }

    fn plan(&mut self, source: &For, plan: &VectorPlan) {
        let body = &plan.body;
        self.block(source, "prelude", &body.prelude);
        for test in &body.entry_tests {
            let test = self.excerpts.expr(test);
            self.line(format!("require {test}"));
        }
        for distance in &body.distances {
            let distance = self.excerpts.expr(distance);
            self.line(format!("distance {distance}"));
        }
        if let Some(place) = &plan.aligned {
            let place = self.excerpts.place(place);
            self.line(format!("align {place}"));
        }
        body.carried.iter().for_each(|carried| self.carried(source, carried));
        self.block(
            source,
            if body.resumes { "exit and resume" } else { "exit" },
            body.exit.as_ref().unwrap_or(&Block::new()),
        );
        self.block(source, "body", &body.stmts);
        let mut seen = Vec::new();
        for (place, _) in walk::references(&body.stmts) {
            let how = match body.interleaved.get(place) {
                Some(window) => format!("interleaved at byte {} of its group", window.before),
                None if body.serial.contains(place) => "lane by lane".to_owned(),
                None if body.columns.contains_key(place) => "transposed".to_owned(),
                None => continue,
            };
            if !seen.contains(&place) {
                seen.push(place);
                let place = self.excerpts.place(place);
                self.line(format!("access {place} {how}"));
            }
        }
        self.line(match plan.tail {
            Tail::Masked => "tail masked".to_owned(),
            Tail::Narrowing { down_to } => format!("tail narrowing to {down_to} lanes"),
            Tail::Overlapping { down_to } => {
                format!("tail overlapping, or narrowing to {down_to} lanes")
            }
        });
    }

    fn block(&mut self, source: &For, title: &str, block: &[Stmt]) {
        if !block.is_empty() {
            let text = self.excerpts.block(block, source.label, 1);
            self.line(format!("{title}{text}"));
        }
    }

    fn names(&mut self, vars: impl IntoIterator<Item = VarId>) -> String {
        vars.into_iter().map(|var| self.excerpts.var(var)).collect::<Vec<_>>().join(", ")
    }

    fn carried(&mut self, source: &For, carried: &Carried) {
        let line = match carried {
            Carried::Reduction { var, op } | Carried::Extremum { var, op } => {
                format!("reduction {}: {}", self.excerpts.var(*var), super::noun(*op))
            }
            Carried::Last { var } => format!("last value {}", self.excerpts.var(*var)),
            Carried::Selection(selection) => self.selection(selection),
            Carried::Delay(delay) => {
                let (load, stored) =
                    (self.excerpts.place(&delay.load), self.excerpts.var(delay.stored));
                format!("delay {load}: {stored} from {} iterations before", delay.distance)
            }
            Carried::Scan(scan) => {
                let step = match scan.step {
                    ScanStep::Replace => "previous value".to_owned(),
                    ScanStep::Fold(op) => super::noun(op).to_owned(),
                    ScanStep::Segmented { op, keeps } => {
                        format!(
                            "{} while {}",
                            op.map_or("same value", super::noun),
                            self.excerpts.var(keeps)
                        )
                    }
                    ScanStep::Clamped { op, offset, bound } => {
                        let [offset, bound] = [offset, bound].map(|it| self.excerpts.var(it));
                        format!("{} of {bound} and a step of {offset}", super::noun(op))
                    }
                    ScanStep::Linear { factor } => {
                        format!("linear by {}", self.excerpts.var(factor))
                    }
                };
                let title = format!("scan {}: {step}", self.excerpts.var(scan.var));
                return self.block(source, &title, &scan.slice);
            }
            Carried::Cursor(cursor) => return self.cursor(source, cursor),
            Carried::Bits(bits) => {
                let (word, flags) = (self.excerpts.var(bits.var), self.names(bits.flags()));
                format!("bits {word}: {flags} at {}", self.excerpts.expr(&bits.position))
            }
        };
        self.line(line);
    }

    fn selection(&mut self, selection: &Selection) -> String {
        let which = if selection.last_tie_wins { "last" } else { "first" };
        let winner = selection.key.map_or("match", |(_, op)| super::noun(op));
        let mut members: Vec<String> =
            selection.kept.iter().map(|&var| self.excerpts.var(var)).collect();
        for (var, value) in &selection.replayed {
            members.push(format!("{} = {}", self.excerpts.var(*var), self.excerpts.expr(value)));
        }
        format!(
            "selection {}: {which} {winner}, by {}",
            members.join(", "),
            self.excerpts.var(selection.stamp)
        )
    }

    fn cursor(&mut self, source: &For, cursor: &Cursor) {
        let sign = if cursor.direction > 0 { '+' } else { '-' };
        let line = format!(
            "cursor {} {sign}= {}",
            self.excerpts.var(cursor.var),
            self.excerpts.var(cursor.advance)
        );
        self.line(line);
        self.block(source, "look ahead", &cursor.slice);
        for (place, element) in &cursor.reads {
            let line =
                format!("expand {} to {}", self.excerpts.place(place), self.excerpts.var(*element));
            self.line(line);
        }
        for (place, slots) in &cursor.writes {
            let line = format!(
                "compress {} to {}",
                self.names(slots.iter().copied()),
                self.excerpts.place(place)
            );
            self.line(line);
        }
    }
}
