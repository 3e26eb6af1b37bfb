//! Speed against size, as SVG.

use std::fmt::Write;

use crate::report::escape;

use super::report::{Run, cpu};

const WIDTH: f64 = 860.0;
const HEIGHT: f64 = 440.0;
const LEFT: f64 = 64.0;
const RIGHT: f64 = 660.0;
const TOP: f64 = 56.0;
const BOTTOM: f64 = 388.0;

/// Okabe and Ito's colours, which colour-blind readers can tell apart, each with a dash of its own.
const STYLES: [(&str, &str); 6] = [
    ("#0072b2", "none"),
    ("#777777", "2 4"),
    ("#d55e00", "8 4"),
    ("#009e73", "12 4 2 4"),
    ("#cc79a7", "4 4"),
    ("#e69f00", "16 4"),
];

/// One curve for each contender, over the `sizes` that `name` took in the `runs`.
pub fn svg(kernel: &str, name: &str, sizes: &[u64], runs: &[Run]) -> String {
    let speed =
        |run: &Run, k: usize| run.work.elements.max(1) as f64 / run.rows[k].times.minimum() / 1e9;
    let contenders = 0..runs[0].rows.len();
    let fastest = contenders
        .clone()
        .flat_map(|k| runs.iter().map(move |run| speed(run, k)))
        .fold(0.0, f64::max);
    let (step, decimals) = round_step(fastest / 6.0);
    let steps = (fastest / step).ceil();
    let octave = |size: u64| (size as f64 / sizes[0] as f64).log2();
    let x = |size: u64| LEFT + (RIGHT - LEFT) * octave(size) / octave(sizes[sizes.len() - 1]);
    let y = |speed: f64| BOTTOM - (BOTTOM - TOP) * speed / (steps * step);

    let mut svg = format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{HEIGHT}\" \
         viewBox=\"0 0 {WIDTH} {HEIGHT}\" font-family=\"sans-serif\" font-size=\"13\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n"
    );
    let on = cpu().map_or(String::new(), |cpu| format!(", on {cpu}"));
    label(&mut svg, (LEFT, 30.0), "start", &format!("{kernel}: elements per nanosecond{on}"));
    for tick in (0..=steps as u32).map(|k| f64::from(k) * step) {
        let _ = writeln!(svg, "<path d=\"M{LEFT} {:.1}H{RIGHT}\" stroke=\"#dddddd\"/>", y(tick));
        label(&mut svg, (LEFT - 8.0, y(tick) + 4.0), "end", &format!("{tick:.decimals$}"));
    }
    for &size in sizes.iter().step_by(sizes.len().div_ceil(11)) {
        let _ = writeln!(svg, "<path d=\"M{:.1} {BOTTOM}v5\" stroke=\"#777777\"/>", x(size));
        label(&mut svg, (x(size), BOTTOM + 20.0), "middle", &short(size));
    }
    label(&mut svg, (LEFT.midpoint(RIGHT), BOTTOM + 42.0), "middle", name);
    for (k, (colour, dash)) in contenders.zip(STYLES.iter().cycle()) {
        let style = format!(
            "fill=\"none\" stroke=\"{colour}\" stroke-width=\"2.5\" stroke-dasharray=\"{dash}\""
        );
        let points = sizes
            .iter()
            .zip(runs)
            .map(|(&size, run)| format!("{:.1},{:.1}", x(size), y(speed(run, k))));
        let _ = writeln!(
            svg,
            "<polyline points=\"{}\" {style}/>",
            points.collect::<Vec<_>>().join(" ")
        );
        let height = TOP + 22.0 * k as f64;
        let _ = writeln!(svg, "<path d=\"M{} {height}h32\" {style}/>", RIGHT + 16.0);
        label(&mut svg, (RIGHT + 56.0, height + 4.0), "start", &runs[0].rows[k].name);
    }
    svg + "</svg>\n"
}

fn label(svg: &mut String, (x, y): (f64, f64), anchor: &str, text: &str) {
    let text = escape(text);
    let _ = writeln!(svg, "<text x=\"{x:.1}\" y=\"{y:.1}\" text-anchor=\"{anchor}\">{text}</text>");
}

/// The first of 1, 2 or 5 times a power of ten from `least` on, and its number of decimals.
fn round_step(least: f64) -> (f64, usize) {
    let power = 10f64.powf(least.log10().floor());
    let step = [1.0, 2.0, 5.0]
        .map(|k| k * power)
        .into_iter()
        .find(|&step| step >= least)
        .unwrap_or(10.0 * power);
    (step, (-step.log10() - 1e-9).ceil().max(0.0) as usize)
}

/// `16M` for 16 × 2²⁰.
fn short(size: u64) -> String {
    let units = [(30, "G"), (20, "M"), (10, "K")];
    let (shift, unit) =
        units.into_iter().find(|unit| size.trailing_zeros() >= unit.0).unwrap_or((0, ""));
    format!("{}{unit}", size >> shift)
}
