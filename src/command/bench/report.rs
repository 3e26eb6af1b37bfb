//! The measurements, as tables and as JSON.

use std::time::Duration;

use serde_json::json;

use super::timing::Times;
use super::work::Work;
use crate::command::console::{self, count};
use crate::command::data::compare::Difference;

/// One size.
pub struct Run {
    pub sizes: Vec<(String, i64)>,
    pub work: Work,
    /// The first is ours.
    pub rows: Vec<Row>,
}

/// One contender at one size.
pub struct Row {
    pub name: String,
    /// That of a C compiler.
    pub command: Option<String>,
    pub compile_time: Duration,
    pub times: Times,
    /// The float that is furthest from ours, unless all have the same bits.
    pub difference: Option<Difference>,
}

impl Row {
    /// The faster of two builds of one compiler, with the shorter time to compile.
    pub fn best_of(self, other: Row) -> Row {
        let compile_time = self.compile_time.min(other.compile_time);
        let faster = if other.times.minimum() < self.times.minimum() { other } else { self };
        Row { compile_time, ..faster }
    }
}

impl Run {
    pub fn nanoseconds_per_element(&self, row: &Row) -> Option<f64> {
        (self.work.elements > 0).then(|| row.times.minimum() * 1e9 / self.work.elements as f64)
    }

    /// How many times as fast as `row` we are.
    fn speedup(&self, row: &Row) -> f64 {
        row.times.minimum() / self.rows[0].times.minimum()
    }

    fn label(&self) -> String {
        let sizes: Vec<_> =
            self.sizes.iter().map(|(name, size)| format!("{name}={size}")).collect();
        sizes.join(" ")
    }
}

/// Billions per second.
fn rate(amount: Option<u64>, row: &Row) -> Option<f64> {
    Some(amount? as f64 / row.times.minimum() / 1e9)
}

/// The name of this CPU, where the system gives it.
pub fn cpu() -> Option<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo").ok()?;
    let line = info.lines().find(|line| line.starts_with("model name"))?;
    Some(line.split_once(':')?.1.trim().to_owned())
}

/// With at least three significant digits.
fn number(value: f64) -> String {
    let magnitude = if value == 0.0 { 2.0 } else { value.log10().floor() };
    let decimals = (2.0 - magnitude).clamp(0.0, 6.0) as usize;
    format!("{value:.decimals$}")
}

fn optional(value: Option<f64>) -> String {
    value.map_or("-".to_owned(), number)
}

fn time(seconds: f64) -> String {
    let units = [(1.0, "s"), (1e-3, "ms"), (1e-6, "µs")];
    let (scale, unit) = units.into_iter().find(|unit| seconds >= unit.0).unwrap_or((1e-9, "ns"));
    format!("{} {unit}", number(seconds / scale))
}

pub fn text(kernel: &str, runs: &[Run]) -> String {
    let on = cpu().map_or(String::new(), |cpu| format!(" on {cpu}"));
    let mut text = match runs {
        [run] => {
            let turns = count(run.rows[0].times.turns() as u64, "turn");
            let title = format!("{kernel} {}", run.label());
            format!("{}{on}, {turns}\n{}", title.trim_end(), one_size(run))
        }
        _ => format!("{kernel}{on}, the least time for one call\n{}", many_sizes(runs)),
    };
    let mut commands: Vec<_> =
        runs.iter().flat_map(|run| &run.rows).filter_map(|row| row.command.as_ref()).collect();
    commands.sort();
    commands.dedup();
    text.extend(commands.into_iter().map(|command| format!("compiled with: {command}\n")));
    text.extend((1..runs[0].rows.len()).filter_map(|contender| rounding(runs, contender)));
    text
}

/// A line for a contender whose floats differ from ours, within the tolerance.
fn rounding(runs: &[Run], contender: usize) -> Option<String> {
    let differences = runs.iter().filter_map(|run| run.rows[contender].difference.as_ref());
    let Difference { place, size, .. } = differences.max_by(|a, b| a.size.total_cmp(&b.size))?;
    let name = &runs[0].rows[contender].name;
    Some(format!("{name} rounds differently, by at most {size:.1e} (at `{place}`)\n"))
}

fn one_size(run: &Run) -> String {
    let head =
        ["", "minimum", "median", "spread", "ns/element", "GB/s", "GFLOP/s", "compile", "speed-up"];
    let mut table = vec![head.map(str::to_owned).to_vec()];
    table.extend(run.rows.iter().enumerate().map(|(index, row)| {
        vec![
            row.name.clone(),
            time(row.times.minimum()),
            time(row.times.median()),
            format!("{:.1}%", row.times.spread() * 100.0),
            optional(run.nanoseconds_per_element(row)),
            optional(rate(run.work.bytes, row)),
            optional(rate(run.work.flops, row)),
            time(row.compile_time.as_secs_f64()),
            if index == 0 { String::new() } else { format!("{:.2}×", run.speedup(row)) },
        ]
    }));
    console::table(&table, |column| column > 0)
}

fn many_sizes(runs: &[Run]) -> String {
    let mut head = ["", "stripmine", "ns/element", "GB/s", "GFLOP/s"].map(str::to_owned).to_vec();
    head.extend(runs[0].rows[1..].iter().flat_map(|row| [row.name.clone(), "speed-up".to_owned()]));
    let mut table = vec![head];
    for run in runs {
        let ours = &run.rows[0];
        let mut cells = vec![run.label(), time(ours.times.minimum())];
        let rates = [
            run.nanoseconds_per_element(ours),
            rate(run.work.bytes, ours),
            rate(run.work.flops, ours),
        ];
        cells.extend(rates.map(optional));
        for row in &run.rows[1..] {
            cells.extend([time(row.times.minimum()), format!("{:.2}×", run.speedup(row))]);
        }
        table.push(cells);
    }
    console::table(&table, |column| column > 0)
}

pub fn json(kernel: &str, runs: &[Run]) -> String {
    let milliseconds = |row: &Row| row.compile_time.as_secs_f64() * 1e3;
    let data = |run: &Run| {
        let rows = run.rows.iter().map(|row| {
            json!({
                "name": row.name,
                "command": row.command,
                "compile_ms": milliseconds(row),
                "min_ns": row.times.minimum() * 1e9,
                "median_ns": row.times.median() * 1e9,
                "spread": row.times.spread(),
                "ns_per_element": run.nanoseconds_per_element(row),
                "gb_per_s": rate(run.work.bytes, row),
                "gflop_per_s": rate(run.work.flops, row),
                "speedup": run.speedup(row),
                "turns": row.times.turns(),
                "calls_per_turn": row.times.calls,
                "difference": row.difference.as_ref().map(|difference| difference.size),
            })
        });
        json!({
            "sizes": run.sizes.iter().cloned().collect::<serde_json::Value>(),
            "elements": run.work.elements,
            "bytes": run.work.bytes,
            "flops": run.work.flops,
            "turns": run.rows[0].times.turns(),
            "calls_per_turn": run.rows[0].times.calls,
            "contenders": rows.collect::<Vec<_>>(),
        })
    };
    let kernel = json!({
        "name": kernel,
        "cpu": cpu(),
        "compile_ms": milliseconds(&runs[0].rows[0]),
        "runs": runs.iter().map(data).collect::<Vec<_>>(),
    });
    format!("{:#}\n", json!({"kernels": [kernel]}))
}
